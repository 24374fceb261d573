"""A column of categories has a 0/1 feature for each value that training saw."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gclfast.data.column import Column
from gclfast.data.kinds.base import MOST_FEATURES, ColumnKind
from gclfast.data.matrices import one_hot
from gclfast.data.words import BOOLEANS, Spellings, category_key, folded_key, is_missing
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import SparseMatrix
from gclfast.runtime.wording import listed

# Words are categories unless more than this share of the rows have one that no other row has.
_MOST_UNIQUE = 0.9
# Among more categories than this, those of a single row are dropped: they are mostly names.
_MANY = 50
_NO_CATEGORY = -(2**47)


def _number_key(word: str) -> str:
    """Return one key for all the spellings that a reader turns into the same number."""
    try:
        return repr(float(BOOLEANS.get(word.lower(), word).replace(",", ".")))
    except ValueError:
        return word


@dataclass(frozen=True)
class Categories(ColumnKind):
    noun = "categories"
    categories: tuple[str, ...]
    omits_rare: bool = False

    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        names, codes, _ = Spellings.of(column.words or ())
        if column.declared:
            return cls(tuple(names))
        of_rows = np.append(codes, -1)[column.values]
        counts = np.bincount(of_rows[of_rows >= 0], minlength=len(names))
        if (counts == 1).sum() > _MOST_UNIQUE * counts.sum():
            return None
        if len(names) <= _MANY:
            return cls(tuple(names))
        frequent = np.sort(np.argsort(-counts, kind="stable")[:MOST_FEATURES])
        kept = tuple(names[place] for place in frequent if counts[place] > 1)
        return cls(kept, omits_rare=len(kept) < len(names))

    @property
    def width(self) -> int:
        return len(self.categories)

    def encode(self, column: Column) -> SparseMatrix:
        # Numbers come here if nobody has told the reader that they are categories.
        keys = [_number_key] if column.words is None else [folded_key, category_key]
        column = column.as_text()
        places = dict.fromkeys(column.words or (), -1)
        for key in keys:
            known = {key(category): place for place, category in enumerate(self.categories)}
            places = {word: known.get(key(word), place) for word, place in places.items()}
        unseen = [word for word, place in places.items() if place < 0 and not is_missing(word)]
        if unseen and not self.omits_rare:
            warn_caller(
                f"{listed(unseen)} in column {column.name!r} did not occur in training, and "
                "counts as missing."
            )
        return one_hot(np.array([*places.values(), -1])[column.values], self.width)


def category_numbers(column: Column, key: Callable[[str], str] = category_key) -> np.ndarray:
    """Return each cell's category as a number that is the same in every file."""

    def number(category: str) -> int:
        if re.fullmatch(r"0|-?[1-9]\d{0,12}", text := key(category), re.ASCII):
            return int(text)
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest(), "big")

    column = column.as_text()
    names, codes, _ = Spellings.of(column.words or ())
    return np.array([*map(number, names), _NO_CATEGORY])[np.append(codes, -1)[column.values]]
