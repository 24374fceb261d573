"""A pairwise statistic of weighted rows finds its gradients in the forward pass.

It is then free to leave rows out and to change its precision, both of which depend on the weights.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.arguments import PairOptions, PairState
from gclfast.ops.buffers import buffer
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, Operation, Operator, Tensors, scale_found
from gclfast.ops.pairwise import PairStatistic, ran_out_of_digits

# The pilot shifts come from rows of any weight. If fewer than this share of the rows carries the
# weight, they no longer keep float32 from cancelling.
_EFFECTIVE_SHARE = 1 / 8


@dataclass
class _WeightedPairs(Operation[PairOptions]):
    x: Tensor
    y: Tensor
    masses: Tensor
    x_gradient: Tensor = SAVED  # These two stay unset if no gradient is wanted.
    y_gradient: Tensor = SAVED

    def allocate(self, differentiate: bool) -> Tensor:
        if differentiate:
            self.x_gradient, self.y_gradient = (buffer(z, z.shape) for z in (self.x, self.y))
        return self.x.new_empty(())

    def _sweep(
        self, x: Tensor, y: Tensor, masses: Tensor, dtype: torch.dtype
    ) -> tuple[PairState, Tensor]:
        n = len(self.x)
        factor = self.options.factor * (n / max(n - self.options.lost_rows, 1)) ** 2
        options = self.options._replace(factor=factor, lost_rows=0)
        operation = PairStatistic(options, x.to(dtype), y.to(dtype), None)
        value = operation.allocate(differentiate=False)
        state = operation.state()._replace(stored_pairs=value.new_empty(0), masses=masses.to(dtype))
        kernels_for(x.device).pair_statistic(state, value)
        return state, value

    def forward(self, result: Tensor) -> None:
        kernels, n = kernels_for(result.device), len(self.x)
        if kernels.reads_results:
            rows = self.masses.nonzero()[:, 0]
            x, y = (z if len(rows) == n else z[rows] for z in (self.x, self.y))
            masses = self.masses[rows] * (len(rows) / n)
            pairs = len(rows) ** 2 - masses.square().sum()  # This counts those of different rows.
            even = bool(
                masses.square().mean() * _EFFECTIVE_SHARE <= 1 and 8 * pairs >= len(rows) ** 2
            )
        else:
            # A row without a mass stays, but as the heaviest row, so that it is no outlier.
            rows, masses, even = torch.arange(n, device=result.device), self.masses, False
            x, y = (z[rows.where(masses > 0, masses.argmax())] for z in (self.x, self.y))
        state, value = self._sweep(x, y, masses, x.dtype if even else torch.float64)
        if value.dtype == torch.float32 and ran_out_of_digits(value, self.x, self.y):
            state, value = self._sweep(x, y, masses, torch.float64)
        if not even:
            # With the weighted centring known, a second sweep has nothing left to cancel.
            for side in (state.x, state.y):
                side.rows[constants.kPilotShift] += side.rows[constants.kRemainder]
            kernels.sweep_pairs(state, value)
        if x is not self.x:
            value += sum(0 * z.abs().amax() for z in (self.x, self.y))  # NaN always shows.
        result.copy_(value)
        if self.x_gradient is not None:
            found = [buffer(side.x, side.x.shape) for side in (state.x, state.y)]
            kernels.pair_gradients(state, torch.ones_like(value), found)
            for gradient, values in zip((self.x_gradient, self.y_gradient), found, strict=True):
                gradient.zero_().index_copy_(0, rows, values.to(gradient.dtype))

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        scale_found((self.x_gradient, self.y_gradient), upstream, gradients)

    def plain(self) -> Tensor:
        return plain.pair_statistic(self.x, self.y, self.options, self.masses)


WEIGHTED_PAIRS = Operator("weighted_pairs", _WeightedPairs, PairOptions)


def weighted_pairs(x: Tensor, y: Tensor, masses: Tensor, options: PairOptions) -> Tensor:
    return WEIGHTED_PAIRS((x, y, masses), options)
