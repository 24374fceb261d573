"""Makes a table of a file, whose content decides its format, or of a data frame."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from gclfast.errors import InputError
from gclfast.files.tables.arrow import arrow_table, parquet_table
from gclfast.files.tables.content import parsed_as, read_bytes
from gclfast.files.tables.context import Context
from gclfast.files.tables.table import TEXT, Table, as_cell
from gclfast.files.tables.text import read_text, text_table
from gclfast.runtime.arrays import is_pandas

if TYPE_CHECKING:
    import pandas

TableSource: TypeAlias = "str | os.PathLike[str] | pandas.DataFrame | pandas.Series | pa.Table"


def _cells(values: Any) -> pa.Array:
    try:
        # Arrow would keep a categorical column as codes, and a table needs its values.
        plain = np.asarray(values, object) if values.dtype == "category" else values
        return pa.array(plain, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        # A column of mixed types is read as it would be from a file.
        texts = [
            "" if gap else as_cell(cell) for cell, gap in zip(values, values.isna(), strict=True)
        ]
        return pa.array(texts, TEXT)


def _pandas_table(frame: Any, keeps_index: bool) -> tuple[pa.Table, int]:
    """Return the columns after those of the index, and how many of the latter there are."""
    index = frame.index
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    levels = [z for z in levels if z.name is None or z.name not in frame.columns]
    if not (keeps_index or len(levels) > 1 or any(index.names)):
        levels = []
    columns = [*((z.name or "", z) for z in levels), *frame.items()]
    names = [str(name) for name, _ in columns]
    return pa.table([_cells(values) for _, values in columns], names), len(levels)


def frame_table(source: Any, role: str, notes: list[str], matrix: bool = False) -> Table | None:
    """Return None for a path. `matrix` says that the index of a frame of edges names its rows."""
    if isinstance(source, (str, os.PathLike)):
        return None
    if isinstance(source, Table):
        return source
    path, indexes = Path(f"the frame of {role}"), 0
    if not (is_pandas(source) or hasattr(source, "__arrow_c_stream__")):
        raise InputError(
            f"{role} must be a path or a data frame, got a {type(source).__name__}. Put an array "
            "in a data frame whose index has the ids."
        )
    with parsed_as("a table", path):
        if is_pandas(source):
            if source.ndim == 1:
                source = source.to_frame(role if source.name is None else source.name)
            named = source.index.dtype.kind not in "iu" or len(source) == source.shape[1]
            square = named and 2 * len({*source.index} & {*source.columns}) > source.shape[1]
            keeps_index = role not in ("edges", "graphs") or matrix or (square and len(source) > 3)
            data, indexes = _pandas_table(source, keeps_index)
        else:
            data = pa.table(source)
        if data.num_columns == 0:
            raise InputError(f"{path} has no columns.")
        table = arrow_table(path, data, notes)
    table.index_columns = indexes
    if is_pandas(source):
        table.categorical = tuple(str(k) for k, kind in source.dtypes.items() if kind == "category")
    return table


def read_table(path: Path, content: bytes, context: Context) -> Table:
    if (table := parquet_table(path, content, context.notes)) is not None:
        return table
    return text_table(path, read_text(path, content, context), context)


def table_from(source: TableSource, context: Context) -> Table:
    """Read a file or a data frame that must have rows."""
    if (table := frame_table(source, context.role, context.notes)) is None:
        table = read_table(path := Path(source), read_bytes(path), context)
    if len(table) == 0:
        raise InputError(f"{table.path} has column names, but no rows.")
    return table
