"""This evaluates a pairwise statistic under permutations of y, with both matrices in memory."""

import torch
from torch import Tensor

from gclfast.reference.moments import matrix_correlation
from gclfast.reference.pairwise import distance_matrix, kernel_matrix
from gclfast.runtime.arithmetic import double_centered


def _centered(x: Tensor, gaussian: bool, unbiased: bool = False) -> Tensor:
    matrix = kernel_matrix(x, "gaussian", None) if gaussian else distance_matrix(x, 1.0)
    return double_centered(matrix, unbiased)


def row_squares(x: Tensor, y: Tensor, gaussian: bool) -> list[Tensor]:
    return [_centered(z, gaussian, unbiased=True).square().sum(1) for z in (x, y)]


class PermutedStatistic:
    def __init__(self, x: Tensor, y: Tensor, gaussian: bool) -> None:
        self._a, self._b = _centered(x, gaussian), _centered(y, gaussian)
        self.value = float(matrix_correlation(self._a, self._b))

    def products(self, permutations: Tensor) -> Tensor:
        return torch.stack([(self._a * self._b[order][:, order]).sum() for order in permutations])
