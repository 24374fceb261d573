"""How an activation of shape (nodes, width) is divided, within a process and among ranks.

Propagation treats each column on its own, and the dense layers and the losses each row. So a rank
propagates its columns of all nodes, a slice at a time, and holds all columns of its nodes between
propagations. A single process gains too: slices bound the temporaries, and keep the gathered
rows in cache.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from gclfast.errors import InputError
from gclfast.features.prepared import PreparedGraph
from gclfast.ops.buffers import buffer, slice_columns
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.operator import FirstOrderFunction
from gclfast.runtime.ranks import Ranks, Shards, even_shares, spans

# From these numbers of values on, an activation is sliced. Slices of dense features each read them
# again, and on a GPU cost launches, so there they only save memory.
SLICED_FROM = {"for speed": 6 << 20, "for memory": 64 << 20}
_WIDE_SLICES_UP_TO_NODES, _NARROW_SLICES_FROM_NODES = 1 << 16, 1 << 21


def slice_count(
    nodes: int, width: int, ranks: int, device: torch.device, dense: bool, bfloat16: bool = False
) -> int:
    """Return into how many slices each rank divides its columns."""
    for_speed = kernels_for(device).slices_for_speed and not dense
    if nodes * width < SLICED_FROM["for speed" if for_speed else "for memory"]:
        return 1
    columns = (256 if bfloat16 else 128) if nodes <= _WIDE_SLICES_UP_TO_NODES else 64
    columns = columns if nodes <= _NARROW_SLICES_FROM_NODES else slice_columns(nodes)
    return max(width // ranks // columns, 1)


class Layout:
    """Knows each rank's shard of the rows and of the columns, and moves values between them."""

    def __init__(
        self,
        graph: PreparedGraph,
        width: int,
        device: torch.device,
        ranks: Ranks | None = None,
        bfloat16: bool = False,
    ) -> None:
        nodes, dense = graph.node_count, not sparse.issparse(graph.features)
        self.ranks = ranks = ranks or Ranks()
        if min(nodes, width) < ranks.count:
            raise InputError(
                f"{ranks.count} ranks need at least as many nodes and channels, got {nodes:,} "
                f"nodes and a width of {width}. Start fewer ranks."
            )
        self._nodes, self._width = nodes, width
        self.rows = Shards(ranks, even_shares(nodes, ranks.count))
        self.columns = Shards(ranks, even_shares(width, ranks.count))
        count = slice_count(nodes, width, ranks.count, device, dense, bfloat16)
        by_rank = [
            spans(even_shares(share.stop - share.start, count), share.start)
            for share in spans(self.columns.lengths)
        ]
        self._slices = list(zip(*by_rank, strict=True))  # Each has a span for each rank.
        self.slice_widths = [_size(parts[ranks.index]) for parts in self._slices]
        self.whole = count == 1 and ranks.group is None

    def slices_of(self, own_columns: Tensor) -> Sequence[Tensor]:
        return [own_columns] if self.whole else own_columns.split(self.slice_widths, -1)

    def to_rows(self, pieces: Iterator[Tensor], buffers: "SliceBuffers | None" = None) -> Tensor:
        """Turn this rank's slices into its rows. Each piece is dropped before the next is made."""
        if self.whole:
            return next(pieces)
        rows = None
        for index in range(len(self._slices)):
            rows = _Place.apply(rows, next(pieces), self, index, buffers)
        assert rows is not None
        return rows

    def to_slices(self, rows: Tensor) -> Iterator[Tensor]:
        """Turn this rank's rows into its slices."""
        if self.whole:
            yield rows
            return
        for index in range(len(self._slices)):
            rows, piece = _Take.apply(rows, self, index)
            yield piece

    def _sizes(self, index: int) -> tuple[list[int], list[int]]:
        """Return the values of this rank's slice in each rank's rows, and the other way round."""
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
            # Left in place, a slice would fall into only a few of the cache's sets.
            view = rows[:, self._slices[index][0]]
            return buffer(view, view.shape).copy_(view)
        of_slice, of_rows = self._sizes(index)
        sent = buffer(rows, (sum(of_rows),))
        piece = buffer(rows, (self._nodes, self.slice_widths[index]))
        for block, columns in zip(sent.split(of_rows), self._slices[index], strict=True):
            block.view(len(rows), -1).copy_(rows[:, columns])
        self.ranks.exchange(sent, of_rows, piece.view(-1), of_slice)
        return piece

    @torch.no_grad()
    def all_columns(self, own_columns: Tensor) -> Tensor:
        moved = own_columns.movedim(-1, 0)
        return self.ranks.concatenated(moved, self.columns.lengths).movedim(0, -1).contiguous()


class SliceBuffers:
    """The slices' places in the rows that `to_rows` will return, for a product to write to."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.rows: Tensor | None = None

    def for_slice(self, index: int, like: Tensor) -> Tensor | None:
        """Return the place, or None if the slice has all columns or goes to other ranks."""
        widths = self._layout.slice_widths
        if len(widths) == 1 or self._layout.ranks.group is not None:
            return None
        if self.rows is None:
            self.rows = buffer(like, (len(like), sum(widths)))
        place = self.rows.detach().split(widths, 1)[index]
        # This is not a view, so that autograd tracks it apart from the rows.
        return like.new_empty(0).set_(place)


def _size(span: slice) -> int:
    return span.stop - span.start


class _Place(FirstOrderFunction):
    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor | None,
        piece: Tensor,
        layout: Layout,
        index: int,
        buffers: SliceBuffers | None,
    ) -> Tensor:
        ctx.layout, ctx.index = layout, index
        if rows is not None:
            ctx.mark_dirty(rows)
        elif buffers is not None:
            rows = buffers.rows
        # torch skips the copy of a piece that was written in its place.
        return layout.place(piece, rows, index)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        # The earlier slices read only their own columns of the gradient.
        earlier = upstream[0] if ctx.index else None
        return earlier, ctx.layout.take(upstream[0], ctx.index), None, None, None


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
