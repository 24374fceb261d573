"""Holds one graph in the form that the trainer takes, and builds that form from arrays."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gclfast.data import networkx, pyg
from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.checksums import adjacency_checksum, array_checksum
from gclfast.data.labels import UNLABELLED as UNLABELLED
from gclfast.data.labels import are_measurements
from gclfast.data.limits import MAX_NODES, require_node_count
from gclfast.data.matrices import as_array, by_index, dense, require_above_underflow, summed
from gclfast.data.schema import Schema
from gclfast.data.structure import structural_features
from gclfast.errors import InputError
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import column_names, is_pandas
from gclfast.runtime.typing import Matrix, SparseMatrix

if TYPE_CHECKING:
    from torch_geometric.data import Data

# Above this share of non-zeros the dense product is the faster one.
DENSE_ABOVE = 0.2


class Split(NamedTuple):
    """The indices of each part's nodes. Without validation nodes, the probe uses fixed settings."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, repr=False)
class Graph:
    """An undirected graph with node features. Build one with a `from_` method.

    All but `from_adjacency` keep no reference to the caller's arrays.

    Attributes:
        adjacency: A symmetric float32 CSR matrix, with sorted rows and no self-loops.
        features: A float32 row for each node. They are a CSR matrix if they are mostly zero.
        labels: Each node's class, or -1 if the node has none.
        split: The indices of the training, validation and test nodes.
        ids: Each node's id, as a string. None stands for "0" to "N-1".
        class_names: The name of each class.
        schema: How the features were made. It is None if they are as the caller gave them.
        notes: Lines that say how the files were understood.
        feature_names: The columns' names, if the features came from a data frame.
        splits: All the splits, if the data has several. `split` is then None.
        prepared_by: The schema that scaled these features before they went through `to_pyg`.
        names: Each node's readable name, or "" if it has none.
        targets: Real-valued labels, or NaN where a node has none. Answers go by these.
        given_sides: The sides of a bipartite graph whose ids do not show them.
    """

    adjacency: SparseMatrix
    features: Matrix
    labels: np.ndarray | None = None
    split: Split | None = None
    ids: np.ndarray | None = None
    class_names: tuple[str, ...] | None = None
    schema: Schema | None = None
    notes: tuple[str, ...] = ()
    feature_names: tuple[str, ...] | None = None
    splits: tuple[Split, ...] = ()
    prepared_by: Schema | None = None
    names: np.ndarray | None = None
    targets: np.ndarray | None = None
    given_sides: np.ndarray | None = None

    def __repr__(self) -> str:
        sizes = f"nodes={self.node_count}, edges={self.edge_count}"
        sizes += f", features={self.feature_count if self.has_features else None}"
        if self.labels is not None:
            sizes += f", labelled={np.count_nonzero(self.labels != UNLABELLED)}"
        return f"Graph({sizes}{', weighted=True' * self.is_weighted})"

    @property
    def is_weighted(self) -> bool:
        return bool((self.adjacency.data != 1).any())

    @property
    def has_features(self) -> bool:
        """This is false if the features were built from the edges."""
        return self.schema is None or self.schema.graph_digest is None

    @property
    def sides(self) -> np.ndarray | None:
        """In a graph that was read as bipartite, this is 0 for a source and 1 for a target."""
        if self.schema is None or not self.schema.bipartite:
            return self.given_sides
        return np.array([name.startswith("target:") for name in self.node_ids], np.int8)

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
        """Return a checksum of everything that training reads."""
        edges, features = adjacency_checksum(self.adjacency), self.features
        if self.schema is not None and self.schema.graph_digest is not None:
            return edges
        if isinstance(features, np.ndarray):
            return edges + array_checksum(features)
        indices = features.indptr.astype("<i8"), features.indices.astype("<i4", copy=False)
        return edges + array_checksum(*indices, features.data)

    @classmethod
    def from_arrays(
        cls,
        edges: np.ndarray,
        features: "ArrayLike | SparseMatrix",
        labels: np.ndarray | None = None,
        split: Split | None = None,
        weights: np.ndarray | None = None,
    ) -> "Graph":
        """Take edges of shape (2, E). Direction, order, repeats and self-loops do not matter."""
        matrix = _own_features(features)
        nodes = matrix.shape[0]
        weights = None if weights is None else as_array("edge_weight", weights)
        adjacency = undirected_adjacency(as_array("edge_index", edges), weights, nodes)
        split = None if split is None else Split(*map(np.array, split))
        names = column_names(features)
        return cls(adjacency, matrix, _own_labels(labels, nodes), split, feature_names=names)

    @classmethod
    def from_adjacency(cls, adjacency: SparseMatrix, features: "Matrix | None") -> "Graph":
        """Take a result of `undirected_adjacency`. Missing features are built from the edges."""
        if features is not None:
            return cls(adjacency, _checked_features(features))
        features = _checked_features(structural_features(adjacency))
        schema = Schema(features.shape[1], graph_digest=adjacency_checksum(adjacency))
        return cls(adjacency, features, schema=schema)

    @classmethod
    def from_scipy(
        cls,
        adjacency: SparseMatrix,
        features: "ArrayLike | SparseMatrix | None" = None,
        labels: ArrayLike | None = None,
    ) -> "Graph":
        """The square matrix's entries are the edges' weights. Row i of each array is node i.

        The rows of a data frame or a Series are found by the node numbers in its index.
        """
        if not (sparse.issparse(adjacency) and adjacency.shape == (adjacency.shape[0],) * 2):
            raise InputError(
                f"The adjacency must be a square scipy sparse matrix, got a "
                f"{type(adjacency).__name__} of shape {getattr(adjacency, 'shape', None)}."
            )
        nodes = adjacency.shape[0]
        require_node_count(nodes, "The adjacency has")
        entries = summed(adjacency).tocoo()
        if entries.dtype.kind not in "biuf" or not (entries.data >= 0).all():
            raise InputError("The adjacency's entries are weights: real numbers of at least 0.")
        matrix = undirected_adjacency(np.stack([entries.row, entries.col]), entries.data, nodes)
        if features is None:
            graph = cls.from_adjacency(matrix, None)
        else:
            graph = cls(matrix, _own_features(features), feature_names=column_names(features))
        if graph.node_count != nodes:
            raise InputError(
                f"{nodes} nodes need {nodes} rows of features, got {graph.node_count}."
            )
        return replace(graph, labels=_own_labels(labels, nodes))

    @classmethod
    def from_networkx(
        cls, source: Any, features: "ArrayLike | SparseMatrix | None" = None
    ) -> "Graph":
        """Read the nodes in their order, the edges' `weight`, and the nodes' `x` and `y`.

        `features` replace `x`. A data frame is joined by its index, and an array by position.
        """
        ids, weights = networkx.ids_of(source), networkx.weights_of(source)
        if len(ids) == 0:
            raise InputError("The networkx graph has no nodes.")
        if is_pandas(features):
            features = networkx.in_node_order(source, features).reset_index(drop=True)
        if features is None:
            features = networkx.features_of(source, "the graph")
        if features is None:
            networkx.warn_of_unused_vectors(source)
        adjacency = undirected_adjacency(networkx.pairs_of(source), weights, len(ids))
        labels, names = networkx.classes_of(source)
        graph, sides = cls.from_scipy(adjacency, features, labels), networkx.sides_of(source)
        return replace(graph, ids=ids, class_names=names, given_sides=sides)

    def to_pyg(self) -> "Data":
        """Return a copy as a PyG `Data`, with both directions of each edge.

        It has `x` as the model reads it, `edge_weight`, `y`, the split's masks and `ids`, where the
        graph has these. Features that were built from the edges are left out. Its attribute
        `gclfast` says how `x` was made, so that a model does not scale it twice.

        Example:
            >>> gclfast.load_dataset("karate").to_pyg().edge_index.shape
            torch.Size([2, 156])
        """
        data = pyg.as_data(self.adjacency, dense(self.features) if self.has_features else None)
        if self.labels is not None:
            words = self.labels.dtype.kind not in "biuf"
            labels = np.unique(self.labels, return_inverse=True)[1] if words else self.labels
            data.y = pyg.as_tensor(labels)
        if self.targets is not None:
            data.y = pyg.as_tensor(self.targets)
        if splits := self.splits or [self.split] * (self.split is not None):
            pyg.set_masks(data, splits)
        if self.ids is not None:
            data.ids = self.ids.tolist()
        if self.has_features and (self.schema or self.feature_names):
            data.gclfast = pyg.Origin(self.schema, self.feature_names)
        return data

    @classmethod
    def from_pyg(cls, data: object) -> "Graph":
        """Read the edges and, where present, `x`, `edge_weight`, `y` and the split's masks.

        The edges are `edge_index`, or else the weighted matrix `adj_t` or `adj`.
        """
        pyg.require_homogeneous(data, "This graph")
        edges = pyg.edges_of(data, "the graph")
        if edges is None:
            raise InputError(
                f"Expected a torch_geometric Data, a networkx graph or a scipy sparse adjacency, "
                f"but this {type(data).__name__} has no edge_index, adj_t or adj."
            )
        x = pyg.features_of(data, edges, "x")
        if x is None:
            nodes = edges.nodes or getattr(data, "num_nodes", None)
            nodes = nodes or int(edges.pairs.max(initial=0)) + 1
            require_node_count(nodes, "The graph has")
            adjacency = undirected_adjacency(edges.pairs, edges.weights, nodes)
            graph = cls.from_adjacency(adjacency, None)
        else:
            graph = cls.from_arrays(edges.pairs, x, weights=edges.weights)
            graph = replace(graph, feature_names=column_names(getattr(data, "x", None)))
        if edges.weights is None and (name := pyg.weights_name(data, edges)):
            remedy = f"set data.edge_weight = data.{name}.flatten()"
            if edges.nodes is not None:
                remedy = "make them the entries of the adjacency matrix"
            warn_caller(
                f"{name} has a number for each edge, but is not used, so all edges count the "
                f"same. If the numbers are weights, {remedy}; otherwise delete data.{name}."
            )
        labels = pyg.classes_of(data)
        if labels is not None and len(labels) == graph.node_count + edges.padding:
            labels = labels[: graph.node_count]
        if labels is not None and len(labels) != graph.node_count:
            labels = None
        graph = replace(graph, ids=pyg.ids_of(data, graph.node_count))
        y = pyg.numbers_of(data)
        if y is not None and len(y) == graph.node_count and are_measurements(y):
            graph = replace(graph, targets=y)
        if x is not None and (origin := pyg.origin_of(data, graph.feature_count)):
            names = graph.feature_names or origin.feature_names
            graph = replace(graph, feature_names=names, prepared_by=origin.schema)
        splits = tuple(Split(*parts) for parts in pyg.splits_of(data, graph.node_count))
        if len(splits) == 1:
            return replace(graph, labels=labels, split=splits[0])
        return replace(graph, labels=labels, splits=splits)


