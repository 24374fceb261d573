"""Keeps the features that a model has built from the edges, and extends them to new nodes."""

import json
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.data.checksums import array_checksum
from gclfast.data.graph import Graph
from gclfast.errors import InputError
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import SparseMatrix
from gclfast.runtime.wording import counted, listed

_LISTED_EDGES, _CHECKED_EDGES, _FEWEST_EDGES = 1 << 18, 4096, 30
# In another graph with the same ids, linked nodes are hardly more alike than any others.
_LEAST_AGREEMENT, _CLEAR_AGREEMENT = 0.25, 0.1


def spread_(rows: np.ndarray, known: np.ndarray, adjacency: SparseMatrix) -> np.ndarray:
    """Give the other nodes the mean of their nearer neighbours. Return those that none reaches.

    The `rows` of those nodes must be 0. A mean gets the mean length of its parts.
    """
    from scipy.sparse.csgraph import dijkstra

    steps = dijkstra(adjacency, indices=np.flatnonzero(known), unweighted=True, min_only=True)
    order = np.flatnonzero(~known & np.isfinite(steps))
    order = order[np.argsort(steps[order], kind="stable")]
    lengths, done = np.sqrt(np.einsum("ij,ij->i", rows, rows)), known.astype(np.float32)
    for nodes in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1):
        links = adjacency[nodes]
        sums, lengths[nodes] = links @ rows, (links @ lengths) / (links @ done)
        rows[nodes] = sums * (lengths[nodes] / np.linalg.norm(sums, axis=1).clip(1e-30))[:, None]
        done[nodes] = 1
    return np.flatnonzero(np.isinf(steps))


def keys_of(ids: np.ndarray, types: np.ndarray | None) -> list[str]:
    """A node keeps its key, whether or not its graph writes the types before the ids."""
    if types is None:
        return ids.tolist()
    pairs = zip(types.tolist(), ids.tolist(), strict=True)
    return [f"{name}:{id.removeprefix(f'{name}:')}" for name, id in pairs]


def graph_keys(graph: Graph) -> list[str]:
    names = None if graph.types is None else np.array(graph.type_names, object)[graph.types]
    return keys_of(graph.node_ids, names)


def places_among(keys: list[str], others: list[str]) -> np.ndarray:
    """Return the place of each key among the others, or -1."""
    places = {key: place for place, key in enumerate(others)}
    return np.array([places.get(key, -1) for key in keys])


def _agreement(rows: np.ndarray, ends: np.ndarray) -> float:
    """Return by how much the cosine of linked nodes exceeds that of others."""
    ends = ends[:, sampled_rows(ends.shape[1], _CHECKED_EDGES)]
    a, b = (torch.nn.functional.normalize(torch.from_numpy(rows[nodes])) for nodes in ends)
    return float((a * b).sum(1).mean() - a.mean(0) @ b.mean(0))


def _pattern_of(graph: Graph) -> str:
    starts, columns = graph.adjacency.indptr, graph.adjacency.indices
    return array_checksum(starts.astype("<i8"), columns.astype("<i4", copy=False))


def _some_edges(adjacency: SparseMatrix) -> np.ndarray:
    """Return the ends of a sample of the entries, without listing them all."""
    places = sampled_rows(adjacency.nnz, _LISTED_EDGES)
    rows = np.searchsorted(adjacency.indptr, places, side="right") - 1
    return np.stack([rows, adjacency.indices[places]])


class KnownNodes(NamedTuple):
    """Such features mean nothing apart from their graph, so a model stores them with the ids."""

    keys: list[str]
    rows: np.ndarray
    agreement: float
    pattern: str  # This is a checksum of which nodes are linked.

    @classmethod
    def of(cls, graph: Graph, rows: np.ndarray) -> "KnownNodes":
        ends = _some_edges(graph.adjacency)
        agreement = _agreement(rows, ends) if ends.size else 0.0
        return cls(graph_keys(graph), rows, agreement, _pattern_of(graph))

    def rows_for(self, graph: Graph, adjacency: SparseMatrix, optional: bool) -> np.ndarray:
        """A known node keeps its row, and a new one gets the mean of its neighbours' rows.

        Another graph is refused, unless the rows are `optional`, as they are beside features.
        """
        if graph.ids is None and _pattern_of(graph) == self.pattern:
            return self.rows  # The training graph's own matrix has lost its ids, and needs none.
        if (keys := graph_keys(graph)) == self.keys:
            rows, known = self.rows, np.ones(len(keys), bool)
        else:
            found = places_among(keys, self.keys)
            rows, known = self.rows[found], found >= 0
            rows[~known] = 0
        if symptom := self._sign_of_another_graph(keys, rows, known, adjacency):
            cause = (
                "The model built features from the edges of its training graph, and knows the "
                f"nodes by their ids: but {symptom}."
            )
            remedy = "Keep the old nodes' ids, or train on the new graph."
            if not optional:
                raise InputError(f"{cause} {remedy}")
            warn_caller(f"{cause} So only the given features count. {remedy}")
            return np.zeros_like(rows)
        if not known.all() and len(alone := spread_(rows, known, adjacency)):
            warn_caller(
                f"No path joins {counted(len(alone), 'new node')}, such as "
                f"{listed(graph.node_ids[alone[:3]].tolist())}, to a node that training saw. The "
                "model knows nothing of their place in the graph."
            )
        return rows

    def _sign_of_another_graph(
        self, keys: list[str], rows: np.ndarray, known: np.ndarray, adjacency: SparseMatrix
    ) -> str | None:
        if not known.any():
            return f"none of this graph's, such as {listed(keys, 3)}"
        ends = _some_edges(adjacency)
        ends = ends[:, known[ends].all(0)]
        checkable = ends.shape[1] >= 2 * _FEWEST_EDGES and self.agreement >= _CLEAR_AGREEMENT
        if checkable and _agreement(rows, ends) < _LEAST_AGREEMENT * self.agreement:
            return "this graph links the same ids in quite another way"
        return None

    def tensors(self) -> dict[str, Tensor]:
        ids, pattern = (
            torch.from_numpy(np.frombuffer(json.dumps(z).encode(), np.uint8).copy())
            for z in (self.keys, self.pattern)
        )
        return {
            "nodes.ids": ids,
            "nodes.features": torch.from_numpy(self.rows),
            "nodes.agreement": torch.from_numpy(np.array([self.agreement])),
            "nodes.pattern": pattern,
        }

    @classmethod
    def taken_from(cls, tensors: dict[str, Tensor]) -> "KnownNodes | None":
        if "nodes.ids" not in tensors:
            return None
        ids, pattern = (
            json.loads(tensors.pop(f"nodes.{k}").numpy().tobytes()) for k in ("ids", "pattern")
        )
        rows, agreement = tensors.pop("nodes.features"), tensors.pop("nodes.agreement")
        return cls(ids, rows.numpy(), float(agreement), pattern)
