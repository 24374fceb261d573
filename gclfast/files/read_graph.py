"""Joins a user's edges, features and labels into one graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from scipy import sparse

from gclfast.data.columns import NodeTable
from gclfast.data.edges import Edges
from gclfast.data.graph import Graph
from gclfast.data.limits import require_node_count
from gclfast.data.networkx import features_of, is_networkx
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.edges import edge_weights, read_edges
from gclfast.files.ids import doubts_about, examples
from gclfast.files.labels import read_labels
from gclfast.files.nodes import FeatureRows, NodeFiles
from gclfast.files.options import TABLES, ReadOptions, TextFormat, formats_by_table, shows_options
from gclfast.files.splits import NO_SPLIT, read_split
from gclfast.files.tables.sources import TableSource
from gclfast.files.tables.table import TEXT, positions_in
from gclfast.files.vocabulary import counted, listed

if TYPE_CHECKING:
    import networkx


@shows_options("graph")
def read_graph(
    edges: "TableSource | networkx.Graph",
    features: "TableSource | None" = None,
    labels: "TableSource | None" = None,
    *,
    formats: Mapping[str, TextFormat] | None = None,
    schema: Schema | None = None,
    **options: object,
) -> Graph:
    """Read a graph from files, as `gclfast train --edges` does. Each keyword is also its flag.

    A column is given by its name, or by its position counted from 1. One that is left out is found
    by a usual name or place. A data frame may stand in for any table, and is read by the same
    rules. Its index may hold the ids.

    Args:
        edges: A table, a matrix, or a GML, GraphML, GEXF, Pajek or SIF file; or a networkx
            graph, whose `weight` counts unless another `weight_column` is named.
        features: A table of nodes, .npy, .npz or JSON. Without it, the edges give the features.
        labels: A table of ids and classes.
        formats: How the text of "edges", "features" or "labels" is written, if that is in doubt.
        schema: A trained model's `schema`, to read the files with the options and the columns
            of its training files.

    Returns:
        A graph whose `ids` are in sorted order, and whose `notes` say what was understood.

    Raises:
        ValueError: A file is missing, malformed or ambiguous, or does not fit the `schema`.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "edges.csv")
        ...     _ = path.write_text("from,to\\nb,a\\nb,c\\n")
        ...     gclfast.read_graph(path).ids.tolist()
        ['a', 'b', 'c']
    """
    forms = formats_by_table(formats, TABLES)
    given = ReadOptions.from_keywords("graph", options)
    _require_files(given, features, labels, schema)
    choices = given if schema is None else given.with_remembered(schema.read_with)
    notes: list[str] = []
    edge_list = read_edges(edges, forms["edges"], choices, notes)
    usual = "weight" if is_networkx(edges) and "weight" in edge_list.values.names else None
    weights = edge_weights(edge_list, choices.weight_column or usual)
    others = _other_columns(edge_list, choices.weight_column or usual)
    edge_list.values.columns.clear()
    pa.default_memory_pool().release_unused()
    if not edge_list.bipartite and any(form.side for form in forms.values()):
        raise InputError(f"Only a bipartite graph has sides. Pass {option('bipartite')}.")
    files = NodeFiles(edge_list, choices, schema)
    source = None if labels is None else files.labels(labels, forms["labels"])
    rows = None if features is None else files.features(features, forms["features"], source)
    source = source or (rows and rows.labels) or files.attribute_labels()
    if edge_list.attributes is not None:
        files.take_split(edge_list.attributes, edge_list.ids, source)
    if rows is None and edge_list.attributes is not None:
        used = (
            "id",
            choices.id_column,
            choices.label_column,
            files.split and files.split.table.names[files.split.position],
            choices.name_column,
        )
        if unused := [name for name in edge_list.attributes.names if name not in used]:
            notes.append(f"the nodes' attributes {listed(unused)} are not used as features")
    if features is None and is_networkx(edges) and features_of(edges, "the graph") is not None:
        raise InputError(
            "read_graph takes features from a table, and would ignore the nodes' vectors x. Pass "
            "the graph to fit or to Graph.from_networkx, which read them."
        )
    if given.split_column not in (None, NO_SPLIT) and files.split is None:
        files.require_column("split_column", given.split_column)
    for keyword in ("id_column", "name_column"):
        if (wanted := getattr(given, keyword)) is not None:
            files.require_column(keyword, wanted)

    graph = _joined(edge_list, weights, others, rows, training=schema is None)
    if choices.name_column is not None:
        graph = replace(graph, names=files.names(pa.array(graph.ids, TEXT)))
    kept = choices.remembered("graph")
    kept["name_column"] = files.name_column
    kept["bipartite"] = edge_list.bipartite or choices.bipartite
    if edge_list.bipartite and edge_list.values.named:
        # The sides must not swap if a later file has its columns in another order.
        names = [edge_list.values.names[position] for position in edge_list.ends]
        kept |= zip(("source_column", "target_column"), names, strict=False)
    found_schema = replace(
        Schema(()) if rows is None else rows.schema,
        read_with={name: value for name, value in kept.items() if value is not None},
        feature_side=files.sides.get("features"),
    )
    graph = replace(graph, schema=found_schema)
    if source is not None:
        ids = pa.array(graph.ids, TEXT)
        found = read_labels(source, ids, choices.label_kind)
        graph = replace(graph, labels=found.classes, class_names=found.names, targets=found.targets)
        if files.split is not None:
            graph = replace(graph, split=read_split(files.split, ids, "node"))
    pa.default_memory_pool().release_unused()
    return replace(graph, notes=tuple(dict.fromkeys(notes)))


def _require_files(
    choices: ReadOptions, features: object, labels: object, schema: Schema | None
) -> None:
    for name in ("categorical", "drop_columns", *["row_ids"] * (labels is None)):
        if features is None and getattr(choices, name):
            raise InputError(f"{option(name)} needs {option('features')}.")
    for name in ("split_column", "label_kind"):
        if getattr(choices, name) is not None and labels is None and choices.label_column is None:
            raise InputError(
                f"{option(name)} needs {option('labels')} or {option('label_column')}."
            )
    if schema is not None and choices.categorical:
        raise InputError(f"The model fixes the categories. Leave out {option('categorical')}.")


def _other_columns(edges: EdgeList, weight_column: str | None) -> dict[str, pa.Array]:
    table = edges.values
    used = (*edges.ends, weight_column and table.find(weight_column))
    return {name: table.columns[k] for k, name in enumerate(table.names) if k not in used}


def _describe_edges(edges: Edges, ids: pa.Array, notes: list[str]) -> None:
    adjacency, weights, loops = edges.adjacency, edges.weights, edges.ends[0] == edges.ends[1]
    weightless = 0 if weights is None else int(((weights == 0) & ~loops).sum())
    repeats = len(loops) - int(loops.sum()) - weightless - adjacency.nnz // 2
    notes.append(f"{counted(len(ids), 'node')}, {counted(adjacency.nnz // 2, 'undirected edge')}")
    if repeats:
        rule = "" if weights is None else ", keeping the largest weight"
        notes.append(f"merged {counted(repeats, 'repeated or reversed edge')}{rule}")
    if loops.any():
        notes.append(f"ignored {counted(int(loops.sum()), 'self-loop')}")
    if weightless:
        notes.append(f"ignored {counted(weightless, 'edge')} of weight 0")
    if weights is not None and (gaps := int(np.isnan(weights).sum())):
        notes.append(f"gave the median weight to {counted(gaps, 'edge')} without one")
    if len(alone := np.flatnonzero(np.diff(adjacency.indptr) == 0)):
        notes.append(
            f"kept {counted(len(alone), 'node')} without edges, such as {examples(ids.take(alone))}"
        )


def _describe_gaps(table: NodeTable, ids: pa.Array, notes: list[str]) -> None:
    if isinstance(given := table.values, tuple):
        numbers = [column.values for column in given if not (column.words or column.is_empty)]
    else:
        numbers = [given.data if sparse.issparse(given) else given]
    if gaps := sum(int(np.isnan(values).sum()) for values in numbers):
        notes.append(
            f"filled in {counted(gaps, 'missing value')} with the column's mean, or with 0 if it "
            "is mostly 0 or only 0 and 1"
        )
    if table.rows is not None and len(absent := np.flatnonzero(table.rows < 0)):
        notes.append(
            f"{counted(len(absent), 'node')} without a row of features, such as "
            f"{examples(ids.take(absent))}: all their values count as missing"
        )


def _joined(
    given: EdgeList,
    weights: np.ndarray | None,
    columns: dict[str, pa.Array],
    rows: FeatureRows | None,
    training: bool,
) -> Graph:
    path, notes = given.values.path, given.values.notes
    ids = given.ids if rows is None else pc.unique(pa.concat_arrays([given.ids, rows.ids]))
    require_node_count(len(ids), f"{path} and its features name")
    ids = ids.take(pc.sort_indices(ids))
    ends = positions_in(given.ids, ids)[given.pairs]
    edges = Edges(len(ids), ends, weights if ends.size else None, given.directed, columns)
    if training and edges.weights is not None and not (edges.weights > 0).any():
        raise InputError(f"{path}: no edge has a weight above 0. Check {option('weight_column')}.")
    # A trained model can embed nodes that have no edges yet.
    if edges.adjacency.nnz == 0 and (training or len(ids) == 0):
        raise InputError(f"{path} has no edge between two different nodes. Check the file.")
    _describe_edges(edges, ids, notes)
    notes.extend(doubts_about(ids))
    table = None
    if rows is None or rows.table is None:
        notes.append("no features were given, so they come from the edges")
    else:
        table = replace(rows.table, rows=positions_in(ids, rows.ids))
        _describe_gaps(table, ids, notes)
    names = np.array(ids.to_pylist(), dtype=object)
    sides = np.asarray(pc.starts_with(ids, "target:"), np.int8) if given.bipartite else None
    return Graph(edges, table, ids=names, sides=sides)
