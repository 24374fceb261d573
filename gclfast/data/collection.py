"""Holds many graphs in the form that their trainer takes, and builds that form from PyG's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from gclfast.data import networkx, pyg
from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.checksums import adjacency_checksum, array_checksum, matrix_checksum
from gclfast.data.graph import UNLABELLED, Split
from gclfast.data.label_copies import RowLabels, label_copies, label_values, per_item
from gclfast.data.labels import are_measurements
from gclfast.data.limits import require_node_count
from gclfast.data.matrices import as_array, dense
from gclfast.data.node_table import NodeTable
from gclfast.errors import InputError
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import are_named, column_names
from gclfast.runtime.counter_rng import draws
from gclfast.runtime.typing import SparseMatrix
from gclfast.runtime.wording import listed

if TYPE_CHECKING:
    from torch_geometric.data import Data

# A graph's hash sees this many steps around each node.
_HASH_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Collection:
    """Many undirected graphs, stored as the components of one large graph.

    Attributes:
        adjacency: The block-diagonal matrix of all edges, in the form that `Graph` has.
        offsets: Graph g has the nodes offsets[g] to offsets[g + 1] - 1.
        node_labels: Whole numbers with a row for each node. Each column is a categorical feature.
        node_attributes: Real numbers with a row for each node. A table's missing value is NaN.
        labels: Each graph's class, counted from 0, or -1 if the graph has none.
        split: The indices of the training, validation and test graphs.
        ids: Each graph's id, as a string. None stands for "0" to "N-1".
        class_names: The name of each class.
        notes: Lines that say how the files were understood.
        feature_names: The names of the node labels and then of the attributes, if tables held them.
        targets: Real-valued labels, or NaN where a graph has none.
        names: Each graph's readable name.
        read_with: The keywords of `read_collection` that a model keeps, to read new tables alike.
        plain_folds: Equal graphs may fall into different folds, as a benchmark's protocol has it.
        table: The nodes' columns as they were given, if tables held them.
        skipped: The place, the id, the text and the fault of each molecule that was not read.
        keeps_label_copies: Whether `run` leaves in a feature that equals the labels.
        left_out: The positions that copies of the labels had among the node labels and attributes.
    """

    adjacency: SparseMatrix
    offsets: np.ndarray
    node_labels: np.ndarray | None = None
    node_attributes: np.ndarray | None = None
    labels: np.ndarray | None = None
    split: Split | None = None
    ids: np.ndarray | None = None
    class_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    feature_names: tuple[str, ...] | None = None
    targets: np.ndarray | None = None
    names: np.ndarray | None = None
    read_with: tuple[tuple[str, str], ...] = ()
    plain_folds: bool = False
    table: NodeTable | None = None
    skipped: tuple[tuple[str, str, str, str], ...] = ()
    keeps_label_copies: bool = False
    left_out: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"Collection(graphs={len(self)}, nodes={self.node_count}, edges={self.edge_count})"

    @property
    def shape(self) -> tuple[int]:
        """With this, scikit-learn takes its folds by indexing."""
        return (len(self),)

    def __getitem__(self, index: Any) -> "Collection":
        """Return the graphs that a number, a slice, indices or a mask choose, without the split."""
        graphs = np.atleast_1d(np.arange(len(self))[index])
        sizes = np.diff(self.offsets)[graphs]
        offsets = offsets_of(sizes)
        shifts = np.repeat(self.offsets[graphs] - offsets[:-1], sizes)
        nodes = np.arange(offsets[-1]) + shifts
        rows = self.adjacency[nodes]
        columns = rows.indices - np.repeat(shifts, np.diff(rows.indptr)).astype(rows.indices.dtype)

        def taken(values: np.ndarray | None, places: np.ndarray) -> np.ndarray | None:
            return None if values is None else values[places]

        return replace(
            self,
            adjacency=sparse.csr_array((rows.data, columns, rows.indptr), (len(nodes),) * 2),
            offsets=offsets,
            node_labels=taken(self.node_labels, nodes),
            node_attributes=taken(self.node_attributes, nodes),
            labels=taken(self.labels, graphs),
            targets=taken(self.targets, graphs),
            names=taken(self.names, graphs),
            table=None if self.table is None else self.table.take(nodes),
            split=None,
            ids=self.graph_ids[graphs],
        )

    def to_pyg(self) -> "list[Data]":
        """Return a PyG `Data` for each graph. Its `x` has the attributes, or else the node labels.

        Beside attributes, the labels are in `gclfast_labels`.
        """
        x = self.node_labels if self.node_attributes is None else self.node_attributes
        graphs = []
        for number, nodes in enumerate(starmap(slice, pairwise(self.offsets))):
            data = pyg.as_data(self.adjacency[nodes, nodes], None if x is None else x[nodes])
            if self.node_labels is not None and self.node_attributes is not None:
                data.gclfast_labels = pyg.as_tensor(self.node_labels[nodes])
            if (y := self.targets if self.labels is None else self.labels) is not None:
                data.y = pyg.as_tensor(y[number : number + 1])
            graphs.append(data)
        return graphs

    @property
    def graph_ids(self) -> np.ndarray:
        return np.arange(len(self)).astype(str) if self.ids is None else self.ids

    @property
    def node_count(self) -> int:
        return int(self.offsets[-1])

    @property
    def edge_count(self) -> int:
        return self.adjacency.nnz // 2

    @property
    def column_count(self) -> int:
        return sum(x.shape[1] for x in (self.node_labels, self.node_attributes) if x is not None)

    def without_columns(self, positions: tuple[int, ...]) -> "Collection":
        """The positions count the node labels first, and then the attributes."""
        kept = np.isin(np.arange(self.column_count), positions, invert=True)
        masks = np.split(kept, [0 if self.node_labels is None else self.node_labels.shape[1]])
        labels, attributes = (
            x[:, mask] if x is not None and mask.any() else None
            for x, mask in zip((self.node_labels, self.node_attributes), masks, strict=True)
        )
        names = self.feature_names or ()
        names = tuple(compress(names, kept)) if len(names) == len(kept) else ()
        return replace(
            self,
            node_labels=labels,
            node_attributes=attributes,
            feature_names=names or None,
            left_out=positions,
        )

    def without_label_copies(self, count_from: int = 0) -> "Collection":
        """Leave out the nodes' columns that repeat their graph's label, and add a note."""
        values = label_values(self.labels, self.targets)
        # The reader of a table has searched its columns already.
        if values is None or self.keeps_label_copies or self.table or not self.column_count:
            return self
        given = {"label": self.node_labels, "attribute": self.node_attributes}
        parts = {k: per_item(x, self.offsets[:-1]) for k, x in given.items() if x is not None}
        labels = RowLabels(values, self.targets is not None, np.arange(len(self)))
        if not (copies := label_copies(np.hstack([*parts.values()]), labels)):
            return self
        names = [f"{part} {k + count_from}" for part, x in parts.items() for k in range(x.shape[1])]
        if len(self.feature_names or ()) == len(names):
            names = list(self.feature_names or ())
        note = f"left out the nodes' {listed([names[k] for k in copies])} as a copy of the labels"
        return replace(self.without_columns(tuple(copies)), notes=(*self.notes, note))

    @cached_property
    def fold_groups(self) -> np.ndarray:
        """Graphs with the same number here are equal, and share a fold in cross-validation."""
        if self.plain_folds:
            return np.arange(len(self))
        _, first, groups = np.unique(_graph_hashes(self), return_index=True, return_inverse=True)
        return first[groups]

    def digest(self) -> str:
        """Return a checksum of everything that training reads."""
        attributes = self.node_attributes
        if sparse.issparse(attributes):
            attributes = np.frombuffer(matrix_checksum(attributes).encode(), np.uint8)
        given = (self.offsets, self.node_labels, attributes)
        arrays = (np.empty(0) if array is None else array for array in given)
        return adjacency_checksum(self.adjacency) + array_checksum(*arrays)

    @classmethod
    def from_pyg(cls, graphs: Iterable[object]) -> "Collection":
        """Read the edges, `x` and `y` of each `Data` in a list, data set, `Batch` or loader.

        The edges are `edge_index`, or else the non-zero entries of `adj_t` or `adj`.
        An `x` of integers holds categories, as in OGB's molecules; any other holds numbers.
        A list may also hold networkx graphs, whose nodes may have a vector `x` or else a `label`.
        """
        single = hasattr(graphs, "edge_stores") and not hasattr(graphs, "to_data_list")
        single = single or networkx.is_networkx(graphs)
        iterable = isinstance(graphs, Iterable) or hasattr(graphs, "__getitem__")
        if single or isinstance(graphs, str) or not iterable:
            raise InputError(
                "Expected a list or a data set of torch_geometric Data or of networkx graphs. Put "
                "a single graph in a list; for files, use read_collection; for a graph's nodes, "
                "use NodeEmbedder."
            )
        parts = [_pyg_parts(number, data) for number, data in enumerate(pyg.single_graphs(graphs))]
        if not parts:
            raise InputError("The collection has no graphs.")
        sizes, edges, rows, names, labels, weighted, unused, beside, y = zip(*parts, strict=True)
        if name := next(filter(None, unused), None):
            warn_caller(
                f"The nodes' attribute {name!r} is not used. A node's features are its vector x, "
                "or else its category label."
            )
        if name := next(filter(None, weighted), None):
            warn_caller(
                f"The numbers in {name} are not used: whole graphs are taken as unweighted. To "
                "let them count, drop the weak edges, or add each node's total weight to x."
            )
        offsets = offsets_of(np.array(sizes))
        require_node_count(int(offsets[-1]), "The collection has")
        pairs = np.hstack([pair + first for pair, first in zip(edges, offsets, strict=False)])
        x = _stacked_features(rows, names)
        categorical = x is not None and x.dtype.kind in "iu"
        return cls(
            undirected_adjacency(pairs, None, int(offsets[-1])),
            offsets,
            node_labels=x if categorical else _stacked_features(beside, (None,) * len(parts)),
            node_attributes=None if categorical else x,
            labels=np.array(labels) if max(labels) >= 0 else None,
            targets=np.array(y) if are_measurements(np.array(y)) else None,
            feature_names=None if x is None else names[0],
        )


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def owners_of(offsets: np.ndarray) -> np.ndarray:
    """Return the index of each node's graph."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def _node_columns(graphs: Collection) -> Iterator[np.ndarray]:
    """Yield all that describes the nodes, with a number for each text."""
    for matrix in (graphs.node_labels, graphs.node_attributes):
        yield from () if matrix is None else matrix.T
    if graphs.table is not None:
        for column, kind in zip(graphs.table.columns, graphs.table.kinds, strict=True):
            if kind.width and column.name not in (graphs.feature_names or ()):
                yield column.values


