"""A distance or kernel statistic takes one sweep over the pairs forward, and one backward."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.arguments import PairOptions, PairState, Side
from gclfast.ops.buffers import buffer
from gclfast.ops.cuda.tensor_cores import rounded_about_center
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, Operation, Operator, Tensors


def _side_buffers(x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    n, width = x.shape
    rows, ids = x.new_empty((constants.kSideRows, n)), x.new_empty(n, dtype=torch.int64)
    parameters = x.new_empty(constants.kSideParameters, dtype=torch.float64)
    return x.new_empty(width), rows, ids, parameters


@dataclass
class PairStatistic(Operation[PairOptions]):
    x: Tensor
    y: Tensor
    mixture: Tensor | None
    weights: Tensor = SAVED
    stored_pairs: Tensor = SAVED
    x_center: Tensor = SAVED
    x_rows: Tensor = SAVED
    x_ids: Tensor = SAVED
    x_parameters: Tensor = SAVED
    y_center: Tensor = SAVED
    y_rows: Tensor = SAVED
    y_ids: Tensor = SAVED
    y_parameters: Tensor = SAVED

    def state(self) -> PairState:
        x = Side(self.x, self.x_center, self.x_rows, self.x_ids, self.x_parameters)
        y = Side(self.y, self.y_center, self.y_rows, self.y_ids, self.y_parameters)
        return PairState(x, y, self.weights, self.stored_pairs, self.options, None, self.mixture)

    def allocate(self, differentiate: bool) -> Tensor:
        stored = kernels_for(self.x.device).stored_rows(self.x, self.y)
        self.weights = self.x.new_empty((2, constants.kPairWeights), dtype=torch.float64)
        self.stored_pairs = self.x.new_empty((2 * stored, stored))
        self.x_center, self.x_rows, self.x_ids, self.x_parameters = _side_buffers(self.x)
        self.y_center, self.y_rows, self.y_ids, self.y_parameters = _side_buffers(self.y)
        return self.x.new_empty(())

    def forward(self, value: Tensor) -> None:
        kernels_for(value.device).pair_statistic(self.state(), value)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        kernels_for(upstream.device).pair_gradients(self.state(), upstream, gradients[:2])

    def plain(self) -> Tensor:
        return plain.pair_statistic(self.x, self.y, self.options, mixture=self.mixture)


def ran_out_of_digits(value: Tensor, x: Tensor, y: Tensor) -> bool:
    """Return whether a kernel gave NaN because outliers left it too few digits."""
    return math.isnan(value.item()) and bool(x.isfinite().all() and y.isfinite().all())


@dataclass
class _CheckedPairs(PairStatistic):
    """This redoes a float32 statistic in float64 if outliers put its tolerances at risk.

    The choice is made inside the operation, because compiled code cannot branch on a value.
    """

    redone: Tensor = SAVED
    centers64: Tensor = SAVED  # These two have the columns of x, and then those of y.
    rows64: Tensor = SAVED

    def allocate(self, differentiate: bool) -> Tensor:
        x, y = self.x, self.y
        self.redone = x.new_empty((), dtype=torch.bool)
        self.centers64 = x.new_empty(x.shape[1] + y.shape[1], dtype=torch.float64)
        self.rows64 = self.centers64.new_empty((constants.kSideRows, 2 * x.shape[0]))
        return super().allocate(differentiate)

    def _state64(self) -> PairState:
        centers, rows = self.centers64.tensor_split([self.x.shape[1]]), self.rows64.chunk(2, 1)
        x = Side(self.x.double(), centers[0], rows[0], self.x_ids, self.x_parameters)
        y = Side(self.y.double(), centers[1], rows[1], self.y_ids, self.y_parameters)
        options = self.options._replace(strict=False)
        return PairState(
            x, y, self.weights, self.stored_pairs.double(), options, None, self.mixture
        )

    def forward(self, value: Tensor) -> None:
        super().forward(value)
        redo = ran_out_of_digits(value, self.x, self.y)
        self.redone.fill_(redo)
        if redo:
            exact = value.double()
            kernels_for(value.device).pair_statistic(self._state64(), exact)
            value.copy_(exact)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        if not self.redone:
            super().backward(upstream, gradients)
            return
        exact = [None if z is None else buffer(z, z.shape, torch.float64) for z in gradients]
        kernels_for(upstream.device).pair_gradients(self._state64(), upstream.double(), exact[:2])
        for gradient, values in zip(gradients, exact, strict=True):
            if gradient is not None and values is not None:
                gradient.copy_(values)


PAIR_STATISTIC = Operator("pair_statistic", PairStatistic, PairOptions)
CHECKED_PAIRS = Operator("checked_pairs", _CheckedPairs, PairOptions, waits=True)


def may_cancel(x: Tensor, options: PairOptions) -> bool:
    """Return whether an outlier can leave this statistic too few digits."""
    return x.dtype == torch.float32 and (options.unbiased or options.kernel == constants.kGaussian)


def pair_operator(x: Tensor, options: PairOptions) -> tuple[Operator[PairOptions], PairOptions]:
    if may_cancel(x, options):
        return CHECKED_PAIRS, options._replace(strict=True)
    return PAIR_STATISTIC, options


def pair_statistic(
    x: Tensor, y: Tensor, options: PairOptions, mixture: Tensor | None = None
) -> Tensor:
    kernels = kernels_for(x.device)
    if may_cancel(x, options) and not kernels.reads_results:
        if not options.unbiased and kernels.stored_rows(x, y):
            return PAIR_STATISTIC((x, y, mixture), options)  # Its scale is safe beside outliers.
        # Finding out whether float32 has sufficed would wait for the GPU.
        return pair_statistic(x.double(), y.double(), options, mixture).float()
    if options.half and not (kernels.reads_results or kernels.stored_rows(x, y)):
        x, y = rounded_about_center(x), rounded_about_center(y)
    operator, options = pair_operator(x, options)
    return operator((x, y, mixture), options)
