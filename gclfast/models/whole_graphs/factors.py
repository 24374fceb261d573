"""Measures how DGCL uses its factors. None of this reads a label."""

from itertools import combinations

import numpy as np
import torch

from gclfast.models.whole_graphs.loss import PENALTY_GRAPHS, unit_factors
from gclfast.statistics import distance_correlation

_DEPENDENCE_ROWS = 2048


def factor_correlations(embeddings: np.ndarray, factors: int, backend: str) -> np.ndarray | None:
    """Return the unbiased squared distance correlation of each two factors, on a sample."""
    if len(embeddings) < PENALTY_GRAPHS:
        return None
    rows = np.random.default_rng(0).permutation(len(embeddings))[:_DEPENDENCE_ROWS]
    units, matrix = unit_factors(torch.from_numpy(embeddings[rows]), factors), np.eye(factors)
    for k, j in combinations(range(factors), 2):
        value = distance_correlation(
            units[k], units[j], squared=True, unbiased=True, backend=backend
        )
        matrix[k, j] = matrix[j, k] = float(value)
    return matrix


def mean_off_diagonal(matrix: "np.ndarray | list[list[float]] | None") -> float | None:
    if matrix is None or len(matrix) < 2:
        return None
    return float(np.array(matrix)[~np.eye(len(matrix), dtype=bool)].mean())
