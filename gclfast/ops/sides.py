"""What the pairwise kernels know about one input; see csrc/common/pairwise_jobs.h."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.native import Kernels
from gclfast.ops.buffers import buffer

EUCLIDEAN, POWER, GAUSSIAN, LINEAR = range(4)
NORM, PILOT_SHIFT, REMAINDER = range(3)
SIDE_SCALE = 0
_SIDE_ROWS, _PARAMETERS, _PILOT_ROWS = 3, 7, 16

# The median heuristic looks at no more rows than this, spread evenly.
BANDWIDTH_ROWS = 1024


class Side(NamedTuple):
    x: Tensor
    center: Tensor
    rows: Tensor
    ids: Tensor
    parameters: Tensor

    @classmethod
    def allocate(cls, x: Tensor) -> "Side":
        n, width = x.shape
        return cls(
            x,
            x.new_empty(width),
            x.new_empty((_SIDE_ROWS, n)),
            x.new_empty(n, dtype=torch.int64),
            x.new_empty(_PARAMETERS, dtype=torch.float64),
        )

    def prepare(self, kernels: Kernels) -> None:
        kernels.run("prepare_side", [*self], self.parameters.new_empty(self.x.shape[0]))

    def calibrate(
        self,
        kernels: Kernels,
        kernel: int,
        exponent: float,
        bandwidth: float,
        smallest: Tensor | None = None,
    ) -> None:
        """A bandwidth of 0 asks for the median heuristic."""
        median = self._median_square(kernels) if kernel == GAUSSIAN and not bandwidth else None
        pilot = self.parameters.new_empty((_PILOT_ROWS + 1, _PILOT_ROWS))
        kernels.run("calibrate_side", [*self], kernel, exponent, bandwidth, median, smallest, pilot)

    def _median_square(self, kernels: Kernels) -> Tensor:
        sample, n = self, self.x.shape[0]
        count = min(n, BANDWIDTH_ROWS)
        if count < n:
            chosen = torch.arange(count, device=self.x.device) * n // count
            sample = self._replace(
                x=self.x[chosen], rows=self.rows[:, chosen], ids=self.ids[chosen]
            )
        squares = buffer(self.x, (count, count))
        kernels.run("kernel_panel", [*sample], EUCLIDEAN, True, 0, squares)
        squares = squares.view(-1)
        # The matrix holds each pair twice, above the zeros of its diagonal.
        upper = min(count + count * (count - 1) // 2, len(squares) - 1)
        if squares.is_cpu:
            values = squares.numpy()
            values.partition(upper)  # Many times faster than torch's selection.
            median = (values[:upper].max(initial=0) + values[upper]) / 2
            if median == 0:
                median = values.sum(dtype=np.float64) / max(np.count_nonzero(values), 1) or 1
            return squares.new_full((1,), median)
        median = squares.sort().values[max(upper - 1, 0) : upper + 1].mean(0, keepdim=True)
        mean = squares.sum() / squares.count_nonzero().clamp_min(1)
        return torch.where(median != 0, median, mean.masked_fill(mean == 0, 1))
