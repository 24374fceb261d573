"""Finds the nearest rows of many rows at once, by blocked products: of all, or within clusters."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from gclfast.ops.arguments import Best
from gclfast.ops.buffers import buffer
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.linear import product
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.progress import Meter

# All pairs of this many rows are visited. A larger search visits at least as many pairs, so that
# neither its time nor its recall jumps.
EXACT_ROWS = 30_000
# Each query visits so many clusters that a sample finds this share of its nearest rows.
_AIM, _TUNED_ROWS, HINTS = 0.935, 1000, 24
_ROWS_PER_CENTER, _ROUNDS, _BLOCK_ROWS, _VISITS_AT_ONCE = 32, 6, 2048, 1 << 25
_LARGEST_CLUSTER = 32  # This is a multiple of the mean size.
# It gives some likely candidates for these queries, in a row for each that is padded with -1.
Hints = Callable[[Tensor], Tensor]


def products(queries: Tensor, rows: Tensor) -> Tensor:
    """Return queries @ rows.T. The native kernel is fastest with the long side on its left."""
    return product(rows, queries.T.contiguous()).T.contiguous()


def cosines_with(rows: Tensor, queries: Tensor, others: Tensor) -> Tensor:
    """Return each query's cosine with its own row of `others`, where -1 gives -inf."""
    return kernels_for(rows.device).pair_products(rows, queries, others)


