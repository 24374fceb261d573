"""A user's optimiser and scheduler, in the place of the built-in Adam."""

import inspect
import io
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from gclfast.errors import InputError, option
from gclfast.models.estimator import name_of
from gclfast.models.state import MisfitError

OptimizerFunction = Callable[[list[Tensor]], Optimizer | tuple[Optimizer, LRScheduler]]
_KEY = "optimizer"


class OwnOptimizer:
    def __init__(self, function: OptimizerFunction, parameters: list[Tensor]) -> None:
        title, made = f"optimizer={name_of(function)}", function([*parameters])
        self._parts: list[Any] = [*made] if isinstance(made, (tuple, list)) else [made]
        if not (1 <= len(self._parts) <= 2 and isinstance(self._parts[0], Optimizer)):
            raise InputError(
                f"{title} must return an optimiser, or a pair of one and its scheduler, and "
                f"returned a {type(made).__name__}."
            )
        optimizer = self._parts[0]
        if not {*parameters} & {z for group in optimizer.param_groups for z in group["params"]}:
            raise InputError(
                f"{title} has none of the parameters that it was given. A fit trains copies of "
                "your modules, so build the optimiser from that argument."
            )
        closure = inspect.signature(optimizer.step).parameters.get("closure")
        if closure is not None and closure.default is closure.empty:
            raise InputError(
                f"{title} needs a closure, but each epoch's views are drawn only once."
            )
        self._parameters, self.step_count = parameters, 0

    def step(self, loss: Tensor) -> None:
        for part in self._parts:
            part.step(*[loss.item()] if isinstance(part, ReduceLROnPlateau) else [])
        for parameter in self._parameters:
            parameter.grad = None
        self.step_count += 1

    def state(self) -> dict[str, Tensor]:
        """The states nest numbers and tensors, so they are stored as torch itself would."""
        torch.save([self.step_count, *(z.state_dict() for z in self._parts)], file := io.BytesIO())
        return {_KEY: torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)}

    def restore(self, stored: dict[str, Tensor]) -> None:
        try:
            file = io.BytesIO(stored[_KEY].cpu().numpy().tobytes())
            self.step_count, *states = torch.load(file, map_location="cpu", weights_only=True)
            for part, state in zip(self._parts, states, strict=True):
                part.load_state_dict(state)
        except (KeyError, ValueError, pickle.UnpicklingError) as error:
            raise MisfitError(
                f"The checkpoint does not fit this optimiser. Train without {option('resume')}."
            ) from error
