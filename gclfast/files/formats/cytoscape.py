"""Reads Cytoscape's table of edges, whose only trace of the ends is a name like `A (binds) B`."""

import pyarrow as pa

from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList, numbered
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.tables.table import TEXT


def recognises(file: EdgeFile) -> bool:
    columns = rb"\A(?=[^\n]*\binteraction\b)[^\n]*\bname\b[^\n]*\n[^\n]*\S \([^()\n]+\) \S"
    return not file.options.source_column and file.opening_has(columns)


def read(file: EdgeFile) -> EdgeList:
    table = file.table_with_header()
    position = table.require("shared name" if table.by_name("name") is None else "name", "edges")
    names, relations = table.text(position), table.text(table.require("interaction", "edges"))
    ends = [
        name.partition(f" ({relation}) ")[::2]
        for name, relation in zip(names.to_pylist(), relations.to_pylist(), strict=True)
    ]
    for row in (row for row, pair in enumerate(ends) if not all(pair)):
        raise InputError(
            f"{table.place(row)}: {names[row].as_py()[:60]!r} is not like `source (interaction) "
            "target`. Export the network from Cytoscape as SIF or GraphML."
        )
    table.note(f"edges from Cytoscape's {table.title(position)}")
    ids, places = numbered([pa.array(cells, TEXT) for cells in zip(*ends, strict=True)])
    return EdgeList(ids, places.reshape(2, -1), table, relation_column=table.by_name("interaction"))
