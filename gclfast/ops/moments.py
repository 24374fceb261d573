"""A statistic of the covariance takes one symmetric product forward, and one product backward."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from gclfast.errors import BackendError
from gclfast.ops import few_rows, plain
from gclfast.ops.arguments import (
    Blocks,
    Coefficients,
    DependenceForm,
    MomentOptions,
    MomentTerms,
    Scaled,
    TermSettings,
)
from gclfast.ops.buffers import buffer, real_type
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.fold import Fold
from gclfast.ops.gather import FIRST_ORDER
from gclfast.ops.kernels import Kernels
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, Operation, Operator, Tensors, in_device_memory
from gclfast.runtime.ranks import Ranks, Shards

_ALL_BLOCKS = Blocks(True, True)
_ROWS_PROMOTED_AT_ONCE = 16384


class _RowNorms:
    """This is the part of the U-centred trace term that is not a function of the covariance.

    With k and l the squared norms of the centred rows of x and y, it adds
    sum(k) sum(l) / ((n - 1)(n - 2)) - n / (n - 2) k'l to |x'y|^2.
    """

    def __init__(self, kernels: Kernels, x: Tensor, y: Tensor, shift_scale: Tensor) -> None:
        self._rows, self._units = [], []
        for values, part in zip((x, y), shift_scale.tensor_split([x.shape[1]], 1), strict=True):
            unit = part[constants.kUnit].max().clamp_min(torch.finfo(torch.float64).tiny)
            scaled = kernels.apply_shift_scale(values, part, buffer(values, values.shape))
            self._rows.append(scaled.mul_(part[constants.kUnit] / unit))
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


def _promoted_gram(kernels: Kernels, x: Tensor, y: Tensor, shift_scale: Tensor) -> Tensor:
    """Return the Gram matrix from float64 products, without a float64 copy of the whole input."""
    total = shift_scale.new_zeros((shift_scale.shape[1], shift_scale.shape[1]))
    for a, b in zip(*(z.split(_ROWS_PROMOTED_AT_ONCE) for z in (x, y)), strict=True):
        total += kernels.gram_matrix(Scaled(a.double(), b.double(), shift_scale), _ALL_BLOCKS)
    return total


def _merge_shift_scales(shift_scale: Tensor, shards: Shards, real: torch.dtype) -> None:
    """Turn each rank's centring shift and scale of its own rows into that of the whole batch."""
    shifts, _, residuals, units = shards.ranks.stacked(shift_scale).unbind(1)
    lengths = shift_scale.new_tensor(shards.lengths)
    # Summing differences from one rank's shift keeps a constant column's mean exact.
    offset = lengths @ (shifts - shifts[0] + residuals * units) / shards.total
    shift = (shifts[0] + offset).to(real).double()
    reach = ((shifts - shift).abs() + units).amax(0).clamp_max(torch.finfo(real).max)
    limit = -math.log2(torch.finfo(real).tiny)
    unit = torch.where(reach == 0, 0, reach.log2().ceil().clamp(-limit, limit).exp2())
    scale = torch.where(unit == 0, 0, 1 / unit)
    shift_scale.copy_(torch.stack([shift, scale, (shifts[0] - shift + offset) * scale, unit]))


@dataclass
class _MomentTerms(Operation[MomentOptions]):
    x: Tensor
    y: Tensor | None
    projection: Tensor | None
    mask: Tensor | None
    shift_scale: Tensor = SAVED
    totals: Tensor = SAVED
    coefficients: Tensor = SAVED  # These two stay unset if no gradient is wanted.
    projection_gradient: Tensor = SAVED

    def _blocks(self) -> Blocks:
        if self.projection is not None:
            return _ALL_BLOCKS
        return kernels_for(self.x.device).blocks_for(self.options)

    def allocate(self, differentiate: bool) -> Tensor:
        x, size = self.x, self.x.shape[1] + (0 if self.y is None else self.y.shape[1])
        self.shift_scale = buffer(x, (constants.kShiftScaleRows, size), torch.float64)
        self.totals = x.new_empty(constants.kTermTotals, dtype=torch.float64)
        if differentiate:
            self.coefficients = buffer(x, (size, size), torch.float64)
        if differentiate and self.projection is not None:
            self.projection_gradient = buffer(x, self.projection.shape, torch.float64)
        return x.new_empty((), dtype=real_type(x))

    def forward(self, value: Tensor) -> None:
        x, y, shift_scale = z = Scaled(self.x, self.y, self.shift_scale)
        options = self.options
        if options.penalties is not None:
            options.penalties.append(self.totals[constants.kPenalty])  # The kernel fills this view.
        kernels = kernels_for(x.device, options.half)
        total = x.shape[0] if options.shards is None else options.shards.total
        settings = TermSettings(
            total,
            (x if self.projection is None else self.projection).shape[1],
            options.standardize,
            self._blocks(),
            (options.trace, options.matrix_correlation, options.decorrelation, options.spectral),
            DependenceForm.of(options, total),
            options.loss,
        )
        terms = MomentTerms(settings, self.mask, None, self.totals, value, self.coefficients)
        if self.projection is None and options.shards is None and not options.unbiased:
            kernels.moments(z, options.center, terms)
            return
        assert y is not None
        shards = options.shards or Shards(Ranks(), [total])
        kernels.find_shift_scale(z, options.center)
        if options.shards is not None:
            _merge_shift_scales(shift_scale, shards, value.dtype)
        gram = shards.ranks.sum_(kernels.gram_matrix(z, settings.blocks))
        if options.unbiased:
            terms = terms._replace(corrections=_RowNorms(kernels, x, y, shift_scale).corrections())
        if self.projection is None:
            kernels.sum_moment_terms(gram, shift_scale[constants.kUnit], terms)
            return

        fold = Fold(gram, shift_scale, self.projection)
        gram = fold.gram()
        # bfloat16 has rounded the inputs by more than any sum loses.
        if x.dtype == torch.float32 and shards.ranks.any(fold.cancels(gram), x.device):
            promoted = shards.ranks.sum_(_promoted_gram(kernels, x, y, shift_scale))
            fold = Fold(promoted, shift_scale, self.projection)
            gram = fold.gram()
        folded = None if self.coefficients is None else buffer(gram, gram.shape)
        terms = terms._replace(coefficients=folded)
        kernels.sum_moment_terms(gram, shift_scale.new_ones(len(gram)), terms)
        if folded is not None:
            fold.backward(folded, self.coefficients, self.projection_gradient)

    def gradient_buffers(self, inputs: Tensors, wanted: Sequence[bool]) -> list[Tensor | None]:
        if not self.options.overwrite or self.y is None:
            return super().gradient_buffers(inputs, wanted)
        return [self.x.detach(), self.y.detach(), *super().gradient_buffers(inputs[2:], wanted[2:])]

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        x, y, shift_scale = z = Scaled(self.x, self.y, self.shift_scale)
        (*of_views, of_projection, _), kernels = gradients, kernels_for(x.device, self.options.half)
        options, scales = self.options, None
        # Gradients that overwrite the inputs must come from one product, which these scales ensure.
        if self.projection is not None or options.shards is not None or options.overwrite:
            scales = shift_scale[constants.kScale]
            scales = scales if self.projection is None else torch.ones_like(scales)
            scales = scales if options.shards is None else scales * options.shards.ranks.count
        coefficients = Coefficients(self.coefficients, scales, self._blocks(), options.loss > 0)
        kernels.moment_gradients(z, coefficients, upstream, of_views)
        if of_projection is not None:
            of_projection.copy_(self.projection_gradient * upstream)
        if self.options.unbiased and y is not None:
            _RowNorms(kernels, x, y, shift_scale).add_gradients(self.totals, upstream, of_views)

    def plain(self) -> Tensor:
        if self.options.shards is not None:
            raise BackendError(FIRST_ORDER)
        x, y = self.x, self.y
        if self.projection is not None and y is not None:
            x, y = x @ self.projection, y @ self.projection
        return plain.moment_terms(x, y, self.mask, self.options)


