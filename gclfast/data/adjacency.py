"""Turns a list of edges into the symmetric CSR matrix that the trainers take."""

import numpy as np
from scipy import sparse

from gclfast.data.matrices import require_above_underflow
from gclfast.errors import InputError
from gclfast.runtime.typing import SparseMatrix


def checked_edges(
    edges: np.ndarray, weights: np.ndarray | None, nodes: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return copies of a caller's ends as int32, and of the weights as float32 unless all are 1."""
    if edges.ndim != 2 or edges.shape[0] != 2 or (edges.size and edges.dtype.kind not in "iu"):
        raise InputError(
            f"edge_index must hold integers in shape (2, edges), got {edges.dtype} in shape "
            f"{edges.shape}."
        )
    if edges.size and not 0 <= edges.min() <= edges.max() < nodes:
        stray = edges.min() if edges.min() < 0 else edges.max()
        raise InputError(f"An edge names node {stray}, but the nodes are 0 to {nodes - 1}.")
    ends = edges.astype(np.int32)
    if weights is None:
        return ends, None
    count, largest = edges.shape[1], np.finfo(np.float32).max
    if weights.shape != (count,) or not ((weights >= 0) & (weights <= largest)).all():
        raise InputError(
            f"edge_weight must hold {count} finite numbers of at least 0, one for each edge."
        )
    require_above_underflow("The edges' weights", weights)
    return ends, None if (weights == 1).all() else weights.astype(np.float32)


def undirected_adjacency(edges: np.ndarray, weights: np.ndarray | None, nodes: int) -> SparseMatrix:
    """Return the symmetric float32 matrix of these edges, without repeats and self-loops."""
    ends, weights = checked_edges(edges, weights, nodes)
    if weights is None:
        return unweighted(ends, nodes)
    pairs, weights = merged_edges(ends, weights, nodes, adds_repeats=False)
    return mirrored(pairs[0], pairs[1], weights, nodes)


def unweighted(ends: np.ndarray, nodes: int) -> SparseMatrix:
    # The entries are booleans, so a repeated edge adds up to one edge.
    return mirrored(np.minimum(*ends), np.maximum(*ends), ends[0] != ends[1], nodes)


def counted_edges(ends: np.ndarray, nodes: int) -> SparseMatrix:
    """Return what `merged_edges` makes of weights of 1, in a fraction of its time and memory."""
    one, other = (
        sparse.csr_array((np.ones(kept.sum(), np.float32), (a[kept], b[kept])), (nodes, nodes))
        for a, b, kept in ((*ends, ends[0] < ends[1]), (*ends[::-1], ends[0] > ends[1]))
    )
    if (one != other).nnz:
        once_each_way = (one == 1).multiply(other == 1)
        one = one + other - once_each_way
    result = sparse.csr_array(one + one.T, dtype=np.float32)
    result.sort_indices()
    return result


def pair_keys(ends: np.ndarray, nodes: int) -> np.ndarray:
    """Return a number for each edge, which is the same for both directions."""
    return np.minimum(*ends).astype(np.int64) * nodes + np.maximum(*ends)


def mirrored(low: np.ndarray, high: np.ndarray, values: np.ndarray, nodes: int) -> SparseMatrix:
    """Return the symmetric matrix that has the positive `values` above its diagonal."""
    kept = values > 0
    upper = sparse.csr_array((values[kept], (low[kept], high[kept])), shape=(nodes, nodes))
    result = sparse.csr_array(upper + upper.T, dtype=np.float32)
    result.sort_indices()
    return result


def merged_edges(
    ends: np.ndarray, weights: np.ndarray, nodes: int, adds_repeats: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of different nodes once, with the sum of its weights or else the largest.

    A pair that is listed once each way counts once, and so do all pairs if the list has each of its
    rows both ways. NaN is ignored, unless a pair has nothing else.
    """
    keys = pair_keys(ends, nodes)
    order = np.argsort(keys)
    keys, weights = keys[order], weights[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    pairs = np.stack(np.divmod(keys[starts], nodes), dtype=np.int32)
    merged = np.fmax.reduceat(weights, starts)
    if adds_repeats:
        forward, known = (ends[0] < ends[1])[order], np.nan_to_num(weights)
        counts = [np.add.reduceat(way, starts, dtype=np.int32) for way in (forward, ~forward)]
        one, other = (np.add.reduceat(known * z, starts, dtype=float) for z in (forward, ~forward))
        agree = (counts[0] == counts[1]) & np.isclose(one, other, atol=0)
        mirrors = ((counts[0] == 1) & (counts[1] == 1)) | agree[pairs[0] != pairs[1]].all()
        total = np.where(mirrors, np.maximum(one, other), one + other)
        merged = np.where(np.isnan(merged), np.nan, total)
    proper = pairs[0] != pairs[1]
    return pairs[:, proper], merged[proper]
