"""What the rows of embeddings stand for: the nodes of a graph, or the graphs of a collection."""

from typing import NamedTuple

import numpy as np

from gclfast.data.collection import Collection
from gclfast.data.edges import Edges
from gclfast.data.graph import Graph
from gclfast.data.groups import NodeGroups
from gclfast.data.relations import are_directed
from gclfast.runtime.typing import SparseMatrix


class Items(NamedTuple):
    noun: str
    ids: np.ndarray
    labels: np.ndarray | None
    class_names: tuple[object, ...] | None
    targets: np.ndarray | None
    sizes: np.ndarray  # The largest item of each class serves as an example.
    names: np.ndarray | None = None
    adjacency: "SparseMatrix | None" = None  # Whole graphs have no edges between them.
    sides: np.ndarray | None = None
    has_features: bool = True
    test: np.ndarray | None = None  # No predictor learns from these rows of a given split.
    collection: Collection | None = None
    types: np.ndarray | None = None
    type_names: tuple[str, ...] = ()
    edges: Edges | None = None
    fold_groups: np.ndarray | None = None  # Rows with one number share a fold in cross-validation.
    blank: np.ndarray | None = None  # These nodes have neither edges nor features.

    def links_have_direction(self) -> bool:
        """Between types, the order of a table's columns is no direction unless it is declared."""
        if self.edges is None or self.sides is not None:
            return False
        return (self.types is None or bool(self.edges.directed)) and are_directed(self.edges)

    def groups(self) -> NodeGroups | None:
        return NodeGroups.of(self.types, self.sides, self.adjacency)

    def types_of(self, rows: "np.ndarray | slice") -> np.ndarray:
        """Return the names of these nodes' types."""
        assert self.types is not None
        return np.array(self.type_names, object)[self.types[rows]]

    @classmethod
    def of(cls, data: Graph | Collection) -> "Items":
        labels, class_names, targets = data.labels, data.class_names, data.targets
        split = data.splits[0] if isinstance(data, Graph) and data.splits else data.split
        test = None if split is None else split.test
        if isinstance(data, Collection):
            sizes = np.diff(data.offsets)
            items = cls("graph", data.graph_ids, labels, class_names, targets, sizes, data.names)
            return items._replace(test=test, collection=data, fold_groups=data.fold_groups)
        return cls(
            "node",
            data.node_ids,
            labels,
            class_names,
            targets,
            np.diff(data.adjacency.indptr),
            data.names,
            data.adjacency,
            data.sides,
            data.has_features,
            test,
            types=data.types,
            type_names=data.type_names,
            edges=data.edges,
            blank=(np.diff(data.adjacency.indptr) == 0) & ~_described(data),
        )


def _described(graph: Graph) -> np.ndarray:
    found = np.zeros(graph.node_count, bool)
    for table in (z for z in (graph.table, *graph.tables.values()) if z is not None and z.width):
        filled = np.full(len(table), not table.columns)
        for column, kind in zip(table.columns, table.kinds, strict=True):
            if kind.width:
                filled |= ~np.isnan(column.values) if column.words is None else column.values >= 0
        found |= filled if table.rows is None else filled[table.rows] & (table.rows >= 0)
    return found
