"""Reads tables of numbers from a folder, or from a zip in place."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa

from gclfast.errors import InputError
from gclfast.files.tables import delimited
from gclfast.files.tables.content import as_utf8, parsed_as, require_size, unpacked
from gclfast.files.tables.table import matches

_FORM = "The file must hold only numbers, with commas between them and no header."


class Archive:
    """`names` are the files' paths within it, without hidden ones such as macOS adds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.is_dir():
                files = (p for depth in range(3) for p in path.glob("*/" * depth + "*"))
                sizes = {
                    f.relative_to(path).as_posix(): f.stat().st_size for f in files if f.is_file()
                }
            else:
                with zipfile.ZipFile(path) as archive:
                    sizes = {info.filename: info.file_size for info in archive.infolist()}
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        except (RuntimeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is neither a folder nor a whole zip ({error}).") from error
        self.names = {n: sizes[n] for n in sorted(sizes) if PurePosixPath(n).name[:1] != "."}

    def blocks(self, name: str) -> Iterator[delimited.Rows]:
        path = self.path / name
        if name not in self.names:
            raise InputError(f"{path} is missing. Copy the data set again.")
        require_size(path, self.names[name])
        member = path if self.path.is_dir() else zipfile.Path(self.path, name)
        with parsed_as("data, or is damaged", path), member.open("rb") as file:
            text = as_utf8(path, unpacked(path, file), None, [])
        delimited.require_short_lines(path, text)
        first = "".join(delimited.sample_lines(text)[:1]).strip()
        separator = next((mark for mark in "\t;, " if mark in first), ",")
        delimited.require_cells(path, text.count(separator.encode()) // 4)
        return delimited.row_blocks(path, text, separator)

    def place(self, name: str, row: int) -> str:
        """Say where a row of `table` is, for a message."""
        lines = np.concatenate([block.lines for block in self.blocks(name)])
        return f"{self.path / name}, line {lines[row]}"

    def table(self, name: str, dtype: type[np.number], width: int | None = None) -> np.ndarray:
        """Read rows of equally many finite numbers. Blank lines are skipped."""
        parts, whole = [], issubclass(dtype, np.integer)
        largest = min(np.iinfo(dtype).max, 2**53 - 1) if issubclass(dtype, np.integer) else 1e308
        for cells, widths, lines in filter(lambda block: len(block.lines), self.blocks(name)):
            # A separator at the end of a line leaves an empty cell.
            ends, kept = np.cumsum(widths) - 1, np.ones(len(cells), bool)
            kept[ends] = matches(cells.take(ends), ".")
            cells, widths = cells.filter(kept), widths - ~kept[ends]
            width = width or int(widths[0])
            if (uneven := widths != width).any():
                fault = f"has {widths[uneven][0]} values, where {width} are expected"
                raise InputError(f"{self.path / name}, line {lines[uneven][0]} {fault}. {_FORM}")
            values = _floats(cells)
            if (bad := ~(abs(values) <= largest) | (whole & (values != values.round()))).any():
                cell = int(bad.argmax())
                finite = np.isfinite(values[cell])
                kind = "whole number of a possible size" if finite else "finite number"
                fault = f"line {lines[cell // width]}: {cells[cell].as_py()[:60]!r} is not a {kind}"
                raise InputError(f"{self.path / name}, {fault}. {_FORM}")
            parts.append(values.astype(dtype))
        return np.concatenate(parts or [np.empty(0, dtype)]).reshape(-1, width or 1)

    def require_rows(self, name: str, found: int, expected: int, reason: str) -> None:
        """`reason` says where the expected count is from, such as "X lists 5 nodes"."""
        if found != expected:
            raise InputError(
                f"{self.path / name} has {found:,} rows, but {reason}. One of the files is cut "
                "short, has a header, or is from another data set."
            )


def _floats(cells: pa.Array) -> np.ndarray:
    """Return the cells' values. If some are no numbers, only those are NaN."""
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64()))
    return np.where(matches(cells, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), 0.0, np.nan)
