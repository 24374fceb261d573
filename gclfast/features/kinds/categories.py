"""A column of categories has a 0/1 feature for each value that training saw."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gclfast.data.columns import Column
from gclfast.data.matrices import one_hot
from gclfast.files.vocabulary import MISSING, category_key, listed
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import SparseMatrix

_BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def _number_key(word: str) -> str:
    """Return one key for all the spellings that a reader turns into the same number."""
    try:
        return repr(float(_BOOLEANS.get(word.lower(), word).replace(",", ".")))
    except ValueError:
        return word


@dataclass(frozen=True)
class Categories:
    categories: tuple[str, ...]

    @classmethod
    def fit(cls, column: Column) -> "Categories | None":
        return cls(column.words) if column.categorical and column.words else None

    @property
    def width(self) -> int:
        return len(self.categories)

    def encode(self, column: Column) -> SparseMatrix:
        codes, words = column.values, column.words
        key: Callable[[str], str] = category_key
        if words is None:
            # Nobody told the reader that these numbers are categories.
            numbers, codes = np.unique(column.values, return_inverse=True)
            words, key = tuple(f"{number:.17g}" for number in numbers), _number_key
        known = {key(category): index for index, category in enumerate(self.categories)}
        places = [known.get(key(word), -1) for word in words]
        strays = (word for word, place in zip(words, places, strict=True) if place < 0)
        if unseen := [word for word in strays if word.strip().lower() not in MISSING]:
            warn_caller(
                f"{listed(unseen)} in column {column.name!r} did not occur in training, and "
                "counts as missing."
            )
        return one_hot(np.array([*places, -1])[codes], self.width)
