"""The matrix correlation needs three sums and no covariance."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, NoOptions, Operation, Operator, Tensors


@dataclass
class _MatrixCorrelation(Operation[NoOptions]):
    x: Tensor
    y: Tensor
    sums: Tensor = SAVED

    def allocate(self, differentiate: bool) -> Tensor:
        shape = self.x.shape[0] + 1, constants.kCorrelationSums
        self.sums = self.x.new_empty(shape, dtype=torch.float64)
        return self.x.new_empty(())

    def forward(self, value: Tensor) -> None:
        kernels_for(value.device).run.matrix_correlation(
            self.x, self.y, sums=self.sums, value=value
        )

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        dx, dy = gradients
        kernels_for(upstream.device).run.matrix_correlation_gradients(
            self.x, self.y, sums=self.sums, upstream=upstream, x_gradient=dx, y_gradient=dy
        )

    def plain(self) -> Tensor:
        return plain.matrix_correlation(self.x, self.y)


MATRIX_CORRELATION = Operator("matrix_correlation", _MatrixCorrelation, NoOptions)


def matrix_correlation(x: Tensor, y: Tensor) -> Tensor:
    return MATRIX_CORRELATION((x, y), NoOptions())
