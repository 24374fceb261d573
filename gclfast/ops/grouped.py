"""A statistic within groups takes one sweep for each, and finds its gradients as it goes.

The groups' sizes depend on the data, so compiled code can only divide the rows inside an operation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.arguments import PairOptions
from gclfast.ops.buffers import buffer
from gclfast.ops.operator import SAVED, Operation, Operator, Tensors, scale_found
from gclfast.ops.pairwise import pair_operator
from gclfast.ops.weighted import WEIGHTED_PAIRS
from gclfast.runtime.grouping import Group, scored_groups


@dataclass
class _GroupedPairs(Operation[PairOptions]):
    x: Tensor
    y: Tensor
    groups: Tensor
    masses: Tensor | None
    x_gradient: Tensor = SAVED  # These two stay unset if no gradient is wanted.
    y_gradient: Tensor = SAVED

    def _groups(self) -> Iterator[Group]:
        return scored_groups(self.groups, self.masses, self.options.unbiased)

    def allocate(self, differentiate: bool) -> Tensor:
        if differentiate:
            self.x_gradient, self.y_gradient = (buffer(z, z.shape) for z in (self.x, self.y))
        return self.x.new_empty(())

    def forward(self, result: Tensor) -> None:
        totals = [z.zero_() for z in (self.x_gradient, self.y_gradient) if z is not None]
        operator, options = pair_operator(self.x, self.options)
        if self.masses is not None:
            operator, options = WEIGHTED_PAIRS, self.options
        # NaN shows even in a group that is too small.
        total = (0 * self.x).sum(dtype=torch.float64) + (0 * self.y).sum()
        for rows, share, masses in self._groups():
            inputs = self.x[rows], self.y[rows], masses
            value, *saved = operator.evaluate(inputs, options, bool(totals))
            total += share * value
            if totals:
                upstream, wanted = torch.full_like(value, share), [True, True, False]
                found = operator.gradients([*inputs, *saved], options, upstream, wanted)
                for gradient, own in zip(totals, found, strict=False):
                    gradient[rows] = cast(Tensor, own)
        result.copy_(total)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        scale_found((self.x_gradient, self.y_gradient), upstream, gradients)

    def plain(self) -> Tensor:
        x, y = self.x, self.y
        values = (
            share * plain.pair_statistic(x[rows], y[rows], self.options, masses)
            for rows, share, masses in self._groups()
        )
        return sum(values, 0 * (x.sum() + y.sum()))


GROUPED_PAIRS = Operator("grouped_pairs", _GroupedPairs, PairOptions, waits=True)
