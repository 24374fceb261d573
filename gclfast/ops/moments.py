"""Statistics of the covariance: one symmetric product forward, one product backward."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast import native
from gclfast.native import Kernels
from gclfast.ops import dense
from gclfast.ops.buffers import buffer, real_type
from gclfast.ops.dense import FRAME_ROWS, SCALE, UNIT
from gclfast.ops.fold import Fold
from gclfast.ops.form import dependence_form
from gclfast.ops.operator import Operator, Tensors
from gclfast.ranks import Batch, Ranks

# As in csrc/common/moment_jobs.h.
_SCRATCH_ROWS, _TOTALS = 8, 7
_ROWS_PROMOTED_AT_ONCE = 16384


class MomentOptions(NamedTuple):
    """The weight of each term, then how to prepare the data, then the trace term's form."""

    trace: float = 0.0  # RV, linear HSIC, or distance statistics with exponent 2.
    matrix_correlation: float = 0.0
    decorrelation: float = 0.0
    spectral: float = 0.0
    center: bool = True
    standardize: bool = False
    normalized: bool = True
    root: bool = False
    unbiased: bool = False
    factor: float = 1.0
    lost_rows: int = 0
    batch: Batch | None = None  # Needs `standardize`.
    overwrite: bool = False  # Put the gradients of x and y in their place. Needs `standardize`.

    def blocks(self) -> tuple[bool, bool]:
        """Whether the terms read the covariances within a view, and those between the views."""
        within = self.standardize or self.normalized or self.unbiased
        return within, bool(self.trace or self.matrix_correlation or self.decorrelation)


class _RowNorms:
    """The part of the U-centred trace term that is not a function of the covariance.

    With k and l the squared norms of the centred rows of x and y, it adds
    sum(k) sum(l) / ((n - 1)(n - 2)) - n / (n - 2) k'l to |x'y|^2.
    """

    def __init__(self, kernels: Kernels, x: Tensor, y: Tensor, frame: Tensor) -> None:
        self._rows, self._units = [], []
        for values, part in zip((x, y), frame.split([x.shape[1], y.shape[1]], 1), strict=True):
            unit = part[UNIT].max().clamp_min(torch.finfo(torch.float64).tiny)
            self._rows.append(dense.framed(kernels, values, part).mul_(part[UNIT] / unit))
            self._units.append(unit)
        n = x.shape[0]
        self._norms = torch.stack([torch.linalg.vector_norm(z, dim=1) for z in self._rows]).square()
        totals = self._norms.sum(1, keepdim=True)
        self._partners = totals / ((n - 1) * (n - 2)) - n / (n - 2) * self._norms

    def corrections(self) -> Tensor:
        (xx, xy), (_, yy) = self._norms @ self._partners.T
        return torch.stack([xy, xx, yy])

    def add_gradients(self, totals: Tensor, upstream: Tensor, gradients: Tensors) -> None:
        for side, gradient in enumerate(gradients):
            if gradient is not None:
                slope = totals[0] * self._partners[1 - side]
                slope += 2 * totals[1 + side] * self._partners[side]
                extra = self._rows[side].mul_(2 * upstream * slope[:, None]).div_(self._units[side])
                gradient.add_(extra).sub_(extra.mean(0))


def _promoted_scatter(kernels: Kernels, x: Tensor, y: Tensor, frame: Tensor) -> Tensor:
    """With products in float64, but no float64 copy of the whole input."""
    total = frame.new_zeros((frame.shape[1], frame.shape[1]))
    for a, b in zip(*(z.split(_ROWS_PROMOTED_AT_ONCE) for z in (x, y)), strict=True):
        total += dense.scatter_matrix(kernels, a.double(), b.double(), frame, True, True)
    return total


