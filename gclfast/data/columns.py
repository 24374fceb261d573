"""Holds the columns that describe a graph's nodes, as they were given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gclfast.data.matrices import (
    as_array,
    by_index,
    checked_features,
    dense,
    one_hot,
    side_by_side,
)
from gclfast.data.scaling import fitted_scaling
from gclfast.errors import InputError
from gclfast.runtime.arrays import column_names, is_pandas
from gclfast.runtime.typing import Matrix


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table. It holds numbers, or else text with each distinct cell stored once.

    Attributes:
        values: The numbers, with NaN for a gap; or each cell's place in `words`, with -1 for a gap.
        words: The distinct cells, if the column holds text or categories.
        categorical: Whether the user has said that it holds categories.
        position: Its place in the table that it came from.
        fault: The message of the error to raise if a model cannot use the column.
    """

    name: str
    values: np.ndarray
    words: tuple[str, ...] | None = None
    categorical: bool = False
    position: int = 0
    fault: str | None = None

    @property
    def is_empty(self) -> bool:
        if self.words is not None:
            return not self.words
        return self.fault is None and bool(np.isnan(self.values).all())

    @property
    def width(self) -> int:
        return len(self.words or ()) if self.categorical else 1

    def as_matrix(self) -> Matrix:
        return one_hot(self.values, self.width) if self.categorical else self.values[:, None]


def require_usable(columns: Sequence[Column]) -> None:
    """Raise the first column's fault, and name the others that have one."""
    if faulty := [column for column in columns if column.fault is not None]:
        first, *others = faulty
        texts = ", ".join(repr(column.name[:60]) for column in others[:6] if column.words)
        raise InputError(f"{first.fault} There is also text in {texts}." if texts else first.fault)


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
            columns = (_frame_column(name, frame.iloc[:, k], k) for k, name in enumerate(names))
            return cls(tuple(columns))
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

    @property
    def width(self) -> int:
        if isinstance(self.values, tuple):
            return sum(column.width for column in self.values)
        return self.values.shape[1]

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
        require_usable(self.columns)
        given = self.values
        if isinstance(given, tuple):
            given = side_by_side([column.as_matrix() for column in given])
        matrix, center = self.by_node(given), np.array(fitted_scaling(given).center)
        absent = np.zeros(matrix.shape[0], bool) if self.rows is None else self.rows < 0
        if isinstance(matrix, np.ndarray):
            return checked_features(np.where(np.isnan(matrix) | absent[:, None], center, matrix))
        matrix.data = np.where(np.isnan(matrix.data), center[matrix.indices], matrix.data)
        blanks = sparse.csr_array(absent[:, None]) @ sparse.csr_array(center[None])
        return checked_features(matrix + blanks)


def _frame_column(name: str, cells: Any, position: int) -> Column:
    try:
        values = dense(as_array("features", cells)).astype(np.float64)
    except InputError as error:
        codes, words = cells.map(str, na_action="ignore").factorize()
        return Column(name, codes, tuple(words), position=position, fault=str(error))
    fault = None
    if len(rows := np.flatnonzero(~np.isfinite(values))):
        fault = (
            f"The features of node {rows[0]} hold NaN or infinity in the column {name!r}. Replace "
            "such values."
        )
    return Column(name, values, position=position, fault=fault)
