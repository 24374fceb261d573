"""What the trainer, the presets and the search need of a published loss."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import nn

from gclfast.backend.protocol import Backend


class PublishedLoss(nn.Module):
    """`forward` takes the outputs of two views, and returns each weighted term by its name."""

    # This is the published weight of the decorrelation term, if the loss has one.
    published_beta: ClassVar[float] = 0.0
    # `subset` applies only to a loss that visits all pairs of rows.
    pairwise: ClassVar[bool] = False
    # The preset "paper" has these settings with this loss.
    defaults: ClassVar[Mapping[str, Any]] = {}
    # `study search` tries each of these changes to the defaults.
    alternatives: ClassVar[Sequence[Mapping[str, Any]]] = ()

    def __init__(
        self, alpha: float, beta: float, temperature: float, backend: Backend, width: int, key: int
    ) -> None:
        """A loss with parameters makes them for outputs of this `width`, and draws with `key`."""
        super().__init__()
        self.alpha, self.beta, self.temperature = alpha, beta, temperature
        self.backend = backend
