"""Splits text into a grid of cells. Skipped lines are blanked, so the rest keep their numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from gclfast.data.words import is_number
from gclfast.errors import InputError
from gclfast.files.options import SEPARATORS, TextFormat, text_option
from gclfast.files.tables.table import TEXT, matches
from gclfast.files.vocabulary import SPREADSHEET_ERRORS
from gclfast.runtime.memory import require_memory
from gclfast.runtime.wording import counted

MAX_LINE_BYTES, MAX_COLUMNS = 10_000_000, 200_000
_SAMPLE_LINES, _BLOCK_CELLS, _REGULAR_FROM = 300, 1 << 16, 1 << 20
# Python's engine would take quadratic time on a long ruled line, so only Arrow's runs this.
_BLANK = r"^[\s,;\xa0]*$|^[-=_*+|:,;\s]*[-=_*]{3}[-=_*+|:,;\s]*$"
_NOTHING = "(?!)"  # No text matches this pattern.
# The clients of databases end a result with its number of rows, and perhaps with the time it took.
_ROW_COUNT = re.compile(
    rb"(?<=\n)(?:\(\d+ row(?:s|\(s\))?(?: affected)?\)"
    rb"|\d+ rows? (?:selected\.|in set(?: \(.* sec\))?))"
    rb"[\s,;|]*(?:(?:Completion time|Elapsed|Time): \d[-+:.\dT]*(?: ms)?\s*)?\Z"
)
_QUOTED = re.compile(r'(?<![^\s,;|])"[^"]*"(?![^\s,;|])')


class UnevenRows(InputError):
    """The rows differ in length. The caller may know a format in which they do."""


class Rows(NamedTuple):
    """Holds rows of any lengths, none of them blank."""

    cells: pa.Array  # These are the trimmed cells of all rows, end to end.
    widths: np.ndarray
    lines: np.ndarray


class Grid(NamedTuple):
    columns: list[pa.Array]
    lines: np.ndarray
    separator: str
    above: list[list[str]]  # These rows precede the table, and do not have its width.
    comments: dict[int, str]  # The keys are line numbers.
    quoted: bool  # This says whether the first line is in quotes, as R's header is.


def require_cells(path: Path, count: int) -> None:
    require_memory(40 * count, f"Reading the {count:,} cells of {path}", "Use a smaller file.")


def require_columns(path: Path, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{path} has {count:,} columns, and the limit is {MAX_COLUMNS:,}.")


def require_short_lines(path: Path, text: bytes) -> None:
    """Check the limits that need no parsing. Each line costs at least what a cell does."""
    start = 0
    while start + MAX_LINE_BYTES < len(text):
        if not (start := text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1):
            raise InputError(f"{path} has a line longer than the limit, {MAX_LINE_BYTES:,} bytes.")
    require_cells(path, text.count(b"\n"))


def split_line(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    return [c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _usual_width(widths: list[int]) -> int:
    counts = Counter(widths)  # Titles have one cell, so they count for less.
    return max(counts, key=lambda width: (counts[width] * (1 if width > 1 else 0.3), width))


def sample_lines(text: bytes, skipped: str = r"\s*([#%]|// )") -> list[str]:
    """Return the first lines that are neither blank nor `skipped`."""
    lines = (line.decode().rstrip("\n") for line in io.BytesIO(text) if line.strip(b" \t,;\n"))
    sample: list[str] = []
    for line in islice((line for line in lines if not re.match(skipped, line)), _SAMPLE_LINES):
        if len(sample) < 12 or sum(map(len, sample)) < 1e6:
            sample.append(line)
    return sample


def find_separator(path: Path, lines: list[str]) -> str:
    """Choose the separator that splits the lines most evenly, or the rarest in text of equals."""
    fits, lines = {}, [_QUOTED.sub("text", line) for line in lines]
    for mark in SEPARATORS.values():
        widths = [len(split_line(line.rstrip(mark), mark)) for line in lines]
        full = [len(split_line(line, mark)) for line in lines]
        width = _usual_width(full or [1])
        # R's header is one cell short, since it does not name the column of row names.
        even = [
            short <= width <= long or (short == long == width - 1 and width > 2)
            for short, long in zip(widths, full, strict=True)
        ]
        if width > 1 and ((start := even.index(True)) < len(lines) - 1 or len(lines) <= 2):
            fits[mark] = float(np.mean(even[start:])), -start
    spaces = fits.pop(" ", (0.0, 0))
    best = max(fits, key=fits.__getitem__, default=" " if spaces[0] else "\t")
    if best not in fits or (spaces[0] == 1 and fits[best][0] < (1 if best == "\t" else 0.6)):
        return " " if spaces[0] else best
    rival = " " if best == "," else best
    body = lines[-fits[best][1] :]
    cells = [cell for line in body for cell in split_line(line, rival)]
    decimal = all(is_number(cell) for cell in cells if "," in cell)
    if best == "," and decimal and spaces >= (1, fits[best][1]):
        if len(cells) > 2 * len(body) or all(map(is_number, cells)) or spaces > fits[best]:
            return " "
    elif best in ",\t" or decimal or fits.get(",") != fits[best] or ", " in body[0]:
        return best
    name = next(name for name, mark in SEPARATORS.items() if mark == rival)
    raise InputError(
        f"{path}: {body[0][:60]!r} can be split in two ways. Pass "
        f"{text_option('separator', 'comma')} or {text_option('separator', name)}."
    )


def row_blocks(path: Path, text: bytes, separator: str) -> Iterator[Rows]:
    """Parse a few rows at a time, so that few of the cells are Python strings at once."""
    mark = re.escape(separator.encode())
    if separator == " ":
        text = text.replace(b"\t", b" ")
        text = re.sub(rb" (?<!  ) *\n", b"\n", text) if b" \n" in text else text
    elif b'" ' in text:
        text = re.sub(rb'(?m)((?:^|%s) *"[^"\n]*(?:""[^"\n]*)*") +' % mark, rb"\1", text)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    source = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="\n")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    rows, lines, line, size = [], [], 1, 0
    try:
        for row in reader:
            if row:
                rows.append(tuple(row))
                lines.append(line)
                if (size := size + len(row)) > _BLOCK_CELLS:
                    yield _block(path, rows, lines)
                    rows, lines, size = [], [], 0
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} has a quotation mark out of place ({error}). Put the whole cell "
            "in quotes, and double the quotes inside it."
        ) from error
    yield _block(path, rows, lines)


def _block(path: Path, rows: list[tuple[str, ...]], lines: list[int]) -> Rows:
    lists = pa.array(rows, pa.list_(TEXT))
    kept = ~matches(pc.binary_join(lists, pa.scalar("", TEXT)), _BLANK)
    lists = lists if kept.all() else lists.filter(kept)
    widths = np.asarray(lists.value_lengths())
    require_columns(path, widths.max(initial=0))
    return Rows(pc.utf8_trim_whitespace(lists.flatten()), widths, np.array(lines, np.int32)[kept])


def read_rows(path: Path, text: bytes, separator: str) -> Rows:
    separators = text.count(separator.encode())
    if separator == " " and b"  " in text:
        separators //= 2  # A run of spaces is one separator.
    require_cells(path, 2 * text.count(b"\n") + separators)
    cells, widths, lines = zip(*row_blocks(path, text, separator), strict=True)
    if not any(map(len, widths)):
        raise InputError(f"{path} has no rows, only comments or blank lines.")
    return Rows(pa.concat_arrays(cells), np.concatenate(widths), np.concatenate(lines))


def without_first_lines(text: bytes, count: int) -> bytes:
    count = min(count, len(text))
    return b"\n" * count + text[sum(map(len, islice(io.BytesIO(text), count))) :] if count else text


def without_comments(text: bytes, start: bytes, separator: str) -> tuple[bytes, dict[int, str]]:
    """Blank the lines that begin with the pattern `start`, and return them by line number."""
    comments: dict[int, str] = {}
    line = offset = 0

    def blanked(found: re.Match[bytes]) -> bytes:
        nonlocal line, offset
        if found[1] is None or found[1].startswith(tuple(map(str.encode, SPREADSHEET_ERRORS))):
            return found[0]
        line, offset = line + found.string.count(b"\n", offset, found.start(1)), found.start(1)
        comments[line] = found[1].decode()
        return b"\n"

    pattern = rb"\n[ \t]*((?:%s)[^\n]*)" % start
    if not re.search(pattern, b"\n" + text):
        return text, comments
    if b'"' in text:  # A quoted cell of several lines may hold anything.
        mark = re.escape(separator.encode())
        pattern += rb'|[\n%s]"[^"\n]*(?:""[^"\n]*)*\n[^"]*(?:""[^"]*)*"' % mark
    return re.sub(pattern, blanked, b"\n" + text)[1:], comments


def _regular(path: Path, text: bytes, separator: str) -> tuple[list[pa.Array], np.ndarray] | None:
    """Parse a narrow table at Arrow's speed, or return None if its text needs a closer look."""
    first_line = "".join(sample_lines(text, _NOTHING)[:1])
    width, mark = len(split_line(first_line, separator)), re.escape(separator)
    padded = separator == " " and any(part in text for part in (b"\t", b"  ", b'"', b"\n "))
    if not 1 < width <= 64 or padded or text.startswith(b" "):
        return None
    # Arrow lets stray quotes pass, and would join or change cells.
    tidy = rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)[\n{mark}])*\z'
    if b'"' in text and not matches(pa.array([text], pa.large_binary()), tidy).all():
        return None
    require_cells(path, (width + 1) * text.count(b"\n"))
    names = list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=names, block_size=2 * MAX_LINE_BYTES),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    columns = [pc.utf8_trim_whitespace(column).combine_chunks() for column in table.columns]
    del table
    kept = np.array(pc.not_equal(pc.utf8_trim(columns[0], "-=_*+|:,; \xa0"), ""))
    doubtful = pc.binary_join_element_wise(
        *(column.filter(~kept) for column in columns), pa.scalar("", TEXT)
    )
    kept[~kept] = ~matches(doubtful, _BLANK)
    if not matches(columns[-1][:_SAMPLE_LINES], ".").any() or not kept.any():
        return None
    if not kept.all():
        columns = [column.filter(kept) for column in columns]
    return columns, np.flatnonzero(kept) + 1


