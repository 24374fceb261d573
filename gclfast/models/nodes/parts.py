"""A user's own encoder, loss, augmentation and optimiser, and the checks of what they return."""

import copy
import inspect
import random
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gclfast.errors import DivergedError, InputError
from gclfast.models.estimator import name_of
from gclfast.models.nodes.own_optimizer import OptimizerFunction
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arithmetic import is_finite
from gclfast.runtime.counter_rng import derive_key

EncoderPart = nn.Module | Callable[..., nn.Module]
LossFunction = Callable[..., Tensor | Mapping[str, Tensor]]
Augmentation = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
_FORMS = {
    "encoder": "an nn.Module that is called as module(x, edge_index), or a function to build one",
    "loss": "a name, or a function of the two views' outputs",
    "augment": "a function from x and edge_index to a new pair of them",
    "optimizer": "a function of the parameters",
}


def module_of(part: object) -> nn.Module | None:
    """Return the part if it is a module, or the module whose method it is."""
    owner = getattr(part, "__self__", part)
    return owner if isinstance(owner, nn.Module) else None


def titled(role: str, part: object) -> str:
    return f"{role}={name_of(part)}"


def described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')} in shape {tuple(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"


def _required_arguments(function: Callable[..., object]) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(z.default is z.empty and z.kind <= z.POSITIONAL_OR_KEYWORD for z in parameters)


class Parts(NamedTuple):
    """A part that is None is the built-in one."""

    encoder: EncoderPart | None = None
    loss: LossFunction | None = None
    augment: Augmentation | None = None
    optimizer: OptimizerFunction | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {role: part for role, part in self._asdict().items() if part is not None}

    @property
    def modules(self) -> dict[str, nn.Module]:
        owners = {role: module_of(part) for role, part in self.given.items()}
        return {role: module for role, module in owners.items() if module is not None}

    @property
    def encoder_module(self) -> nn.Module | None:
        """This is the encoder of parts that have been `copied`."""
        return self.encoder if isinstance(self.encoder, nn.Module) else None

    @property
    def names(self) -> dict[str, str]:
        return {role: name_of(part) for role, part in self.given.items()}

    def checksum(self) -> int:
        """Sum up the modules' weights, by which ranks compare their parts."""
        tensors = (z for module in self.modules.values() for z in module.state_dict().values())
        values = [z.double().cpu().numpy().tobytes() for z in tensors]
        return zlib.crc32(b"".join(values))

    def require_valid(self) -> None:
        for role, part in self.given.items():
            if isinstance(part, type) and role != "optimizer":
                raise InputError(f"{titled(role, part)} is a class. Pass an instance of it.")
            builds = role == "encoder" and callable(part) and not isinstance(part, nn.Module)
            if not callable(part) or (builds and _required_arguments(part) > 1):
                raise InputError(f"{role} must be {_FORMS[role]}, got {described(part)}.")
        for role, module in self.modules.items():
            if any(getattr(layer, "cached", None) is True for layer in module.modules()):
                raise InputError(
                    f"{titled(role, module)} has a layer with cached=True, which would use the "
                    "first view's edges for all others. Build it with cached=False."
                )

    def _built(self, function: Callable[..., nn.Module], seed: int, features: int) -> "Parts":
        with self.seeded(seed, 0, torch.device("cpu")):
            module = function(*[features][: _required_arguments(function)])
        if not isinstance(module, nn.Module):
            raise InputError(
                f"{titled('encoder', function)} must return an nn.Module, and returned "
                f"{described(module)}."
            )
        (parts := self._replace(encoder=module)).require_valid()
        return parts

    def copied(self, seed: int, features: int) -> "Parts":
        """Copy the modules that have a state, so that every fit starts from the user's weights."""
        if self.encoder is not None and not isinstance(self.encoder, nn.Module):
            return self._built(self.encoder, seed, features).copied(seed, features)
        copies: dict[str, Any] = {}
        shared: dict[int, Any] = {}  # This keeps the layers that the modules have in common.
        for role, module in self.modules.items():
            try:
                if role == "encoder" or module.state_dict():
                    copies[role] = copy.deepcopy(self.given[role], shared)
            except (RuntimeError, TypeError, ValueError) as error:
                raise InputError(
                    f"{titled(role, self.given[role])} cannot be copied, and a fit trains a copy. "
                    "Detach the tensors that it keeps from earlier calls, and call torch's lazy "
                    f"layers once under no_grad. ({error})"
                ) from error
        return self._replace(**copies)

    def require_storable(self) -> None:
        for role, module in self.modules.items():
            for name, value in module.state_dict(keep_vars=True).items():
                if not isinstance(value, Tensor) or value.layout != torch.strided:
                    raise InputError(
                        f"{titled(role, module)} has {name!r} in its state_dict, which is no dense "
                        "tensor and so cannot be saved. Keep it in a buffer with persistent=False."
                    )
                if nn.parameter.is_lazy(value):
                    raise InputError(
                        f"{titled(role, module)} has not made {name!r} yet. Give the layer its "
                        "size, or call it once before fit."
                    )

    def require_finite_gradients(self) -> None:
        for role, module in self.modules.items():
            for name, parameter in module.named_parameters():
                if parameter.grad is not None and not is_finite(parameter.grad.to_dense()):
                    raise DivergedError(
                        f"{titled(role, module)} got NaN or infinity as the gradient of {name!r}. "
                        "Look for a root, a logarithm or a division at 0."
                    )

    @contextmanager
    def seeded(self, seed: int, epoch: int, device: torch.device) -> Iterator[None]:
        """Seed the global generators for a block, since a user's parts draw from them."""
        if not self.given:
            yield
            return
        key = derive_key(seed, epoch, 2)
        before, gpus = (
            (random.getstate(), np.random.get_state()),
            [device] * (device.type == "cuda"),
        )
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(key)
            for gpu in gpus:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(key)
            random.seed(key)
            np.random.seed(key >> 32)
            try:
                yield
            finally:
                random.setstate(before[0])
                np.random.set_state(before[1])


def passes_gradient(role: str, part: object, result: Tensor, inputs: Sequence[Tensor]) -> bool:
    """Return whether a gradient would reach an input. Warn of tensors that nothing trains."""
    module = module_of(part)
    own = set() if module is None else set(module.parameters())
    ends = {tensor.grad_fn for tensor in inputs} - {None}
    waiting: list[Any] = [result.grad_fn]
    seen, leaves = set(), {result} if result.is_leaf and result.requires_grad else set()
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        if hasattr(node, "variable"):
            leaves.add(node.variable)
        elif node not in ends:
            waiting += [earlier for earlier, _ in node.next_functions]
    if leaves - own - {*inputs}:
        warn_caller(
            f"{titled(role, part)} uses a tensor that needs a gradient but is none of its own "
            "parameters, so it is not trained: a fit trains copies of the modules that it gets. "
            f"Pass the nn.Module that holds the tensor, or its method, as {role}; or detach it."
        )
    return bool(seen & ends or leaves & {*inputs})
