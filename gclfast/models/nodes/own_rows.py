"""What a rank can do with its own rows of a matrix that has one for each node."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gclfast.features.prepared import PreparedGraph
from gclfast.ops.buffers import BufferPool, buffer, by_slices_, slice_columns
from gclfast.runtime.ranks import Shards, even_shares

BLOCK_ROWS, _SUMMED_ROWS = 1 << 14, 512


class OwnRows:
    """All ranks must call each method. A single process has all the rows."""

    def __init__(self, shards: Shards, graph: PreparedGraph) -> None:
        self._shards, self.ranks, self.span = shards, shards.ranks, shards.own
        self.total, self.count = shards.total, self.span.stop - self.span.start
        self._types, self._type_count = graph.types, graph.extras.types

    def along_edges_(self, change: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """Apply in place a function that needs all nodes, and treats each column on its own."""
        ranks, lengths = self.ranks, self._shards.lengths
        if ranks.group is None:
            return by_slices_(change, rows)
        with BufferPool().active():
            for part in rows.split(slice_columns(self.total, ranks.count) * ranks.count, 1):
                widths = even_shares(part.shape[1], ranks.count)
                of_rows = [self.count * width for width in widths]
                of_slice = [length * widths[ranks.index] for length in lengths]
                sent, whole = (buffer(rows, (sum(sizes),)) for sizes in (of_rows, of_slice))
                pairs = [*zip(sent.split(of_rows), part.split(widths, 1), strict=True)]
                for flat, columns in pairs:
                    flat.view(columns.shape).copy_(columns)
                ranks.exchange(sent, of_rows, whole, of_slice)
                if len(whole):
                    whole = change(whole.view(self.total, -1)).view(-1)
                ranks.exchange(whole, of_slice, sent, of_rows)
                for flat, columns in pairs:
                    columns.copy_(flat.view(columns.shape))
                del sent, whole, pairs, flat
        return rows

    def at(self, rows: Tensor, nodes: Tensor) -> Tensor:
        """Return these nodes' rows, whoever has them."""
        if self.ranks.group is None:
            return rows[nodes]
        own = (nodes >= self.span.start) & (nodes < self.span.stop)
        found = rows.new_zeros(len(nodes), rows.shape[1])
        found[own] = rows[nodes[own] - self.span.start]
        return self.ranks.sum_(found)

    def agreed(self, work: Callable[[], Tensor], device: torch.device) -> Tensor:
        """Return rank 0's result, since other processors may find axes with other signs."""
        if self.ranks.group is None:
            return work()
        return self.ranks.from_leader(lambda: work().cpu()).to(device)

    def _with_types(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        assert self._types is not None
        codes = torch.from_numpy(self._types[self.span]).to(rows.device)
        return zip(rows.split(BLOCK_ROWS), codes.split(BLOCK_ROWS), strict=True)

    def means(self, rows: Tensor) -> Tensor:
        """Return the mean row, or that of each type."""
        if self._types is None:
            # In float32 the result would depend on the number of ranks.
            blocks = (block.sum(0, dtype=torch.float64) for block in rows.split(_SUMMED_ROWS))
            return (self.ranks.sum_(functools.reduce(torch.add, blocks)) / self.total).float()
        sums = rows.new_zeros(self._type_count, rows.shape[1], dtype=torch.float64)
        for block, codes in self._with_types(rows):
            sums += functional.one_hot(codes, len(sums)).T.double() @ block.double()
        counts = np.bincount(self._types, minlength=len(sums)).clip(1)
        return (self.ranks.sum_(sums) / torch.from_numpy(counts).to(sums)[:, None]).float()

    def mean_squares(self, rows: Tensor) -> Tensor:
        sums = torch.stack([block.square().sum(0) for block in rows.split(BLOCK_ROWS)]).sum(0)
        return self.ranks.sum_(sums) / self.total

    def subtract_(self, rows: Tensor, means: Tensor) -> Tensor:
        if self._types is None:
            return rows.sub_(means)
        for block, codes in self._with_types(rows):
            block.sub_(means[codes])
        return rows
