"""Joins a user's edges, features and labels into one graph."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from scipy import sparse

from gclfast.data.adjacency import heaviest_edges, mirrored, undirected_adjacency
from gclfast.data.checksums import adjacency_checksum
from gclfast.data.graph import Graph
from gclfast.data.limits import require_node_count
from gclfast.data.networkx import features_of, is_networkx
from gclfast.data.schema import Schema, fitted_scaling
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.edges import edge_weights, read_edges
from gclfast.files.ids import doubts_about, examples
from gclfast.files.labels import read_labels
from gclfast.files.nodes import FeatureRows, NodeFiles
from gclfast.files.options import TABLES, Choices, TextFormat, formats_by_table
from gclfast.files.sources import Source
from gclfast.files.splits import NO_SPLIT, read_split
from gclfast.files.table import TEXT, positions_in
from gclfast.files.vocabulary import counted, listed
from gclfast.runtime.typing import Matrix, SparseMatrix

if TYPE_CHECKING:
    import networkx

File = str | os.PathLike[str]
# A model keeps these, and reads new files with them.
_SAVED_CHOICES = (
    "id_column",
    "source_column",
    "target_column",
    "weight_column",
    "edge_format",
    "bipartite",
    "name_column",
    "label_kind",
)


def read_graph(
    edges: "Source | networkx.Graph",
    features: "Source | None" = None,
    labels: "Source | None" = None,
    *,
    id_column: str | int | None = None,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    weight_column: str | int | None = None,
    label_column: str | int | None = None,
    split_column: str | int | None = None,
    categorical: Sequence[str | int] = (),
    drop_columns: Sequence[str | int] = (),
    row_ids: File | int | None = None,
    edge_format: str | None = None,
    bipartite: bool | None = None,
    name_column: str | int | None = None,
    label_kind: str | None = None,
    keep_label_copies: bool = False,
    formats: Mapping[str, TextFormat] | None = None,
    schema: Schema | None = None,
) -> Graph:
    """Read a graph from files, as `gclfast train --edges` does. Each keyword is also its flag.

    A column is given by its name, or by its position counted from 1. A data frame may stand in
    for any table, and is read by the same rules. Its index may hold the ids.

    Args:
        edges: A table, a matrix, or a GML, GraphML, GEXF, Pajek or SIF file; or a networkx
            graph, whose `weight` counts unless another `weight_column` is named.
        features: A table of nodes, .npy, .npz or JSON. Without it, the edges give the features.
        labels: A table of ids and classes.
        source_column: One end of each edge. Like the other columns, it is found by a usual name
            or place if it is left out.
        target_column: The other end.
        weight_column: The edges' weights. Without it, all edges count the same.
        id_column: The nodes' ids, in each table that has this column.
        label_column: The labels, in `labels`, or else in `features` or the nodes' attributes.
        split_column: "train", "val" or "test", in the labels, the features or the attributes.
        categorical: Features that are categories. Each value becomes a 0/1 feature.
        drop_columns: Columns of `features` to leave out.
        row_ids: For rows without ids: 0 or 1 for the first row's id, "sorted", or a file of ids.
        edge_format: "list", "matrix", "adjacency-list" or "sif", if that is in doubt.
        bipartite: Whether the two ends of an edge are different nodes, even if they have one id.
            The ids then start with "source:" or "target:". By default the file decides.
        name_column: Readable names, in the features, the labels or the nodes' attributes.
        label_kind: "classes" or "numbers". By default, varied labels with fractions are numbers.
        keep_label_copies: Keep the features that equal the labels under another name.
        formats: How the text of "edges", "features" or "labels" is written, if that is in doubt.
        schema: A trained model's `schema`, to prepare the features as they were in training.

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
    columns = id_column, source_column, target_column, weight_column, label_column, split_column
    given = Choices.of(
        *columns,
        categorical,
        drop_columns,
        row_ids,
        edge_format,
        bipartite,
        name_column,
        label_kind,
        keep_label_copies=keep_label_copies,
    )
    _require_files(given, features, labels, schema)
    choices = given if schema is None else _with_saved_choices(given, schema)
    notes: list[str] = []
    edge_list = read_edges(edges, forms["edges"], choices, notes)
    usual = "weight" if is_networkx(edges) and "weight" in edge_list.values.names else None
    weights = edge_weights(edge_list, choices.weight_column or usual)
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

    graph = _joined(edge_list, weights, rows, schema)
    if choices.name_column is not None:
        graph = replace(graph, names=files.names(pa.array(graph.ids, TEXT)))
    if schema is None:
        assert graph.schema is not None
        kept = {name: getattr(choices, name) for name in _SAVED_CHOICES}
        kept["name_column"] = files.name_column
        kept["bipartite"] = edge_list.bipartite or choices.bipartite
        if edge_list.bipartite and edge_list.values.named:
            # The sides must not swap if a later file has its columns in another order.
            names = [edge_list.values.names[position] for position in edge_list.ends]
            kept |= zip(("source_column", "target_column"), names, strict=False)
        graph = replace(
            graph, schema=replace(graph.schema, feature_side=files.sides.get("features"), **kept)
        )
    if source is not None:
        ids = pa.array(graph.ids, TEXT)
        found = read_labels(source, ids, choices.label_kind)
        graph = replace(graph, labels=found.classes, class_names=found.names, targets=found.targets)
        if files.split is not None:
            graph = replace(graph, split=read_split(files.split, ids, "node"))
    pa.default_memory_pool().release_unused()
    return replace(graph, notes=tuple(dict.fromkeys(notes)))


