"""The products of the moments family, on framed panels of rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gclfast.native import Kernels
from gclfast.ops.cuda import panels

# Rows that are summed in float32 before the result joins the total in float64.
_CHUNK_ROWS = 512
# A statistic of so few columns does not average its entries' rounding errors away.
_WIDEST_IN_FLOAT64 = 128


def _framed_panels(
    kernels: Kernels, x: Tensor, y: Tensor | None, frame: Tensor, height: int
) -> Iterator[tuple[slice, Tensor]]:
    """Each panel of frame([x y]), in one buffer."""
    room, split = x.new_empty((min(height, len(x)), frame.shape[1])), x.shape[1]
    for first in range(0, len(x), height):
        rows, panel = slice(first, first + height), room[: len(x) - first]
        kernels.run("apply_frame", x[rows], frame[:, :split], panel[:, :split])
        if y is not None:
            kernels.run("apply_frame", y[rows], frame[:, split:], panel[:, split:])
        yield rows, panel


def scatter_matrix(kernels: Kernels, x: Tensor, y: Tensor | None, frame: Tensor) -> Tensor:
    size = frame.shape[1]
    chunks = max(panels.PANEL_ELEMENTS // (size * max(size, _CHUNK_ROWS)), 1)
    total = frame.new_zeros((size, size))
    for _, panel in _framed_panels(kernels, x, y, frame, chunks * _CHUNK_ROWS):
        if size <= _WIDEST_IN_FLOAT64:
            panel = panel.double()
        whole = len(panel) // _CHUNK_ROWS * _CHUNK_ROWS
        if whole:
            batch = panel[:whole].view(-1, _CHUNK_ROWS, size)
            total += torch.bmm(batch.mT, batch).sum(0, dtype=torch.float64)
        if whole < len(panel):
            total += panel[whole:].T @ panel[whole:]
    return total


def framed_product(
    kernels: Kernels, x: Tensor, y: Tensor | None, frame: Tensor, right: Tensor, out: Tensor
) -> None:
    height = panels.panel_height(len(x), frame.shape[1])
    for rows, panel in _framed_panels(kernels, x, y, frame, height):
        torch.mm(panel, right, out=out[rows])
