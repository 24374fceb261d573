"""Joins a table of many graphs' edges with a table of their nodes.

A node is known by its graph and its own id, so each graph may number its nodes from 0.
"""

import hashlib
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, offsets_of
from gclfast.data.columns import Column, require_usable
from gclfast.data.limits import require_node_count
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files import features
from gclfast.files.edge_list import numbered
from gclfast.files.ends import end_columns
from gclfast.files.ids import distinct_rows, doubts_about, require_overlap
from gclfast.files.label_copies import RowLabels
from gclfast.files.options import ReadOptions
from gclfast.files.tables.table import TEXT, Table, positions_in
from gclfast.files.vocabulary import (
    GRAPH_NAMES,
    category_key,
    counted,
    end_positions,
    first_named,
    id_position,
    is_word,
)

_MISSING_CATEGORY, _FEW_VALUES = -(2**47), 30


class Edges(NamedTuple):
    table: Table
    graph: int
    ends: tuple[int, int]

    @classmethod
    def of(cls, table: Table, graph: int, choices: ReadOptions) -> "Edges":
        if len(table.names) < 3:
            raise InputError(
                f"{table.path} has {counted(len(table.names), 'column')}, but an edge needs three: "
                "its graph and its two ends."
            )
        if choices.source_column or choices.target_column:
            if graph in (ends := end_columns(table, choices)):
                raise InputError(f"{option('graph_column')}: {table.title(graph)} holds an end.")
        else:
            label = table.find(choices.label_column) if choices.label_column else None
            label = label if table.named else None
            split = table.by_name(choices.split_column or "split") if table.named else None
            # The labels of another table may be named or placed like an end, as `target` is.
            others = {label, split}.difference(end_positions(table.names) or ())
            free = [k for k in range(len(table.names)) if k != graph and k not in others]
            free = free if len(free) > 1 else [k for k in range(len(table.names)) if k != graph]
            names, columns = ([parts[k] for k in free] for parts in (table.names, table.columns))
            first, second = end_columns(replace(table, names=names, columns=columns), choices)
            ends = free[first], free[second]
        table.note(
            f"graphs from {table.title(graph)}, and edges from {table.title(ends[0])} to "
            f"{table.title(ends[1])}"
        )
        return cls(table, graph, ends)


class Nodes(NamedTuple):
    table: Table
    graphs: pa.Array  # Each row has a graph and an id.
    ids: pa.Array
    keys: set[int]  # These columns hold them.

    @classmethod
    def of(cls, table: Table, edges: Edges, choices: ReadOptions) -> "Nodes":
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


def _owners(table: Table, ids: pa.Array, edges: Edges) -> pa.Array:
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


def _category_number(value: str) -> int:
    """A category has the same number in every file. A whole number stands for itself."""
    if re.fullmatch(r"0|-?[1-9]\d{0,12}", key := category_key(value), re.ASCII):
        return int(key)
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=6).digest(), "big")


def _node_labels(column: Column) -> np.ndarray:
    return np.array([*map(_category_number, column.words or ()), _MISSING_CATEGORY])[column.values]


def _is_text(table: Table, position: int) -> bool:
    if table.columns[position].type not in (TEXT, pa.string()):
        return False
    cells = [cell for cell in table.text(position).unique().to_pylist() if cell]
    words = [cell for cell in cells if is_word(cell) and not re.search(r"^[\[(]|^[-+]?\d", cell)]
    return 2 * len(words) > len(cells)


def _columns(
    table: Table,
    taken: set[int],
    choices: ReadOptions,
    model: Schema | None,
    labels: RowLabels | None,
) -> list[Column]:
    if model is not None and model.names:
        return features.read_columns(table, taken, choices, model, None)
    skipped = taken | features.named_positions(table, choices.drop_columns, "drop_columns")
    texts = [k for k in range(len(table.names)) if k not in skipped and _is_text(table, k)]
    choices = replace(choices, categorical=(*choices.categorical, *(table.names[k] for k in texts)))
    columns = features.read_columns(table, taken, choices, None, labels)
    return [column for column in columns if column.categorical or not column.is_empty]