def read_grid(path: Path, text: bytes, form: TextFormat, hashtags: bool) -> Grid:
    """Split the text. `hashtags` says that a cell is known to start with a comment mark."""
    require_short_lines(path, text)
    text = without_first_lines(text, form.skip_rows or 0)
    separator = form.separator
    if declared := re.match(rb'(?i)"?sep=([ -!#-~\t])"?[,;]*(?=\n)', text):
        separator, text = separator or declared[1].decode(), text[declared.end() :]
    if form.comment != "none" and (b" # " in text or b"\t# " in text):
        text = re.sub(rb"(?m)^([-+\d., \t;|]*\d)[ \t]+# [^\n]*", rb"\1", text)
    if form.comment is None:
        # The loose marks leave a hashtag such as #cy alone.
        marks, loose = "[#%]|// ", r"[#%](?![^\s#%])|// "
    else:
        marks = loose = _NOTHING if form.comment == "none" else re.escape(form.comment)
    if form.comment != "none" and (count := _ROW_COUNT.search(text, max(len(text) - 300, 0))):
        text = text[: count.start()]
    sample = sample_lines(text, rf"\s*({marks})")
    sample = sample if len(sample) > 1 else sample_lines(text, rf"\s*({loose})")
    separator = separator or find_separator(path, sample)
    if form.comment is None and not hashtags and (b"#" in text or b"%" in text):
        mark = re.escape(separator.encode())
        in_later_cell = rb"(?m)^[^\n%s]+%s *[#%%][^\s#%%]" % (mark, mark)
        hashtags = re.search(in_later_cell, text) is not None
    text, comments = without_comments(text, (loose if hashtags else marks).encode(), separator)

    quoted = bool(sample) and sample[0].startswith('"')
    if len(text) >= _REGULAR_FROM and (found := _regular(path, text, separator)):
        return Grid(*found, separator, [], comments, quoted)
    columns, lines, above = _aligned(path, read_rows(path, text, separator))
    return Grid(columns, lines, separator, above, comments, quoted)


