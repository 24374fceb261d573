"""Reads the formats that describe a whole graph: Matrix Market, GML, GraphML, GEXF and Pajek."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from scipy import sparse

from gclfast.data.limits import require_node_count
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList, from_matrix
from gclfast.files.ids import require_distinct
from gclfast.files.options import ReadOptions
from gclfast.files.tables.content import parsed_as
from gclfast.files.tables.delimited import require_cells, require_columns, split_line
from gclfast.files.tables.table import TEXT, Table, as_cell
from gclfast.files.vocabulary import counted, is_word
from gclfast.runtime.memory import require_memory

if TYPE_CHECKING:
    import networkx

_GML_START = re.compile(rb"(?m)^[ \t]*graph\s*\[")
_GRAPHML = "http://graphml.graphdrawing.org/xmlns"
_OPENINGS = {".mtx": "%%MatrixMarket", ".gml": "graph [", ".graphml": "<graphml", ".gexf": "<gexf"}


def _matrix_market(path: Path, text: bytes, choices: ReadOptions, notes: list[str]) -> EdgeList:
    from scipy.io import mminfo, mmread

    banner, _, rest = text.lstrip().partition(b"\n")
    # Some archives write the banner with one percent sign.
    text = b" ".join([b"%%MatrixMarket", *banner.lower().split()[1:]]) + b"\n" + rest
    with parsed_as("Matrix Market", path):
        rows, columns, entries, _, kind, symmetry = mminfo(io.BytesIO(text))
        require_node_count(max(rows, columns), f"{path} declares")
        if entries > len(text):
            raise InputError(
                f"{path} declares {entries:,} entries, but has only {len(text):,} bytes. It was "
                "cut short, or its size line is wrong."
            )
        require_cells(path, 3 * entries)
        if kind == "complex":
            raise InputError(f"{path} holds complex numbers. Save real weights, or a pattern.")
        if re.search(rb"\d,\d", text[text.find(b"\n", text.rfind(b"%")) :]):
            raise InputError(f"{path} holds commas. Matrix Market needs spaces and decimal points.")
        matrix = sparse.coo_array(mmread(io.BytesIO(text)))
    if symmetry != "general" and not choices.bipartite:
        matrix = sparse.tril(matrix)  # The reader has mirrored the one triangle in the file.
    edges = from_matrix(path, matrix, notes, 1, choices.bipartite)
    return edges._replace(values=Table(path, [], [], notes)) if kind == "pattern" else edges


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


def from_networkx(
    path: Path, graph: "networkx.Graph", wanted: str | None, notes: list[str]
) -> EdgeList:
    records = [{**values, "id": node} for node, values in graph.nodes(data=True)]
    nodes = _table(path, records, {"id": "", **graph.graph.get("node_default", {})}, notes)
    position = None if wanted is None else nodes.by_name(wanted)
    position = nodes.names.index("id") if position is None else position
    require_distinct(ids := nodes.ids(position), nodes.place)
    nodes.note(
        f"{counted(len(ids), 'node')}, with ids from the attribute {nodes.names[position]!r}"
    )
    places, edges = {node: index for index, node in enumerate(graph)}, list(graph.edges(data=True))
    pairs = np.array([(places[u], places[v]) for u, v, _ in edges], np.int32).reshape(-1, 2)
    values = _table(path, [edge[2] for edge in edges], graph.graph.get("edge_default", {}), notes)
    return EdgeList(ids, pairs.T, values, attributes=nodes)


def _gml(path: Path, text: str) -> "networkx.Graph":
    import networkx

    def respelled(found: re.Match[str]) -> str:
        """networkx reads 1e-05 as 1 followed by a key, and knows NaN only in capitals."""
        return f"{found[1]}.0{found[2]}" if found[1] else found[0].upper() if found[3] else found[0]

    # It also refuses a repeated edge, unless the file calls itself a multigraph.
    text = re.sub(_GML_START.pattern.decode(), r"\g<0> multigraph 1 ", text, count=1)
    values = r'"[^"]*"|(?<=\s)(?:([-+]?\d+)([eE][-+]?\d+)|(NaN|[-+]?Inf))(?=[\s\]])'
    return networkx.parse_gml(re.sub(values, respelled, text).split("\n"), label=None)


def _graphml(path: Path, text: str) -> "networkx.Graph":
    import networkx

    if _GRAPHML not in text:
        text = text.replace("<graphml", f'<graphml xmlns="{_GRAPHML}"', 1)
    root = ElementTree.fromstring(re.sub(r"(?i)>\s*(true|false)\s*<", r">\1<", text))
    if len(tops := root.findall("{*}graph")) != 1:
        raise InputError(f"{path} holds {len(tops)} graphs. Save one graph in the file.")
    # networkx drops the graph inside a node, unless yEd shows it as an open group.
    for node in tops[0].findall(".//{*}node"):
        node.attrib.pop("yfiles.foldertype", None)
        for inner in node.findall("{*}graph"):
            node.remove(inner)
            tops[0].extend(part for part in inner if not part.tag.endswith("}data"))
    reader = networkx.GraphMLReader(force_multigraph=True)
    return next(reader(string=ElementTree.tostring(root, "unicode")))


def _gexf(path: Path, text: str) -> "networkx.Graph":
    import networkx

    return networkx.read_gexf(io.BytesIO(text.encode()))


def _pajek(path: Path, text: str) -> "networkx.Graph":
    """networkx's own reader needs a line for each vertex, and merges vertices of one label."""
    import networkx

    graph, section = networkx.MultiGraph(), ""
    for number, line in enumerate(text.split("\n"), 1):
        head, *rest = split_line(line, " ") or ["%"]
        if head.startswith("%"):
            continue
        if head.startswith("*"):
            section = head[1:].lower()
            if section == "vertices" and not graph:
                require_node_count(int(rest[0]), f"{path} declares")
                graph.add_nodes_from(range(1, int(rest[0]) + 1))
            elif section in ("partition", "vector", "cluster", "permutation") and graph:
                break  # A project file goes on with data about the network.
            elif section not in ("network", "arcs", "edges", "arcslist", "edgeslist") or (
                section == "network" and graph
            ):
                raise InputError(
                    f"{path}, line {number}: {head[:20]!r} is not read. Save one network, "
                    "with *Edges or *Arcs."
                )
            continue
        count = len(rest) if section.endswith("list") else int(section != "vertices")
        ends = [int(cell) if cell.isdecimal() else 0 for cell in [head, *rest, ""][: 1 + count]]
        if not all(map(graph.has_node, ends)):
            raise InputError(f"{path}, line {number} needs vertices from 1 to {len(graph):,}.")
        if section == "vertices":
            # Attributes follow the label, two coordinates and the shape.
            graph.nodes[ends[0]].update(
                zip(["label", *rest[4::2]], rest[:1] + rest[5::2], strict=False)
            )
        weight = (
            rest[1] if section in ("arcs", "edges") and rest[1:] and not is_word(rest[1]) else 1
        )
        graph.add_edges_from((ends[0], end, {"weight": weight}) for end in ends[1:])
    return graph


