"""Holds a graph's edges as they were given, and derives the undirected matrix from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gclfast.data.adjacency import (
    checked_edges,
    counted_edges,
    merged_edges,
    mirrored,
    pair_keys,
    unweighted,
)
from gclfast.runtime.typing import Json, SparseMatrix

SIDES = ("source", "target")
EDGE_ARRAYS = ("weights", "relations", "directed_rows", "times")  # Each has an edge's value.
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
        adds_repeats: Whether the repeats of an edge add up. Otherwise the largest counts.
        relations: Each edge's place in `relation_names`, if the edges have named relations.
        times: Each edge's time as a number, or NaN, if a column was named for that.
        directed_rows: The edges that are declared as directed, if only some are.
        weights_assumed: Whether a reader took the weights without being told to.
    """

    node_count: int
    ends: np.ndarray
    weights: np.ndarray | None = None
    directed: bool | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    adds_repeats: bool = True
    weights_assumed: bool = False
    relations: np.ndarray | None = None
    relation_names: tuple[str, ...] = ()
    directed_rows: np.ndarray | None = None
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return self.ends.shape[1]

    @classmethod
    def checked(cls, ends: np.ndarray, weights: np.ndarray | None, node_count: int) -> "Edges":
        return cls(node_count, *checked_edges(ends, weights, node_count))

    def named_by(self, cells: np.ndarray) -> "Edges":
        """Return the edges with these relations, which may be words or numbers."""
        names, codes = np.unique(cells, return_inverse=True)
        return replace(self, relations=codes, relation_names=tuple(map(str, names.tolist())))

    @property
    def has_negatives(self) -> bool:
        return self.weights is not None and bool((self.weights < 0).any())

    @cached_property
    def has_repeats(self) -> bool:
        """This says whether some edge between two nodes is listed twice in the same direction."""
        ends = self.ends[:, self.ends[0] != self.ends[1]]
        shape = self.node_count, self.node_count
        return sparse.csr_array((np.ones(ends.shape[1], bool), ends), shape).nnz < ends.shape[1]

    @property
    def are_alike(self) -> bool:
        """This says whether all edges count the same, for lack of weights and repeats."""
        return self.weights is None and not (self.adds_repeats and self.has_repeats)

    @cached_property
    def adjacency(self) -> SparseMatrix:
        """Each pair of nodes has the size of its weight, or the median if it has none."""
        if self.are_alike:
            return unweighted(self.ends, self.node_count)
        if self.weights is None:
            return counted_edges(self.ends, self.node_count)
        pairs, weights = self._merged()
        if (gaps := np.isnan(weights)).any():
            weights[gaps] = _median(weights) or 1
        return self._matrix(pairs, weights)

    def pair_weights(self) -> np.ndarray:
        """Return the known weights above 0, with one for each pair of nodes."""
        if self.weights is None:
            counts = np.empty(0) if self.are_alike else sparse.triu(self.adjacency).data
            return counts.astype(np.float64)
        weights = self._merged()[1]
        return weights[weights > 0].astype(np.float64, copy=False)

    def adjacency_in(self, unit: float, power: float = 1.0) -> SparseMatrix:
        """Return the matrix of (weight / unit) ** power. An edge without a weight gets 1."""
        has_gaps = self.weights is not None and np.isnan(self.weights).any()
        if self.are_alike or (unit == power == 1 and not has_gaps):
            return self.adjacency
        if self.weights is None:
            # Counts are few different numbers, and the matrix shares its indices.
            counts = self.adjacency
            table = (np.arange(counts.data.max(initial=0) + 1, dtype=float) / unit) ** power
            values = table.astype(np.float32)[counts.data.astype(np.int32)]
            return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)
        pairs, weights = self._merged()
        scaled = np.divide(weights, unit, dtype=np.float64) ** power
        return self._matrix(pairs, np.where(np.isnan(weights), 1, scaled))

    def without(self, pairs: np.ndarray) -> "Edges":
        keys, dropped = (pair_keys(ends, self.node_count) for ends in (self.ends, pairs))
        return self.take(np.flatnonzero(~np.isin(keys, dropped)))

    def take(self, kept: np.ndarray) -> "Edges":
        own: Json = {name: getattr(self, name) for name in EDGE_ARRAYS}
        own = {name: values[kept] for name, values in own.items() if values is not None}
        columns = {name: values.take(kept) for name, values in self.columns.items()}
        return replace(self, ends=self.ends[:, kept], columns=columns, **own)

    def _merged(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.weights is not None
        adds = self.adds_repeats and self.has_repeats
        return merged_edges(self.ends, np.abs(self.weights), self.node_count, adds)

    def _matrix(self, pairs: np.ndarray, weights: np.ndarray) -> SparseMatrix:
        # A file's weights may lie beyond float32, and their edges must not vanish.
        np.clip(weights, _FLOAT32.tiny, _FLOAT32.max, out=weights, where=weights > 0)
        return mirrored(pairs[0], pairs[1], weights.astype(np.float32), self.node_count)


def _median(weights: np.ndarray) -> float | None:
    positive = weights[weights > 0].astype(np.float64, copy=False)
    return float(np.median(positive, overwrite_input=True)) if len(positive) else None
