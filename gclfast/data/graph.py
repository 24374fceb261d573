"""Holds one graph as the user gave it, and builds it from arrays, networkx or PyG."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gclfast.data import hetero, networkx, pyg
from gclfast.data.checksums import graph_checksum
from gclfast.data.edges import Edges
from gclfast.data.labels import UNLABELLED as UNLABELLED
from gclfast.data.labels import are_measurements, coded
from gclfast.data.limits import require_node_count
from gclfast.data.matrices import as_array, by_index, dense, side_by_side, summed
from gclfast.data.node_table import NodeTable
from gclfast.data.relations import are_directed, arrows, relations_of
from gclfast.data.schema import Schema
from gclfast.errors import InputError
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import are_named, is_pandas
from gclfast.runtime.typing import Matrix, SparseMatrix

if TYPE_CHECKING:
    from torch_geometric.data import Data

# A model builds this many features for a graph that has none.
STRUCTURAL_COLUMNS = 128


class Split(NamedTuple):
    """The indices of each part's nodes. Without validation nodes, the probe uses fixed settings."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, repr=False)
class Graph:
    """A graph as it was given. Build one with `read_graph` or a `from_` method.

    It keeps no reference to the caller's arrays. Nothing in it is scaled: a model does that.

    Attributes:
        edges: The edges' `ends`, `weights` and other `columns`, with their direction and repeats.
        table: The columns or the matrix that describe the nodes, if there are any.
        labels: Each node's class, or -1 if the node has none.
        split: The indices of the training, validation and test nodes.
        ids: Each node's id, as a string. None stands for "0" to "N-1".
        class_names: The name of each class.
        schema: How the tables were read. It is None if the graph was made of arrays.
        notes: Lines that say how the files were understood.
        splits: All the splits, if the data has several. `split` is then None.
        names: Each node's readable name, or "" if it has none.
        targets: Real-valued labels, or NaN where a node has none. Answers go by these.
        sides: In a bipartite graph, 0 for a source and 1 for a target.
        types: If the nodes are of several types, each node's place in `type_names`.
        tables: If each type has its own columns, the tables by type, in place of `table`.
        relation_names: The relations, named after their ends' types, their own name and their sign.
        is_directed: Whether the edges [count as directed](data.md).
        keeps_label_copies: Whether `run` leaves in a feature that equals the labels.
        adjacency: A symmetric float32 CSR matrix, with sorted rows and no self-loops.
        features: A float32 row for each node, with each column encoded by its kind and the gaps
            filled. They are a CSR matrix if they are mostly zero, and None if there are none.
        feature_names: The columns' names, if the features came from a table.
    """

    edges: Edges
    table: NodeTable | None = None
    labels: np.ndarray | None = None
    split: Split | None = None
    ids: np.ndarray | None = None
    class_names: tuple[str, ...] | None = None
    schema: Schema | None = None
    notes: tuple[str, ...] = ()
    splits: tuple[Split, ...] = ()
    names: np.ndarray | None = None
    targets: np.ndarray | None = None
    sides: np.ndarray | None = None
    keeps_label_copies: bool = False
    types: np.ndarray | None = None
    type_names: tuple[str, ...] = ()
    tables: Mapping[str, NodeTable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.edges, Edges):
            raise InputError("Build a graph with Graph.from_scipy(adjacency, features, labels).")
        if (labels := self.labels) is not None and labels.dtype.kind not in "iu":
            if labels.dtype.kind == "f" and not are_measurements(labels):
                labels = np.where(labels == UNLABELLED, np.nan, labels)
            vars(self).update(zip(("labels", "class_names", "targets"), coded(labels), strict=True))

    def __repr__(self) -> str:
        parts = [f"nodes={self.node_count}", f"edges={self.edge_count}"]
        parts.append(f"features={self.feature_count if self.has_features else None}")
        if self.labels is not None:
            parts.append(f"labelled={np.count_nonzero(self.labels != UNLABELLED)}")
        if self.types is not None:
            parts.append(f"types={[*self.type_names]}")
        if self.is_weighted:
            parts.append("weighted=True")
        return f"Graph({', '.join(parts)})"

    @property
    def adjacency(self) -> SparseMatrix:
        return self.edges.adjacency

    @property
    def features(self) -> "Matrix | None":
        blocks = [table.matrix for table in self._tables]
        return side_by_side(blocks) if len(blocks) > 1 else next(iter(blocks), None)

    @property
    def _tables(self) -> list[NodeTable]:
        return [z for z in (self.table, *self.tables.values()) if z is not None and z.width]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        described = (pair for z in self._tables for pair in zip(z.columns, z.kinds, strict=True))
        return tuple(column.name for column, kind in described if kind.width) or None

    @property
    def relation_names(self) -> tuple[str, ...]:
        return tuple(sorted(relations_of(self.edges, self.types, self.type_names)[1]))

    @property
    def is_directed(self) -> bool:
        return self.sides is None and are_directed(self.edges)

    @property
    def is_weighted(self) -> bool:
        return bool((self.adjacency.data != 1).any())

    @property
    def has_features(self) -> bool:
        """Without features, a model builds its own from the edges."""
        return bool(self._tables)

    @property
    def node_ids(self) -> np.ndarray:
        return np.arange(self.node_count).astype(str) if self.ids is None else self.ids

    @property
    def node_count(self) -> int:
        return self.edges.node_count

    @property
    def edge_count(self) -> int:
        return self.adjacency.nnz // 2

    @property
    def feature_count(self) -> int:
        return sum(table.width for table in self._tables) or STRUCTURAL_COLUMNS

    def digest(self) -> str:
        """Return a checksum of `adjacency` and `features`."""
        return graph_checksum(self.adjacency, self.features)

    def with_direction(self, directed: bool = True) -> "Graph":
        """Return the graph whose edges are declared to be directed, or not."""
        return replace(self, edges=replace(self.edges, directed=directed))

    def without_edges(self, pairs: np.ndarray) -> "Graph":
        """Return the graph without any edge between these pairs of nodes, in shape (2, pairs)."""
        return replace(self, edges=self.edges.without(pairs))

    def without_repeats(self) -> "Graph":
        """Return the graph in which an edge counts once, however often it is listed."""
        return replace(self, edges=replace(self.edges, adds_repeats=False))

    @classmethod
    def _of(cls, edges: Edges, table: NodeTable | None, labels: ArrayLike | None = None) -> "Graph":
        nodes, schema = edges.node_count, None
        if table is not None and len(table) != nodes:
            raise InputError(f"{nodes} nodes need {nodes} rows of features, got {len(table)}.")
        if table is not None and table.columns:
            names = tuple(column.name for column in table.columns)
            categorical = tuple(column.name for column in table.columns if column.words)
            # Columns that share a name can be found only by their order.
            schema = Schema(names, are_named(names) and len({*names}) == len(names), categorical)
        return cls(edges, table, _own_labels(labels, nodes), schema=schema)

    @classmethod
    def from_arrays(
        cls,
        edges: np.ndarray,
        features: "ArrayLike | SparseMatrix",
        labels: np.ndarray | None = None,
        split: Split | None = None,
        weights: np.ndarray | None = None,
    ) -> "Graph":
        """Take edges of shape (2, E). Self-loops do not matter. Repeats add up."""
        table = NodeTable.of(features)
        weights = None if weights is None else as_array("edge_weight", weights)
        graph = cls._of(
            Edges.checked(as_array("edge_index", edges), weights, len(table)), table, labels
        )
        return graph if split is None else replace(graph, split=Split(*map(np.array, split)))

    @classmethod
    def from_adjacency(cls, adjacency: SparseMatrix, features: "Matrix | None") -> "Graph":
        """Take a symmetric matrix, such as another graph's `adjacency`, and each edge once."""
        return cls.from_scipy(sparse.triu(adjacency), features).with_direction(False)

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
        edges = Edges.checked(np.stack([entries.row, entries.col]), entries.data, nodes)
        return cls._of(edges, None if features is None else NodeTable.of(features), labels)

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
        edges = Edges.checked(networkx.pairs_of(source), weights, len(ids))
        labels, names = networkx.classes_of(source)
        table = None if features is None else NodeTable.of(features)
        graph = cls._of(
            replace(edges, directed=source.is_directed(), columns=networkx.edge_columns(source)),
            table,
            labels,
        )
        return replace(graph, ids=ids, class_names=names, sides=networkx.sides_of(source))

    def to_pyg(self) -> "Data":
        """Return a copy as a PyG `Data`, with both directions of each edge.

        It has `features` as `x`, `edge_weight`, `y`, the split's masks and `ids`, where the graph
        has these. Nothing is scaled. If `x` came from a table, `header` names its columns. In a
        directed graph, `edge_forward` marks the directions that were given. The relations are
        merged, and any types are in `node_type`.

        Example:
            >>> gclfast.load_dataset("karate").to_pyg().edge_index.shape
            torch.Size([2, 156])
        """
        data = pyg.as_data(self.adjacency, None if self.features is None else dense(self.features))
        if self.labels is not None:
            data.y = pyg.as_tensor(self.labels)
        if self.targets is not None:
            data.y = pyg.as_tensor(self.targets)
        if self.splits or self.split is not None:
            pyg.set_masks(data, self.splits or [self.split])
        if self.is_directed:
            data.edge_forward = pyg.forward_mask(data, arrows(self.edges))
        if self.types is not None:
            data.node_type = pyg.as_tensor(self.types)
        if self.ids is not None:
            data.ids = self.ids.tolist()
        if self.table is not None and (header := pyg.Header.of(self.table)):
            data.header = header
        return data

    @classmethod
    def from_pyg(cls, data: object) -> "Graph":
        """Read the edges and, where present, `x`, `edge_weight`, `y` and the split's masks.

        The edges are `edge_index`, or else the weighted matrix `adj_t` or `adj`. `node_type` and
        `edge_type` give types and relations. So does a `HeteroData`, whose nodes come in the order
        of its types, with ids such as "paper:0".
        """
        if pyg.is_heterogeneous(data):
            return cls._from_hetero(data)
        edges = pyg.edges_of(data, "the graph")
        if edges is None:
            raise InputError(
                f"Expected a torch_geometric Data, a networkx graph or a scipy sparse adjacency, "
                f"but this {type(data).__name__} has no edge_index, adj_t or adj."
            )
        table = pyg.table_of(data, edges)
        nodes = edges.nodes if table is None else len(table)
        nodes = nodes or getattr(data, "num_nodes", None) or int(edges.pairs.max(initial=0)) + 1
        require_node_count(nodes, "The graph has")
        checked = Edges.checked(edges.pairs, edges.weights, nodes)
        checked = replace(checked, columns=pyg.edge_columns(data, edges))
        if "edge_type" in checked.columns:
            checked = checked.named_by(checked.columns["edge_type"])
        times = checked.columns.get("edge_time", checked.columns.get("time"))
        if times is not None and times.dtype.kind in "iuf":
            checked = replace(checked, times=times.astype(np.float64))
        if "edge_forward" in checked.columns:
            checked = checked.take(np.flatnonzero(checked.columns["edge_forward"]))
            checked = replace(checked, directed=True)
        graph = cls._of(checked, table)
        if (types := pyg.node_types_of(data, nodes)) is not None:
            names, codes = np.unique(types, return_inverse=True)
            graph = replace(graph, types=codes, type_names=tuple(map(str, names.tolist())))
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
        return replace(graph, labels=labels)._with_splits(pyg.splits_of(data, graph.node_count))

    @classmethod
    def _from_hetero(cls, data: object) -> "Graph":
        nodes = hetero.TypedNodes.of(data)
        labels, splits = hetero.labels_of(data, nodes)
        return cls(
            hetero.edges_of(data, nodes),
            labels=labels,
            ids=nodes.ids,
            types=nodes.codes,
            type_names=nodes.names,
            tables=hetero.tables_of(data, nodes),
        )._with_splits(splits)

    def _with_splits(self, given: list[list[np.ndarray]]) -> "Graph":
        splits = tuple(Split(*parts) for parts in given)
        return replace(self, split=splits[0]) if len(splits) == 1 else replace(self, splits=splits)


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
