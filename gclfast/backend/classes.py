"""These functions turn classes, groups and labels into numbers from 0."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.inputs import Pair, Samples, as_pair, is_readable
from gclfast.errors import InputError
from gclfast.runtime.arrays import is_pandas
from gclfast.runtime.grouping import class_codes
from gclfast.runtime.transfer import upload

_MOST_ONE_HOT = 1000


def holds_words(values: Any) -> bool:
    """Return whether these are strings or a pandas category, which can only be classes."""
    if isinstance(values, Tensor):
        return False
    if is_pandas(values) and values.ndim == 2:
        return values.shape[1] == 1 and holds_words(values.iloc[:, 0])
    if isinstance(values, (list, tuple)):
        return any(isinstance(value, str) for value in values[:8])
    dtype = getattr(values, "dtype", None)
    kind = getattr(dtype, "kind", "")
    is_text = kind in "OUST" and any(isinstance(z, (str, bytes)) for z in np.ravel(values)[:8])
    return str(dtype) == "category" or (bool(kind) and is_text)


def _is_missing(value: Any) -> bool:
    # pandas' NA equals nothing, and is no truth value either.
    return value is None or (value == value) is not True


def as_column(caller: str, name: str, values: Any) -> Tensor | np.ndarray:
    is_listed = isinstance(values, (list, tuple)) and all(type(z) is int for z in values)
    if torch.compiler.is_dynamo_compiling() and (is_listed or isinstance(values, np.ndarray)):
        values = torch.as_tensor(values)
    column = values.detach() if isinstance(values, Tensor) else np.asarray(values, object)
    if tuple(column.shape[1:]) not in ((), (1,)) or column.ndim == 0:
        raise InputError(
            f"{caller}: {name} must have one class for each row, got shape {tuple(column.shape)}."
        )
    return column.reshape(-1)


def as_codes(caller: str, name: str, values: Any, rows: int, device: torch.device) -> Tensor:
    column = as_column(caller, name, values)
    if column.shape[0] != rows:
        raise InputError(
            f"{caller}: {name} needs {rows} entries, one for a row, got {len(column)}."
        )
    if isinstance(column, Tensor) and column.is_floating_point() and is_readable(column):
        column = column.double().numpy()  # A gap is then named as in any other column.
    if isinstance(column, Tensor):
        return class_codes(upload(column, device))
    cells = [z.item() if isinstance(z, (np.generic, Tensor)) else z for z in column]
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    if any(map(_is_missing, codes)):
        row = next(row for row, cell in enumerate(cells) if _is_missing(cell))
        raise InputError(
            f"{caller}: row {row} of {name} has no value. Drop it, or give it a class."
        )
    return upload(torch.tensor([codes[cell] for cell in cells], device="cpu"), device)


def _one_hot(caller: str, x: Any) -> np.ndarray:
    codes = as_codes(caller, "x", x, len(x), torch.device("cpu")).numpy()
    if (count := codes.max() + 1) > _MOST_ONE_HOT:
        raise InputError(
            f"{caller}: x has {count:,} classes. Pass them as y, which takes any number."
        )
    return np.eye(count)[codes]


def pair_with_classes(
    caller: str, x: Samples, y: Samples, categorical: bool | None
) -> tuple[Pair, bool]:
    """Return whether y holds classes. They then become the even numbers that the backends take."""
    x = _one_hot(caller, x) if holds_words(x) else x
    if not (holds_words(y) if categorical is None else categorical):
        return as_pair(caller, x, y), False
    pair = as_pair(caller, x, x)
    codes = as_codes(caller, "y", y, pair.x.shape[0], pair.x.device)
    numbers = (2 * codes[:, None]).to(pair.x.dtype)
    if isinstance(y, Tensor) and y.is_floating_point():
        numbers = numbers + 0 * upload(y.detach(), numbers.device).to(numbers.dtype).reshape(-1, 1)
    return Pair(pair.x, numbers, pair.result_dtype), True