def _own_labels(labels: ArrayLike | None, nodes: int) -> np.ndarray | None:
    if labels is None:
        return None
    # Classes may be words, which a Series of features could not hold.
    array = as_array(
        "labels", np.asarray(by_index("labels", labels)) if is_pandas(labels) else labels
    )
    if array.shape != (nodes,):
        raise InputError(f"{nodes} nodes need {nodes} labels, got shape {array.shape}.")
    return array.copy()


def _own_features(features: object) -> Matrix:
    """Return checked features that share no memory with the caller's."""
    given = as_array("features", by_index("features", features))
    result = _checked_features(given)
    if sparse.issparse(result) or sparse.issparse(given):
        return result
    return result.copy() if np.may_share_memory(result, given) else result


def _checked_features(features: Matrix) -> Matrix:
    if features.ndim != 2 or 0 in features.shape:
        raise InputError(
            f"Node features must have shape (nodes, features), with at least one of each; got "
            f"{features.shape}."
        )
    if features.dtype.kind not in "biuf":
        raise InputError(f"Node features must be real numbers, got {features.dtype}.")
    if max(features.shape) > MAX_NODES:
        raise InputError(f"At most {MAX_NODES:,} nodes or features fit, got {features.shape}.")
    if isinstance(features, np.ndarray):
        values, filled = features, np.count_nonzero(features)
    else:
        features = summed(features)
        values, filled = features.data, features.nnz
    require_above_underflow("The node features", values)
    with np.errstate(over="ignore"):
        if filled > DENSE_ABOVE * features.shape[0] * features.shape[1]:
            result = np.require(dense(features), np.float32, ["C", "W", "A"])
            rows = np.flatnonzero(~np.isfinite(result).all(axis=1))
        else:
            result = sparse.csr_array(features, dtype=np.float32)
            entries = np.flatnonzero(~np.isfinite(result.data))
            rows = np.searchsorted(result.indptr, entries, side="right") - 1
    if len(rows):
        raise InputError(
            f"The features of node {rows[0]} hold NaN, infinity or a number beyond float32. "
            "Replace or rescale such values."
        )
    return result
