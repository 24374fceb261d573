"""This U-centres linear kernels in linear time, and stays exact beside any outlier.

The covariance sums over all pairs of rows, including each row with itself. U-centring leaves those
out, and subtracting them afterwards cancels every digit if one row is huge. So here they are never
added: the rows are cut into blocks, pairs within a block are visited one by one, and a block's
covariance meets the sum of the earlier blocks' covariances.
"""

import torch
from torch import Tensor
from torch.nn import functional

from gclfast.ops.arguments import DependenceForm, PairOptions
from gclfast.runtime.arithmetic import power, ratio, typical_row

_SHORTEST_BLOCK = 16
# Centring has left only rounding noise where it keeps less than this share of the squares.
_CONSTANT_SHARE = 1e-13


def _earlier(blocks: Tensor) -> Tensor:
    """Return the sum of the blocks before each one, without ever adding that one."""
    return torch.cat([torch.zeros_like(blocks[:1]), blocks[:-1].cumsum(0)])


class _Blocks:
    """This holds one input in zero-padded blocks of rows, and its kernel within each block."""

    def __init__(self, x: Tensor, height: int) -> None:
        # Subtracting the mean would move all rows far out towards an outlier.
        rows = x - typical_row(x)
        self.unit = rows.detach().abs().amax()
        # The compiler of torch 2.6 gets the remainder of a negative number wrong.
        padding = height - 1 - (x.shape[0] - 1) % height
        rows = functional.pad(ratio(rows, self.unit), (0, 0, 0, padding))
        self.rows = rows.view(-1, height, x.shape[1])
        diagonal = torch.eye(height, dtype=torch.bool, device=x.device)
        self.kernel = (self.rows @ self.rows.mT).masked_fill(diagonal, 0)
        totals = self.rows.sum(1)
        others = _earlier(totals) + _earlier(totals.flip(0)).flip(0)
        self.row_sums = self.kernel.sum(2) + (self.rows * others[:, None]).sum(2)


def _inner_product(a: _Blocks, b: _Blocks, n: int) -> tuple[Tensor, Tensor]:
    """Return the inner product of two kernels off their diagonal, after and before centring."""
    covariances = a.rows.mT @ b.rows
    entries = (a.kernel * b.kernel).sum() + 2 * (covariances * _earlier(covariances)).sum()
    rows, total = (a.row_sums * b.row_sums).sum(), a.row_sums.sum() * b.row_sums.sum()
    return entries - 2 * rows / (n - 2) + total / ((n - 1) * (n - 2)), entries


def unbiased_linear(x: Tensor, y: Tensor, options: PairOptions) -> Tensor:
    """Return the statistic that `options` describes, for float64 inputs."""
    n, height = x.shape[0], max(x.shape[1], y.shape[1], _SHORTEST_BLOCK)
    a, b = _Blocks(x, height), _Blocks(y, height)
    (xx, x_entries), (yy, y_entries) = _inner_product(a, a, n), _inner_product(b, b, n)
    constant = (xx <= _CONSTANT_SHARE * x_entries) | (yy <= _CONSTANT_SHARE * y_entries)
    xy, form = _inner_product(a, b, n)[0] * ~constant, DependenceForm.of(options, n)
    if form.normalized:
        value = ratio(xy, power(xx, 0.5) * power(yy, 0.5))
        return power(value, 0.5) if form.root else value
    value, unit = xy * form.factor, a.unit * b.unit
    return power(value, 0.5) * unit if form.root else value * unit * unit
