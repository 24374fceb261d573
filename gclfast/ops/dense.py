"""Dense products, and the frames that centre and rescale their operands on the fly."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast import native
from gclfast.native import Kernels
from gclfast.ops.buffers import buffer, row_major
from gclfast.ops.cuda import dense as cuda
from gclfast.ops.operator import Operator, Tensors

# The rows of a frame, as in csrc/common/moment_jobs.h.
SHIFT, SCALE, RESIDUAL, UNIT = range(4)
FRAME_ROWS = 4


def fill_frame(kernels: Kernels, x: Tensor, frame: Tensor, center: bool = True) -> None:
    groups = min(1 + x.shape[0] // 256, 1 + x.numel() // 65536, 128)
    kernels.run("column_frame", x, center, frame.new_empty(3 * groups, x.shape[1]), frame)


def framed(kernels: Kernels, x: Tensor, frame: Tensor) -> Tensor:
    out = buffer(x, x.shape)
    kernels.run("apply_frame", x, frame, out)
    return out


def scatter_matrix(
    kernels: Kernels, x: Tensor, y: Tensor | None, frame: Tensor, within: bool, between: bool
) -> Tensor:
    """frame([x y])' frame([x y]) in float64. Blocks that are not asked for are undefined."""
    if kernels.is_cuda:
        return cuda.scatter_matrix(kernels, x, y, frame)
    out = buffer(frame, (frame.shape[1], frame.shape[1]))
    kernels.run("scatter", x, y, frame, within, between, out)
    return out


def framed_product(
    kernels: Kernels, x: Tensor, y: Tensor | None, frame: Tensor, right: Tensor, out: Tensor
) -> None:
    """out = frame([x y]) right."""
    if kernels.is_cuda:
        cuda.framed_product(kernels, x, y, frame, right, out)
    else:
        kernels.run("product", x, y, frame, right, out)


def product(kernels: Kernels, left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    if out is None:
        out = buffer(left, (left.shape[0], right.shape[1]))
    if kernels.is_cuda:
        return torch.mm(left, right, out=out)
    kernels.run("product", row_major(left), None, None, row_major(right), out)
    return out


def cross_product(kernels: Kernels, left: Tensor, right: Tensor) -> Tensor:
    """left' right, in float64 on the CPU."""
    if kernels.is_cuda:
        return left.T @ right
    out = buffer(left, (left.shape[1], right.shape[1]), torch.float64)
    kernels.run("cross_product", left, right, out)
    return out


class NoOptions(NamedTuple):
    pass


class _Linear(Operator[NoOptions]):
    name, input_names, options_type = "linear", ("x", "weight"), NoOptions

    def allocate(self, inputs: Tensors, options: NoOptions, differentiate: bool) -> list[Tensor]:
        x, weight = inputs
        return [buffer(x, (x.shape[0], weight.shape[1]))]

    def forward(self, inputs: Tensors, options: NoOptions, outputs: Sequence[Tensor]) -> None:
        x, weight = inputs
        product(native.kernels_for(x.device), x, weight, outputs[0])

    def backward(
        self,
        inputs: Tensors,
        options: NoOptions,
        state: Sequence[Tensor],
        upstream: Tensor,
        gradients: Tensors,
    ) -> None:
        (x, weight), (x_gradient, weight_gradient) = inputs, gradients
        kernels, upstream = native.kernels_for(x.device), row_major(upstream)
        if x_gradient is not None:
            product(kernels, upstream, weight.T, x_gradient)
        if weight_gradient is not None:
            weight_gradient.copy_(cross_product(kernels, x, upstream))


LINEAR = _Linear()


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight, differentiable."""
    return LINEAR((x, weight), NoOptions())
