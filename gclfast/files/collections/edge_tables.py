"""Reads a collection from a table of edges and one of nodes, as one graph with a graph column.

A node is known by its graph and its own id, so each graph may number its nodes from 0.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.collection import Collection, offsets_of
from gclfast.data.edges import Edges
from gclfast.data.kinds.categories import Categories, category_numbers
from gclfast.data.kinds.numbers import Numbers
from gclfast.data.node_table import NodeTable
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files.collections.labels import GraphRows, graph_columns
from gclfast.files.edge_list import EdgeList, numbered
from gclfast.files.ends import end_columns
from gclfast.files.features import FeatureRows, feature_rows
from gclfast.files.ids import WITHIN, as_kind, doubts_about, require_one_notation, require_overlap
from gclfast.files.join import joined
from gclfast.files.labels import LabelSource, row_labels
from gclfast.files.options import ReadOptions
from gclfast.files.splits import SplitSource
from gclfast.files.tables.table import TEXT, Table, positions_in
from gclfast.files.vocabulary import GRAPH_NAMES, end_positions, first_named, id_position
from gclfast.runtime.wording import counted

_FEW_VALUES = 30


class EdgeTable(NamedTuple):
    table: Table
    graph: int
    ends: tuple[int, int]

    @classmethod
    def of(cls, table: Table, choices: ReadOptions) -> "EdgeTable":
        graph = table.require(choices.graph_column or "", "graph_column")
        if len(table.names) < 3:
            raise InputError(
                f"{table.path} has {counted(len(table.names), 'column')}, but an edge needs three: "
                "its graph and its two ends."
            )
        taken = {graph}
        if table.named:
            label = table.find(choices.label_column) if choices.label_column else None
            others = {label, table.by_name(choices.split_column or "split")}
            # The labels of another table may be named or placed like an end, as `target` is.
            taken |= {
                k for k in others.difference(end_positions(table.names) or ()) if k is not None
            }
        ends = end_columns(table, choices, taken if len(table.names) - len(taken) > 1 else {graph})
        if graph in ends:
            raise InputError(f"{option('graph_column')}: {table.title(graph)} holds an end.")
        table.note(
            f"graphs from {table.title(graph)}, and edges from {table.title(ends[0])} to "
            f"{table.title(ends[1])}"
        )
        return cls(table, graph, ends)

    @property
    def rows(self) -> GraphRows:
        return GraphRows(self.table, self.table.ids(self.graph), self.graph)


class NodeRows(NamedTuple):
    table: Table
    graphs: pa.Array  # Each row has a graph and an id.
    ids: pa.Array
    keys: set[int]  # These columns hold them.

    @classmethod
    def of(cls, table: Table, edges: EdgeTable, choices: ReadOptions) -> "NodeRows":
        first = int(table.starts_with_row_numbers() and len(table.names) > 2)
        graph: int | None = 0
        if table.named:
            graph = table.by_name(edges.table.names[edges.graph]) if edges.table.named else None
            graph = first_named(table.names, GRAPH_NAMES) if graph is None else graph
        free = [k for k in range(first, len(table.names)) if k != graph]
        if choices.id_column is not None:
            position = table.require(choices.id_column, "id_column")
        elif free:
            position = free[id_position([table.names[k] for k in free]) or 0]
        if not free or position == graph:
            raise InputError(
                f"{table.path} needs a column of graphs and another of nodes. Check "
                f"{option('id_column')}, which names the nodes."
            )
        ids, known = table.ids(position), edges.table.ids(edges.graph)
        table.note(f"nodes from {table.title(position)}")
        if graph is None:
            return cls(table, _owners(table, ids, edges), ids, {position})
        require_overlap(f"{table.path}: {table.title(graph)}", table.ids(graph), known, "graph")
        return cls(table, table.ids(graph), ids, {graph, position})


def _owners(table: Table, ids: pa.Array, edges: EdgeTable) -> pa.Array:
    """Find each node's graph in the edges, which is possible if no two graphs share an id."""
    ends = pa.concat_arrays([edges.table.ids(k) for k in edges.ends])
    graphs = pa.concat_arrays([edges.table.ids(edges.graph)] * 2)
    places, name = positions_in(ids, ends), edges.table.names[edges.graph]
    remedy = f"Add the column {name if edges.table.named else 'graph'!r} to {table.path}."
    if len(shared := ends.filter(pc.not_equal(graphs, graphs.take(positions_in(ends, ends))))):
        raise InputError(f"Several graphs have a node {shared[0].as_py()!r}. {remedy}")
    if (places < 0).any():
        row = int(places.argmin())
        raise InputError(
            f"{table.place(row)}: no edge says which graph has the node {ids[row].as_py()!r}. "
            f"{remedy}"
        )
    return graphs.take(places)


