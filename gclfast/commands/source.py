"""Adds and reads the flags that say where the data comes from: a named data set, or files."""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from gclfast.commands.flags import FlagGroup, add_data_root, flag_of
from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.datasets.catalog import COLLECTIONS, DATASETS, load_collection, load_dataset
from gclfast.datasets.synthetic import DEFAULT_NODES
from gclfast.errors import InputError, require_choice
from gclfast.files.options import (
    COLLECTION_TABLES,
    TABLES,
    Reader,
    ReadOptions,
    TextFormat,
    ValueKind,
)
from gclfast.runtime.typing import Json

_GRAPH_FILES = {
    "edges": "a table (text, workbook, Parquet), a matrix, GML, GraphML, GEXF, Pajek, SIF or JSON; "
    "or several tables, whose headers name the types of their nodes",
    "features": "a table of nodes, .npy, .npz or JSON; or several tables, each named after a type "
    "by its ids; without any, the edges give the features",
    "labels": "a table of ids and labels, for the scores and the answers; training never sees them",
}
_COLLECTION_FILES = {
    "features": "for a table of edges, a table with each node's graph, id and features",
    "labels": "a table of the graphs' ids and labels; training never sees them",
}
# Every default is None, which tells a flag that was left out from one that was given.
_FLAG_FORMS: dict[ValueKind, Json] = {
    ValueKind.COLUMN: {"metavar": "COLUMN"},
    ValueKind.COLUMNS: {"metavar": "COLUMN", "nargs": "+", "action": "extend"},
    ValueKind.CHOICE: {"metavar": "NAME"},
    ValueKind.IDS: {"metavar": "IDS"},
    ValueKind.SWITCH: {"action": "store_true", "default": None},
    ValueKind.YES_OR_NO: {"action": argparse.BooleanOptionalAction},
}


def add_flags(parser: argparse.ArgumentParser, whole_graphs: bool, training: bool) -> FlagGroup:
    """Add the flags that name the data, and return the group of `--dataset`."""
    reader: Reader = "collection" if whole_graphs else "graph"
    data = _add_collection_names(parser) if whole_graphs else _add_graph_names(parser)
    files = parser.add_argument_group(
        "your own files",
        "A COLUMN is a name, a position from 1, or `last`. Without a flag, a column is found by "
        "a usual name or by its place.",
    )
    for name, description in (_COLLECTION_FILES if whole_graphs else _GRAPH_FILES).items():
        several: Json = (
            {} if whole_graphs or name == "labels" else {"nargs": "+", "action": "extend"}
        )
        files.add_argument(flag_of(name), type=Path, metavar="FILE", help=description, **several)
    for name, declared in ReadOptions.declared(reader).items():
        if training or reader in declared.embed:
            form = _FLAG_FORMS[declared.kind]
            files.add_argument(flag_of(name), help=declared.help_for(reader), **form)
    texts = parser.add_argument_group(
        "how the files are written",
        "Needed only if a file is ambiguous. Each applies to all the files, or to one, as in "
        "`--header labels=no`, and may be repeated.",
    )
    for each in fields(TextFormat):
        if reader in each.metadata["readers"]:
            metavar = "yes|no" if each.metadata["kind"] is bool else "VALUE"
            description = each.metadata["help"]
            texts.add_argument(
                flag_of(each.name), help=description, metavar=metavar, action="append"
            )
    return data


def _add_graph_names(parser: argparse.ArgumentParser) -> FlagGroup:
    data = parser.add_argument_group("a named data set")
    data.add_argument("--dataset", type=str.lower, metavar="NAME", help=", ".join(DATASETS))
    add_data_root(data)
    data.add_argument(
        "--nodes", type=int, metavar="N", help=f"size of `synthetic` (default: {DEFAULT_NODES})"
    )
    return data


def _add_collection_names(parser: argparse.ArgumentParser) -> FlagGroup:
    data = parser.add_argument_group("the graphs")
    either = data.add_mutually_exclusive_group(required=True)
    either.add_argument("--dataset", type=str.lower, metavar="NAME", help=", ".join(COLLECTIONS))
    either.add_argument(
        "--graphs",
        type=Path,
        metavar="PATH",
        help="a table of edges with a column of graphs, SMILES, an SDF file, or a TU folder or zip",
    )
    add_data_root(data)
    return data


