"""Statistics of the covariance: one symmetric product forward, one product backward."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast import native
from gclfast.native import Kernels
from gclfast.ops import dense
from gclfast.ops.buffers import buffer
from gclfast.ops.dense import FRAME_ROWS, SCALE, UNIT
from gclfast.ops.fold import Fold
from gclfast.ops.form import dependence_form
from gclfast.ops.operator import Operator, Tensors

# As in csrc/common/moment_jobs.h.
_SCRATCH_ROWS, _TOTALS = 8, 7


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
        return [x.new_empty(()), *(buffer(x, shape, torch.float64) for shape in shapes)]

    def forward(self, inputs: Tensors, options: MomentOptions, outputs: Sequence[Tensor]) -> None:
        x, y, projection, mask = inputs
        value, frame, totals, *derivatives = outputs
        kernels, split = native.kernels_for(x.device), x.shape[1]
        dense.fill_frame(kernels, x, frame[:, :split], options.center)
        if y is not None:
            dense.fill_frame(kernels, y, frame[:, split:], options.center)
        blocks = options.blocks() if projection is None else (True, True)
        scatter = dense.scatter_matrix(kernels, x, y, frame, *blocks)
        units, coefficients = frame[UNIT], derivatives[0] if derivatives else None
        if projection is not None:
            fold = Fold(kernels, scatter, frame, projection)
            scatter, split = fold.scatter(), projection.shape[1]
            if x.dtype != torch.float64 and fold.cancels(scatter):
                exact = dense.scatter_matrix(kernels, x.double(), y.double(), frame, *blocks)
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
            x.shape[0],
            split,
            options.standardize,
            blocks,
            (options.trace, options.matrix_correlation, options.decorrelation, options.spectral),
            dependence_form(options, x.shape[0]),
            frame.new_empty(_SCRATCH_ROWS, scatter.shape[0]),
            totals,
            value,
            coefficients,
        )
        if projection is not None and coefficients is not None:
            fold.pull_back(coefficients, *derivatives)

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
        views = slice(0, split), slice(split, None)
        for side, gradient in enumerate(gradients[:2]):
            if gradient is None:
                continue
            # Where a block is unused, one view alone makes the gradient.
            first, second, rows, part = x, y, slice(None), frame
            if not (within and between):
                source = side if within else 1 - side
                first, second, rows = inputs[source], None, views[source]
                part = frame[:, rows]
            block = coefficients[rows, views[side]]
            right = buffer(x, block.shape)
            kernels.run("scale_coefficients", block, scales[views[side]], upstream, right)
            dense.framed_product(kernels, first, second, part, right, gradient)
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
