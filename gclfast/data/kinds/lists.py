"""A column of lists, such as `Drama|Comedy`, has a feature for each item."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
from scipy import sparse

from gclfast.data.column import Column
from gclfast.data.kinds.base import MOST_FEATURES, ColumnKind
from gclfast.data.words import category_key, is_missing
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import SparseMatrix

_SEPARATORS, _BRACKETED = (
    "|;,",
    re.compile(r"\[(.*)\]|\{(.*)\}|c\((.*)\)|\(([^,]*,.*)\)", re.DOTALL),
)
_QUOTED = re.compile("'([^']*)'|\"([^\"]*)\"")
# An item has few words, unlike a part of a sentence.
_LONGEST_ITEMS, _LEAST_SEPARATED, _SCREENED_WORDS, _MANY = 3.5, 0.05, 2000, 50


def _items(cell: str, separator: str) -> set[str]:
    """A list may also be written as Python, JSON or PostgreSQL writes it."""
    if found := _BRACKETED.fullmatch(cell := cell.strip()):
        cell = found[found.lastindex or 0]
        if not _QUOTED.sub("", cell).strip(", "):
            return {category_key(a or b) for a, b in _QUOTED.findall(cell)} - {""}
    return {
        category_key(part.strip(' "')) for part in cell.split(separator) if not is_missing(part)
    }


def _separator(words: list[str]) -> str | None:
    bracketed = all(_BRACKETED.fullmatch(word.strip()) for word in words)
    for mark in _SEPARATORS:
        if sum(mark in word for word in words) >= _LEAST_SEPARATED * len(words):
            items = [item for word in words for item in _items(word, mark)]
            # The long options of a survey recur, unlike the parts of sentences.
            recur = mark != "," and 2 * len({*items}) < len(items)
            lengths = [len(item.split()) for item in items]
            if bracketed or recur or fmean(lengths or [0]) <= _LONGEST_ITEMS:
                return mark
    return "," if bracketed else None


@dataclass(frozen=True)
class Lists(ColumnKind):
    """A cell's features have length 1 together, so that a long list does not outweigh others."""

    noun, weight = "lists", 2.0
    separator: str
    items: tuple[str, ...]

    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        words = column.filled_words
        if column.declared == "text" or not words:
            return None
        if not (mark := _separator([words[k] for k in sampled_rows(len(words), _SCREENED_WORDS)])):
            return None
        rows: Counter[str] = Counter()
        cells: Counter[str] = Counter()
        for word, count in zip(column.words or (), column.counts.tolist(), strict=True):
            items = _items(word, mark) if count else set()
            rows.update(dict.fromkeys(items, count))
            cells.update(items)
        # Commas are also part of names. The items of lists recur in different cells.
        recurring = sum(count for count in cells.values() if count > 1) / max(cells.total(), 1)
        if mark == "," and recurring < (0.75 if column.declared else 0.25):
            return None
        fewest = 2 if len(rows) > _MANY else 1
        ranked = sorted(
            (item for item in rows if rows[item] >= fewest), key=lambda k: (-rows[k], k)
        )
        return cls(mark, tuple(sorted(ranked[:MOST_FEATURES]))) if ranked else None

    @property
    def width(self) -> int:
        return len(self.items)

    def encode(self, column: Column) -> SparseMatrix:
        from sklearn.feature_extraction.text import TfidfVectorizer

        column, mark = column.as_text(), self.separator
        if not any(mark in word for word in column.filled_words):  # Another program wrote these.
            unused = (z for z in _SEPARATORS if not any(z in item for item in self.items))
            mark = next((z for z in unused if any(z in word for word in column.filled_words)), mark)
        split = partial(_items, separator=mark)
        marker = TfidfVectorizer(analyzer=split, vocabulary=self.items, use_idf=False)
        # scikit-learn needs a cell, and a column may be all gaps.
        rows = marker.fit_transform([*(column.words or ()), ""])[:-1]
        return column.by_row(sparse.csr_array(rows, dtype=np.float32))
