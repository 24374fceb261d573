"""Columns that give no features, because they are empty or only identify their rows."""

import re
from dataclasses import dataclass

import numpy as np

from gclfast.data.column import Column
from gclfast.data.kinds.base import ColumnKind
from gclfast.data.words import Spellings

_ID_WORDS = r"(?i:id|uid|uuid|idx|index|key|no|nr|number|code|row|unnamed: 0)"
_ID_NAME = re.compile(rf"(.*[\W_])?{_ID_WORDS}|.*[a-z](Id|ID)|(?i:(user|item|node|account)id)")
# So many distinct whole numbers without a gap hardly arise by measuring.
_FEWEST_CONSECUTIVE = 50


@dataclass(frozen=True)
class Ids(ColumnKind):
    """This takes whatever no other kind has: words that hardly ever repeat."""

    noun = "ids or names, and is left out"

    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        return cls()

    @property
    def width(self) -> int:
        return 0

    def encode(self, column: Column) -> np.ndarray:
        return np.empty((len(column.values), 0))


class NumberedIds(Ids):
    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        if column.words is not None or column.declared:
            return None
        known = column.values[np.isfinite(column.values)]
        if len(known) < 3 or np.ptp(known) < len(known) / 2 or (known % 1).any():
            return None
        consecutive = len(known) >= _FEWEST_CONSECUTIVE and np.ptp(known) < len(known)
        suspect = consecutive or _ID_NAME.fullmatch(column.name)
        return cls() if suspect and len(np.unique(known)) >= 0.95 * len(known) else None


class Empty(Ids):
    noun = "nothing, and is left out"

    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        if column.words is None:
            return cls() if np.isnan(column.values).all() else None
        return None if column.filled_words or Spellings.of(column.words).categories else cls()
