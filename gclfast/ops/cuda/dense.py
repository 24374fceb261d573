"""These are the products of the covariance statistics, which cuBLAS takes in panels of rows."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from gclfast.ops.arguments import Blocks, Scaled
from gclfast.ops.cuda import tensor_cores
from gclfast.ops.cuda.precision import full_precision
from gclfast.ops.kernels import Kernels

# A scaled panel, and the products of its chunks, have at most this many elements.
PANEL_ELEMENTS = 1 << 25
# This many rows are summed in float32 before the result joins the total in float64.
_CHUNK_ROWS = 512
# A statistic of so few columns does not average its entries' rounding errors away.
_WIDEST_IN_FLOAT64 = 128
# Up to here, more launches cost more than the symmetric block that they would save.
_WIDEST_IN_ONE_PRODUCT = 512


@full_precision()
def product(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    return torch.mm(left, right.to(left.dtype), out=out)


def _scaled_panels(kernels: Kernels, z: Scaled, buffer: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Yield each panel of scaled([x y]), at the start of `buffer`."""
    (x, y, shift_scale), split = z, z.x.shape[1]
    for first in range(0, len(x), len(buffer)):
        rows, panel = slice(first, first + len(buffer)), buffer[: len(x) - first]
        kernels.apply_shift_scale(x[rows], shift_scale[:, :split], panel[:, :split])
        if y is not None:
            kernels.apply_shift_scale(y[rows], shift_scale[:, split:], panel[:, split:])
        yield rows, panel


def _wanted_blocks(split: int, size: int, blocks: Blocks) -> list[tuple[slice, slice]]:
    x, y, both = slice(0, split), slice(split, size), slice(0, size)
    if split == size or (all(blocks) and size <= _WIDEST_IN_ONE_PRODUCT):
        return [(both, both)]
    return [(x, both if blocks.between else x), (y, y)] if blocks.within else [(x, y)]


def _is_rough(kernels: Kernels, z: Scaled) -> bool:
    """Split float32 would move more memory here than its products save, so only halves qualify."""
    return tensor_cores.piece_count(z.x, kernels.half) == 1


def gram_matrix(kernels: Kernels, z: Scaled, blocks: Blocks) -> Tensor:
    (n, split), size = z.x.shape, z.shift_scale.shape[1]
    wanted = _wanted_blocks(split, size, blocks)
    # The rounding of bfloat16 factors dwarfs that of longer sums.
    rough = _is_rough(kernels, z)
    chunk = min(_CHUNK_ROWS * (8 if rough or z.x.dtype == torch.bfloat16 else 1), n)
    chunks = min(max(PANEL_ELEMENTS // (size * max(size, chunk)), 1), -(-n // chunk))
    buffer, total = z.x.new_empty((chunks * chunk, size)), z.shift_scale.new_zeros((size, size))
    for _, panel in _scaled_panels(kernels, z, buffer):
        batch = buffer[: -(-len(panel) // chunk) * chunk]
        if len(batch) > len(panel):
            batch[len(panel) :].zero_()
        batch = batch.view(-1, chunk, size)
        if rough:
            batch = batch.bfloat16()
        elif size <= _WIDEST_IN_FLOAT64:
            batch = batch.double()
        for rows, columns in wanted:
            products = tensor_cores.multiplied(batch[..., rows].mT, batch[..., columns])
            kernels.run.add_chunks(products.flatten(0, 1), total=total[rows, columns])
            del products  # The next ones can then take their memory.
    if blocks.between and wanted[0][0].stop < size:
        total[split:, :split] = total[:split, split:].T
    return total


def scaled_product(kernels: Kernels, z: Scaled, right: Tensor, outs: Sequence[Tensor]) -> None:
    size = z.shift_scale.shape[1]
    buffer = z.x.new_empty((min(len(z.x), max(PANEL_ELEMENTS // size, 32)), size))
    rough = _is_rough(kernels, z)
    factors = right.to(torch.bfloat16 if rough else z.x.dtype).split([o.shape[1] for o in outs], 1)
    for rows, scaled in _scaled_panels(kernels, z, buffer):
        panel = scaled.to(factors[0].dtype)
        for factor, out in zip(factors, outs, strict=True):
            if rough:
                out[rows] = tensor_cores.multiplied(panel, factor)
            else:
                product(panel, factor, out[rows])
