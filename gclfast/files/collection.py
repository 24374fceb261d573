"""Reads a user's collection of graphs: a table of edges or of SMILES, or TU files."""

import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.collection import Collection
from gclfast.errors import InputError, option
from gclfast.files import graph_tables, molecules
from gclfast.files import ids as joining
from gclfast.files.content import as_utf8, read_bytes
from gclfast.files.formats import read_table
from gclfast.files.header import Context
from gclfast.files.labels import LabelSource, label_source, read_labels
from gclfast.files.options import COLLECTION_TABLES, Choices, TextFormat, formats_by_table
from gclfast.files.sources import Source, table_from
from gclfast.files.table import TEXT, Table, positions_in
from gclfast.files.tu import read_tu
from gclfast.files.vocabulary import (
    GRAPH_NAMES,
    SMILES_NAMES,
    counted,
    end_positions,
    first_named,
    label_position,
    listed,
    name_key,
)

_KEPT = (
    "graph_column",
    "smiles_column",
    "source_column",
    "target_column",
    "id_column",
    "name_column",
    "label_kind",
)
# A table says something about graphs: each of its rows has one's id, from this column.
_About = tuple[Table, pa.Array, int | None]


class Saved(Protocol):
    """This is the part of a model's `schema` that says how its tables were read."""

    @property
    def read_with(self) -> tuple[tuple[str, str], ...]: ...
    def names_of(self, part: str) -> tuple[str, ...]: ...


