"""These are the dense matrix products, with and without a gradient."""

from dataclasses import dataclass

from torch import Tensor

from gclfast.ops.buffers import buffer, row_major
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.operator import NoOptions, Operation, Operator, Tensors


def product(left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    """Return left @ right without a gradient. If `left` is in bfloat16, so is the result."""
    if out is None:
        out = buffer(left, (left.shape[0], right.shape[1]))
    return kernels_for(left.device).product(left, right, out)


@dataclass
class _Linear(Operation[NoOptions]):
    x: Tensor
    weight: Tensor

    def allocate(self, differentiate: bool) -> Tensor:
        return buffer(self.x, (self.x.shape[0], self.weight.shape[1]))

    def forward(self, result: Tensor) -> None:
        product(self.x, self.weight, result)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        (x_gradient, weight_gradient), upstream = gradients, row_major(upstream)
        if x_gradient is not None:
            product(upstream, self.weight.T, x_gradient)
        if weight_gradient is not None:
            weight_gradient.copy_(kernels_for(upstream.device).cross_product(self.x, upstream))

    def plain(self) -> Tensor:
        return self.x @ self.weight.to(self.x.dtype)


LINEAR = Operator("linear", _Linear, NoOptions)


def linear_(x: Tensor, weight: Tensor) -> Tensor:
    """Return x @ weight for a square weight, without a gradient. This may overwrite x."""
    return product(x, weight, x if kernels_for(x.device).multiplies_in_place else None)


def linear(x: Tensor, weight: Tensor) -> Tensor:
    return LINEAR((x, weight), NoOptions())
