"""Reads a table of edges in a Parquet file."""

from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.table import edges_in_table
from gclfast.files.tables.arrow import is_parquet, parquet_table


def recognises(file: EdgeFile) -> bool:
    return is_parquet(file.content)


def read(file: EdgeFile) -> EdgeList:
    table = parquet_table(file.path, file.content, file.notes)
    assert table is not None
    return edges_in_table(table, file.options)
