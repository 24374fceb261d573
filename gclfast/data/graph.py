"""One graph in the form that the trainer takes, and the checks that lead to it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.digests import adjacency_digest, array_digest
from gclfast.data.limits import MAX_NODES, require_node_count
from gclfast.data.schema import Schema
from gclfast.data.structure import structural_features
from gclfast.errors import InputError

UNLABELLED = -1
# Above this share of non-zeros the dense product is the faster one.
_DENSE_ABOVE = 0.2


class Split(NamedTuple):
    """Node indices. Without validation nodes, the probe uses fixed settings."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Graph:
    """An undirected graph with node features. Build one with a `from_` method."""

    adjacency: Any  # Symmetric float32 CSR with sorted rows and no self-loops.
    features: Any  # float32: CSR if mostly zero, otherwise an array.
    labels: np.ndarray | None = None
    split: Split | None = None
    ids: np.ndarray | None = None  # Strings. None stands for "0" to "N-1".
    class_names: tuple[str, ...] | None = None
    schema: Schema | None = None  # None if the features are as the caller gave them.
    notes: tuple[str, ...] = ()  # What was understood from the files.

    @property
    def node_ids(self) -> np.ndarray:
        return np.arange(self.node_count).astype(str) if self.ids is None else self.ids

    @property
    def node_count(self) -> int:
        return self.features.shape[0]

    @property
    def edge_count(self) -> int:
        return self.adjacency.nnz // 2

    @property
    def feature_count(self) -> int:
        return self.features.shape[1]

    def digest(self) -> str:
        edges, features = adjacency_digest(self.adjacency), self.features
        if self.schema is not None and self.schema.graph_digest is not None:
            return edges
        if not sparse.issparse(features):
            return edges + array_digest(features)
        indices = features.indptr.astype("<i8"), features.indices.astype("<i4", copy=False)
        return edges + array_digest(*indices, features.data)

    @classmethod
    def from_arrays(
        cls,
        edges: np.ndarray,
        features: Any,
        labels: np.ndarray | None = None,
        split: Split | None = None,
        weights: np.ndarray | None = None,
    ) -> "Graph":
        """`edges` is 2 x E. Direction, order, repeats and self-loops make no difference."""
        features = _checked_features(features)
        nodes = features.shape[0]
        _require_labels(labels, nodes)
        return cls(undirected_adjacency(edges, weights, nodes), features, labels, split)

    @classmethod
    def from_adjacency(cls, adjacency: Any, features: Any) -> "Graph":
        """For a result of `undirected_adjacency`. Without features, they are built from it."""
        if features is not None:
            return cls(adjacency, _checked_features(features))
        features = _checked_features(structural_features(adjacency))
        schema = Schema(features.shape[1], graph_digest=adjacency_digest(adjacency))
        return cls(adjacency, features, schema=schema)

    @classmethod
    def from_scipy(cls, adjacency: Any, features: Any = None, labels: Any = None) -> "Graph":
        """The square matrix's entries are the edges' weights. Row i of each array is node i."""
        if not (sparse.issparse(adjacency) and adjacency.shape == (adjacency.shape[0],) * 2):
            raise InputError(
                f"The adjacency must be a square scipy sparse matrix, got a "
                f"{type(adjacency).__name__} of shape {getattr(adjacency, 'shape', None)}."
            )
        nodes = adjacency.shape[0]
        require_node_count(nodes, "The adjacency has")
        entries = sparse.coo_array(adjacency)
        if entries.dtype.kind not in "biuf" or not (entries.data >= 0).all():
            raise InputError("The adjacency's entries are weights: real numbers of at least 0.")
        matrix = undirected_adjacency(np.stack([entries.row, entries.col]), entries.data, nodes)
        graph = cls.from_adjacency(matrix, None if features is None else as_array(features))
        if graph.node_count != nodes:
            raise InputError(
                f"{nodes} nodes need {nodes} rows of features, got {graph.node_count}."
            )
        labels = None if labels is None else as_array(labels)
        _require_labels(labels, nodes)
        return replace(graph, labels=labels)

    @classmethod
    def from_pyg(cls, data: Any) -> "Graph":
        """Read `edge_index` and, where present, `x`, `edge_weight`, `y` and the split's masks."""
        if getattr(data, "edge_index", None) is None:
            raise InputError(
                f"Expected a torch_geometric Data or a scipy sparse adjacency, but this "
                f"{type(data).__name__} has no edge_index."
            )
        edges, weights = as_array(data.edge_index), getattr(data, "edge_weight", None)
        weights = None if weights is None else as_array(weights)
        if getattr(data, "x", None) is None:
            nodes = getattr(data, "num_nodes", None) or int(edges.max(initial=0)) + 1
            require_node_count(nodes, "The graph has")
            graph = cls.from_adjacency(undirected_adjacency(edges, weights, nodes), None)
        else:
            graph = cls.from_arrays(edges, as_array(data.x), weights=weights)
        return replace(graph, labels=_pyg_labels(data, (graph.node_count,)), split=_pyg_split(data))


