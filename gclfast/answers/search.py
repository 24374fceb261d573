"""Ranks all the other rows for a row: by similarity, or as the other end of a new link."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.answers.candidates import Candidates
from gclfast.answers.index import EXACT_ROWS, products
from gclfast.answers.paths import COSINE_WEIGHT, Paths
from gclfast.data.items import Items
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.progress import progress

_BLOCK_VALUES, _CHECKED_ROWS, _WANTED_RECALL = 1 << 24, 500, 0.9
_FEWEST_QUERIES = 50  # A product with fewer rows would wait for the memory.


class Ranked(NamedTuple):
    """Each query has a row, best first. Where it has too few others, the score is -inf."""

    others: Tensor
    scores: Tensor
    # An approximate search found this share of the exact answer, for a sample of the queries.
    # In a bipartite graph, it is the share of the worse side.
    recall: float | None = None


def search_bytes(rows: int, width: int, count: int) -> int:
    """Estimate the memory for the unit rows, any index, and a frame of `count` for each row."""
    index = 600 if rows > EXACT_ROWS else 0
    return rows * (4 * width + index + 80 * min(count, rows))


class Search:
    """Similar nodes are of a node's own side or type, and links go where edges already do."""

    def __init__(
        self,
        embeddings: Tensor,
        items: Items,
        verbose: bool = False,
        mean: Tensor | None = None,
        device: str = "cpu",
    ) -> None:
        """The rows are centred on `mean`, or else on their own. Large products run on `device`."""
        self.device = torch.device(device)
        self._mean = embeddings.mean(0) if mean is None else mean
        self.rows = unit_rows_(embeddings.clone(), self._mean)
        self._items, self._verbose = items, verbose
        self._groups = items.groups()

    @cached_property
    def _paths(self) -> Paths:
        assert self._items.adjacency is not None
        return Paths(self._items.adjacency, self._groups is not None and self._groups.always_cross)

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates(self.rows, self._items, self._groups, self._verbose, self.device)

    def _scores(self, queries: np.ndarray, links: bool) -> Tensor:
        """Return each query's score with every row, or -inf where that is no answer."""
        scores = products(self.rows[queries] * (COSINE_WEIGHT if links else 1), self.rows)
        values, groups = scores.numpy(), self._groups
        if links:
            paths = self._paths.of(queries, new_only=True).tocoo()
            values[paths.row, paths.col] += paths.data
        if groups is not None:
            values[~groups.candidates(groups.codes[queries], links)] = -np.inf
        if not links and (blank := self._items.blank) is not None and blank.any():
            values[:, blank] = values[blank[queries]] = -np.inf
        values[np.arange(len(queries)), queries] = -np.inf
        return scores

    def exact(self, queries: np.ndarray, count: int, links: bool, title: str = "") -> Ranked:
        shape = len(queries), min(count, len(self.rows))
        found = Ranked(self.rows.new_empty(shape, dtype=torch.int64), self.rows.new_empty(shape))
        step = max(_BLOCK_VALUES // len(self.rows), _FEWEST_QUERIES)
        shown = self._verbose and bool(title) and len(queries) > step
        with progress(title, len(queries), self._items.noun, shown=shown) as meter:
            for first in range(0, len(queries), step):
                block = slice(first, first + step)
                best = self._scores(queries[block], links).topk(shape[1])
                found.scores[block], found.others[block] = best
                meter.done += len(best.values)
        return found

    def like(self, examples: np.ndarray, vector: Tensor | None, count: int) -> Ranked:
        """Rank the others by their cosine with a vector, or else with the examples' mean."""
        blank, query = self._items.blank, self.rows[examples].sum(0, keepdim=True)
        if vector is not None:
            query = vector[None] - self._mean
        scores = products(torch.nn.functional.normalize(query), self.rows)
        if self._groups is not None and len(examples):
            scores.numpy()[0, ~np.isin(self._groups.codes, self._groups.codes[examples])] = -np.inf
        if blank is not None:
            scores.numpy()[0, blank | (len(examples) > 0 and blank[examples].all())] = -np.inf
        scores[0, examples] = -torch.inf
        return Ranked(*scores.topk(min(count, len(self.rows)))[::-1])

    def closest_and_random(self, queries: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Return two rows: each query's most similar other `among` these, and a random one."""
        found, random = [], np.random.default_rng(0)
        step = max(_BLOCK_VALUES // len(self.rows), _FEWEST_QUERIES)
        for first in range(0, len(queries), step):
            scores = self._scores(queries[first : first + step], links=False).numpy()
            scores = scores if len(among) == len(self.rows) else scores[:, among]
            draws = random.random(scores.shape, np.float32) * np.isfinite(scores)
            found.append(among[np.stack([scores.argmax(1), draws.argmax(1)])])
        return np.hstack(found)

    def _recall(self, scores: Tensor, side: np.ndarray, links: bool, title: str) -> float:
        """Return the share of the exact answers that `scores` has, for a sample of these rows."""
        some = side[sampled_rows(len(side), _CHECKED_ROWS)]
        truth = self.exact(some, scores.shape[1], links, f"checking {title}").scores
        # Comparing scores, and not rows, takes any of several equal answers as right.
        wanted = truth.isfinite()
        lowest = truth.where(wanted, torch.inf).amin(1, keepdim=True)
        hits = (scores[some] >= lowest - 1e-5).sum()
        return int(hits) / int(wanted.sum()) if wanted.any() else 1.0

    def for_all(self, count: int, links: bool, queries: np.ndarray | None = None) -> Ranked:
        """Answer for many rows, which are all of them by default."""
        total, title = len(self.rows), "links" if links else "similar"
        queries = np.arange(total) if queries is None else queries
        if links and total <= EXACT_ROWS:
            return self.exact(queries, count, links, title)
        find = self._candidates.links if links else self._candidates.nearest
        scores, others = find(min(count, total))
        if not links and self._candidates.is_exact:
            return Ranked(others[queries], scores[queries])
        # Each side has its own index, and a sample of all rows would hardly see a small side.
        sides = np.zeros(len(queries)) if self._groups is None else self._groups.codes[queries]
        recall = min(
            self._recall(scores, queries[sides == side], links, title) for side in np.unique(sides)
        )
        if recall < _WANTED_RECALL:
            warn_caller(
                f"The search for {title} among {total:,} {self._items.noun}s is approximate, and "
                f"found {recall:.0%} of the exact answers in a sample. A search for a single id "
                "is always exact."
            )
        if len(queries) < total:
            others, scores = others[queries], scores[queries]
        return Ranked(others, scores, recall)
