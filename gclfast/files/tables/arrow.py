"""Makes a table of a Parquet file or of an Arrow table."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.files.tables.content import parsed_as, require_size
from gclfast.files.tables.delimited import require_cells, require_columns
from gclfast.files.tables.table import TEXT, Table
from gclfast.files.vocabulary import is_row_index
from gclfast.runtime.wording import counted


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1")


def parquet_table(path: Path, content: bytes, notes: list[str]) -> Table | None:
    with parsed_as("Parquet", path):
        return _parquet(path, content, notes) if is_parquet(content) else None


def _parquet(path: Path, content: bytes, notes: list[str]) -> Table:
    from pyarrow import parquet

    about = parquet.read_metadata(pa.BufferReader(content))
    require_columns(path, about.num_columns)
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = [group.column(k) for group in groups for k in range(about.num_columns)]
    require_cells(path, sum(chunk.num_values for chunk in chunks) // 2)
    require_size(path, sum(chunk.total_uncompressed_size for chunk in chunks))
    # Text stays in its dictionaries until the size of its repeats is known.
    coded = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    data = parquet.ParquetFile(pa.BufferReader(content), read_dictionary=coded).read()
    data.validate(full=True)
    return arrow_table(path, data, notes)


def arrow_table(path: Path, data: pa.Table, notes: list[str]) -> Table:
    found, size = [], 0
    for name, column in zip(data.column_names, data.columns, strict=True):
        column = column.combine_chunks()
        element = getattr(column.type, "value_type", TEXT)
        is_list = hasattr(column, "value_lengths") and pa.types.is_primitive(element)
        sizes = pc.unique(column.value_lengths()).drop_null() if is_list else []
        if len(sizes) == 1:  # A vector in each row is one column for each of its elements.
            require_columns(path, width := sizes[0].as_py())
            found += [(f"{name}[{k}]", pc.list_element(column, k)) for k in range(width)]
        elif name and is_row_index(name):
            found.insert(0, (name, column))  # pandas stores its index last.
        else:
            found.append((name, column))
    # An index of consecutive numbers is stored as a description, and not as a column.
    for index in (data.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *data.column_names):
            values = index["start"] + index["step"] * np.arange(len(data))
            found.insert(0, (str(index["name"]), pa.array(values)))
    names, columns = map(list, zip(*found, strict=True))
    for position, column in enumerate(columns):
        if pa.types.is_dictionary(column.type):
            lengths = pc.binary_length(column.dictionary.cast(TEXT)).take(column.indices)
            size += pc.sum(lengths).as_py() or 0
            require_size(path, size)
            columns[position] = column.dictionary.cast(TEXT).take(column.indices)
    notes.append(f"{path.name}: {counted(len(data), 'row')} of {counted(len(names), 'column')}")
    described = (data.schema.pandas_metadata or {}).get("columns", ())
    categorical = tuple(c["name"] for c in described if c.get("pandas_type") == "categorical")
    return Table(path, names, columns, notes, categorical=categorical)
