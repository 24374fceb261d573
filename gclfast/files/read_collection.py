"""Reads a user's collection of graphs: a table of edges or of SMILES, or TU files."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from gclfast.data.collection import Collection
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.files.collections.edge_tables import EdgeTable, NodeRows, collection_of
from gclfast.files.collections.labels import (
    GraphRows,
    find_labels,
    find_splits,
    graph_names,
    labels_table,
    with_labels,
)
from gclfast.files.collections.molecule_files import molecules_or_table
from gclfast.files.collections.molecules import ATOM_LABELS, read_molecules
from gclfast.files.collections.tu import read_tu
from gclfast.files.options import (
    COLLECTION_TABLES,
    FEATURE_OPTIONS,
    ReadOptions,
    TextFormat,
    formats_by_table,
    shows_options,
)
from gclfast.files.splits import read_split
from gclfast.files.tables.context import Context
from gclfast.files.tables.sources import TableSource, table_from
from gclfast.files.tables.table import TEXT, Table, positions_in
from gclfast.files.vocabulary import GRAPH_NAMES, SMILES_NAMES, end_positions, first_named
from gclfast.runtime.wording import listed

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
        path: A table of edges with a column of graphs, a table of SMILES, a .smi or an SDF file,
            or a folder or zip in the TU format. Molecules need RDKit.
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
        _refuse(given, FEATURE_OPTIONS, f"needs {option('features')}")
    saved = {
        k: v for k, v in (schema.read_with if schema else {}).items() if getattr(given, k) is None
    }
    expected = [*GRAPH_NAMES, *SMILES_NAMES, *saved.values()]
    expected += given.named_columns()
    path, edges, nodes, graph_rows = _only_file(path), None, None, list[GraphRows]()
    if _is_tu(path):
        refused = *_KEY_COLUMNS, *_END_COLUMNS, "scaffold_split"
        _refuse(given, refused, "applies to a table, and not to TU files", features)
        # There, the option names a column of the graphs' attributes.
        column = given.label_column if labels is None else None
        collection = read_tu(Path(path), given.label_kind, column)
        choices = given if labels is not None else replace(given, label_column=None)
        notes += collection.notes
    else:
        table, smiles = molecules_or_table(
            path, Context("graphs", forms["graphs"], notes, expected)
        )
        choices = _with_key_column(table, given, saved, smiles)
        if choices.smiles_column is None:
            _refuse(
                choices, ["scaffold_split"], "applies to molecules, and not to a table of edges"
            )
            edges = EdgeTable.of(table, choices)
            context = Context("features", forms["features"], notes, expected)
            nodes = _node_rows(edges, features, context, choices, schema)
            graph_rows = [GraphRows(nodes.table, nodes.graphs, None)] if nodes else []
            graph_rows.append(edges.rows)
        else:
            _refuse(
                choices, _END_COLUMNS, "applies to a table of edges, and not to SMILES", features
            )
            collection, rows = read_molecules(table, choices)
            graph_rows = [rows]
    if choices.scaffold_split:
        _refuse(
            given, ["split_column"], f"and {option('scaffold_split')} each give a split. Drop one"
        )
    own = pa.concat_arrays(
        [rows.graphs for rows in graph_rows] or [pa.array(collection.graph_ids.tolist(), TEXT)]
    ).unique()
    kept = _by_name(graph_rows, choices)
    if labels is not None:
        context = Context("labels", forms["labels"], notes, expected, own)
        graph_rows.insert(0, labels_table(table_from(labels, context), graph_rows, own, choices))
    # The labels are found first, so that their column cannot become a feature.
    source = find_labels(graph_rows, choices, labels is not None, schema is None)
    splits = [] if choices.scaffold_split else find_splits(graph_rows, source, choices)
    if edges is not None:
        collection = collection_of(edges, nodes, source, splits, choices, schema)
    ids = pa.array(collection.graph_ids.tolist(), TEXT)
    collection = collection if source is None else with_labels(collection, source, ids, choices)
    # A saved model needs the split only to learn from new labels.
    if splits and (schema is None or source is not None):
        collection = replace(collection, split=read_split(splits[0], ids, "graph"))
    collection = replace(collection, names=graph_names(graph_rows, ids, choices, given))
    collection = replace(
        collection,
        notes=tuple(dict.fromkeys(notes)),
        read_with=kept,
        keeps_label_copies=choices.keep_label_copies,
    )
    # A saved model knows which columns it left out.
    return collection.without_label_copies(count_from=1) if schema is None else collection


def _by_name(graph_rows: list[GraphRows], choices: ReadOptions) -> tuple[tuple[str, str], ...]:
    """Return what a model keeps. New tables may order their columns otherwise, so it has names."""
    kept = {k: v for k, v in choices.remembered("collection").items() if v is not None}
    for name in kept.keys() - {"label_kind", "id_kind"}:
        tables = graph_rows if name in ("id_column", "name_column") else graph_rows[-1:]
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


def _with_key_column(
    table: Table, given: ReadOptions, saved: dict[str, str], structures: str | None
) -> ReadOptions:
    """Decide whether the rows are edges or molecules, and name the column that says so."""
    keys = {"graph_column": GRAPH_NAMES, "smiles_column": SMILES_NAMES}
    if given.graph_column and given.smiles_column:
        raise InputError(f"Pass {' or '.join(map(option, keys))}, and not both.")
    # The model's columns count where this table has them. The others are in other tables.
    own = (*keys, "source_column", "target_column", *["id_column"] * ("smiles_column" in saved))
    usable = {k: v for k, v in saved.items() if k not in own or table.find(v) is not None}
    if table.named:  # A position is of a file without a header.
        usable = {k: v for k, v in usable.items() if k not in keys or not v.isdecimal()}
    if structures is not None and not (given.graph_column or given.smiles_column):
        given = replace(given, smiles_column=structures)
    if given.graph_column or given.smiles_column:
        usable = {name: value for name, value in usable.items() if name not in keys}
    choices = replace(given, **usable)  # type: ignore[arg-type]
    if choices.graph_column or choices.smiles_column:
        return choices
    graph, smiles = (first_named(table.names, names) for names in keys.values())
    # Edges may carry their molecule's SMILES. Their ends then name the same atoms.
    ends = end_positions(table.names)
    has_edges = ends is not None and (positions_in(*map(table.text, ends)) >= 0).any()
    if graph is not None and (smiles is None or has_edges or choices.source_column):
        return replace(choices, graph_column=table.names[graph])
    if smiles is not None:
        return replace(choices, smiles_column=table.names[smiles])
    raise InputError(
        f"{table.path}: no column is known to hold the graphs or their SMILES. It has:"
        f"{table.samples(range(len(table.names)))}\nPass {option('graph_column')} for a table of "
        f"edges, or {option('smiles_column')} for molecules. For TU files, pass their folder."
    )


def _node_rows(
    edges: EdgeTable,
    source: "TableSource | None",
    context: Context,
    choices: ReadOptions,
    schema: Schema | None,
) -> NodeRows | None:
    table, names = edges.table, () if schema is None else schema.names or ()
    if source is not None:
        ids = pa.concat_arrays([table.ids(k).unique() for k in (edges.graph, *edges.ends)])
        context = context._replace(ids=ids, expected=[*context.expected, *names])
        return NodeRows.of(table_from(source, context), edges, choices)
    if names == ATOM_LABELS:
        raise InputError(f"The model was trained on SMILES, and {table.path} holds edges.")
    if names:
        raise InputError(
            f"The model was trained on the node features {listed(names)}. Pass them with "
            f"{option('features')}."
        )
    return None
