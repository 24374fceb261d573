"""From UTF-8 text to a grid of cells. Skipped lines are blanked, so the rest keep their numbers."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from gclfast.errors import InputError
from gclfast.files.options import TextFormat
from gclfast.files.separator import Layout, find_layout, layout_with, split_line
from gclfast.files.vocabulary import (
    SPREADSHEET_ERRORS,
    counted,
    end_positions,
    id_position,
    is_number,
    listed,
)

_SAMPLE_LINES = 300
_BLOCK_BYTES = 1 << 25
_MARKS = "#%"
_RULE = re.compile(r"[-=_*+|:,;\s]*[-=_*]{3}[-=_*+|:,;\s]*")


class Grid(NamedTuple):
    columns: list[Any]  # Arrow strings, trimmed.
    lines: np.ndarray  # Each row's line number.
    separator: str
    above: list[str]  # The lines above the first row that do not have the table's width.
    comment_above: str | None  # The last comment above the first row, without its mark.


def _numbered(content: bytes) -> Iterator[tuple[int, str]]:
    """The lines that hold something, each with its offset."""
    offset = 0
    for raw in io.BytesIO(content):
        line = raw.decode().rstrip("\n")
        if line.strip(" \t,;\xa0") and not _RULE.fullmatch(line):
            yield offset, line
        offset += len(raw)


def _blanked(content: bytes, end: int) -> bytes:
    return b"\n" * content.count(b"\n", 0, end) + content[end:] if end else content


def _after_lines(content: bytes, count: int) -> int:
    return sum(map(len, islice(io.BytesIO(content), count)))


def _is_marked(line: str, marks: str) -> bool:
    return line.lstrip()[:1] in tuple(marks) or (marks == _MARKS and line.startswith("// "))


def _layout(path: Path, content: bytes, separator: str | None, marks: str) -> Layout:
    plain = (line for _, line in _numbered(content) if not _is_marked(line, marks))
    lines = list(islice(plain, _SAMPLE_LINES))
    if len(lines) < 2:
        # Perhaps every id starts with a comment mark.
        tight = (line for _, line in _numbered(content) if re.match(r"[^#%]|.[^\s#%]", line))
        lines = list(islice(tight, _SAMPLE_LINES)) if marks == _MARKS else lines
    if not lines:
        raise InputError(f"{path} has no rows, only comments or blank lines.")
    return find_layout(path, lines) if separator is None else layout_with(separator, lines)


class _Comments:
    """Tells comments from rows whose id starts with a comment mark, such as a hashtag."""

    def __init__(
        self, path: Path, content: bytes, layout: Layout, given: str | None, known: Any
    ) -> None:
        self._content = content
        self._path, self._layout, self._given, self._known = path, layout, given, known
        self.found: list[tuple[int, str]] = []

    def blanked(self, marks: str) -> bytes:
        content = self._content
        starts = [re.escape(mark.encode()) for mark in marks] + [b"// "] * (marks == _MARKS)
        if not any(mark.encode() in content for mark in marks) and b"// " not in content:
            return content
        separator = re.escape(self._layout.separator.encode())
        pattern = rb"\n(?P<comment>[ \t]*(?:%s)[^\n]*)" % b"|".join(starts)
        if b'"' in content:
            # A quoted cell of several lines may hold anything.
            pattern += rb'|[\n%s]"(?:[^"\n]|"")*\n(?:[^"]|"")*"' % separator
        return re.sub(pattern, self._replacement, b"\n" + content)[1:]

    def _replacement(self, match: re.Match[bytes]) -> bytes:
        if match["comment"] is None or self._is_row(match["comment"].decode().strip(), match):
            return match[0]
        self.found.append((match.start(), match["comment"].decode()))
        return b"\n"

    def _is_row(self, line: str, match: re.Match[bytes]) -> bool:
        cells = split_line(line, self._layout.separator)
        if self._given is None and cells[0] in SPREADSHEET_ERRORS:
            return True
        if self._given or len(cells) != self._layout.width or not re.match(r"[#%][^\s#%]", line):
            return False
        bare = [cells[0][1:], *cells[1:]]
        if not self._marked_ids and (is_number(bare[0]) or not any(bare[1:])):
            return False
        named = end_positions(bare) if self._known is None else id_position(bare)
        if named is not None and not self._content[: match.start()].strip():
            return False
        if self._marked_ids:
            return True
        if self._ids_are_numbers:
            return False
        number = self._content.count(b"\n", 0, match.start()) + 1
        raise InputError(
            f"{self._path}, line {number}: {line[:60]!r} could be a comment, or a row whose id "
            f"starts with {line[0]}. Pass --comment '{line[0]}' or --comment none."
        )

    @cached_property
    def _marked_ids(self) -> bool:
        if self._known is not None:
            return bool(pc.any(pc.match_substring_regex(self._known, "^[#%]")).as_py())
        separator = re.escape(self._layout.separator.encode())
        second = rb"(?m)^[^\n%s]+%s *[#%%][^\s#%%]" % (separator, separator)
        return re.search(second, self._content) is not None

    @cached_property
    def _ids_are_numbers(self) -> bool:
        plain = (line for _, line in _numbered(self._content) if not _is_marked(line, _MARKS))
        ids = [split_line(line, self._layout.separator)[0] for line in islice(plain, 1, 50)]
        return bool(ids) and all(map(is_number, ids))


def _without_line_tails(content: bytes) -> bytes:
    """Drop comments after numbers, and make networkx's `{'weight': 2}` a plain column."""
    if b" # " in content or b"\t# " in content:
        content = re.sub(rb"(?m)^([-+\d., \t;|]*\d)[ \t]+# [^\n]*", rb"\1", content)
    if re.search(rb"[ \t,]\{(?:'[^\n]*)?\}\n", content[:65536]):
        if b"{'weight': " not in content and b", 'weight': " not in content:
            return re.sub(rb"[ \t,]\{(?:'[^\n]*)?\}\n", b"\n", content)
        tail = rb"([ \t,])\{(?:[^\n]*?'weight': ([^,}\n]+))?[^\n]*\}\n"
        return re.sub(tail, lambda found: found[1] + (found[2] or b"nan") + b"\n", content)
    return content


