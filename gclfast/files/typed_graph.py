"""Joins the edges between several types of node with the tables that describe each type."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.edges import Edges
from gclfast.data.graph import Graph
from gclfast.data.limits import require_node_count
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.features import FeatureRows
from gclfast.files.ids import on_side
from gclfast.files.join import describe_edges, describe_gaps
from gclfast.files.labels import LabelSource, with_labels
from gclfast.files.nodes import NodeFiles, joined_tables
from gclfast.files.options import FEATURE_OPTIONS, NO_COLUMN, ReadOptions, TextFormat
from gclfast.files.tables.context import Context
from gclfast.files.tables.sources import TableSource, table_from
from gclfast.files.tables.table import Table, positions_in
from gclfast.files.types import described_type
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import Json
from gclfast.runtime.wording import listed

_COLUMN_OPTIONS = ("name_column", "label_column", "split_column")


class _Type(NamedTuple):
    """What the tables say about the nodes of one type, whose ids here lack its name."""

    ids: pa.Array
    files: NodeFiles
    rows: FeatureRows | None
    labels: LabelSource | None


def _by_type(
    sources: Sequence[TableSource], context: Context, ids: dict[str, pa.Array], wanted: str | None
) -> dict[str, Table]:
    """Return one table for each type that has any, with the ids first and named after it."""
    found: dict[str, list[Table]] = {}
    for source in sources:
        table = table_from(source, context)
        name, position = described_type(table, ids, wanted)
        table.note(f"it describes the type {name!r}")
        if table.names[position] != name:
            table.note(f"{table.title(position)} is called {name!r} from here on")
        own = table.ids(position)
        if pc.all(pc.starts_with(own, f"{name}:")).as_py():
            own = pc.utf8_slice_codeunits(own, len(name) + 1)
        found.setdefault(name, []).append(table.with_ids_first(position, name, own))
    return {name: joined_tables(tables) for name, tables in found.items()}


def _own_choices(choices: ReadOptions, name: str, tables: list[Table]) -> ReadOptions:
    """An option that names a column applies to the types that have it."""

    def has(column: str | None) -> bool:
        return column in (None, NO_COLUMN) or any(z.find(column or "") is not None for z in tables)

    own: Json = {k: tuple(filter(has, getattr(choices, k))) for k in FEATURE_OPTIONS}
    own |= {k: None for k in _COLUMN_OPTIONS if not has(getattr(choices, k))}
    return replace(choices, id_column=name, **own)


def _require_columns(given: ReadOptions, tables: list[Table]) -> None:
    wanted = [(k, column) for k in FEATURE_OPTIONS for column in getattr(given, k)]
    for keyword, column in wanted + [(k, getattr(given, k)) for k in _COLUMN_OPTIONS]:
        if column not in (None, NO_COLUMN) and all(z.find(column) is None for z in tables):
            names = listed([*dict.fromkeys(name for z in tables for name in z.names)], 12)
            offer = f"They have {names}." if names else "Leave it out."
            raise InputError(
                f"{option(keyword)}: no table of nodes has a column {column!r}. {offer}"
            )


def _read_type(
    edges: EdgeList,
    features: Table | None,
    labels: Table | None,
    choices: ReadOptions,
    model: Schema | None,
) -> _Type:
    files = NodeFiles(edges, choices, model)
    source = None if labels is None else files.labels(labels, TextFormat())
    rows = None if features is None else files.features(features, TextFormat(), source)
    ids = edges.ids if rows is None else pa.concat_arrays([edges.ids, rows.ids]).unique()
    return _Type(ids, files, rows, source or files.label_source)


def typed_graph(
    edge_list: EdgeList,
    edges: Edges,
    ids: dict[str, pa.Array],
    sources: Mapping[str, Sequence[TableSource]],
    forms: Mapping[str, TextFormat],
    given: ReadOptions,
    model: Schema | None,
) -> Graph:
    """The ids of `edge_list` start with their type. `ids` has those of each type without it."""
    notes, choices = edge_list.values.notes, given.with_remembered(model.read_with if model else {})
    for name in ("bipartite", "row_ids", "type_column"):
        if getattr(given, name) is not None:
            raise InputError(f"The tables' headers give the types. Leave out {option(name)}.")
    expected, every = [*ids, *choices.named_columns()], pa.concat_arrays([*ids.values()])
    features, labels = (
        _by_type(
            sources[role],
            Context(role, forms[role], notes, expected, every),
            ids,
            choices.id_column,
        )
        for role in ("features", "labels")
    )
    _require_columns(given, [*features.values(), *labels.values()])
    types, schemas = {}, {} if model is None else {each.of_type: each for each in model.tables}
    for name, own in ids.items():
        tables = features.get(name), labels.get(name)
        options = _own_choices(choices, name, [z for z in tables if z is not None])
        if labels and name not in labels:
            options = replace(options, label_column=None)
        nodes = EdgeList(own, edge_list.pairs[:, :0], Table(edge_list.values.path, [], [], notes))
        schema = None if model is None else schemas.get(name, Schema(()))
        types[name] = _read_type(nodes, *tables, options, schema)
    return _joined(edge_list, edges, types, choices, None if model is None else model.typed_ids)


def _joined(
    given: EdgeList,
    edges: Edges,
    types: dict[str, _Type],
    choices: ReadOptions,
    as_trained: bool | None,
) -> Graph:
    notes, plain = given.values.notes, pa.concat_arrays([each.ids for each in types.values()])
    require_node_count(len(plain), f"{given.values.path} and the features name")
    prefixed = as_trained or len(plain.unique()) < len(plain)
    if prefixed and as_trained is False:
        warn_caller(
            "Two types now share an id, so each id is written type:id, unlike in the training run."
        )
    full = pa.concat_arrays([on_side(name, each.ids) for name, each in types.items()])
    order = np.asarray(pc.sort_indices(full if prefixed else plain))
    ids, full = (full if prefixed else plain).take(order), full.take(order)
    sizes = {name: len(each.ids) for name, each in types.items()}
    codes = np.arange(len(types), dtype=np.int32).repeat([*sizes.values()])[order]
    edges = replace(edges, node_count=len(ids), ends=positions_in(given.ids, full)[given.pairs])
    describe_edges(edges, ids, notes)
    notes.append("types: " + ", ".join(f"{name} ({size:,})" for name, size in sizes.items()))
    if prefixed:
        notes.append("some ids are those of two types, so each id starts with its type")
    graph = Graph(edges, ids=np.array(ids.to_pylist(), object), types=codes, type_names=(*types,))
    tables, schemas, names = {}, [], np.full(len(ids), "", object)
    for code, (name, each) in enumerate(types.items()):
        if each.rows is not None and each.rows.table is not None:
            rows = positions_in(full, on_side(name, each.rows.ids))
            tables[name] = each.rows.table.for_nodes(rows)
            describe_gaps(
                each.rows.table.for_nodes(rows[codes == code]), ids.filter(codes == code), notes
            )
            schemas.append(replace(each.rows.schema, of_type=name))
        if (found := each.files.cells("name", plain.take(order).filter(codes == code))) is not None:
            names[codes == code] = found
    labelled = {name: each for name, each in types.items() if each.labels is not None}
    if len(labelled) > 1:
        raise InputError(f"The types {listed([*labelled])} all have labels. Give those of one.")
    for name, each in labelled.items():
        assert each.labels is not None
        source, split = each.labels._replace(ids=on_side(name, each.labels.ids)), each.files.split
        split = split and split._replace(ids=on_side(name, split.ids))
        graph = with_labels(graph, source, split, full, choices.label_kind)
    kept = {k: v for k, v in choices.remembered("graph").items() if v is not None}
    schema = Schema((), read_with=kept, tables=tuple(schemas), typed_ids=prefixed)
    sides = None
    if len(types) == 2 and len(sources := np.unique(codes[edges.ends[0]])) == 1:
        is_target = (codes != sources[0]).astype(np.int8)
        sides = is_target if is_target[edges.ends[1]].all() else None
    named = names if any(names) else None
    return replace(graph, tables=tables, schema=schema, names=named, sides=sides)
