"""These are products of a matrix with itself or another, on the kernels of the moments."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gclfast.ops.arguments import Blocks, Scaled
from gclfast.ops.buffers import buffer, row_major
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.linear import product
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, NoOptions, Operation, Operator, Tensors

# A transposed chunk of this many values stays in a processor's cache.
_CHUNK_VALUES = 1 << 20


def _shift_scale(x: Tensor, columns: int) -> Tensor:
    return x.new_empty((constants.kShiftScaleRows, columns), dtype=torch.float64)


def column_products(x: Tensor, y: Tensor | None, shift_scale: Tensor | None = None) -> Tensor:
    """Return x.T @ y in float64, where y is x by default.

    A `shift_scale` asks for centred columns, and is filled.
    """
    kernels, split = kernels_for(x.device), x.shape[1]
    size, center = split + (0 if y is None else y.shape[1]), shift_scale is not None
    z = Scaled(x, y, _shift_scale(x, size) if shift_scale is None else shift_scale)
    kernels.find_shift_scale(z, center)
    gram, units = (
        kernels.gram_matrix(z, Blocks(y is None, y is not None)),
        z.shift_scale[constants.kUnit],
    )
    columns = slice(0 if y is None else split, None)
    return gram[:split, columns].mul_(units[:split, None]).mul_(units[columns])


@dataclass
class _Covariance(Operation[NoOptions]):
    x: Tensor
    y: Tensor | None
    shift_scale: Tensor = SAVED

    def allocate(self, differentiate: bool) -> Tensor:
        x, y = self.x, self.y
        self.shift_scale = _shift_scale(x, x.shape[1] + (0 if y is None else y.shape[1]))
        return buffer(x, (x.shape[1], (x if y is None else y).shape[1]))

    def forward(self, result: Tensor) -> None:
        products = column_products(self.x, self.y, self.shift_scale)
        result.copy_(products.div_(max(len(self.x) - 1, 1)))

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        x, y, split = self.x, self.y, self.x.shape[1]
        first = Scaled(x, None, self.shift_scale[:, :split])
        if y is None:
            factors = [(first, upstream + upstream.T)]
        else:
            factors = [
                (Scaled(y, None, self.shift_scale[:, split:]), upstream.T),
                (first, upstream),
            ]
        for (other, right), gradient in zip(factors, gradients, strict=False):
            if gradient is not None:
                units = other.shift_scale[constants.kUnit, :, None] / max(len(x) - 1, 1)
                right = row_major(right * units.to(x.dtype))
                kernels_for(x.device).scaled_product(other, right, [gradient])

    def plain(self) -> Tensor:
        a = self.x - self.x.mean(0)
        return a.T @ (a if self.y is None else self.y - self.y.mean(0)) / max(len(a) - 1, 1)


COVARIANCE = Operator("covariance", _Covariance, NoOptions)


def covariance(x: Tensor, y: Tensor | None = None) -> Tensor:
    return COVARIANCE((x, y), NoOptions())


@dataclass
class _RowProducts(Operation[NoOptions]):
    x: Tensor
    origin: Tensor | None

    def allocate(self, differentiate: bool) -> Tensor:
        return self.x.new_empty((self.x.shape[0], self.x.shape[0]), dtype=torch.float64)

    def forward(self, result: Tensor) -> None:
        (n, width), kernels = self.x.shape, kernels_for(result.device)
        if (found := kernels.row_products(self.x, self.origin)) is not None:
            result.copy_(found)
            return
        scratch = buffer(self.x, (min(max(_CHUNK_VALUES // n, 1024), width), n))
        result.zero_()
        for first in range(0, width, len(scratch)):
            columns, chunk = slice(first, first + len(scratch)), scratch[: width - first]
            origin = None if self.origin is None else self.origin[0, columns]
            kernels.transpose(self.x[:, columns], origin, chunk)
            result += column_products(chunk, None)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        rows = self.x if self.origin is None else self.x - self.origin
        product((upstream + upstream.T).to(rows.dtype), rows, gradients[0])

    def plain(self) -> Tensor:
        rows = self.x if self.origin is None else self.x - self.origin
        return (rows @ rows.T).double()


ROW_PRODUCTS = Operator("row_products", _RowProducts, NoOptions)


def row_products(x: Tensor, origin: Tensor | None = None) -> Tensor:
    return ROW_PRODUCTS((x, None if origin is None else origin.detach()), NoOptions())
