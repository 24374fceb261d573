"""These functions pick and gather the rows that a pairwise term visits."""

from typing import NamedTuple, NoReturn

import torch
from torch import Tensor

from gclfast.errors import BackendError
from gclfast.ops.buffers import buffer
from gclfast.ops.operator import Context, FirstOrderFunction, Tensors
from gclfast.runtime.ranks import Shards

FIRST_ORDER = "A loss with a group has only first derivatives, in reverse mode, on any backend."


class _Gather(torch.autograd.Function):
    @staticmethod
    def jvp(ctx: Context[Shards], *tangents: Tensor) -> NoReturn:
        raise BackendError(FIRST_ORDER)

    @staticmethod
    def forward(ctx: Context[Shards], values: Tensor, shards: Shards) -> Tensor:
        ctx.kept = shards
        return shards.ranks.concatenated(values, shards.lengths)

    @staticmethod
    def backward(ctx: Context[Shards], *upstream: Tensor) -> Tensors:
        if torch.is_grad_enabled():
            raise BackendError(FIRST_ORDER)
        shards = ctx.kept
        return upstream[0][shards.own] * shards.ranks.count, None


def gathered(values: Tensor, shards: Shards) -> Tensor:
    """Return the whole batch. What is made of it must have the same gradient on every rank."""
    return _Gather.apply(values, shards)


class _OwnRows(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Context[Shards], values: Tensor, shards: Shards) -> Tensor:
        ctx.kept = shards
        return values[shards.own].clone()

    @staticmethod
    def backward(ctx: Context[Shards], *upstream: Tensor) -> Tensors:
        ranks, lengths = ctx.kept
        return ranks.concatenated(upstream[0], lengths) / ranks.count, None


def own_rows(values: Tensor, shards: Shards) -> Tensor:
    """Undo `gathered`. Each rank may make its own loss of the result, and DDP averages those."""
    return _OwnRows.apply(values, shards)


class Sample(NamedTuple):
    """A sample is the rows that were chosen from a batch."""

    own: Tensor  # These indices count within this rank's rows.
    shards: Shards
    order: Tensor  # This restores the order of the choice, on which the median heuristic depends.

    @classmethod
    def of(cls, rows: Tensor, shards: Shards) -> "Sample":
        ends = torch.tensor(shards.lengths, device=rows.device).cumsum(0)
        owners = torch.bucketize(rows, ends, right=True)
        lengths = owners.bincount(minlength=shards.ranks.count).tolist()
        own = rows[owners == shards.ranks.index] - shards.own.start
        return cls(own, Shards(shards.ranks, lengths), owners.argsort(stable=True).argsort())


def picked(values: Tensor, rows: Tensor, shards: Shards | None) -> Tensor:
    """Return these rows of a batch, on all the ranks that have shards of it."""
    if shards is None:
        return split_off_rows(values, rows)[1]
    sample = Sample.of(rows, shards)
    own = split_off_rows(values, sample.own)[1]
    return gathered(own.float(), sample.shards).to(own.dtype).index_select(0, sample.order)


class _SplitOffRows(FirstOrderFunction):
    @staticmethod
    def forward(
        ctx: Context[tuple[Tensor, torch.Size]], values: Tensor, rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.kept = rows, values.shape
        ctx.set_materialize_grads(False)
        return values.view_as(values), values.index_select(0, rows)

    @staticmethod
    def backward(ctx: Context[tuple[Tensor, torch.Size]], *upstream: Tensor) -> Tensors:
        (whole, chosen), (rows, shape) = upstream, ctx.kept
        if whole is None:
            whole = buffer(chosen, shape).zero_()
        return whole.index_add_(0, rows, chosen), None


def split_off_rows(values: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return `values` and `values[rows]`. The second's gradient is added into the first's.

    Plain indexing would make two more gradients of the full size. Whatever reads the first result
    must not keep the gradient that it returns.
    """
    return _SplitOffRows.apply(values, rows)
