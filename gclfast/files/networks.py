"""The formats that describe a whole graph: Matrix Market, GML and GraphML."""

import io
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from gclfast.data.limits import require_node_count
from gclfast.errors import InputError
from gclfast.files.content import parsed_as
from gclfast.files.ids import numbered_ids, require_distinct
from gclfast.files.table import Table
from gclfast.files.vocabulary import counted

_GML_START = re.compile(rb"(?m)^[ \t]*graph\s*\[")
_GRAPHML_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"


class Network(NamedTuple):
    ids: Any
    pairs: np.ndarray
    edge_attributes: Table
    node_attributes: Table | None = None
    first_id: int | None = None


def _matrix_market(path: Path, text: bytes, notes: list[str]) -> Network:
    from scipy.io import mminfo, mmread

    banner, _, rest = text.lstrip().partition(b"\n")
    # Some archives write the banner with one percent sign.
    text = b" ".join([b"%%MatrixMarket", *banner.lower().split()[1:]]) + b"\n" + rest
    with parsed_as("Matrix Market", path):
        rows, columns, entries, _, kind, symmetry = mminfo(io.BytesIO(text))
        require_node_count(max(rows, columns), f"{path} declares")
        if rows != columns:
            raise InputError(
                f"{path} holds a {rows:,} x {columns:,} matrix, but an adjacency matrix is square. "
                "For a bipartite graph, write an edge list whose two sides have different ids."
            )
        if entries > len(text):
            raise InputError(
                f"{path} declares {entries:,} entries, but has only {len(text):,} bytes. It was "
                "cut short, or its size line is wrong."
            )
        if kind == "complex":
            raise InputError(f"{path} holds complex numbers. Save real weights, or a pattern.")
        if re.search(rb"\d,\d", text[text.find(b"\n", text.rfind(b"%")) :]):
            raise InputError(f"{path} holds commas. Matrix Market needs spaces and decimal points.")
        matrix = sparse.coo_array(mmread(io.BytesIO(text)))
    # The reader mirrors the one triangle that a symmetric file stores.
    filled = (matrix.data != 0) & ((symmetry == "general") | (matrix.row >= matrix.col))
    pairs = np.stack([matrix.row, matrix.col])[:, filled]
    values = [] if kind == "pattern" else [pa.chunked_array([matrix.data[filled]])]
    notes.append(f"{path.name}: Matrix Market ({kind}, {symmetry}), with the ids 1 to {rows:,}")
    attributes = Table(path, ["weight"] * len(values), values)
    return Network(numbered_ids(1, rows), pairs, attributes, first_id=1)


def _attribute_table(path: Path, records: list[dict[str, Any]], defaults: dict[str, Any]) -> Table:
    names = list(dict.fromkeys(name for record in (*records, defaults) for name in record))
    columns = [
        pa.chunked_array(
            [[str(record.get(name, defaults.get(name, ""))) for record in records]], pa.string()
        )
        for name in names
    ]
    return Table(path, names, columns)


def _from_networkx(path: Path, graph: Any, id_column: str | None, notes: list[str]) -> Network:
    records = [{**values, "id": node} for node, values in graph.nodes(data=True)]
    nodes = _attribute_table(path, records, {"id": "", **graph.graph.get("node_default", {})})
    position = None if id_column is None else nodes.by_name(id_column)
    position = nodes.names.index("id") if position is None else position
    ids = nodes.ids(position).combine_chunks()
    require_distinct(ids, nodes.place)
    notes.append(
        f"{path.name}: {counted(len(ids), 'node')}, with ids from the attribute "
        f"{nodes.names[position]!r}"
    )
    positions = {node: index for index, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    pairs = np.array([(positions[u], positions[v]) for u, v, _ in edges], np.int32).reshape(-1, 2)
    defaults = graph.graph.get("edge_default", {})
    return Network(ids, pairs.T, _attribute_table(path, [e[2] for e in edges], defaults), nodes)


def _gml(path: Path, text: bytes) -> Any:
    import networkx

    # networkx refuses a repeated edge unless the file calls itself a multigraph.
    text = _GML_START.sub(rb"\g<0> multigraph 1 ", text, count=1)
    # It also reads 1e-05 as the integer 1, followed by a key.
    text = re.sub(rb'"[^"]*"|(?<=\s)([-+]?\d+)([eE][-+]?\d+)(?=[\s\]])', _with_point, text)
    with parsed_as("GML", path):
        return networkx.parse_gml(text.decode().split("\n"), label=None)


def _with_point(match: re.Match[bytes]) -> bytes:
    return match[0] if match[1] is None else match[1] + b".0" + match[2]


def _graphml(path: Path, text: bytes) -> Any:
    import networkx

    if b"<!ENTITY" in text:
        raise InputError(
            f"{path} defines XML entities, which are not read. Export it without them."
        )
    source = re.sub(r"^\s*<\?xml[^>]*\?>", "", text.decode())
    if _GRAPHML_NAMESPACE not in source:
        source = source.replace("<graphml", f'<graphml xmlns="{_GRAPHML_NAMESPACE}"', 1)
    with parsed_as("GraphML", path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About ports and untyped keys, which do not matter here.
        graphs = list(networkx.GraphMLReader(force_multigraph=True)(string=source))
    if len(graphs) != 1:
        raise InputError(f"{path} holds {len(graphs)} graphs. Save one graph in the file.")
    if "None" in graphs[0] and not re.search("[\"']None[\"']", source):
        raise InputError(f"{path} has a node without an id, or an edge without an end. Correct it.")
    return graphs[0]


def read_network(
    path: Path, text: bytes, id_column: str | None, notes: list[str]
) -> Network | None:
    """None if the text is in none of these formats."""
    start = text[:65536]
    if re.match(rb"(?i)\s*%+\s*MatrixMarket\s", start):
        return _matrix_market(path, text, notes)
    if re.match(rb"\s*<", start) and b"<graphml" in start:
        return _from_networkx(path, _graphml(path, text), id_column, notes)
    if _GML_START.search(start):
        return _from_networkx(path, _gml(path, text), id_column, notes)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    openings = {".mtx": "%%MatrixMarket", ".gml": "graph [", ".graphml": "<graphml"}
    if suffix in openings:
        raise InputError(
            f"{path} does not open with {openings[suffix]!r}, as a {suffix} file must. If it is a "
            "plain edge list, rename it to .txt."
        )
    if re.match(rb"\s*<\?xml", start):
        raise InputError(f"{path} is XML, but not GraphML. Export it as GraphML, GML or CSV.")
    return None