class Index:
    """Searches the `members` among the unit `rows`, on their device, for each of the `queries`."""

    def __init__(self, rows: Tensor, queries: Tensor, members: Tensor, hints: Hints | None) -> None:
        self._rows, self._queries, self._members, self._hints = rows, queries, members, hints
        self._kernels, self._mutual = kernels_for(rows.device), torch.equal(queries, members)
        # Fresh memory for each block would cost as much as its product.
        self._block = buffer(rows, (_BLOCK_ROWS, rows.shape[1]))
        self._scores = buffer(rows, (_BLOCK_ROWS * _BLOCK_ROWS,))
        self._least_share = EXACT_ROWS**2 / (len(queries) * len(members)) / (1 + self._mutual)
        self.is_exact = len(queries) * len(members) <= EXACT_ROWS**2

    def _products(self, queries: Tensor, columns: Tensor) -> Tensor:
        block = torch.index_select(self._rows, 0, queries, out=self._block[: len(queries)])
        out = self._scores[: len(queries) * columns.shape[1]].view(len(queries), -1)
        return product(block, columns, out)

    def _compare(self, queries: Tensor, members: Tensor, best: Best, mutual: bool) -> None:
        """Offer the members to the queries, and if that is `mutual` also the other way round."""
        for some in members.split(_BLOCK_ROWS):
            columns = self._rows[some].T.contiguous()
            for block in queries.split(_BLOCK_ROWS):
                self._kernels.keep_best(scores := self._products(block, columns), block, some, best)
                if mutual:
                    self._kernels.keep_best(scores.T, some, block, best)

    def _clusters(self, queries: Tensor, centers: Tensor, count: int = 1) -> Tensor:
        """Return the nearest centres of each query."""
        best = Best.empty(centers, len(queries), count)
        places, names = (torch.arange(len(z), device=z.device) for z in (queries, centers))
        columns = centers.T.contiguous()
        for block, own in zip(*(z.split(_BLOCK_ROWS) for z in (queries, places)), strict=True):
            self._kernels.keep_best(self._products(block, columns), own, names, best)
        return best.others.clamp_min_(0)

    def _centers(self) -> Tensor:
        """Run spherical k-means on a sample."""
        count = min(2 * math.isqrt(len(self._members)), len(self._members), _BLOCK_ROWS)
        some = self._members[sampled_rows(len(self._members), _ROWS_PER_CENTER * count)]
        centers, sample = self._rows[some[sampled_rows(len(some), count)]], self._rows[some].cpu()
        for _ in range(_ROUNDS):
            # A centre that no row has chosen stays in its place. A GPU would add in any order.
            sums = (1e-3 * centers.cpu()).index_add_(
                0, self._clusters(some, centers)[:, 0].cpu(), sample
            )
            centers = functional.normalize(sums).to(centers.device)
        return centers

    def _visits(self, centers: Tensor, best: Best) -> int:
        """Return how many clusters each query needs, beside what it has found already."""
        # This is another sample than the one on which the recall is then measured.
        order = np.random.default_rng(1).permutation(len(self._queries))
        some, rows = self._queries[order[:_TUNED_ROWS]], self._rows
        hinted = best.others[some]
        self._compare(some, self._members, best, mutual=False)

        def ranks(queries: Tensor, others: Tensor) -> Tensor:
            own, theirs = (rows[z] @ centers.T for z in (queries, others))
            return (own > own.gather(1, theirs.argmax(1, keepdim=True))).sum(1)

        needed = torch.stack([ranks(some, others) for others in best.others[some].T], 1)
        if self._mutual:
            needed = needed.minimum(torch.stack([ranks(z, some) for z in best.others[some].T], 1))
        is_hinted = (best.others[some, :, None] == hinted[:, None, :HINTS]).any(2)
        visits = 1 + np.quantile((needed * ~is_hinted).cpu().numpy(), _AIM)
        return min(math.ceil(max(visits, self._least_share * len(centers))), len(centers))

    def _take_hints(self, best: Best) -> None:
        for block in self._queries.split(32 * _BLOCK_ROWS) if self._hints else ():
            assert self._hints is not None
            others = self._hints(block)
            scores = cosines_with(self._rows, block, others)
            scores, places = scores.topk(count := min(best.scores.shape[1], others.shape[1]))
            best.scores[block, :count], best.others[block, :count] = (
                scores,
                others.gather(1, places),
            )

    def _by_cluster(self, queries: Tensor, clusters: Tensor, count: int) -> tuple[Tensor, ...]:
        starts = np.arange(len(queries) + 1) * clusters.shape[1]
        entries = np.ones(clusters.numel(), bool), clusters.int().cpu().numpy().ravel(), starts
        lists = sparse.csr_array(entries, (len(queries), count)).tocsc()
        lists.sum_duplicates()
        places = torch.from_numpy(lists.indices).to(queries.device)
        return queries[places].split(np.diff(lists.indptr).tolist())

    def fill(self, best: Best, meter: Meter) -> None:
        """Fill the queries' rows of `best`, which has one for each of all rows."""
        queries, members, done = self._queries, self._members, meter.done
        if self.is_exact:
            for first in range(0, len(members), _BLOCK_ROWS):
                some = members[first : first + _BLOCK_ROWS]
                self._compare(some if self._mutual else queries, some, best, mutual=False)
                if self._mutual and first:
                    self._compare(members[:first], some, best, mutual=True)
                meter.done = done + len(queries) * (first + len(some)) // len(members)
            return
        self._take_hints(best)
        centers = self._centers()
        visits, count = self._visits(centers, best), len(centers)
        largest = max(_LARGEST_CLUSTER * len(members) // count, 4 * best.scores.shape[1])
        lists = self._by_cluster(members, self._clusters(members, centers), count)
        for part in queries.split(max(_VISITS_AT_ONCE // visits, 1)):
            visitors = self._by_cluster(part, self._clusters(part, centers, visits), count)
            for place, (own, some) in enumerate(zip(lists, visitors, strict=True), 1):
                if len(own) and len(some):
                    # Only equal rows make a cluster so large, and any of them will do.
                    self._compare(
                        some, own[:: -(-len(own) // largest)].contiguous(), best, self._mutual
                    )
                meter.done = done + len(part) * place // count
            done += len(part)
        # The nearest clusters of some rows have fewer members than were asked for.
        last = min(best.scores.shape[1], len(members) - 1) - 1
        if len(short := queries[best.scores[queries, last].isinf()]):
            self._compare(short, members, best, mutual=False)
