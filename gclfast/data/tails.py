"""Tames columns with long tails or wild values, which would otherwise flatten all other values.

A column without either is left exactly as it is.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from gclfast.data.scaling import fitted_scaling
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import Matrix

# A tail has a column, a knee and two bounds. A value x becomes asinh(x / knee), unless the knee is
# 0, and is then clipped to the bounds. That is a logarithm which keeps zeros and signs.
Tail = tuple[int, float, float, float]

_SAMPLED_VALUES, _FEWEST_SAMPLED_ROWS, _FEWEST_VALUES = 1 << 23, 8192, 20
# These are in units of the range of the middle 80%, beyond its ends. A value past the first is
# wild, and is clipped at the second. For normal values they are 9 and 5 deviations.
_WILD, _FENCE = 3.0, 1.5
# A column that is mostly 0 holds counts or weights, which matter only if they differ this much.
_SPARSE_RANGE, _FEWEST_NON_ZEROS = 100, 5


def _knee(values: np.ndarray) -> float:
    """Return where the logarithm sets in, or 0 if the values need none."""
    sizes = np.abs(values)
    low, middle, high = np.quantile(sizes, [0.05, 0.5, 0.95], method="lower")
    if high <= 5 * middle or high - middle <= 4 * (middle - low):
        return 0.0
    signed = values.min() < 0 < values.max()
    return float(np.quantile(sizes[sizes > 0], 0.5 if signed else 0.05, method="lower"))


def _bent(values: np.ndarray, knee: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.arcsinh(values / knee) if knee else values


def _tail(column: int, values: np.ndarray, extremes: np.ndarray, keeps_zeros: bool) -> Tail | None:
    knee = _knee(values)
    values, extremes = _bent(values, knee), _bent(extremes, knee)
    low, high = np.quantile(values, 0.1, method="higher"), np.quantile(values, 0.9, method="lower")
    span = high - low or abs(high)
    wild = extremes[0] < low - _WILD * span or extremes[1] > high + _WILD * span
    if span == 0 or not (knee or wild):
        return None
    low, high = float(low - _FENCE * span), float(high + _FENCE * span)
    return (column, knee, min(low, 0), max(high, 0)) if keeps_zeros else (column, knee, low, high)


def _columns(matrix: Matrix) -> Iterator[tuple[int, np.ndarray, np.ndarray, int]]:
    """Yield the columns with their values other than 0, their extremes, and their zeros."""
    if isinstance(matrix, np.ndarray):
        extremes = np.stack([np.fmin.reduce(matrix), np.fmax.reduce(matrix)], 1)
        most = max(_SAMPLED_VALUES // matrix.shape[1], _FEWEST_SAMPLED_ROWS)
        sample = matrix[sampled_rows(len(matrix), most)].T
        for column in np.flatnonzero(~np.isin(extremes, (0, 1)).all(1)).tolist():
            values = sample[column][sample[column] != 0]
            yield column, values, extremes[column], sample.shape[1] - len(values)
    elif len(varied := np.flatnonzero(np.bincount(matrix.indices[matrix.data != 1]))):
        by_column = matrix.tocsc()
        for column in varied.tolist():
            values = by_column.data[by_column.indptr[column] : by_column.indptr[column + 1]]
            extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
            yield column, values[values != 0], extremes, matrix.shape[0] - np.count_nonzero(values)


def fitted_tails(matrix: Matrix) -> tuple[Tail, ...]:
    tails = []
    for column, values, extremes, zeros in _columns(matrix):
        values, extremes = values[~np.isnan(values)].astype(np.float64), extremes.astype(np.float64)
        if mostly_zero := zeros >= len(values):
            if not len(values) or np.abs(extremes).max() <= _SPARSE_RANGE * np.abs(values).min():
                continue
        else:
            values = np.append(values, np.zeros(zeros))
            extremes = np.sort([*extremes, *values[-1:]])[[0, -1]]
        if len(values) >= (_FEWEST_NON_ZEROS if mostly_zero else _FEWEST_VALUES):
            tails.append(_tail(column, values, extremes, keeps_zeros=mostly_zero))
    return tuple(tail for tail in tails if tail is not None)


def usual_values(matrix: Matrix) -> np.ndarray:
    """Return the value of each column that taming and scaling would turn to 0."""
    tails = fitted_tails(matrix)
    center = np.array(fitted_scaling(tamed(matrix, tails)).center)
    for column, knee, *_ in tails:
        center[column] = knee * np.sinh(center[column]) if knee else center[column]
    return center


def tamed(matrix: Matrix, tails: Sequence[Tail]) -> Matrix:
    """Return a copy, unless there is nothing to change."""
    if not tails:
        return matrix
    dtype = np.result_type(matrix.dtype, np.float32)
    if isinstance(matrix, np.ndarray):
        result = matrix.astype(dtype)
        for column, knee, low, high in tails:
            result[:, column] = _bent(result[:, column].astype(np.float64), knee).clip(low, high)
        return result
    # The zeros of a sparse matrix are not stored, and a bound may move them too.
    places = [tail[0] for tail in tails]
    knees, lows, highs = np.array([tail[1:] for tail in tails]).T
    result = sparse.csc_array(matrix, dtype=dtype, copy=True)
    floors = np.zeros(matrix.shape[1])
    floors[places] = np.clip(0, lows, highs)
    for column, knee, low, high in zip(places, knees, lows, highs, strict=True):
        values = result.data[result.indptr[column] : result.indptr[column + 1]]
        values[:] = _bent(values.astype(np.float64), knee).clip(low, high) - floors[column]
    ones = sparse.csr_array(np.ones((matrix.shape[0], 1), dtype))
    return sparse.csr_array(result + ones @ sparse.csr_array(floors[None], dtype=dtype))
