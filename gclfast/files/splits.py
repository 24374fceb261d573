"""Finds and reads the column that divides nodes or graphs into training, validation and test."""

from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gclfast.data.graph import Split
from gclfast.errors import InputError, option
from gclfast.files.table import Table, categories, positions_in
from gclfast.files.vocabulary import SPLIT_PARTS

NO_SPLIT = "none"
_UNUSED = SPLIT_PARTS["unused"]


class SplitSource(NamedTuple):
    table: Table
    ids: pa.Array  # Each row has one.
    position: int


def _is_meant_as_split(names: list[str]) -> bool:
    """Tell a split with wrong cells from a column of other things, such as `test` and `control`."""
    words = {name.lower() for name in names}
    parts = {SPLIT_PARTS[word] for word in words if word in SPLIT_PARTS} - {_UNUSED}
    strays = words - SPLIT_PARTS.keys()
    if len(parts) != 1 or not strays:
        return bool(parts)
    if len(strays) == 1 and strays != {"control"}:
        return True
    return any(get_close_matches(word, ("train", "valid", "test"), cutoff=0.75) for word in strays)


def split_position(table: Table, given: str | None) -> int | None:
    """Return the `given` column, or else one that is named `split` and holds a split."""
    if given is not None:
        return None if given == NO_SPLIT else table.find(given)
    position = table.by_name("split")
    if position is None or _is_meant_as_split(categories(table.text(position))[0]):
        return position
    table.note(f"{table.title(position)} does not hold train, val and test, so it is no split")
    return None


def read_split(source: SplitSource, item_ids: pa.Array, noun: str) -> Split:
    """Several rows may describe one item. Those that have a cell must then agree."""
    table, position = source.table, source.position
    names, codes, _ = categories(table.text(position))
    for code, name in enumerate(names):
        if name.lower() not in SPLIT_PARTS:
            raise InputError(
                f"{table.place(int((codes == code).argmax()))}: {name[:60]!r} in "
                f"{table.title(position)} is not part of a split. Write train, val or test, or "
                f"leave the cell empty. To use no split, pass {option('split_column', NO_SPLIT)}."
            )
    parts = np.array([*(SPLIT_PARTS[name.lower()] for name in names), _UNUSED])[codes]
    items = positions_in(source.ids, item_ids)
    rows = np.flatnonzero((parts != _UNUSED) & (items >= 0))
    found, first, inverse = np.unique(items[rows], return_index=True, return_inverse=True)
    chosen = parts[rows[first]]
    if len(conflicts := rows[parts[rows] != chosen[inverse]]):
        row = int(conflicts[0])
        raise InputError(
            f"{table.place(row)}: {names[codes[row]]!r} in {table.title(position)} differs from an "
            f"earlier row of the {noun} {source.ids[row].as_py()!r}. Give each {noun} one part of "
            f"the split. To use no split, pass {option('split_column', NO_SPLIT)}."
        )
    split = Split(*(found[chosen == part].astype(np.int64) for part in range(3)))
    table.note(
        f"the split from {table.title(position)} has {len(split.train):,} training, "
        f"{len(split.validation):,} validation and {len(split.test):,} test {noun}s"
    )
    return split