@dataclass(frozen=True)
class Source:
    """The data that a command was given: a named data set, or the user's files."""

    whole_graphs: bool
    dataset: str | None = None
    data_root: str | None = None
    nodes: int | None = None
    path: Path | list[Path] | None = None  # This is the value of --edges or of --graphs.
    features: Path | list[Path] | None = None
    labels: Path | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    formats: Mapping[str, TextFormat] = field(default_factory=dict)

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any], whole_graphs: bool) -> "Source":
        """Take the parsed flags by their names, and refuse those that do not go together."""
        given = {name: value for name, value in flags.items() if value is not None}
        keywords = ReadOptions.declared("collection" if whole_graphs else "graph")
        tables = COLLECTION_TABLES if whole_graphs else TABLES
        path, features, labels = (given.get(table) for table in tables)
        if path is None:
            needs = "graphs, so it needs --graphs" if whole_graphs else "graph, so it needs --edges"
            for name in (*tables, *keywords, *(each.name for each in fields(TextFormat))):
                if name in given:
                    raise InputError(f"{flag_of(name)} describes your own {needs}.")
            if "dataset" not in given:
                raise InputError(f"Name the graph with {flag_of(tables[0])} or --dataset.")
            return cls(whole_graphs, given["dataset"], given.get("data_root"), given.get("nodes"))
        if "dataset" in given or "nodes" in given:
            raise InputError(
                f"{flag_of(tables[0])} reads your own graph, so leave out --dataset and --nodes."
            )
        return cls(
            whole_graphs,
            path=path,
            features=features,
            labels=labels,
            options={name: given[name] for name in keywords if name in given},
            formats=_text_formats(given, tables),
        )

    @property
    def name(self) -> str:
        """Return what the metrics call the data."""
        if self.path is None:
            return str(self.dataset)
        if isinstance(self.path, Path):  # A collection may be a folder such as ".".
            return self.path.resolve().name
        return ", ".join(path.name for path in self.path)

    @property
    def inputs(self) -> list[Path]:
        """Return every file that is read."""
        given = self.path, self.features, self.labels
        paths = [path for each in given for path in (each if isinstance(each, list) else [each])]
        if self.options.get("row_ids") not in (None, "0", "1", "sorted"):
            paths.append(Path(self.options["row_ids"]))
        return [path for path in paths if path is not None]

    @property
    def names_labels(self) -> bool:
        """Return whether the user has pointed to labels, which may also just come with the data."""
        return self.labels is not None or self.options.get("label_column") is not None

    def with_options(self, **reader_keywords: Any) -> "Source":
        """Return a source that reads its files with these keywords, in place of their flags."""
        if self.path is None:
            return self
        return replace(self, options={**self.options, **reader_keywords})

    def load(self, schema: Any = None) -> Graph | Collection:
        """Return the data, and print what was understood. `schema` is that of a trained model."""
        if self.path is None:
            if self.whole_graphs:
                return load_collection(self.name, self.data_root)
            return load_dataset(self.name, self.data_root, nodes=self.nodes)
        # These load pyarrow, which a named data set does not need.
        from gclfast.files.read_collection import read_collection
        from gclfast.files.read_graph import read_graph

        read: Callable[..., Graph | Collection] = (
            read_collection if self.whole_graphs else read_graph
        )
        files = self.path, self.features, self.labels
        data = read(*files, formats=self.formats, schema=schema, **self.options)
        print(*data.notes, sep="\n", file=sys.stderr)
        return data


def _text_formats(given: Mapping[str, Any], tables: Sequence[str]) -> dict[str, TextFormat]:
    """Read flags such as `--header no`, for all the files, and `--header labels=no`, for one."""
    shared: Json = {}
    own: dict[str, Json] = {table: {} for table in tables}
    for each in fields(TextFormat):
        flag, kind = flag_of(each.name), each.metadata["kind"]
        for text in given.get(each.name, ()):
            table, equals, value = text.partition("=")
            if table and equals:
                require_choice(f"The file in {flag}", table, tables)
                own[table][each.name] = _parsed(flag, kind, value)
            else:
                shared[each.name] = _parsed(flag, kind, text)
    return {table: TextFormat(**shared | own[table]) for table in tables}


def _parsed(flag: str, kind: type, text: str) -> str | int:
    if kind is bool:
        require_choice(flag, text.lower(), ("yes", "no"))
        return text.lower() == "yes"
    return int(text) if kind is int and text.isdecimal() else text
