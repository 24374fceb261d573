"""Records how a graph's features were made, so that a model can prepare new graphs alike."""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse

from gclfast.errors import InputError, option
from gclfast.runtime.typing import Matrix

_BLOCK_VALUES = 1 << 22


class Column(NamedTuple):
    name: str
    categories: tuple[str, ...] | None = None  # Each category is one 0/1 feature.


@dataclass(frozen=True)
class Schema:
    """The steps that turned the user's data into features, and the columns that were chosen.

    Attributes:
        columns: The columns that became features, if the features came from a table.
        named: Whether the columns' names came from a header.
        table_width: The number of columns in that table, or in an array that lost some.
        unused_positions: Its columns that held neither ids nor features.
        center: A feature is (value - center) * scale, or 0 where the value is missing.
        graph_digest: The checksum of the edges, if the features were built from them.
        weight_unit: The number by which the edges' weights are divided.
        feature_side: The side of a `bipartite` graph that the features described.
    """

    feature_count: int
    columns: tuple[Column, ...] | None = None
    named: bool = False
    table_width: int | None = None
    unused_positions: tuple[int, ...] = ()
    center: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    graph_digest: str | None = None
    id_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    weight_unit: float | None = None
    edge_format: str | None = None
    bipartite: bool | None = None
    feature_side: str | None = None
    name_column: str | None = None
    label_kind: str | None = None

    def __repr__(self) -> str:
        return f"Schema(feature_count={self.feature_count}, ...)"

    def require_graph(self, checksum: str | None) -> None:
        """Refuse features from another graph's edges. `checksum` is None for given features."""
        if self.graph_digest == checksum:
            return
        if self.graph_digest is None:
            raise InputError(
                f"The model was trained on {self.feature_count} features, but this graph has none."
            )
        raise InputError(
            "The model was trained without features, so it uses structural ones that are tied to "
            "the training graph and mean nothing on this one. Train on the new graph, or train "
            f"with {option('features')} to get a model that embeds unseen nodes."
        )

    def require_features(self, count: int) -> None:
        self.require_graph(None)
        if count != self.feature_count:
            raise InputError(
                f"The model was trained on {self.feature_count} features, but this graph has "
                f"{count}."
            )

    def kept_positions(self, width: int) -> list[int]:
        """Return the columns to use of an array, which may have those that training left out."""
        if self.columns is not None or width != self.table_width:
            return list(range(width))
        return np.delete(np.arange(width), list(self.unused_positions)).tolist()

    def scaled(self, matrix: Matrix) -> Matrix:
        """Return a scaled float32 copy. An overflow gives infinity, which `Graph` refuses."""
        center = np.array(self.center or np.zeros(self.feature_count))
        scale = np.array(self.scale or np.ones(self.feature_count))
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(matrix, np.ndarray):
                result = np.empty(matrix.shape, np.float32)
                step = max(_BLOCK_VALUES // matrix.shape[1], 1)
                for first in range(0, len(matrix), step):
                    rows = slice(first, first + step)
                    result[rows] = (matrix[rows] - center) * scale
                result[np.isnan(result)] = 0
                return result
            ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
            shifted = sparse.csr_array(matrix - ones @ sparse.csr_array(center[None]))
            shifted.data *= scale[shifted.indices]
            shifted.data[np.isnan(shifted.data)] = 0
            shifted.eliminate_zeros()
            return shifted.astype(np.float32)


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


class Scaling(TypedDict, total=False):
    center: tuple[float, ...]
    scale: tuple[float, ...]


def fitted_scaling(matrix: Matrix) -> Scaling:
    """Return the `center` and `scale` that bring every column to a size of about 1.

    A column of 0 and 1 stays as it is. One that is mostly 0 keeps its zeros, so that sparse
    features stay sparse, and its other values get a root mean square of 1. The rest are
    standardised.
    """
    if isinstance(matrix, np.ndarray):
        columns = list(matrix.T)
    else:
        by_column = matrix.tocsc()
        columns = np.split(by_column.data, by_column.indptr[1:-1])
    pairs = []
    for column in columns:
        values = column[column != 0].astype(np.float64)
        pairs.append(_column_scaling(values[~np.isnan(values)], matrix.shape[0] - len(values)))
    center, scale = zip(*pairs, strict=True)
    return {"center": center, "scale": scale}
