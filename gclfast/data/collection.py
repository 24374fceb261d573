"""Many graphs in the form that their trainer takes, and the checks that lead to it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.digests import adjacency_digest, array_digest
from gclfast.data.graph import UNLABELLED, Split, as_array
from gclfast.data.limits import require_node_count
from gclfast.errors import InputError


@dataclass(frozen=True, eq=False)
class Collection:
    """Undirected graphs side by side: graph g has the nodes offsets[g] to offsets[g + 1] - 1."""

    adjacency: Any  # Block diagonal, and otherwise as in `Graph`.
    offsets: np.ndarray
    node_labels: np.ndarray | None = None  # Whole numbers; each column is a category.
    node_attributes: np.ndarray | None = None  # Finite real numbers.
    labels: np.ndarray | None = None  # A class from 0 for each graph, or UNLABELLED.
    split: Split | None = None  # Of the graphs.
    ids: np.ndarray | None = None  # Strings. None stands for "0" to "N-1".
    class_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()  # What was understood from the files.

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"Collection(graphs={len(self)}, nodes={self.node_count}, edges={self.edge_count})"

    @property
    def graph_ids(self) -> np.ndarray:
        return np.arange(len(self)).astype(str) if self.ids is None else self.ids

    @property
    def node_count(self) -> int:
        return int(self.offsets[-1])

    @property
    def edge_count(self) -> int:
        return self.adjacency.nnz // 2

    def digest(self) -> str:
        given = (self.offsets, self.node_labels, self.node_attributes)
        arrays = (np.empty(0) if array is None else array for array in given)
        return adjacency_digest(self.adjacency) + array_digest(*arrays)

    @classmethod
    def from_pyg(cls, graphs: Any) -> "Collection":
        """Read `edge_index`, `x` and `y` of each `Data` in a list, a data set or a `Batch`.

        An `x` of integers holds categories, as in OGB's molecules; any other holds numbers.
        """
        if hasattr(graphs, "to_data_list"):
            graphs = graphs.to_data_list()
        if isinstance(graphs, str) or hasattr(graphs, "edge_stores"):
            graphs = None
        if not (isinstance(graphs, Iterable) or hasattr(graphs, "__getitem__")):
            raise InputError(
                "Expected a list or a data set of torch_geometric Data. Put a single graph in a "
                "list; for files, use read_collection; for a graph's nodes, use NodeEmbedder."
            )
        parts = [_pyg_parts(number, data) for number, data in enumerate(graphs)]
        if not parts:
            raise InputError("The collection has no graphs.")
        sizes, edges, rows, labels = zip(*parts, strict=True)
        offsets = offsets_of(np.array(sizes))
        require_node_count(int(offsets[-1]), "The collection has")
        pairs = np.hstack([pair + first for pair, first in zip(edges, offsets, strict=False)])
        x = _stacked_features(rows)
        categorical = x is not None and x.dtype.kind in "iu"
        return cls(
            undirected_adjacency(pairs, None, int(offsets[-1])),
            offsets,
            node_labels=x if categorical else None,
            node_attributes=None if categorical else x,
            labels=np.array(labels) if max(labels) >= 0 else None,
        )


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def owners_of(offsets: np.ndarray) -> np.ndarray:
    """The graph of each node."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def _array(values: Any) -> np.ndarray:
    array = as_array(values)
    return array.toarray() if sparse.issparse(array) else array


def _pyg_parts(number: int, data: Any) -> tuple[int, np.ndarray, np.ndarray | None, int]:
    if not hasattr(data, "edge_index") or getattr(data, "adj_t", None) is not None:
        raise InputError(
            f"Graph {number} is a {type(data).__name__} without an edge_index. Each graph must be "
            "a torch_geometric Data that lists its edges there."
        )
    edges = np.empty(0) if data.edge_index is None else _array(data.edge_index)
    if edges.size and (edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu"):
        raise InputError(
            f"The edge_index of graph {number} must hold integers in shape (2, edges), got "
            f"{edges.dtype} in shape {edges.shape}."
        )
    edges = edges.reshape(2, -1).astype(np.int64)
    x = None if getattr(data, "x", None) is None else _array(data.x)
    if x is not None:
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2 or x.dtype.kind not in "biuf":
            raise InputError(
                f"The x of graph {number} must hold real numbers in shape (nodes, features), got "
                f"{x.dtype} in shape {x.shape}."
            )
        if not np.isfinite(x).all():
            raise InputError(f"The x of graph {number} holds NaN or infinity. Replace such values.")
    size = int(getattr(data, "num_nodes", 0) or 0) if x is None else len(x)
    if size == 0:
        raise InputError(f"Graph {number} has no nodes. Leave it out, or set its num_nodes.")
    if edges.size and not 0 <= edges.min() <= edges.max() < size:
        stray = edges.min() if edges.min() < 0 else edges.max()
        raise InputError(
            f"An edge of graph {number} names node {stray}, but its nodes are 0 to {size - 1}. No "
            "edge may join two graphs: number each graph's nodes from 0."
        )
    return size, edges, x if x is not None and x.size else None, _pyg_label(data)


def _pyg_label(data: Any) -> int:
    """`y` if it is one class. Training reads no labels, so any other is fine."""
    y = np.empty(0) if getattr(data, "y", None) is None else _array(data.y)
    return max(int(y.item()), UNLABELLED) if y.size == 1 and y.dtype.kind in "biu" else UNLABELLED


def _stacked_features(rows: tuple[Any, ...]) -> np.ndarray | None:
    def form(x: np.ndarray | None) -> str:
        if x is None:
            return "no x"
        return f"{x.shape[1]} {'integer' if x.dtype.kind in 'iu' else 'real'} features"

    for number, x in enumerate(rows):
        if form(x) != form(rows[0]):
            raise InputError(
                f"Graph 0 has {form(rows[0])}, but graph {number} has {form(x)}. Give all graphs "
                "the same features."
            )
    return None if rows[0] is None else np.vstack(rows)