def _aligned(path: Path, rows: Rows) -> tuple[list[pa.Array], np.ndarray, list[list[str]]]:
    """Return the columns, their rows' line numbers, and the rows of other widths above them."""
    cells, widths, lines = rows
    starts = np.cumsum(widths, dtype=np.int64) - widths
    filled = np.asarray(pc.not_equal(cells, ""))
    # Some writers end the rows with a separator but not the header, or the other way round.
    width = _usual_width(widths[:_SAMPLE_LINES].tolist())
    while (
        width > 1
        and not filled[starts[(widths >= width) & (widths <= width + 1)] + width - 1].any()
    ):
        width -= 1
    counts = np.append(0, np.cumsum(filled, dtype=np.int32))
    even = (widths >= width) & (
        counts[starts + widths] == counts[starts + np.minimum(widths, width)]
    )
    first = int(even.argmax())
    if not even[first:].all():
        row = first + int(even[first:].argmin())
        shown = " | ".join(cells.slice(starts[row], widths[row]).to_pylist())[:80]
        raise UnevenRows(
            f"{path}, line {lines[row]} has {counted(widths[row], 'cell')} where the other rows "
            f"have {width}: {shown!r}. Complete or remove the line, quote cells that hold the "
            f"separator, or name the right one with {text_option('separator')}."
        )
    above = [cells.slice(starts[row], widths[row]).to_pylist() for row in range(first)]
    columns = [cells.take(starts[first:] + position) for position in range(width)]
    return columns, lines[first:], above
