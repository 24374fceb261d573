"""Suggests links for a graph's nodes, and for a new node of which some neighbours are known."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gclfast.answers.links.pairs import Pairs
from gclfast.answers.links.terms import FEW_NEIGHBORS, USUAL_WEIGHTS, Terms, Weights
from gclfast.answers.links.tuning import completed, tuned
from gclfast.answers.search import Ranked, Search
from gclfast.data.edges import Edges
from gclfast.data.groups import NodeGroups
from gclfast.data.items import Items
from gclfast.errors import InputError
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.runtime.progress import progress
from gclfast.runtime.typing import Json, SparseMatrix

# It embeds the graph with only these edges, by a model that has seen no others.
Reembed = Callable[[Edges], np.ndarray | None]
# Beyond so many pairs, or queries times edges, only likely candidates get the usual score.
MOST_PAIRS, _MOST_STEPS, FEWEST_PAIRS = 1e10, 2e12, 20
# Among nodes of one kind the usual score is nearly as good, so it takes over at this share of that.
_OF_ONE_KIND = 0.2


def groups_or_one(groups: NodeGroups | None, count: int) -> NodeGroups:
    return groups or NodeGroups(np.zeros(count, np.int8), np.ones((1, 1), bool))


def terms_for(
    pairs: Pairs, groups: NodeGroups, group: int, rows: Tensor | None, device: torch.device
) -> Terms:
    targets = np.flatnonzero(groups.candidates(np.array(group), links=True))
    return Terms(pairs, targets, not groups.linkable[group, group], rows, device)


def is_affordable(adjacency: SparseMatrix, groups: NodeGroups) -> bool:
    sizes = np.bincount(groups.codes, minlength=len(groups.linkable)).astype(np.float64)
    most = (sizes * (groups.linkable @ sizes)).max()
    limit = MOST_PAIRS * (_OF_ONE_KIND if len(sizes) == 1 else 1)
    return most <= limit and sizes.max() * adjacency.nnz / 2 <= _MOST_STEPS


class Suggestions:
    """Each side or type has its own weights, which are chosen when it is first asked about.

    Attributes:
        chosen: For each of those groups, its `weights` and how good they are.
        bases: For each group, the singular vectors that a stored run has found already.
    """

    def __init__(
        self, items: Items, search: Search, seed: int, reembed: Reembed | None, verbose: bool
    ) -> None:
        assert items.edges is not None and items.adjacency is not None
        self._edges, self._search, self._seed = items.edges, search, seed
        self._reembed, self._verbose = reembed, verbose
        self._groups = groups_or_one(items.groups(), len(items.ids))
        self._items, self._is_exact = items, is_affordable(items.adjacency, self._groups)
        self._terms: dict[int, Terms] = {}
        self.chosen: dict[int, Json] = {}
        self.bases: dict[int, Tensor] = {}

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs.of(self._edges, self._items.links_have_direction())

    @cached_property
    def _trial(self) -> tuple[Pairs, Pairs, Tensor | None]:
        """The given embeddings have seen the hidden edges, so their cosine would give them away."""
        visible, hidden = self._pairs.divided(self._seed)
        values = None if self._reembed is None else self._reembed(hidden.absent_from(self._edges))
        return visible, hidden, None if values is None else unit_rows_(torch.from_numpy(values))

    def _without_blanks(self, rows: Tensor | None) -> Tensor | None:
        """Nodes with neither edges nor features all have one vector, which says nothing."""
        if rows is None or (blank := self._items.blank) is None or not blank.any():
            return rows
        return rows * torch.from_numpy(~blank)[:, None]

    def _scorer(self, group: int) -> tuple[Terms, Weights]:
        device = self._search.device
        if group not in self.chosen:
            self.chosen[group] = {"weights": dict(USUAL_WEIGHTS)}
            if self._is_exact and len(self._pairs.values) >= FEWEST_PAIRS:
                with progress("choosing the links' score", shown=self._verbose):
                    visible, hidden, rows = self._trial
                    nodes = np.flatnonzero(self._groups.codes == group)
                    terms = terms_for(
                        visible, self._groups, group, self._without_blanks(rows), device
                    )
                    found = tuned(terms, hidden, nodes, self._seed)
                    self.chosen[group] = completed(found, terms, hidden, nodes, self._seed)
        if group not in self._terms:
            rows = self._without_blanks(self._search.rows)
            self._terms[group] = terms_for(self._pairs, self._groups, group, rows, device)
            if group in self.bases:
                vars(self._terms[group])["basis"] = self.bases[group].to(device)
        return self._terms[group], self.chosen[group]["weights"]

    def used_bases(self) -> dict[int, Tensor]:
        return {k: terms.basis.cpu() for k, terms in self._terms.items() if "basis" in vars(terms)}

    def for_nodes(self, nodes: np.ndarray, count: int) -> tuple[Ranked, Json]:
        """Return the best links of these nodes, and what is known of their quality."""
        found, quality = self._for_any_nodes(nodes, count)
        if self._items.blank is not None:
            found.scores.numpy()[self._items.blank[nodes]] = -np.inf
        return found, quality

    def _for_any_nodes(self, nodes: np.ndarray, count: int) -> tuple[Ranked, Json]:
        if not self._is_exact:
            search = self._search
            found = (
                search.exact(nodes, count, True)
                if len(nodes) == 1
                else search.for_all(count, True, nodes)
            )
            return found, {}
        shape = len(nodes), min(count, len(self._groups.codes))
        found = Ranked(torch.zeros(shape, dtype=torch.int64), torch.full(shape, -torch.inf))
        codes = self._groups.codes[nodes]
        groups = [k for k in np.unique(codes).tolist() if self._groups.linkable[k].any()]
        for group in groups:
            terms, weights = self._scorer(group)
            rows, shown = np.flatnonzero(codes == group), self._verbose and len(nodes) > 1
            with progress("links", len(rows), "node", shown=shown) as meter:
                for queries in terms.in_blocks(nodes[rows]):
                    scores, places = terms.best(queries, weights, count)
                    block, rows = (rows[: len(scores)], slice(scores.shape[1])), rows[len(scores) :]
                    found.scores[block] = scores
                    found.others[block] = torch.from_numpy(terms.targets)[places]
                    meter.done += len(scores)
        return found, self._quality(groups)

    def _quality(self, groups: list[int]) -> Json:
        """Of several types, the one with the most tested nodes is named, and stands for all."""
        group = max(groups, key=lambda k: self.chosen[k].get("tested_nodes", 0), default=None)
        best = {} if group is None else self.chosen[group]
        if (names := self._items.type_names) and group is not None:
            by_type = {names[k]: self.chosen[k] for k in groups}
            best = best | {"type": names[group], "by_type": by_type}
        return best | {"hidden": "latest" if self._pairs.last is not None else "random"}

    def for_new_node(self, neighbors: np.ndarray, count: int) -> Ranked:
        """The node is taken to be of the largest group that links to all these neighbours."""
        groups = self._groups
        fits = groups.linkable[:, groups.codes[neighbors]].all(1)
        if not fits.any():
            raise InputError(
                "No one kind of node links to all of these. Name nodes of one side or type."
            )
        sizes = np.bincount(groups.codes, minlength=len(groups.linkable))
        terms, weights = self._scorer(group := int((sizes * fits).argmax()))
        if len(neighbors) <= 2 * FEW_NEIGHBORS:
            weights = self.chosen[group].get("new_node_weights", weights)
        scores, places = terms.best(terms.of_new_node(neighbors), weights, count)
        return Ranked(torch.from_numpy(terms.targets)[places], scores)