def _within(graphs: pa.Array, ids: pa.Array, choices: ReadOptions) -> pa.Array:
    own = as_kind(ids, choices.id_kind)
    return pc.binary_join_element_wise(graphs, own, pa.scalar(WITHIN, TEXT))


def _node_features(
    nodes: NodeRows,
    labels: LabelSource | None,
    splits: list[SplitSource],
    choices: ReadOptions,
    model: Schema | None,
) -> FeatureRows:
    table, taken = nodes.table, graph_columns(nodes.table, nodes.graphs, labels, choices)
    if not choices.keep_label_copies:
        taken |= {split.position for split in splits if split.table is table}
    for position in taken - nodes.keys:
        table.note(f"{table.title(position)} describes whole graphs, not nodes")
    model = model if model is not None and model.names else None
    known = None if model else row_labels(labels, nodes.graphs, choices)
    ids = _within(nodes.graphs, nodes.ids, choices)
    return feature_rows(table, ids, nodes.keys, taken, choices, model, known)


def _with_table(
    collection: Collection, table: NodeTable, source: Table, model: Schema | None
) -> Collection:
    """Keep the columns, and show those of categories and of numbers as matrices."""
    if model is not None and model.names:
        coded = [column for column in table.columns if column.name in model.categorical]
        numeric = [column for column in table.columns if column.words is None]
    else:
        found = [*zip(table.columns, table.kinds, strict=True)]
        coded = [column for column, kind in found if isinstance(kind, Categories)]
        numeric = [column for column, kind in found if isinstance(kind, Numbers)]
        for column in numeric:
            if not (column.values % 1).any() and len(np.unique(column.values)) <= _FEW_VALUES:
                title = source.title(column.position)
                source.note(
                    f"if {title} holds kinds of node, pass {column.named_in('categorical')}"
                )
    return replace(
        collection,
        table=table,
        node_labels=np.stack([*map(category_numbers, coded)], 1) if coded else None,
        node_attributes=np.stack([column.values for column in numeric], 1) if numeric else None,
        feature_names=tuple(column.name for column in (*coded, *numeric)) or None,
    )


def collection_of(
    edges: EdgeTable,
    nodes: NodeRows | None,
    labels: LabelSource | None,
    splits: list[SplitSource],
    choices: ReadOptions,
    model: Schema | None,
) -> Collection:
    """The columns of the `labels` and the `splits` are no features."""
    table, graphs, _ = edges.rows
    used = {edges.graph, *edges.ends} | graph_columns(table, graphs, labels, choices)
    used |= {split.position for split in splits if split.table is table}
    if ignored := [k for k in range(len(table.names)) if k not in used]:
        table.note(f"ignored the edges' columns {table.listed(ignored)}")
    ends = [table.ids(position) for position in edges.ends]
    own = pa.concat_arrays([*ends, *([] if nodes is None else [nodes.ids])]).unique()
    if choices.id_kind is None:
        require_one_notation(table.path, own)
    ids, places = numbered([_within(graphs, cells, choices) for cells in ends])
    given = EdgeList(ids, places.reshape(2, -1), table)
    rows = None if nodes is None else _node_features(nodes, labels, splits, choices, model)
    # Ids that are written differently in the two tables would otherwise double the nodes.
    if nodes and rows and (lacking := positions_in(ids, rows.ids)[given.pairs] < 0).any():
        row = int(lacking.any(0).argmax())
        raise InputError(
            f"{table.place(row)} names the node {ends[lacking[:, row].argmax()][row].as_py()!r} of "
            f"graph {graphs[row].as_py()!r}, which has no row in {nodes.table.path}. Give each "
            f"node a row, whose other cells may be empty, or check {option('id_column')}."
        )
    whole = joined(given, Edges(len(ids), given.pairs, adds_repeats=False), rows)
    owners = pc.list_element(pc.split_pattern(pa.array(whole.ids, TEXT), WITHIN, max_splits=1), 0)
    names, sizes = pc.value_counts(owners).flatten()
    table.notes.extend([counted(len(names), "graph"), *doubts_about(names), *doubts_about(own)])
    graph_ids = np.array(names.to_pylist(), dtype=object)
    collection = Collection(whole.adjacency, offsets_of(np.asarray(sizes)), ids=graph_ids)
    if nodes is None or whole.table is None:
        return collection
    return _with_table(
        collection, whole.table.take(np.arange(whole.node_count)), nodes.table, model
    )
