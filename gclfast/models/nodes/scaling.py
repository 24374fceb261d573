"""Scales the features for the encoder, without making a sparse matrix dense."""

from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from gclfast.backend.operands import CenteredFeatures, FeatureMatrix
from gclfast.backend.protocol import Backend
from gclfast.data.scaling import Scaling, by_row_blocks, fitted_scaling
from gclfast.features.prepared import PreparedGraph
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import Matrix

_BLOCK_VALUES = 1 << 22  # This bounds the float64 temporaries.
_FITTED_ROWS = 1 << 15


class FeatureScaling(nn.Module):
    """Computes (x - mean) * scale, with the statistics of the training graph."""

    mean: Tensor
    scale: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.columns = feature_count
        self.register_buffer("mean", torch.zeros(feature_count, dtype=torch.float32))
        self.register_buffer("scale", torch.ones(feature_count, dtype=torch.float32))

    def fit(self, graph: PreparedGraph) -> None:
        self._measure(graph.features)
        if graph.is_weighed is not None:
            kept = torch.from_numpy(graph.is_weighed)
            self.mean[kept], self.scale[kept] = 0, 1

    def _measure(self, matrix: Matrix) -> None:
        """A constant column gets a scale of 0."""
        n, count = matrix.shape
        if not isinstance(matrix, np.ndarray):
            columns = matrix.indices
            mean = np.bincount(columns, matrix.data, count) / n
            zeros = n - np.bincount(columns, minlength=count)
            squares = np.bincount(columns, (matrix.data - mean[columns]) ** 2, count)
            deviation = np.sqrt((squares + zeros * mean**2) / n)
        else:
            mean = matrix.mean(0, dtype=np.float64)
            blocks = np.array_split(matrix, 1 + matrix.size // _BLOCK_VALUES)
            deviation = np.sqrt(sum(np.square(block - mean).sum(0) for block in blocks) / n)
        varies = deviation > np.maximum(1e-10 * np.abs(mean), np.finfo(np.float32).tiny)
        self.mean.copy_(torch.from_numpy(mean))
        self.scale.copy_(torch.from_numpy(np.divide(1, deviation, np.zeros(count), where=varies)))

    def features(self, backend: Backend, matrix: Matrix) -> FeatureMatrix:
        mean, scale = self.mean.cpu().numpy(), self.scale.cpu().numpy()
        if isinstance(matrix, np.ndarray):
            centered = matrix - mean
            return backend.features(np.multiply(centered, scale, out=centered))
        scaled = matrix.copy()
        scaled.data *= scale[scaled.indices]
        return CenteredFeatures(backend.features(scaled), self.mean * self.scale)


class UnitRows(FeatureScaling):
    """Weighs the columns for their kind, appends a 1 to each row, and gives the row length 1.

    A column that is mostly 0 is weighed by its rarity, as in TF-IDF, and any other is standardised.
    Without the 1, a row of few columns would lose its size.
    """

    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count)
        self.columns = feature_count + 1

    def _measure(self, matrix: Matrix) -> None:
        rows = matrix[sampled_rows(matrix.shape[0], _FITTED_ROWS)]
        scaling, rarity = fitted_scaling(rows), (1 + rows.shape[0]) / (1 + (rows != 0).sum(0))
        self.mean.copy_(torch.tensor(scaling.center, device="cpu"))
        self.scale.copy_(torch.from_numpy(np.sqrt(1 + np.log(rarity)) * scaling.scale))

    def features(self, backend: Backend, matrix: Matrix) -> FeatureMatrix:
        scaling = Scaling(tuple(self.mean.tolist()), tuple(self.scale.tolist()))
        change = partial(self._unit_rows, scaling)
        is_dense = isinstance(matrix, np.ndarray)
        return backend.features(change(matrix) if is_dense else by_row_blocks(change, matrix))

    @staticmethod
    def _unit_rows(scaling: Scaling, matrix: Matrix) -> Matrix:
        rows = scaling.apply(matrix)
        ones = np.ones((rows.shape[0], 1), np.float32)
        if isinstance(rows, np.ndarray):
            rows = np.hstack([rows, ones])
            rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))[:, None]
        else:
            rows = sparse.hstack([rows, sparse.csr_array(ones)], format="csr")
            squares = np.add.reduceat(np.square(rows.data, dtype=np.float64), rows.indptr[:-1])
            rows.data /= np.repeat(np.sqrt(squares), np.diff(rows.indptr))
        return rows


SCALINGS = {"standardize": FeatureScaling, "unit-rows": UnitRows}
