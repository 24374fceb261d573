"""Which character separates a text table's columns."""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from gclfast.errors import InputError
from gclfast.files.options import SEPARATORS
from gclfast.files.vocabulary import is_number

_MOSTLY = 0.6


class Layout(NamedTuple):
    separator: str
    width: int  # Of most rows.
    start: int  # The first sampled line that belongs to the table.
    regularity: float  # The share of the lines from there on that have this width.


def split_line(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip(" ") if separator == " " else line
    if '"' not in line:
        cells = re.split(" +", line) if separator == " " else line.split(separator)
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = [line]
    return [cell.strip() for cell in cells]


def layout_with(separator: str, lines: list[str]) -> Layout:
    rows = [split_line(line, separator) for line in lines]
    counts = Counter(len(row) for row in rows)
    width = max(counts, key=lambda width: (counts[width] * (1 if width > 1 else 0.3), width))
    # Some writers end the rows with a separator but not the header, or the other way round.
    padded = not any(row[-1] for row in rows if len(row) == width)

    def fits(row: list[str]) -> bool:
        return (len(row) >= width and not any(row[width:])) or (padded and len(row) == width - 1)

    start = next(index for index, row in enumerate(rows) if fits(row))
    regularity = sum(map(fits, rows[start:])) / (len(rows) - start)
    return Layout(separator, width, start, regularity)


def _without_decimal_commas(path: Path, layouts: dict[str, Layout], lines: list[str]) -> None:
    """Rule out the comma where it only ever stands between digits, and another separator fits."""
    rivals = [layout for mark, layout in layouts.items() if mark != "," and layout.regularity == 1]
    if "," not in layouts or not rivals:
        return
    rival = rivals[0]
    body = lines[max(rival.start, layouts[","].start) :]
    cells = [cell for line in body for cell in split_line(line, rival.separator)]
    if not all(is_number(cell) for cell in cells if "," in cell):
        return
    if rival.separator == " " and rival.start >= layouts[","].start:
        if rival.start > layouts[","].start:
            return
        if rival.width == 2 and not all(map(is_number, cells)) and layouts[","].regularity == 1:
            raise InputError(
                f"{path}: in {body[0][:60]!r}, the comma could separate columns or mark decimals. "
                "Pass --separator comma or --separator space."
            )
    del layouts[","]


def find_layout(path: Path, lines: list[str]) -> Layout:
    """`lines` is a sample from the top of the file, without comments and blank lines."""
    layouts = {mark: layout_with(mark, lines) for mark in SEPARATORS.values()}
    single = Layout("\t", 1, 0, 1.0)
    layouts = {
        mark: layout
        for mark, layout in layouts.items()
        if layout.width > 1 and (layout.start < len(lines) - 1 or len(lines) <= 2)
    }
    _without_decimal_commas(path, layouts, lines)
    # Ids and titles hold spaces, so a space separates only where nothing else does.
    spaces = layouts.pop(" ", single)
    best = max(
        layouts.values(), key=lambda layout: (layout.regularity, -layout.start), default=None
    )
    if best is None:
        return spaces
    aligned = best.separator == "\t" and best.regularity < 1 and spaces is not single
    if (aligned or best.regularity < _MOSTLY) and spaces is not single and spaces.regularity == 1:
        return spaces
    return best
