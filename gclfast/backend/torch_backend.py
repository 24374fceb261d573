"""This backend runs plain PyTorch."""

from typing import ClassVar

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
from gclfast.reference import batched, moments, pairwise, sparse
from gclfast.reference.info_nce import info_nce, sigmoid_contrastive
from gclfast.reference.permutation import PermutedStatistic, row_squares
from gclfast.reference.waves import wave_sums
from gclfast.runtime.arithmetic import product
from gclfast.runtime.typing import Matrix, SparseMatrix


class TorchBackend:
    name: ClassVar[str] = "torch"
    native: ClassVar[bool] = False

    distance_statistic = staticmethod(pairwise.distance_statistic)
    hsic = staticmethod(pairwise.hsic)
    rv_coefficient = staticmethod(moments.rv_coefficient)
    info_nce = staticmethod(info_nce)
    sigmoid_contrastive = staticmethod(sigmoid_contrastive)
    wave_sums = staticmethod(wave_sums)
    projected_sums = staticmethod(pairwise.projected_sums)
    matrix_correlation = staticmethod(moments.matrix_correlation)
    channel_decorrelation = staticmethod(moments.channel_decorrelation)
    spectral_regularization = staticmethod(moments.spectral_regularization)
    moment_terms = staticmethod(moments.moment_terms)
    permuted_statistic = staticmethod(PermutedStatistic)
    row_squares = staticmethod(row_squares)
    column_sums = staticmethod(pairwise.column_sums)
    row_products = staticmethod(moments.row_products)
    covariance_parts = staticmethod(moments.covariance_parts)
    covariance = staticmethod(moments.covariance)
    standardize = staticmethod(moments.standardize)
    linear = linear_ = staticmethod(product)

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def view_loss(self, name: str, x: Tensor, y: Tensor, first: float, second: float) -> None:
        return None

    def folds(self, rows: int, width: int) -> bool:
        return False

    def features(self, matrix: Matrix) -> FeatureMatrix:
        if isinstance(matrix, np.ndarray):
            return DenseFeatures(torch.from_numpy(matrix).to(self.device), product)
        return sparse.SparseFeatures.from_scipy(matrix, self.device)

    def adjacency(self, matrix: SparseMatrix, reused: bool = False) -> Adjacency:
        return sparse.Adjacency.from_scipy(with_self_loops(matrix), self.device)

    def sparse_map(self, matrix: SparseMatrix, symmetric: bool = False) -> SparseMap:
        return batched.SparseMap(matrix, self.device)

    def kept_columns(self, key: int, columns: int, hidden: int) -> Tensor:
        return sparse.kept_columns(key, columns, hidden, self.device)

    def bfloat16_problem(self) -> str | None:
        return "it needs the native backend"
