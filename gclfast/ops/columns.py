"""These are the distance statistics of single columns, each of x with each of y.

Few columns of many rows are sorted, in O(n log n) for each pair. Otherwise every column's centred
distances are made once, a tile at a time, and one product meets them all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.arguments import PairOptions
from gclfast.ops.buffers import buffer
from gclfast.ops.covariance import column_products
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.linear import product
from gclfast.ops.native import constants
from gclfast.ops.operator import Operation, Operator, Tensors, is_transformed
from gclfast.runtime.arithmetic import ColumnSums, ratio, typical_row

# These are measured costs in nanoseconds: of a sample in a level of the sort, of a centred
# distance, and of a product of two.
_SORTING, _CENTERING, _MULTIPLYING = 8.0, 1.5, 0.02


class ColumnOptions(NamedTuple):
    unbiased: bool = False


def scaled_variables(
    x: Tensor, unbiased: bool, masses: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each column as a float64 row near 0, and its unit. That is NaN if it is not finite."""
    # Halving first keeps the differences within range.
    z = (
        buffer(x, x.T.shape, torch.float64)
        .copy_(x.T)
        .mul_(0.5)
        .sub_(typical_row(x)[:, None], alpha=0.5)
    )
    if masses is not None:
        z -= (z * masses).mean(1, keepdim=True)  # A heavy row must lie near 0.
    extremes = low, high = z.aminmax(dim=1, keepdim=True)
    poison, whole = 0 * (high - low), z
    if unbiased:
        # U-centring ignores how far out the two extremes lie, so an outlier need cost no digits.
        low, high = (z.topk(2, largest=side).values[:, 1:] for side in (False, True))
        z = z.clamp(low, high)
    units = torch.maximum(-low, high).log2_().floor_().exp2_() + poison
    z = z.div_(units.masked_fill(units == 0, 1)).nan_to_num_(0, 0, 0)
    for inner, outer in zip((low, high), extremes, strict=True) if unbiased else ():
        # The extreme stays apart from its neighbour, since ties have another gradient.
        moved = (whole == outer) & (outer != inner)
        z = torch.where(moved, z.nextafter((outer - inner).sign() * 4), z)
    return z, 2 * units[:, 0]


def _has_ties(z: Tensor) -> bool:
    """Return whether a variable that is not constant mostly repeats its values."""
    steps = z.sort().values.diff().count_nonzero(1)
    return bool(((steps > 0) & (2 * steps < z.shape[1])).any())


class _Tiles:
    """Makes tiles of each variable's centred distances, with the variables along the last axis."""

    def __init__(self, z: Tensor, dtype: torch.dtype, unbiased: bool) -> None:
        n, (ascending, order) = z.shape[1], z.sort()
        signs = 2 * torch.arange(n, device=z.device) + 1 - n
        sums = ascending * (signs + 1) - 2 * ascending.cumsum(1) + z.sum(1, keepdim=True)
        m = n - 2 * unbiased
        shifts = sums / m - sums.sum(1, keepdim=True) / (2 * m * (n - unbiased))
        self._shifts = torch.empty_like(z).scatter_(1, order, shifts).T.to(dtype).contiguous()
        self._exact, self._values = z.T.contiguous(), z.T.to(dtype).contiguous()
        self.dtype = dtype
        self._unbiased, self.squares = unbiased, 2 * n * n * z.var(1, correction=0)

    def centered(self, top: slice, left: slice) -> Tensor:
        tile = (self._values[top, None] - self._values[left]).abs_()
        tile.sub_(self._shifts[top, None]).sub_(self._shifts[left])
        if self._unbiased and top == left:
            tile.diagonal().zero_()
        return tile.flatten(0, 1)

    def add_gradient(self, top: slice, left: slice, weights: Tensor, gradient: Tensor) -> None:
        signs = (self._exact[top, None] - self._exact[left]).sign_()
        signs *= weights.view(signs.shape)
        gradient[top] += 2 * signs.sum(1)
        if top != left:
            gradient[left] -= 2 * signs.sum(0)


