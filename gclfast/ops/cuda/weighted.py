"""These sweeps take weighted rows, which the fused epilogues have no registers for.

They run as plain float64 operations on panels of rows, and fill what the fused sweeps would.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast.ops.arguments import Gradients, PairState, Side
from gclfast.ops.native import constants
from gclfast.runtime.arithmetic import power

_PANEL_ELEMENTS = 1 << 23


class _Panel(NamedTuple):
    scaled: Tensor  # These are all rows, as the kernels see them.
    values: Tensor  # They are less their pilot shifts.
    slopes: Tensor


def _panel(side: Side, kernel: int, rows: slice) -> _Panel:
    z, parameters = (side.x - side.center) * side.parameters[constants.kSideScale], side.parameters
    if kernel == constants.kLinear:
        values = z[rows] @ z.T
        slopes = torch.ones_like(values)
    else:
        squares = torch.cdist(z[rows], z, compute_mode="donot_use_mm_for_euclid_dist").square_()
        squares.clamp_max_(parameters[constants.kCap])
        if kernel == constants.kGaussian:
            exponents = -squares * parameters[constants.kRate]
            slopes = exponents.exp()
            values = torch.where(parameters[constants.kMinusOne] > 0, exponents.expm1(), slopes)
        else:
            values = squares ** parameters[constants.kHalfExponent]
            slopes = values * power(squares, -1)
    shifts = side.rows[constants.kPilotShift]
    return _Panel(z, values.sub_(shifts[rows, None]).sub_(shifts), slopes)


def _panels(state: PairState) -> Iterator[tuple[slice, Tensor, list[_Panel]]]:
    """Yield some rows, their partners' masses, and each side's panel."""
    assert state.masses is not None
    n, kernel = len(state.masses), state.options.kernel
    for first in range(0, n, height := max(_PANEL_ELEMENTS // n, 1)):
        rows = slice(first, first + height)
        partners = state.masses.repeat(min(height, n - first), 1)
        partners.diagonal(first).zero_()
        yield rows, partners, [_panel(side, kernel, rows) for side in (state.x, state.y)]


def sum_pairs(state: PairState) -> Tensor:
    assert state.masses is not None
    sums = state.masses.new_empty((constants.kPairSums, len(state.masses)))
    for rows, partners, ((_, a, _), (_, b, _)) in _panels(state):
        sums[:, rows] = torch.stack([(partners * z).sum(1) for z in (a, b, a * b, a * a, b * b)])
    sums[2:] *= state.masses
    return sums


def add_pair_gradients(state: PairState, gradients: Gradients) -> None:
    assert state.masses is not None
    for rows, partners, panels in _panels(state):
        for prepared, panel in zip((state.x, state.y), panels, strict=True):
            remainders = prepared.rows[constants.kRemainder]
            panel.values.sub_(remainders[rows, None]).sub_(remainders)
        for side, gradient in enumerate(gradients):
            if gradient is not None:
                (z, own, slopes), (other_weight, own_weight, _) = panels[side], state.weights[side]
                weights = own * own_weight + panels[1 - side].values * other_weight
                weights *= slopes * partners * state.masses[rows, None]
                gradient[rows] += weights.sum(1, keepdim=True) * z[rows] - weights @ z
