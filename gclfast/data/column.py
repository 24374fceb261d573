"""Holds one column of a table of nodes, as it was given."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from gclfast.data.words import is_missing
from gclfast.errors import option, python_or_command
from gclfast.runtime.typing import Matrix


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    """It holds numbers, or else text with each distinct cell stored once.

    Attributes:
        values: The numbers, with NaN for a gap; or each cell's place in `words`, with -1 for a gap.
        words: The distinct cells, if the column holds text.
        declared: "categories", "text" or "numbers", if the user has said what it holds.
        position: Its place in the table that it came from.
        place: It says where a row stands in the column's file.
    """

    name: str
    values: np.ndarray
    words: tuple[str, ...] | None = None
    declared: str | None = None
    position: int = 0
    place: Callable[[int], str] | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        """This is the number of rows that have each of the words, or 0 if it stands for a gap."""
        words = self.words or ()
        counts = np.bincount(self.values[self.values >= 0], minlength=len(words))
        return np.where([is_missing(word) for word in words], 0, counts)

    @cached_property
    def filled_words(self) -> list[str]:
        """They are sorted, so that nothing depends on the order of the rows."""
        if self.words is None:
            return []
        return sorted(word for word, count in zip(self.words, self.counts, strict=True) if count)

    def as_text(self) -> "Column":
        """Return the column with words, even if its reader found only numbers."""
        if self.words is not None:
            return self
        numbers, codes = np.unique(self.values, return_inverse=True)
        words = tuple(repr(number).removesuffix(".0") for number in numbers.tolist())
        return replace(self, values=np.where(np.isnan(self.values), -1, codes), words=words)

    def by_row(self, of_words: Matrix, gap: float = 0) -> Matrix:
        """Turn a matrix with a row for each word into one with a row for each cell."""
        last = np.full((1, of_words.shape[1]), gap, of_words.dtype)
        if sparse.issparse(of_words):
            return sparse.csr_array(sparse.vstack([of_words, sparse.csr_array(last)]))[self.values]
        return np.vstack([of_words, last])[self.values]

    def take(self, rows: np.ndarray) -> "Column":
        values = self.values[rows]
        if self.words is None:
            return replace(self, values=values, place=None)
        kept = np.unique(values[values >= 0])
        codes = np.where(values < 0, -1, np.searchsorted(kept, values))
        words = tuple(self.words[code] for code in kept)
        return replace(self, values=codes, words=words, place=None)

    def cell(self, word: str) -> str:
        """Say where a word first stands, as the start of a message."""
        row = int((self.values == (self.words or ()).index(word)).argmax())
        where = "" if self.place is None else f"{self.place(row)}: "
        return f"{where}{word[:60]!r} in column {self.name!r}"

    def named_in(self, keyword: str) -> str:
        """Return the option that names this column, as the user would give it."""
        name = self.name or str(self.position + 1)
        return option(keyword, python_or_command(python=name, command=shlex.quote(name)))
