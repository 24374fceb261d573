"""Evaluates the two-view objective on checked tensors, in one process or across ranks."""

from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast import ops, reference
from gclfast.ops.gather import Sample, gathered, tapped
from gclfast.ops.moments import MomentOptions, moment_objective
from gclfast.ranks import Batch

PAIRWISE_TERMS = ("dc", "hsic-gaussian", "infonce")
# Folding a projection costs about as much as applying it to this many rows per channel.
_FOLD_ROWS_PER_CHANNEL = 6


class Terms(NamedTuple):
    consistency: str  # "rv" stands for the three that are the same number.
    decorrelation: str
    alpha: float
    beta: float
    exponent: float
    temperature: float


def folds(device: torch.device, rows: int, width: int) -> bool:
    """A GPU applies a projection faster than it does the fold's float64 products."""
    return device.type == "cpu" and rows > _FOLD_ROWS_PER_CHANNEL * width


def two_view_objective(
    terms: Terms,
    x: Tensor,
    y: Tensor,
    *,
    native: bool,
    projection: Tensor | None,
    rows: Tensor | None,
    batch: Batch | None,
    overwrite: bool = False,
) -> Tensor:
    """With `overwrite`, the backward pass may put the gradients of x and y in their place."""
    if batch is not None and not native:
        x, y, batch = gathered(x, batch), gathered(y, batch), None
    module, pairwise = ops if native else reference, terms.consistency in PAIRWISE_TERMS
    all_pairs = pairwise and rows is None
    if projection is not None:
        count = x.shape[0] if batch is None else batch.total
        if all_pairs or not (native and folds(x.device, count, max(projection.shape))):
            x, y, projection = module.linear(x, projection), module.linear(y, projection), None
    overwrite = overwrite and native and not all_pairs

    parts = []
    if pairwise:
        sample = None if batch is None or rows is None else Sample.of(rows, batch)
        own = rows if sample is None else sample.own
        if own is None:
            views = [x, y]
        elif overwrite:
            (x, x_rows), (y, y_rows) = tapped(x, own), tapped(y, own)
            views = [x_rows, y_rows]
        else:
            views = [x.index_select(0, own), y.index_select(0, own)]
        views = [_compared_rows(module, z, projection, batch, sample) for z in views]
        parts.append(_pairwise_term(terms, module, batch, *views))
    if not pairwise or terms.decorrelation != "none":
        if native:
            options = _moment_options(terms, batch, overwrite)
            parts.append(moment_objective(x, y, options, projection=projection))
        else:
            parts.append(_plain_terms(terms, x, y))
    return parts[0] if len(parts) == 1 else parts[0] + parts[1]


def _compared_rows(
    module: ModuleType,
    own: Tensor,
    projection: Tensor | None,
    batch: Batch | None,
    sample: Sample | None,
) -> Tensor:
    if own.dtype == torch.bfloat16:
        own = own.float()
    if projection is not None:
        # A rank may hold no row of a small sample, and the kernels take no empty matrix.
        own = module.linear(own, projection) if own.shape[0] else (own @ projection).to(own.dtype)
    if sample is not None:
        own = gathered(own, sample.batch).index_select(0, sample.order)
    elif batch is not None:
        own = gathered(own, batch)
    return module.standardize(own)


def _pairwise_term(
    terms: Terms, module: ModuleType, batch: Batch | None, x: Tensor, y: Tensor
) -> Tensor:
    shared = {} if batch is None else {"ranks": batch.ranks}
    if terms.consistency == "infonce":
        return terms.alpha * module.info_nce(x, y, temperature=terms.temperature, **shared)
    if terms.consistency == "hsic-gaussian":
        return -terms.alpha * module.hsic(x, y, kernel="gaussian", normalized=True, **shared)
    return -terms.alpha * module.distance_statistic(
        x, y, exponent=terms.exponent, normalized=True, squared=True, unbiased=False, **shared
    )


def _moment_options(terms: Terms, batch: Batch | None, overwrite: bool) -> MomentOptions:
    return MomentOptions(
        trace=-terms.alpha if terms.consistency == "rv" else 0.0,
        matrix_correlation=-terms.alpha if terms.consistency == "mc" else 0.0,
        decorrelation=terms.beta if terms.decorrelation == "dcd" else 0.0,
        spectral=terms.beta if terms.decorrelation == "sr" else 0.0,
        standardize=True,
        overwrite=overwrite,
        batch=batch,
    )


def _plain_terms(terms: Terms, x: Tensor, y: Tensor) -> Tensor:
    total = x.new_zeros(())
    if terms.consistency in ("rv", "mc"):
        is_rv = terms.consistency == "rv"
        term = reference.rv_coefficient if is_rv else reference.matrix_correlation
        total = total - terms.alpha * term(reference.standardize(x), reference.standardize(y))
    if terms.decorrelation == "dcd":
        total = total + terms.beta * reference.channel_decorrelation(x, y)
    if terms.decorrelation == "sr":
        total = total + terms.beta * reference.spectral_regularization(x, y)
    return total
