"""What the Gaussian kernel measures on one input before it can be evaluated."""

import math

import torch
from torch import Tensor

from gclfast.hashing import BANDWIDTH_ROWS, bandwidth_rows
from gclfast.native import Kernels
from gclfast.ops.buffers import buffer
from gclfast.ops.cuda import pairwise as cuda
from gclfast.ops.sides import EUCLIDEAN, SIDE_SCALE, Side


def _mean_positive(squares: Tensor) -> Tensor:
    return squares.sum().view(1) / squares.count_nonzero().clamp_min(1)


def _sample_squares(kernels: Kernels, side: Side) -> Tensor:
    if kernels.is_cuda:
        return cuda.all_squares(kernels, side).view(-1)
    squares = buffer(side.x, (len(side.x), len(side.x)))
    kernels.run("kernel_panel", [*side], EUCLIDEAN, True, 0, squares)
    return squares.view(-1)


def median_square(kernels: Kernels, side: Side) -> Tensor:
    """The default bandwidth of `reference.pairwise`, in the side's scale and of shape (1,)."""
    sample, count = side, min(len(side.x), BANDWIDTH_ROWS)
    if count < len(side.x):
        chosen = bandwidth_rows(len(side.x), side.x.device)
        sample = side._replace(x=side.x[chosen], rows=side.rows[:, chosen], ids=side.ids[chosen])
    squares = _sample_squares(kernels, sample)
    # The matrix holds each pair twice, above the zeros of its diagonal.
    upper = min(count + count * (count - 1) // 2, count * count - 1)
    if kernels.is_cuda:
        median = squares.sort().values[max(upper - 1, 0) : upper + 1].mean(0, keepdim=True)
    else:
        values = squares.numpy()
        values.partition(upper)  # Many times faster than torch's selection.
        middle = float(values[:upper].max(initial=0) + values[upper]) / 2
        median = squares.new_full((1,), middle)
        if middle != 0:
            return median
    scale = side.parameters[SIDE_SCALE].to(side.x.dtype)
    from_first = (side.x - sample.x[0]).mul_(scale).square_().sum(1)
    for fallback in (_mean_positive(squares), _mean_positive(from_first), torch.ones_like(median)):
        median = torch.where(median != 0, median, fallback)
    return median


def smallest_square(kernels: Kernels, side: Side) -> Tensor:
    """The least squared distance between two rows, of shape (1,)."""
    if kernels.is_cuda:
        return cuda.smallest_square(kernels, side)
    smallest = side.x.new_full((side.x.shape[0],), math.inf)
    kernels.run("smallest_squares", [*side], smallest)
    return smallest.amin(0, keepdim=True)
