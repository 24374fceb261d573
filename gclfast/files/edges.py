"""Reads the edges, from files of any format, data frames or a networkx graph."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gclfast.data.edges import Edges
from gclfast.data.kinds.dates import days_of
from gclfast.data.networkx import is_networkx
from gclfast.data.relations import are_directed
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList, numbered
from gclfast.files.ends import both_end_options
from gclfast.files.formats import read_edge_file
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_networkx
from gclfast.files.formats.table import edges_in_table
from gclfast.files.ids import as_kind, require_distinct, require_one_notation
from gclfast.files.options import NO_COLUMN, ReadOptions, TextFormat
from gclfast.files.plausibility import require_plausible, require_structure
from gclfast.files.tables.context import Context
from gclfast.files.tables.numbers import NotNumeric, NumberParser
from gclfast.files.tables.sources import TableSource, frame_table
from gclfast.files.tables.table import Table, categories, matches
from gclfast.files.types import end_names
from gclfast.files.vocabulary import have_direction
from gclfast.runtime.wording import listed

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


def _read_one(
    source: TableSource, form: TextFormat, options: ReadOptions, notes: list[str], training: bool
) -> EdgeList:
    edges = with_id_kind(_as_given(source, form, options, notes), options.id_kind)
    if options.source_column and not edges.ends:
        raise InputError(
            f"{both_end_options()} apply only to a table of edges, and {edges.values.path} is not "
            "one."
        )
    if training:  # A few new edges may have any shape.
        require_plausible(edges)
    if (wanted := options.relation_column) is not None:
        position = None if wanted == NO_COLUMN else edges.values.find(wanted)
        edges = edges._replace(relation_column=position)
    if edges.directed is None and (names := end_names(edges)):
        # Gephi writes the direction into each row.
        kinds = edges.values.text(k) if (k := edges.values.by_name("Type")) is not None else None
        if kinds is not None and matches(kinds, "^(Und|D)irected$").all():
            return edges._replace(directed=bool(matches(kinds, "^D").any()))
        return edges._replace(directed=have_direction(names) or None)
    return edges


def read_edges(
    sources: Sequence[TableSource],
    form: TextFormat,
    options: ReadOptions,
    notes: list[str],
    training: bool,
) -> list[EdgeList]:
    """Among several tables, the names of the ends apply to those that have them."""
    if len(sources) == 1:
        return [_read_one(sources[0], form, options, notes, training)]
    unnamed, lists = replace(options, source_column=None, target_column=None), []
    for source in sources:
        edges = None
        with suppress(InputError):
            edges = (
                _read_one(source, form, options, notes, training) if options != unnamed else None
            )
        lists.append(edges := edges or _read_one(source, form, unnamed, notes, training))
        if not edges.ends or edges.attributes is not None:
            raise InputError(
                f"Several files of edges must all be tables, and {edges.values.path} is none. "
                "Save it as a table, or pass it alone."
            )
    if options.source_column and all(z.is_inferred for z in lists):
        _read_one(sources[0], form, options, notes, training)  # This says what is wrong.
    return lists


def _usual_weights(edges: EdgeList) -> int | None:
    """Return the format's column of weights, or else one named `weight`, if it holds numbers."""
    table = edges.values
    position = table.by_name("weight") if edges.weights_column is None else edges.weights_column
    if position is None or position in edges.ends:
        return None
    cells = table.text(position)
    cells = cells.filter(matches(cells, "."))[:_SCREENED_ROWS]
    return position if 2 * matches(cells, r"\d").sum() > matches(cells, ".").sum() else None


def edge_weights(
    edges: EdgeList, name: str | None, time: str | None = None
) -> tuple[np.ndarray | None, int | None]:
    """Return the weights, with NaN for a missing one, and their column."""
    table, flag = edges.values, option("weight_column")
    if name is None:
        position = _usual_weights(edges)
    else:
        position = None if name == NO_COLUMN else table.require(name, "weight_column")
    if position is not None and position in edges.ends:
        raise InputError(f"{flag}: {table.title(position)} holds an end of each edge.")
    used = *edges.ends, position, edges.relation_column, time and table.find(time)
    if ignored := [k for k in range(len(table.names)) if k not in used]:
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


def _times(table: Table, name: str | None, training: bool) -> np.ndarray | None:
    """Return the numbers or the dates of a column. New edges need not have them."""
    if name is None or (not training and table.find(name) is None):
        return None
    position = table.require(name, "time_column")
    table.note(f"times from {table.title(position)}")
    try:
        return NumberParser(table, [position]).column(position)
    except NotNumeric:
        return days_of(table.words(position))


def raw_edges(given: EdgeList, choices: ReadOptions, training: bool) -> Edges:
    table, assumed = given.values, choices.weight_column is None
    if choices.relation_column not in (None, NO_COLUMN) and given.relation_column is None:
        table.require(choices.relation_column or "", "relation_column")
    weights, position = edge_weights(given, choices.weight_column, choices.time_column)
    if training and weights is None and assumed:
        require_structure(given)
    if training and weights is not None and len(weights) and not (np.abs(weights) > 0).any():
        raise InputError(
            f"{table.path}: no edge has a weight above 0. Check {option('weight_column')}."
        )
    used = (*given.ends, position)
    edges = Edges(
        len(given.ids),
        given.pairs,
        weights if given.pairs.size else None,
        given.directed if choices.directed is None else choices.directed,
        {name: table.columns[k] for k, name in enumerate(table.names) if k not in used},
        directed_rows=given.directed_rows,
        times=_times(table, choices.time_column, training),
        # Whoever passes a networkx graph knows that its weights count.
        weights_assumed=assumed and table.path != GIVEN_GRAPH,
    )
    if given.relation_column is None:
        return edges
    if given.relation_column in given.ends:
        raise InputError(f"{option('relation_column')} names a column that holds an end.")
    names, codes, _ = categories(table.text(given.relation_column))
    if names:
        table.note(f"the relations {listed(names)}, from {table.title(given.relation_column)}")
    if edges.directed is None and not are_directed(edges):
        table.note(f"if the order of the two ends matters, pass {option('directed')}")
    return replace(edges, relations=codes + 1, relation_names=("", *names))
