"""The loop over epochs."""

import math
import time
from collections.abc import Callable, Iterator
from functools import wraps
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from gclfast.errors import DivergedError
from gclfast.models.history import Epoch
from gclfast.runtime.arithmetic import is_finite
from gclfast.runtime.autocast import without_autocast
from gclfast.runtime.progress import Meter

_REMEDY = "Lower the learning rate, or rescale very large features."


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def outside_inference_mode(fit: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Leave inference mode for a call that trains, since tensors made in it cannot be trained."""

    @wraps(fit)
    def wrapper(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        # Leaving inference mode also turns gradients on, which a callback would not expect.
        gradients = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(gradients):
            return fit(*arguments, **keywords)

    return wrapper


def run_epochs(
    step: Callable[[int], Tensor], done: int, last: int, device: torch.device
) -> Iterator[Epoch]:
    """Time `step(number)` for each epoch after `done`. It returns the loss."""
    for number in range(done + 1, last + 1):
        started = time.perf_counter()
        with torch.enable_grad(), without_autocast(device):
            loss = step(number).item()
        if not math.isfinite(loss):
            raise DivergedError(f"The loss became {loss} at epoch {number}. {_REMEDY}")
        yield Epoch(number, loss, time.perf_counter() - started)


def advance(meter: Meter, epoch: Epoch) -> None:
    meter.remark = f"loss={epoch.loss:.4f}"
    meter.done = epoch.number


def require_finite(embeddings: Tensor, epochs: int) -> None:
    if not is_finite(embeddings):
        raise DivergedError(f"The embeddings are not finite after epoch {epochs}. {_REMEDY}")
