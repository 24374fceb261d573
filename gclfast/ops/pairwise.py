"""Distance and kernel statistics: one sweep over the pairs forward, and one backward."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast import native
from gclfast.native import Kernels
from gclfast.ops.operator import Operator, Tensors
from gclfast.ops.sides import GAUSSIAN, Side

_PAIR_SUMS, _PAIR_WEIGHTS = 5, 3


class PairOptions(NamedTuple):
    kernel: int
    exponent: float = 2.0  # Of the distance; the linear kernel scales like its square.
    x_bandwidth: float = 0.0  # 0 asks for the median heuristic.
    y_bandwidth: float = 0.0
    normalized: bool = True
    root: bool = False
    unbiased: bool = False
    factor: float = 1.0


def sides_of(inputs: Tensors, state: Sequence[Tensor]) -> tuple[Side, Side]:
    """The two sides, from the inputs and what the forward pass kept."""
    return Side(inputs[0], *state[1:5]), Side(inputs[1], *state[5:9])


def _smallest_square(kernels: Kernels, side: Side) -> Tensor:
    smallest = side.x.new_full((side.x.shape[0],), math.inf)
    kernels.run("smallest_squares", [*side], smallest)
    return smallest.amin(0, keepdim=True)


class _PairStatistic(Operator[PairOptions]):
    name, input_names, options_type = "pair_statistic", ("x", "y"), PairOptions

    def allocate(self, inputs: Tensors, options: PairOptions, differentiate: bool) -> list[Tensor]:
        x, y = inputs
        weights = x.new_empty((2, _PAIR_WEIGHTS), dtype=torch.float64)
        return [x.new_empty(()), weights, *Side.allocate(x)[1:], *Side.allocate(y)[1:]]

    def forward(self, inputs: Tensors, options: PairOptions, outputs: Sequence[Tensor]) -> None:
        value, weights = outputs[:2]
        kernels, (x, y) = native.kernels_for(value.device), sides_of(inputs, outputs[1:])
        for side, bandwidth in ((x, options.x_bandwidth), (y, options.y_bandwidth)):
            side.prepare(kernels)
            # Without its diagonal, a narrow kernel can underflow everywhere.
            may_underflow = options.kernel == GAUSSIAN and options.unbiased and bandwidth
            smallest = _smallest_square(kernels, side) if may_underflow else None
            side.calibrate(kernels, options.kernel, options.exponent, bandwidth, smallest)
        sums = weights.new_zeros((_PAIR_SUMS, x.x.shape[0]))
        kernels.run("sum_pairs", [*x], [*y], options.kernel, sums)
        form = options.normalized, options.root, options.factor
        kernels.run(
            "finish_pairs", [*x], [*y], options.kernel, sums, options.unbiased, form, weights, value
        )

    def backward(
        self,
        inputs: Tensors,
        options: PairOptions,
        state: Sequence[Tensor],
        upstream: Tensor,
        gradients: Tensors,
    ) -> None:
        kernels, (x, y) = native.kernels_for(upstream.device), sides_of(inputs, state)
        wanted = {side: g.zero_() for side, g in enumerate(gradients) if g is not None}
        kernels.run("pair_gradients", [*x], [*y], options.kernel, state[0], *gradients)
        for side, gradient in wanted.items():
            kernels.run("apply_gain", state[0], side, upstream, gradient)


PAIR_STATISTIC = _PairStatistic()


def pair_statistic(x: Tensor, y: Tensor, options: PairOptions) -> Tensor:
    return PAIR_STATISTIC((x, y), options)
