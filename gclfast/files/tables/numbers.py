"""Turns a table's column into numbers, from any common notation."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.kinds.quantities import Quantities
from gclfast.data.words import MISSING
from gclfast.errors import InputError
from gclfast.files.options import text_option
from gclfast.files.tables.table import TEXT, Table, matches

_GROUPING = r"[ '\x{a0}\x{202f}\x{2009}\x{2019}]"
_WHOLE = r"\d+|[1-9]\d{0,2}(([%s]|" + _GROUPING + r")\d{3})+"
_NUMBERS = {
    mark: rf"^[-+]?((({_WHOLE % other})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf(inity)?)$"
    for mark, other in (".,", ",.")
}
# This is either 1234 or 1.234, depending on who wrote it.
_DOUBTFUL = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


class NotNumeric(InputError):
    """A column holds text. The caller knows the remedy."""


def _evident_marks(cells: pa.Array) -> set[str]:
    """Return the decimal marks without which some cell would not be a number."""
    point, comma = (matches(cells, pattern) for pattern in _NUMBERS.values())
    needs = {".": point & ~comma, ",": comma & ~point}
    return {mark for mark in needs if needs[mark].any()}


class NumberParser:
    """Reads the columns at `positions`, which settle one another's decimal mark."""

    def __init__(self, table: Table, positions: list[int]) -> None:
        self._table, self._positions = table, positions

    def column(self, position: int) -> np.ndarray:
        """Return float64 values, with NaN for a missing one."""
        table, column, values = self._table, self._table.columns[position], None
        if pa.types.is_nested(column.type):
            raise NotNumeric(f"{table.path}: {table.title(position)} holds {column.type} values")
        # Between semicolons, tabs or spaces, a point may separate thousands.
        plain = table.separator in (",", None) or not matches(table.text(position), _DOUBTFUL).any()
        with suppress(pa.ArrowException):
            if table.decimal == "." or column.type != TEXT or (plain and table.decimal is None):
                values = np.asarray(column.cast(pa.float64(), safe=False))
        values = self._spelled(position) if values is None else values
        if np.isinf(values).any():
            row = int(np.isinf(values).argmax())
            cell = f"{column[row].as_py()!r} in {table.title(position)}"
            raise InputError(f"{table.place(row)}: {cell} is infinite. Replace or delete it.")
        return values

    def quantities(self, position: int) -> np.ndarray:
        """Return what `column` does, also for numbers that are all written with one unit."""
        try:
            return self.column(position)
        except NotNumeric:
            words, kind = self._table.words(position), None
            with suppress(InputError):
                kind = Quantities.fit(words)
            if kind is None or kind.width > 1:
                raise
            return kind.encode(words)[:, 0]

    def _cleaned(self, position: int) -> pa.Array:
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(self._table.text(position)))
        return pc.replace_substring(cells, "\u2212", "-")

    @cached_property
    def _marks_of_table(self) -> set[str]:
        flat = (k for k in self._positions if not pa.types.is_nested(self._table.columns[k].type))
        return set().union(*(_evident_marks(self._cleaned(position)) for position in flat))

    def _decimal_mark(self, position: int, cells: pa.Array) -> str:
        table, doubtful, own = self._table, matches(cells, _DOUBTFUL), _evident_marks(cells)
        if len(marks := own or (self._marks_of_table if doubtful.any() else {"."})) == 1:
            return min(marks)
        # With points for thousands and semicolons between cells, small numbers have no point.
        grouped = table.separator == ";" and matches(cells, r"^[-+]?[1-9]\d{0,2}$").any()
        if not (own or grouped or matches(cells, ",").any()):
            return "."
        row = int((matches(cells, ",") if own else doubtful).argmax())
        cell = f"{table.place(row)}: {cells[row].as_py()!r} in {table.title(position)}"
        if own:
            raise InputError(f"{cell} is among both decimal commas and points. Use only one.")
        raise InputError(
            f"{cell} could have three decimals or be in the thousands. Name the decimal mark with "
            f"{text_option('decimal', 'point')} or {text_option('decimal', 'comma')}."
        )

    def _spelled(self, position: int) -> np.ndarray:
        table, cells = self._table, self._cleaned(position)
        missing = np.asarray(pc.is_in(cells, pa.array(MISSING)))
        for words, digit in (("^(true|yes)$", "1"), ("^(false|no)$", "0")):
            cells = pc.replace_substring_regex(cells, words, digit)
        valid = missing | matches(cells, "|".join(_NUMBERS.values()))
        if valid.all():
            mark = table.decimal or self._decimal_mark(position, cells)
            valid = missing | matches(cells, _NUMBERS[mark])
        if not valid.all():
            row = int(valid.argmin())
            cell = f"{table.text(position)[row].as_py()[:60]!r} in {table.title(position)}"
            raise NotNumeric(f"{table.place(row)}: {cell} is not a number")
        thousands = "," if mark == "." else "."
        cells = pc.replace_substring_regex(cells, f"{_GROUPING}|[{thousands}]", "")
        cells = pc.if_else(missing, "nan", pc.replace_substring(cells, ",", "."))
        return np.asarray(cells.cast(pa.float64()))
