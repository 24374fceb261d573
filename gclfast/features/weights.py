"""Finds how far to damp the edges' weights, so that a few heavy edges do not silence the rest.

Weights that are unrelated to the graph's communities only add noise, while those of a complete
graph are all that it has. So weights keep more spread if they show more structure than
the same weights do when they are shuffled.
"""

import numpy as np
from scipy import sparse

from gclfast.runtime.typing import SparseMatrix

# A tail is heavy if the 99.5th percentile, or the largest weight, is so many times the 90th.
_HEAVY_PERCENTILE, _HEAVY_LARGEST = 2.5, 10
# The logarithms then keep at most the first deviation, or up to the second if they show structure.
# Other weights keep the third, or all. The heaviest edge is at most so many deviations out.
_NOISY_SPREAD, _TELLING_SPREAD, _LIGHT_SPREAD, _HEAVIEST = 0.15, 1.2, 0.6, 6.0
# The test gives the logarithms the first deviation. Its result then counts in full from the second
# gain on, and not at all below the third.
_TESTED_SPREAD, _FULL_GAIN, _CHANCE_GAIN = 0.5, 0.25, 0.02
_STEPS, _MOST_SIGNALS, _FEWEST_SIGNALS, _WORK = 4, 128, 2, 1e7


def _even_walk_classes(adjacency: SparseMatrix) -> np.ndarray:
    """Number the components. Each side of a bipartite one has its own number."""
    from scipy.sparse.csgraph import connected_components

    cover = sparse.block_array([[None, adjacency], [adjacency, None]], format="csr")
    return connected_components(cover, connection="strong")[1][: adjacency.shape[0]]


def _clarity(adjacency: SparseMatrix, classes: np.ndarray, signals: np.ndarray) -> float:
    """Return the size of the walk's leading eigenvalues, relative to that of a typical one.

    The eigenvalues 1 and -1 are left out, since they say only which nodes are connected.
    """
    roots = np.sqrt(adjacency.sum(1, dtype=np.float64))
    inverse = sparse.diags_array(np.divide(1, roots, np.zeros_like(roots), where=roots > 0))
    walk = inverse @ adjacency @ inverse
    lengths = np.sqrt(np.bincount(classes, roots**2)).clip(1e-300)
    steady = sparse.csr_array((roots / lengths[classes], (classes, np.arange(len(roots)))))
    signals, energies = signals - steady.T @ (steady @ signals), []
    for _ in range(_STEPS):
        signals = walk @ signals
        energies.append(np.square(signals).sum())
    return float((energies[-1] / energies[-2] / energies[0]) ** 0.5) if energies[-1] else 0.0


def _with_even_nodes(upper: sparse.coo_array, logarithms: np.ndarray) -> SparseMatrix:
    """Return the weights without each node's mean, since busy nodes are no structure."""
    ends, nodes = np.concatenate([upper.row, upper.col]), upper.shape[0]
    means = np.bincount(ends, np.tile(logarithms, 2), nodes) / (np.bincount(ends, None, nodes) + 2)
    rest = logarithms - means[upper.row] - means[upper.col]
    weights = np.exp((rest * _TESTED_SPREAD / (rest.std() or 1)).clip(-3, 3))
    half = sparse.csr_array((weights, (upper.row, upper.col)), upper.shape)
    return half + half.T


def _gain(adjacency: SparseMatrix, upper: sparse.coo_array, logarithms: np.ndarray) -> float:
    """Return the share by which the weights show more structure than shuffled ones."""
    random, centered = np.random.RandomState(0), logarithms - logarithms.mean()
    count = int(np.clip(_WORK / adjacency.nnz, _FEWEST_SIGNALS, _MOST_SIGNALS))
    signals, classes = random.normal(size=(upper.shape[0], count)), _even_walk_classes(adjacency)
    given, shuffled = (
        _clarity(_with_even_nodes(upper, values), classes, signals)
        for values in (centered, random.permutation(centered))
    )
    return given / shuffled - 1 if shuffled else 0.0


def damping_power(adjacency: SparseMatrix) -> float:
    """Return the power, of at most 1, to raise the weights to."""
    upper = sparse.triu(adjacency, format="coo")
    if upper.nnz == 0:
        return 1.0
    logarithms = np.log(upper.data, dtype=np.float64)
    spread = max(logarithms.std(), (logarithms.max() - np.median(logarithms)) / _HEAVIEST)
    usual, high, largest = np.quantile(upper.data, [0.9, 0.995, 1])
    is_heavy = high > _HEAVY_PERCENTILE * usual or largest > _HEAVY_LARGEST * usual
    if spread <= (_NOISY_SPREAD if is_heavy else _LIGHT_SPREAD):
        return 1.0
    gain = _gain(adjacency, upper, logarithms)
    if is_heavy:
        allowed = float(
            np.interp(gain, (_CHANCE_GAIN, _FULL_GAIN), (_NOISY_SPREAD, _TELLING_SPREAD))
        )
    else:
        allowed = spread if gain > _CHANCE_GAIN else _LIGHT_SPREAD
    # Rounding keeps the power the same on every machine, and for weights in any unit.
    return min(float(f"{allowed / spread:.2g}"), 1.0)
