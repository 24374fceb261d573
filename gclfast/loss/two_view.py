"""This evaluates the two-view loss on checked tensors, in one process or across ranks."""

import torch
from torch import Tensor

from gclfast.backend.protocol import Backend
from gclfast.loss.terms import PAIRWISE_TERMS, SHIFT_INVARIANT_TERMS, Terms, moment_weights
from gclfast.ops.gather import Sample, gathered, split_off_rows
from gclfast.runtime.arithmetic import typical_row
from gclfast.runtime.ranks import Shards


def two_view_loss(
    terms: Terms,
    x: Tensor,
    y: Tensor,
    *,
    backend: Backend,
    projection: Tensor | None = None,
    rows: Tensor | None = None,
    shards: Shards | None = None,
    overwrite: bool = False,
    may_be_offset: bool = False,
    found: dict[str, Tensor] | None = None,
) -> Tensor:
    """Return the weighted sum of the terms.

    With `overwrite`, the backward pass may put the gradients of x and y in their place. Views that
    `may_be_offset` far from 0 are shifted before they are projected, or the product would round
    their differences away. Every term ignores that shift. It costs a copy, which the trainer saves.
    `found` receives each weighted term by its name, without a gradient.
    """
    if shards is not None and not backend.native:
        x, y, shards = gathered(x, shards), gathered(y, shards), None
    pairwise = terms.consistency in PAIRWISE_TERMS
    all_pairs = pairwise and rows is None
    overwrite = overwrite and backend.native and not all_pairs

    # The compiler of torch 2.6 cannot evaluate a union, hence the quotes.
    def projected(views: list[Tensor], weight: Tensor, spread: "Shards | None") -> list[Tensor]:
        return [backend.linear(_shifted(z, spread) if may_be_offset else z, weight) for z in views]

    if projection is not None and all_pairs:
        (x, y), projection = projected([x, y], projection, shards), None
    parts = []
    penalties: list[Tensor] | None = None if found is None else []
    if pairwise:
        sample = None if shards is None or rows is None else Sample.of(rows, shards)
        own = rows if sample is None else sample.own
        if own is None:
            views = [x, y]
        elif overwrite:
            (x, x_rows), (y, y_rows) = split_off_rows(x, own), split_off_rows(y, own)
            views = [x_rows, y_rows]
        else:
            views = [x.index_select(0, own), y.index_select(0, own)]
        views = [_all_rows(z, shards, sample) for z in views]
        if projection is not None:
            views = projected(views, projection, None)
        about_median = terms.consistency in SHIFT_INVARIANT_TERMS
        views = [backend.standardize(z, about_median=about_median) for z in views]
        ranks = None if shards is None else shards.ranks
        parts.append(
            terms.alpha
            * PAIRWISE_TERMS[terms.consistency](backend, terms, views[0], views[1], ranks)
        )
    weights = moment_weights(terms)
    if weights and projection is not None:
        count = x.shape[0] if shards is None else shards.total
        if not backend.folds(count, max(projection.shape)):
            (x, y), projection = projected([x, y], projection, shards), None
    if weights:
        parts.append(
            backend.moment_terms(
                x,
                y,
                weights,
                projection=projection,
                shards=shards,
                overwrite=overwrite,
                penalties=penalties,
            )
        )
    loss = sum(parts[1:], parts[0])
    if found is not None and penalties and terms.consistency != "none":
        found[terms.consistency] = loss.detach() - penalties[0]
        found[terms.decorrelation] = penalties[0]
    elif found is not None:
        found[terms.decorrelation if terms.consistency == "none" else terms.consistency] = (
            loss.detach()
        )
    return loss


def _shifted(own: Tensor, shards: Shards | None) -> Tensor:
    """Subtract a typical row, which is the same on all ranks."""
    row = typical_row(own)
    if shards is not None:
        row = shards.ranks.stacked(row)[shards.lengths.index(max(shards.lengths))]
    return own - row


def _all_rows(own: Tensor, shards: Shards | None, sample: Sample | None) -> Tensor:
    if own.dtype == torch.bfloat16:
        own = own.float()
    if sample is not None:
        return gathered(own, sample.shards).index_select(0, sample.order)
    return own if shards is None else gathered(own, shards)
