"""Where a grid's titles end, and whether its first row names the columns."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import compute as pc

from gclfast.errors import InputError
from gclfast.files import vocabulary
from gclfast.files.delimited import Grid
from gclfast.files.options import TextFormat
from gclfast.files.separator import split_line
from gclfast.files.vocabulary import is_number, is_word, listed, name_key

_TITLE_ROWS, _SAMPLE_ROWS = 12, 60


class Heading(NamedTuple):
    names: list[str] | None
    first_row: int
    titles: list[str]


class Context(NamedTuple):
    """What is known about a table before it is read."""

    role: str  # One of TABLES.
    ids: Any = None  # For a table of nodes: the ids in the edge list.
    expected: Sequence[str] = ()  # Column names that the user or a saved model gave.


class _Top:
    """The evidence in a grid's first rows."""

    def __init__(self, grid: Grid, context: Context) -> None:
        self._grid, self._context, self._of_edges = grid, context, context.role == "edges"
        sample = [column.slice(0, _SAMPLE_ROWS).to_pylist() for column in grid.columns]
        self.rows = [list(row) for row in zip(*sample, strict=True)]

    def _count(self, cell: str, columns: Sequence[Any]) -> int:
        return sum(pc.sum(pc.equal(column, cell)).as_py() or 0 for column in columns)

    def has_node(self, row: list[str], in_grid: bool = True) -> bool:
        """Whether the row starts with the id of a node that is mentioned elsewhere."""
        if not self._of_edges:
            return self._count(row[0], [self._context.ids]) > 0
        ends = self._grid.columns[:2]
        return any(
            cell and self._count(cell, ends) > in_grid * row[:2].count(cell) for cell in row[:2]
        )

    @cached_property
    def _expected(self) -> set[str]:
        names = self._context.expected
        return {name_key(name) for name in names if is_word(name) and name != "last"}

    def is_named(self, row: list[str], in_grid: bool = True) -> bool:
        """Whether the row holds names that headers are known to use."""
        expected = any(name_key(cell) in self._expected for cell in row)
        if not self._of_edges:
            named = expected or vocabulary.id_position(row) is not None
            named = named or (vocabulary.label_position(row) is not None and self._is_rare(row))
            return named and not self.has_node(row)
        ends = vocabulary.end_positions(row)
        if ends is None:
            return expected
        if name_key(row[ends[0]]).startswith(("source", "src", "from")):
            return True
        columns = [self._grid.columns[position] for position in ends]
        return all(self._count(row[position], columns) <= in_grid for position in ends)

    def _is_rare(self, row: list[str]) -> bool:
        """Whether none of the row's words comes again further down its column."""
        pairs = zip(row, self._grid.columns, strict=False)
        return all(self._count(cell, [column]) <= 1 for cell, column in pairs if is_word(cell))

    def _below(self, index: int, position: int) -> list[str]:
        cells = (row[position] for row in self.rows[index + 1 :])
        return [cell for cell in cells if cell.lower() not in vocabulary.MISSING]

    def _stands_out(self, index: int, position: int) -> bool:
        """Whether the cell is a word above numbers, or has no digit above cells that all do."""
        cell, below = self.rows[index][position], self._below(index, position)
        if not below or not is_word(cell):
            return False
        if not any(map(is_word, below)):
            return True
        return not re.search(r"\d", cell) and all(re.search(r"\d", other) for other in below)

    def is_header(self, index: int) -> bool | None:
        """None if the row could be either."""
        row = self.rows[index]
        if self.is_named(row):
            return True
        if row[0] == "" and all(row[1:]) and len(row) > 1 + self._of_edges:
            return True  # pandas and R leave the row index without a name.
        if self.has_node(row):
            return False
        odd = [self._stands_out(index, position) for position in range(len(row))]
        if self._of_edges:
            if len(row) < 2 or not all(map(is_word, row[:2])):
                return False
            if any(odd):
                return True
            if not self._looks_like_the_rest(index) and all(map(vocabulary.is_role, row[:2])):
                return True
            return False if self._looks_like_the_rest(index) else None
        if any(odd[1:]) or (len(row) > 3 and _counts_up(row[1:]) and is_word(row[0])):
            return True
        if not all(map(is_word, row)) or not self._is_rare(row) or len(row) == 1:
            return False
        return True if odd[0] or all(map(self.has_node, self.rows[index + 1 :])) else None

    def _looks_like_the_rest(self, index: int) -> bool:
        """Whether both cells follow a pattern of the ids below, such as `n17` or one letter."""
        shapes = {_shape(cell) for position in (0, 1) for cell in self._below(index, position)}
        own = {_shape(cell) for cell in self.rows[index][:2]}
        return not shapes or (own <= shapes and all(re.search("0|^a$", shape) for shape in own))

    def title_rows(self) -> int:
        """The rows above the header that a spreadsheet padded to the table's width."""
        used = [any(column) for column in zip(*self.rows[1:], strict=True)]
        candidates = [0]
        for index, row in enumerate(self.rows[: min(_TITLE_ROWS, len(self.rows) - 1)]):
            full = all(cell or not needed for cell, needed in zip(row[1:], used[1:], strict=True))
            if full and self.is_named(row):
                if self._of_edges:
                    return index
                candidates.append(index)
            elif self.has_node(row) or is_number(row[0]):
                break
        if len(candidates) > 1:
            return candidates[-1]
        count = 0
        for row in self.rows[: min(_TITLE_ROWS, len(self.rows) - 1)]:
            filled = sum(map(bool, row))
            if filled > (2 if len(row) > 3 else 1) or not is_word(row[0]) or self.has_node(row):
                break
            count += 1
        if count and len(used) > 1 and (self.is_header(count) or " " in self.rows[0][0]):
            return count
        return 0


