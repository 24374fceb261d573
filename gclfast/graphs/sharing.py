"""Finds the nodes that a GIN cannot tell apart, so that it computes one row for all of them.

Nodes with equal features have one colour. After a layer, nodes have one colour if the colours in
their closed neighbourhoods were the same multiset: this is Weisfeiler-Leman refinement.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

# With more distinct features than this share of the nodes, the search costs more than it saves.
_MOST_DISTINCT = 0.5


class Coloring(NamedTuple):
    examples: np.ndarray  # A node of each colour.
    colors: np.ndarray  # Of each node.
    counts: np.ndarray  # The nodes of each colour.


def _coloring(keys: np.ndarray) -> Coloring:
    # Numbered in the nodes' order, so that a sparse product reads rows that are near each other.
    _, ranks = np.unique(keys, return_inverse=True)
    nodes, last = np.arange(len(keys)), np.zeros(ranks.max() + 1, np.int64)
    last[ranks] = nodes
    is_example = last[ranks] == nodes
    colors = (np.cumsum(is_example, dtype=np.int32) - 1)[last][ranks]
    return Coloring(np.flatnonzero(is_example), colors, np.bincount(colors))


@lru_cache(maxsize=8)
def _random_bits(power: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=2**power, dtype=np.uint64)


def _hashes(count: int) -> np.ndarray:
    return _random_bits(count.bit_length())[:count]


def feature_coloring(rows: Any) -> Coloring | None:
    """None if few rows repeat. A row's hash mixes the bits of each value with its column."""
    matrix = sparse.csr_array(rows)
    bits = matrix.data.view(np.uint32) + _hashes(matrix.shape[1])[matrix.indices]
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(bits)])
    coloring = _coloring(np.diff(totals[matrix.indptr]))
    return coloring if len(coloring.counts) <= _MOST_DISTINCT * matrix.shape[0] else None


def by_color(matrix: Any, coloring: Coloring) -> Any:
    """For columns that were nodes, one for each colour. Entries of a row may then repeat."""
    arrays = matrix.data, coloring.colors[matrix.indices], matrix.indptr
    return sparse.csr_array(arrays, shape=(matrix.shape[0], len(coloring.counts)))


def refinements(closed: Any, coloring: Coloring, layers: int) -> Iterator[tuple[Any, Coloring]]:
    """For each layer, the matrix that sums old colours into the new ones, and the new colouring.

    `closed` is the adjacency with self-loops. A multiset is known by the sum of its members' 64-bit
    hashes, so two different ones are confused with a chance of about 1e-19.
    """
    ones = np.ones(closed.nnz, np.uint64)
    summing = sparse.csr_array((ones, closed.indices, closed.indptr), shape=closed.shape)
    for _ in range(layers):
        refined = _coloring(summing @ _hashes(len(coloring.counts))[coloring.colors])
        yield by_color(closed[refined.examples], coloring), refined
        coloring = refined
