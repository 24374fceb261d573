"""Adds and reads the flags that say where a collection comes from: a data set, or files."""

import argparse
import sys
from pathlib import Path

from gclfast.commands import text_formats
from gclfast.commands.flags import FlagGroup, add_data_root, add_table_flags, flag_of
from gclfast.data.collection import Collection
from gclfast.datasets.catalog import COLLECTIONS, load_collection
from gclfast.errors import InputError
from gclfast.files.options import COLLECTION_TABLES
from gclfast.graphs.encoding import Encoding
from gclfast.runtime.typing import Json

_FILES = {
    "features": "for a table of edges, a table with each node's graph, id and features",
    "labels": "a table of the graphs' ids and labels; training never sees them",
}
_COLUMNS = {
    "graph_column": "the graph of each edge",
    "smiles_column": "the molecules, which are read through RDKit",
    "source_column": "one end of each edge",
    "target_column": "the other end",
    "id_column": "the ids of the molecules, or those of the nodes in --features",
    "label_column": "the graphs' classes or numbers, in --labels or else in another table",
    "split_column": "train, val or test, in any of the tables",
    "name_column": "readable names, for the answers and the report",
}
_COLUMN_LISTS = {
    "categorical": "columns of --features whose numbers are categories, as text always is",
    "drop_columns": "columns of --features to leave out",
}
_KEYWORDS = (*_COLUMNS, *_COLUMN_LISTS, "label_kind", "keep_label_copies")


def add_flags(parser: argparse.ArgumentParser) -> FlagGroup:
    """Return the group of the flags that name the graphs."""
    data = parser.add_argument_group("the graphs")
    either = data.add_mutually_exclusive_group(required=True)
    either.add_argument("--dataset", type=str.lower, metavar="NAME", help=", ".join(COLLECTIONS))
    either.add_argument(
        "--graphs",
        type=Path,
        metavar="PATH",
        help="a table of edges with a column of graphs, a table of SMILES, or a TU folder or zip",
    )
    add_data_root(data)
    files = parser.add_argument_group(
        "your own tables",
        "A COLUMN is a name, a position from 1, or `last`. Usual names, such as `graph` and "
        "`smiles`, are found without a flag.",
    )
    add_table_flags(files, _FILES, _COLUMNS, _COLUMN_LISTS)
    copies = "keep the features that equal the labels under another name"
    files.add_argument("--keep-label-copies", action="store_true", default=None, help=copies)
    text_formats.add_flags(parser, sides=False)
    return data


def load(arguments: argparse.Namespace, schema: Encoding | None = None) -> Collection:
    """Return the collection, and print what was understood."""
    if arguments.graphs is None:
        for name in (*_FILES, *_KEYWORDS, *text_formats.FLAGS):
            if getattr(arguments, name) is not None:
                raise InputError(
                    f"{flag_of(name)} describes your own graphs, so it needs --graphs."
                )
        return load_collection(arguments.dataset, arguments.data_root)
    from gclfast.files.collection import read_collection  # It loads pyarrow.

    given = {name: value for name in _KEYWORDS if (value := getattr(arguments, name)) is not None}
    files = arguments.graphs, arguments.features, arguments.labels
    formats = text_formats.given(arguments, COLLECTION_TABLES)
    collection = read_collection(*files, formats=formats, schema=schema, **given)
    print(*collection.notes, sep="\n", file=sys.stderr)
    return collection


def described(arguments: argparse.Namespace, collection: Collection) -> Json:
    """Return the metrics that say what the collection was."""
    sizes = {"graphs": len(collection), "nodes": collection.node_count}
    sizes["edges"] = collection.edge_count
    if arguments.graphs is None:
        return {"dataset": arguments.dataset, **sizes}
    name = arguments.graphs.resolve().name
    return {"dataset": name, "input_notes": list(collection.notes), **sizes}
