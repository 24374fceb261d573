"""The arithmetic that brings columns to a common size. Saved models depend on it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gclfast.runtime.typing import Matrix, SparseMatrix

_BLOCK_VALUES = 1 << 22


class Scaling(NamedTuple):
    """A value becomes (value - center) * scale, and a missing one becomes 0."""

    center: tuple[float, ...]
    scale: tuple[float, ...]

    def apply(self, matrix: Matrix) -> Matrix:
        """Return a scaled float32 copy, in which an overflow gives infinity."""
        center, scale = np.array(self.center), np.array(self.scale)
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(matrix, np.ndarray):
                result = np.empty(matrix.shape, np.float32)
                step = max(_BLOCK_VALUES // matrix.shape[1], 1)
                for first in range(0, len(matrix), step):
                    rows = slice(first, first + step)
                    result[rows] = (matrix[rows] - center) * scale
                result[np.isnan(result)] = 0
                return result
            return by_row_blocks(partial(_scaled_entries, center=center, scale=scale), matrix)


def _scaled_entries(matrix: SparseMatrix, center: np.ndarray, scale: np.ndarray) -> SparseMatrix:
    ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
    shifted = sparse.csr_array(matrix - ones @ sparse.csr_array(center[None]))
    shifted.data *= scale[shifted.indices]
    shifted.data[np.isnan(shifted.data)] = 0
    shifted.eliminate_zeros()
    return shifted.astype(np.float32)


def by_row_blocks(
    change: Callable[[SparseMatrix], SparseMatrix], matrix: SparseMatrix
) -> SparseMatrix:
    """Change some rows at a time, since the temporaries are several times a matrix's size."""
    if matrix.nnz <= _BLOCK_VALUES:
        return change(matrix)
    matrix, step = matrix.tocsr(), -(-matrix.shape[0] * _BLOCK_VALUES // matrix.nnz)
    blocks = [change(matrix[first : first + step]) for first in range(0, matrix.shape[0], step)]
    return sparse.vstack(blocks, format="csr")


def _column_scaling(values: np.ndarray, zeros: int) -> tuple[float, float]:
    """Return a column's center and scale, given its values other than 0 and NaN."""
    if len(values) == 0:
        return 0.0, 0.0
    if (values == 1).all():
        return 0.0, 1.0
    # Squares of very large or very small numbers would leave the range of float64.
    largest = max(float(np.abs(values).max()), 1e-300)
    values = values / largest
    if zeros >= len(values):
        return 0.0, 1 / (float(np.sqrt(np.mean(values**2))) * largest or largest)
    if zeros == 0 and values.min() == values.max():
        return float(values[0]) * largest, 0.0
    mean = float(values.sum()) / (len(values) + zeros)
    variance = (float(((values - mean) ** 2).sum()) + zeros * mean**2) / (len(values) + zeros)
    return mean * largest, 1 / max(variance**0.5 * largest, 1e-300)


def fitted_scaling(matrix: Matrix) -> Scaling:
    """Return the `center` and `scale` that bring every column to a size of about 1.

    A column of 0 and 1 stays as it is. One that is mostly 0 keeps its zeros, so that sparse
    features stay sparse, and its other values get a root mean square of 1. The rest are
    standardised.
    """
    if isinstance(matrix, np.ndarray):
        columns = list(matrix.T)
    elif matrix.nnz and matrix.data.min() == matrix.data.max() == 1:
        present = np.zeros(matrix.shape[1])
        present[matrix.indices] = 1
        return Scaling((0.0,) * len(present), tuple(present.tolist()))
    else:
        by_column = matrix.tocsc()
        columns = np.split(by_column.data, by_column.indptr[1:-1])
    pairs = []
    for column in columns:
        values = column[column != 0].astype(np.float64)
        pairs.append(_column_scaling(values[~np.isnan(values)], matrix.shape[0] - len(values)))
    center, scale = zip(*pairs, strict=True)
    return Scaling(center, scale)
