"""What the rows of embeddings stand for: the nodes of a graph, or the graphs of a collection."""

from typing import NamedTuple

import numpy as np

from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.data.groups import NodeGroups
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

    def groups(self) -> NodeGroups | None:
        return NodeGroups.of(self.types, self.sides, self.adjacency)

    def types_of(self, rows: "np.ndarray | slice") -> np.ndarray:
        """Return the names of these nodes' types."""
        assert self.types is not None
        return np.array(self.type_names, object)[self.types[rows]]

    @property
    def fold_groups(self) -> np.ndarray | None:
        """Rows with the same number here share a fold in cross-validation."""
        return None if self.collection is None else self.collection.fold_groups

    @classmethod
    def of(cls, data: Graph | Collection) -> "Items":
        labels, class_names, targets = data.labels, data.class_names, data.targets
        split = data.splits[0] if isinstance(data, Graph) and data.splits else data.split
        test = None if split is None else split.test
        if isinstance(data, Collection):
            sizes = np.diff(data.offsets)
            items = cls("graph", data.graph_ids, labels, class_names, targets, sizes, data.names)
            return items._replace(test=test, collection=data)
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
        )