MOMENT_TERMS = Operator("moment_terms", _MomentTerms, MomentOptions)


def _weighted_terms(inputs: Tensors, options: MomentOptions) -> Tensor:
    """The sum is linear in its weights, so one in device memory multiplies its own term."""
    assert inputs[0] is not None
    weights = [in_device_memory(cast(float, options[k]), inputs[0]) for k in range(4)]
    if not any(isinstance(weight, Tensor) for weight in weights):
        return MOMENT_TERMS(inputs, options)
    rest: list[Any] = [options[k] for k in range(4, len(options))]
    terms = [
        weight
        * MOMENT_TERMS(
            inputs, MomentOptions(float(k == 0), float(k == 1), float(k == 2), float(k == 3), *rest)
        )
        for k, weight in enumerate(weights)
        if isinstance(weight, Tensor) or weight
    ]
    return sum(terms[1:], terms[0])


def sum_moment_terms(x: Tensor, y: Tensor | None, options: MomentOptions) -> Tensor:
    return MOMENT_TERMS((x, y, None, None), options)


def channel_decorrelation(
    x: Tensor, y: Tensor | None = None, *, mask: Tensor | None = None
) -> Tensor:
    if mask is None and few_rows.suits(x, y):
        return few_rows.moment_terms(x, y, {"dcd": 1.0})
    return MOMENT_TERMS((x, y, None, mask), MomentOptions(decorrelation=1.0, standardize=True))


def spectral_regularization(x: Tensor, y: Tensor | None = None) -> Tensor:
    if few_rows.suits(x, y):
        return few_rows.moment_terms(x, y, {"sr": 1.0})
    return sum_moment_terms(x, y, MomentOptions(spectral=1.0, standardize=True))


def view_loss(name: str, x: Tensor, y: Tensor, first: float, second: float) -> Tensor | None:
    """Return a published loss of a minibatch in one operation, or None for a larger input."""
    if few_rows.suits(x, y) or not kernels_for(x.device).is_minibatch(x, y):
        return None
    codes = {"barlow_twins": constants.kBarlowTwins, "vicreg": constants.kVicreg}
    loss = codes.get(name, constants.kCcaSsg)
    options = MomentOptions(
        matrix_correlation=first, decorrelation=second, standardize=True, loss=loss
    )
    return _weighted_terms((x, y, None, None), options)


def moment_terms(
    x: Tensor,
    y: Tensor,
    weights: Mapping[str, float],
    *,
    projection: Tensor | None,
    shards: Shards | None,
    overwrite: bool,
    penalties: list[Tensor] | None,
    half: bool = False,
) -> Tensor:
    """Return the weighted sum of the two-view loss's moment terms, from one covariance.

    With a `projection`, the terms are those of x @ projection and y @ projection, which are never
    formed. That reads a result back, so it suits only the CPU.
    """
    if projection is None and shards is None and few_rows.suits(x, y):
        return few_rows.moment_terms(x, y, weights, penalties)
    options = MomentOptions(
        trace=weights.get("rv", 0.0),
        matrix_correlation=weights.get("mc", 0.0),
        decorrelation=weights.get("dcd", 0.0),
        spectral=weights.get("sr", 0.0),
        standardize=True,
        half=half,
        shards=shards,
        overwrite=overwrite,
        penalties=penalties,
    )
    return _weighted_terms((x, y, projection, None), options)
