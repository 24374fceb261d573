"""Makes a table of a grid: finds where the titles end, and whether a row names the columns."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.words import MISSING, is_number, name_key
from gclfast.errors import InputError, python_or_command
from gclfast.files import vocabulary
from gclfast.files.options import SEPARATORS, text_option
from gclfast.files.tables.context import Context
from gclfast.files.tables.delimited import Grid, UnevenRows, split_line
from gclfast.files.tables.footers import footer_rows
from gclfast.files.tables.table import Table, occurrences
from gclfast.files.vocabulary import is_word
from gclfast.runtime.wording import counted, listed

_TITLE_ROWS = 12


def _shape(cell: str) -> str:
    return "a" if len(cell) == 1 and cell.isalpha() else re.sub(r"\d+", "0", cell)


def _is_mostly_empty(row: Sequence[str]) -> bool:
    return sum(1 for cell in row if cell) <= (2 if len(row) > 3 else 1)


class _Top:
    """Weighs the evidence in a grid's first rows."""

    def __init__(self, grid: Grid, context: Context) -> None:
        self.columns, self._ids, self._of_edges = grid.columns, context.ids, context.ids is None
        self._expected = {name_key(n) for n in context.expected if n and is_word(n) and n != "last"}
        self.rows = list(zip(*(column[:60].to_pylist() for column in grid.columns), strict=True))

    def has_node(self, row: Sequence[str], in_grid: bool = True) -> bool:
        """Return whether the row starts with the id of a node that is mentioned elsewhere."""
        if not self._of_edges:
            return occurrences(row[0], [self._ids]) > 0
        ends = row[:2]
        own = ends if in_grid else ()
        return any(end and occurrences(end, self.columns[:2]) > own.count(end) for end in ends)

    def _is_rare(self, row: Sequence[str]) -> bool:
        pairs = zip(row, self.columns, strict=False)
        return all(occurrences(cell, [column]) <= 1 for cell, column in pairs if is_word(cell))

    def is_named(self, row: Sequence[str], in_grid: bool = True) -> bool:
        """Return whether the row holds names that headers are known to use."""
        named = any(name_key(cell) in self._expected for cell in row)
        if not self._of_edges:
            named = named or vocabulary.id_position([row[0].lstrip("#%"), *row[1:]]) is not None
            named = named or (vocabulary.label_position(row) is not None and self._is_rare(row))
            return named and not self.has_node(row)
        if (ends := vocabulary.end_positions(row)) is None:
            return named
        sure = name_key(row[ends[0]]).startswith(("source", "src", "from"))
        columns, own = [self.columns[k] for k in ends], 1 if in_grid else 0
        return sure or all(occurrences(row[k], columns) <= own for k in ends)

    def is_header(self, index: int) -> bool | None:
        """Return None if the row could be either a header or data."""
        row, rest = self.rows[index], self.rows[index + 1 :]
        # pandas and R leave the row index without a name.
        indexed = not row[0] and all(row[1:]) and len(row) > (2 if self._of_edges else 1)
        if self.is_named(row) or indexed:
            return True
        below = [
            [other[k] for other in rest if other[k].lower() not in MISSING]
            for k in range(min(len(row), 2000))
        ]
        numeric = [not any(map(is_word, cells)) for cells in below]
        square = len(row) > 2 and sorted(row[1:]) == sorted(
            self.columns[0][index + 1 :][: len(row)].to_pylist()
        )
        if self._of_edges and square and is_word(row[0]) and all(numeric[1:]):
            return True  # An adjacency matrix names its columns after its rows.
        # pandas numbers the columns that have no names.
        if self._of_edges and row == tuple(map(str, range(len(row)))) and len(rest) > 1:
            if len(row) > 4 or not any(numeric[:2]):
                return True
            if len(row) > 2 and not self.has_node(row):
                return None
        if self.has_node(row):
            return False
        # A name stands out above numbers, and above ids that all follow a pattern such as `n17`.
        shapes = [set(map(_shape, cells)) for cells in below]
        odd = [
            bool(kinds)
            and is_word(cell)
            and (plain or (len(kinds) == 1 and "0" in min(kinds) and not re.search(r"\d", cell)))
            for cell, kinds, plain in zip(row, shapes, numeric, strict=False)
        ]
        if self._of_edges:
            if len(row) < 2 or not all(map(is_word, row[:2])):
                return False
            known, own = shapes[0] | shapes[1], set(map(_shape, row[:2]))
            alike = not known or (own <= known and all(re.search("0|^a$", kind) for kind in own))
            if any(odd) or (not alike and all(map(vocabulary.is_role, row[:2]))):
                return True
            return False if alike else None
        counting = len(row) > 3 and row[1:] in (
            tuple(map(str, range(k, k + len(row) - 1))) for k in (0, 1)
        )
        if any(odd[1:]) or (counting and is_word(row[0])):
            return True
        if not all(map(is_word, row)) or not self._is_rare(row) or len(row) == 1:
            return False
        return True if odd[0] or all(map(self.has_node, rest)) else None

    def title_rows(self) -> int:
        """Count the rows above the header that a spreadsheet padded to the table's width."""
        used = [any(column) for column in zip(*self.rows[1:], strict=True)]
        top, headers, count = self.rows[: min(_TITLE_ROWS, len(self.rows) - 1)], [], 0
        for index, row in enumerate(top):
            full = all(cell or not needed for cell, needed in zip(row[1:], used[1:], strict=True))
            if full and self.is_named(row):
                headers.append(index)
            elif (headers and self._of_edges) or is_number(row[0]) or self.has_node(row):
                break
            elif count == index and is_word(row[0]) and _is_mostly_empty(row):
                count += 1
        if headers:
            return headers[0 if self._of_edges else -1]
        titled = count and len(used) > 1 and (" " in self.rows[0][0] or self.is_header(count))
        return count if titled else 0


