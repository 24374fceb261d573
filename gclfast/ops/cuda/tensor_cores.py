"""Reaches the tensor cores through cuBLAS, with float32 factors split into bfloat16 pieces.

Each piece holds the next 8 bits, and has float32's range, so no row needs a scale of its own. The
products of two pieces are exact, and those that lie below the last piece are left out. Tensor cores
truncate their sums, so the small products come first, and a run of the large ones is short.
"""

import torch
from torch import Tensor

from gclfast.ops.cuda.precision import full_precision
from gclfast.ops.native import bfloat16_problem

# Narrower rows would spend more on passes over the panel than their products save.
FEWEST_COLUMNS, _CENTERED_ROWS = 128, 64
# A value needs all 24 bits. The tolerance of a gradient allows 16.
_FOR_VALUES, FOR_GRADIENTS, _LONGEST_RUN = 3, 2, 512
# These GPUs have failed the check on first use, and multiply in float32.
distrusted: set[torch.device] = set()


def piece_count(rows: Tensor, half: bool) -> int:
    """Return 0 for a plain product. Rows that were given in `half` precision take one piece."""
    if (
        rows.dtype != torch.float32
        or rows.shape[-1] < FEWEST_COLUMNS
        or not are_usable(rows.device)
    ):
        return 0
    return 1 if half else _FOR_VALUES


def are_usable(device: torch.device) -> bool:
    return device.type == "cuda" and device not in distrusted and not bfloat16_problem(device)


@full_precision()
def multiplied(left: Tensor, right: Tensor) -> Tensor:
    """Multiply two matrices or two stacks. The sums of 16-bit factors stay in float32."""
    multiply = torch.bmm if left.dim() == 3 else torch.mm
    if left.element_size() == 2:
        return multiply(left, right, out_dtype=torch.float32)
    return multiply(left, right)


def pieces(values: Tensor, count: int, dtype: torch.dtype = torch.bfloat16) -> list[Tensor]:
    found = [values.to(dtype)]
    for _ in range(count - 2):
        found.append((values := values - found[-1]).to(dtype))
    if count > 1:
        found.append(torch.sub(values, found[-1], out=torch.empty_like(found[-1])))
    return found


def rounded_about_center(x: Tensor) -> Tensor:
    """Round the rows' offsets from the centre of csrc/common/side.h to one piece.

    The norms and the products then describe the same rows, so near ones keep their distance.
    """
    if x.shape[1] < FEWEST_COLUMNS:
        return x
    rows, count = x.detach(), min(x.shape[0], _CENTERED_ROWS)
    sample = rows[torch.arange(count, device=x.device) * x.shape[0] // count]
    center = sample.sort(0).values[count // 2]
    return x + ((rows - center).bfloat16() + center - rows)


def spread(rows: Tensor, count: int, side: int, dtype: torch.dtype) -> list[Tensor]:
    """Return for each run of columns its pieces side by side, as the left or the right factor.

    The inner products of two such rows are then sums over all the products that count.
    """
    pairs = [(k, order - k) for order in reversed(range(count)) for k in range(order + 1)]
    runs = rows.split(_LONGEST_RUN if count > 1 else rows.shape[-1], -1)
    return [
        torch.cat([own[pair[side]] for pair in pairs], -1)
        for own in (pieces(run, count, dtype) for run in runs)
    ]


def add_product(target: Tensor, left: list[Tensor], right: Tensor, sign: int) -> None:
    """Add the product of two split factors. The pieces of `right` stand side by side."""
    width = target.shape[1]
    for order, piece in enumerate(left):
        found = multiplied(piece, right[:, : (len(left) - order) * width])
        for part in found.split(width, 1):
            target.add_(part, alpha=sign)
