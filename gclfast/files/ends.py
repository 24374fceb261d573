"""Decides what a table of edges holds: a matrix, or a list and then which columns are its ends."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NoReturn

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.errors import InputError, option
from gclfast.files.ids import require_distinct
from gclfast.files.options import ReadOptions, text_option
from gclfast.files.tables.numbers import NotNumeric, Numbers
from gclfast.files.tables.table import TEXT, Table, matches
from gclfast.files.vocabulary import end_positions, is_number, is_row_index, listed, name_key

_NOT_ENDS = "id|edge|edgeid|index|row|date|time|timestamp|weight|type"
_RELATIONS = "rel(ation(ship)?)?|predicate|property|verb|interaction(type)?|edgetype"
_MEASURES = "weight|w|n|count|score|rating|value|amount|strength|time(stamp)?|date|year"
# The evidence comes from this many rows, which are spread over the file.
_SAMPLE_ROWS = 200_000
_NUMBER = r"^[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?$"
# More digits before the point may well be an id, as on arXiv.
_FRACTION = r"^[-+]?\d{1,3}[.,]\d*[1-9]"
NamedMatrix = tuple[np.ndarray, int | tuple[pa.Array, pa.Array]]


def _both_flags() -> str:
    return f"{option('source_column')} and {option('target_column')}"


def _as_matrix(table: Table) -> NamedMatrix:
    rows, width = len(table), len(table.names)
    first = table.text(0)
    labelled = is_row_index(table.names[0]) or width == rows + 1
    labelled = labelled or not all(is_number(cell) for cell in first[:9].to_pylist() if cell)
    numbers = Numbers(table, positions := list(range(labelled, width)))
    matrix = np.nan_to_num(np.stack([numbers.column(k) for k in positions], 1))
    if not (labelled or table.named):
        return matrix, 0
    columns = pa.array(table.names[labelled:], TEXT) if table.named else first
    names = table.ids(0) if labelled else columns, columns
    if matrix.shape != tuple(map(len, names)):
        raise InputError(f"{table.path}: the matrix is not square, so name its rows and columns.")
    for ids in names:
        require_distinct(ids, lambda _: str(table.path))
    return matrix, names


def _looks_like_entries(table: Table) -> bool:
    """Return whether the columns hold only 0 and 1, or only numbers beside distinct names."""

    def all_match(positions: Iterable[int], pattern: str) -> bool:
        flat = (k for k in positions if not pa.types.is_nested(table.columns[k].type))
        return all(matches(table.text(k)[:9999], pattern).all() for k in flat)

    rest, binary = range(1, len(table.names)), r"^([01](\.0*(e\+00)?)?)?$"
    if all_match((0, 1), binary):
        return True
    numbers = binary if not all_match([0], r"\pL") else f"^$|{_NUMBER}"
    return len(rest) > 2 and all_match(rest, numbers) and len(table.text(0).unique()) == len(table)


def matrix_in(table: Table, choices: ReadOptions) -> NamedMatrix | None:
    """Return the values and the ids, if the table is an adjacency or an incidence matrix."""
    rows, width = len(table), len(table.names)
    if width < 2:
        raise InputError(
            f"{table.path} has one column, but an edge needs two ids. If the columns were not "
            f"recognised, name their separator with {text_option('separator')}."
        )
    if choices.edge_format == "matrix":
        return _as_matrix(table)
    if choices.edge_format or choices.source_column or choices.target_column or width < 3:
        return None
    if table.named and end_positions(table.names):
        return None
    square = width - rows in (0, 1)
    doubtful = (square and rows > 4) or (rows > 2 and _looks_like_entries(table))
    with suppress(NotNumeric):
        matrix, names = _as_matrix(table) if square else (np.ones((1, 2)), 0)
        plain = matrix.shape == (rows, rows) and (matrix == matrix.T).all() and not matrix.trace()
        if isinstance(names, tuple) and table.named and width > rows:
            plain = set(names[0].to_pylist()) == set(names[1].to_pylist())
            doubtful = doubtful or plain
        if plain and doubtful:
            return matrix, names
        doubtful = doubtful or plain
    if doubtful:
        raise InputError(
            f"{table.path} has {rows:,} rows of {width:,} columns, like an adjacency matrix or an "
            f"incidence matrix. Pass {option('edge_format', 'matrix')}, or "
            f"{option('edge_format', 'list')} if each row is an edge."
        )
    if rows <= 3 and width > 8 and (not table.named or table.names[-1].isdecimal()):
        raise InputError(
            f"{table.path} has {rows} rows of {width:,} columns, like a transposed edge list. "
            f"Write one edge in each row, or pass {_both_flags()} if it is so already."
        )
    return None


def _by_evidence(table: Table, free: list[int]) -> tuple[int, int]:
    """Take the first two free columns, unless their values speak against that."""
    sample = np.arange(0, len(table), 1 + len(table) // _SAMPLE_ROWS)
    distinct = cache(lambda position: table.text(position).take(sample).unique())

    def shared(one: int, other: int) -> float:
        common = pc.sum(pc.is_in(distinct(one), distinct(other))).as_py() or 0
        return common / max(len(distinct(one)) + len(distinct(other)) - common, 1)

    def ask(doubt: str) -> NoReturn:
        raise InputError(
            f"{table.path}: {doubt}, so it is not clear which of {listed(table.names, 12)} hold "
            f"the ends of an edge. If this is an edge list, pass {_both_flags()}."
        )

    def is_called(position: int, words: str) -> bool:
        return re.fullmatch(words, name_key(table.names[position])) is not None

    def is_real(position: int, pattern: str = _FRACTION) -> bool:
        cells = distinct(position)
        return bool(matches(cells, pattern).any() and matches(cells, _NUMBER).all())

    first, second, *rest = free
    linked = shared(first, second)
    # With only two columns, a number such as 250.01 may well be a code.
    for position in () if linked else (first, second):
        if is_real(position, _FRACTION if rest else r"^-?0[.,]\d*[1-9]|^-\d+[.,]\d"):
            ask(f"{table.title(position)} holds real numbers")
    if doubtful := [k for k in (first, second) if rest and is_called(k, _NOT_ENDS)]:
        ask(f"{table.title(doubtful[0])} seems to describe the edges")
    if not rest or pa.types.is_nested(table.columns[third := rest[0]].type):
        return first, second
    if is_called(third, _MEASURES) or is_real(third):
        return first, second
    if shared(second, third) > max(linked, 0.4) and len(distinct(third)) > 2:
        whole = matches(distinct(first), r"^\d{1,18}$").all()
        if not linked or (
            whole and (np.diff(np.asarray(table.text(first).cast(pa.int64()))) > 0).all()
        ):
            ask(f"{table.title(first)} looks like a row number or a time")

    few = 2 * len(distinct(second)) <= min(len(distinct(first)), len(distinct(third))) > 2
    words = not linked and matches(distinct(second), r"\pL").all()
    relation = words and (
        is_called(second, _RELATIONS)
        or (
            2 * len(distinct(second)) <= len(table)
            and matches(distinct(second), r"^\pL+(_\pL+)+$").all()
        )
    )
    if (relation or (few and words)) and shared(first, third) > 0.25:
        table.note(f"{table.title(second)} counts as the relation between the ends")
        return first, third
    names = (
        matches(distinct(third), r"\pL").all() and not matches(distinct(third), r"\d[-/:]\d").any()
    )
    numbered = linked and shared(first, third) > max(2 * linked, 0.5)
    if (few and numbered) or (names and (relation or (few and words and not table.named))):
        ask(f"{table.title(second)} has few values, like the relation of a triple")
    return first, second


def end_columns(table: Table, choices: ReadOptions) -> tuple[int, int]:
    source, target = choices.source_column, choices.target_column
    if source is not None and target is not None:
        ends = table.require(source, "source_column"), table.require(target, "target_column")
        if ends[0] == ends[1]:
            raise InputError(f"{_both_flags()} name the same column.")
        return ends
    if source is not None or target is not None:
        raise InputError(f"Pass {_both_flags()} together.")
    if table.named and (named := end_positions(table.names)):
        return named
    free = list(range(len(table.names)))
    if len(free) > 2 and table.starts_with_row_numbers():
        free.remove(0)
    if len(free) > 2 and choices.weight_column is not None:
        free = [position for position in free if position != table.find(choices.weight_column)]
    return _by_evidence(table, free)
