"""Chooses the columns of a table of nodes that describe them, and reads each one's values."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.column import Column
from gclfast.data.label_copies import RowLabels, label_copies
from gclfast.data.matching import model_columns
from gclfast.data.node_table import NodeTable
from gclfast.data.schema import Schema
from gclfast.data.words import MISSING
from gclfast.errors import InputError, option
from gclfast.files.ids import distinct_rows
from gclfast.files.options import DECLARING, ReadOptions
from gclfast.files.tables.delimited import require_cells, require_columns
from gclfast.files.tables.numbers import NotNumeric, NumberParser
from gclfast.files.tables.table import Table, categories, matches
from gclfast.files.vocabulary import label_position

# Commas alone could separate thousands or decimals, so a vector needs three values or brackets.
_VALUE = r"(?i:-?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan)"
_MORE = rf"(?:[\s,]+{_VALUE})"
_VECTOR = rf"^\[\s*{_VALUE}{_MORE}*\s*\]$|^\({_VALUE}(?:, {_VALUE})+\)$|^{_VALUE}{_MORE}{{2,}}$"
_PHONE, _SCREENED_CELLS = r"^(\d+ )?\d{3} \d{3,4} \d{4}$", 20


class FeatureRows(NamedTuple):
    ids: pa.Array  # Each id stands once.
    table: NodeTable | None  # It is None if the file has only ids and labels.
    schema: Schema


def named_positions(table: Table, references: Sequence[str], keyword: str) -> set[int]:
    """A reference is one column, or several with commas between them."""
    names = [
        name.strip()
        for reference in references
        for name in ([reference] if table.find(reference) is not None else reference.split(","))
    ]
    return {table.require(name, keyword) for name in names}


def _spread(table: Table, position: int) -> list[int]:
    """If each cell is a vector such as `0,1,0`, append its values as columns. Return those."""
    cells, known = table.columns[position], len(table.names)
    if table.separator is None:
        return [position]
    filled = pc.not_equal(cells, "")
    cells = cells.filter(filled)
    some = cells[:_SCREENED_CELLS]
    if not len(some) or not matches(some, _VECTOR).all() or matches(some, _PHONE).all():
        return [position]
    with suppress(NotNumeric):
        NumberParser(table, [position]).column(position)
        return [position]
    require_cells(table.path, pc.sum(pc.count_substring_regex(cells, "[ ,]+")).as_py())
    lists = pc.split_pattern_regex(pc.utf8_trim(cells, "[]() \n"), r"[\s,]+")
    width, *others = pc.unique(lists.value_lengths()).to_pylist()
    with suppress(pa.ArrowInvalid):
        if not others:
            require_columns(table.path, width)
            values = np.full((len(filled), width), np.nan)
            values[filled] = np.asarray(lists.flatten().cast(pa.float64())).reshape(-1, width)
            table.extend({f"{table.names[position]}[{k}]": values[:, k] for k in range(width)})
    return list(range(known, len(table.names))) or [position]


def _comparable(table: Table, numbers: NumberParser, position: int) -> np.ndarray:
    """Return a column's numbers, or else a number for each of its categories. A gap is NaN."""
    with suppress(InputError):
        return numbers.column(position)
    if pa.types.is_nested(table.columns[position].type):
        return np.zeros(len(table))
    names, codes, _ = categories(table.text(position))
    values = [np.nan if name.lower() in MISSING else code for code, name in enumerate(names)]
    return np.array([*values, np.nan])[codes]


def _without_label_copies(table: Table, free: list[int], labels: RowLabels) -> list[int]:
    numbers, columns = NumberParser(table, free), np.empty((len(free), len(table)))
    for place, position in enumerate(free):
        columns[place] = _comparable(table, numbers, position)
    if copies := [free[place] for place in label_copies(columns.T, labels)]:
        table.note(f"left out {table.listed(copies)} as a copy of the labels")
    return [position for position in free if position not in copies]


