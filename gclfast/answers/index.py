"""Finds each row's nearest rows approximately, in a faiss index, and then scores them exactly."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gclfast.ops.linear import product
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.progress import Meter

# Up to this many rows need no lists.
_FLAT_ROWS, _TRAINING_ROWS_PER_LIST, _ADDED_ROWS = 20_000, 40, 65_536
# The lists to visit rise until a sample finds this share of its nearest rows.
_PROBES, _TUNED_ROWS, _AIM = (
    (8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 96, 128, 192, 256, 384),
    1000,
    0.92,
)
# The codes rank only roughly, so spare candidates are scored. Their number grows by these factors
# if the most lists are not enough.
_SPARE_CANDIDATES, _SPARE_FACTORS = 30, (2, 4, 8)
_CANDIDATES_AT_ONCE = 1 << 20


def products(queries: Tensor, rows: Tensor) -> Tensor:
    """Return queries @ rows.T. The native kernel is fastest with the long side on its left."""
    return product(rows, queries.T.contiguous()).T.contiguous()


def cosines_with(rows: Tensor, queries: Tensor, others: Tensor) -> Tensor:
    """Return each query's cosine with its own row of `others`, where -1 gives -inf."""
    import faiss

    # This reads each row in its place, which takes half the time of gathering them in torch.
    result = rows.new_empty(others.shape)
    arrays = [z.contiguous().numpy() for z in (result, rows[queries], rows, others.clamp_min(0))]
    by_index = vars(faiss)["fvec_inner_products_by_idx"]  # Its type stubs lack this one.
    by_index(*map(faiss.swig_ptr, arrays), rows.shape[1], *others.shape)
    return result.masked_fill_(others < 0, -torch.inf)


def _built(rows: Tensor, members: Tensor) -> Any:
    """Return inverted lists of the members, with 4 bits for each two channels."""
    import faiss

    faiss.omp_set_num_threads(torch.get_num_threads())
    width, lists, pairs = rows.shape[1], 2 * math.isqrt(len(members)), -(-rows.shape[1] // 2)
    # The rotation spreads the variance evenly over the codes.
    kind = "Flat" if len(members) <= _FLAT_ROWS else f"RR{2 * pairs},IVF{lists},PQ{pairs}x4fsr"
    index = faiss.index_factory(width, kind, faiss.METRIC_INNER_PRODUCT)
    if not index.is_trained:
        faiss.extract_index_ivf(index).cp.spherical = True
        some = sampled_rows(len(members), _TRAINING_ROWS_PER_LIST * lists)
        index.train(rows[members[some]].numpy())
    for block in members.split(_ADDED_ROWS):
        index.add(rows[block].numpy())
    return index


class Index:
    """It holds the `members` among the unit `rows`.

    `hints` gives further candidates for some queries, in a row for each that is padded with -1.
    """

    def __init__(
        self, rows: Tensor, members: Tensor, hints: Callable[[Tensor], Tensor] | None
    ) -> None:
        self._hints, self._spare = hints, _SPARE_CANDIDATES
        self._rows, self._members, self._index = rows, members, _built(rows, members)

    def _found(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        places = self._index.search(self._rows[queries].numpy(), count + self._spare)[1]
        others = self._members[places]
        others[torch.from_numpy(places < 0) | (others == queries[:, None])] = -1
        if self._hints is not None:
            others = torch.cat([others, self._hints(queries)], 1).sort(1).values
            others[:, 1:][others[:, 1:] == others[:, :-1]] = -1
        scores, order = cosines_with(self._rows, queries, others).topk(count)
        return scores, others.gather(1, order)

    def _tune(self, queries: Tensor, count: int) -> None:
        import faiss

        if (lists := faiss.try_extract_index_ivf(self._index)) is None:
            return
        # This is another sample than the one on which the recall is then measured.
        some = queries[np.random.default_rng(1).permutation(len(queries))[:_TUNED_ROWS]]
        best = self._rows.new_empty(len(some), 0)
        for block in self._members.split(_FLAT_ROWS):
            scores = products(self._rows[some], self._rows[block])
            scores.masked_fill_(some[:, None] == block, -torch.inf)
            best = torch.cat([best, scores], 1)
            best = best.topk(min(count, best.shape[1])).values

        def reaches_aim() -> bool:
            found = self._found(some, count)[0][:, : best.shape[1]]
            return bool((found >= best[:, -1:] - 1e-5).float().mean() >= _AIM)

        spare = self._spare = max(_SPARE_CANDIDATES, count)
        # With more probes than lists, faiss returns wrong rows.
        for lists.nprobe in sorted({min(probes, lists.nlist) for probes in _PROBES}):
            if reaches_aim():
                return
        for factor in _SPARE_FACTORS:
            self._spare = factor * spare
            if reaches_aim():
                return

    def nearest(self, queries: Tensor, count: int, meter: Meter) -> tuple[Tensor, Tensor]:
        """Return the cosines and the rows of each query's nearest members, other than itself."""
        self._tune(queries, count)
        scores, others = (
            self._rows.new_empty(len(queries), count),
            queries.new_empty(len(queries), count),
        )
        step = max(_CANDIDATES_AT_ONCE // (count + self._spare), 1)
        for first in range(0, len(queries), step):
            block = slice(first, first + step)
            scores[block], others[block] = self._found(queries[block], count)
            meter.done += len(queries[block])
        return scores, others
