"""Chooses the columns of a table of nodes that describe them, and reads each one's values."""

import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.columns import Column
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option, python_or_command
from gclfast.files.label_copies import RowLabels, label_copies
from gclfast.files.matching import model_columns
from gclfast.files.options import ReadOptions
from gclfast.files.tables.delimited import require_cells, require_columns
from gclfast.files.tables.numbers import NotNumeric, NumberParser
from gclfast.files.tables.table import TEXT, Table, categories, matches
from gclfast.files.vocabulary import MISSING, label_position, listed

# Commas alone could separate thousands or decimals, so a vector needs three values or brackets.
_VECTOR = r"^[\[(].*[\])]$|^[^ ,]+([ ,]+[^ ,]+){2,}$"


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
    if table.separator is None or not matches(cells[:1], _VECTOR).all():
        return [position]
    with suppress(NotNumeric):
        NumberParser(table, [position]).column(position)
        return [position]
    require_cells(table.path, pc.sum(pc.count_substring_regex(cells, "[ ,]+")).as_py())
    lists = pc.split_pattern_regex(pc.utf8_trim(cells, "[]() "), "[ ,]+")
    width, *others = pc.unique(lists.value_lengths()).to_pylist()
    require_columns(table.path, width)
    with suppress(pa.ArrowInvalid):
        if not others:
            values = np.asarray(lists.flatten().cast(pa.float64())).reshape(-1, width)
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


def _category_column(table: Table, position: int) -> Column:
    words, codes, merged = categories(table.text(position))
    if merged:
        table.note(f"merged {listed(merged)}, which differ only in spelling")
    return Column(table.names[position], codes, tuple(words), categorical=True, position=position)


def _text_column(table: Table, position: int, error: NotNumeric, training: bool) -> Column:
    cells, name = table.columns[position], table.names[position] or str(position + 1)
    if pa.types.is_nested(cells.type):
        cells = pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()], TEXT)
    else:
        cells = table.text(position)
    coded = pc.dictionary_encode(pc.if_else(pc.equal(cells, ""), None, cells))
    name = python_or_command(python=name, command=shlex.quote(name))
    fault = f"{error}. Correct the cell"
    if training:
        fault += (
            f", or pass {option('label_column', name)} if the column holds the labels, "
            f"{option('categorical', name)} to make a feature of each value, or "
            f"{option('drop_columns', name)} to leave it out"
        )
    codes, words = np.asarray(coded.indices.fill_null(-1)), tuple(coded.dictionary.to_pylist())
    return Column(table.names[position], codes, words, position=position, fault=f"{fault}.")


def read_columns(
    table: Table,
    taken: set[int],
    options: ReadOptions,
    model: Schema | None,
    labels: RowLabels | None,
) -> list[Column]:
    """Read a model's columns, or else all that are not `taken`, dropped, or a copy of `labels`."""
    taken = taken | named_positions(table, options.drop_columns, "drop_columns")
    taken |= {0} if table.starts_with_row_numbers() else set()
    coded = named_positions(table, options.categorical, "categorical")
    if clash := coded & taken:
        fault = f"{table.title(min(clash))} is dropped, or holds the ids, the labels or the split"
        raise InputError(f"{option('categorical')}: {fault}.")
    known = () if model is None else model.names or ()
    whole = coded | {*np.flatnonzero(np.isin(table.names, known))}
    free = [
        place
        for position in range(len(table.names))
        if position not in taken
        for place in ([position] if position in whole else _spread(table, position))
    ]
    if model is None:
        chosen = _for_training(table, free, labels)
    else:
        chosen = _for_model(table, free, model)
        coded = {k for k, name in zip(chosen, known, strict=False) if name in model.categorical}
    numbers, columns = NumberParser(table, [k for k in chosen if k not in coded]), []
    for position in chosen:
        if position in coded:
            columns.append(_category_column(table, position))
            continue
        try:
            values = numbers.column(position)
            columns.append(Column(table.names[position], values, position=position))
        except NotNumeric as error:
            columns.append(_text_column(table, position, error, training=model is None))
    return columns