def _names_above(grid: Grid, top: _Top) -> tuple[Sequence[str] | None, int]:
    """Return a header in a comment, with its line, or R's, which has no cell for the row names."""
    width, line = len(grid.columns), max((k for k in grid.comments if k < grid.lines[0]), default=0)
    if grid.above and grid.quoted and len(grid.above[-1]) == width - 1:
        return ["", *grid.above.pop()], 0
    if not line or grid.above:
        return None, 0
    for separator in (grid.separator, " "):
        names = split_line(grid.comments[line].lstrip("#%/"), separator)
        if len(names) == width and top.is_named(names, in_grid=False):
            return names, line
    return None, 0


def _require_sure_comments(path: Path, grid: Grid, top: _Top, header_line: int) -> None:
    """Refuse to skip a line such as `#cy,bob`, unless the other ids are numbers."""
    if len(top.rows) > 1 and all(is_number(row[0]) for row in top.rows[1:]):
        return
    for line, text in grid.comments.items():
        cells = split_line(text[1:], grid.separator) if re.match(r"[#%][^\s#%]", text) else []
        if (
            len(cells) == len(grid.columns)
            and any(cells[1:])
            and not is_number(cells[0])
            and line != header_line
        ):
            raise InputError(
                f"{path}, line {line}: {text[:60]!r} could be a comment or a row. Pass "
                f"{text_option('comment', text[0])} or {text_option('comment', 'none')}."
            )


def _repeated_headers(columns: list[pa.Array], names: Sequence[str]) -> list[int]:
    """Return the rows that repeat the header, as joined files do."""
    if len(names) < 2 or not any(map(is_word, names[:2])):
        return []
    same = pc.and_(pc.equal(columns[0], names[0]), pc.equal(columns[1], names[1]))
    return pc.indices_nonzero(same).to_pylist()


def as_table(path: Path, grid: Grid, context: Context) -> Table:
    top, form, width = _Top(grid, context), context.form, len(grid.columns)
    start = top.title_rows() if form.skip_rows is None else 0
    header = top.is_header(start) if form.header is None else form.header
    names: Sequence[str] | None = top.rows[start] if header else None
    line = 0
    if not header and form.header is None:
        names, line = _names_above(grid, top)
    if form.comment is None:
        _require_sure_comments(path, grid, top, line)
    for cells in grid.above:
        prose = grid.separator == " " and not all(map(is_number, cells))
        is_row = len(cells) > 1 and not header and (top.has_node(cells, False) or not prose)
        if is_row or form.skip_rows is not None:
            raise UnevenRows(
                f"{path}: the line {grid.separator.join(cells)[:60]!r} has "
                f"{counted(len(cells), 'cell')}, but the rows below it have {width}. Correct it, "
                f"quote cells that hold the separator, or skip it with {text_option('skip_rows')}."
            )
    if header is None and names is None:
        remedy = python_or_command(
            python=f'formats={{"{context.role}": TextFormat(header=True)}}, or header=False',
            command=f"--header {context.role}=yes or --header {context.role}=no",
        )
        doubt = f"{listed(top.rows[start])} could be column names or a row of data"
        raise InputError(f"{path}, line {grid.lines[start]}: {doubt}. Pass {remedy}.")

    first = start + 1 if header else start
    columns, lines = [column[first:] for column in grid.columns], grid.lines[first:]
    # Skipped text is only counted: it may be private, and the notes go into the report.
    skipped = {"comment line": len(grid.comments), "title line": len(grid.above) + start}
    titles = [name or str(k + 1) for k, name in enumerate(names or [""] * width)]
    if names:
        titles[0] = names[0]  # An empty name marks the first column as a row index.
    table = Table(
        path, titles, columns, context.notes, bool(names), lines, grid.separator, form.decimal
    )
    if extra := _repeated_headers(columns, names or ()):
        table = table.take(np.delete(np.arange(len(table)), extra))
    if totals := footer_rows(table, context):
        table.note(f"skipped {counted(len(totals), 'line')} of totals at the end")
        table = table.take(np.arange(totals[-1]))
    for noun, count in (skipped | {"repeated header line": len(extra)}).items():
        if count:
            table.note(f"skipped {counted(count, noun)}")
    mark = {mark: name for name, mark in SEPARATORS.items()}.get(grid.separator, grid.separator)
    sizes = f"{counted(len(table), 'row')} of {counted(width, 'column')}"
    table.note(f"{sizes}, {mark}-separated, {'with a' if names else 'no'} header")
    return table
