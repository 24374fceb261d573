"""One round of Weisfeiler-Leman refinement on hashes, as in csrc/cpu/coloring.cpp."""

import torch
from torch import Tensor

from gclfast.runtime.counter_rng import GOLDEN, scramble, signed
from gclfast.runtime.typing import SparseMatrix


def refine_hashes(adjacency: SparseMatrix, hashes: Tensor) -> Tensor:
    rows, columns = (torch.from_numpy(ends).long() for ends in adjacency.nonzero())
    summable = scramble(scramble(hashes) ^ signed(GOLDEN))
    return scramble(
        scramble(hashes) ^ torch.zeros_like(hashes).index_add_(0, rows, summable[columns])
    )