def read_collection(
    path: Source,
    features: "Source | None" = None,
    labels: "Source | None" = None,
    *,
    graph_column: str | int | None = None,
    smiles_column: str | int | None = None,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    id_column: str | int | None = None,
    label_column: str | int | None = None,
    name_column: str | int | None = None,
    label_kind: str | None = None,
    categorical: Sequence[str | int] = (),
    drop_columns: Sequence[str | int] = (),
    formats: Mapping[str, TextFormat] | None = None,
    schema: Saved | None = None,
) -> Collection:
    """Read many graphs, as `gclfast train --graphs` does. Each keyword is also its flag.

    A column is given by its name, or by its position counted from 1. A data frame may stand in
    for any table.

    Args:
        path: A table of edges with a column of graphs, a table of SMILES, or a folder or zip in
            the TU format. SMILES need RDKit.
        features: For a table of edges, a table with each node's graph, id and features.
        labels: A table of the graphs' ids and labels.
        graph_column: The graph of each edge. A name such as "graph" or "graph_id" is found.
        smiles_column: The molecules. The name "smiles" is found.
        id_column: The ids of the molecules, or those of the nodes in `features`.
        label_column: The labels, in `labels` or else in another of the tables.
        name_column: Readable names of the graphs.
        label_kind: "classes" or "numbers". By default, varied labels with fractions are numbers.
        categorical: Columns of `features` whose numbers are categories, as text always is.
        drop_columns: Columns of `features` to leave out.
        formats: How the text of "graphs", "features" or "labels" is written, if that is in doubt.
        schema: A trained model's `schema`, to read the columns that it was trained on.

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
    given = Choices.of(
        graph_column=graph_column,
        smiles_column=smiles_column,
        source_column=source_column,
        target_column=target_column,
        id_column=id_column,
        label_column=label_column,
        name_column=name_column,
        label_kind=label_kind,
        categorical=categorical,
        drop_columns=drop_columns,
    )
    if features is None:
        _refuse(given, ("categorical", "drop_columns"), f"needs {option('features')}")
    saved = {k: v for k, v in (schema.read_with if schema else ()) if getattr(given, k) is None}
    expected = [*GRAPH_NAMES, *SMILES_NAMES, *saved.values()]
    expected += [getattr(given, name) for name in (*_KEPT[:-1], "label_column")]
    about: list[_About] = []
    path, joins = _only_file(path), None
    if _is_tu(path):
        _refuse(given, _KEPT[:4], "applies to a table, and not to TU files", features)
        collection, choices = read_tu(Path(path), given.label_kind), given
        notes += collection.notes
    else:
        table = _main_table(path, Context("graphs", forms["graphs"], notes, expected))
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
        about.insert(0, _labels_table(table_from(labels, context), about, own, choices))
    # The labels are found first, so that their column cannot become a feature.
    source = _label_source(about, choices, labels is not None)
    collection = collection if joins is None else joins.collection(source, choices)
    ids = pa.array(collection.graph_ids.tolist(), TEXT)
    collection = collection if source is None else _with_labels(collection, source, ids, choices)
    collection = replace(collection, names=_names(about, ids, choices, given))
    return replace(collection, notes=tuple(dict.fromkeys(notes)), read_with=kept)


def _by_name(about: list[_About], choices: Choices) -> tuple[tuple[str, str], ...]:
    """Return what a model keeps. New tables may order their columns otherwise, so it has names."""
    kept = {name: value for name in _KEPT if (value := getattr(choices, name)) is not None}
    for name in kept.keys() - {"label_kind"}:
        tables = about if name in ("id_column", "name_column") else about[-1:]
        found = ((table, table.find(kept[name])) for table, *_ in tables)
        names = (table.names[k] for table, k in found if table.named and k is not None)
        kept[name] = next(names, "") or kept[name]
    return tuple(kept.items())


def _refuse(choices: Choices, names: Sequence[str], fault: str, features: object = None) -> None:
    given = [name for name in names if getattr(choices, name)]
    if given := given if features is None else [*given, "features"]:
        raise InputError(f"{option(given[0])} {fault}.")


def _is_tu(source: Source) -> bool:
    if not isinstance(source, (str, os.PathLike)):
        return False
    path = Path(source)
    workbook = path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    zipped = path.suffix.lower() == ".zip" or (not workbook and zipfile.is_zipfile(path))
    return os.path.isdir(path) or zipped


def _only_file(source: Source) -> Source:
    """A folder with one file stands for that file, since TU files come at least in pairs."""
    if not (isinstance(source, (str, os.PathLike)) and os.path.isdir(source)):
        return source
    found = [*Path(source).glob("[!.]*")]
    alone = len(found) == 1 and found[0].is_file() and not found[0].name.endswith("_A.txt")
    return found[0] if alone else source


def _main_table(source: Source, context: Context) -> Table:
    """A line of a .smi file has a molecule, whitespace and its name. A header is rare."""
    if not (isinstance(source, (str, os.PathLike)) and Path(source).suffix.lower() == ".smi"):
        return table_from(source, context)
    path, form = Path(source), context.form
    text = as_utf8(path, read_bytes(path), form.encoding, context.notes)
    named = b"smiles" in text.partition(b"\n")[0].lower() if form.header is None else form.header
    if named or form.separator is not None:
        return table_from(path, context._replace(form=replace(form, header=named)))
    text = text if b"\t" in text else re.sub(rb"(?m)^ *(\S+) +(?=\S)", rb"\1\t", text)
    form = replace(form, header=False, separator="\t", encoding="utf-8")
    return read_table(path, text, context._replace(form=form))


def _with_key_column(table: Table, given: Choices, saved: dict[str, str]) -> Choices:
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
    table: Table, features: object, choices: Choices
) -> tuple[Collection, list[_About]]:
    _refuse(choices, _KEPT[2:4], "applies to a table of edges, and not to SMILES", features)
    smiles = table.require(choices.smiles_column or "", "smiles_column")
    position = molecules.id_position(table, choices, smiles)
    collection = molecules.read_molecules(table, smiles, position)
    return collection, [(table, pa.array(collection.graph_ids.tolist(), TEXT), position)]


class _EdgeTables(NamedTuple):
    edges: graph_tables.Edges
    nodes: graph_tables.Nodes | None
    model: graph_tables.ModelColumns

    @classmethod
    def of(
        cls,
        table: Table,
        source: "Source | None",
        context: Context,
        choices: Choices,
        schema: Saved | None,
    ) -> "_EdgeTables":
        graph = table.require(choices.graph_column or "", "graph_column")
        edges = graph_tables.Edges.of(table, graph, choices)
        model = (schema.names_of("labels"), schema.names_of("attributes")) if schema else ((), ())
        if source is not None:
            ids = pa.concat_arrays([table.ids(k).unique() for k in (graph, *edges.ends)])
            context = context._replace(ids=ids, expected=[*context.expected, *model[0], *model[1]])
            return cls(
                edges, graph_tables.Nodes.of(table_from(source, context), edges, choices), model
            )
        if tuple(model[0]) == molecules.ATOM_LABELS:
            raise InputError(f"The model was trained on SMILES, and {table.path} holds edges.")
        if any(model):
            raise InputError(
                f"The model was trained on the node features {listed([*model[0], *model[1]])}. "
                f"Pass them with {option('features')}."
            )
        return cls(edges, None, model)

    def about(self) -> list[_About]:
        table, graph, _ = self.edges
        of_edges: _About = table, table.ids(graph), graph
        return [(self.nodes.table, self.nodes.graphs, None), of_edges] if self.nodes else [of_edges]

    def graph_ids(self) -> pa.Array:
        return pa.concat_arrays([ids for _, ids, _ in self.about()]).unique()

    def collection(self, labels: LabelSource | None, choices: Choices) -> Collection:
        """A column that describes whole graphs must not reach the encoder as a feature."""

        def described(table: Table, graphs: pa.Array) -> set[int]:
            name = table.find(choices.name_column) if choices.name_column else None
            found = {k for k in (name, label_position(table.names)) if k is not None}
            found = {k for k in found if _is_per_graph(table, graphs, k)}
            if labels is not None and labels.table is table:
                return found | {labels.label}
            if labels is None or not (labels.table.named and table.named):
                return found
            namesake = table.by_name(labels.table.names[labels.label])
            # Nodes often have a `label` of their own. Any other name means the graphs' labels.
            if namesake is not None and name_key(table.names[namesake]) != "label":
                found.add(namesake)
            return found

        (table, graph, ends), nodes, taken = self.edges, self.nodes, set[int]()
        used = {graph, *ends} | described(table, table.ids(graph))
        if ignored := [k for k in range(len(table.names)) if k not in used]:
            table.note(f"ignored the edges' columns {table.listed(ignored)}")
        if nodes is not None:
            for position in (taken := described(nodes.table, nodes.graphs)) - nodes.keys:
                nodes.table.note(f"{nodes.table.title(position)} describes whole graphs, not nodes")
        collection = graph_tables.joined(self.edges, nodes, taken, choices, self.model)
        sizes = len(collection), collection.node_count, collection.edge_count
        table.notes.append(", ".join(map(counted, sizes, ("graph", "node", "undirected edge"))))
        return collection


def _is_per_graph(table: Table, graphs: pa.Array, position: int) -> bool:
    """Return whether the filled cells of each graph agree."""
    filled = pc.not_equal(table.text(position), "")
    cells, graphs = table.text(position).filter(filled), graphs.filter(filled)
    return cells.equals(cells.take(positions_in(graphs, graphs)))


def _labels_table(table: Table, about: list[_About], ids: pa.Array, choices: Choices) -> _About:
    """Its ids are in a column that is named like the graphs' own, or else in the likeliest."""
    names = [own.names[k] for own, _, k in about if own.named and k is not None]
    names += [choices.id_column] if choices.id_column and not choices.graph_column else []
    found = (table.by_name(name) for name in names if table.named and name)
    position = next((k for k in found if k is not None), first_named(table.names, GRAPH_NAMES))
    table.noun = "graph"
    smiles = first_named(table.names, SMILES_NAMES) if choices.smiles_column else None
    if position is None and smiles is not None:
        raise InputError(
            f"{table.path} has SMILES, and no column that is named like the molecules' ids. Add "
            f"one, or pass {option('id_column', table.names[smiles])}."
        )
    position = joining.id_column(table, None, ids, False) if position is None else position
    what, own = f"{table.path}: {table.title(position)}", table.ids(position)
    joining.require_overlap(what, own, ids, "graph")
    joining.require_same_numbering(what, own, ids, "graph", "remove the row that matches none")
    table.note(f"ids from {table.title(position)}")
    return table, own, position


