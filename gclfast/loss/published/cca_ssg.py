"""CCA-SSG (Zhang et al. 2021) correlates the views, and whitens each."""

from torch import Tensor

from gclfast.backend.terms import cca_ssg_terms
from gclfast.loss.published.base import PublishedLoss


class CcaSsg(PublishedLoss):
    published_beta = 1e-3
    defaults = {"beta": 5e-4, "epochs": 50}
    alternatives = ({"beta": 1e-3},)

    def forward(self, a: Tensor, b: Tensor) -> dict[str, Tensor]:
        terms = cca_ssg_terms(self.backend, a, b)
        return {
            "invariance": self.alpha * terms["invariance"],
            "decorrelation": self.beta * terms["decorrelation"],
        }
