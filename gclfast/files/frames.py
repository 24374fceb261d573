"""Finds a model's columns in a data frame, by the rules for files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gclfast.data.matrices import as_array
from gclfast.data.schema import Column
from gclfast.files.features import one_hot, plan_by_name
from gclfast.files.tables.content import parsed_as
from gclfast.files.tables.table import Table
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import are_named, is_pandas
from gclfast.runtime.typing import Matrix

_FRAME = Path("The data frame")
_ARROW = (pa.Table, pa.RecordBatch)
_REMEDY = "Add or rename what is missing, or pass an array to match the columns by order."


def _picked(values: Any, positions: list[int]) -> Matrix:
    if is_pandas(values):
        return as_array("features", values.iloc[:, positions])
    if isinstance(values, _ARROW):
        return as_array("features", values.select(positions))
    return as_array("features", values[:, positions])


def _categories(values: Any, position: int, column: Column) -> Matrix:
    assert column.categories is not None
    with parsed_as(f"as categories in column {column.name!r}", _FRAME):
        if isinstance(values, _ARROW):
            cells = pa.table(values).column(position).combine_chunks()
        else:
            given = values.iloc[:, position] if is_pandas(values) else _picked(values, [position])
            given = given.toarray() if hasattr(given, "toarray") else np.asarray(given)
            cells = pa.array(given.ravel(), from_pandas=True)
    notes: list[str] = []
    block = one_hot(Table(_FRAME, [column.name], [cells], notes), 0, column.categories)
    for note in notes:
        warn_caller(f"{note}.")
    return block


def in_model_order(
    values: Any, names: tuple[str, ...], columns: Sequence[Column], named: bool
) -> Matrix:
    """Return the model's `columns` as a matrix, from `values` whose columns have these `names`.

    If the frame has no names, or the model is not `named`, the order stays as it is.
    """
    known = [column.name for column in columns]
    if not (sorted(names) == sorted(known) or (named and are_named(names))):
        return as_array("features", values)
    plan = plan_by_name(Table(_FRAME, list(names), []), columns, _REMEDY)
    if all(column.categories is None for column in columns):
        return _picked(values, [position for position, _ in plan])
    blocks = [
        _picked(values, [position])
        if column.categories is None
        else _categories(values, position, column)
        for position, column in plan
    ]
    return sparse.hstack([sparse.csc_array(block, dtype=np.float64) for block in blocks], "csr")
