"""This standardises columns, for the losses that cannot do so within the covariance."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.arguments import Scaled
from gclfast.ops.buffers import buffer
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, Operation, Operator, Tensors
from gclfast.runtime.arithmetic import typical_row


class StandardizeOptions(NamedTuple):
    about_median: bool = False
    epsilon: float = 0.0


@dataclass
class _Standardize(Operation[StandardizeOptions]):
    x: Tensor
    result: Tensor = SAVED
    inverse_deviation: Tensor = SAVED

    def allocate(self, differentiate: bool) -> Tensor:
        self.result = buffer(self.x, self.x.shape)
        self.inverse_deviation = self.x.new_empty(self.x.shape[1])
        return self.result

    def forward(self, result: Tensor) -> None:
        x, kernels = self.x, kernels_for(result.device)
        shift_scale = x.new_empty((constants.kShiftScaleRows, x.shape[1]), dtype=torch.float64)
        kernels.find_shift_scale(Scaled(x, None, shift_scale))
        kernels.apply_shift_scale(x, shift_scale, result)
        squares = torch.mul(result, result, out=buffer(x, x.shape)).sum(0)
        divisor = max(len(x) - 1, 1)
        if self.options.epsilon:
            # Unlike a sum of squares, `hypot` stays in range for columns of any scale.
            units = shift_scale[constants.kUnit]
            floor = units.new_full((), math.sqrt(self.options.epsilon * len(x) / divisor))
            inverse = torch.hypot((squares / divisor).sqrt_() * units, floor).reciprocal_()
            factor = (inverse * units).to(x.dtype)
        else:
            factor = (squares / divisor).rsqrt_().masked_fill_(squares == 0, 0)
            inverse = factor * shift_scale[constants.kScale]
        if self.options.about_median:
            shift_scale[constants.kShift].copy_(typical_row(x))
            shift_scale[constants.kResidual].zero_()
            kernels.apply_shift_scale(x, shift_scale, result)
        result.mul_(factor)
        self.inverse_deviation.copy_(inverse)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        result, (gradient,) = self.result, gradients
        assert gradient is not None
        along = torch.mul(upstream, result, out=gradient).sum(0) / max(len(result) - 1, 1)
        torch.addcmul(upstream, result, along, value=-1, out=gradient)
        # The median has no gradient, but the deviation is still that about the mean.
        offset = -along * result.mean(0) if self.options.about_median else upstream.mean(0)
        gradient.sub_(offset).mul_(self.inverse_deviation)

    def plain(self) -> Tensor:
        return plain.standardized(self.x, self.options.epsilon)


STANDARDIZE = Operator("standardize", _Standardize, StandardizeOptions)


def standardize(x: Tensor, *, about_median: bool = False, epsilon: float = 0.0) -> Tensor:
    """Give each column mean 0 and deviation 1 (divisor n - 1). A constant one becomes 0.

    `about_median` is for a loss that ignores a shift. It puts a typical row at 0 in place of the
    mean, which an outlier would drag so far away that the other rows lose their digits.
    `epsilon` is added to the biased variance, as in batch normalisation.
    """
    return STANDARDIZE((x,), StandardizeOptions(about_median, epsilon))
