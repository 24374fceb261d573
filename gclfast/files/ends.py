"""Finds the columns of a table that hold the edges' ends, by the rules in docs/data.md."""

from collections.abc import Collection
from functools import cache
from itertools import combinations

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.kinds.dates import DATE
from gclfast.data.words import name_key
from gclfast.errors import InputError, option
from gclfast.files.options import ReadOptions
from gclfast.files.tables.table import Table, matches
from gclfast.files.vocabulary import are_two_kinds, describes_edges, named_ends

NUMBER = r"^[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?$"
# More digits before the point may well be an id, as on arXiv.
_FRACTION = r"^[-+]?\d{1,3}[.,]\d*[1-9]"
# With only two columns, a number such as 250.01 may well be a code.
_SMALL_FRACTION = r"^-?0[.,]\d*[1-9]|^-\d+[.,]\d"
_YEAR, _COMPACT_DATE = r"^(19|20)\d\d$", r"^(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])$"
# The evidence comes from so many rows, spread over the file, and from the first columns.
_SAMPLE_ROWS, _COMPARED_COLUMNS = 200_000, 16
# Two columns hold the same things if they have this share of all their values in common.
_SAME_THINGS = 0.4


def both_end_options() -> str:
    return f"{option('source_column')} and {option('target_column')}"


class _Values:
    """Answers questions about the distinct values of a table's columns."""

    def __init__(self, table: Table) -> None:
        rows, self._table = np.arange(0, len(table), 1 + len(table) // _SAMPLE_ROWS), table
        self._of = cache(lambda position: table.text(position).take(rows).unique())

    def are_numbers(self, position: int) -> bool:
        return bool(matches(self._of(position), f"^$|{NUMBER}").all())

    def can_be_ids(self, position: int, fraction: str = _FRACTION) -> bool:
        """Lists, dates and measurements are no ids, and neither is an empty column."""
        if pa.types.is_nested(self._table.columns[position].type):
            return False
        cells = self._of(position)
        measured = matches(cells, fraction).any() and self.are_numbers(position)
        dated = 2 * matches(cells, rf"{DATE}|^\d\d?:\d\d(:[\d.]+)?$|^$").sum() > len(cells)
        return not (measured or dated or 2 * matches(cells, _COMPACT_DATE).sum() > len(cells))

    def are_years(self, position: int) -> bool:
        return bool(matches(self._of(position), f"^$|{_YEAR}").all())

    def shared(self, one: int, other: int) -> float:
        a, b = self._of(one), self._of(other)
        common = pc.sum(pc.is_in(a.filter(matches(a, ".")), b)).as_py() or 0
        return common / max(len(a) + len(b) - common, 1)


def _among(table: Table, values: _Values, free: list[int]) -> tuple[int, int] | None:
    """Return the only two of the `free` columns that can be the ends, or None."""
    if len(free) == 2:
        fit = all(values.can_be_ids(position, _SMALL_FRACTION) for position in free)
        return (free[0], free[1]) if fit or values.shared(*free) else None
    possible = [position for position in free[:_COMPARED_COLUMNS] if values.can_be_ids(position)]
    unnamed = [position for position in possible if not describes_edges(table.names[position])]
    if table.named and len(unnamed) >= 2:
        possible = unnamed
    if len(possible) < 2:
        return None
    first, second, *rest = possible
    linked, leads = values.shared(first, second), [first, second] == free[:2]
    if not rest:
        return (first, second) if leads or linked or table.named else None
    if not table.named and all(map(values.are_numbers, rest)):
        # The usual list of edges has its ends first, and then numbers that may collide with ids.
        is_triple = linked and values.shared(first, rest[0]) > max(2 * linked, 0.5)
        is_numbered = values.shared(second, rest[0]) > max(linked, _SAME_THINGS)
        return (first, second) if leads and not (is_triple or is_numbered) else None
    if values.are_numbers(first) and any(name_key(table.names[k]).endswith("id") for k in rest):
        # The keys of a database all count from 1, so shared values say nothing.
        pairs = combinations(possible, 2)
        kinds = [(a, b) for a, b in pairs if are_two_kinds([table.names[a], table.names[b]])]
        return kinds[0] if len(kinds) == 1 else None
    alike = [pair for pair in combinations(possible, 2) if values.shared(*pair) > _SAME_THINGS]
    if linked and {*alike} <= {(first, second)}:
        return first, second
    if alike == [(first, rest[0])] and not (linked or values.are_numbers(second)):
        return first, rest[0]
    two_kinds = are_two_kinds([table.names[first], table.names[second]])
    return (first, second) if two_kinds and not alike else None


def _by_names(table: Table, values: _Values, free: list[int]) -> tuple[int, int] | None:
    """Return two columns with conventional names and values that fit, or None."""
    pairs = [
        pair
        for pair in named_ends(table.names)
        if {*pair} <= {*free}
        and all(values.can_be_ids(position, _SMALL_FRACTION) for position in pair)
        and not (len(free) > 3 and all(map(values.are_years, pair)))
    ]
    if linked := [pair for pair in pairs if values.shared(*pair)]:
        return linked[0]
    # In `drug,target,source`, the last column says where the row came from.
    others = [k for k in free if table.names[k] and not describes_edges(table.names[k])]
    return next(((a, b) for a, b in pairs if a < b or min(others) == b), None)


def ask_for_ends(table: Table, doubt: str) -> InputError:
    return InputError(
        f"{table.path}: {doubt}. It has:{table.samples(range(len(table.names)))}\n"
        f"If each row is an edge, name its ends with {both_end_options()}."
    )


def end_columns(table: Table, options: ReadOptions, taken: Collection[int] = ()) -> tuple[int, int]:
    """The `taken` columns are known to hold something else."""
    source, target = options.source_column, options.target_column
    if source is not None and target is not None:
        ends = table.require(source, "source_column"), table.require(target, "target_column")
        if ends[0] == ends[1]:
            raise InputError(f"{both_end_options()} name the same column.")
        return ends
    if source is not None or target is not None:
        raise InputError(f"Pass {both_end_options()} together.")
    values, free = _Values(table), [k for k in range(len(table.names)) if k not in taken]
    if table.named and (found := _by_names(table, values, free)) is not None:
        return found
    if len(free) > 2 and table.starts_with_row_numbers():
        free = [position for position in free if position != 0]
    if len(free) > 2 and options.weight_column is not None:
        free = [position for position in free if position != table.find(options.weight_column)]
    if (found := _among(table, values, free)) is None:
        raise ask_for_ends(table, "it is not clear which columns hold the ends of an edge")
    return found
