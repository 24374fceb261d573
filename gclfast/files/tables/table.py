"""Holds named columns in Arrow arrays. A table knows nothing of graphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.column import Column
from gclfast.data.words import Spellings, name_key
from gclfast.errors import InputError, option
from gclfast.files import vocabulary
from gclfast.files.tables.content import parsed_as
from gclfast.files.vocabulary import SPREADSHEET_ERRORS
from gclfast.runtime.wording import listed

TEXT, _SHOWN_COLUMNS = pa.large_string(), 12


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def occurrences(cell: str, columns: Sequence[pa.Array]) -> int:
    return sum(pc.sum(pc.equal(column, cell)).as_py() or 0 for column in columns)


def positions_in(values: pa.Array, among: pa.Array) -> np.ndarray:
    """Return where each value first stands in `among`, or -1."""
    return np.asarray(pc.fill_null(pc.index_in(values, value_set=among), -1))


def as_cell(value: object) -> str:
    """Write a Python value as text. Spreadsheets and igraph store the id 17 as 17.0."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return f"{value:.0f}" if whole else str(value)


def categories(cells: pa.Array) -> tuple[list[str], np.ndarray, list[str]]:
    """Return the sorted categories, each cell's number or -1, and the spellings that merged."""
    coded = pc.dictionary_encode(cells)
    names, codes, merged = Spellings.of(coded.dictionary.to_pylist())
    return names, codes[coded.indices.to_numpy()], merged


def _place(path: Path, lines: np.ndarray | None, noun: str, row: int) -> str:
    return f"{path}, {noun} {row + 1 if lines is None else lines[row]}"


@dataclass
class Table:
    path: Path
    names: list[str]  # Without a header, these are the positions from 1.
    columns: list[pa.Array]
    notes: list[str] = field(default_factory=list)  # The tables of one graph share this list.
    named: bool = True
    lines: np.ndarray | None = None  # A text file gives each row's line number.
    separator: str | None = None
    decimal: str | None = None  # This is set only if the user gave it.
    index_columns: int = 0  # So many came from a data frame's index, and have no position.
    noun: str = "node"  # Messages call the subject of a row this.

    categorical: tuple[str, ...] = ()  # A data frame has declared these columns to be so.
    origin: Callable[[int], str] | None = None  # This gives the places of a table made of several.

    def __len__(self) -> int:
        return len(self.columns[0])

    def extend(self, columns: dict[str, np.ndarray]) -> None:
        self.names += columns
        self.columns += map(pa.array, columns.values())
        vars(self).pop("_positions", None)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.path.name}: {text}")

    @property
    def place(self) -> Callable[[int], str]:
        """This function says where a row stands. It does not keep the cells alive."""
        return self.origin or partial(
            _place, self.path, self.lines, "line" if self.separator else "row"
        )

    def take(self, rows: np.ndarray) -> "Table":
        """Return these rows, which keep their places in messages."""
        lines = np.arange(1, len(self) + 1) if self.lines is None else self.lines
        columns = [column.take(rows) for column in self.columns]
        whole = self.origin
        origin = whole and (lambda row: whole(rows[row]))
        return replace(self, names=[*self.names], columns=columns, lines=lines[rows], origin=origin)

    def with_ids_first(self, position: int, name: str, ids: pa.Array) -> "Table":
        """Return the table with these ids in place of that column and of any row numbers."""
        gone = {position, 0} if self.starts_with_row_numbers() else {position}
        rest = [k for k in range(len(self.names)) if k not in gone]
        names, columns = [self.names[k] for k in rest], [self.columns[k] for k in rest]
        return replace(self, names=[name, *names], columns=[ids, *columns], index_columns=0)

    def samples(self, positions: Sequence[int]) -> str:
        """Show the first columns with a few of their values, each on a line of its own."""
        shown = [
            f"\n  {self.title(k)}: {listed([str(z) for z in self.columns[k][:3].to_pylist()])}"
            for k in positions[:_SHOWN_COLUMNS]
        ]
        return "".join(shown) + ("\n  ..." if len(positions) > _SHOWN_COLUMNS else "")

    def title(self, position: int) -> str:
        name = self.names[position]
        return f"column {name!r}" if self.named and name else f"column {position + 1}"

    def listed(self, positions: Sequence[int], most: int = 6) -> str:
        return listed([self.names[position] for position in positions], most)

    @cached_property
    def _positions(self) -> dict[tuple[bool, str], list[int]]:
        positions: dict[tuple[bool, str], list[int]] = {}
        for position, name in enumerate(self.names):
            for key in ((True, name), (False, name_key(name))):
                positions.setdefault(key, []).append(position)
        return positions

    def by_name(self, name: str) -> int | None:
        """Find an exact match, or else one that differs in letter case or spacing."""
        found = self._positions.get((True, name)) or self._positions.get((False, name_key(name)))
        if found and len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename them.")
        return found[0] if found else None

    def find(self, reference: str) -> int | None:
        """Find a column by its name, by its position from 1, or as "last"."""
        position, width = self.by_name(reference), len(self.names) - self.index_columns
        number = str(width) if reference.lower() == "last" else reference
        if position is None and number.isdecimal() and 1 <= int(number) <= width:
            return self.index_columns + int(number) - 1
        return position

    def require(self, reference: str, keyword: str) -> int:
        if (position := self.find(reference)) is not None:
            return position
        offer = f"It has no header, so give a position from 1 to {len(self.names)}, or last."
        offer = f"Its columns are {listed(self.names, 12) or 'none'}." if self.named else offer
        raise InputError(f"{option(keyword)}: {self.path} has no column {reference!r}. {offer}")

    def text(self, position: int) -> pa.Array:
        """Return the column as strings, where a missing value is empty."""
        column = self.columns[position]
        with parsed_as(f"as text in {self.title(position)}", self.path):
            if pa.types.is_floating(column.type):
                # A gap turns a column of integers into floats.
                column = pc.if_else(pc.is_nan(column), None, column)
                values = np.asarray(column.drop_null(), np.float64)
                whole = ((values == values.round()) & (abs(values) < 2**53)).all()
                column = column.cast(pa.int64()) if whole else column
            return pc.fill_null(column.cast(TEXT), "")

    def ids(self, position: int) -> pa.Array:
        ids = self.text(position)
        if (
            row := pc.index(pc.is_in(ids, pa.array(["", "\\N", *SPREADSHEET_ERRORS])), True).as_py()
        ) >= 0:
            cell = ids[row].as_py()
            fault = f"the spreadsheet error {cell} for an id" if "#" in cell else "no id"
            raise InputError(
                f"{self.place(row)} has {fault} in {self.title(position)}. Give one, or delete the "
                "row."
            )
        return ids

    def words(self, position: int, declared: str | None = None) -> Column:
        """Return the column with each distinct cell stored once."""
        if pa.types.is_nested((cells := self.columns[position]).type):
            cells = pa.array(["" if z is None else str(z) for z in cells.to_pylist()], TEXT)
        else:
            cells = pc.utf8_trim_whitespace(self.text(position))
        coded = pc.dictionary_encode(pc.if_else(pc.equal(cells, ""), None, cells))
        codes, words = np.asarray(coded.indices.fill_null(-1)), tuple(coded.dictionary.to_pylist())
        return Column(self.names[position], codes, words, declared, position, self.place)

    def starts_with_row_numbers(self) -> bool:
        """Return whether the first column is a data frame's index: whole numbers with no name."""
        unnamed = self.named and vocabulary.is_row_index(self.names[0])
        return unnamed and bool(pc.all(pc.utf8_is_decimal(self.text(0))).as_py())
