"""Reads the edges, from a file of any format, a data frame or a networkx graph."""

from pathlib import Path

import numpy as np

from gclfast.data.networkx import is_networkx
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList, numbered
from gclfast.files.ends import both_end_options
from gclfast.files.formats import read_edge_file
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_networkx
from gclfast.files.formats.table import edges_in_table
from gclfast.files.ids import as_kind, require_distinct, require_one_notation
from gclfast.files.options import NO_COLUMN, ReadOptions, TextFormat
from gclfast.files.plausibility import require_plausible
from gclfast.files.sides import sided
from gclfast.files.tables.context import Context
from gclfast.files.tables.numbers import NotNumeric, NumberParser
from gclfast.files.tables.sources import TableSource, frame_table
from gclfast.files.tables.table import matches

GIVEN_GRAPH, _SCREENED_ROWS = Path("the graph"), 10_000


def _as_given(
    source: TableSource, form: TextFormat, options: ReadOptions, notes: list[str]
) -> EdgeList:
    if is_networkx(source):
        return from_networkx(GIVEN_GRAPH, source, options.id_column, notes)
    if (table := frame_table(source, "edges", notes, options.edge_format == "matrix")) is not None:
        return edges_in_table(table, options)
    expected = options.source_column, options.target_column, options.weight_column
    return read_edge_file(EdgeFile(Path(source), Context("edges", form, notes, expected), options))


def with_id_kind(edges: EdgeList, kind: str | None) -> EdgeList:
    """Join the ids that are the same number, or ask. A format that lists its nodes is believed."""
    if kind is None and edges.attributes is None:
        require_one_notation(edges.values.path, edges.ids)
    if kind != "numbers":
        return edges
    if edges.attributes is not None:
        require_distinct(ids := as_kind(edges.ids, kind), edges.attributes.place)
        return edges._replace(ids=ids)
    ids, places = numbered([as_kind(edges.ids, kind)])
    return edges._replace(ids=ids, pairs=places[edges.pairs])


def read_edges(
    source: TableSource,
    form: TextFormat,
    options: ReadOptions,
    notes: list[str],
    model: Schema | None = None,
) -> EdgeList:
    edges = with_id_kind(_as_given(source, form, options, notes), options.id_kind)
    if options.source_column and not edges.ends:
        raise InputError(
            f"{both_end_options()} apply only to a table of edges, and {edges.values.path} is not "
            "one."
        )
    if model is None:  # A few new edges may have any shape.
        require_plausible(edges)
    return sided(edges, options.bipartite, may_be_sided=model is None or model.two_sided)


def _usual_weights(edges: EdgeList) -> int | None:
    """Return the format's column of weights, or else one named `weight`, if it holds numbers."""
    table = edges.values
    position = table.by_name("weight") if edges.weights_column is None else edges.weights_column
    if position is None or position in edges.ends:
        return None
    cells = table.text(position)[:_SCREENED_ROWS]
    return position if 2 * matches(cells, r"\d").sum() > matches(cells, ".").sum() else None


def edge_weights(edges: EdgeList, name: str | None) -> tuple[np.ndarray | None, int | None]:
    """Return the weights, with NaN for a missing one, and their column."""
    table, flag = edges.values, option("weight_column")
    if name is None:
        position = _usual_weights(edges)
    else:
        position = None if name == NO_COLUMN else table.require(name, "weight_column")
    if position is not None and position in edges.ends:
        raise InputError(f"{flag}: {table.title(position)} holds an end of each edge.")
    if ignored := [k for k in range(len(table.names)) if k not in (*edges.ends, position)]:
        hint = f" ({flag} makes one the weights)" if position is None else ""
        table.note(f"ignored the edges' columns {table.listed(ignored)}{hint}")
    if position is None:
        return None, None
    try:
        weights = NumberParser(table, [position]).quantities(position)
    except NotNumeric as error:
        remedy = f"Correct it, or pass another {flag}, which may be {NO_COLUMN}."
        raise InputError(f"{error}. {remedy}") from error
    if name is None and (weights == 1).all():
        return None, position
    table.note(f"weights from {table.title(position)}")
    return weights, position
