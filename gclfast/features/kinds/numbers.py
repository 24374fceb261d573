"""A column of numbers is one feature."""

from dataclasses import dataclass

import numpy as np

from gclfast.data.columns import Column
from gclfast.errors import InputError


@dataclass(frozen=True)
class Numbers:
    @classmethod
    def fit(cls, column: Column) -> "Numbers | None":
        return cls() if column.words is None and column.fault is None else None

    @property
    def width(self) -> int:
        return 1

    def encode(self, column: Column) -> np.ndarray:
        if column.words is not None or column.fault is not None:
            raise InputError(
                f"The model was trained on numbers in the column {column.name!r}. "
                f"{column.fault or 'Here it holds categories.'}"
            )
        return column.values[:, None]