_READERS = {
    "GraphML": (rb"(?s)\A\s*(?=<).*<graphml", _graphml),
    "GEXF": (rb"(?s)\A\s*(?=<).*<gexf", _gexf),
    "GML": (_GML_START.pattern, _gml),
    "Pajek": (rb"(?im)^[ \t]*\*vertices[ \t]+\d", _pajek),
}


def read_network(
    path: Path, text: bytes, suffix: str, choices: ReadOptions, notes: list[str]
) -> EdgeList | None:
    """Return None if the text is in none of these formats."""
    start = text[:65536]
    if re.match(rb"(?i)\s*%+\s*MatrixMarket\s", start):
        return _matrix_market(path, text, choices, notes)
    for name, (opening, read) in _READERS.items():
        if not re.search(opening, start):
            continue
        if b"<!ENTITY" in text:
            raise InputError(f"{path} defines XML entities, which are not read. Leave them out.")
        require_memory(40 * len(text), f"Parsing {path} as {name}", "Save the edges as a table.")
        source = re.sub(r"\A\s*<\?xml[^>]*\?>", "", text.decode())
        with parsed_as(name, path), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about ports and untyped keys.
            graph = read(path, source)
        if None in graph or ("None" in graph and not re.search("[\"']None[\"']", source)):
            raise InputError(f"{path} has a node without an id, or an edge without an end.")
        return from_networkx(path, graph, choices.id_column, notes)
    if suffix in _OPENINGS and not choices.edge_format:
        raise InputError(
            f"{path} does not open with {_OPENINGS[suffix]!r}, as a {suffix} file must. If it is a "
            f"plain edge list, pass {option('edge_format', 'list')}."
        )
    if re.match(rb"\s*<\?xml", start):
        raise InputError(f"{path} is XML, but neither GraphML nor GEXF. Export it as one of these.")
    if re.match(rb"(?i)\s*((strict\s+)?(di)?graph\b[^\n{]*\{|dl\s+n\s*=|nodedef>)", start):
        raise InputError(
            f"{path} is in the DOT, UCINET or GDF format. Export it as GraphML or CSV."
        )
    return None