def _single_spaced(content: bytes) -> bytes:
    content = content.replace(b"\t", b" ")
    while b"  " in content:
        content = content.replace(b"  ", b" ")
    return content.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")


def _cells(content: bytes, separator: str, width: int) -> list[Any]:
    """A blank line becomes a row of empty cells."""
    names = [str(position) for position in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table.columns


def _regular_cells(content: bytes, layout: Layout) -> list[Any] | None:
    """Parse at full speed, or return None if the text needs a closer look."""
    separator = layout.separator
    if b'"' in content:
        # Arrow lets stray quotes pass, and would join or change cells.
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{re.escape(separator)}]*)'
        whole = rf"\A(?:{cell}(?:{re.escape(separator)}|\n))*\z"
        text = pa.array([content], pa.large_binary())
        if separator == " " or not pc.match_substring_regex(text, whole)[0].as_py():
            return None
    elif separator == " ":
        content = _single_spaced(content)
    try:
        return _cells(content, separator, layout.width)
    except pa.ArrowInvalid:
        return None


def _irregular_cells(path: Path, content: bytes, layout: Layout) -> tuple[list[Any], np.ndarray]:
    """Allow for padding and for cells of several lines, and name the line of any other fault."""
    separator, width = layout.separator, layout.width
    lines = (raw.decode().rstrip(" \n") + "\n" for raw in io.BytesIO(content))
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    else:
        padded = re.compile(rf'((?:^|{re.escape(separator)}) *"(?:[^"]|"")*") *')
        lines = (padded.sub(r"\1", line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    clean, numbers, line, short = io.StringIO(), [], 1, None
    writer = csv.writer(clean, lineterminator="\n")
    last_is_used = False
    try:
        for row in reader:
            if any(cell.strip() for cell in row) and not _RULE.fullmatch("".join(row)):
                last_is_used = last_is_used or (len(row) >= width and bool(row[width - 1].strip()))
                short = short or ((line, row) if len(row) < width else None)
                if len(row) < width - 1 or any(cell.strip() for cell in row[width:]):
                    raise _uneven(path, line, row, width)
                writer.writerow([*row, ""][:width])
                numbers.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} has a quotation mark out of place ({error}). Put the whole cell "
            "in quotes, and double the quotes inside it."
        ) from error
    if short and last_is_used:
        raise _uneven(path, *short, width)
    return _cells(clean.getvalue().encode(), ",", width), np.array(numbers)


def _uneven(path: Path, line: int, row: list[str], width: int) -> InputError:
    return InputError(
        f"{path}, line {line} has {counted(len(row), 'cell')} where the other rows have {width}: "
        f"{' | '.join(row)[:80]!r}. Complete or remove the line, quote cells that hold the "
        "separator, or name the right one with --separator."
    )


def read_grid(path: Path, content: bytes, form: TextFormat, known: Any, notes: list[str]) -> Grid:
    """`known` holds the ids of the graph's nodes, or is None for the edge list itself."""
    content = _blanked(content, _after_lines(content, form.skip_rows or 0))
    separator = form.separator
    if declared := re.match(rb'(?i)"?sep=([^\n])"?[,;]*\n', content):
        separator, content = separator or declared[1].decode(), _blanked(content, declared.end())
    marks = {None: _MARKS, "none": ""}.get(form.comment, form.comment) or ""
    if marks:
        content = _without_line_tails(content)
    layout = _layout(path, content, separator, marks)
    comments = _Comments(path, content, layout, form.comment, known)
    lines_before = content
    if marks:
        content = comments.blanked(marks)
    if comments.found:
        count, last = counted(len(comments.found), "comment line"), comments.found[-1][1]
        notes.append(f"{path.name}: skipped {count}, such as {listed([last])}")

    sample = list(islice(_numbered(content), _SAMPLE_LINES))
    if not sample:
        raise InputError(f"{path} has no rows, only comments or blank lines.")
    layout = layout_with(layout.separator, [line for _, line in sample])
    first_line = content.count(b"\n", 0, sample[layout.start][0])
    first_offset = _after_lines(lines_before, first_line)
    on_top = [text for offset, text in comments.found if offset < first_offset]
    content = _blanked(content, sample[layout.start][0])

    columns = _regular_cells(content, layout)
    if columns is None:
        columns, lines = _irregular_cells(path, content, layout)
    else:
        lines = np.arange(1, len(columns[0]) + 1)
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    # A row can be blank, or a ruled line, only if its first cell is.
    suspects = np.flatnonzero(pc.equal(pc.utf8_trim(columns[0], "-=_*"), "").to_numpy())
    blank = np.ones(len(suspects), dtype=bool)
    for column in columns if len(suspects) else ():
        cells = column.take(suspects)
        blank &= pc.match_substring_regex(cells, r"^([-=_*]{3,})?$").to_numpy()
    if blank.any():
        kept = np.ones(len(lines), dtype=bool)
        kept[suspects[blank]] = False
        mask = pa.array(kept)
        columns, lines = [column.filter(mask) for column in columns], lines[kept]
    if len(lines) == 0:
        raise InputError(f"{path} has no rows, only comments or blank lines.")
    above = [line for _, line in sample[: layout.start]]
    comment = on_top[-1].strip().lstrip(marks + "/") if on_top else None
    return Grid(columns, lines, layout.separator, above, comment)
