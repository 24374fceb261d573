"""The sweeps of InfoNCE. A view is the list (rows, offsets, center, per-row table)."""

from collections.abc import Iterator

from torch import Tensor

from gclfast.native import Kernels
from gclfast.ops.cuda.panels import (
    Partials,
    is_narrow,
    narrow_results,
    panel_height,
    panel_of,
    panel_starts,
)
from gclfast.ops.operator import Tensors

_OFFSETS, TABLE = 1, 3
# The rows of the table, as in csrc/common/contrast_jobs.h.
PEAK, MASS = 2, 3
_NO_LOGIT = -(2.0**100)


def _panels(kernels: Kernels, x: Tensor, y: Tensor) -> Iterator[tuple[slice, Tensor]]:
    n = len(x)
    height = panel_height(-(-n // kernels.share[1]), n)
    room = x.new_empty(height * n)
    for first in panel_starts(kernels, n, height):
        rows = slice(first, first + height)
        yield rows, panel_of(room, x[rows], y)


def sum_contrast(kernels: Kernels, x: list[Tensor], y: list[Tensor], temperature: float) -> None:
    if not is_narrow(kernels, x[0]):
        for rows, panel in _panels(kernels, x[_OFFSETS], y[_OFFSETS]):
            kernels.run("panel_contrast", x, y, temperature, rows.start, panel, None)
        return
    for own, other in ((x, y), (y, x)):
        parts = narrow_results(own[0], 1).flatten(0, 1)
        kernels.run("narrow_contrast", own, other, temperature, False, parts)
        own[TABLE][PEAK].copy_(parts.logsumexp(0).clamp_min(_NO_LOGIT))
        own[TABLE][MASS].fill_(1)


def add_gradients(
    kernels: Kernels,
    x: list[Tensor],
    y: list[Tensor],
    temperature: float,
    sums: Tensor,
    gradients: Tensors,
) -> None:
    if is_narrow(kernels, x[0]):
        for own, other, gradient, row_sums in zip((x, y), (y, x), gradients, sums, strict=True):
            if gradient is not None:
                parts = narrow_results(gradient, gradient.shape[1] + 1)
                kernels.run("narrow_contrast", own, other, temperature, True, parts.flatten(0, 1))
                totals = parts.sum(0)
                gradient.add_(totals[:-1].T)
                row_sums.add_(totals[-1])
        return
    for rows, panel in _panels(kernels, x[_OFFSETS], y[_OFFSETS]):
        partials = Partials(kernels, panel, 1)
        kernels.run("panel_contrast", x, y, temperature, rows.start, panel, partials.arrays)
        along_rows, along_columns = partials.totals()
        sums[:1, rows] += along_rows
        sums[1:] += along_columns
        if gradients[0] is not None:
            gradients[0][rows].addmm_(panel, y[_OFFSETS])
        if gradients[1] is not None:
            gradients[1].addmm_(panel.T, x[_OFFSETS][rows])
