"""Describes each node by its degree, its neighbours' degrees and its random walks.

All of it is in float64, since the order of the nodes must not move a value into another bin.
"""

import numpy as np
import torch
from scipy import sparse

from gclfast.data.collection import Collection, owners_of
from gclfast.models.whole_graphs.batches import Batch
from gclfast.runtime.typing import SparseMatrix

_STEPS, BINS, _MARGIN = range(2, 9), 16, 1e-9
STATISTICS = 5 + len(_STEPS)
# Exact walks take time cubic in a graph's nodes, so larger graphs get the walks of a tree.
MOST_EXACT_NODES, _BATCH_VALUES = 256, 1 << 19


def _over_neighbors(reduce: np.ufunc, adjacency: SparseMatrix, values: np.ndarray) -> np.ndarray:
    """Reduce the values of each row's entries. A row without any gets 0."""
    result, linked = np.zeros(adjacency.shape[0]), np.diff(adjacency.indptr) > 0
    result[linked] = reduce.reduceat(values, adjacency.indptr[:-1][linked])
    return result


def _degree_profile(adjacency: SparseMatrix) -> np.ndarray:
    degrees = np.diff(adjacency.indptr).astype(np.float64)
    others, divisor = degrees[adjacency.indices], np.maximum(degrees, 1)
    low, high, total = (
        _over_neighbors(reduce, adjacency, others) for reduce in (np.minimum, np.maximum, np.add)
    )
    # Sums of whole numbers are exact in any order, and equal degrees then give exactly 0.
    others -= np.repeat(low, np.diff(adjacency.indptr))
    squares = _over_neighbors(np.add, adjacency, np.square(others, out=others))
    deviation = np.sqrt(np.maximum(degrees * squares - (total - degrees * low) ** 2, 0)) / divisor
    return np.log1p([degrees, low, high, total / divisor, deviation])


def _exact_returns(batch: Batch) -> np.ndarray:
    """Return the diagonals of the walk matrix's powers, for graphs of one size."""
    size, (rows, columns) = int(batch.sizes[0]), batch.adjacency.nonzero()
    scale = np.maximum(np.diff(batch.adjacency.indptr), 1) ** -0.5
    matrices = np.zeros((len(scale), size))
    # This symmetric matrix has the same diagonals, so half of the powers are enough.
    matrices[rows, columns % size] = scale[rows] * scale[columns]
    powers = {1: torch.from_numpy(matrices).view(-1, size, size)}
    for step in range(2, (_STEPS[-1] + 1) // 2 + 1):
        powers[step] = powers[step - 1] @ powers[1]
    halves = ((powers[step // 2], powers[step - step // 2]) for step in _STEPS)
    return np.array([(a * b).sum(2).flatten().numpy() for a, b in halves])


def _tree_returns(adjacency: SparseMatrix) -> np.ndarray:
    """Count only the walks that come back by retracing their steps, which on a tree are all.

    Such a walk is a sequence of excursions, each through one edge and back. So its generating
    function is 1 / (1 - excursions), whose coefficients follow from the earlier ones.
    """
    degrees, adjacency = np.diff(adjacency.indptr), adjacency.sorted_indices()
    rows, columns = np.repeat(np.arange(len(degrees), dtype=np.int32), degrees), adjacency.indices
    # The columns are sorted, so the transpose lists the reverse of each edge in that edge's place.
    numbered = sparse.csr_array((np.arange(len(rows)), columns, adjacency.indptr), adjacency.shape)
    opposite = numbered.T.tocsr().data
    chance = 1 / (degrees[rows].astype(np.float64) * degrees[columns])

    def next_term(excursions: list[np.ndarray], walks: list[np.ndarray]) -> np.ndarray:
        return excursions[-1] + sum(a * b for a, b in zip(excursions, walks[::-1], strict=False))

    # An edge's terms belong to its far end, and leave out the excursions back through that edge.
    at_nodes, returns, at_edges, beyond = (list[np.ndarray]() for _ in range(4))
    result = np.zeros((len(_STEPS), len(degrees)))
    for step in _STEPS[::2]:
        through = chance * beyond[-1] if beyond else chance
        at_nodes.append(_over_neighbors(np.add, adjacency, through))
        returns.append(next_term(at_nodes, returns))
        result[step - _STEPS[0]] = returns[-1]
        if step + 2 in _STEPS:
            at_edges.append(at_nodes[-1][columns] - through[opposite])
            beyond.append(next_term(at_edges, beyond))
    return result


def node_statistics(collection: Collection) -> np.ndarray:
    """Return them in shape (STATISTICS, nodes)."""
    sizes, result = np.diff(collection.offsets), np.empty((STATISTICS, collection.node_count))
    result[: -len(_STEPS)] = _degree_profile(collection.adjacency)
    for size in np.unique(sizes).tolist():
        graphs, step = np.flatnonzero(sizes == size), max(_BATCH_VALUES // size**2, 1)
        for first in range(0, len(graphs), step):
            batch = Batch.of(collection, graphs[first : first + step])
            exact = size <= MOST_EXACT_NODES
            found = _exact_returns(batch) if exact else _tree_returns(batch.adjacency)
            result[-len(_STEPS) :, batch.nodes] = found
    return result


def fitted_cuts(statistics: np.ndarray) -> np.ndarray:
    """Return the bounds between each statistic's bins. They lie just above values that occur."""
    shares = np.arange(1, BINS) / BINS
    return np.array([np.quantile(row, shares, method="lower") for row in statistics]) + _MARGIN


def histograms(statistics: np.ndarray, cuts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return log(1 + count) of each graph's nodes in each bin."""
    starts, graphs = BINS * owners_of(offsets).astype(np.int64), len(offsets) - 1
    counts = [
        np.bincount(starts + np.searchsorted(bounds, row), minlength=BINS * graphs)
        for row, bounds in zip(statistics, cuts, strict=True)
    ]
    return np.log1p(np.hstack([count.reshape(graphs, BINS) for count in counts]))
