"""DGCL's evidence lower bound, and the terms that may be added to it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gclfast.backend.protocol import Backend
from gclfast.loss import TwoViewLoss
from gclfast.loss.two_view import two_view_loss

PENALTY_GRAPHS = 4  # The unbiased estimator needs at least this many.


def unit_factors(embeddings: Tensor, factors: int) -> Tensor:
    """Return the factors in shape (factors, graphs, width / factors), with rows of length 1."""
    return functional.normalize(embeddings.unflatten(1, (factors, -1)), dim=2).transpose(0, 1)


def log_factor_probabilities(units: Tensor, prototypes: Tensor, temperature: float) -> Tensor:
    """Return log p(k|G), of shape (factors, graphs)."""
    cosines = (units * functional.normalize(prototypes)[:, None]).sum(2)
    return (cosines / temperature).log_softmax(0)


def elbo(original: Tensor, augmented: Tensor, prototypes: Tensor, temperature: float) -> Tensor:
    """Return each graph's bound. With q(k) ∝ p(k|G) p̂(i|k), it is log Σ_k p(k|G) p̂(i|k)."""
    units, others = (unit_factors(z, len(prototypes)) for z in (original, augmented))
    scores = torch.bmm(units / temperature, others.mT)
    own = torch.eye(len(original), dtype=torch.bool, device=original.device)
    contrast = scores.diagonal(dim1=1, dim2=2) - scores.masked_fill(own, -math.inf).logsumexp(2)
    return (log_factor_probabilities(units, prototypes, temperature) + contrast).logsumexp(0)


def factor_dependence(embeddings: Tensor, factors: int, backend: Backend) -> Tensor:
    """Return the mean squared distance correlation between each factor and all the others.

    It is the unbiased estimate: on a batch of wide rows, the biased one is high even for
    independent factors, and falls only if they lose dimensions.
    """
    units = unit_factors(embeddings, factors).transpose(0, 1).flatten(1)
    width = units.shape[1] // factors
    rotations = (units.roll(-factor * width, 1) for factor in range(factors))
    terms = [
        backend.distance_statistic(
            z[:, :width], z[:, width:], exponent=1.0, normalized=True, squared=True, unbiased=True
        )
        for z in rotations
    ]
    return torch.stack(terms).mean()


class Loss(NamedTuple):
    """Computes -elbo_weight * ELBO + two_view + factor_penalty * the factors' dependence."""

    temperature: float
    elbo_weight: float
    two_view: TwoViewLoss | None
    factor_penalty: float

    @property
    def beta(self) -> float | None:
        return None if self.two_view is None else self.two_view.beta

    def __call__(
        self,
        original: Tensor,
        augmented: Tensor,
        prototypes: Tensor,
        backend: Backend,
        found: dict[str, Tensor] | None = None,
    ) -> Tensor:
        """`found` receives each weighted term by its name, without a gradient."""
        terms, found = [], {} if found is None else found
        if self.elbo_weight:
            bounds = elbo(original, augmented, prototypes, self.temperature)
            terms.append(-self.elbo_weight * bounds.mean())
            found["elbo"] = terms[-1].detach()
        if self.two_view is not None:
            views = original, augmented
            terms.append(two_view_loss(self.two_view.terms, *views, backend=backend, found=found))
        if self.factor_penalty:
            dependence = factor_dependence(original, len(prototypes), backend)
            terms.append(self.factor_penalty * dependence)
            found["factor_penalty"] = terms[-1].detach()
        return sum(terms[1:], terms[0])
