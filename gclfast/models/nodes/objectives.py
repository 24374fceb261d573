"""Turns the encoder's outputs on two views into a loss: fused, by a name, or by a user's code."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

import torch
from torch import Tensor, nn

from gclfast.backend.protocol import Backend
from gclfast.errors import DivergedError, InputError
from gclfast.loss import TwoViewLoss
from gclfast.loss.named import NamedLoss
from gclfast.loss.two_view import two_view_loss
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.encoder import NodeEncoder
from gclfast.models.nodes.parts import LossFunction, described, module_of, passes_gradient, titled
from gclfast.ops.gather import gathered, picked
from gclfast.runtime.arithmetic import is_finite
from gclfast.runtime.counter_rng import derive_key
from gclfast.runtime.ranks import Shards

Terms = dict[str, Tensor]


class Objective(Protocol):
    subset: int | None  # It wants `rows` to be a sample of this many.
    module: nn.Module | None  # This holds its own parameters.

    def __call__(
        self, x: Tensor, y: Tensor, rows: Tensor | None, shards: Shards | None, nodes: Tensor | None
    ) -> tuple[Tensor, Terms]:
        """Return the loss of two results of `propagate`, and its terms without gradients.

        `nodes` are those of the rows, unless all are there in order.
        """


class _Fused:
    module: nn.Module | None = None

    def __init__(self, loss: TwoViewLoss, encoder: NodeEncoder, backend: Backend) -> None:
        self._terms, self._encoder, self._backend = loss.terms, encoder, backend
        self.subset = loss.subset if loss.pairwise else None

    def __call__(
        self, x: Tensor, y: Tensor, rows: Tensor | None, shards: Shards | None, nodes: Tensor | None
    ) -> tuple[Tensor, Terms]:
        found: Terms = {}
        loss = two_view_loss(
            self._terms,
            x,
            y,
            backend=self._backend,
            projection=self._encoder.projection,
            rows=rows,
            shards=shards,
            overwrite=self._encoder.output_is_spare,
            found=found,
        )
        return loss, found


class _OfOutputs:
    """The function gets whole float32 outputs, so among ranks each computes all of it."""

    def __init__(
        self,
        function: Callable[[Tensor, Tensor, Tensor | None], Terms],
        module: nn.Module | None,
        subset: int | None,
        encoder: NodeEncoder,
        backend: Backend,
    ) -> None:
        self._function, self._encoder, self._backend = function, encoder, backend
        self.module, self.subset = module, subset

    def _output(self, values: Tensor, rows: Tensor | None, shards: Shards | None) -> Tensor:
        if rows is not None:
            values = picked(values, rows, shards)
        elif shards is not None:
            values = gathered(values.float(), shards)
        values, weight = values.float(), self._encoder.projection
        return values if weight is None else self._backend.linear(values, weight)

    def __call__(
        self, x: Tensor, y: Tensor, rows: Tensor | None, shards: Shards | None, nodes: Tensor | None
    ) -> tuple[Tensor, Terms]:
        terms = self._function(self._output(x, rows, shards), self._output(y, rows, shards), nodes)
        first, *others = terms.values()
        return sum(others, first), {name: term.detach() for name, term in terms.items()}


def _takes_nodes(function: LossFunction) -> bool:
    try:
        return "nodes" in inspect.signature(getattr(function, "forward", function)).parameters
    except ValueError:  # A compiled function has no signature.
        return False


def _checked_terms(function: LossFunction, a: Tensor, b: Tensor, nodes: Tensor | None) -> Terms:
    title, sound = titled("loss", function), is_finite(a) and is_finite(b)

    def require_finite(gradient: Tensor | None) -> None:
        if sound and gradient is not None and not is_finite(gradient):
            raise DivergedError(
                f"{title} has NaN or infinity in its gradient. Look for a root, a logarithm or a "
                "division at 0."
            )

    for view in (z for z in (a, b) if z.requires_grad):
        view.register_hook(require_finite)
    if _takes_nodes(function):
        result = function(
            a, b, nodes=torch.arange(len(a), device=a.device) if nodes is None else nodes.clone()
        )
    else:
        result = function(a, b)
    terms = dict(result) if isinstance(result, Mapping) and result else {"loss": result}
    checked = {}
    for name, term in terms.items():
        place = f" as {name!r}" if isinstance(result, Mapping) else ""
        if not (isinstance(term, Tensor) and term.is_floating_point() and term.numel() == 1):
            raise InputError(
                f"{title} must return a tensor of one real number, or a dict of such terms, and "
                f"returned {described(term)}{place}. Reduce it with mean, and leave out item."
            )
        if sound and not is_finite(term):
            raise DivergedError(f"{title} returned {term.item()}{place}, for finite outputs.")
        checked[name] = term.reshape(())
    total = torch.stack([term.to(a) for term in checked.values()])
    if not passes_gradient("loss", function, total, [a, b]):
        raise InputError(
            f"{title} has no gradient: its result does not depend on the two outputs. Remove any "
            "detach, no_grad or conversion to NumPy."
        )
    return checked


def objective_for(
    config: NodeConfig, function: LossFunction | None, encoder: NodeEncoder, backend: Backend
) -> Objective:
    if function is not None:
        module = module_of(function)
        return _OfOutputs(partial(_checked_terms, function), module, None, encoder, backend)
    if isinstance(loss := config.loss(), NamedLoss):
        named = loss.module(backend, encoder.width, derive_key(config.seed, 1))
        subset = loss.subset if loss.pairwise else None
        return _OfOutputs(lambda a, b, _: named(a, b), named, subset, encoder, backend)
    return _Fused(loss, encoder, backend)
