"""Distance and kernel statistics: one sweep over the pairs forward, and one backward."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast import native
from gclfast.native import Kernels
from gclfast.ops.bandwidth import median_square, smallest_square
from gclfast.ops.cuda import pairwise as cuda
from gclfast.ops.form import dependence_form
from gclfast.ops.operator import Operator, Tensors
from gclfast.ops.sides import GAUSSIAN, PAIR_SUMS, PAIR_WEIGHTS, PILOT_ROWS, Side
from gclfast.ranks import Ranks


class PairOptions(NamedTuple):
    kernel: int
    exponent: float = 2.0  # Of the distance; the linear kernel scales like its square.
    x_bandwidth: float = 0.0  # 0 asks for the median heuristic.
    y_bandwidth: float = 0.0
    normalized: bool = True
    root: bool = False
    unbiased: bool = False
    factor: float = 1.0
    lost_rows: int = 0  # The biased estimator divides by (n - lost_rows)^2.
    ranks: Ranks | None = None  # They all have the same inputs, and share the pairs.


def sides_of(inputs: Tensors, state: Sequence[Tensor]) -> tuple[Side, Side]:
    """The two sides, from the inputs and what the forward pass kept."""
    return Side(inputs[0], *state[1:5]), Side(inputs[1], *state[5:9])


def _prepare(kernels: Kernels, side: Side, options: PairOptions, bandwidth: float) -> None:
    kernels.run("prepare_side", [*side], side.parameters.new_empty(side.x.shape[0]))
    median = smallest = None
    if options.kernel == GAUSSIAN and not bandwidth:
        median = median_square(kernels, side)
    elif options.kernel == GAUSSIAN and options.unbiased:
        # Without its diagonal, a narrow kernel can underflow everywhere.
        smallest = smallest_square(kernels, side)
    pilot = side.parameters.new_empty((PILOT_ROWS + 1, PILOT_ROWS))
    settings = options.kernel, options.exponent, bandwidth
    kernels.run("calibrate_side", [*side], *settings, median, smallest, pilot)


def sweep(
    kernels: Kernels, x: Side, y: Side, options: PairOptions, weights: Tensor, value: Tensor
) -> None:
    """Fill the value, and the weights of the backward pass, from two prepared sides."""
    kernels = kernels.shared_by(options.ranks)
    if kernels.is_cuda:
        sums = cuda.sum_pairs(kernels, x, y, options.kernel)
    else:
        sums = weights.new_zeros((PAIR_SUMS, x.x.shape[0]))
        kernels.run("sum_pairs", [*x], [*y], options.kernel, sums)
    if options.ranks is not None:
        options.ranks.sum_(sums)
    form = dependence_form(options, x.x.shape[0])
    kernels.run(
        "finish_pairs", [*x], [*y], options.kernel, sums, options.unbiased, form, weights, value
    )


class _PairStatistic(Operator[PairOptions]):
    name, input_names, options_type = "pair_statistic", ("x", "y"), PairOptions

    def allocate(self, inputs: Tensors, options: PairOptions, differentiate: bool) -> list[Tensor]:
        x, y = inputs
        weights = x.new_empty((2, PAIR_WEIGHTS), dtype=torch.float64)
        return [x.new_empty(()), weights, *Side.allocate(x)[1:], *Side.allocate(y)[1:]]

    def forward(self, inputs: Tensors, options: PairOptions, outputs: Sequence[Tensor]) -> None:
        value, weights = outputs[:2]
        kernels, (x, y) = native.kernels_for(value.device), sides_of(inputs, outputs[1:])
        _prepare(kernels, x, options, options.x_bandwidth)
        _prepare(kernels, y, options, options.y_bandwidth)
        sweep(kernels, x, y, options, weights, value)

    def backward(
        self,
        inputs: Tensors,
        options: PairOptions,
        state: Sequence[Tensor],
        upstream: Tensor,
        gradients: Tensors,
    ) -> None:
        kernels = native.kernels_for(upstream.device).shared_by(options.ranks)
        x, y = sides_of(inputs, state)
        wanted = {side: g.zero_() for side, g in enumerate(gradients) if g is not None}
        if kernels.is_cuda:
            cuda.add_gradients(kernels, x, y, options.kernel, state[0], gradients)
        else:
            kernels.run("pair_gradients", [*x], [*y], options.kernel, state[0], *gradients)
        for side, gradient in wanted.items():
            if options.ranks is not None:
                options.ranks.sum_(gradient)
            kernels.run("apply_gain", state[0], side, upstream, gradient)


PAIR_STATISTIC = _PairStatistic()


def _ran_out_of_digits(x: Tensor, y: Tensor, options: PairOptions, value: Tensor) -> bool:
    """The kernels give NaN where outliers leave float32 too few digits."""
    if x.dtype != torch.float32 or not (options.unbiased or options.kernel == GAUSSIAN):
        return False
    # Looking at the value would break a compiled graph, or wait for a GPU.
    if torch.compiler.is_compiling() or native.kernels_for(x.device).is_cuda:
        return False
    return math.isnan(value.item()) and bool(x.isfinite().all() and y.isfinite().all())


def pair_statistic(x: Tensor, y: Tensor, options: PairOptions) -> Tensor:
    value = PAIR_STATISTIC((x, y), options)
    if _ran_out_of_digits(x, y, options, value):
        return PAIR_STATISTIC((x.double(), y.double()), options).float()
    return value
