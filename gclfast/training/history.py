"""What a run has done so far."""

from typing import NamedTuple

from torch import Tensor


class Epoch(NamedTuple):
    number: int  # From 1.
    loss: float
    seconds: float


class Progress(NamedTuple):
    """Enough to continue a run to the very same result."""

    history: list[Epoch]
    state: dict[str, Tensor]  # From `Trainer.state`.
