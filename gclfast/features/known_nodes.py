"""Keeps the features that a model has built from the edges, and extends them to new nodes."""

import json
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.data.graph import Graph
from gclfast.errors import InputError, option
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import SparseMatrix
from gclfast.runtime.wording import counted, listed

_CHECKED_EDGES, _FEWEST_EDGES = 4096, 30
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


def _keys(graph: Graph) -> list[str]:
    """A node keeps its key, whether or not its graph writes the types before the ids."""
    ids = graph.node_ids.tolist()
    if graph.types is None:
        return ids
    prefixes = np.array([f"{name}:" for name in graph.type_names], object)[graph.types]
    return [prefix + id.removeprefix(prefix) for prefix, id in zip(prefixes, ids, strict=True)]


def _agreement(rows: np.ndarray, ends: np.ndarray) -> float:
    """Return by how much the cosine of linked nodes exceeds that of others."""
    ends = ends[:, sampled_rows(ends.shape[1], _CHECKED_EDGES)]
    a, b = (torch.nn.functional.normalize(torch.from_numpy(rows[nodes])) for nodes in ends)
    return float((a * b).sum(1).mean() - a.mean(0) @ b.mean(0))


class KnownNodes(NamedTuple):
    """Such features mean nothing apart from their graph, so a model stores them with the ids."""

    keys: list[str]
    rows: np.ndarray
    agreement: float

    @classmethod
    def of(cls, graph: Graph, rows: np.ndarray) -> "KnownNodes":
        ends = np.stack(graph.adjacency.nonzero())
        return cls(_keys(graph), rows, _agreement(rows, ends) if ends.size else 0.0)

    def rows_for(self, graph: Graph, adjacency: SparseMatrix) -> np.ndarray:
        """A known node keeps its row, and a new one gets the mean of its neighbours' rows."""
        if (keys := _keys(graph)) == self.keys:
            self._require_same_graph(self.rows, np.ones(len(keys), bool), adjacency)
            return self.rows
        places = {key: place for place, key in enumerate(self.keys)}
        found = np.array([places.get(key, -1) for key in keys])
        if not (known := found >= 0).any():
            raise _other_graph(f"none of this graph's, such as {listed(keys, 3)}")
        rows = self.rows[found]
        rows[~known] = 0
        self._require_same_graph(rows, known, adjacency)
        if len(alone := spread_(rows, known, adjacency)):
            warn_caller(
                f"No path joins {counted(len(alone), 'new node')}, such as "
                f"{listed(graph.node_ids[alone[:3]].tolist())}, to a node that training saw. The "
                "model knows nothing of their place in the graph."
            )
        return rows

    def _require_same_graph(
        self, rows: np.ndarray, known: np.ndarray, adjacency: SparseMatrix
    ) -> None:
        ends = np.stack(adjacency.nonzero())
        ends = ends[:, known[ends].all(0)]
        checkable = ends.shape[1] >= 2 * _FEWEST_EDGES and self.agreement >= _CLEAR_AGREEMENT
        if checkable and _agreement(rows, ends) < _LEAST_AGREEMENT * self.agreement:
            raise _other_graph("this graph links the same ids in quite another way")

    def tensors(self) -> dict[str, Tensor]:
        text = np.frombuffer(json.dumps(self.keys).encode(), np.uint8)
        return {
            "nodes.ids": torch.from_numpy(text.copy()),
            "nodes.features": torch.from_numpy(self.rows),
            "nodes.agreement": torch.from_numpy(np.array([self.agreement])),
        }

    @classmethod
    def taken_from(cls, tensors: dict[str, Tensor]) -> "KnownNodes | None":
        if "nodes.ids" not in tensors:
            return None
        ids, rows, agreement = (tensors.pop(f"nodes.{k}") for k in ("ids", "features", "agreement"))
        return cls(json.loads(ids.numpy().tobytes()), rows.numpy(), float(agreement))


def _other_graph(symptom: str) -> InputError:
    return InputError(
        "The model built features from the edges of its training graph, and knows the nodes by "
        f"their ids: but {symptom}. Keep the old nodes' ids, or train on the new graph. A model "
        f"that is trained with {option('features')} for all its nodes embeds any graph."
    )
