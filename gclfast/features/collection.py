"""How a collection's node features are made. A model keeps this, to do it again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from gclfast.data.collection import Collection
from gclfast.data.column import Column
from gclfast.data.kinds.base import ColumnKind
from gclfast.data.kinds.categories import Categories, category_numbers
from gclfast.data.kinds.numbers import Numbers
from gclfast.data.matching import by_name
from gclfast.data.matrices import checked_features, one_hot, side_by_side
from gclfast.data.node_table import encoded
from gclfast.data.scaling import Scaling
from gclfast.data.schema import Schema
from gclfast.data.tails import Tail, tamed
from gclfast.data.words import category_key, folded_key
from gclfast.errors import InputError, option
from gclfast.features.preprocessing import Preprocessing, fitted_steps
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import are_named
from gclfast.runtime.typing import Matrix, SparseMatrix
from gclfast.runtime.wording import listed

SOURCES = ("auto", "labels", "attributes", "labels+attributes", "degree", "constant")


def _given(collection: Collection) -> dict[str, np.ndarray]:
    parts = {"labels": collection.node_labels, "attributes": collection.node_attributes}
    return {name: values for name, values in parts.items() if values is not None}


def _names(collection: Collection, part: str) -> tuple[str, ...]:
    given, names = _given(collection), collection.feature_names or ()
    if part not in given or len(names) != sum(values.shape[1] for values in given.values()):
        return ()
    return names[: given[part].shape[1]] if part == "labels" else names[-given[part].shape[1] :]


def _raw_columns(collection: Collection, names: Sequence[str], named: bool) -> list[Column] | None:
    """Return the columns with these names, or None if the collection or the model has no table."""
    if collection.table is None or not named:
        return None
    columns = collection.table.columns
    return [columns[k] for k in by_name(names, [c.name for c in columns], "The table of features")]


def _in_order(collection: Collection, part: str, own: tuple[str, ...]) -> np.ndarray | None:
    values, names = _given(collection).get(part), _names(collection, part)
    matched = sorted(own) == sorted(names) or (are_named(own) and are_named(names))
    if values is not None and own and names and matched:
        return values[:, by_name(own, names, "The table of features")]
    return values


def _checked(values: "Matrix | None", part: str, width: int, collection: Collection) -> Matrix:
    if values is None or values.shape[1] != width:
        found = " and ".join(f"{x.shape[1]} of node {k}" for k, x in _given(collection).items())
        raise InputError(
            f"The model was trained on {width} columns of node {part}, but these graphs have "
            f"{found or 'none'}. Give them the same features. In a PyG x, integers are labels and "
            "floats are attributes."
        )
    return values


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
    kinds: tuple[ColumnKind, ...] = ()  # A table's columns of attributes have these.
    tails: tuple[Tail, ...] = ()
    folds_case: bool = False  # The categories AA and aa are then one.
    center: tuple[float, ...] = ()  # An attribute becomes (value - center) * scale.
    scale: tuple[float, ...] = ()

    @property
    def feature_count(self) -> int:
        return sum(map(len, self.categories)) + len(self.scale) or 1

    @classmethod
    def fitted(
        cls, collection: Collection, source: str, steps: Preprocessing | None = None
    ) -> "Encoding":
        steps = steps or Preprocessing()
        whole = cls._of_all_columns(collection, steps)
        given = {"labels": whole._labels(collection), "attributes": whole._unscaled(collection)}
        present = [part for part, values in given.items() if values is not None]
        if source == "auto":
            source = "+".join(present) or "degree"
        if missing := [part for part in given if part in source and part not in present]:
            raise InputError(
                f"{option('node_features')} is {source!r}, but these graphs have no node "
                f"{missing[0]}. Use {'+'.join(present) or 'degree'!r}."
            )
        fitted = whole._with_parts(source)
        columns = [_degrees(collection)] if source == "degree" else []
        if "labels" in source and given["labels"] is not None:
            columns += list(given["labels"].T)
        categories = tuple(tuple(np.unique(column).tolist()) for column in columns)
        if "attributes" not in source:
            return replace(fitted, categories=categories)
        thorough = steps.is_thorough(from_tables=collection.table is not None)
        tails, (center, scale) = fitted_steps(given["attributes"], fitted.kinds, thorough)
        return replace(fitted, categories=categories, tails=tails, center=center, scale=scale)

    @classmethod
    def _of_all_columns(cls, collection: Collection, steps: Preprocessing) -> "Encoding":
        """Name the columns of labels and of attributes, and learn nothing else yet."""
        kinds, table = steps.kinds(collection.table), collection.table
        labels, others = _names(collection, "labels"), _names(collection, "attributes")
        if table is not None:
            found = dict(zip((column.name for column in table.columns), kinds, strict=True))
            words = {column.name for column in table.columns if column.words is not None}
            if steps.level != "basic":
                words = {name for name in words if isinstance(found[name], Categories)}
            labels = tuple(name for name in found if name in words)
            others = tuple(name for name in found if name not in words and found[name].width)
            kinds = tuple(found[name] for name in others)
        names = (*labels, *others) if len({*labels, *others}) == len(labels + others) else ()
        # Named columns are found by their names, wherever a copy of the labels stands.
        unused = () if names and are_named(names) else collection.left_out
        return cls(
            table_width=collection.column_count + len(unused) if unused else None,
            unused_positions=unused,
            names=names or None,
            named=bool(names),
            categorical=labels if names else (),
            read_with=dict(collection.read_with),
            kinds=kinds,
            folds_case=steps.level == "basic",
        )

    def _with_parts(self, source: str) -> "Encoding":
        labels = self.categorical if "labels" in source else ()
        others = self._attribute_names if "attributes" in source else ()
        return replace(
            self,
            names=(*labels, *others) or None,
            named=bool(labels or others),
            categorical=labels,
            source=source,
            kinds=self.kinds if others else (),
        )

    @property
    def _attribute_names(self) -> tuple[str, ...]:
        return (self.names or ())[len(self.categorical) :]

    def digest(self, collection: Collection) -> str:
        """Return a checksum of the graphs, and of all the columns that this encoding knows."""
        labels, attributes = self._labels(collection), self._unscaled(collection)
        return replace(collection, node_labels=labels, node_attributes=attributes).digest()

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
        if "labels" not in self.source:
            return None
        return _checked(self._labels(collection), "labels", len(self.categories), collection)

    def summed_features(self, collection: Collection) -> np.ndarray:
        """Return the sum of each graph's node features, which is the control with no encoder."""
        return _sums(collection, self.features(collection))

    def mean_attributes(self, collection: Collection) -> np.ndarray:
        return (
            _sums(collection, self._attributes(collection)) / np.diff(collection.offsets)[:, None]
        )

    def _attributes(self, collection: Collection) -> Matrix:
        matrix = _checked(self._unscaled(collection), "attributes", len(self.scale), collection)
        return Scaling(self.center, self.scale).apply(tamed(matrix, self.tails))

    def _used(self, collection: Collection) -> Collection:
        """New graphs may have or lack the copies of the labels that training left out."""
        whole = collection.column_count == self.table_width
        return collection.without_columns(self.unused_positions) if whole else collection

    def _labels(self, collection: Collection) -> np.ndarray | None:
        if (columns := _raw_columns(collection, self.categorical, self.named)) is None:
            return _in_order(self._used(collection), "labels", self.categorical)
        key = folded_key if self.folds_case else category_key
        return np.stack([category_numbers(c, key) for c in columns], 1) if columns else None

    def _unscaled(self, collection: Collection) -> "Matrix | None":
        names = self._attribute_names
        if (columns := _raw_columns(collection, names, self.named)) is not None:
            return encoded(self.kinds or [Numbers()] * len(names), columns) if columns else None
        if not all(isinstance(kind, Numbers) for kind in self.kinds):
            raise InputError(
                f"The model was trained on a table with the columns {listed(names)}. Read the "
                "graphs with read_collection, and pass such a table."
            )
        return _in_order(self._used(collection), "attributes", names)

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
