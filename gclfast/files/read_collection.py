"""Reads a user's collection of graphs: a table of edges or of SMILES, or TU files."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from gclfast.data.collection import Collection
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files import graph_tables, molecules
from gclfast.files.graph_labels import (
    About,
    find_labels,
    find_splits,
    graph_columns,
    graph_names,
    labels_table,
    with_labels,
)
from gclfast.files.labels import LabelSource, row_labels
from gclfast.files.options import (
    COLLECTION_TABLES,
    ReadOptions,
    TextFormat,
    formats_by_table,
    shows_options,
)
from gclfast.files.splits import SplitSource, read_split
from gclfast.files.tables.context import Context
from gclfast.files.tables.sources import TableSource, table_from
from gclfast.files.tables.table import TEXT, Table
from gclfast.files.tu import read_tu
from gclfast.files.vocabulary import (
    GRAPH_NAMES,
    SMILES_NAMES,
    counted,
    end_positions,
    first_named,
    listed,
)

_KEY_COLUMNS, _END_COLUMNS = ("graph_column", "smiles_column"), ("source_column", "target_column")


@shows_options("collection")
def read_collection(
    path: TableSource,
    features: "TableSource | None" = None,
    labels: "TableSource | None" = None,
    *,
    formats: Mapping[str, TextFormat] | None = None,
    schema: Schema | None = None,
    **options: object,
) -> Collection:
    """Read many graphs, as `gclfast train --graphs` does. Each keyword is also its flag.

    A column is given by its name, or by its position counted from 1. A data frame may stand in
    for any table.

    Args:
        path: A table of edges with a column of graphs, a table of SMILES, or a folder or zip in
            the TU format. SMILES need RDKit.
        features: For a table of edges, a table with each node's graph, id and features.
        labels: A table of the graphs' ids and labels.
        formats: How the text of "graphs", "features" or "labels" is written, if that is in doubt.
        schema: A trained model's `schema`, to read the columns that it was trained on. No
            column is then taken for the labels because of its name alone.

    Returns:
        A collection whose `notes` say what was understood. Molecules keep the order of their
        rows, and the graphs of a table of edges are sorted by id.

    Raises:
        ValueError: A file is missing, malformed or ambiguous, or the files disagree.

    Example:
        >>> import pandas
        >>> edges = pandas.DataFrame({"graph": ["a", "a", "b"], "from": [1, 2, 1], "to": [2, 3, 2]})
        >>> gclfast.read_collection(edges)
        Collection(graphs=2, nodes=5, edges=3)
    """
    forms, notes = formats_by_table(formats, COLLECTION_TABLES), list[str]()
    given = ReadOptions.from_keywords("collection", options)
    if features is None:
        _refuse(given, ("categorical", "drop_columns"), f"needs {option('features')}")
    saved = {
        k: v for k, v in (schema.read_with if schema else {}).items() if getattr(given, k) is None
    }
    expected = [*GRAPH_NAMES, *SMILES_NAMES, *saved.values()]
    expected += given.named_columns()
    about: list[About] = []
    path, joins = _only_file(path), None
    if _is_tu(path):
        columns = *_KEY_COLUMNS, *_END_COLUMNS
        _refuse(given, columns, "applies to a table, and not to TU files", features)
        collection, choices = read_tu(Path(path), given.label_kind), given
        notes += collection.notes
    else:
        table = molecules.smi_or_table(path, Context("graphs", forms["graphs"], notes, expected))
        choices = _with_key_column(table, given, saved)
        if choices.smiles_column is None:
            context = Context("features", forms["features"], notes, expected)
            joins = _EdgeTables.of(table, features, context, choices, schema)
            about = joins.about()
        else:
            collection, about = _from_smiles(table, features, choices)
    own = pa.array(collection.graph_ids.tolist(), TEXT) if joins is None else joins.graph_ids()
    kept = _by_name(about, choices)
    if labels is not None:
        context = Context("labels", forms["labels"], notes, expected, own)
        about.insert(0, labels_table(table_from(labels, context), about, own, choices))
    # The labels are found first, so that their column cannot become a feature.
    source = find_labels(about, choices, labels is not None, schema is None)
    splits = find_splits(about, source, choices)
    collection = collection if joins is None else joins.collection(source, splits, choices)
    ids = pa.array(collection.graph_ids.tolist(), TEXT)
    collection = collection if source is None else with_labels(collection, source, ids, choices)
    # A saved model needs the split only to learn from new labels.
    if splits and (schema is None or source is not None):
        collection = replace(collection, split=read_split(splits[0], ids, "graph"))
    collection = replace(collection, names=graph_names(about, ids, choices, given))
    return replace(collection, notes=tuple(dict.fromkeys(notes)), read_with=kept)


def _by_name(about: list[About], choices: ReadOptions) -> tuple[tuple[str, str], ...]:
    """Return what a model keeps. New tables may order their columns otherwise, so it has names."""
    kept = {k: v for k, v in choices.remembered("collection").items() if v is not None}
    for name in kept.keys() - {"label_kind"}:
        tables = about if name in ("id_column", "name_column") else about[-1:]
        found = ((table, table.find(kept[name])) for table, *_ in tables)
        names = (table.names[k] for table, k in found if table.named and k is not None)
        kept[name] = next(names, "") or kept[name]
    return tuple(kept.items())


def _refuse(
    choices: ReadOptions, names: Sequence[str], fault: str, features: object = None
) -> None:
    given = [name for name in names if getattr(choices, name)]
    if given := given if features is None else [*given, "features"]:
        raise InputError(f"{option(given[0])} {fault}.")


def _is_tu(source: TableSource) -> bool:
    if not isinstance(source, (str, os.PathLike)):
        return False
    path = Path(source)
    workbook = path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    zipped = path.suffix.lower() == ".zip" or (not workbook and zipfile.is_zipfile(path))
    return os.path.isdir(path) or zipped


def _only_file(source: TableSource) -> TableSource:
    """A folder with one file stands for that file, since TU files come at least in pairs."""
    if not (isinstance(source, (str, os.PathLike)) and os.path.isdir(source)):
        return source
    found = [*Path(source).glob("[!.]*")]
    alone = len(found) == 1 and found[0].is_file() and not found[0].name.endswith("_A.txt")
    return found[0] if alone else source


def _with_key_column(table: Table, given: ReadOptions, saved: dict[str, str]) -> ReadOptions:
    """Decide whether the rows are edges or molecules, and name the column that says so."""
    keys = {"graph_column": GRAPH_NAMES, "smiles_column": SMILES_NAMES}
    if given.graph_column and given.smiles_column:
        raise InputError(f"Pass {' or '.join(map(option, keys))}, and not both.")
    # The model's columns count where this table has them. The others are in other tables.
    own = (*keys, "source_column", "target_column", *["id_column"] * ("smiles_column" in saved))
    usable = {k: v for k, v in saved.items() if k not in own or table.find(v) is not None}
    if given.graph_column or given.smiles_column:
        usable = {name: value for name, value in usable.items() if name not in keys}
    choices = replace(given, **usable)  # type: ignore[arg-type]
    if choices.graph_column or choices.smiles_column:
        return choices
    if not table.named and table.path.suffix.lower() == ".smi":
        return replace(choices, smiles_column="1")
    graph, smiles = (first_named(table.names, names) for names in keys.values())
    # Edges may carry their molecule's SMILES, and molecules an id like a graph's.
    most = len(table) / (2 if end_positions(table.names) is None else 1)
    if graph is not None and (smiles is None or len(table.text(graph).unique()) < most):
        return replace(choices, graph_column=table.names[graph])
    if smiles is not None:
        return replace(choices, smiles_column=table.names[smiles])
    raise InputError(
        f"{table.path}: no column is known to hold the graphs or their SMILES. It has "
        f"{listed(table.names, 12)}. Pass {option('graph_column')} for a table of edges, or "
        f"{option('smiles_column')} for molecules. For TU files, pass their folder."
    )


def _from_smiles(
    table: Table, features: object, choices: ReadOptions
) -> tuple[Collection, list[About]]:
    _refuse(choices, _END_COLUMNS, "applies to a table of edges, and not to SMILES", features)
    smiles = table.require(choices.smiles_column or "", "smiles_column")
    position = molecules.id_position(table, choices, smiles)
    collection = molecules.read_molecules(table, smiles, position)
    return collection, [(table, pa.array(collection.graph_ids.tolist(), TEXT), position)]


class _EdgeTables(NamedTuple):
    edges: graph_tables.Edges
    nodes: graph_tables.Nodes | None
    model: Schema | None

    @classmethod
    def of(
        cls,
        table: Table,
        source: "TableSource | None",
        context: Context,
        choices: ReadOptions,
        schema: Schema | None,
    ) -> "_EdgeTables":
        graph = table.require(choices.graph_column or "", "graph_column")
        edges = graph_tables.Edges.of(table, graph, choices)
        names = () if schema is None else schema.names or ()
        if source is not None:
            ids = pa.concat_arrays([table.ids(k).unique() for k in (graph, *edges.ends)])
            context = context._replace(ids=ids, expected=[*context.expected, *names])
            nodes = graph_tables.Nodes.of(table_from(source, context), edges, choices)
            return cls(edges, nodes, schema)
        if names == molecules.ATOM_LABELS:
            raise InputError(f"The model was trained on SMILES, and {table.path} holds edges.")
        if names:
            raise InputError(
                f"The model was trained on the node features {listed(names)}. Pass them with "
                f"{option('features')}."
            )
        return cls(edges, None, schema)

    def about(self) -> list[About]:
        table, graph, _ = self.edges
        of_edges: About = table, table.ids(graph), graph
        return [(self.nodes.table, self.nodes.graphs, None), of_edges] if self.nodes else [of_edges]

    def graph_ids(self) -> pa.Array:
        return pa.concat_arrays([ids for _, ids, _ in self.about()]).unique()

    def collection(
        self, labels: LabelSource | None, splits: list[SplitSource], choices: ReadOptions
    ) -> Collection:
        (table, graph, ends), nodes, taken = self.edges, self.nodes, set[int]()
        used = {graph, *ends} | graph_columns(table, table.ids(graph), labels, choices)
        used |= {split.position for split in splits if split.table is table}
        if ignored := [k for k in range(len(table.names)) if k not in used]:
            table.note(f"ignored the edges' columns {table.listed(ignored)}")
        if nodes is not None:
            taken = graph_columns(nodes.table, nodes.graphs, labels, choices)
            if not choices.keep_label_copies:
                taken |= {split.position for split in splits if split.table is nodes.table}
            for position in taken - nodes.keys:
                nodes.table.note(f"{nodes.table.title(position)} describes whole graphs, not nodes")
        known = None if nodes is None else row_labels(labels, nodes.graphs, choices)
        collection = graph_tables.joined(self.edges, nodes, taken, choices, self.model, known)
        sizes = len(collection), collection.node_count, collection.edge_count
        table.notes.append(", ".join(map(counted, sizes, ("graph", "node", "undirected edge"))))
        return collection
