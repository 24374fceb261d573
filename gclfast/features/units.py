"""Finds the units of arrays that a model takes as they are. An ordinary size has the unit 1."""

import numpy as np

from gclfast.runtime.typing import Matrix

# Adam moves a bias by about the learning rate, which drowns the product of a short row with the
# weights. On Cora, rows of length 0.007 still train and rows of 0.002 do not. Long rows do no harm.
_SHORTEST_ROW = 1 / 32
# Each node has a loop of weight 1. Beside it, lighter edges barely count; beside heavier edges, a
# node's own features barely do.
_LIGHTEST_EDGE, _HEAVIEST_EDGE = 1 / 8, 64


def feature_unit(features: Matrix) -> float:
    """Return the median length of the non-zero rows if that is too short, and otherwise 1."""
    if isinstance(features, np.ndarray):
        squares = np.einsum("ij,ij->i", features, features, dtype=np.float64)
    else:
        starts = features.indptr[:-1][np.diff(features.indptr) > 0]
        squares = np.add.reduceat(np.square(features.data, dtype=np.float64), starts)
    length = float(np.median(squares[squares > 0])) ** 0.5 if squares.any() else 1.0
    return length if length < _SHORTEST_ROW else 1.0


def is_odd_weight(median: float) -> bool:
    return not _LIGHTEST_EDGE <= median <= _HEAVIEST_EDGE
