"""Finds the labels, the split and the names of whole graphs, in whichever table has them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.collection import Collection
from gclfast.errors import InputError, option
from gclfast.files import ids as joining
from gclfast.files.labels import LabelSource, label_source, read_labels
from gclfast.files.options import Choices
from gclfast.files.splits import NO_SPLIT, SplitSource, split_position
from gclfast.files.table import Table, positions_in
from gclfast.files.vocabulary import (
    GRAPH_NAMES,
    SMILES_NAMES,
    first_named,
    label_position,
    listed,
    name_key,
)

# A table says something about graphs: each of its rows has one's id, from this column.
About = tuple[Table, pa.Array, int | None]


def _is_per_graph(table: Table, graphs: pa.Array, position: int) -> bool:
    """Return whether the filled cells of each graph agree."""
    filled = pc.not_equal(table.text(position), "")
    cells, graphs = table.text(position).filter(filled), graphs.filter(filled)
    return cells.equals(cells.take(positions_in(graphs, graphs)))


def graph_columns(
    table: Table, graphs: pa.Array, labels: LabelSource | None, choices: Choices
) -> set[int]:
    """Return the columns that describe whole graphs, which must not become features."""
    name = table.find(choices.name_column) if choices.name_column else None
    usual = (k for k in (name, label_position(table.names)) if k is not None)
    found = {k for k in usual if _is_per_graph(table, graphs, k)}
    if labels is not None and labels.table is table:
        return found | {labels.label}
    if labels is not None and labels.table.named and table.named:
        namesake = table.by_name(labels.table.names[labels.label])
        # Nodes often have a `label` of their own. Any other name means the graphs' labels.
        if namesake is not None and name_key(table.names[namesake]) != "label":
            found.add(namesake)
    return found


def labels_table(table: Table, about: list[About], ids: pa.Array, choices: Choices) -> About:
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


def find_labels(
    about: list[About], choices: Choices, has_file: bool, training: bool
) -> LabelSource | None:
    """Only training guesses a column, since new labels would displace a model's predictor."""
    if has_file:
        return label_source(*about[0], choices)
    wanted = choices.label_column
    if wanted is None and not training:
        return None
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


def _mostly_varies(table: Table, graphs: pa.Array, position: int) -> bool:
    """Return whether most graphs have several values, as when their nodes or edges are split."""
    filled = pc.not_equal(table.text(position), "")
    cells, graphs = table.text(position).filter(filled), graphs.filter(filled)
    varying = graphs.filter(pc.not_equal(cells, cells.take(positions_in(graphs, graphs))))
    return 2 * len(varying.unique()) > len(graphs.unique())


def find_splits(
    about: list[About], labels: LabelSource | None, choices: Choices
) -> list[SplitSource]:
    """Return each table's column of a split. The first counts, and none is a feature."""
    found, given = list[SplitSource](), choices.split_column
    if given == NO_SPLIT:
        return found
    for table, ids, _ in about:
        # A position means a column of the first table alone.
        position = split_position(table, given if not found else None)
        if found and position is None and found[0].table.named and table.named:
            position = table.by_name(found[0].table.names[found[0].position])
        if position is None or (labels and labels.table is table and labels.label == position):
            continue
        if given is None and _mostly_varies(table, ids, position):
            table.note(f"{table.title(position)} varies within graphs, so it is not their split")
        else:
            found.append(SplitSource(table, ids, position))
    if given is not None and not found:
        raise InputError(f"{option('split_column')}: no table has a column {given!r}.")
    return found


def with_labels(
    collection: Collection, source: LabelSource, ids: pa.Array, choices: Choices
) -> Collection:
    source.table.noun = "graph"
    found = read_labels(source, ids, choices.label_kind, both=False)
    if found.targets is not None:
        return replace(collection, labels=None, class_names=None, targets=found.targets)
    return replace(collection, labels=found.classes, class_names=found.names, targets=None)


def graph_names(
    about: list[About], ids: pa.Array, choices: Choices, given: Choices
) -> np.ndarray | None:
    for table, own, _ in about if choices.name_column else ():
        if (position := table.find(choices.name_column or "")) is not None:
            table.note(f"names from {table.title(position)}")
            names = table.text(position).take(pc.index_in(ids, value_set=own))
            return np.array(names.fill_null("").to_pylist(), dtype=object)
    if given.name_column is not None:
        raise InputError(f"{option('name_column')}: no table has a column {given.name_column!r}.")
    return None
