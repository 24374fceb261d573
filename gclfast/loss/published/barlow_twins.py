"""Barlow Twins (Zbontar et al. 2021) pulls the views' cross-correlation towards the identity."""

from torch import Tensor

from gclfast.backend.terms import barlow_twins_terms
from gclfast.loss.published.base import PublishedLoss


class BarlowTwins(PublishedLoss):
    published_beta = 0.005
    defaults = {"beta": 1e-4, "epochs": 50}
    alternatives = ({"beta": 5e-4}, {"beta": 2e-5})

    def forward(self, a: Tensor, b: Tensor) -> dict[str, Tensor]:
        terms = barlow_twins_terms(self.backend, a, b)
        return {
            "invariance": self.alpha * terms["invariance"],
            "decorrelation": self.beta * terms["decorrelation"],
        }