def _label_source(about: list[_About], choices: Choices, has_file: bool) -> LabelSource | None:
    if has_file:
        return label_source(*about[0], choices)
    wanted = choices.label_column
    for table, ids, position in about:
        # Among edges, such names as `target` and `label` mean something else.
        of_edges = choices.graph_column and table is about[-1][0]
        label = table.find(wanted) if wanted else None if of_edges else label_position(table.names)
        if label is not None and (len(about) == 1 or _is_per_graph(table, ids, label)):
            chosen = replace(choices, label_column=str(wanted or table.names[label]))
            return label_source(table, ids, position, chosen)
    if wanted is not None:
        names = [*dict.fromkeys(name for table, *_ in about for name in table.names)]
        raise InputError(
            f"{option('label_column')}: no column {wanted!r} has one value for each graph. The "
            f"columns are {listed(names, 12) or 'in no table'}."
        )
    if choices.smiles_column and len(about[0][0].names) > 1 + (about[0][2] is not None):
        about[0][0].note(f"no labels are read; {option('label_column')} names their column")
    return None


def _with_labels(
    collection: Collection, source: LabelSource, ids: pa.Array, choices: Choices
) -> Collection:
    source.table.noun = "graph"
    if source.split is not None:
        source.table.note("the split is not used, since graphs are scored in folds")
    found = read_labels(source._replace(split=None), ids, choices.label_kind, both=False)
    if found.targets is not None:
        return replace(collection, labels=None, class_names=None, targets=found.targets)
    return replace(collection, labels=found.classes, class_names=found.names, targets=None)


def _names(
    about: list[_About], ids: pa.Array, choices: Choices, given: Choices
) -> np.ndarray | None:
    for table, own, _ in about if choices.name_column else ():
        if (position := table.find(choices.name_column or "")) is not None:
            table.note(f"names from {table.title(position)}")
            names = table.text(position).take(pc.index_in(ids, value_set=own))
            return np.array(names.fill_null("").to_pylist(), dtype=object)
    if given.name_column is not None:
        raise InputError(f"{option('name_column')}: no table has a column {given.name_column!r}.")
    return None
