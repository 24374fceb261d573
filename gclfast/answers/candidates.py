"""Answers for all rows at once: the nearest rows, and links from a few likely candidates."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gclfast.answers.index import HINTS, Index, cosines_with
from gclfast.answers.paths import COSINE_WEIGHT, Paths, by_degree
from gclfast.data.groups import NodeGroups
from gclfast.data.items import Items
from gclfast.ops.arguments import Best
from gclfast.runtime.progress import progress
from gclfast.runtime.typing import SparseMatrix

# Paths through a larger hub are left out. They are very many, and each weighs very little.
_LARGEST_HUB = {"two steps": 5000, "three steps": 300}
_SPARE_BY_PATHS, _BLOCK_PATHS, _BLOCK_ROWS = 40, 1 << 22, 8192


def _blocks(counts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows in blocks of similar counts, which little padding then makes dense."""
    order, end = np.argsort(counts, kind="stable"), len(counts)
    while end:
        size = int(np.clip(_BLOCK_PATHS / (counts[order[end - 1]] + 1), 1, _BLOCK_ROWS))
        yield order[max(end - size, 0) : end]
        end = max(end - size, 0)


def _largest(matrix: SparseMatrix, count: int) -> tuple[Tensor, Tensor]:
    """Return the values and the columns of each row's largest entries, padded with column -1."""
    lengths = np.diff(matrix.indptr)
    filled = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    values, columns = np.zeros(filled.shape, np.float32), np.full(filled.shape, -1)
    values[filled], columns[filled] = matrix.data, matrix.indices
    best, places = torch.from_numpy(values).topk(min(count, filled.shape[1]), sorted=False)
    return best, torch.from_numpy(columns).gather(1, places)


class Candidates:
    def __init__(
        self,
        rows: Tensor,
        items: Items,
        groups: NodeGroups | None,
        verbose: bool,
        device: torch.device,
    ) -> None:
        self._rows, self._items, self._verbose = rows, items, verbose
        self._groups = groups or NodeGroups(np.zeros(len(rows), np.int8), np.ones((1, 1), bool))
        self._device, self.is_exact = device, True  # This holds for all searches so far.
        self._found: dict[tuple[int, bool], tuple[Tensor, Tensor]] = {}

    def _neighbors(self, queries: Tensor) -> Tensor:
        """Return some neighbours of each node. They are often like it in ways that no list is."""
        adjacency, nodes = self._items.adjacency, queries.cpu().numpy()
        assert adjacency is not None
        places = adjacency.indptr[nodes, None] + np.arange(HINTS)
        inside, found = places < adjacency.indptr[nodes + 1, None], np.full(places.shape, -1)
        found[inside] = adjacency.indices[places[inside]]
        return torch.from_numpy(found).to(queries.device)

    def nearest(self, count: int, across: bool = False) -> tuple[Tensor, Tensor]:
        """Return the cosines and the rows of each row's nearest: in its group, or `across`."""
        if (count, across) not in self._found:
            rows, items = self._rows.to(self._device), self._items
            groups = self._groups
            hints = (
                self._neighbors
                if items.adjacency is not None and len(groups.linkable) == 1
                else None
            )
            best = Best.empty(rows, len(rows), count, distinct=True)
            with progress("searching", len(rows), items.noun, shown=self._verbose) as meter:
                for group in np.unique(groups.codes):
                    masks = groups.codes == group, groups.candidates(group, across)
                    if items.blank is not None and not across:
                        masks = masks[0] & ~items.blank, masks[1] & ~items.blank
                    queries, members = (
                        torch.from_numpy(np.flatnonzero(z)).to(rows.device) for z in masks
                    )
                    if len(members) and len(queries):
                        (index := Index(rows, queries, members, hints)).fill(best, meter)
                        self.is_exact &= index.is_exact
            self._found[count, across] = best.scores.cpu(), best.others.cpu()
        return self._found[count, across]

    def links(self, count: int) -> tuple[Tensor, Tensor]:
        """Score the nodes that the most paths lead to, and the most similar ones."""
        rows, adjacency, groups = self._rows, self._items.adjacency, self._groups
        bipartite, several = groups.always_cross, len(groups.linkable) > 1
        assert adjacency is not None
        hub = _LARGEST_HUB["three steps" if bipartite else "two steps"]
        paths = Paths(adjacency, bipartite, lambda degrees: by_degree(degrees) * (degrees <= hub))
        near_cosines, near = self.nearest(count, several)
        scores, others = torch.empty_like(near_cosines), torch.empty_like(near)
        with progress("links", len(rows), "node", shown=self._verbose) as meter:
            for block in _blocks(np.minimum(paths.counts(), len(rows))):
                queries, reached = torch.from_numpy(block), paths.of(block, new_only=True)
                if several:
                    sources = groups.codes[block].repeat(np.diff(reached.indptr))
                    reached.data[~groups.linkable[sources, groups.codes[reached.indices]]] = -np.inf
                values, chosen = _largest(reached, count + _SPARE_BY_PATHS)
                chosen[chosen == queries[:, None]] = -1
                values += COSINE_WEIGHT * cosines_with(rows, queries, chosen)
                close = near[queries]
                places = np.arange(len(block)).repeat(count), close.numpy().clip(0).ravel()
                extra = torch.from_numpy(reached[places]).view(close.shape)
                extra += COSINE_WEIGHT * near_cosines[queries]
                extra[(close[:, :, None] == chosen[:, None]).any(2)] = -torch.inf
                scores[queries], order = torch.cat([values, extra], 1).topk(count)
                others[queries] = torch.cat([chosen, close], 1).gather(1, order)
                meter.done += len(block)
        return scores, others
