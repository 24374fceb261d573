"""What the Gaussian kernel measures on one input before it can be evaluated."""

import math

import numpy as np
import torch
from torch import Tensor

from gclfast.native import Kernels
from gclfast.ops.buffers import buffer
from gclfast.ops.cuda import pairwise as cuda
from gclfast.ops.sides import EUCLIDEAN, Side

# The median heuristic looks at no more rows than this, spread evenly.
BANDWIDTH_ROWS = 1024


def median_square(kernels: Kernels, side: Side) -> Tensor:
    """The median squared distance, or else the mean positive one, or else 1; of shape (1,)."""
    n = side.x.shape[0]
    count = min(n, BANDWIDTH_ROWS)
    if count < n:
        chosen = torch.arange(count, device=side.x.device) * n // count
        side = side._replace(x=side.x[chosen], rows=side.rows[:, chosen], ids=side.ids[chosen])
    # The matrix holds each pair twice, above the zeros of its diagonal.
    upper = min(count + count * (count - 1) // 2, count * count - 1)
    if kernels.is_cuda:
        squares = cuda.all_squares(kernels, side).view(-1)
        middle = squares.sort().values[max(upper - 1, 0) : upper + 1].mean(0, keepdim=True)
        mean = squares.sum() / squares.count_nonzero().clamp_min(1)
        return torch.where(middle != 0, middle, mean.masked_fill(mean == 0, 1))
    squares = buffer(side.x, (count, count))
    kernels.run("kernel_panel", [*side], EUCLIDEAN, True, 0, squares)
    values = squares.view(-1).numpy()
    values.partition(upper)  # Many times faster than torch's selection.
    median = (values[:upper].max(initial=0) + values[upper]) / 2
    if median == 0:
        median = values.sum(dtype=np.float64) / max(np.count_nonzero(values), 1) or 1
    return squares.new_full((1,), float(median))


def smallest_square(kernels: Kernels, side: Side) -> Tensor:
    """The least squared distance between two rows, of shape (1,)."""
    if kernels.is_cuda:
        return cuda.smallest_square(kernels, side)
    smallest = side.x.new_full((side.x.shape[0],), math.inf)
    kernels.run("smallest_squares", [*side], smallest)
    return smallest.amin(0, keepdim=True)
