"""Holds the columns that describe a graph's nodes, as they were given."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from gclfast.data.column import Column
from gclfast.data.kinds import kind_of
from gclfast.data.kinds.base import ColumnKind
from gclfast.data.matrices import (
    as_array,
    by_index,
    checked_features,
    dense,
    side_by_side,
)
from gclfast.data.tails import usual_values
from gclfast.errors import InputError
from gclfast.runtime.arrays import column_names, is_pandas
from gclfast.runtime.typing import Matrix
from gclfast.runtime.wording import counted, listed

# A run prepares one graph several times, so encoded text is kept as long as its column lives.
_ENCODED: WeakKeyDictionary[Column, dict[ColumnKind, Matrix]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class NodeTable:
    """The rows that describe the nodes.

    Attributes:
        values: The columns of a table, or else a matrix. Only a file's matrix may hold NaN.
        rows: Each node's row, or -1 if it has none. None means that row i is node i.
        open_ended: Whether the matrix came from lists of indices, which do not give its width.
    """

    values: "tuple[Column, ...] | Matrix"
    rows: np.ndarray | None = None
    open_ended: bool = False

    @classmethod
    def of(cls, features: Any) -> "NodeTable":
        """Copy a caller's array, tensor, sparse matrix or data frame."""
        features = by_index("features", features)
        if (names := column_names(features)) and len(features):
            frame = features if is_pandas(features) else features.to_pandas(ignore_metadata=True)
            found = [_frame_columns(name, frame.iloc[:, k]) for k, name in enumerate(names)]
            columns = chain.from_iterable(found)
            return cls(tuple(replace(column, position=k) for k, column in enumerate(columns)))
        given = as_array("features", features)
        matrix = checked_features(given)
        shared = isinstance(matrix, np.ndarray) and np.may_share_memory(matrix, given)
        return cls(matrix.copy() if shared else matrix)

    @property
    def columns(self) -> tuple[Column, ...]:
        """A matrix has none."""
        return self.values if isinstance(self.values, tuple) else ()

    def __len__(self) -> int:
        return (
            len(self.values[0].values) if isinstance(self.values, tuple) else self.values.shape[0]
        )

    @cached_property
    def kinds(self) -> tuple[ColumnKind, ...]:
        """These say how a model that is trained on this table takes each column."""
        return tuple(map(kind_of, self.columns))

    @property
    def width(self) -> int:
        if isinstance(self.values, tuple):
            return sum(kind.width for kind in self.kinds)
        return self.values.shape[1]

    def kind_notes(self) -> list[str]:
        """Say how each column is taken. Those of one kind and width share a line."""
        groups: dict[str, list[str]] = {}
        for column, kind in zip(self.columns, self.kinds, strict=True):
            size = f" ({counted(kind.width, 'feature')})" if kind.width > 1 else ""
            groups.setdefault(kind.noun + size, []).append(column.name)
        return [
            f"{'column' if len(names) == 1 else 'each of'} {listed(names, 12)} holds {noun}"
            for noun, names in groups.items()
        ]

    def for_nodes(self, rows: np.ndarray) -> "NodeTable":
        """Return the table in which each node has this row. The kinds are not fitted again."""
        table = replace(self, rows=rows)
        if "kinds" in vars(self):
            vars(table)["kinds"] = self.kinds
        return table

    def take(self, nodes: np.ndarray) -> "NodeTable":
        """Return the columns with a row for each of these nodes, which all must have one."""
        rows = nodes if self.rows is None else self.rows[nodes]
        return NodeTable(tuple(column.take(rows) for column in self.columns))

    def by_node(self, matrix: Matrix) -> Matrix:
        """Put a matrix with the table's rows in the nodes' order. A node without a row gets 0."""
        if self.rows is None:
            return matrix
        if (self.rows < 0).any():
            blank = sparse.csr_array((1, matrix.shape[1]), dtype=matrix.dtype)
            if sparse.issparse(matrix):
                matrix = sparse.csr_array(sparse.vstack([matrix, blank]))
            else:
                matrix = np.vstack([matrix, blank.toarray()])
        return matrix[self.rows]

    @cached_property
    def matrix(self) -> Matrix:
        """The unscaled features of each node. A gap has the value that scaling would turn to 0."""
        if self.rows is None and not isinstance(self.values, tuple):
            return self.values
        given = self.values
        if isinstance(given, tuple):
            given = encoded(self.kinds, given)
        matrix, center = self.by_node(given), usual_values(given)
        absent = np.zeros(matrix.shape[0], bool) if self.rows is None else self.rows < 0
        if isinstance(matrix, np.ndarray):
            return checked_features(np.where(np.isnan(matrix) | absent[:, None], center, matrix))
        matrix.data = np.where(np.isnan(matrix.data), center[matrix.indices], matrix.data)
        blanks = sparse.csr_array(absent[:, None]) @ sparse.csr_array(center[None])
        return checked_features(matrix + blanks)


def encoded(kinds: Sequence[ColumnKind], columns: Sequence[Column]) -> Matrix:
    """Return the unscaled features of these columns, side by side."""
    blocks = []
    for kind, column in zip(kinds, columns, strict=True):
        kept = {} if kind.weight is None else _ENCODED.setdefault(column, {})
        if kind not in kept:
            kept[kind] = kind.encode(column)
        blocks.append(kept[kind])
    return side_by_side(blocks)


def _cell_text(cell: object) -> str:
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell).strip()


def _frame_columns(name: str, cells: Any) -> list[Column]:
    """Return one column, or one for each element of the cells' vectors."""
    declared = "categories" if cells.dtype == "category" else None
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    filled = cells.dropna()
    if declared is None and len(filled) and isinstance(filled.iloc[0], (np.ndarray, list)):
        with suppress(ValueError):  # The cells differ in their lengths.
            if (rows := np.stack(filled.tolist())).dtype.kind in "iuf" and rows[0].size:
                values = np.full((rows[0].size, len(cells)), np.nan)
                values[:, cells.notna()] = rows.reshape(len(rows), -1).T
                return [Column(f"{name}[{k}]", column) for k, column in enumerate(values)]
    if declared is None:
        with suppress(InputError):
            return [Column(name, dense(as_array("features", cells)).astype(np.float64))]
    codes, words = cells.astype(object).map(_cell_text, na_action="ignore").factorize()
    return [Column(name, codes, tuple(words), declared)]