def _shape(cell: str) -> str:
    return "a" if len(cell) == 1 and cell.isalpha() else re.sub(r"\d+", "0", cell)


def _counts_up(cells: list[str]) -> bool:
    return cells[0].isdecimal() and cells == [str(int(cells[0]) + k) for k in range(len(cells))]


def _names_from_above(grid: Grid, top: _Top) -> list[str] | None:
    """A header written as a comment, or R's, which has no cell for the row names."""
    width = len(grid.columns)
    if grid.above and grid.above[-1].startswith('"'):
        names = split_line(grid.above[-1], grid.separator)
        if len(names) == width - 1 and grid.above[-1].count('"') == 2 * len(names):
            return ["", *names]
    for separator in (grid.separator, " ") if grid.comment_above and not grid.above else ():
        names = split_line(grid.comment_above or "", separator)
        if len(names) == width and top.is_named(names, in_grid=False):
            return names
    return None


def find_heading(path: Path, grid: Grid, form: TextFormat, context: Context) -> Heading:
    top = _Top(grid, context)
    start = top.title_rows() if form.skip_rows is None else 0
    header = top.is_header(start) if form.header is None else form.header
    if not header and form.header is None and (names := _names_from_above(grid, top)):
        return Heading(names, start, grid.above[:-1])
    for line in grid.above:
        cells = split_line(line, grid.separator)
        prose = grid.separator == " " and not all(map(is_number, cells))
        is_row = len(cells) > 1 and not header and (top.has_node(cells, in_grid=False) or not prose)
        if is_row or form.skip_rows is not None:
            raise InputError(
                f"{path}: the line {line[:60]!r} has {vocabulary.counted(len(cells), 'cell')}, but "
                f"the rows below it have {len(grid.columns)}. Correct it, quote cells that hold "
                "the separator, or pass --skip-rows if it is a title."
            )
    if header is None:
        raise InputError(
            f"{path}, line {grid.lines[start]}: {listed(top.rows[start])} could be column names "
            f"or a row of data. Pass --header {context.role}=yes or --header {context.role}=no."
        )
    titles = [*grid.above, *(" ".join(filter(None, row)) for row in top.rows[:start])]
    return Heading(top.rows[start] if header else None, start + header, titles)


def footer_and_repeats(columns: list[Any], names: list[str] | None, context: Context) -> list[int]:
    """The rows that repeat the header, as joined files do, or that sum up the table."""
    rows: list[int] = []
    if names is not None and len(names) > 1:
        same = pc.and_(pc.equal(columns[0], names[0]), pc.equal(columns[1], names[1]))
        rows += pc.indices_nonzero(same.combine_chunks()).to_pylist()
    last = len(columns[0]) - 1
    if last > 1 and re.fullmatch(r"(?i)(grand )?totals?:?|sum", word := columns[0][last].as_py()):
        places = columns[:2] if context.ids is None else [columns[0], context.ids]
        mentions = sum(pc.sum(pc.equal(place, pa.scalar(word))).as_py() or 0 for place in places)
        if mentions == 1 and not any(is_word(column[last].as_py()) for column in columns[1:]):
            rows.append(last)
    return rows
