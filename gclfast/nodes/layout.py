"""How an activation of shape (nodes, width) is divided, within a process and among ranks.

Propagation treats each column on its own, and the dense layers and the losses each row. So a rank
propagates its columns of all nodes, a slice at a time, and holds all columns of its nodes between
propagations. The slices bound the temporaries, which is what a single process gains.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from gclfast.errors import InputError
from gclfast.ops.buffers import buffer
from gclfast.ops.operator import FirstOrderFunction
from gclfast.ranks import Batch, Ranks, even_shares, spans

# An activation of up to this many values is not worth slicing.
UNSLICED_VALUES = 32 << 20
_MOST_SLICES, _NARROWEST_SLICE = 8, 32


def slice_count(nodes: int, width: int, ranks: int) -> int:
    """Into how many slices each rank divides its columns."""
    wanted = _MOST_SLICES if nodes * width > UNSLICED_VALUES else 1
    return max(min(wanted, width // ranks // _NARROWEST_SLICE), 1)


class Layout:
    def __init__(self, nodes: int, width: int, ranks: Ranks | None = None) -> None:
        self.ranks = ranks = ranks or Ranks()
        if min(nodes, width) < ranks.count:
            raise InputError(
                f"{ranks.count} ranks need at least as many nodes and channels, got {nodes:,} "
                f"nodes and a width of {width}. Start fewer ranks."
            )
        self._nodes, self._width = nodes, width
        self.rows = Batch(ranks, even_shares(nodes, ranks.count))
        self.columns = Batch(ranks, even_shares(width, ranks.count))
        count = slice_count(nodes, width, ranks.count)
        by_rank = [
            spans(even_shares(share.stop - share.start, count), share.start)
            for share in spans(self.columns.lengths)
        ]
        self._slices = list(zip(*by_rank, strict=True))  # Each rank's columns of each slice.
        self.slice_widths = [_size(parts[ranks.index]) for parts in self._slices]
        self._whole = count == 1 and ranks.group is None

    def slices_of(self, own_columns: Tensor) -> Iterable[Tensor]:
        return [own_columns] if self._whole else own_columns.split(self.slice_widths, -1)

    def to_rows(self, pieces: Iterator[Tensor]) -> Tensor:
        """From this rank's slices to its rows. Each piece is dropped before the next is made."""
        if self._whole:
            return next(pieces)
        rows = None
        for index in range(len(self._slices)):
            rows = _Place.apply(rows, next(pieces), self, index)
        assert rows is not None
        return rows

    def to_slices(self, rows: Tensor) -> Iterator[Tensor]:
        """The inverse of `to_rows`."""
        if self._whole:
            yield rows
            return
        for index in range(len(self._slices)):
            rows, piece = _Take.apply(rows, self, index)
            yield piece

    def _sizes(self, index: int) -> tuple[list[int], list[int]]:
        """What each rank holds of this rank's slice, and what this rank's rows hold of each's."""
        own_rows, own_width = _size(self.rows.own), self.slice_widths[index]
        of_slice = [length * own_width for length in self.rows.lengths]
        return of_slice, [own_rows * _size(part) for part in self._slices[index]]

    def place(self, piece: Tensor, rows: Tensor | None, index: int) -> Tensor:
        if rows is None:
            rows = buffer(piece, (_size(self.rows.own), self._width))
        blocks = [piece]
        if self.ranks.group is not None:
            of_slice, of_rows = self._sizes(index)
            received = buffer(piece, (sum(of_rows),))
            self.ranks.exchange(piece.reshape(-1), of_slice, received, of_rows)
            blocks = [block.view(len(rows), -1) for block in received.split(of_rows)]
        for block, columns in zip(blocks, self._slices[index], strict=True):
            rows[:, columns] = block
        return rows

    def take(self, rows: Tensor, index: int) -> Tensor:
        if self.ranks.group is None:
            return rows[:, self._slices[index][0]]
        of_slice, of_rows = self._sizes(index)
        sent, piece = (
            buffer(rows, (sum(of_rows),)),
            buffer(rows, (self._nodes, self.slice_widths[index])),
        )
        for block, columns in zip(sent.split(of_rows), self._slices[index], strict=True):
            block.view(len(rows), -1).copy_(rows[:, columns])
        self.ranks.exchange(sent, of_rows, piece.view(-1), of_slice)
        return piece

    @torch.no_grad()
    def all_columns(self, own_columns: Tensor) -> Tensor:
        moved = own_columns.movedim(-1, 0)
        return self.ranks.concatenated(moved, self.columns.lengths).movedim(0, -1).contiguous()


def _size(span: slice) -> int:
    return span.stop - span.start


class _Place(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, rows: Tensor | None, piece: Tensor, layout: Layout, index: int) -> Tensor:
        ctx.layout, ctx.index = layout, index
        if rows is not None:
            ctx.mark_dirty(rows)
        return layout.place(piece, rows, index)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        # The earlier slices read only their own columns of the gradient.
        earlier = upstream[0] if ctx.index else None
        return earlier, ctx.layout.take(upstream[0], ctx.index), None, None


class _Take(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, layout: Layout, index: int) -> tuple[Tensor, Tensor]:
        ctx.layout, ctx.index = layout, index
        ctx.set_materialize_grads(False)
        return rows.view_as(rows), layout.take(rows, index)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        later, piece = upstream
        return ctx.layout.place(piece, later, ctx.index), None, None
