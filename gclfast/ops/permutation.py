"""This evaluates a pairwise statistic under many permutations of y, in linear memory.

Permuting changes neither the kernel's values, nor their centring, nor the normalisation. So the
centred matrices are made a panel of rows at a time, and a permutation costs one gathered product.
Each panel of A needs all of B again; where that costs more, each permutation gets its own sweep.
"""

import torch
from torch import Tensor

from gclfast.ops.arguments import PairOptions, PairState, Side
from gclfast.ops.buffers import buffer
from gclfast.ops.columns import column_sums, scaled_variables, sorted_sums
from gclfast.ops.cpu import HOST
from gclfast.ops.dependence import sorts
from gclfast.ops.native import constants
from gclfast.ops.pairwise import PairStatistic

_PANEL_ELEMENTS = 1 << 24
_LOWEST_PANEL, _SORTED_ELEMENTS = 256, 1 << 21
# A panel of this many values stays in a processor's cache.
_CACHED_ELEMENTS = 1 << 18


def _prepared(x: Tensor, y: Tensor, gaussian: bool, unbiased: bool) -> tuple[float, PairState]:
    """Return the normalised statistic, and the state from which `_centered` makes its panels."""
    options = (
        PairOptions(constants.kGaussian) if gaussian else PairOptions(constants.kEuclidean, 1.0)
    )
    operation = PairStatistic(options._replace(unbiased=unbiased), x, y)
    value = operation.allocate(differentiate=False)
    operation.forward(value)
    return float(value), operation.state()


def _centered(side: Side, kernel: int, first: int, out: Tensor) -> Tensor:
    offsets = side.rows[constants.kPilotShift] + side.rows[constants.kRemainder]
    panel = out[: len(offsets) - first]
    HOST.run.kernel_panel(side, kernel=kernel, squares=False, first_row=first, out=panel)
    return panel.sub_(offsets[first : first + len(panel), None]).sub_(offsets)


class _PermutedScalars:
    """The distance correlation of two scalars takes one sort for each permutation."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.value = float(column_sums(x, y, unbiased=False).statistic(1, True, True))
        self._x, self._y = (scaled_variables(z, False)[0][0] for z in (x, y))

    def products(self, permutations: Tensor) -> Tensor:
        batches = permutations.split(max(_SORTED_ELEMENTS // len(self._x), torch.get_num_threads()))
        sums = (sorted_sums(self._y[batch], self._x, None, False, False)[0] for batch in batches)
        return torch.cat([totals[:, 0] for totals in sums])


class _PermutedPairs:
    """The inputs are float64 matrices on the CPU, and the statistic is biased and normalised."""

    def __init__(self, x: Tensor, y: Tensor, gaussian: bool) -> None:
        self.value, self._state = _prepared(x, y, gaussian, unbiased=False)

    def products(self, permutations: Tensor) -> Tensor:
        """Return a multiple of the sum of A[i, j] B[p[i], p[j]], for each int32 row p."""
        n = permutations.shape[1]
        x, y, kernel = self._state.operands()
        height = min(n, max(_PANEL_ELEMENTS // n, _LOWEST_PANEL))
        if len(permutations) < 2 * n // height:
            return torch.stack([self._swept(order) for order in permutations])
        x_buffer, y_buffer = (buffer(x.x, (height, n)) for _ in range(2))
        sums = x.x.new_zeros(len(permutations), dtype=torch.float64)
        for top in range(0, n, height):
            a = _centered(x, kernel, top, x_buffer)
            for left in range(0, n, height):
                b = _centered(y, kernel, left, y_buffer)
                HOST.run.permuted_sums(
                    a=a,
                    a_first_row=top,
                    b=b,
                    b_first_row=left,
                    permutations=permutations,
                    sums=sums,
                )
        return sums

    def _swept(self, order: Tensor) -> Tensor:
        state, value = self._state, self._state.weights.new_empty(())
        HOST.sweep_pairs(state._replace(y=state.y.at(order)), value)
        return value


def permuted_statistic(x: Tensor, y: Tensor, gaussian: bool) -> _PermutedScalars | _PermutedPairs:
    return (
        _PermutedScalars(x, y) if sorts(x, y) and not gaussian else _PermutedPairs(x, y, gaussian)
    )


def _scalar_row_squares(x: Tensor) -> Tensor:
    """Expand the sum over j of (|z_i - z_j| - u_i - u_j)^2 into sums that sorting gives."""
    z, order = scaled_variables(x, unbiased=True)[0][0].sort()
    n = len(z)

    def distance_sums(weights: Tensor) -> Tensor:
        below, moments = weights.cumsum(0), (weights * z).cumsum(0)
        return z * (2 * below - below[-1]) - (2 * moments - moments[-1])

    sums = distance_sums(torch.ones_like(z))
    u = sums / (n - 2) - sums.sum() / (2 * (n - 1) * (n - 2))
    distances = n * (z - z.mean()).square() + n * z.var(correction=0)
    shifts = (n - 4) * u.square() + 2 * u * u.sum() + u.square().sum()
    squares = distances - 2 * (u * sums + distance_sums(u)) + shifts
    return torch.empty_like(z).scatter_(0, order, squares.clamp_min(0))


def row_squares(x: Tensor, y: Tensor, gaussian: bool) -> list[Tensor]:
    if x.shape[1] == y.shape[1] == 1 and not gaussian:
        return [_scalar_row_squares(x), _scalar_row_squares(y)]
    state, n = _prepared(x, y, gaussian, unbiased=True)[1], len(x)
    # Each panel reads all the rows, so wide inputs need taller panels to pay for that.
    height = max(_CACHED_ELEMENTS // n, min(x.shape[1] + y.shape[1], _LOWEST_PANEL))
    out = buffer(x, (min(height, n), n))
    found = [x.new_empty(n), x.new_empty(n)]
    for side, squares in zip((state.x, state.y), found, strict=True):
        for first in range(0, n, len(out)):
            panel = _centered(side, state.options.kernel, first, out)
            panel.diagonal(first).zero_()
            squares[first : first + len(panel)] = torch.linalg.vector_norm(panel, dim=1).square()
    return found
