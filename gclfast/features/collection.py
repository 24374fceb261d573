"""How a collection's node features are made. A model keeps this, to do it again."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gclfast.data.collection import Collection
from gclfast.data.matrices import checked_features, one_hot, side_by_side
from gclfast.data.scaling import Scaling, fitted_scaling
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files.matching import by_name
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import are_named
from gclfast.runtime.typing import Matrix, SparseMatrix

SOURCES = ("auto", "labels", "attributes", "labels+attributes", "degree", "constant")


def _given(collection: Collection) -> dict[str, np.ndarray]:
    parts = {"labels": collection.node_labels, "attributes": collection.node_attributes}
    return {name: values for name, values in parts.items() if values is not None}


def _names(collection: Collection, part: str) -> tuple[str, ...]:
    given, names = _given(collection), collection.feature_names or ()
    if part not in given or len(names) != sum(values.shape[1] for values in given.values()):
        return ()
    return names[: given[part].shape[1]] if part == "labels" else names[-given[part].shape[1] :]


def _degrees(collection: Collection) -> np.ndarray:
    return np.diff(collection.adjacency.indptr)


def _nearest(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of the closest of the sorted `known` values."""
    return np.searchsorted((known[:-1] + known[1:]) / 2, values)


def _sums(collection: Collection, rows: Matrix) -> np.ndarray:
    count = collection.node_count
    sums = sparse.csr_array((np.ones(count), np.arange(count), collection.offsets)) @ rows
    return sums.toarray() if sparse.issparse(sums) else sums


@dataclass(frozen=True, repr=False)
class Encoding(Schema):
    """A 0/1 feature for each category that training saw, and then the scaled attributes."""

    source: str = "degree"  # It is one of SOURCES, but not "auto".
    categories: tuple[tuple[int, ...], ...] = ()  # Each column of labels has some, or the degree.
    center: tuple[float, ...] = ()  # An attribute becomes (value - center) * scale.
    scale: tuple[float, ...] = ()

    @property
    def feature_count(self) -> int:
        return sum(map(len, self.categories)) + len(self.scale) or 1

    @classmethod
    def fitted(cls, collection: Collection, source: str) -> "Encoding":
        given = _given(collection)
        if source == "auto":
            source = "+".join(given) or "degree"
        parts = source.split("+")
        if missing := [part for part in ("labels", "attributes") if part in set(parts) - {*given}]:
            raise InputError(
                f"{option('node_features')} is {source!r}, but these graphs have no node "
                f"{missing[0]}. Use {'+'.join(given) or 'degree'!r}."
            )
        columns = [_degrees(collection)] if source == "degree" else []
        columns += list(given["labels"].T) if "labels" in parts else []
        scaling = fitted_scaling(given["attributes"]) if "attributes" in parts else Scaling((), ())
        names = tuple(name for part in parts for name in _names(collection, part))
        if not len(set(names)) == len(names) == len(columns) + len(scaling.scale):
            names = ()
        return cls(
            names=names or None,
            named=bool(names),
            categorical=names[: len(columns)],
            read_with=dict(collection.read_with),
            source=source,
            categories=tuple(tuple(np.unique(column).tolist()) for column in columns),
            center=scaling.center,
            scale=scaling.scale,
        )

    def features(self, collection: Collection) -> Matrix:
        """Return a float32 row for each node: CSR if they are mostly zero, otherwise an array."""
        blocks: list[Matrix] = []
        if self.source == "constant":
            blocks.append(np.ones((collection.node_count, 1), np.float32))
        if self.source == "degree":
            known = np.array(self.categories[0])
            blocks.append(one_hot(_nearest(known, _degrees(collection)), len(known)))
        if (labels := self.labels(collection)) is not None:
            blocks += self._label_blocks(labels)
        if "attributes" in self.source:
            blocks.append(self._attributes(collection))
        return checked_features(blocks[0] if len(blocks) == 1 else side_by_side(blocks))

    def labels(self, collection: Collection) -> np.ndarray | None:
        """Return the nodes' categories in the model's columns, if it reads any."""
        return self._part(collection, "labels") if "labels" in self.source else None

    def summed_features(self, collection: Collection) -> np.ndarray:
        """Return the sum of each graph's node features, which is the control with no encoder."""
        return _sums(collection, self.features(collection))

    def mean_attributes(self, collection: Collection) -> np.ndarray:
        return (
            _sums(collection, self._attributes(collection)) / np.diff(collection.offsets)[:, None]
        )

    def _attributes(self, collection: Collection) -> Matrix:
        return Scaling(self.center, self.scale).apply(self._part(collection, "attributes"))

    def _part(self, collection: Collection, name: str) -> np.ndarray:
        given, names = _given(collection), _names(collection, name)
        own = self.categorical if name == "labels" else (self.names or ())[len(self.categorical) :]
        columns = len(self.categories if name == "labels" else self.scale)
        if (
            own
            and names
            and (sorted(own) == sorted(names) or (are_named(own) and are_named(names)))
        ):
            given[name] = given[name][:, by_name(own, names, "The table of features")]
        if name not in given or given[name].shape[1] != columns:
            found = " and ".join(f"{x.shape[1]} of node {part}" for part, x in given.items())
            raise InputError(
                f"The model was trained on {columns} columns of node {name}, but these graphs have "
                f"{found or 'none'}. Give them the same features. In a PyG x, integers are labels "
                "and floats are attributes."
            )
        return given[name]

    def _label_blocks(self, labels: np.ndarray) -> list[SparseMatrix]:
        blocks, unseen = [], np.zeros(len(labels), bool)
        for column, known in zip(labels.T, map(np.array, self.categories), strict=True):
            codes = np.searchsorted(known, column).clip(max=len(known) - 1)
            blocks.append(one_hot(np.where(known[codes] == column, codes, -1), len(known)))
            unseen |= known[codes] != column
        if unseen.any():
            warn_caller(
                f"{unseen.sum():,} of {len(labels):,} nodes have a label that training never saw, "
                "which is ignored."
            )
        return blocks
