"""Makes an edge list of a networkx graph, which the user gives or a format has parsed."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.ids import require_distinct
from gclfast.files.tables.content import parsed_as
from gclfast.files.tables.delimited import require_cells, require_columns
from gclfast.files.tables.table import TEXT, Table, as_cell, matches
from gclfast.runtime.memory import require_memory
from gclfast.runtime.wording import counted

if TYPE_CHECKING:
    import networkx


def _table(
    path: Path,
    records: Sequence[Mapping[str, object]],
    defaults: Mapping[str, object],
    notes: list[str],
) -> Table:
    names = list(dict.fromkeys(name for record in (*records, defaults) for name in record))
    require_columns(path, len(names))
    require_cells(path, len(names) * len(records))
    cells = ([as_cell(r.get(name, defaults.get(name, ""))) for r in records] for name in names)
    return Table(path, list(map(str, names)), [pa.array(column, TEXT) for column in cells], notes)


def with_attributes(nodes: Table, pairs: np.ndarray, values: Table, wanted: str | None) -> EdgeList:
    """The ids are the attribute `wanted`, or else `id`. Another one may give the sides."""
    position = None if wanted is None else nodes.by_name(wanted)
    position = nodes.names.index("id") if position is None else position
    require_distinct(ids := nodes.ids(position), nodes.place)
    nodes.note(
        f"{counted(len(ids), 'node')}, with ids from the attribute {nodes.names[position]!r}"
    )
    sides = None
    # igraph marks the sides by a boolean `type`.
    for name, marks in (("bipartite", "0|1|false|true"), ("type", "false|true")):
        cells = nodes.text(nodes.names.index(name)) if name in nodes.names else None
        if cells is not None and pairs.size and matches(cells, f"(?i)^({marks})$").all():
            found = matches(cells, "(?i)1|true").astype(np.int8)
            sides = found if (found[pairs[0]] != found[pairs[1]]).all() else sides
    return EdgeList(ids, pairs, values, attributes=nodes, sides=sides)


def from_networkx(
    path: Path, graph: "networkx.Graph", wanted: str | None, notes: list[str]
) -> EdgeList:
    records = [{**values, "id": node} for node, values in graph.nodes(data=True)]
    nodes = _table(path, records, {"id": "", **graph.graph.get("node_default", {})}, notes)
    places, edges = {node: index for index, node in enumerate(graph)}, list(graph.edges(data=True))
    pairs = np.array([(places[u], places[v]) for u, v, _ in edges], np.int32).reshape(-1, 2)
    values = _table(path, [edge[2] for edge in edges], graph.graph.get("edge_default", {}), notes)
    return with_attributes(nodes, pairs.T, values, wanted)._replace(directed=graph.is_directed())


@contextmanager
def parsing(file: EdgeFile, name: str) -> Iterator[str]:
    """Give a format its text, without an XML declaration, and blame the file for any failure."""
    if b"<!ENTITY" in file.text:
        raise InputError(f"{file.path} defines XML entities, which are not read. Leave them out.")
    subject = f"Parsing {file.path} as {name}"
    require_memory(40 * len(file.text), subject, "Save the edges as a table.")
    with parsed_as(name, file.path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about ports and untyped keys.
        yield re.sub(r"\A\s*<\?xml[^>]*\?>", "", file.text.decode())


def from_parsed(file: EdgeFile, graph: "networkx.Graph", directed: bool) -> EdgeList:
    """`directed` is what the file declares, whatever the class of the parsed graph."""
    # networkx makes the node None, or "None", of an id that is missing.
    if None in graph or ("None" in graph and not re.search(b"[\"']None[\"']", file.text)):
        raise InputError(f"{file.path} has a node without an id, or an edge without an end.")
    edges = from_networkx(file.path, graph, file.options.id_column, file.notes)
    return edges._replace(directed=directed)
