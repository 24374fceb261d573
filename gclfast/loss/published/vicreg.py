"""VICReg (Bardes, Ponce and LeCun 2022) has terms for invariance, variance and covariance."""

from torch import Tensor

from gclfast.backend.terms import vicreg_terms
from gclfast.loss.published.base import PublishedLoss

_PUBLISHED_WEIGHT = 25.0  # The invariance and the variance both have it.


class Vicreg(PublishedLoss):
    published_beta = 1.0
    defaults = {"epochs": 20}
    alternatives = ({"learning_rate": 1e-2}, {"feature_scaling": "standardize"}, {"beta": 10.0})

    def forward(self, a: Tensor, b: Tensor) -> dict[str, Tensor]:
        terms = vicreg_terms(self.backend, a, b)
        return {
            "invariance": self.alpha * _PUBLISHED_WEIGHT * terms["invariance"],
            "variance": _PUBLISHED_WEIGHT * terms["variance"],
            "decorrelation": self.beta * terms["decorrelation"],
        }
