"""The linked pairs of a graph, with how much each counts, and those to hide from a scorer."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gclfast.data.adjacency import pair_keys
from gclfast.data.edges import Edges
from gclfast.runtime.typing import SparseMatrix

HIDDEN_SHARE = 0.1
# Weights are counts, and not ratings, if the largest is so many times the median.
_HEAVY = 10


def _keys(ends: np.ndarray, nodes: int, directed: bool) -> np.ndarray:
    return ends[0].astype(np.int64) * nodes + ends[1] if directed else pair_keys(ends, nodes)


def _values(weights: np.ndarray, are_counts: bool) -> np.ndarray:
    """A typical weight gives 1. Counts get a logarithm, and ratings a square for contrast."""
    sizes = np.abs(weights)
    sizes = sizes / (np.median(sizes[sizes > 0]) if sizes.any() else 1)
    heavy = are_counts or sizes.max() > _HEAVY
    values = np.sign(weights) * (np.log2(1 + sizes) if heavy else sizes**2)
    # A pair of the weight 0 is still known, and a sparse matrix would drop it.
    return np.where(weights == 0, -1e-6, values).astype(np.float32)


class Pairs(NamedTuple):
    """Each pair stands once, or in a directed graph once for each direction that it has."""

    node_count: int
    directed: bool
    ends: np.ndarray
    values: np.ndarray
    first: np.ndarray | None  # The times of each pair's first and last edge are ranks from 0 to 1.
    last: np.ndarray | None

    @classmethod
    def of(cls, edges: Edges, directed: bool) -> "Pairs":
        nodes, given = (
            edges.node_count,
            np.ones(len(edges)) if edges.weights is None else edges.weights,
        )
        known = given[~np.isnan(given) & (given != 0)]
        given = np.where(np.isnan(given), np.median(np.abs(known)) if len(known) else 1, given)
        # Beside one other value, 0 means no edge. Beside several, it is the lowest rating.
        is_rated = len(known) > 0 and np.ptp(known) > 0
        rows = np.flatnonzero((edges.ends[0] != edges.ends[1]) & ((given != 0) | is_rated))
        if len(rows) == 0:
            return cls(nodes, directed, edges.ends[:, :0], np.empty(0, np.float32), None, None)
        rows = rows[np.argsort(keys := _keys(edges.ends[:, rows], nodes, directed), kind="stable")]
        starts = np.flatnonzero(np.diff(np.sort(keys), prepend=-1))
        counts, weights = np.diff(starts, append=len(rows)), np.add.reduceat(given[rows], starts)
        are_counts = edges.weights is None and edges.adds_repeats and edges.has_repeats
        # Repeats of a rating, and the two directions of one edge, do not add up.
        weights = weights if edges.adds_repeats and edges.has_repeats else weights / counts
        first = last = None
        times = None if edges.times is None else np.nan_to_num(edges.times[rows], nan=-np.inf)
        if times is not None and times.min() < times.max():
            ranks = np.searchsorted(np.sort(times), times, "right") / len(times)
            first, last = np.minimum.reduceat(ranks, starts), np.maximum.reduceat(ranks, starts)
        values = _values(weights, are_counts)
        return cls(nodes, directed, edges.ends[:, rows[starts]], values, first, last)

    def matrix(self, values: np.ndarray) -> SparseMatrix:
        """Return a row for each node, with a value for each pair that leads from it."""
        shape = self.node_count, self.node_count
        listed = sparse.csr_array((values.astype(np.float32), self.ends), shape)
        return listed if self.directed else sparse.csr_array(listed + listed.T)

    def take(self, rows: np.ndarray) -> "Pairs":
        first, last = (None if z is None else z[rows] for z in (self.first, self.last))
        return self._replace(
            ends=self.ends[:, rows], values=self.values[rows], first=first, last=last
        )

    def divided(self, seed: int) -> "tuple[Pairs, Pairs]":
        """Return the visible pairs, and the hidden tenth: the latest, or else a random one."""
        order = np.random.default_rng(seed).permutation(len(self.values))
        if self.first is not None:
            order = order[np.argsort(-self.first[order], kind="stable")]
        hidden, kept = np.split(order, [round(HIDDEN_SHARE * len(order))])
        visible = self.take(np.sort(kept))
        if visible.first is not None and visible.last is not None and len(kept):
            # A pair's later repeats lie in the hidden time too.
            now = visible.first.max()
            last = np.where(visible.last > now, visible.first, visible.last)
            visible = visible._replace(first=visible.first / now, last=last / now)
        return visible, self.take(hidden)

    def absent_from(self, edges: Edges) -> Edges:
        """Return the edges without those of these pairs."""
        keys = (_keys(ends, self.node_count, self.directed) for ends in (edges.ends, self.ends))
        return edges.take(np.flatnonzero(~np.isin(next(keys), next(keys))))
