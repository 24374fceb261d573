"""This evaluates a pairwise statistic under many permutations of y, in linear memory.

Permuting changes neither the kernel's values, nor their centring, nor the normalisation. So the
centred matrices are made a panel of rows at a time, and a permutation costs one gathered product.
Each panel of A needs all of B again; where that costs more, each permutation gets its own sweep.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gclfast.ops.arguments import CLASS_CAP, PairOptions, PairState, Side
from gclfast.ops.buffers import BufferPool, buffer
from gclfast.ops.columns import scaled_variables
from gclfast.ops.dependence import sorts
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.linear import product
from gclfast.ops.native import constants
from gclfast.ops.pairwise import PairStatistic
from gclfast.runtime.arithmetic import typical_row
from gclfast.runtime.projections import projected_terms
from gclfast.runtime.transfer import upload

_PANEL_ELEMENTS = 1 << 24
_LOWEST_PANEL = 256
# Up to so many classes, a product with their indicators beats a gather for each permutation.
_MOST_CLASSES, _INDICATOR_ELEMENTS, _TRIANGLE_STEPS = 24, 1 << 25, 16
# It takes the share of a batch of permutations that has just been done.
Advance = Callable[[float], object]
# A panel of this many values stays in a processor's cache.
_CACHED_ELEMENTS = 1 << 18


def _prepared(x: Tensor, y: Tensor, gaussian: bool, classes: int, unbiased: bool) -> PairState:
    """Return the state from which `_centered` makes its panels."""
    options = PairOptions(constants.kEuclidean, 1.0, unbiased=unbiased, classes=classes > 0)
    if gaussian:
        y_bandwidth = CLASS_CAP if classes else 0.0
        options = options._replace(
            kernel=constants.kGaussian, exponent=2.0, y_bandwidth=y_bandwidth
        )
    operation = PairStatistic(options, x, y, None)
    operation.allocate(differentiate=False)
    state = operation.state()._replace(stored_pairs=x.new_empty(0))
    kernels_for(x.device).prepare_sides(state)
    for side in (state.x, state.y):
        side.rows[constants.kRemainder] = 0
    return state


def _swept(state: PairState) -> Tensor:
    """Return the normalised statistic, and complete both sides' centring."""
    value = state.x.x.new_empty(())
    kernels_for(value.device).sweep_pairs(state, value)
    return value


def _centered(side: Side, kernel: int, first: int, out: Tensor) -> Tensor:
    offsets = side.rows[constants.kPilotShift] + side.rows[constants.kRemainder]
    panel = out[: len(offsets) - first]
    kernels_for(out.device).run.kernel_panel(
        side, kernel=kernel, squares=False, first_row=first, out=panel
    )
    return panel.sub_(offsets[first : first + len(panel), None]).sub_(offsets)


class _PermutedScalars:
    """The rows of a and of b are pairs of scalars, and each takes one sort for a permutation."""

    def __init__(self, a: Tensor, b: Tensor) -> None:
        (self._a, a_units), (self._b, b_units) = (scaled_variables(z.T, False) for z in (a, b))
        self._units, self._kernels = a_units * b_units, kernels_for(a.device)

    def products(self, permutations: Tensor, advance: Advance) -> Tensor:
        kernels, sums = self._kernels, self._a.new_zeros(len(permutations))
        size = kernels.sorted_at_once(permutations.shape[1])
        for a, b, unit in zip(self._a, self._b, self._units, strict=True):
            for batch, out in zip(permutations.split(size), sums.split(size), strict=True):
                out += unit * kernels.sorted_sums(b[batch], a[None], None, False, False)[0][:, 0]
                advance(len(batch) / len(permutations) / len(self._a))
        return sums


def _contrasts(y: Tensor, classes: int) -> Tensor:
    """Return rows whose inner products are those of the classes' centred one-hot rows."""
    ones = torch.ones((1, classes), dtype=torch.float64, device="cpu")
    rows = upload(torch.linalg.svd(ones)[2][1:].T, y.device)[(y[:, 0] / 2).long()]
    return rows - rows.mean(0)


