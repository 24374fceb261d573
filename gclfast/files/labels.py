"""Reads the labels of nodes or of graphs."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.graph import UNLABELLED, Graph
from gclfast.data.label_copies import RowLabels
from gclfast.data.labels import MOST_GRADES, are_measurements
from gclfast.data.words import name_key
from gclfast.errors import InputError, option
from gclfast.files.ends import NUMBER
from gclfast.files.ids import distinct_rows, examples, near_misses
from gclfast.files.options import ReadOptions, text_option
from gclfast.files.splits import SplitSource, read_split, split_position
from gclfast.files.tables.numbers import NumberParser
from gclfast.files.tables.table import TEXT, Table, categories, matches, positions_in
from gclfast.files.vocabulary import first_named, is_class_name, is_measure_name, label_position
from gclfast.runtime.wording import counted, listed

# These are a margin of error, and the marks of a value that was not determined.
_NO_VALUE = r" ?(±|\+/?-) ?[\d.,]+|^(?i:n\.?[dt]\.?|not (determined|tested))$"
_MEASURED = rf"{NUMBER}|^[$€£]?-?\d[\d.,]* ?(%|[\pL/]{{2,5}})?$"
_REGIONS = {"EMEA", "APAC", "LATAM"}
_BOUND, _MOSTLY = r"^(?:[<>]=?|[~\x{2264}\x{2265}]) ?([-+]?[\d.,]*\d)", 0.9


class LabelSource(NamedTuple):
    table: Table
    ids: pa.Array  # Each row has one.
    label: int
    split: int | None


class Labels(NamedTuple):
    classes: np.ndarray | None
    names: tuple[str, ...] | None
    targets: np.ndarray | None = None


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
    named_for = (choices.name_column, choices.type_column) if len(table.names) - first > 2 else ()
    taken = {id_position, split, *(table.find(wanted) for wanted in named_for if wanted)}
    others = [index for index in range(first, len(table.names)) if index not in taken]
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
        remarks.append(f"most labels occur once, like names; check {option('label_column')}")
    if doubtful := [name for name in names if name.lower() in ("-1", "na", "none", "unknown")]:
        remarks.append(f"{listed(doubtful)} counts as a class; an empty cell means no label")
    return remarks


def _require_one_unit(table: Table, label: int, values: np.ndarray) -> None:
    """Databases such as ChEMBL put a value's unit in the column beside it."""
    stem = name_key(table.names[label]).removesuffix("value")
    if (position := first_named(table.names, (f"{stem}units", f"{stem}unit"))) is not None:
        units = categories(table.text(position).filter(~np.isnan(values)))[0]
        if len(units) > 1:
            raise InputError(
                f"{table.path}: the labels in {table.title(label)} have the units {listed(units)}, "
                f"in {table.title(position)}. Keep the rows of one unit, or choose another "
                f"{option('label_column')}."
            )


def _measurements(source: LabelSource, kind: str | None) -> np.ndarray | None:
    """Return the column as numbers, unless it holds classes. A bound stands for its value."""
    if kind == "classes":
        return None
    table, cells = source.table, source.table.text(source.label)
    cells = pc.replace_substring_regex(cells, _NO_VALUE, "")
    plain, bounds = cells.filter(matches(cells, _MEASURED)).unique(), matches(cells, _BOUND)
    fractions, exact = int(matches(plain, r"\d[.,]\d").sum()), matches(cells, ".") & ~bounds
    varied = 2 * fractions > exact.sum() or len(plain) > MOST_GRADES
    if (varied or kind) and table.columns[source.label].type == TEXT:
        columns = [*table.columns]
        columns[source.label] = pc.replace_substring_regex(cells, _BOUND, r"\1")
        table = replace(table, columns=columns)
        if bounds.any():
            example = examples(cells.filter(bounds)[:1])
            table.note(f"took {counted(int(bounds.sum()), 'label')} such as {example} at the bound")
    try:
        parser = NumberParser(table, [source.label])
        values = (parser.quantities if varied or kind else parser.column)(source.label)
    except InputError as error:
        mostly = matches(cells, NUMBER).sum() >= _MOSTLY * matches(cells, ".").sum()
        if kind is None and not (varied and (mostly or fractions > MOST_GRADES)):
            return None
        remedy = f"Correct or empty the cell, or pass {option('label_kind', 'classes')}."
        raise InputError(f"{str(error).rstrip('.')}. {remedy}") from error
    if are_measurements(values, kind) or (kind is None and varied and bounds.any()):
        _require_one_unit(table, source.label, values)
        return values
    distinct, name = np.unique(values[~np.isnan(values)]), table.names[source.label]
    if kind is None and len(distinct) > MOST_GRADES and table.named and not is_class_name(name):
        codes = distinct[distinct != UNLABELLED]
        if is_measure_name(name) or codes[0] not in (0, 1) or np.ptp(codes) >= len(codes):
            raise InputError(
                f"{table.path}: {table.title(source.label)} has {len(distinct):,} different whole "
                f"numbers, from {distinct[0]:g} to {distinct[-1]:g}. Pass "
                f"{option('label_kind', 'numbers')} or {option('label_kind', 'classes')}."
            )
    return None


