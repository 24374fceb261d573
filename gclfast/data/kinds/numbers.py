"""A column of numbers or booleans is one feature."""

from dataclasses import dataclass

import numpy as np

from gclfast.data.column import Column
from gclfast.data.kinds.base import ColumnKind
from gclfast.data.kinds.quantities import Quantities
from gclfast.errors import InputError


@dataclass(frozen=True)
class Numbers(ColumnKind):
    noun = "numbers"

    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        return cls() if column.words is None else None

    @property
    def width(self) -> int:
        return 1

    def encode(self, column: Column) -> np.ndarray:
        if column.words is not None:
            return Quantities(("",)).encode(column)
        if len(rows := np.flatnonzero(np.isinf(column.values))):
            raise InputError(
                f"The features of node {rows[0]} hold infinity in the column {column.name!r}. "
                "Replace it with a number, or with NaN."
            )
        return column.values[:, None]
