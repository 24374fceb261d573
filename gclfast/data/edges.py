"""Holds a graph's edges as they were given, and derives the undirected matrix from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gclfast.data.adjacency import checked_edges, heaviest_edges, mirrored, pair_keys, unweighted
from gclfast.runtime.typing import SparseMatrix

_FLOAT32 = np.finfo(np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class Edges:
    """One entry for each edge that was given, with its direction, repeats and self-loops.

    Attributes:
        node_count: The ends are numbers below this.
        ends: The source and the target of each edge, as int32 in shape (2, edges).
        weights: Each edge's weight, or NaN if it lacks one. None means that all count the same.
        directed: What the format or the class declares, or None if it does not say.
        columns: The other columns by name, such as a relation or a time, as Arrow or NumPy arrays.
    """

    node_count: int
    ends: np.ndarray
    weights: np.ndarray | None = None
    directed: bool | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def checked(cls, ends: np.ndarray, weights: np.ndarray | None, node_count: int) -> "Edges":
        return cls(node_count, *checked_edges(ends, weights, node_count))

    @cached_property
    def adjacency(self) -> SparseMatrix:
        """Each pair of nodes has its largest weight, or the median if it has none."""
        if self.weights is None:
            return unweighted(self.ends, self.node_count)
        pairs, weights = self._merged()
        if (gaps := np.isnan(weights)).any():
            weights[gaps] = _median(weights) or 1
        return self._matrix(pairs, weights)

    def median_weight(self) -> float | None:
        """Repeats are merged first, so that listing some edges twice does not move the median."""
        return None if self.weights is None else _median(self._merged()[1])

    def adjacency_in(self, unit: float) -> SparseMatrix:
        """Return the matrix with the weights divided by `unit`. An edge without one gets 1."""
        if self.weights is None or (unit == 1 and not np.isnan(self.weights).any()):
            return self.adjacency
        pairs, weights = self._merged()
        scaled = np.divide(weights, unit, dtype=np.float64)
        return self._matrix(pairs, np.where(np.isnan(weights), 1, scaled))

    def without(self, pairs: np.ndarray) -> "Edges":
        keys, dropped = (pair_keys(ends, self.node_count) for ends in (self.ends, pairs))
        kept = np.flatnonzero(~np.isin(keys, dropped))
        return replace(
            self,
            ends=self.ends[:, kept],
            weights=None if self.weights is None else self.weights[kept],
            columns={name: values.take(kept) for name, values in self.columns.items()},
        )

    def _merged(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.weights is not None
        return heaviest_edges(self.ends, self.weights, self.node_count)

    def _matrix(self, pairs: np.ndarray, weights: np.ndarray) -> SparseMatrix:
        # A file's weights may lie beyond float32, and their edges must not vanish.
        np.clip(weights, _FLOAT32.tiny, _FLOAT32.max, out=weights, where=weights > 0)
        return mirrored(pairs[0], pairs[1], weights.astype(np.float32), self.node_count)


def _median(weights: np.ndarray) -> float | None:
    positive = weights[weights > 0].astype(np.float64, copy=False)
    return float(np.median(positive, overwrite_input=True)) if len(positive) else None