def _classes(source: LabelSource, kind: str | None) -> tuple[list[str], np.ndarray, list[str]]:
    """Return what `categories` does, without the usual marks of a missing label."""
    table = source.table
    names, codes, merged = categories(table.text(source.label))
    if kind is not None or not (marks := [name for name in names if name in ("NA", "-1", "-1.0")]):
        return names, codes, merged
    mark, others = marks[0], [name for name in names if name != marks[0]]
    if mark == "NA":
        # Among codes such as EU and AS, it is North America.
        is_gap = not (all(len(z) == 2 and z.isupper() for z in others) or _REGIONS & {*others})
    else:
        counts_up = all(re.fullmatch(r"\d+(\.0)?", name) for name in others)
        is_gap = counts_up and max(map(float, others), default=0) >= 2
        if (
            counts_up
            and not is_gap
            and len(others) == 2
            and (codes == names.index(mark)).mean() > 0.5
        ):
            raise InputError(
                f"{table.path}: most of {table.title(source.label)} is -1, beside 0 and 1. Empty "
                f"those cells if they mean no label, or pass {option('label_kind', 'classes')}."
            )
    if not is_gap:
        return names, codes, merged
    table.note(f"{mark!r} counts as no label, unless {option('label_kind', 'classes')} is given")
    gap = names.index(mark)
    return others, np.where(codes == gap, UNLABELLED, codes - (codes > gap)), merged


def _median_of_repeats(source: LabelSource, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each id's first row, and the values with the median of its rows in that place."""
    import pandas

    first = positions_in(source.ids, source.ids)
    medians = pandas.Series(values).groupby(first).transform("median").to_numpy()
    if repeated := len(np.unique(first[first != np.arange(len(first))])):
        source.table.note(f"took the median of the labels of {counted(repeated, 'repeated id')}")
    return np.unique(first), medians


def row_labels(source: LabelSource | None, ids: pa.Array, choices: ReadOptions) -> RowLabels | None:
    """Return the labels with which to compare the rows of features that have these `ids`."""
    if source is None or choices.keep_label_copies:
        return None
    values = _measurements(source, choices.label_kind)
    measured = values is not None
    if values is None:
        codes = _classes(source, choices.label_kind)[1]
        values = np.where(codes < 0, np.nan, codes)
    rows = positions_in(ids, source.ids)
    return RowLabels(np.append(values, np.nan)[rows], measured, rows)


def read_labels(
    source: LabelSource, node_ids: pa.Array, kind: str | None, both: bool = True
) -> Labels:
    """With `both`, real numbers may be returned as classes too."""
    table, values, targets = source.table, _measurements(source, kind), None
    if values is not None and table.noun == "molecule":  # These are measured again and again.
        rows, values = _median_of_repeats(source, values)
    else:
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
    names, codes, merged = _classes(source._replace(table=table.take(rows)), kind)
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


def with_labels(
    graph: Graph, source: LabelSource, split: SplitSource | None, ids: pa.Array, kind: str | None
) -> Graph:
    found = read_labels(source, ids, kind)
    graph = replace(graph, labels=found.classes, class_names=found.names, targets=found.targets)
    return graph if split is None else replace(graph, split=read_split(split, ids, "node"))
