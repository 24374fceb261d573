"""This estimates distance statistics from random projections, each of which is sorted.

The projections are made a few at a time, and give their gradients at once, so that the memory stays
that of the inputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.arguments import PairOptions
from gclfast.ops.buffers import BufferPool
from gclfast.ops.columns import scaled_variables
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, Operation, Operator, Tensors
from gclfast.runtime.arithmetic import typical_row
from gclfast.runtime.projections import Term, projected_terms


class ProjectedOptions(NamedTuple):
    unbiased: bool
    normalized: bool


@dataclass
class _ProjectedSums(Operation[ProjectedOptions]):
    """The result is xy, and if it is `normalized` also xx and yy."""

    x: Tensor
    y: Tensor
    draws: Tensor
    masses: Tensor | None
    of_x: Tensor = SAVED  # These hold an input's derivatives of xy, and of its own sum.
    of_y: Tensor = SAVED

    def _terms(self) -> Iterator[Term]:
        widths = self.x.shape[1], self.y.shape[1]
        return projected_terms(self.draws, widths, self.options.normalized)

    def allocate(self, differentiate: bool) -> Tensor:
        count = 1 + self.options.normalized
        if differentiate:
            self.of_x = self.x.new_empty((count, *self.x.shape), dtype=torch.float64)
            self.of_y = self.of_x.new_empty((count, *self.y.shape))
        return self.x.new_empty(2 * count - 1, dtype=torch.float64)

    def forward(self, result: Tensor) -> None:
        kernels, unbiased = kernels_for(result.device), self.options.unbiased
        inputs = [z.double() - typical_row(z) for z in (self.x, self.y)]
        found = [z.zero_() for z in (self.of_x, self.of_y) if z is not None]
        batch = kernels.sorted_at_once(len(self.x))
        result.zero_()
        with BufferPool().active():
            for place, (sides, directions, factor) in enumerate(self._terms()):
                for some in zip(*(z.split(batch, 1) for z in directions), strict=True):
                    (a, a_units), (b, b_units) = (
                        scaled_variables((z.T @ inputs[side].T).T, unbiased, self.masses)
                        for side, z in zip(sides, some, strict=True)
                    )
                    totals, slopes = kernels.sorted_sums(a, b, self.masses, unbiased, bool(found))
                    varies = (totals[:, 1:] > 0).all(1)
                    result[place] += factor * (totals[:, 0] * varies * a_units * b_units).sum()
                    for k, units in enumerate((b_units, a_units) if found else ()):
                        weights = some[k] * (factor * units * varies)
                        found[sides[k]][min(place, 1)].addmm_(slopes[:, 2 * k].T, weights.T)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        for side, (gradient, found) in enumerate(
            zip(gradients, (self.of_x, self.of_y), strict=False)
        ):
            if gradient is not None:
                total = upstream[0] * found[0]
                if self.options.normalized:
                    total.addcmul_(found[1], upstream[1 + side])
                gradient.copy_(total)

    def plain(self) -> Tensor:
        inputs = self.x, self.y
        options = PairOptions(constants.kEuclidean, 1.0, unbiased=self.options.unbiased)

        def matrices(side: int, directions: Tensor) -> Iterator[Tensor]:
            for column in (inputs[side] @ directions.to(self.x.dtype)).split(1, 1):
                yield plain.centered_kernel(column, options, masses=self.masses)

        sums = []
        for sides, directions, factor in self._terms():
            pairs = zip(*map(matrices, sides, directions), strict=True)
            sums.append(factor * torch.stack([(a * b).sum() for a, b in pairs]).sum())
        return torch.stack(sums).double()


PROJECTED_SUMS = Operator("projected_sums", _ProjectedSums, ProjectedOptions)


def projected_sums(
    x: Tensor, y: Tensor, draws: Tensor, *, unbiased: bool, normalized: bool, masses: Tensor | None
) -> Tensor:
    return PROJECTED_SUMS((x, y, draws, masses), ProjectedOptions(unbiased, normalized))
