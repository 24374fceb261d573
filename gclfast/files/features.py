"""Turns the columns of a table of nodes into a matrix of unscaled features."""

import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from scipy import sparse

from gclfast.data.schema import Column, Schema
from gclfast.errors import InputError, option, worded
from gclfast.files.label_copies import RowLabels, label_copies
from gclfast.files.options import ReadOptions
from gclfast.files.tables.delimited import require_cells, require_columns
from gclfast.files.tables.numbers import NotNumeric, Numbers
from gclfast.files.tables.table import Table, categories, matches
from gclfast.files.vocabulary import MISSING, category_key, counted, label_position, listed
from gclfast.runtime.typing import Matrix, SparseMatrix

# Each entry is a column's position in the table, and what the model calls it.
Plan = list[tuple[int, Column]]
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
        Numbers(table, [position]).column(position)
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


def _comparable(table: Table, numbers: Numbers, position: int) -> np.ndarray:
    """Return a column's numbers, or else a number for each of its categories. A gap is NaN."""
    with suppress(InputError):
        return numbers.column(position)
    if pa.types.is_nested(table.columns[position].type):
        return np.zeros(len(table))
    names, codes, _ = categories(table.text(position))
    values = [np.nan if name.lower() in MISSING else code for code, name in enumerate(names)]
    return np.array([*values, np.nan])[codes]


def _without_label_copies(table: Table, free: list[int], labels: RowLabels) -> list[int]:
    numbers, columns = Numbers(table, free), np.empty((len(free), len(table)))
    for place, position in enumerate(free):
        columns[place] = _comparable(table, numbers, position)
    if copies := [free[place] for place in label_copies(columns.T, labels)]:
        table.note(f"left out {table.listed(copies)} as a copy of the labels")
    return [position for position in free if position not in copies]


def plan_for(
    table: Table,
    taken: set[int],
    choices: ReadOptions,
    schema: Schema | None,
    labels: RowLabels | None,
) -> Plan:
    """In training, each column is a feature unless it is `taken`, dropped, or a copy of labels."""
    taken = taken | named_positions(table, choices.drop_columns, "drop_columns")
    taken |= {0} if table.starts_with_row_numbers() else set()
    coded = named_positions(table, choices.categorical, "categorical")
    if clash := coded & taken:
        fault = f"{table.title(min(clash))} is dropped, or holds the ids, the labels or the split"
        raise InputError(f"{option('categorical')}: {fault}.")
    whole = {column.name for column in schema.columns or ()} if schema else set()
    free = [
        place
        for k, name in enumerate([*table.names])
        if k not in taken
        for place in ([k] if k in coded or name in whole else _spread(table, k))
    ]
    if schema is not None:
        return _plan_for_model(table, free, schema) if schema.graph_digest is None else []
    if labels is not None and free:
        free = _without_label_copies(table, free, labels)
    plan, names = [], Counter(table.names[position] for position in free)
    for position in free:
        name, values = table.names[position], None
        if names[name] > 1:
            raise InputError(f"{table.path} has {names[name]} columns named {name!r}. Rename them.")
        if position in coded:
            values, _, merged = categories(table.text(position))
            table.note(f"{table.title(position)} becomes {len(values):,} 0/1 features")
            if merged:
                table.note(f"merged {listed(merged)}, which differ only in spelling")
        plan.append((position, Column(name, None if values is None else tuple(values))))
    suspect = label_position([*names])
    if suspect is not None and plan[suspect][1].name.lower() != "y":
        table.note(
            f"{table.title(free[suspect])} is used as a feature; if it holds the labels, pass "
            f"{option('label_column')} or {option('drop_columns')}"
        )
    return plan


def plan_by_name(table: Table, columns: Sequence[Column], remedy: str) -> Plan:
    found = [(table.by_name(column.name), column) for column in columns]
    plan = [(position, column) for position, column in found if position is not None]
    if missing := [column.name for position, column in found if position is None]:
        raise InputError(
            f"{table.path} lacks the {'column' if len(missing) == 1 else 'columns'} "
            f"{listed(missing, 12)}, which the model was trained on. {remedy}"
        )
    if len({position for position, _ in plan}) < len(plan):
        raise InputError(
            f"{table.path} lacks one of the model's columns that differ only in letter case "
            f"or spacing. The model needs {listed([column.name for column in columns], 12)}."
        )
    return plan


def _plan_for_model(table: Table, free: list[int], schema: Schema) -> Plan:
    """Find the model's columns by name if both sides have names, and otherwise by order."""
    columns = schema.columns or tuple(Column(str(k)) for k in range(schema.feature_count))
    if schema.named and table.named:
        return plan_by_name(table, columns, "Add what is missing; cells may be empty.")
    if schema.columns is None:
        free = [free[place] for place in schema.kept_positions(len(free))]
    elif len(free) != len(columns) and len(table.names) == schema.table_width:
        free = [position for position in free if position not in schema.unused_positions]
    if len(free) != len(columns):
        raise InputError(
            f"{table.path} has {counted(len(free), 'column')} of features, but the model has "
            f"{len(columns):,}. Without names on both sides, columns are matched by order: add "
            f"the missing ones, or leave out others with {option('drop_columns')}."
        )
    table.note("columns are matched to the model's by order, not by name")
    return list(zip(free, columns, strict=True))


def one_hot(table: Table, position: int, names: tuple[str, ...]) -> SparseMatrix:
    values, codes, _ = categories(table.text(position))
    known = {category_key(category): index for index, category in enumerate(names)}
    if unseen := [value for value in values if category_key(value) not in known]:
        table.note(
            f"{listed(unseen)} in {table.title(position)} did not occur in "
            "training, and counts as missing"
        )
    columns = np.array([*(known.get(category_key(value), -1) for value in values), -1])[codes]
    rows = np.flatnonzero(columns >= 0)
    shape = len(table), len(names)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns[rows])), shape=shape)


def _text_error(table: Table, faults: dict[int, NotNumeric], training: bool) -> InputError:
    position, *others = faults
    if not training:
        return InputError(f"{faults[position]}, but the model was trained on numbers. Correct it.")
    name = table.names[position] or str(position + 1)
    name = worded(python=name, command=shlex.quote(name))
    return InputError(
        f"{faults[position]}. Correct the cell, or pass {option('label_column', name)} if the "
        f"column holds the labels, {option('categorical', name)} to make a feature of each value, "
        f"or {option('drop_columns', name)} to leave it out."
        + f" There is also text in {table.listed(others)}."
        * bool(others)
    )


def table_matrix(table: Table, plan: Plan, training: bool) -> tuple[Plan, "Matrix | None"]:
    """Return the columns that hold something, and their float64 matrix. A missing value is NaN."""
    numbers = Numbers(table, [position for position, column in plan if column.categories is None])
    kept, blocks, faults = [], [], {}
    for position, column in plan:
        try:
            if column.categories is None:
                block = numbers.column(position)[:, None]
                empty = np.isnan(block).all()
            else:
                block = one_hot(table, position, column.categories)
                empty = not column.categories
        except NotNumeric as fault:
            faults[position] = fault
            continue
        if not (training and empty):
            kept.append((position, column))
            blocks.append(block)
    if faults:
        raise _text_error(table, faults, training)
    if not any(map(sparse.issparse, blocks)):
        return kept, np.vstack([block.T for block in blocks]).T if blocks else None
    return kept, sparse.csr_array(sparse.hstack([sparse.csc_array(block) for block in blocks]))
