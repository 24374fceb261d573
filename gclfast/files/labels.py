"""Reads the labels of nodes or of graphs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gclfast.data.graph import UNLABELLED
from gclfast.data.labels import are_measurements
from gclfast.errors import InputError, option
from gclfast.files.ids import distinct_rows, examples, near_misses
from gclfast.files.label_copies import RowLabels
from gclfast.files.options import ReadOptions, text_option
from gclfast.files.splits import split_position
from gclfast.files.tables.numbers import NumberParser
from gclfast.files.tables.table import Table, categories, matches, positions_in
from gclfast.files.vocabulary import counted, is_number, label_position, listed


class LabelSource(NamedTuple):
    table: Table
    ids: pa.Array  # Each row has one.
    label: int
    split: int | None


class Labels(NamedTuple):
    classes: np.ndarray | None
    names: tuple[str, ...] | None
    targets: np.ndarray | None = None


def name_position(table: Table, choices: ReadOptions) -> int | None:
    return None if choices.name_column is None else table.find(choices.name_column)


def label_source(
    table: Table, ids: pa.Array, id_position: int | None, choices: ReadOptions
) -> LabelSource:
    split = split_position(table, choices.split_column)
    if choices.label_column is not None:
        label = table.require(choices.label_column, "label_column")
        if label == id_position:
            raise InputError(
                f"{option('label_column')}: {table.title(label)} of {table.path} holds the ids."
            )
        return LabelSource(table, ids, label, None if split == label else split)
    first = int(table.starts_with_row_numbers())
    name = name_position(table, choices) if len(table.names) - first > 2 else None
    others = [
        index for index in range(first, len(table.names)) if index not in (id_position, split, name)
    ]
    names = [table.names[index] for index in others]
    if not others:
        raise InputError(
            f"{table.path} needs a column of ids and a column of labels, and has only one. If the "
            f"columns were not recognised, name their separator with {text_option('separator')}. "
            f"Labels without ids need {option('row_ids')}."
        )
    named = 0 if len(others) == 1 else label_position(names)
    if named is None:
        raise InputError(
            f"{table.path}: any of the columns {listed(names, 12)} could hold the labels. Name one "
            f"with {option('label_column')}."
        )
    return LabelSource(table, ids, others[named], split)


def _remarks(names: list[str], sizes: np.ndarray, noun: str) -> list[str]:
    remarks = []
    if alone := [name for name, size in zip(names, sizes, strict=True) if size == 1]:
        remarks.append(
            f"one {noun} each has the class {listed(alone, 3)}, which no probe can learn"
        )
    if 2 * len(names) > sizes.sum() > 20:
        remarks.append(
            f"most labels occur once, like names or measurements; check {option('label_column')}"
            + f", or pass {option('label_kind', 'numbers')}" * all(map(is_number, names))
        )
    if doubtful := [name for name in names if name.lower() in ("-1", "na", "none", "unknown")]:
        remarks.append(f"{listed(doubtful)} counts as a class; an empty cell means no label")
    return remarks


def _measurements(source: LabelSource, kind: str | None) -> np.ndarray | None:
    """Return the column as numbers, unless it holds classes."""
    if kind == "classes":
        return None
    try:
        values = NumberParser(source.table, [source.label]).column(source.label)
    except InputError as error:
        cells = source.table.text(source.label)
        fractions = cells.filter(matches(cells, r"^[-+]?\d*[.,]\d+$")).unique()
        if kind is None and 2 * len(fractions) <= matches(cells, ".").sum():
            return None
        remedy = f"Correct the cell, or pass {option('label_kind', 'classes')}."
        raise InputError(f"{str(error).rstrip('.')}. {remedy}") from error
    return values if are_measurements(values, kind) else None


def row_labels(source: LabelSource | None, ids: pa.Array, choices: ReadOptions) -> RowLabels | None:
    """Return the labels with which to compare the rows of features that have these `ids`."""
    if source is None or choices.keep_label_copies:
        return None
    values = _measurements(source, choices.label_kind)
    measured = values is not None
    if values is None:
        codes = categories(source.table.text(source.label))[1]
        values = np.where(codes < 0, np.nan, codes)
    rows = positions_in(ids, source.ids)
    return RowLabels(np.append(values, np.nan)[rows], measured, rows)


def read_labels(
    source: LabelSource, node_ids: pa.Array, kind: str | None, both: bool = True
) -> Labels:
    """With `both`, real numbers may be returned as classes too."""
    table = source.table
    rows = distinct_rows(table, source.ids, [source.label])
    nodes = positions_in(source.ids.take(rows), node_ids)
    if len(strays := rows[nodes < 0]):
        note = f"ignored {counted(len(strays), 'row')} whose id is in no other file"
        # A row without a label may be a footer, whose text must stay out of the report.
        labelled = matches(table.text(source.label).take(strays), ".")
        if len(shown := source.ids.take(strays[labelled])):
            note += f", such as {examples(shown)}{near_misses(shown, node_ids)}"
        table.note(note)
    rows, nodes = rows[nodes >= 0], nodes[nodes >= 0]
    values, targets = _measurements(source, kind), None
    if values is not None and (count := int(np.isfinite(values[rows]).sum())):
        targets = np.full(len(node_ids), np.nan)
        targets[nodes] = values[rows]
        table.note(
            f"labels from {table.title(source.label)}: real numbers on "
            f"{counted(count, table.noun)}; if they are classes, pass "
            f"{option('label_kind', 'classes')}"
        )
        # Numbers that mostly repeat could be codes, so they are still scored as classes.
        if kind is not None or not both or 2 * len(np.unique(values[rows])) > count:
            return Labels(None, None, targets)
    names, codes, merged = categories(table.text(source.label).take(rows))
    if not names:
        raise InputError(
            f"{table.path}: {table.title(source.label)} labels no {table.noun}. Fill it in, or "
            f"choose another {option('label_column')}."
        )
    classes = np.full(len(node_ids), UNLABELLED, np.int64)
    classes[nodes] = codes
    sizes = np.bincount(codes[codes >= 0])
    table.note(
        f"labels from {table.title(source.label)}: {counted(len(names), 'class')} on "
        f"{counted(int(sizes.sum()), table.noun)}, {len(node_ids) - sizes.sum():,} unlabelled"
    )
    if merged:
        table.note(f"merged the labels {listed(merged)}, which differ only in spelling")
    for remark in _remarks(names, sizes, table.noun):
        table.note(remark)
    return Labels(classes, tuple(names), targets)
