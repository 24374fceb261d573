"""How tall a panel is, and the partial sums that come back from one."""

import torch
from torch import Tensor

from gclfast.native import Kernels

PANEL_ELEMENTS = 1 << 24
# A narrow sweep splits its work until it has about this many threads.
NARROW_THREADS = 1 << 17
_NARROW_SHORTEST_SPLIT = 64


def is_narrow(kernels: Kernels, *inputs: Tensor) -> bool:
    return all(z.shape[1] * z.element_size() <= kernels.module.narrow_bytes for z in inputs)


def panel_height(rows: int, width: int) -> int:
    return min(rows, max(PANEL_ELEMENTS // width, 32))


def panel_starts(kernels: Kernels, rows: int, height: int) -> list[int]:
    """Those of this share. They are dealt back and forth, since a triangle's panels shrink."""
    index, count = kernels.share
    turns = index, 2 * count - 1 - index
    return [first for k, first in enumerate(range(0, rows, height)) if k % (2 * count) in turns]


def panel_of(room: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T, at the start of a flat buffer."""
    out = room[: len(left) * len(right)].view(len(left), len(right))
    return torch.mm(left, right.T, out=out)


def narrow_results(like: Tensor, block_rows: int) -> Tensor:
    """Zeros of shape (splits, block_rows, n); see csrc/cuda/jobs.h."""
    n = len(like)
    splits = max(min(NARROW_THREADS // n, n // _NARROW_SHORTEST_SPLIT), 1)
    return like.new_zeros((splits, block_rows, n), dtype=torch.float64)


class Partials:
    """Each tile's sums of `count` quantities along the rows and the columns of a panel."""

    def __init__(self, kernels: Kernels, panel: Tensor, count: int) -> None:
        (height, width), (tile_rows, tile_columns) = panel.shape, kernels.module.panel_tile
        across, down = -(-width // tile_columns), -(-height // tile_rows)
        self.tiles, self._count = across * down, count
        self.arrays = [
            panel.new_empty((across, count * height), dtype=torch.float64),
            panel.new_empty((down, count * width), dtype=torch.float64),
        ]

    def totals(self) -> tuple[Tensor, Tensor]:
        """Of shapes (count, height) and (count, width)."""
        rows, columns = (parts.sum(0).view(self._count, -1) for parts in self.arrays)
        return rows, columns
