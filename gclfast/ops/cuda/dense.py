"""The products of the moments family, on framed panels of rows."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from gclfast.native import Kernels
from gclfast.ops.cuda import panels

# Rows that are summed in float32 before the result joins the total in float64.
_CHUNK_ROWS = 512
# A statistic of so few columns does not average its entries' rounding errors away.
_WIDEST_IN_FLOAT64 = 128
# Up to here, more launches cost more than the symmetric block that they would save.
_WIDEST_IN_ONE_PRODUCT = 512


def summed(multiply: Callable[..., Tensor], left: Tensor, right: Tensor) -> Tensor:
    """A product whose sums are not rounded to bfloat16."""
    if left.dtype != torch.bfloat16:
        return multiply(left, right)
    if left.is_cuda:
        return multiply(left, right, out_dtype=torch.float32)
    return multiply(left.float(), right.float())  # In the emulation.


def product(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    return torch.mm(left, right.to(left.dtype), out=out)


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


def _wanted_blocks(split: int, size: int, within: bool, between: bool) -> list[tuple[slice, slice]]:
    x, y, both = slice(0, split), slice(split, size), slice(0, size)
    if split == size or (within and between and size <= _WIDEST_IN_ONE_PRODUCT):
        return [(both, both)]
    return [(x, both if between else x), (y, y)] if within else [(x, y)]


def scatter_matrix(
    kernels: Kernels, x: Tensor, y: Tensor | None, frame: Tensor, within: bool, between: bool
) -> Tensor:
    split, size = x.shape[1], frame.shape[1]
    blocks = _wanted_blocks(split, size, within, between)
    # The rounding of bfloat16 factors dwarfs that of longer sums.
    chunk = _CHUNK_ROWS * (8 if x.dtype == torch.bfloat16 else 1)
    chunks = max(panels.PANEL_ELEMENTS // (size * max(size, chunk)), 1)
    total = frame.new_zeros((size, size))
    for _, panel in _framed_panels(kernels, x, y, frame, chunks * chunk):
        if size <= _WIDEST_IN_FLOAT64:
            panel = panel.double()
        whole = len(panel) // chunk * chunk
        batch, rest = panel[:whole].view(-1, chunk, size), panel[whole:]
        for rows, columns in blocks:
            target = total[rows, columns]
            if whole:
                products = summed(torch.bmm, batch[..., rows].mT, batch[..., columns])
                target += products.sum(0, dtype=torch.float64)
            if len(rest):
                target += summed(torch.mm, rest[:, rows].T, rest[:, columns])
    if between and blocks[0][0].stop < size:
        total[split:, :split] = total[:split, split:].T
    return total


def framed_product(
    kernels: Kernels,
    x: Tensor,
    y: Tensor | None,
    frame: Tensor,
    right: Tensor,
    outs: Sequence[Tensor],
) -> None:
    height = panels.panel_height(len(x), frame.shape[1])
    factors = right.to(x.dtype).split([out.shape[1] for out in outs], 1)
    for rows, panel in _framed_panels(kernels, x, y, frame, height):
        for factor, out in zip(factors, outs, strict=True):
            product(panel, factor, out[rows])