def _for_training(table: Table, free: list[int], labels: RowLabels | None) -> list[int]:
    if labels is not None and free:
        free = _without_label_copies(table, free, labels)
    names = [table.names[position] for position in free]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{table.path} has {count} columns named {name!r}. Rename them.")
    suspect = label_position(names)
    if suspect is not None and names[suspect].lower() != "y":
        table.note(
            f"{table.title(free[suspect])} is used as a feature; if it holds the labels, pass "
            f"{option('label_column')} or {option('drop_columns')}"
        )
    return free


def _for_model(table: Table, free: list[int], model: Schema) -> list[int]:
    if model.names == ():
        return []
    if model.named and table.named:
        free = list(range(len(table.names)))
    else:
        table.note("columns are matched to the model's by order, not by name")
    names = tuple(table.names[position] for position in free)
    given = Schema(names, table.named, table_width=len(table.names))
    return [free[place] for place in model_columns(model, given, free, table.path)]


def declared_kinds(table: Table, options: ReadOptions) -> dict[int, str]:
    """Return what the user has said that columns hold, by their positions."""
    kinds: dict[int, str] = {}
    for keyword, kind in DECLARING.items():
        for position in named_positions(table, getattr(options, keyword), keyword):
            if kinds.setdefault(position, kind) != kind:
                raise InputError(f"{table.title(position)} is given two kinds. Keep one option.")
    return kinds


def _columns(
    table: Table,
    taken: set[int],
    options: ReadOptions,
    model: Schema | None,
    labels: RowLabels | None,
) -> list[Column]:
    taken = taken | named_positions(table, options.drop_columns, "drop_columns")
    taken |= {0} if table.starts_with_row_numbers() else set()
    declared = declared_kinds(table, options)
    for keyword, kind in DECLARING.items():
        for position in (k for k in taken if declared.get(k) == kind):
            raise InputError(
                f"{option(keyword)}: {table.title(position)} is dropped, or holds the ids, the "
                "labels or the split."
            )
    typed = np.flatnonzero(np.isin(table.names, table.categorical))
    declared = dict.fromkeys(typed.tolist(), "categories") | declared
    known = () if model is None else model.names or ()
    whole = {*declared, *np.flatnonzero(np.isin(table.names, known))}
    free = [
        place
        for position in range(len(table.names))
        if position not in taken
        for place in ([position] if position in whole else _spread(table, position))
    ]
    if model is None:
        chosen = _for_training(table, free, labels)
        as_text = {position for position, kind in declared.items() if kind != "numbers"}
    else:
        chosen = _for_model(table, free, model)
        as_text = {k for k, name in zip(chosen, known, strict=False) if name in model.categorical}
    parser, columns = NumberParser(table, [k for k in chosen if k not in as_text]), []
    for position in chosen:
        values, said = None, declared.get(position)
        with suppress(NotNumeric):
            values = None if position in as_text else parser.column(position)
        if values is None:
            columns.append(table.words(position, said))
        else:
            columns.append(Column(table.names[position], values, None, said, position))
    return columns


def feature_rows(
    table: Table,
    ids: pa.Array,
    keys: set[int],
    taken: set[int],
    options: ReadOptions,
    model: Schema | None,
    labels: RowLabels | None,
) -> FeatureRows:
    """Read a model's columns, or else all that are not `taken`, dropped, or a copy of `labels`.

    `ids` name the rows, and come from the columns `keys`.
    """
    columns = _columns(table, keys | taken, options, model, labels)
    used = [column.position for column in columns]
    if len(rows := distinct_rows(table, ids, used)) < len(ids):
        ids, columns = ids.take(rows), [column.take(rows) for column in columns]
    found = NodeTable(tuple(columns))
    if model is None:
        for note in found.kind_notes():
            table.note(note)
    elif used:
        table.note(f"features from {table.listed(used)}")
    if unused := sorted(set(range(len(table.names))) - {*keys, *used}):
        table.note(f"no features from {table.listed(unused)}")
    if not columns:
        return FeatureRows(ids, None, Schema(()))
    names = tuple(column.name for column in columns)
    texts = tuple(column.name for column in columns if column.words is not None)
    return FeatureRows(
        ids, found, Schema(names, table.named, texts, len(table.names), tuple(unused))
    )
