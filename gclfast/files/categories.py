"""Text as classes: the labels, and the categorical features."""

import unicodedata
from typing import Any

import numpy as np
from pyarrow import compute as pc

from gclfast.files.vocabulary import MISSING, is_number

# In a column of words, these may be meant: North America, or "none of them".
_WORDS = ("na", "none", "-", ".")


def category_key(value: str) -> str:
    """Equal for `Red` and `red`, and for `1` and `1.0`. A single letter keeps its case."""
    value = " ".join(unicodedata.normalize("NFKC", value).split())
    whole, mark, decimals = value.replace(",", ".").partition(".")
    if mark and decimals in ("0", "00") and is_number(whole):
        return whole
    return value.casefold() if len(value) > 1 else value


def encode(cells: Any) -> tuple[list[str], np.ndarray, list[str]]:
    """The sorted categories, each cell's position among them or -1, and the merged spellings."""
    coded = pc.dictionary_encode(cells.combine_chunks())
    values = coded.dictionary.to_pylist()
    numeric = all(is_number(value) or value.lower() in MISSING for value in values)
    missing = set(MISSING).difference(() if numeric else _WORDS)
    spellings: dict[str, list[str]] = {}
    for value in sorted(values):
        if value.strip().lower() not in missing:
            spellings.setdefault(category_key(value), []).append(value)
    keys = sorted(spellings, key=lambda key: (len(key) * numeric, key))
    positions = {value: index for index, key in enumerate(keys) for value in spellings[key]}
    codes = np.array([positions.get(value, -1) for value in values], np.int64)
    merged = [value for key in keys if len(spellings[key]) > 1 for value in spellings[key]]
    return [spellings[key][0] for key in keys], codes[coded.indices.to_numpy()], merged
