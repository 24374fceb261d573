"""What the pairwise kernels know about one input; see csrc/common/pairwise_jobs.h."""

from typing import NamedTuple

import torch
from torch import Tensor

EUCLIDEAN, POWER, GAUSSIAN, LINEAR = range(4)
NORM, PILOT_SHIFT, REMAINDER = range(3)
SIDE_SCALE = 0
PAIR_SUMS, PAIR_WEIGHTS, PILOT_ROWS = 5, 3, 16
_SIDE_ROWS, _PARAMETERS = 3, 8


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
