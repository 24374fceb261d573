"""Reads the edge file, in any format."""

import re
from pathlib import Path

import numpy as np
from pyarrow import compute as pc
from scipy import sparse

from gclfast.data.networkx import is_networkx
from gclfast.errors import InputError, option
from gclfast.files import networks
from gclfast.files.edge_list import EdgeList, ask_for_sides, from_matrix, numbered, with_sides
from gclfast.files.ends import end_columns, matrix_in
from gclfast.files.options import ReadOptions, TextFormat
from gclfast.files.tables import delimited
from gclfast.files.tables.arrays import Array, array_table, read_array
from gclfast.files.tables.arrow import parquet_table
from gclfast.files.tables.content import read_bytes
from gclfast.files.tables.context import Context
from gclfast.files.tables.numbers import NotNumeric, Numbers
from gclfast.files.tables.sources import Source, frame_table
from gclfast.files.tables.table import Table
from gclfast.files.tables.text import read_text, text_table
from gclfast.files.vocabulary import are_two_kinds

_LIST_SUFFIXES = {".adjlist": "adjacency-list", ".sif": "sif"}


def _from_table(table: Table, choices: ReadOptions) -> EdgeList:
    if (found := matrix_in(table, choices)) is not None:
        return from_matrix(table.path, found[0], table.notes, found[1], choices.bipartite)
    ends = end_columns(table, choices)
    table.note(f"edges from {table.title(ends[0])} to {table.title(ends[1])}")
    ids, places = numbered([table.ids(position) for position in ends])
    return EdgeList(ids, places.reshape(2, -1), table, ends)


def _from_array(path: Path, array: Array, choices: ReadOptions, notes: list[str]) -> EdgeList:
    matrix, (rows, columns) = array.matrix, array.matrix.shape
    if choices.edge_format == "matrix" or sparse.issparse(matrix) or rows == columns > 4:
        named = array.ids is not None and rows == columns
        names = (array.ids, array.ids) if named else array.first
        return from_matrix(path, matrix, notes, names, choices.bipartite)
    # PyG keeps the edges in two rows.
    return _from_table(
        array_table(path, matrix.T if rows == 2 < columns else matrix, notes), choices
    )


def _from_lists(
    path: Path, text: bytes, context: Context, relations: bool, sure: bool
) -> EdgeList | None:
    """Read lines of a node and its neighbours. In SIF, the `relations` stand between them.

    Unless the format is `sure`, return None for a plain list of edges that only has its suffix.
    """
    delimited.require_short_lines(path, text)
    if (comment := context.form.comment or ("none" if relations else "#%")) != "none":
        text = delimited.without_comments(text, f"[{re.escape(comment)}]".encode(), " ")[0]
    if re.search(rb" \{['}]", text):
        raise InputError(f"{path} has attributes among its neighbours. Save it as an edge list.")
    text, bare = (
        re.sub(rb"(?m)^([^\s:]+):(?=\s)", rb"\1", text),
        re.sub(rb'"[^"]*"', b"", text[:65536]),
    )
    marks = (mark for mark in ("\t" if relations else "\t,;") if mark.encode() in bare)
    cells, widths, lines = delimited.read_rows(
        path, text, context.form.separator or next(marks, " ")
    )
    starts = np.cumsum(widths) - widths
    heads, filled = np.repeat(starts, widths), np.asarray(pc.not_equal(cells, ""))
    place = np.arange(len(cells)) - heads
    linked = relations and pc.any(pc.is_in(cells.filter(place == 1), cells.take(starts))).as_py()
    if not sure and ((widths == 2).all() or linked):
        return None
    targets = filled & (place > relations)
    lacking = ~filled[starts] | (relations & (np.add.reduceat(filled, starts, dtype=int) == 2))
    if lacking.any():
        raise InputError(f"{path}, line {lines[lacking][0]} lacks an end of its edge. Complete it.")
    ids, places = numbered([cells.take(heads[targets]), cells.filter(targets), cells.take(starts)])
    values = Table(path, [], [], context.notes)
    values.note("each line is a node, " + "a relation, " * relations + "and its neighbours")
    return EdgeList(ids, places[: -len(starts)].reshape(2, -1), values)


def _plain_ends(text: bytes) -> bytes:
    """Make cells of networkx's nodes such as `(0, 1)`, and of MovieLens' `1::7::5`."""
    if re.match(rb"\d+::\d+", text):
        return text.replace(b"::", b"\t")
    tuples = re.search(rb"(?m)^\([^()\n,]*, [^()\n]*\)\s\(", text[:4096])
    return re.sub(rb'\([^()\n"]*\)', rb'"\g<0>"', text) if tuples else text


def _plain_weights(text: bytes) -> bytes:
    """Make a column of the `{'weight': 2}` that networkx writes."""
    if not re.match(rb"(#[^\n]*\n)*[^\n{]*[ \t,]\{['}]", text[:65536]):
        return text
    weighted = b"'weight': " in text

    def weight(tail: re.Match[bytes]) -> bytes:
        found = re.search(rb"'weight': (?:np\.\w+\()?([^,})]+)", tail[2])
        return tail[1] + (found[1] if found else b"nan") if weighted else b""

    return re.sub(rb"([ \t,])(\{['}][^\n]*)", weight, text)


