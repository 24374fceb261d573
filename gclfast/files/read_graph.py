"""Joins a user's edges, features and labels into one graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gclfast.data.graph import Graph
from gclfast.data.networkx import features_of, is_networkx
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.edges import raw_edges, read_edges
from gclfast.files.ids import doubts_about
from gclfast.files.join import joined
from gclfast.files.labels import with_labels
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
from gclfast.files.sides import sided
from gclfast.files.tables.sources import TableSource
from gclfast.files.tables.table import TEXT, categories
from gclfast.files.typed_graph import typed_graph
from gclfast.files.types import (
    all_edges,
    as_one_table,
    header_of,
    ids_by_type,
    two_types,
    typed_lists,
)
from gclfast.runtime.typing import Json
from gclfast.runtime.wording import counted, listed

if TYPE_CHECKING:
    import networkx

_FEW_TYPES, _MOST_TYPES = 12, 256


@shows_options("graph")
def read_graph(
    edges: "TableSource | Sequence[TableSource] | networkx.Graph",
    features: "TableSource | Sequence[TableSource] | None" = None,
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
            a networkx graph. Or a list of tables, whose headers name the types of their nodes.
        features: A table of nodes, .npy, .npz or JSON; or a list of tables, of which each
            describes the type that its ids are named after. Without any, the edges give them.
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
    sources = {"features": _listed("features", features), "labels": _listed("labels", labels)}
    lists = read_edges(_listed("edges", edges), forms["edges"], choices, notes, schema is None)
    edge_list, headers = (
        as_one_table(lists, bool(choices.directed)),
        schema.headers if schema else {},
    )
    described = not schema and edge_list and len(sources["features"]) > 1 and two_types(edge_list)
    ids_by_name: dict[str, pa.Array] = {}
    if edge_list is None or described or headers:
        typed = typed_lists(lists, headers)
        headers = headers | {header_of(each.edges): [*each.types] for each in typed}
        # A model's type may have no edges this time, and still have a table.
        ids_by_name = {name: pa.array([], TEXT) for types in headers.values() for name in types}
        ids_by_name = dict(sorted((ids_by_name | ids_by_type(typed)).items()))
        edge_list = all_edges(typed, own_names=True, prefixed=len(ids_by_name) > 1)
        del typed
    del lists
    if len(ids_by_name) > 1:
        raw = raw_edges(edge_list, choices, training=schema is None)
        graph = typed_graph(edge_list, raw, ids_by_name, sources, forms, given, schema)
    else:
        may_be_sided = not (ids_by_name or choices.type_column) and (not schema or schema.two_sided)
        edge_list = sided(edge_list, choices.bipartite, may_be_sided)
        has_vectors = is_networkx(edges) and features_of(edges, "the graph") is not None
        if features is None and has_vectors:
            raise InputError(
                "read_graph takes features from a table, and would ignore the nodes' vectors x. "
                "Pass the graph to fit or to Graph.from_networkx, which read them."
            )
        graph = _plain_graph(edge_list, sources, forms, given, schema)
    # A trained model can embed nodes that have no edges yet.
    if graph.edge_count == 0 and (schema is None or graph.node_count == 0):
        path = edge_list.values.path
        raise InputError(f"{path} has no edge between two different nodes. Check the file.")
    if not graph.tables and (graph.table is None or (schema is None and not graph.has_features)):
        notes.append("no features were given, so they come from the edges")
    pa.default_memory_pool().release_unused()
    kept: Json = {
        "notes": tuple(dict.fromkeys(notes)),
        "keeps_label_copies": choices.keep_label_copies,
    }
    return replace(graph, schema=replace(graph.schema or Schema(), headers=headers), **kept)


def _listed(role: str, given: Any) -> list[TableSource]:
    if not isinstance(given, (list, tuple)):
        return [] if given is None and role != "edges" else [given]
    if not given or (role == "labels" and len(given) > 1):
        raise InputError(
            f"{role} must be one table{'' if role == 'labels' else ', or a list of them'}."
        )
    return [*given]


def _plain_graph(
    edge_list: EdgeList,
    sources: Mapping[str, Sequence[TableSource]],
    forms: Mapping[str, TextFormat],
    given: ReadOptions,
    schema: Schema | None,
) -> Graph:
    """Join the edges with tables in which any node may have a row."""
    notes, choices = (
        edge_list.values.notes,
        given.with_remembered(schema.read_with if schema else {}),
    )
    edges = raw_edges(edge_list, choices, training=schema is None)
    edge_list.values.columns.clear()
    pa.default_memory_pool().release_unused()
    if edge_list.sides is None and any(form.side for form in forms.values()):
        raise InputError(f"Only a bipartite graph has sides. Pass {option('bipartite')}.")
    files = NodeFiles(edge_list, choices, schema)
    features, labels = sources["features"], sources["labels"]
    source = files.labels(labels[0], forms["labels"]) if labels else None
    features = [files.one_table(features, forms["features"])] if len(features) > 1 else features
    rows = files.features(features[0], forms["features"], source) if features else None
    source = source or files.label_source or files.attribute_labels()
    if edge_list.attributes is not None:
        files.take_split(edge_list.attributes, edge_list.ids, source)
    if rows is None and edge_list.attributes is not None:
        used = (
            "id",
            choices.id_column,
            choices.label_column,
            files.split and files.split.table.names[files.split.position],
            *files.columns.values(),
        )
        if unused := [name for name in edge_list.attributes.names if name not in used]:
            notes.append(f"the nodes' attributes {listed(unused)} are not used as features")
    if given.split_column not in (None, NO_COLUMN) and files.split is None:
        files.require_column("split_column", given.split_column)
    for keyword in ("id_column", "name_column", "type_column"):
        if (wanted := getattr(given, keyword)) is not None:
            files.require_column(keyword, wanted)

    graph = joined(edge_list, edges, rows)
    ids = pa.array(graph.ids, TEXT)
    notes += doubts_about(ids)
    graph = replace(graph, names=files.cells("name", ids))
    if (types := files.cells("type", ids)) is not None:
        graph = _with_types(graph, types, notes, getattr(schema, "types", ()))
    kept = choices.remembered("graph") | files.columns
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
    graph = replace(graph, schema=found_schema)
    return (
        graph
        if source is None
        else with_labels(graph, source, files.split, ids, choices.label_kind)
    )


def _with_types(
    graph: Graph, cells: np.ndarray, notes: list[str], model_types: Sequence[str]
) -> Graph:
    names, codes, _ = categories(pa.array(cells, TEXT))
    if len(names) > max(_FEW_TYPES, graph.node_count / 10) or len(names) > _MOST_TYPES:
        raise InputError(
            f"{option('type_column')} gives {len(names):,} types, such as {listed(names, 3)}. That "
            "is too many: take the column as a feature."
        )
    if (codes < 0).any():
        lacking = graph.node_ids[codes < 0]
        if model_types and "untyped" not in model_types:
            raise InputError(
                f"{counted(len(lacking), 'node')}, such as {lacking[0]!r}, has no type. Give each "
                f"a row with one of {listed(model_types)}."
            )
        names, codes = [*names, "untyped"], np.where(codes < 0, len(names), codes)
    sizes = (f"{name} ({size:,})" for name, size in zip(names, np.bincount(codes), strict=True))
    notes.append(f"types: {', '.join(sizes)}")
    return replace(graph, types=codes, type_names=tuple(names))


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
