"""A column of free text has the TF-IDF weights of its most frequent words."""

import re
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from scipy import sparse

from gclfast.data.column import Column
from gclfast.data.kinds.base import MOST_FEATURES, ColumnKind
from gclfast.errors import InputError
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import SparseMatrix

# scikit-learn's own pattern would split the words of Indian scripts at their vowel signs.
_WORD = r"[^\s!-/:-@\[-`{-~\xa1-\xbf\u2000-\u206f\u3000-\u303f]{2,}"
# Thai, Japanese and Chinese have no spaces between words.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_FITTED_CELLS, _SCREENED_CELLS, _FEW_CELLS = 50_000, 2000, 50
# Shorter cells are names. Those up to the second length are categories if they mostly repeat.
_FEWEST_WORDS, _SENTENCE_WORDS = 2.75, 8


def _vectorizer(unspaced: bool, **options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    if unspaced:
        options |= {"analyzer": "char_wb", "ngram_range": (2, 2)}
    else:
        options["token_pattern"] = _WORD
    return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **options)


@dataclass(frozen=True)
class Text(ColumnKind):
    """A cell's features have length 1 together, so that many words do not drown a few numbers."""

    noun, weight = "text", 2.0
    terms: tuple[str, ...]
    idf: tuple[float, ...]
    unspaced: bool = False  # The terms are then pairs of characters.

    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        cells = column.filled_words
        if column.declared not in (None, "text") or not cells:
            return None
        some = [cells[k] for k in sampled_rows(len(cells), _SCREENED_CELLS)]
        spaced = fmean(len(cell.split()) for cell in some)
        characters = fmean(len(_UNSPACED.findall(cell)) for cell in some)
        length = spaced + characters / 3
        varied = 2 * len(cells) > column.counts.sum()
        long = length >= _SENTENCE_WORDS and len(cells) > _FEW_CELLS
        if not (column.declared or long or (varied and length >= _FEWEST_WORDS)):
            return None
        # A word of one cell joins it to no other, and may well be a name.
        fewest = 1 if column.declared and len(cells) < _FEW_CELLS else 2
        vectorizer = _vectorizer(characters > spaced, min_df=fewest, max_features=MOST_FEATURES)
        with suppress(ValueError):  # No word has been found.
            vectorizer.fit([cells[k] for k in sampled_rows(len(cells), _FITTED_CELLS)])
            terms, idf = vectorizer.get_feature_names_out().tolist(), vectorizer.idf_.tolist()
            return cls(tuple(terms), tuple(round(value, 3) for value in idf), characters > spaced)
        if column.declared:
            raise InputError(f"{column.named_in('text_columns')}: no two cells share a word.")
        return None

    @property
    def width(self) -> int:
        return len(self.terms)

    def encode(self, column: Column) -> SparseMatrix:
        column, vectorizer = column.as_text(), _vectorizer(self.unspaced, vocabulary=self.terms)
        vectorizer.idf_ = np.array(self.idf, np.float32)
        # scikit-learn needs a cell, and a column may be all gaps.
        rows = vectorizer.transform([*(column.words or ()), ""])[:-1]
        return column.by_row(sparse.csr_array(rows))