def _from_text(path: Path, text: bytes, context: Context, choices: ReadOptions) -> EdgeList:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if (network := networks.read_network(path, text, suffix, choices, context.notes)) is not None:
        return network
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{])', text):
        raise InputError(f"{path} is JSON. Write the edges as a table, one edge in each row.")
    named = None if choices.source_column else _LIST_SUFFIXES.get(suffix)
    text, form = _plain_ends(text), choices.edge_format or named
    if form in _LIST_SUFFIXES.values() and (
        edges := _from_lists(path, text, context, form == "sif", bool(choices.edge_format))
    ):
        return edges
    try:
        table = text_table(path, _plain_weights(text), context)
    except delimited.UnevenRows as error:
        lists = option("edge_format", "adjacency-list")
        hint = f"Only if each line is a node and all its neighbours, pass {lists}."
        raise InputError(f"{error} {hint}") from error
    return _from_table(table, choices)


def _is_bipartite(edges: EdgeList, declared: bool) -> bool:
    """Go by the file's own word, and ask if only the columns' names suggest two kinds of node."""
    names = [edges.values.names[position] for position in edges.ends]
    # Neo4j names an id space for each end, as in `:START_ID(Person)`.
    spaces = {found[1] for name in names if (found := re.search(r"_ID\((\w+)\)$", name))}
    if not (declared or len(spaces) == 2 or are_two_kinds(names)):
        return False
    sides = [np.bincount(ends, minlength=len(edges.ids)) > 0 for ends in edges.pairs]
    # Sides that share no id are apart already, and keep their ids.
    if len(both := edges.ids.filter(sides[0] & sides[1])) and not (declared or len(spaces) == 2):
        raise InputError(
            f"{edges.values.path}: {edges.values.listed(edges.ends)} seem to be two kinds of "
            f"node, but both have the id {both[0].as_py()!r}. {ask_for_sides()}"
        )
    return len(both) > 0


def _from_file(path: Path, context: Context, choices: ReadOptions) -> tuple[EdgeList, bool]:
    """Return the edges, and whether the file says that they are bipartite."""
    content = read_bytes(path)
    if (array := read_array(path, content, context)) is not None:
        return _from_array(path, array, choices, context.notes), False
    if (table := parquet_table(path, content, context.notes)) is not None:
        return _from_table(table, choices), False
    content = read_text(path, content, context)
    declared = re.match(rb"%\s*bip\s", content) is not None  # This is KONECT's first line.
    return _from_text(path, content, context, choices), declared


def read_edges(
    source: Source, form: TextFormat, choices: ReadOptions, notes: list[str]
) -> EdgeList:
    names, declared = (choices.source_column, choices.target_column, choices.weight_column), False
    if is_networkx(source):
        edges = networks.from_networkx(Path("the graph"), source, choices.id_column, notes)
    elif (
        table := frame_table(source, "edges", notes, choices.edge_format == "matrix")
    ) is not None:
        edges = _from_table(table, choices)
    else:
        edges, declared = _from_file(Path(source), Context("edges", form, notes, names), choices)
    path = edges.values.path
    if choices.source_column and not edges.ends:
        flags = f"{option('source_column')} and {option('target_column')}"
        raise InputError(f"{flags} apply only to a table of edges, and {path} is not one.")
    bipartite = _is_bipartite(edges, declared) if choices.bipartite is None else choices.bipartite
    if bipartite and edges.attributes is not None:
        raise InputError(f"Each node in {path} has its own id. Leave out {option('bipartite')}.")
    if (edges := with_sides(edges) if bipartite and not edges.bipartite else edges).bipartite:
        edges.values.note("bipartite, so the ids start with 'source:' or 'target:'")
    return edges


def edge_weights(edges: EdgeList, name: str | None) -> np.ndarray | None:
    """Return the weights in the column with this name. A missing one is NaN."""
    table, flag = edges.values, option("weight_column")
    position = None if name is None else table.require(name, "weight_column")
    if position is not None and position in edges.ends:
        raise InputError(f"{flag}: {table.title(position)} holds an end of each edge.")
    if ignored := [k for k in range(len(table.names)) if k not in (*edges.ends, position)]:
        hint = f" ({flag} makes one the weights)" * (name is None)
        table.note(f"ignored the edges' columns {table.listed(ignored)}{hint}")
    if position is None:
        return None
    try:
        weights = Numbers(table, [position]).column(position)
    except NotNumeric as error:
        raise InputError(f"{error}. Correct it, or choose another {flag}.") from error
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise InputError(
            f"{table.place(row)}: the weight {weights[row]:g} is negative. Weights measure how "
            f"strongly nodes are tied: remove such edges, or leave out {flag}."
        )
    table.note(f"weights from {table.title(position)}")
    return weights
