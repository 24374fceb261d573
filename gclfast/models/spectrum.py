"""The spectrum of a sample of embeddings, which shows whether they have collapsed."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.runtime.arrays import sampled_rows

SPECTRUM_ROWS = 4096
# float32 rounding leaves about this much variation, relative to the values' own size.
_ROUNDING = 1e-6


class Spectrum(NamedTuple):
    """The variances along the principal axes, largest first, and the channels' correlations."""

    variances: np.ndarray  # They are all 0 if the rows are equal.
    correlation: np.ndarray  # A constant channel has 0.
    rows: int

    @property
    def effective_rank(self) -> float:
        """This is exp(entropy) of the normalised singular values, or 0 if all are 0."""
        values = np.sqrt(self.variances[self.variances > 0])
        shares = values / values.sum()
        return float(np.exp(-(shares * np.log(shares)).sum())) if len(shares) else 0.0


def spectrum_of(embeddings: np.ndarray | Tensor) -> Spectrum:
    # Working in torch uses its thread count, and the BLAS that is already in memory.
    sample = torch.as_tensor(
        embeddings[sampled_rows(len(embeddings), SPECTRUM_ROWS)], device="cpu"
    ).double()
    rows, width = sample.shape
    noise = (_ROUNDING * torch.linalg.vector_norm(sample)) ** 2 / (rows * width)
    sample -= sample.mean(0)
    covariance = sample.T @ sample / rows
    variances = torch.linalg.eigvalsh(covariance).flip(0)[: max(min(rows - 1, width), 1)]
    own = covariance.diagonal()
    inverse = torch.where(own > noise, own.rsqrt(), 0)
    correlation = covariance * inverse * inverse[:, None]
    return Spectrum(torch.where(variances > noise, variances, 0).numpy(), correlation.numpy(), rows)
