"""Dense products, and the frames that centre and rescale their operands on the fly."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gclfast import native
from gclfast.native import Kernels
from gclfast.ops.buffers import buffer, real_type, row_major
from gclfast.ops.cuda import dense as cuda
from gclfast.ops.operator import NoOptions, Operator, Tensors
from gclfast.ranks import Batch

# The rows of a frame, as in csrc/common/moment_jobs.h.
SHIFT, SCALE, RESIDUAL, UNIT = range(4)
FRAME_ROWS = 4


def fill_frame(kernels: Kernels, x: Tensor, frame: Tensor, center: bool = True) -> None:
    groups = min(1 + x.shape[0] // 256, 1 + x.numel() // 65536, 128)
    kernels.run("column_frame", x, center, frame.new_empty(3 * groups, x.shape[1]), frame)


def column_sums(x: Tensor) -> Tensor:
    if x.dtype != torch.bfloat16 or x.is_cuda:
        return x.sum(0, dtype=real_type(x))
    # On the CPU, torch would first copy the matrix to float32.
    frame = x.new_empty((FRAME_ROWS, x.shape[1]), dtype=torch.float64)
    fill_frame(native.kernels_for(x.device), x, frame)
    return (len(x) * (frame[SHIFT] + frame[RESIDUAL] * frame[UNIT])).float()


def merge_frames(frame: Tensor, batch: Batch, real: torch.dtype) -> None:
    """Turn each rank's centring frame of its own rows into that of the whole batch."""
    shifts, _, residuals, units = batch.ranks.stacked(frame).unbind(1)
    # As differences from one rank's shift, which keeps a constant column's mean exact.
    offset = (
        frame.new_tensor(batch.lengths) @ (shifts - shifts[0] + residuals * units) / batch.total
    )
    shift = (shifts[0] + offset).to(real).double()
    reach = ((shifts - shift).abs() + units).amax(0).clamp_max(torch.finfo(real).max)
    limit = -math.log2(torch.finfo(real).tiny)
    unit = torch.where(reach == 0, 0, reach.log2().ceil().clamp(-limit, limit).exp2())
    scale = torch.where(unit == 0, 0, 1 / unit)
    frame.copy_(torch.stack([shift, scale, (shifts[0] - shift + offset) * scale, unit]))


def framed(kernels: Kernels, x: Tensor, frame: Tensor) -> Tensor:
    out = buffer(x, x.shape)
    kernels.run("apply_frame", x, frame, out)
    return out


def scatter_matrix(
    kernels: Kernels, x: Tensor, y: Tensor | None, frame: Tensor, within: bool, between: bool
) -> Tensor:
    """frame([x y])' frame([x y]) in float64. Blocks that are not asked for are undefined."""
    if kernels.is_cuda:
        return cuda.scatter_matrix(kernels, x, y, frame, within, between)
    out = buffer(frame, (frame.shape[1], frame.shape[1]))
    kernels.run("scatter", x, y, frame, within, between, out)
    return out


def framed_product(
    kernels: Kernels, x: Tensor, y: Tensor | None, frame: Tensor, right: Tensor, outs: Tensors
) -> None:
    """Fill one or two matrices side by side with frame([x y]) right. They may be x and y."""
    if kernels.is_cuda:
        cuda.framed_product(kernels, x, y, frame, right, outs)
    else:
        kernels.run("product", x, y, frame, right, outs[0], outs[1] if outs[1:] else None)


def product(kernels: Kernels, left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    """`left` may be in bfloat16, and the result then is. On the CPU, `out` may be `left`."""
    if out is None:
        out = buffer(left, (left.shape[0], right.shape[1]))
    if kernels.is_cuda:
        return cuda.product(left, right, out)
    right = row_major(right.to(real_type(left)))
    kernels.run("product", row_major(left), None, None, right, out, None)
    return out


def cross_product(kernels: Kernels, left: Tensor, right: Tensor) -> Tensor:
    """left' right, in float64 on the CPU."""
    if kernels.is_cuda:
        return cuda.summed(torch.mm, left.T, right)
    out = buffer(left, (left.shape[1], right.shape[1]), torch.float64)
    kernels.run("cross_product", left, right, out)
    return out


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


def linear_(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight for a square weight, in x's place where that is possible. It has no gradient."""
    kernels = native.kernels_for(x.device)
    return product(kernels, x, weight, None if kernels.is_cuda else x)


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight, differentiable."""
    return LINEAR((x, weight), NoOptions())
