"""Reads the edges, from a file of any format, a data frame or a networkx graph."""

from pathlib import Path

import numpy as np

from gclfast.data.networkx import is_networkx
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList, with_sides
from gclfast.files.ends import both_end_options, needs_sides
from gclfast.files.formats import read_edge_file
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_networkx
from gclfast.files.formats.table import edges_in_table
from gclfast.files.options import ReadOptions, TextFormat
from gclfast.files.tables.context import Context
from gclfast.files.tables.numbers import NotNumeric, NumberParser
from gclfast.files.tables.sources import TableSource, frame_table


def _as_given(
    source: TableSource, form: TextFormat, options: ReadOptions, notes: list[str]
) -> EdgeList:
    if is_networkx(source):
        return from_networkx(Path("the graph"), source, options.id_column, notes)
    if (table := frame_table(source, "edges", notes, options.edge_format == "matrix")) is not None:
        return edges_in_table(table, options)
    expected = options.source_column, options.target_column, options.weight_column
    return read_edge_file(EdgeFile(Path(source), Context("edges", form, notes, expected), options))


def read_edges(
    source: TableSource, form: TextFormat, options: ReadOptions, notes: list[str]
) -> EdgeList:
    edges = _as_given(source, form, options, notes)
    path = edges.values.path
    if options.source_column and not edges.ends:
        raise InputError(
            f"{both_end_options()} apply only to a table of edges, and {path} is not one."
        )
    bipartite = needs_sides(edges) if options.bipartite is None else options.bipartite
    if bipartite and edges.attributes is not None:
        raise InputError(f"Each node in {path} has its own id. Leave out {option('bipartite')}.")
    if bipartite and not edges.bipartite:
        edges = with_sides(edges)
    if edges.bipartite:
        edges.values.note("bipartite, so the ids start with 'source:' or 'target:'")
    return edges


def edge_weights(edges: EdgeList, name: str | None) -> np.ndarray | None:
    """Return the weights in the column with this name. A missing one is NaN."""
    table, flag = edges.values, option("weight_column")
    position = None if name is None else table.require(name, "weight_column")
    if position is not None and position in edges.ends:
        raise InputError(f"{flag}: {table.title(position)} holds an end of each edge.")
    if ignored := [k for k in range(len(table.names)) if k not in (*edges.ends, position)]:
        hint = f" ({flag} makes one the weights)" if name is None else ""
        table.note(f"ignored the edges' columns {table.listed(ignored)}{hint}")
    if position is None:
        return None
    try:
        weights = NumberParser(table, [position]).column(position)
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
