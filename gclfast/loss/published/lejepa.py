"""LeJEPA (Balestriero and LeCun 2025) pulls the views together, and each towards a Gaussian."""

import torch
from torch import Tensor

from gclfast.backend.protocol import Backend
from gclfast.backend.terms import KNOTS, SLICES, projected_waves, sigreg_of_waves
from gclfast.loss.published.base import PublishedLoss
from gclfast.runtime.arithmetic import unit_rows
from gclfast.runtime.counter_rng import draws

# SIGReg grows with the rows, and its weight was published for batches of about this many.
_PUBLISHED_ROWS = 256


class Lejepa(PublishedLoss):
    published_beta = 0.05
    defaults = {"epochs": 20}
    alternatives = ({"beta": 0.01}, {"learning_rate": 3e-3})
    drawn: Tensor

    def __init__(
        self, alpha: float, beta: float, temperature: float, backend: Backend, width: int, key: int
    ) -> None:
        super().__init__(alpha, beta, temperature, backend, width, key)
        self._key = key
        # A checkpoint keeps this count, so a resumed run draws the same directions.
        self.register_buffer("drawn", torch.zeros((), dtype=torch.int64))

    def _directions(self, like: Tensor) -> Tensor:
        places = self.drawn + torch.arange(like.shape[1] * SLICES, device=like.device)
        self.drawn += len(places)
        uniform = ((draws(self._key, places) >> 30).to(like.dtype) + 0.5) * 2.0**-22 - 1
        return unit_rows(uniform.erfinv().view(-1, SLICES), dim=0)

    def forward(self, a: Tensor, b: Tensor) -> dict[str, Tensor]:
        # The encoder has no last bias or normalisation that could centre and scale its output.
        (a, b), directions = map(self.backend.standardize, (a, b)), self._directions(a)
        first, second = (
            sigreg_of_waves(projected_waves(self.backend, z, directions, KNOTS), len(z))
            for z in (a, b)
        )
        return {
            "invariance": self.alpha * (a - b).square().mean() / 4,
            "sigreg": (self.beta * _PUBLISHED_ROWS / len(a) * (first + second) / 2).to(a.dtype),
        }