def _graph_hashes(graphs: Collection) -> np.ndarray:
    """Return each graph's Weisfeiler-Leman hash, which the order of its nodes does not change."""
    from scipy.sparse.csgraph import connected_components

    def scrambled(values: np.ndarray) -> np.ndarray:
        # Sums of unsigned integers wrap around, so their order does not matter.
        return draws(1, torch.from_numpy(values.view(np.int64))).numpy().view(np.uint64)

    # Refinement alone cannot tell one large ring from two small ones.
    components = connected_components(graphs.adjacency, directed=False)[1]
    hashes = np.bincount(components)[components].astype(np.uint64)
    for column in _node_columns(graphs):
        # Equal values need equal bits, which -0.0 and NaN would not have.
        values = np.nan_to_num(column.astype(np.float64), nan=np.inf) + 0.0
        hashes = scrambled(hashes) ^ values.view(np.uint64)
    edges = graphs.adjacency
    linked = sparse.csr_array(
        (np.ones(edges.nnz, np.uint64), edges.indices, edges.indptr), edges.shape
    )
    for _ in range(_HASH_ROUNDS):
        hashes = scrambled(hashes)
        hashes = scrambled(hashes) + linked @ hashes
    return np.add.reduceat(scrambled(hashes), graphs.offsets[:-1])


