"""A pairwise statistic under many permutations of y, in memory linear in the rows.

Permuting changes neither the kernel's values, nor their centring, nor the normalisation. So the
centred matrices are made a panel of rows at a time, and a permutation costs one gathered product.
Each panel of A needs all of B again; where that costs more, each permutation gets its own sweep.
"""

import torch
from torch import Tensor

from gclfast import native
from gclfast.native import Kernels
from gclfast.ops.buffers import buffer
from gclfast.ops.pairwise import PAIR_STATISTIC, PairOptions, sides_of, sweep
from gclfast.ops.sides import PAIR_WEIGHTS, PILOT_SHIFT, REMAINDER, Side

_PANEL_ELEMENTS = 1 << 24
_LOWEST_PANEL = 256


class PermutedStatistic:
    """For float64 matrices on the CPU, and a biased, normalised statistic."""

    def __init__(self, x: Tensor, y: Tensor, options: PairOptions) -> None:
        value, *state = PAIR_STATISTIC.evaluate((x, y), options, False)
        self.value = float(value)
        self._sides, self._options = sides_of((x, y), state), options

    def products(self, permutations: Tensor) -> Tensor:
        """The sum of A[i, j] B[p[i], p[j]] for each row p of an int32 matrix, up to one factor."""
        n = permutations.shape[1]
        kernels, (x, y) = native.kernels_for(permutations.device), self._sides
        height = min(n, max(_PANEL_ELEMENTS // n, _LOWEST_PANEL))
        if len(permutations) < 2 * n // height:
            return torch.stack([self._swept(kernels, order) for order in permutations])
        x_room, y_room = (buffer(x.x, (height, n)) for _ in range(2))
        sums = x.x.new_zeros(len(permutations), dtype=torch.float64)
        for x_first in range(0, n, height):
            a = self._centered(kernels, x, x_first, x_room)
            for y_first in range(0, n, height):
                b = self._centered(kernels, y, y_first, y_room)
                kernels.run("permuted_sums", a, x_first, b, y_first, permutations, sums)
        return sums

    def _swept(self, kernels: Kernels, order: Tensor) -> Tensor:
        x, y = self._sides
        y = y._replace(x=y.x[order], rows=y.rows[:, order], ids=y.ids[order])
        value, weights = x.x.new_empty(()), x.x.new_empty((2, PAIR_WEIGHTS))
        sweep(kernels, x, y, self._options, weights, value)
        return value

    def _centered(self, kernels: Kernels, side: Side, first: int, room: Tensor) -> Tensor:
        offsets = side.rows[PILOT_SHIFT] + side.rows[REMAINDER]
        panel = room[: len(offsets) - first]
        kernels.run("kernel_panel", [*side], self._options.kernel, False, first, panel)
        return panel.sub_(offsets[first : first + len(panel), None]).sub_(offsets)
