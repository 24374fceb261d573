"""Predicts edges that were hidden before anything saw the graph."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.answers.links.pairs import Pairs
from gclfast.answers.links.suggestions import FEWEST_PAIRS, groups_or_one, is_affordable, terms_for
from gclfast.answers.links.terms import USUAL_WEIGHTS, Terms, Weights
from gclfast.answers.links.tuning import Tuning, completed, tuned
from gclfast.answers.paths import adamic_adar
from gclfast.data.graph import Graph
from gclfast.data.groups import NodeGroups
from gclfast.data.items import Items
from gclfast.errors import option
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.ops.batched import SparseMap
from gclfast.ops.buffers import BufferPool, buffer
from gclfast.ops.linear import product
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import Json, Matrix
from gclfast.scores.nodes.remedies import against_smoothed
from gclfast.scores.task import Comparison, Score, Task, grouped_json, share_error

_FEWEST_EDGES, _SUGGESTIONS = 10, 10
_GAINS = np.cumsum([0, *(1 / np.log2(np.arange(_SUGGESTIONS) + 2))])
# Each end of a hidden edge is ranked against all nodes, so only so many are.
_MOST_ENDS, _BLOCK_VALUES = 4096, 1 << 23
# It returns a column of scores for each of these nodes, with a row for each candidate.
_ScoresOf = Callable[[np.ndarray], Tensor]


def _count(compare: Callable[..., Tensor], scores: Tensor, other: Tensor) -> np.ndarray:
    """Count in each column where a comparison holds. torch sums floats faster than booleans."""
    return compare(scores, other, out=torch.empty_like(scores)).sum(0).long().numpy()


class Links(Task[Graph, NodeConfig]):
    heading, controls, hides_data = "Links", ("untrained", "smoothed"), True
    _terms: Terms

    def by_default(self, data: Graph) -> bool:
        return data.labels is None

    def why_unscorable(self, data: Graph) -> str | None:
        if data.edge_count < _FEWEST_EDGES:
            return f"the graph has fewer than {_FEWEST_EDGES} edges"
        if np.diff(data.adjacency.indptr).min() == data.node_count - 1:
            return "all pairs of nodes are linked"
        return None

    def prepare(self, data: Graph, seed: int) -> None:
        self._whole, self._seed = data.adjacency, seed
        self._groups = groups_or_one(
            NodeGroups.of(data.types, data.sides, data.adjacency), data.node_count
        )
        self._pairs, self._hidden = Pairs.of(data.edges, directed=False).divided(seed)
        self._visible, self._unseen = (
            pairs.matrix(np.ones(len(pairs.values))) for pairs in (self._pairs, self._hidden)
        )
        some = self._hidden.ends[:, sampled_rows(len(self._hidden.values), _MOST_ENDS // 2)]
        self._ends = np.hstack([some, some[::-1]])
        self._tuning: Tuning | None = None
        self._chosen: dict[int, Json] = {}
        self._serves_answer = "links" in self.scoring.answers and seed == self.config.seed
        if self._serves_answer:
            # The answer would then hide the same pairs, and choose the same weights again.
            items = Items.of(data)
            alike = not (items.links_have_direction() or np.any(items.blank))
            self._serves_answer = alike and len(self._pairs.values) >= FEWEST_PAIRS
        # The suggestions are scored for the group from which most edges are listed.
        self._group = int(np.bincount(self._groups.codes[self._hidden.ends[0]]).argmax())

    def visible(self, data: Graph) -> Graph:
        return data.without_edges(self._hidden.ends)

    def _ranks(
        self, scores_of: _ScoresOf, ends: np.ndarray, nodes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rank each hidden edge among its node's others. Ties count as if broken at random.

        Return its chance to be in the top ten, its discounted gain, and the share that it beats.
        The scores may be of only some `nodes`, in ascending order.
        """
        found, gains, beaten = [], [], []
        nodes = np.arange(self._whole.shape[0]) if nodes is None else nodes
        codes = self._groups.codes
        step = int(np.clip(_BLOCK_VALUES // len(nodes), 16, 256)) // 16 * 16
        for first in range(0, ends.shape[1], step):
            sources, targets = ends[:, first : first + step]
            scores, columns = scores_of(sources), np.arange(len(sources))
            wanted = scores[np.searchsorted(nodes, targets), columns]
            own = np.isin(sources, nodes)
            scores[np.searchsorted(nodes, sources[own]), columns[own]] = torch.nan
            scores.T[self._visible[sources][:, nodes].nonzero()] = torch.nan
            if len(self._groups.linkable) > 1:
                barred = ~self._groups.linkable[codes[sources]].T[codes[nodes]]
                scores.masked_fill_(torch.from_numpy(barred), torch.nan)
            above, equal = (_count(compare, scores, wanted) for compare in (torch.gt, torch.eq))
            first_rank, last_rank = np.clip([above, above + equal.clip(1)], 0, _SUGGESTIONS)
            found.append((last_rank - first_rank) / equal.clip(1))
            gains.append((_GAINS[last_rank] - _GAINS[first_rank]) / equal.clip(1))
            # The share leaves out all of a node's hidden edges, which are few enough to take off.
            owners, linked = self._unseen[sources][:, nodes].nonzero()
            values, bounds = scores[linked, owners], wanted[owners]
            higher, level, hidden = (
                np.bincount(owners[holds.numpy()], minlength=len(sources))
                for holds in (values > bounds, values == bounds, values == values)
            )
            others = _count(torch.eq, scores, scores) - hidden
            lost = above - higher + (equal - level) / 2
            beaten.append(1 - lost[others > 0] / others[others > 0])
        return np.concatenate(found), np.concatenate(gains), np.concatenate(beaten)

    def _scores(
        self, scores_of: _ScoresOf, of_suggestions: np.ndarray | None = None
    ) -> list[Score]:
        found, gains, shares = self._ranks(scores_of, self._ends)
        if of_suggestions is None:
            of_suggestions = self._ranks(scores_of, self._tested)[0]
        area = 100 * float(shares.mean()) if len(shares) else 50.0
        # The two ends of a hidden edge count as one observation.
        error = share_error(area, len(shares) // 2)
        return [
            Score("auc", "link AUC", area, error=error),
            Score("recall_at_10", "link recall at 10", 100 * float(found.mean())),
            Score("ndcg_at_10", "link NDCG at 10", 100 * float(gains.mean()), shown=False),
            Score(
                "suggested_recall_at_10", "suggestions' recall", 100 * float(of_suggestions.mean())
            ),
        ]

    def _tune(self, terms: Terms, model: AnyEmbedder | None) -> Weights:
        """The first input chooses the weights for all. The nodes that did not help are tested."""
        if self._tuning is None:
            nodes = np.flatnonzero(self._groups.codes == self._group)
            self._tuning = Tuning(USUAL_WEIGHTS, {}, nodes)
            if is_affordable(self._whole, self._groups):
                self._tuning = tuned(terms, self._hidden, nodes, self._seed)
                if (
                    self._serves_answer
                    and isinstance(model, NodeEmbedder)
                    and not model.parts.given
                ):
                    found = completed(self._tuning, terms, self._hidden, nodes, self._seed)
                    self._chosen[self._group] = found
            ends = np.hstack([self._hidden.ends, self._hidden.ends[::-1]])
            ends = ends[:, np.isin(ends[0], self._tuning.tested) & np.isin(ends[1], terms.targets)]
            if ends.size == 0:  # No hidden edge is one of those that the suggestions look for.
                ends = self._ends[:, np.isin(self._ends[1], terms.targets)]
            self._tested = ends[:, sampled_rows(ends.shape[1], _MOST_ENDS // 2)]
        return self._tuning.weights

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        rows = unit_rows_(torch.tensor(embeddings))
        if self._tuning is None:
            device = self.backend.device if self.backend.native else rows.device
            terms = terms_for(self._pairs, self._groups, self._group, rows, device)
        else:
            terms = self._terms.with_rows(rows)
        weights = self._tune(terms, model)

        def suggestions(sources: np.ndarray) -> Tensor:
            return terms.scores(terms.of_nodes(sources), weights).cpu()

        with BufferPool().active():
            found = self._ranks(suggestions, self._tested, terms.targets)[0]
            scores = self._scores(lambda some: product(rows, rows[some].T.contiguous()), found)
        self._terms = terms.with_rows(None)
        return scores

    def other_methods(self) -> dict[str, list[Score]]:
        visible, degrees = self._visible, np.diff(self._visible.indptr)
        weighted = sparse.csr_array(visible * adamic_adar(degrees), dtype=np.float32)
        step = SparseMap(weighted, torch.device("cpu"))
        popularity = torch.from_numpy(degrees).float()[:, None]

        def paths(sources: np.ndarray) -> Tensor:
            neighbors = buffer(popularity, (len(degrees), len(sources))).zero_()
            neighbors.T[visible[sources].nonzero()] = 1
            return step(step(neighbors) if self._groups.always_cross else neighbors)

        with BufferPool().active():
            return {
                "adamic_adar": self._scores(paths),
                "popularity": self._scores(lambda some: popularity.repeat(1, len(some))),
            }

    def for_answers(self) -> Json:
        return {"link_weights": self._chosen}

    def method(self) -> str:
        return (
            f"A second model, trained without {len(self._hidden.values):,} of the edges, ranks "
            "each node's missing links by cosine similarity, and by the score of the suggestions"
        )

    def as_json(self, results: list[Comparison]) -> Json:
        return {"links": grouped_json(results) | {"hidden_edges": len(self._hidden.values)}}

    def warnings(self, results: list[Comparison]) -> list[str]:
        remedies = {
            "untrained": f"Try other {option('epochs')}.",
            "smoothed": against_smoothed(self.config),
            "adamic_adar": f"Features may hide the links; try without {option('features')}.",
        }
        return self.unbeaten(results[0], remedies, subject="The embedding's link AUC")