def _require_files(
    choices: Choices, features: object, labels: object, schema: Schema | None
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
    if schema is not None and schema.graph_digest is None and features is None:
        names = f" ({listed([c.name for c in schema.columns or ()])})" if schema.named else ""
        raise InputError(
            f"The model was trained on {counted(schema.feature_count, 'feature')}{names}. Pass "
            f"them with {option('features')}."
        )


def _with_saved_choices(choices: Choices, schema: Schema) -> Choices:
    unset = [name for name in _SAVED_CHOICES if getattr(choices, name) is None]
    return replace(choices, **{name: getattr(schema, name) for name in unset})


def _saved_unit(schema: Schema | None) -> float | None:
    if schema is None:
        return None
    # A model that was trained on arrays took their weights as they were.
    return schema.weight_unit or (1.0 if schema.scale is None else None)


def _scaled_weights(
    path: Path, weights: np.ndarray, unit: float | None
) -> tuple[np.ndarray, float]:
    """Divide by the median, so that a node's own loop, of weight 1, is a typical edge."""
    positive = weights[weights > 0]
    if unit is None and len(positive) == 0:
        raise InputError(f"{path}: no edge has a weight above 0. Check {option('weight_column')}.")
    unit = unit or float(np.median(positive))
    if len(positive) and not positive.max() / 1e30 < unit < positive.min() * 1e30:
        raise InputError(f"{path}: the weights span over 30 orders of magnitude. Use logarithms.")
    return np.where(np.isnan(weights), 1, weights / unit), unit


def _describe_edges(
    edges: EdgeList, weights: np.ndarray | None, adjacency: SparseMatrix, ids: pa.Array
) -> None:
    notes = edges.values.notes
    loops = edges.pairs[0] == edges.pairs[1]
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


def _node_features(rows: FeatureRows, ids: pa.Array, schema: Schema, notes: list[str]) -> Matrix:
    matrix = rows.matrix
    assert matrix is not None
    if gaps := int(np.isnan(matrix.data if sparse.issparse(matrix) else matrix).sum()):
        filling = "the column's mean, or with 0 if it is mostly 0 or only 0 and 1"
        notes.append(
            f"filled in {counted(gaps, 'missing value')} with {filling if schema.center else 0}"
        )
    scaled, places = schema.scaled(matrix), positions_in(ids, rows.ids)
    if len(absent := np.flatnonzero(places < 0)):
        notes.append(
            f"{counted(len(absent), 'node')} without a row of features, such as "
            f"{examples(ids.take(absent))}: all their values count as missing"
        )
        blank = sparse.csr_array((1, scaled.shape[1]), dtype=scaled.dtype)
        if sparse.issparse(scaled):
            scaled = sparse.csr_array(sparse.vstack([scaled, blank]))
        else:
            scaled = np.vstack([scaled, blank.toarray()])
    return scaled[places]


def _joined(
    edges: EdgeList, weights: np.ndarray | None, rows: FeatureRows | None, saved: Schema | None
) -> Graph:
    path, notes = edges.values.path, edges.values.notes
    ids = edges.ids if rows is None else pc.unique(pa.concat_arrays([edges.ids, rows.ids]))
    require_node_count(len(ids), f"{path} and its features name")
    ids = ids.take(pc.sort_indices(ids))
    pairs, unit = positions_in(edges.ids, ids)[edges.pairs], None
    if weights is not None and len(weights):
        # They are merged first, so that listing some edges twice does not move the median.
        pairs, merged = heaviest_edges(pairs, weights, len(ids))
        merged, unit = _scaled_weights(path, merged, _saved_unit(saved))
        adjacency = mirrored(pairs[0], pairs[1], merged.astype(np.float32), len(ids))
    else:
        adjacency = undirected_adjacency(pairs, None, len(ids))
    # A trained model can embed nodes that have no edges yet.
    if adjacency.nnz == 0 and (saved is None or len(ids) == 0):
        raise InputError(f"{path} has no edge between two different nodes. Check the file.")
    _describe_edges(edges, weights, adjacency, ids)
    notes.extend(doubts_about(ids))

    if rows is None or rows.matrix is None:
        if saved is not None:
            saved.require_graph(adjacency_checksum(adjacency))
        graph = Graph.from_adjacency(adjacency, None)
        notes.append("no features were given, so they come from the edges")
        assert graph.schema is not None
        schema = graph.schema
    else:
        if saved is not None:
            saved.require_features(rows.matrix.shape[1])
        schema = saved or replace(rows.schema, **fitted_scaling(rows.matrix))
        graph = Graph.from_adjacency(adjacency, _node_features(rows, ids, schema, notes))
        if saved is None:
            _describe_scaling(schema, graph, notes)
    schema = saved or replace(schema, weight_unit=unit)
    return replace(graph, ids=np.array(ids.to_pylist(), dtype=object), schema=schema)


def _describe_scaling(schema: Schema, graph: Graph, notes: list[str]) -> None:
    centers, scales = np.array(schema.center), np.array(schema.scale)
    if not abs(graph.features).sum():
        raise InputError(
            f"Every feature has the same value for all nodes. Leave out {option('features')}, and "
            "they will be built from the edges."
        )
    if rescaled := int((((centers != 0) | (scales != 1)) & (scales != 0)).sum()):
        notes.append(f"brought {counted(rescaled, 'feature')} to a common scale")
    if constant := int((scales == 0).sum()):
        notes.append(f"ignored {counted(constant, 'feature')} with one value for all nodes")
