"""Joins a user's edges, features and labels into one graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gclfast.data.edges import Edges
from gclfast.data.graph import Graph
from gclfast.data.networkx import features_of, is_networkx
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.edges import GIVEN_GRAPH, edge_weights, read_edges
from gclfast.files.ids import doubts_about
from gclfast.files.join import joined
from gclfast.files.labels import read_labels
from gclfast.files.nodes import NodeFiles
from gclfast.files.options import (
    DECLARING,
    FEATURE_OPTIONS,
    NO_COLUMN,
    TABLES,
    ReadOptions,
    TextFormat,
    formats_by_table,
    shows_options,
)
from gclfast.files.plausibility import require_structure
from gclfast.files.splits import read_split
from gclfast.files.tables.sources import TableSource
from gclfast.files.tables.table import TEXT
from gclfast.runtime.wording import listed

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
        edges: A table, a matrix, or a GML, GraphML, GEXF, Pajek, SIF or node-link JSON file; or
            a networkx graph.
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
    edge_list = read_edges(edges, forms["edges"], choices, notes, schema)
    raw_edges = _raw_edges(edge_list, choices, training=schema is None)
    edge_list.values.columns.clear()
    pa.default_memory_pool().release_unused()
    if edge_list.sides is None and any(form.side for form in forms.values()):
        raise InputError(f"Only a bipartite graph has sides. Pass {option('bipartite')}.")
    files = NodeFiles(edge_list, choices, schema)
    source = None if labels is None else files.labels(labels, forms["labels"])
    rows = None if features is None else files.features(features, forms["features"], source)
    source = source or files.label_source or files.attribute_labels()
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
    if given.split_column not in (None, NO_COLUMN) and files.split is None:
        files.require_column("split_column", given.split_column)
    for keyword in ("id_column", "name_column"):
        if (wanted := getattr(given, keyword)) is not None:
            files.require_column(keyword, wanted)

    graph = joined(edge_list, raw_edges, rows)
    # A trained model can embed nodes that have no edges yet.
    if graph.edge_count == 0 and (schema is None or graph.node_count == 0):
        path = edge_list.values.path
        raise InputError(f"{path} has no edge between two different nodes. Check the file.")
    ids = pa.array(graph.ids, TEXT)
    notes += doubts_about(ids)
    if graph.table is None or (schema is None and not graph.has_features):
        notes.append("no features were given, so they come from the edges")
    if choices.name_column is not None:
        graph = replace(graph, names=files.names(ids))
    kept = choices.remembered("graph")
    kept["name_column"] = files.name_column
    kept["bipartite"] = edge_list.bipartite or choices.bipartite
    if edge_list.sides is not None and edge_list.values.named:
        # The sides must not swap if a later file has its columns in another order.
        names = [edge_list.values.names[position] for position in edge_list.ends]
        kept |= zip(("source_column", "target_column"), names, strict=False)
    found_schema = replace(
        Schema(()) if rows is None else rows.schema,
        read_with={name: value for name, value in kept.items() if value is not None},
        feature_side=files.sides.get("features"),
        two_sided=edge_list.sides is not None,
    )
    graph = replace(graph, schema=found_schema, keeps_label_copies=choices.keep_label_copies)
    if source is not None:
        found = read_labels(source, ids, choices.label_kind)
        graph = replace(graph, labels=found.classes, class_names=found.names, targets=found.targets)
        if files.split is not None:
            graph = replace(graph, split=read_split(files.split, ids, "node"))
    pa.default_memory_pool().release_unused()
    return replace(graph, notes=tuple(dict.fromkeys(notes)))


def _require_files(
    choices: ReadOptions, features: object, labels: object, schema: Schema | None
) -> None:
    for name in FEATURE_OPTIONS if labels is not None else (*FEATURE_OPTIONS, "row_ids"):
        if features is None and getattr(choices, name):
            raise InputError(f"{option(name)} needs {option('features')}.")
    for name in ("split_column", "label_kind"):
        if getattr(choices, name) is not None and labels is None and choices.label_column is None:
            raise InputError(
                f"{option(name)} needs {option('labels')} or {option('label_column')}."
            )
    for name in DECLARING if schema is not None else ():
        if getattr(choices, name):
            raise InputError(f"The model fixes the columns' kinds. Leave out {option(name)}.")


def _raw_edges(given: EdgeList, choices: ReadOptions, training: bool) -> Edges:
    table, assumed = given.values, choices.weight_column is None
    weights, position = edge_weights(given, choices.weight_column)
    if training and weights is None and assumed:
        require_structure(given)
    if training and weights is not None and len(weights) and not (np.abs(weights) > 0).any():
        raise InputError(
            f"{table.path}: no edge has a weight above 0. Check {option('weight_column')}."
        )
    used = (*given.ends, position)
    columns = {name: table.columns[k] for k, name in enumerate(table.names) if k not in used}
    weights = weights if given.pairs.size else None
    # Whoever passes a networkx graph knows that its weights count.
    assumed = assumed and table.path != GIVEN_GRAPH
    return Edges(
        len(given.ids), given.pairs, weights, given.directed, columns, weights_assumed=assumed
    )