_Names = tuple[str, ...] | None


class _Parts(NamedTuple):
    size: int
    edges: np.ndarray
    x: np.ndarray | None
    feature_names: _Names
    label: int
    weights_name: str | None  # This attribute seems to hold edge weights.
    unused_attribute: str | None  # The nodes of a networkx graph have this, and no features.
    node_labels: np.ndarray | None  # `to_pyg` puts these beside an x of attributes.
    number: float  # This is a real-valued y, or NaN.


def _pyg_parts(number: int, data: object) -> _Parts:
    pyg.require_homogeneous(data, f"Graph {number}")
    if networkx.is_networkx(data):
        data = networkx.as_record(data, f"graph {number}")
    if not any(hasattr(data, form) for form in pyg.EDGE_FORMS):
        raise InputError(
            f"Graph {number} is a {type(data).__name__} without an edge_index. Each graph must be "
            "a networkx graph, or a torch_geometric Data with its edges there or in adj_t or adj."
        )
    found = pyg.edges_of(data, f"graph {number}") or pyg.EdgeArrays(np.empty((2, 0), np.int64))
    edges = dense(found.pairs)
    if edges.size and (edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu"):
        raise InputError(
            f"The edge_index of graph {number} must hold integers in shape (2, edges), got "
            f"{edges.dtype} in shape {edges.shape}."
        )
    edges = edges.reshape(2, -1).astype(np.int64)
    x = pyg.features_of(data, found, f"The x of graph {number}")
    if x is not None:
        x = dense(x)
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2 or x.dtype.kind not in "biuf":
            raise InputError(
                f"The x of graph {number} must hold real numbers in shape (nodes, features), got "
                f"{x.dtype} in shape {x.shape}."
            )
        if not np.isfinite(x).all():
            raise InputError(f"The x of graph {number} holds NaN or infinity. Replace such values.")
    size = int(found.nodes or getattr(data, "num_nodes", 0) or 0) if x is None else len(x)
    if size == 0:
        raise InputError(f"Graph {number} has no nodes. Leave it out, or set its num_nodes.")
    if edges.size and not 0 <= edges.min() <= edges.max() < size:
        stray = edges.min() if edges.min() < 0 else edges.max()
        raise InputError(
            f"An edge of graph {number} names node {stray}, but its nodes are 0 to {size - 1}. No "
            "edge may join two graphs: number each graph's nodes from 0."
        )
    weighted = pyg.weights_name(data, found)
    if found.nodes is not None and found.weights is not None:
        weighted = "the adjacency matrix"
    classes = pyg.classes_of(data)
    label = UNLABELLED if classes is None or len(classes) != 1 else max(int(classes[0]), UNLABELLED)
    names = column_names(getattr(data, "x", None))
    x, unused = x if x is not None and x.size else None, getattr(data, "unused_attribute", None)
    beside = getattr(data, "gclfast_labels", None)
    beside = None if beside is None else dense(as_array("gclfast_labels", beside))
    y = pyg.numbers_of(data)
    value = float(y[0]) if y is not None and len(y) == 1 else np.nan
    return _Parts(size, edges, x, names, label, weighted, unused, beside, value)


def _stacked_features(
    rows: tuple[np.ndarray | None, ...], names: tuple[_Names, ...]
) -> np.ndarray | None:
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
    blocks = [_in_order(k, x, names[k], names[0]) for k, x in enumerate(rows) if x is not None]
    return np.vstack(blocks) if blocks else None


def _in_order(number: int, x: np.ndarray, names: _Names, first: _Names) -> np.ndarray:
    """Put the columns of a graph's data frame in the order of the first graph's."""
    if names is None or first is None or names == first:
        return x
    if len(set(first)) == len(first) and set(names) == set(first):
        return x[:, [names.index(name) for name in first]]
    if are_named(names) and are_named(first):
        raise InputError(
            f"The x of graph {number} has the columns {list(names)}, but that of graph 0 has "
            f"{list(first)}. Give all graphs the same features."
        )
    return x