@dataclass
class _ColumnSums(Operation[ColumnOptions]):
    """The result is `ColumnSums`, flattened. Without y, the columns of x meet one another."""

    x: Tensor
    y: Tensor | None
    masses: Tensor | None

    def _sizes(self) -> list[int]:
        p, q = self.x.shape[1], (self.x if self.y is None else self.y).shape[1]
        return [p * q, p, q, p, q]

    def _sorts(self) -> bool:
        n, (pairs, p, q, *_) = len(self.x), self._sizes()
        tiles = n / 2 * ((p + q) * _CENTERING + pairs * _MULTIPLYING) / (1 + (self.y is None))
        return pairs * math.log2(n) * _SORTING < tiles or self.masses is not None or pairs == 1

    def _sorted(
        self, x: Tensor, y: Tensor, differentiate: bool
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield some variables of y, with the totals and the gradients of each with each of x."""
        kernels, (p, n) = kernels_for(x.device), x.shape
        for first in range(0, len(y), step := max(kernels.sorted_at_once(n) // p, 1)):
            some = y[columns := slice(first, first + step)]
            pairs = (
                (x, some)
                if len(some) == 1
                else (x.repeat(len(some), 1), some.repeat_interleave(p, 0))
            )
            totals, slopes = kernels.sorted_sums(
                *pairs, self.masses, self.options.unbiased, differentiate
            )
            yield columns, totals.unflatten(0, (-1, p)), slopes.unflatten(0, (len(slopes) // p, p))

    def _variables(self) -> list[tuple[Tensor, Tensor]]:
        return [
            scaled_variables(z, self.options.unbiased, self.masses)
            for z in (self.x, self.y)
            if z is not None
        ]

    def _tiles(self, sides: list[tuple[Tensor, Tensor]]) -> list[_Tiles]:
        # The rounding errors of a few repeated distances add up, so ties need float64.
        plain = kernels_for(self.x.device).reads_results and not any(_has_ties(z) for z, _ in sides)
        return [
            _Tiles(z, self.x.dtype if plain else torch.float64, self.options.unbiased)
            for z, _ in sides
        ]

    def _spans(self) -> Iterator[tuple[slice, slice]]:
        values = kernels_for(self.x.device).tile_values
        edge = max(math.isqrt(values // max(*self._sizes()[1:], 64)), 8)
        spans = [slice(first, first + edge) for first in range(0, len(self.x), edge)]
        return combinations_with_replacement(spans, 2)

    def allocate(self, differentiate: bool) -> Tensor:
        return self.x.new_empty(sum(self._sizes()), dtype=torch.float64)

    def forward(self, result: Tensor) -> None:
        sides = self._variables()
        xy, xx, yy, x_units, y_units = result.zero_().split(self._sizes())
        xy, (x, y) = xy.view(len(xx), len(yy)), (sides[0][0], sides[-1][0])
        x_units.copy_(sides[0][1]), y_units.copy_(sides[-1][1])
        if self._sorts():
            for columns, totals, _ in self._sorted(x, y, False):
                xy[:, columns], xx[:], yy[columns] = (
                    totals[..., 0].T,
                    totals[0, :, 1],
                    totals[:, 0, 2],
                )
            return
        tiles = self._tiles(sides)
        for top, left in self._spans():
            a, *b = (side.centered(top, left) for side in tiles)
            orders = 1 + (top != left)
            xy.add_(
                kernels_for(a.device).cross_product(a, *b) if b else column_products(a, None),
                alpha=orders,
            )
            for own, tile in zip((xx, yy), (a, *b) if b else (), strict=False):
                own.add_(tile.square_().sum(0), alpha=orders)
        for own, side in zip((xx, yy), (tiles[0], tiles[-1]), strict=True):
            found = xy.diagonal() if self.y is None else own
            own.copy_(found * (found > 1e-13 * side.squares))

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        sides = self._variables()
        of_xy, of_xx, of_yy, *_ = upstream.split(self._sizes())
        of_xy, (x, y) = of_xy.view(len(of_xx), len(of_yy)), (sides[0][0], sides[-1][0])
        found = [z.new_zeros(z.T.shape) for z, _ in sides]
        if self._sorts():
            for columns, _, parts in self._sorted(x, y, True):
                weights = of_xy[:, columns].T[..., None]
                found[0] += (weights * parts[:, :, 0]).sum(0).T
                found[-1][:, columns] += (weights * parts[:, :, 2]).sum(1).T
                found[-1][:, columns] += parts[:, 0, 3].T * of_yy[columns]
            found[0].addcmul_(parts[0, :, 1].T, of_xx)
        else:
            tiles = self._tiles(sides)
            dtype = tiles[0].dtype
            factors = [(of_xy.T, 2 * of_xx), (of_xy, 2 * of_yy)]
            if self.y is None:
                factors = [(of_xy + of_xy.T, 2 * (of_xx + of_yy))]
            factors = [(cross.to(dtype).contiguous(), own.to(dtype)) for cross, own in factors]
            for top, left in self._spans():
                centered = [side.centered(top, left) for side in tiles]
                for k, (cross, own) in enumerate(factors):
                    if gradients[k] is not None:
                        weights = product(centered[-1 - k], cross).addcmul_(centered[k], own)
                        tiles[k].add_gradient(top, left, weights, found[k])
        for gradient, values, (_, units) in zip(gradients, found, sides, strict=False):
            if gradient is not None:
                gradient.copy_(values.mul_(ratio(torch.ones_like(units), units)))

    def plain(self) -> Tensor:
        inputs = [z for z in (self.x, self.y) if z is not None]
        units = [torch.ones_like(z[0]) for z in inputs]
        if not is_transformed():
            # A second derivative must have the units of the forward pass.
            with torch.no_grad():
                units = [own.to(self.x.dtype) for _, own in self._variables()]
        options = PairOptions(constants.kEuclidean, 1.0, unbiased=self.options.unbiased)
        matrices = [
            torch.stack(
                [
                    plain.centered_kernel(z, options, masses=self.masses).flatten()
                    for z in ratio(whole, own).split(1, 1)
                ]
            )
            for whole, own in zip(inputs, units, strict=True)
        ]
        a, b = matrices[0], matrices[-1]
        sums = (a @ b.T).flatten(), a.square().sum(1), b.square().sum(1)
        return torch.cat([*sums, units[0], units[-1]]).double()


COLUMN_SUMS = Operator("column_sums", _ColumnSums, ColumnOptions)


def column_sums(
    x: Tensor, y: Tensor | None, *, unbiased: bool, masses: Tensor | None = None
) -> ColumnSums:
    p, q = x.shape[1], (x if y is None else y).shape[1]
    flat = COLUMN_SUMS((x, y, masses), ColumnOptions(unbiased))
    xy, xx, yy, x_units, y_units = flat.split([p * q, p, q, p, q])
    return ColumnSums(xy.view(p, q), xx[:, None], yy, x_units.detach()[:, None], y_units.detach())
