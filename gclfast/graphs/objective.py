"""DGCL's evidence lower bound, and the terms that may be added to it."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from gclfast.errors import InputError, require_number
from gclfast.inputs import require_temperature
from gclfast.loss import TwoViewLoss
from gclfast.statistics import distance_correlation

if TYPE_CHECKING:
    from gclfast.graphs.config import GraphConfig

PENALTY_GRAPHS = 4  # The fewest on which the unbiased estimator is defined.


def unit_factors(embeddings: Tensor, factors: int) -> Tensor:
    """Shape (factors, graphs, width / factors), with rows of length 1."""
    return functional.normalize(embeddings.unflatten(1, (factors, -1)), dim=2).transpose(0, 1)


def log_factor_probabilities(units: Tensor, prototypes: Tensor, temperature: float) -> Tensor:
    """log p(k|G), of shape (factors, graphs)."""
    cosines = (units * functional.normalize(prototypes)[:, None]).sum(2)
    return (cosines / temperature).log_softmax(0)


def elbo(original: Tensor, augmented: Tensor, prototypes: Tensor, temperature: float) -> Tensor:
    """Each graph's bound. With q(k) ∝ p(k|G) p̂(i|k), it is log Σ_k p(k|G) p̂(i|k)."""
    units, others = (unit_factors(z, len(prototypes)) for z in (original, augmented))
    scores = torch.bmm(units / temperature, others.mT)
    own = torch.eye(len(original), dtype=torch.bool, device=original.device)
    contrast = scores.diagonal(dim1=1, dim2=2) - scores.masked_fill(own, -math.inf).logsumexp(2)
    return (log_factor_probabilities(units, prototypes, temperature) + contrast).logsumexp(0)


def factor_dependence(embeddings: Tensor, factors: int, backend: str) -> Tensor:
    """The mean squared distance correlation between a factor's direction and all the others'.

    It is the unbiased estimate: on a batch of wide rows, the biased one is high even for
    independent factors, and falls only if they lose dimensions.
    """
    units = unit_factors(embeddings, factors).transpose(0, 1).flatten(1)
    width = units.shape[1] // factors
    rotations = (units.roll(-factor * width, 1) for factor in range(factors))
    terms = [
        distance_correlation(
            z[:, :width], z[:, width:], squared=True, unbiased=True, backend=backend
        )
        for z in rotations
    ]
    return torch.stack(terms).mean()


class Objective:
    """-elbo_weight * ELBO + TwoViewLoss + factor_penalty * the factors' dependence."""

    def __init__(self, config: "GraphConfig", backend: str) -> None:
        require_temperature("temperature", config.temperature)
        require_number("elbo_weight", config.elbo_weight)
        require_number("factor_penalty", config.factor_penalty)
        self._config, self._backend, self._two_view = config, backend, None
        if (config.consistency, config.decorrelation) != ("none", "none"):
            self._two_view = TwoViewLoss(
                config.consistency,
                config.decorrelation,
                config.alpha,
                config.beta,
                exponent=config.exponent,
                temperature=config.temperature,
                backend=backend,
            )
        elif not config.elbo_weight:
            raise InputError("With an elbo_weight of 0, name a consistency or decorrelation term.")
        elif config.beta or (config.alpha, config.exponent) != (1, 1):
            raise InputError(
                "alpha, beta and exponent belong to the consistency and decorrelation terms, which "
                'DGCL leaves at "none". Name a term, or leave them out.'
            )
        if config.factor_penalty and config.factors == 1:
            raise InputError("factor_penalty pushes factors apart, so it needs at least 2 factors.")

    @property
    def beta(self) -> float | None:
        return None if self._two_view is None else self._two_view.beta

    def __call__(self, original: Tensor, augmented: Tensor, prototypes: Tensor) -> Tensor:
        config, terms = self._config, []
        if config.elbo_weight:
            bounds = elbo(original, augmented, prototypes, config.temperature)
            terms.append(-config.elbo_weight * bounds.mean())
        if self._two_view is not None:
            terms.append(self._two_view(original, augmented))
        if config.factor_penalty:
            dependence = factor_dependence(original, config.factors, self._backend)
            terms.append(config.factor_penalty * dependence)
        return sum(terms[1:], terms[0])
