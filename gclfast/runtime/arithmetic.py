"""Arithmetic that keeps its digits, and has a finite gradient at 0. NaN always passes through."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gclfast.runtime.autocast import without_autocast

_SAMPLED_ROWS, _PLACES, _SCRAMBLER = 63, 65536, 40503
# Centring has left only rounding noise where it keeps less than this share of the squares.
_CONSTANT_SHARE = 1e-26


def power(values: Tensor, exponent: float) -> Tensor:
    """Return values ** exponent, and 0 where the values are not positive."""
    zero = values <= 0
    return (values.masked_fill(zero, 1) ** exponent).masked_fill(zero, 0)


def ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Return numerator / denominator, and 0 where the denominator is 0."""
    zero = denominator == 0
    return numerator * ~zero / denominator.masked_fill(zero, 1)


def centered(x: Tensor) -> Tensor:
    # Subtracting a row first keeps an offset from costing digits, and makes a constant exactly 0.
    shifted = x - x[0].detach()
    return shifted - shifted.mean(0)


def typical_row(x: Tensor) -> Tensor:
    """Return the median of each column over a sample of the rows, without a gradient.

    Subtracting it removes an offset. Unlike the mean, it does not follow an outlier, so the other
    rows keep their digits.
    """
    # Each of equal ranges gives one row. A fixed place within them could meet every tenth row.
    ranges = torch.arange(_SAMPLED_ROWS, device=x.device)
    places = ranges * _PLACES + ranges * ranges * _SCRAMBLER % _PLACES
    sample = x.detach().index_select(0, places * x.shape[0] // (_SAMPLED_ROWS * _PLACES))
    # Unlike `median`, this is allowed where torch is held to deterministic algorithms.
    return sample.topk(_SAMPLED_ROWS // 2 + 1, 0, sorted=False).values.amin(0)


def rescaled(x: Tensor, dim: int | tuple[int, ...] = (0, 1)) -> Tensor:
    """Divide x by its largest magnitude, so that squares fit in a formula that ignores scale."""
    return ratio(x, x.detach().abs().amax(dim, keepdim=True))


def unit_rows(x: Tensor, dim: int = 1) -> Tensor:
    """Give the rows length 1 at any scale. A row of zeros stays, and gets no gradient."""
    z = rescaled(x, dim)
    return z * power(z.square().sum(dim, keepdim=True), -0.5)


def product(left: Tensor, right: Tensor) -> Tensor:
    """Return left @ right in the type of its operands, also under autocast."""
    with without_autocast(left.device):
        return torch.mm(left, right)


def double_centered(matrix: Tensor, unbiased: bool, masses: Tensor | None = None) -> Tensor:
    """Centre a symmetric matrix. With `masses` of mean 1, products of results are weighted sums."""
    n = len(matrix)
    if unbiased:
        matrix = matrix.diagonal_scatter(zeros := matrix.new_zeros(n))
        means = (sums := matrix.sum(1)) / (n - 2) - sums.sum() / (2 * (n - 1) * (n - 2))
        result = (matrix - means[:, None] - means).diagonal_scatter(zeros)
    elif masses is None:
        means = matrix.mean(1) - matrix.mean() / 2
        result = matrix - means[:, None] - means
    else:
        means, roots = matrix @ masses / n, (masses[:, None] * masses).sqrt()
        means = means - means @ masses / (2 * n)
        result, matrix = roots * (matrix - means[:, None] - means), roots * matrix
    return result * ~(result.square().sum() <= _CONSTANT_SHARE * matrix.square().sum())


def diagonal_and_rest(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return the diagonal, and the sum of the other entries' squares, in float64."""
    rest = matrix.diagonal_scatter(matrix.new_zeros(len(matrix)))
    return matrix.diagonal().double(), rest.double().square().sum()


class ColumnSums(NamedTuple):
    """These are inner products of columns' centred distances, which broadcast to shape (p, q).

    Each column was first divided by its unit.
    """

    xy: Tensor
    xx: Tensor
    yy: Tensor
    x_units: Tensor
    y_units: Tensor

    def statistic(self, pairs: int, normalized: bool, squared: bool) -> Tensor:
        units = self.x_units.sqrt() * self.y_units.sqrt()
        if normalized:
            value = ratio(self.xy, power(self.xx, 0.5) * power(self.yy, 0.5))
            # Rounding may pass 1, and a column that is not finite has a unit of NaN.
            value, units = value + (value.clamp(-1, 1) - value).detach(), 1 + 0 * units
        else:
            value = self.xy * (self.xx > 0) * (self.yy > 0) / pairs
        return value * units * units if squared else power(value, 0.5) * units


def is_finite(values: Tensor) -> bool:
    return not values.numel() or bool(torch.stack(values.detach().aminmax()).isfinite().all())


def unit_rows_(rows: Tensor, mean: Tensor | None = None) -> Tensor:
    """Centre the rows in place, on their own mean unless one is given, and give them length 1."""
    rows -= rows.mean(0) if mean is None else mean
    return functional.normalize(rows, out=rows)