def _with_features(
    collection: Collection, nodes: Nodes, keys: np.ndarray, columns: list[Column], training: bool
) -> Collection:
    """`keys` sort the table's rows into the order of the collection's nodes."""
    require_usable(columns)
    table, coded = nodes.table, [column for column in columns if column.categorical]
    numeric = [column for column in columns if not column.categorical]
    named = pc.binary_join_element_wise(nodes.graphs, nodes.ids, pa.scalar(" / ", TEXT))
    distinct_rows(table, named, [column.position for column in columns])
    rows = np.unique(keys, return_index=True)[1]
    for title, part in (("categories", coded), ("numbers", numeric)):
        if part:
            table.note(f"{title} from {table.listed([column.position for column in part])}")
    for column in numeric:
        title, values = table.title(column.position), column.values
        if gaps := int(np.isnan(values).sum()):
            table.note(f"filled in {counted(gaps, 'missing value')} of {title}")
        elif training and not (values % 1).any() and len(np.unique(values)) <= _FEW_VALUES:
            table.note(f"if {title} holds kinds of node, pass {option('categorical', column.name)}")
    return replace(
        collection,
        node_labels=np.stack([_node_labels(c)[rows] for c in coded], 1) if coded else None,
        node_attributes=np.stack([c.values[rows] for c in numeric], 1) if numeric else None,
        feature_names=tuple(column.name for column in (*coded, *numeric)) or None,
    )


def _sorted_codes(columns: list[pa.Array]) -> tuple[pa.Array, np.ndarray]:
    """Sorted ids make the result the same for any order of the rows."""
    ids, codes = numbered(columns)
    order = np.asarray(pc.sort_indices(ids))
    return ids.take(order), order.argsort()[codes]


def joined(
    edges: Edges,
    nodes: Nodes | None,
    taken: set[int],
    choices: ReadOptions,
    model: Schema | None,
    labels: RowLabels | None,
) -> Collection:
    """Build the collection. The `taken` columns of the nodes' table are no features."""
    table, count = edges.table, len(edges.table)
    columns = [table.ids(edges.graph), *([] if nodes is None else [nodes.graphs])]
    graph_ids, graphs = _sorted_codes(columns)
    ends = [table.ids(position) for position in edges.ends]
    node_ids, codes = _sorted_codes([*ends, *([] if nodes is None else [nodes.ids])])
    keys = np.concatenate([graphs[:count], graphs]) * len(node_ids) + codes
    keys, places = np.unique(keys, return_inverse=True)
    require_node_count(len(keys), f"{table.path} names")
    pairs, described = places[: 2 * count].reshape(2, -1), places[2 * count :]
    adjacency = undirected_adjacency(pairs, None, len(keys))
    offsets = offsets_of(np.bincount(keys // len(node_ids)))
    collection = Collection(adjacency, offsets, ids=np.array(graph_ids.to_pylist(), dtype=object))
    loops = int((pairs[0] == pairs[1]).sum())
    if repeats := count - loops - collection.edge_count:
        table.note(f"merged {counted(repeats, 'repeated or reversed edge')}")
    if loops:
        table.note(f"ignored {counted(loops, 'self-loop')}")
    table.notes.extend([*doubts_about(graph_ids), *doubts_about(node_ids)])
    if nodes is None:
        return collection
    # Ids that are written differently in the two tables would otherwise double the nodes.
    if (lacking := ~np.isin(pairs, described)).any():
        row = int(lacking.any(0).argmax())
        node, graph = ends[lacking[:, row].argmax()][row], columns[0][row]
        raise InputError(
            f"{table.place(row)} names the node {node.as_py()!r} of graph {graph.as_py()!r}, which "
            f"has no row in {nodes.table.path}. Give each node a row, whose other cells may be "
            f"empty, or check {option('id_column')}."
        )
    found = _columns(nodes.table, taken | nodes.keys, choices, model, labels)
    return _with_features(collection, nodes, described, found, training=model is None)