class _ScalarsAndClasses:
    """Each row of a is a scalar, which is sorted once. A permutation then takes a running sum."""

    def __init__(self, a: Tensor, y: Tensor, classes: int) -> None:
        ascending, self._orders = a.sort()
        # Each gap counts in the distances of all pairs that it parts, in both their orders.
        self._gaps, self._contrasts = 2 * CLASS_CAP**0.5 * ascending.diff(), _contrasts(y, classes)
        self._poison = 0 * a.sum()

    def products(self, permutations: Tensor, advance: Advance) -> Tensor:
        values, sums = kernels_for(self._gaps.device).tile_values, []
        for batch in permutations.split(max(values // self._contrasts.numel(), 1)):
            # With a row for each sample, a gather and a running sum work on whole vectors.
            vectors, total = self._contrasts[batch.T.contiguous()].flatten(1), self._poison
            for gaps, order in zip(self._gaps, self._orders, strict=True):
                total = total + gaps @ vectors.index_select(0, order[:-1]).cumsum_(0).square_()
                advance(len(batch) / len(permutations) / len(self._gaps))
            sums.append(total.view(len(batch), -1).sum(1))
        return torch.cat(sums)


class _PermutedClasses:
    """The statistic is the sum of w'Aw over the centred contrasts w between the classes.

    So all permutations are one product, of each panel of A's triangle with their contrasts.
    """

    def __init__(self, x: Tensor, y: Tensor, gaussian: bool, classes: int) -> None:
        self._state = _prepared(x, y, gaussian, classes, unbiased=False)
        self._contrasts = _contrasts(y, classes).to(x.dtype)
        parameters = self._state.x.parameters
        unit = parameters[constants.kRootUnit].square() + 0 * parameters[constants.kSideScale]
        self._factor = 2 * unit * (1 - 1 / math.e if gaussian else -(CLASS_CAP**0.5))

    def products(self, permutations: Tensor, advance: Advance) -> Tensor:
        batches = permutations.split(max(_INDICATOR_ELEMENTS // self._contrasts.numel(), 1))
        with BufferPool().active():
            return self._factor * torch.cat(
                [self._forms(z, advance, len(z) / len(permutations)) for z in batches]
            )

    def _forms(self, permutations: Tensor, advance: Advance, share: float) -> Tensor:
        (count, n), (x, _, kernel) = permutations.shape, self._state.operands()
        vectors = self._contrasts[permutations.T.contiguous()].view(n, -1)
        height = min(n, max(min(_PANEL_ELEMENTS // n, n // _TRIANGLE_STEPS), _LOWEST_PANEL))
        out, sums = buffer(x.x, (height, n)), x.x.new_zeros(vectors.shape[1], dtype=torch.float64)
        for top in range(0, n, height):
            panel = _centered(x.at(slice(top, None)), kernel, 0, out[:, top:])
            # The pairs right of the diagonal block stand for both their orders.
            panel[:, : len(panel)] /= 2
            own = vectors[top : top + height]
            sums += product(panel, vectors[top:]).mul_(own).sum(0)
            advance(share * 2 * panel.numel() / (n * (n + height)))
        return sums.view(count, -1).sum(1)


class _PermutedPairs:
    """The inputs are float64 matrices on the CPU, and the statistic is biased and normalised."""

    def __init__(self, x: Tensor, y: Tensor, gaussian: bool, classes: int) -> None:
        self._state = _prepared(x, y, gaussian, classes, unbiased=False)
        _swept(self._state)

    def products(self, permutations: Tensor, advance: Advance) -> Tensor:
        """Return a multiple of the sum of A[i, j] B[p[i], p[j]], for each int32 row p."""
        n = permutations.shape[1]
        x, y, kernel = self._state.operands()
        height = min(n, max(_PANEL_ELEMENTS // n, _LOWEST_PANEL))
        if len(permutations) < 2 * n // height:
            return torch.stack([self._alone(z, advance, len(permutations)) for z in permutations])
        x_buffer, y_buffer = (buffer(x.x, (height, n)) for _ in range(2))
        sums = x.x.new_zeros(len(permutations), dtype=torch.float64)
        for top in range(0, n, height):
            a = _centered(x, kernel, top, x_buffer)
            for left in range(0, n, height):
                b = _centered(y, kernel, left, y_buffer)
                kernels_for(a.device).run.permuted_sums(
                    a=a,
                    a_first_row=top,
                    b=b,
                    b_first_row=left,
                    permutations=permutations,
                    sums=sums,
                )
                advance(len(a) * len(b) / n**2)
        return sums

    def _alone(self, order: Tensor, advance: Advance, count: int) -> Tensor:
        value = _swept(self._state._replace(y=self._state.y.at(order)))
        advance(1 / count)
        return value


def permuted_statistic(
    x: Tensor, y: Tensor, gaussian: bool, classes: int = 0, draws: Tensor | None = None
) -> _ScalarsAndClasses | _PermutedClasses | _PermutedScalars | _PermutedPairs:
    few_classes = 1 < classes <= _MOST_CLASSES
    if draws is not None:
        _, (u, v), factor = next(projected_terms(draws, (x.shape[1], y.shape[1]), False))
        a, b = (
            z.T @ (rows.double() - typical_row(rows)).T for z, rows in ((u * factor, x), (v, y))
        )
        return _ScalarsAndClasses(a, y, classes) if classes else _PermutedScalars(a, b)
    if few_classes and x.shape[1] == 1 and not gaussian:
        return _ScalarsAndClasses(x.T.double(), y, classes)
    if few_classes:
        return _PermutedClasses(x, y, gaussian, classes)
    if sorts(x, y) and not gaussian and not classes:
        return _PermutedScalars(x.T, y.T)
    return _PermutedPairs(x, y, gaussian, classes)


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


def row_squares(x: Tensor, y: Tensor, gaussian: bool, classes: int = 0) -> list[Tensor]:
    if x.shape[1] == y.shape[1] == 1 and not gaussian and classes <= 2:
        return [_scalar_row_squares(x), _scalar_row_squares(y)]
    state, n = _prepared(x, y, gaussian, classes, unbiased=True), len(x)
    _swept(state)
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