class _MomentObjective(Operator[MomentOptions]):
    name, options_type = "moment_objective", MomentOptions
    input_names = ("x", "y", "projection", "mask")

    def allocate(
        self, inputs: Tensors, options: MomentOptions, differentiate: bool
    ) -> list[Tensor]:
        x, y, projection, _ = inputs
        size = x.shape[1] + (0 if y is None else y.shape[1])
        shapes = [(FRAME_ROWS, size), (_TOTALS,)]
        if differentiate:
            shapes += [(size, size)] if projection is None else [(size, size), projection.shape]
        return [
            x.new_empty((), dtype=real_type(x)),
            *(buffer(x, shape, torch.float64) for shape in shapes),
        ]

    def forward(self, inputs: Tensors, options: MomentOptions, outputs: Sequence[Tensor]) -> None:
        x, y, projection, mask = inputs
        value, frame, totals, *derivatives = outputs
        kernels, split = native.kernels_for(x.device), x.shape[1]
        dense.fill_frame(kernels, x, frame[:, :split], options.center)
        if y is not None:
            dense.fill_frame(kernels, y, frame[:, split:], options.center)
        batch = options.batch or Batch(Ranks(), [x.shape[0]])
        if options.batch is not None:
            dense.merge_frames(frame, batch, value.dtype)
        blocks = options.blocks() if projection is None else (True, True)
        scatter = batch.ranks.sum_(dense.scatter_matrix(kernels, x, y, frame, *blocks))
        units, coefficients = frame[UNIT], derivatives[0] if derivatives else None
        if projection is not None:
            fold = Fold(kernels, scatter, frame, projection)
            scatter, split = fold.scatter(), projection.shape[1]
            # bfloat16 has rounded the inputs by more than any sum loses.
            if x.dtype == torch.float32 and batch.ranks.any(fold.cancels(scatter), x.device):
                exact = batch.ranks.sum_(_promoted_scatter(kernels, x, y, frame))
                fold = Fold(kernels, exact, frame, projection)
                scatter = fold.scatter()
            units = frame.new_ones(2 * split)
            coefficients = buffer(scatter, scatter.shape) if derivatives else None
        kernels.run(
            "moment_objective",
            scatter,
            units,
            mask,
            _RowNorms(kernels, x, y, frame).corrections() if options.unbiased else None,
            batch.total,
            split,
            options.standardize,
            blocks,
            (options.trace, options.matrix_correlation, options.decorrelation, options.spectral),
            dependence_form(options, batch.total),
            frame.new_empty(_SCRATCH_ROWS, scatter.shape[0]),
            totals,
            value,
            coefficients,
        )
        if projection is not None and coefficients is not None:
            fold.pull_back(coefficients, *derivatives)

    def gradient_buffers(
        self, inputs: Tensors, options: MomentOptions, wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        if not options.overwrite:
            return super().gradient_buffers(inputs, options, wanted)
        others = super().gradient_buffers(inputs[2:], options, wanted[2:])
        return [inputs[0].detach(), inputs[1].detach(), *others]

    def backward(
        self,
        inputs: Tensors,
        options: MomentOptions,
        state: Sequence[Tensor],
        upstream: Tensor,
        gradients: Tensors,
    ) -> None:
        x, y, projection, _ = inputs
        frame, totals, coefficients, *projection_derivative = state
        kernels, split = native.kernels_for(x.device), x.shape[1]
        scales = frame[SCALE] if projection is None else torch.ones_like(frame[SCALE])
        within, between = options.blocks() if projection is None else (True, True)
        if options.batch is not None:
            scales = scales * options.batch.ranks.count

        def multiply(views: Tensors, rows: slice, columns: slice, outs: Tensors) -> None:
            block = coefficients[rows, columns]
            right = buffer(upstream, block.shape)
            kernels.run("scale_coefficients", block, scales[columns], upstream, right)
            dense.framed_product(kernels, views[0], views[1], frame[:, rows], right, outs)

        parts, both = (slice(0, split), slice(split, None)), slice(None)
        wanted = [side for side in range(2) if gradients[side] is not None]
        if within and between and wanted:
            columns = both if len(wanted) == 2 else parts[wanted[0]]
            multiply((x, y), both, columns, [gradients[side] for side in wanted])
        else:
            # Where a block is unused, one view alone makes each gradient.
            for side in wanted:
                source = side if within else 1 - side
                multiply((inputs[source], None), parts[source], parts[side], [gradients[side]])
        if gradients[2] is not None:
            gradients[2].copy_(projection_derivative[0] * upstream)
        if options.unbiased:
            _RowNorms(kernels, x, y, frame).add_gradients(totals, upstream, gradients[:2])


MOMENT_OBJECTIVE = _MomentObjective()


def moment_objective(
    x: Tensor,
    y: Tensor | None,
    options: MomentOptions,
    *,
    projection: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """Evaluate the terms on x and y, or on x @ projection and y @ projection without forming them.

    A projection needs `options.standardize`, and reads a result back, so it suits the CPU alone.
    """
    if options.unbiased and y is not None and x.dtype != torch.float64:
        # U-centring subtracts fourth moments, and one outlier cancels every digit of a float32.
        return moment_objective(x.double(), y.double(), options).to(x.dtype)
    return MOMENT_OBJECTIVE((x, y, projection, mask), options)


def channel_decorrelation(
    x: Tensor, y: Tensor | None = None, *, mask: Tensor | None = None
) -> Tensor:
    return moment_objective(x, y, MomentOptions(decorrelation=1.0, standardize=True), mask=mask)


def spectral_regularization(x: Tensor, y: Tensor | None = None) -> Tensor:
    return moment_objective(x, y, MomentOptions(spectral=1.0, standardize=True))
