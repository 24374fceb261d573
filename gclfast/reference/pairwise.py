"""These statistics of all pairs keep their n x n matrices in memory.

Double centring cancels too many digits of a float32, so it is always done in float64.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gclfast.reference.moments import matrix_correlation, rv_coefficient
from gclfast.runtime.arithmetic import (
    ColumnSums,
    centered,
    double_centered,
    power,
    product,
    ratio,
    typical_row,
)
from gclfast.runtime.counter_rng import bandwidth_rows
from gclfast.runtime.grouping import scored_groups
from gclfast.runtime.projections import projected_terms
from gclfast.runtime.ranks import Ranks


def _squared_distances(x: Tensor) -> Tensor:
    # Inner products carry the derivatives, in n x n memory and to any order. Their value is
    # replaced by that of direct differences, which does not cancel for near rows.
    z = x - typical_row(x)
    norms = z.square().sum(1)
    expanded = norms[:, None] + norms - 2 * product(z, z.T)
    rows = x.detach()
    direct = torch.cdist(rows, rows, compute_mode="donot_use_mm_for_euclid_dist").square()
    return direct + (expanded - expanded.detach())


def _inner_product(a: Tensor, b: Tensor, normalized: bool, divisor: int) -> Tensor:
    return matrix_correlation(a, b) if normalized else (a * b).sum() / divisor


def one_hot(classes: Tensor) -> Tensor:
    """Return a column for each row, which marks its class if it is the first of that."""
    same = classes == classes.T
    return (same & (same.cumsum(0).diagonal() == 1)).to(classes.dtype) + 0 * classes


def _by_group(
    statistic: Callable[..., Tensor],
    x: Tensor,
    y: Tensor,
    groups: Tensor,
    masses: Tensor | None,
    unbiased: bool,
) -> Tensor:
    values = (
        share * statistic(x[rows], y[rows], masses=own, unbiased=unbiased)
        for rows, share, own in scored_groups(groups, masses, unbiased)
    )
    return sum(values, (0 * x).sum() + (0 * y).sum())


def distance_matrix(x: Tensor, exponent: float) -> Tensor:
    """Return the distances to a power, up to terms that centring removes."""
    if exponent == 2:
        return -2 * kernel_matrix(x, "linear", None)
    return power(_squared_distances(x), exponent / 2)


def distance_statistic(
    x: Tensor,
    y: Tensor,
    *,
    exponent: float,
    normalized: bool,
    squared: bool,
    unbiased: bool,
    masses: Tensor | None = None,
    classes: bool = False,
    groups: Tensor | None = None,
    ranks: Ranks | None = None,
) -> Tensor:
    """Return the distance correlation if `normalized`, and else the distance covariance."""
    n, y = len(x), one_hot(y) if classes else y
    if groups is not None:
        each = partial(
            distance_statistic, exponent=exponent, normalized=normalized, squared=squared
        )
        return _by_group(each, x, y, groups, masses, unbiased)
    a, b = (
        double_centered(distance_matrix(z.double(), exponent), unbiased, masses) for z in (x, y)
    )
    value = _inner_product(a, b, normalized, n * (n - 3) if unbiased else n * n)
    return (value if squared else power(value, 0.5)).to(x.dtype)


def column_sums(x: Tensor, y: Tensor | None, *, unbiased: bool) -> ColumnSums:
    def centered_distances(z: Tensor) -> Tensor:
        matrices = ((column[:, None] - column).abs() for column in z.double().T)
        return torch.stack([double_centered(matrix, unbiased).flatten() for matrix in matrices])

    a = centered_distances(x)
    b, one = a if y is None else centered_distances(y), a.new_ones(())
    return ColumnSums(product(a, b.T), a.square().sum(1, keepdim=True), b.square().sum(1), one, one)


def projected_sums(
    x: Tensor, y: Tensor, draws: Tensor, *, unbiased: bool, normalized: bool, masses: Tensor | None
) -> Tensor:
    def centered_distances(side: int, directions: Tensor) -> Tensor:
        columns = product((x, y)[side].double(), directions).T
        return torch.stack(
            [double_centered((z[:, None] - z).abs(), unbiased, masses) for z in columns]
        )

    terms = projected_terms(draws, (x.shape[1], y.shape[1]), normalized)
    return torch.stack(
        [
            factor * torch.mul(*map(centered_distances, sides, directions)).sum()
            for sides, directions, factor in terms
        ]
    )


def median_bandwidth(x: Tensor) -> Tensor:
    """Return the median squared distance within a fixed sample of the rows.

    Where that is 0, return the mean of the positive ones. Where the whole sample is one point,
    return the mean positive squared distance of all rows from it.
    """
    rows = x.detach()[bandwidth_rows(len(x), x.device)]
    if len(rows) == 1:
        return x.new_ones(())
    upper = torch.ones(len(rows), len(rows), dtype=torch.bool, device=x.device).triu(1)
    squares = _squared_distances(rows)[upper].sort().values
    median = (squares[(len(squares) - 1) // 2] + squares[len(squares) // 2]) / 2
    for others in (squares, (x.detach() - rows[0]).square().sum(1)):
        median = torch.where(median > 0, median, ratio(others.sum(), (others > 0).sum()))
    return median.masked_fill(median == 0, 1)


def kernel_matrix(
    x: Tensor,
    kernel: str,
    bandwidth: float | Tensor | None,
    rescale: bool = False,
    masses: Tensor | None = None,
) -> Tensor:
    """Return the kernel matrix, up to terms that centring removes.

    With `rescale` it is also up to a factor, and its diagonal is undefined. A narrow Gaussian
    kernel then cannot underflow everywhere.
    """
    if kernel == "linear":
        z = x - typical_row(x)
        return product(z, z.T)
    width = bandwidth
    if width is None:
        width = median_bandwidth(x if masses is None else x[masses > 0])
    exponents = -_squared_distances(x) / width
    if rescale:
        diagonal = torch.eye(len(x), dtype=torch.bool, device=x.device)
        largest = exponents.detach().masked_fill(diagonal, -torch.inf).amax()
        exponents = (exponents - largest).masked_fill(diagonal, 0)
    values = exponents.exp()
    return torch.where(values.mean() > 0.5, exponents.expm1(), values)


def hsic(
    x: Tensor,
    y: Tensor,
    *,
    kernel: str = "linear",
    bandwidths: tuple[float | None, float | None] = (None, None),
    normalized: bool = False,
    unbiased: bool = False,
    masses: Tensor | None = None,
    classes: bool = False,
    groups: Tensor | None = None,
    mixture: Tensor | None = None,
    ranks: Ranks | None = None,
) -> Tensor:
    n, y = len(x), one_hot(y) if classes else y
    each = partial(hsic, kernel=kernel, bandwidths=bandwidths, normalized=normalized)
    if groups is not None:
        return _by_group(each, x, y, groups, masses, unbiased)
    if mixture is not None and bandwidths[0] is not None:
        widths = [bandwidths[0], *(bandwidths[0] / mixture[0])]
        values = [each(x, y, bandwidths=(z, bandwidths[1]), unbiased=unbiased) for z in widths]
        return torch.stack(values).mean()
    if kernel == "linear" and not unbiased and masses is None:
        if normalized:
            return rv_coefficient(x, y)
        if n >= x.shape[1] + y.shape[1]:
            return (product(centered(x).T, centered(y)) / max(n - 1, 1)).square().sum()
    rescale = normalized and unbiased
    a, b = (
        double_centered(
            kernel_matrix(z.double(), kernel, bandwidth, rescale, masses), unbiased, masses
        )
        for z, bandwidth in zip((x, y), bandwidths, strict=True)
    )
    divisor = n * (n - 3) if unbiased else max(n - 1, 1) ** 2
    return _inner_product(a, b, normalized, divisor).to(x.dtype)
