"""Knows the ways in which people write one name, one category, a number or a gap."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?", "-", ".", "\\n")
BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# In a column of words, these may be meant: North America, or "none of them".
_POSSIBLY_MEANT = ("na", "none", "-", ".")
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,]*\d|\d\.?|[.,]\d+)([eE][-+]?\d+)?")
# Letter case is all that tells the genotypes AA, Aa and aa apart.
_DOUBLED_LETTERS = re.compile(r"(?:([a-z])\1{1,2}){1,6}", re.IGNORECASE)


def name_key(name: str) -> str:
    """Return one key for names that differ only in letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_]|(?<=\w)-", "", unicodedata.normalize("NFKC", name).casefold())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def folded_key(value: str) -> str:
    """Return one key for `Red` and `red`, or `1` and `1.0`. A single letter keeps its case."""
    value = " ".join(unicodedata.normalize("NFKC", value).split())
    whole, mark, decimals = value.replace(",", ".").partition(".")
    if mark and decimals in ("0", "00") and is_number(whole):
        return whole
    return value.casefold() if len(value) > 1 else value


def category_key(value: str) -> str:
    return value.strip() if _DOUBLED_LETTERS.fullmatch(value.strip()) else folded_key(value)


class Spellings(NamedTuple):
    categories: list[str]  # Each is the first of its spellings, and they are sorted.
    codes: np.ndarray  # Each cell has its category's place, or -1 for a gap.
    merged: list[str]  # These differ from another only in spelling.

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Spellings":
        """Group distinct cells into categories."""
        numeric = all(is_number(cell) or is_missing(cell) for cell in cells)
        missing = set(MISSING).difference(() if numeric else _POSSIBLY_MEANT)
        groups: dict[str, list[str]] = {}
        for cell in sorted(cells):
            if cell.strip().lower() not in missing:
                groups.setdefault(category_key(cell), []).append(cell)
        keys = sorted(groups, key=lambda key: (len(key) if numeric else 0, folded_key(key), key))
        places = {cell: place for place, key in enumerate(keys) for cell in groups[key]}
        return cls(
            [groups[key][0] for key in keys],
            np.array([places.get(cell, -1) for cell in cells], np.int64),
            [cell for key in keys if len(groups[key]) > 1 for cell in groups[key]],
        )