def _require_labels(labels: np.ndarray | None, nodes: int) -> None:
    if labels is not None and labels.shape != (nodes,):
        raise InputError(f"{nodes} nodes need {nodes} labels, got shape {labels.shape}.")


def as_array(values: Any) -> Any:
    if not isinstance(values, torch.Tensor):
        return values if sparse.issparse(values) else np.asarray(values)
    values = values.detach().cpu()
    if values.dtype in (torch.float16, torch.bfloat16):
        values = values.float()
    if values.layout == torch.strided or values.dim() != 2:
        return values.to_dense().numpy()
    entries = values.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), entries.indices().numpy()), entries.shape)


def _pyg_labels(data: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """`y` if it holds one class for each node. Training reads no labels, so any other is fine."""
    if getattr(data, "y", None) is None:
        return None
    labels = as_array(data.y)
    if labels.dtype.kind not in "biu" or labels.shape not in (shape, (*shape, 1)):
        return None
    return labels.reshape(-1).astype(np.int64)


def _pyg_split(data: Any) -> Split | None:
    masks = [getattr(data, f"{name}_mask", None) for name in ("train", "val", "test")]
    if masks[0] is None or masks[0].dim() != 1:
        return None
    train = as_array(masks[0]).astype(bool)
    validation = np.zeros_like(train) if masks[1] is None else as_array(masks[1]).astype(bool)
    test = ~(train | validation) if masks[2] is None else as_array(masks[2])
    return Split(*map(np.flatnonzero, (train, validation, test)))


def _checked_features(features: Any) -> Any:
    if features.ndim != 2 or 0 in features.shape:
        raise InputError(
            f"Node features must have shape (nodes, features), with at least one of each; got "
            f"{features.shape}."
        )
    if features.dtype.kind not in "biuf":
        raise InputError(f"Node features must be real numbers, got {features.dtype}.")
    if max(features.shape) > MAX_NODES:
        raise InputError(f"At most {MAX_NODES:,} nodes or features fit, got {features.shape}.")
    is_sparse = sparse.issparse(features)
    filled = features.nnz if is_sparse else np.count_nonzero(features)
    with np.errstate(over="ignore"):
        if filled > _DENSE_ABOVE * features.shape[0] * features.shape[1]:
            result = np.require(
                features.toarray() if is_sparse else features, np.float32, ["C", "W", "A"]
            )
            rows = np.flatnonzero(~np.isfinite(result).all(axis=1))
        else:
            result = sparse.csr_array(features, dtype=np.float32, copy=is_sparse)
            result.sum_duplicates()
            entries = np.flatnonzero(~np.isfinite(result.data))
            rows = np.searchsorted(result.indptr, entries, side="right") - 1
    if len(rows):
        raise InputError(
            f"The features of node {rows[0]} hold NaN, infinity or a number beyond float32. "
            "Replace or rescale such values."
        )
    return result
