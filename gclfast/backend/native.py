"""This backend runs the C++ and CUDA kernels."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.operands import (
    Adjacency,
    DenseFeatures,
    FeatureMatrix,
    SparseMap,
    with_self_loops,
)
from gclfast.ops import batched, columns, covariance, dependence, few_rows, moments, native, sparse
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.info_nce import info_nce, sigmoid_contrastive
from gclfast.ops.linear import linear, linear_
from gclfast.ops.matrix_correlation import matrix_correlation
from gclfast.ops.permutation import permuted_statistic, row_squares
from gclfast.ops.projected import projected_sums
from gclfast.ops.standardize import standardize
from gclfast.ops.waves import wave_sums
from gclfast.runtime.typing import Matrix, SparseMatrix


class NativeBackend:
    """With a `storage` of bfloat16, all that is computed from the features has that type.

    The statistics' inputs may have been given in `half` precision, to which a GPU may round again.
    """

    name: ClassVar[str] = "native"
    native: ClassVar[bool] = True

    wave_sums = staticmethod(wave_sums)
    projected_sums = staticmethod(projected_sums)
    matrix_correlation = staticmethod(matrix_correlation)
    channel_decorrelation = staticmethod(moments.channel_decorrelation)
    spectral_regularization = staticmethod(moments.spectral_regularization)
    view_loss = staticmethod(moments.view_loss)
    permuted_statistic = staticmethod(permuted_statistic)
    row_squares = staticmethod(row_squares)
    column_sums = staticmethod(columns.column_sums)
    row_products = staticmethod(covariance.row_products)
    covariance_parts = staticmethod(few_rows.covariance_parts)
    covariance = staticmethod(covariance.covariance)
    standardize = staticmethod(standardize)
    linear = staticmethod(linear)
    linear_ = staticmethod(linear_)

    def __init__(
        self, device: torch.device, storage: torch.dtype | None = None, half: bool = False
    ) -> None:
        self.device, self._storage, self._half = device, storage, half

    def distance_statistic(self, x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return dependence.distance_statistic(x, y, **options, half=self._half)

    def hsic(self, x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return dependence.hsic(x, y, **options, half=self._half)

    def rv_coefficient(self, x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return dependence.rv_coefficient(x, y, **options, half=self._half)

    def info_nce(self, x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return info_nce(x, y, **options, half=self._half)

    def sigmoid_contrastive(self, x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return sigmoid_contrastive(x, y, **options, half=self._half)

    def moment_terms(
        self, x: Tensor, y: Tensor, weights: Mapping[str, float], **options: Any
    ) -> Tensor:
        return moments.moment_terms(x, y, weights, **options, half=self._half)

    def folds(self, rows: int, width: int) -> bool:
        return kernels_for(self.device).folds(rows, width)

    def features(self, matrix: Matrix) -> FeatureMatrix:
        if isinstance(matrix, np.ndarray):
            values = torch.from_numpy(matrix).to(self.device, self._storage)
            return DenseFeatures(values, linear)
        return sparse.SparseFeatures.from_scipy(matrix, self.device, self._storage)

    def adjacency(self, matrix: SparseMatrix, reused: bool = False) -> Adjacency:
        return sparse.Adjacency.from_scipy(with_self_loops(matrix), self.device, reused)

    def sparse_map(self, matrix: SparseMatrix, symmetric: bool = False) -> SparseMap:
        return batched.SparseMap(matrix, self.device, symmetric)

    def kept_columns(self, key: int, columns: int, hidden: int) -> Tensor:
        return sparse.kept_columns(key, columns, hidden, self.device)

    def bfloat16_problem(self) -> str | None:
        return native.bfloat16_problem(self.device)
