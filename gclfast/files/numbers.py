"""From a table's column to numbers, in any common notation."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.errors import InputError
from gclfast.files.table import Table
from gclfast.files.vocabulary import MISSING

_BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_GROUPING = r"[ '\x{a0}\x{202f}\x{2009}\x{2019}]"
# Either 1234 or 1.234, depending on who wrote it.
_DOUBTFUL = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


class NotNumeric(InputError):
    """A column holds text. The caller knows the remedy."""

    def __init__(self, message: str, some_numbers: bool) -> None:
        super().__init__(message)
        self.some_numbers = some_numbers


def _pattern(mark: str) -> str:
    point, other = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({other}|{_GROUPING})\d{{3}})+)"
    return rf"^[-+]?(({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf(inity)?)$"


def _matches(cells: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def _is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _evident_marks(cells: Any) -> set[str]:
    """The decimal marks without which some cell would not be a number."""
    point, comma = (_matches(cells, _pattern(mark)) for mark in ".,")
    return {mark for mark, only in ((".", point > comma), (",", comma > point)) if only.any()}


class Numbers:
    """Reads the columns at `positions`, which settle one another's decimal mark."""

    def __init__(self, table: Table, positions: list[int]) -> None:
        self._table, self._positions = table, positions

    def column(self, position: int) -> np.ndarray:
        """In float64, with NaN for a missing value."""
        table, column = self._table, self._table.columns[position]
        kind = column.type
        if pa.types.is_decimal(kind) or (
            pa.types.is_primitive(kind) and not pa.types.is_temporal(kind)
        ):
            values = column.cast(pa.float64(), safe=False).to_numpy()
        elif pa.types.is_nested(kind):
            raise NotNumeric(f"{table.path}: {table.title(position)} holds {kind} values", False)
        else:
            values = self._plain(column)
            if values is None:
                values = self._spelled(position)
        if np.isinf(values).any():
            row = int(np.isinf(values).argmax())
            raise InputError(
                f"{table.place(row)}: {column[row].as_py()!r} in {table.title(position)} is "
                "infinite. Replace it with a number, or leave the cell empty."
            )
        return values

    def _plain(self, column: Any) -> np.ndarray | None:
        if not _is_text(column) or self._table.decimal == ",":
            return None
        try:
            values = column.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None
        dotted = ~_matches(column, r"^[^.]*$") if self._may_group_by_points else np.zeros(0, bool)
        return None if dotted.any() and _matches(column, _DOUBTFUL)[dotted].all() else values

    @property
    def _may_group_by_points(self) -> bool:
        return self._table.separator not in (",", None) and self._table.decimal is None

    def _cleaned(self, position: int) -> Any:
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(self._table.text(position)))
        return pc.replace_substring(cells, "\u2212", "-")

    @cached_property
    def _marks_of_table(self) -> set[str]:
        texts = (
            position for position in self._positions if _is_text(self._table.columns[position])
        )
        return set().union(*(_evident_marks(self._cleaned(position)) for position in texts))

    def _decimal_mark(self, position: int, cells: Any) -> str:
        table = self._table
        if table.decimal is not None:
            return table.decimal
        doubtful = _matches(cells, _DOUBTFUL)
        marks = _evident_marks(cells) or (self._marks_of_table if doubtful.any() else {"."})
        if len(marks) == 1:
            return next(iter(marks))
        if _evident_marks(cells):
            row = int((_matches(cells, _pattern(",")) > _matches(cells, _pattern("."))).argmax())
            raise InputError(
                f"{table.place(row)}: {cells[row].as_py()!r} has a decimal comma, but others "
                f"in {table.title(position)} have a decimal point. Write them all the same way."
            )
        row = int(doubtful.argmax())
        cell = cells[row].as_py()
        # With points for thousands and semicolons between cells, small numbers have no point.
        grouped = table.separator == ";" and _matches(cells, r"^[-+]?[1-9]\d{0,2}$").any()
        if "." in cell and not grouped and not _matches(cells, ",").any():
            return "."
        raise InputError(
            f"{table.place(row)}: {cell!r} in {table.title(position)} could have three decimals or "
            "be in the thousands. Name the decimal mark with --decimal point or --decimal comma."
        )

    def _spelled(self, position: int) -> np.ndarray:
        table, cells = self._table, self._cleaned(position)
        missing = pc.is_in(cells, pa.array(MISSING, cells.type)).to_numpy(zero_copy_only=False)
        for word, digit in _BOOLEANS.items():
            cells = pc.if_else(pc.equal(cells, word), digit, cells)
        valid = _matches(cells, _pattern(".")) | _matches(cells, _pattern(","))
        mark = "."
        if (valid | missing).all():
            mark = self._decimal_mark(position, cells)
            valid = _matches(cells, _pattern(mark))
        if not (valid | missing).all():
            row = int((valid | missing).argmin())
            raise NotNumeric(
                f"{table.place(row)}: {table.text(position)[row].as_py()[:60]!r} in "
                f"{table.title(position)} is not a number",
                some_numbers=bool(valid.mean() >= 0.5),
            )
        cells = pc.replace_substring_regex(
            cells, rf"{_GROUPING}|[{',' if mark == '.' else '.'}]", ""
        )
        cells = pc.if_else(pa.array(missing), "nan", pc.replace_substring(cells, ",", "."))
        return cells.cast(pa.float64()).to_numpy()
