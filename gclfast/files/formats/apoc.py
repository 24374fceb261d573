"""Reads the CSV of Neo4j's APOC, which has rows of nodes and then rows of relationships."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import with_attributes
from gclfast.files.tables.table import Table, matches, positions_in


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb'\A"?_id\b[^\n]*\b_start\b[^\n]*\b_end\b')


def _part(table: Table, rows: np.ndarray, positions: range) -> Table:
    names, columns = ([parts[k] for k in positions] for parts in (table.names, table.columns))
    return replace(table, names=names, columns=columns).take(np.flatnonzero(rows))


def read(file: EdgeFile) -> EdgeList:
    table = file.table_with_header()
    start, is_node = table.names.index("_start"), matches(table.text(0), ".")
    nodes, values = (
        _part(table, is_node, range(start)),
        _part(table, ~is_node, range(start, len(table.names))),
    )
    nodes.names = ["id", *("id property" if name == "id" else name for name in nodes.names[1:])]
    pairs = positions_in(pa.concat_arrays([values.ids(0), values.ids(1)]), nodes.ids(0)).reshape(
        2, -1
    )
    if (pairs < 0).any():
        row = int(pairs.min(0).argmin())
        raise InputError(f"{values.place(row)} names a node that has no row. Export the nodes too.")
    edges = with_attributes(nodes, pairs, values, file.options.id_column)
    return edges._replace(ends=(0, 1), directed=True, relation_column=values.by_name("_type"))
