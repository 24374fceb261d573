"""Turns the containers that users have into NumPy arrays, without losing what they say."""

import sys
from typing import Any

import numpy as np

from gclfast.errors import InputError


def is_pandas(values: object) -> bool:
    # pandas is optional, and nobody has its objects unless it is loaded.
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, (pandas.DataFrame, pandas.Series))


def column_names(values: Any) -> tuple[str, ...] | None:
    """Return the names of a data frame's or an Arrow table's columns, or None for an array."""
    kind = type(values)
    if hasattr(kind, "column_names"):
        return tuple(values.column_names)
    return tuple(map(str, values.columns)) if hasattr(kind, "columns") else None


def are_named(names: tuple[str, ...]) -> bool:
    """Return whether these differ from the positions, with which pandas labels an array."""
    return names != tuple(map(str, range(len(names))))


def _column_numbers(name: str, column: Any) -> np.ndarray:
    array = np.asarray(column.infer_objects())
    if array.dtype == object and column.dtype.kind in "biuf":
        if column.hasnans:
            return column.to_numpy(np.float64, na_value=np.nan)
        return column.to_numpy(column.dtype.numpy_dtype)
    if array.dtype.kind not in "biuf" and len(array):
        where = name if column.name is None else f"{name}: the column {column.name!r}"
        raise InputError(
            f"{where} must hold real numbers, got {column.dtype}. Drop it, or convert it with "
            "astype(float) or pandas.get_dummies."
        )
    return array


def _pandas_numbers(name: str, values: Any) -> np.ndarray:
    """Convert each column, since NumPy alone would make objects of mixed or nullable ones."""
    if values.ndim == 1:
        return _column_numbers(name, values)
    if values.empty or all(isinstance(t, np.dtype) and t.kind in "iuf" for t in values.dtypes):
        return values.to_numpy()
    return np.column_stack([_column_numbers(name, column) for _, column in values.items()])


def as_dense(name: str, values: Any) -> np.ndarray:
    """Convert anything but a tensor. The result may share the caller's memory."""
    if is_pandas(values):
        return _pandas_numbers(name, values)
    if any(map(np.ma.is_masked, values if isinstance(values, (list, tuple)) else [values])):
        raise InputError(f"{name} has masked entries. Drop or fill them first.")
    try:
        return np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None


def sampled_rows(count: int, most: int) -> np.ndarray:
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))
