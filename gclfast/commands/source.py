"""Adds and reads the flags that say where a graph comes from: a data set, or files."""

import argparse
import sys

from gclfast.commands import text_formats
from gclfast.commands.flags import FlagGroup, add_data_root, add_table_flags, flag_of
from gclfast.data.graph import Graph
from gclfast.data.schema import Schema
from gclfast.datasets.catalog import DATASETS, load_dataset
from gclfast.datasets.synthetic import DEFAULT_NODES
from gclfast.errors import InputError
from gclfast.files.options import EDGE_FORMATS, TABLES
from gclfast.runtime.typing import Json

_FILES = {
    "edges": "a table (text, workbook or Parquet), a matrix, GML, GraphML, GEXF, Pajek or SIF",
    "features": "a table of nodes, .npy, .npz or JSON; without it, the edges give the features",
    "labels": "a table of ids and labels, for the scores and the answers; training never sees them",
}
_COLUMNS = {
    "id_column": "the nodes' ids, in each table that has this column",
    "source_column": "one end of each edge",
    "target_column": "the other end",
    "weight_column": "the edges' weights; without it, all edges count the same",
    "label_column": "the classes, in --labels, or else in --features or the node attributes",
    "split_column": "train, val or test, in --labels, --features or the node attributes",
    "name_column": "readable names, for the answers and the report",
}
_COLUMN_LISTS = {
    "categorical": "features that are categories; each value becomes a 0/1 feature",
    "drop_columns": "columns of --features to leave out",
}
_ONLY_TRAINING = ("split_column", "categorical", "keep_label_copies")
_KEYWORDS = (
    *_COLUMNS,
    *_COLUMN_LISTS,
    "row_ids",
    "edge_format",
    "bipartite",
    "label_kind",
    "keep_label_copies",
)


def add_flags(parser: argparse.ArgumentParser, training: bool) -> FlagGroup:
    """Return the group of the named data sets' flags."""
    data = parser.add_argument_group("a named data set")
    data.add_argument("--dataset", type=str.lower, metavar="NAME", help=", ".join(DATASETS))
    add_data_root(data)
    data.add_argument(
        "--nodes", type=int, metavar="N", help=f"size of `synthetic` (default: {DEFAULT_NODES})"
    )
    files = parser.add_argument_group(
        "your own files",
        "A COLUMN is a name, a position from 1, or `last`. By default, the ids, ends and "
        "classes are found by their names or places.",
    )
    columns, lists = (
        {name: text for name, text in flags.items() if training or name not in _ONLY_TRAINING}
        for flags in (_COLUMNS, _COLUMN_LISTS)
    )
    add_table_flags(files, _FILES, columns, lists)
    row_ids = "for rows without ids: 0 or 1 (the first row's id), sorted, or a file"
    files.add_argument("--row-ids", metavar="IDS", help=row_ids)
    files.add_argument("--edge-format", metavar="NAME", help=", ".join(EDGE_FORMATS))
    sides = "the two ends of an edge are different nodes, even if they have one id"
    files.add_argument("--bipartite", action=argparse.BooleanOptionalAction, help=sides)
    if training:
        copies = "keep the features that equal the labels under another name"
        files.add_argument("--keep-label-copies", action="store_true", default=None, help=copies)
    text_formats.add_flags(parser)
    parser.set_defaults(**dict.fromkeys(_ONLY_TRAINING))
    return data


def require_one(arguments: argparse.Namespace) -> None:
    if arguments.edges is not None:
        if arguments.dataset is not None or arguments.nodes is not None:
            raise InputError("--edges reads your own graph, so leave out --dataset and --nodes.")
        return
    for name in (*_FILES, *_KEYWORDS, *text_formats.FLAGS):
        if getattr(arguments, name) is not None:
            raise InputError(f"{flag_of(name)} describes your own graph, so it needs --edges.")
    if arguments.dataset is None:
        raise InputError("Name the graph with --edges or --dataset.")


def load(arguments: argparse.Namespace, schema: Schema | None = None) -> Graph:
    """Return the graph, and print what was understood."""
    if arguments.edges is None:
        return load_dataset(arguments.dataset, arguments.data_root, nodes=arguments.nodes)
    from gclfast.files.graph import read_graph  # It loads pyarrow.

    given = {name: value for name in _KEYWORDS if (value := getattr(arguments, name)) is not None}
    files = (getattr(arguments, name) for name in _FILES)
    graph = read_graph(
        *files, formats=text_formats.given(arguments, TABLES), schema=schema, **given
    )
    print(*graph.notes, sep="\n", file=sys.stderr)
    return graph


def described(arguments: argparse.Namespace, graph: Graph) -> Json:
    """Return the metrics that say what the graph was."""
    if arguments.edges is None:
        return {"dataset": arguments.dataset}
    return {"dataset": arguments.edges.name, "input_notes": list(graph.notes)}
