"""Predicts edges that were hidden before anything saw the graph."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse

from gclfast.answers.paths import COSINE_WEIGHT, Paths, adamic_adar
from gclfast.data.graph import Graph
from gclfast.data.groups import NodeGroups
from gclfast.errors import option
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.nodes.config import NodeConfig
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.runtime.typing import Json, Matrix, SparseMatrix
from gclfast.scores.nodes.remedies import against_smoothed
from gclfast.scores.task import Comparison, Score, Task, grouped_json, share_error

_HIDDEN_SHARE, _FEWEST_EDGES, _SUGGESTIONS = 0.1, 10, 10
# Each end of a hidden edge is ranked against all nodes, so only so many are.
_MOST_ENDS, _BLOCK_VALUES = 4096, 1 << 24


def hide_edges(adjacency: SparseMatrix, seed: int) -> tuple[SparseMatrix, np.ndarray]:
    """Return the adjacency without a tenth of its edges, and those in shape (2, hidden)."""
    upper = sparse.triu(adjacency, format="coo")
    order = np.random.default_rng(seed).permutation(upper.nnz)
    hidden, kept = np.split(order, [round(_HIDDEN_SHARE * upper.nnz)])
    rest = sparse.csr_array((upper.data[kept], (upper.row[kept], upper.col[kept])), upper.shape)
    return (rest + rest.T).sorted_indices(), np.stack([upper.row[hidden], upper.col[hidden]])


def _rank(scores: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count each row's scores above the wanted one, and equal to it. NaN is neither."""
    return np.count_nonzero(scores > wanted, axis=1), np.count_nonzero(scores == wanted, axis=1)


def _of_suggestions(scores: list[Score]) -> Score:
    return Score("suggested_recall_at_10", "suggestions' recall", scores[-1].value)


class Links(Task[Graph, NodeConfig]):
    heading, controls, hides_data = "Links", ("untrained", "smoothed"), True

    def by_default(self, data: Graph) -> bool:
        return data.labels is None

    def why_unscorable(self, data: Graph) -> str | None:
        if data.edge_count < _FEWEST_EDGES:
            return f"the graph has fewer than {_FEWEST_EDGES} edges"
        if np.diff(data.adjacency.indptr).min() == data.node_count - 1:
            return "all pairs of nodes are linked"
        return None

    def prepare(self, data: Graph, seed: int) -> None:
        self._whole = data.adjacency
        self._groups = NodeGroups.of(data.types, data.sides, data.adjacency)
        self._bipartite = self._groups is not None and self._groups.always_cross
        self._visible, hidden = hide_edges(data.adjacency, seed)
        self._hidden, self._hidden_count = hidden, hidden.shape[1]
        some = hidden[:, : _MOST_ENDS // 2]
        self._ends = np.hstack([some, some[::-1]])

    def visible(self, data: Graph) -> Graph:
        return data.without_edges(self._hidden)

    def _scores(self, rows_of: Callable[[np.ndarray], np.ndarray]) -> list[Score]:
        """Rank each hidden edge among its node's others. Ties count as if broken at random."""
        nodes, found, beaten = self._whole.shape[0], [], []
        step = max(_BLOCK_VALUES // nodes, 1)
        for first in range(0, self._ends.shape[1], step):
            sources, targets = self._ends[:, first : first + step]
            scores, rows = rows_of(sources), np.arange(len(sources))
            wanted = scores[rows, targets, None]
            scores[rows, sources] = scores[self._visible[sources].nonzero()] = np.nan
            if self._groups is not None:
                scores[~self._groups.candidates(self._groups.codes[sources], True)] = np.nan
            above, equal = _rank(scores, wanted)
            found.append(np.clip((_SUGGESTIONS - above) / equal, 0, 1))
            scores[self._whole[sources].nonzero()] = np.nan
            above, equal = _rank(scores, wanted)
            others = np.count_nonzero(scores == scores, axis=1)
            beaten.append(1 - (above + equal / 2)[others > 0] / others[others > 0])
        shares = np.concatenate(beaten)
        area = 100 * float(shares.mean()) if len(shares) else 50.0
        # The two ends of a hidden edge count as one observation.
        error = share_error(area, len(shares) // 2)
        return [
            Score("auc", "link AUC", area, error=error),
            Score("recall_at_10", "link recall at 10", 100 * float(np.concatenate(found).mean())),
        ]

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        rows, paths = unit_rows_(torch.tensor(embeddings)), Paths(self._visible, self._bipartite)

        def cosines(sources: np.ndarray) -> np.ndarray:
            return (rows[sources] @ rows.T).numpy()

        def suggestions(sources: np.ndarray) -> np.ndarray:
            return COSINE_WEIGHT * cosines(sources) + paths.of(sources).toarray()

        return [*self._scores(cosines), _of_suggestions(self._scores(suggestions))]

    def other_methods(self) -> dict[str, list[Score]]:
        paths = Paths(self._visible, self._bipartite, adamic_adar, np.float64)
        scores = self._scores(lambda sources: paths.of(sources).toarray())
        return {"adamic_adar": [*scores, _of_suggestions(scores)]}

    def method(self) -> str:
        return (
            f"A second model, trained without {self._hidden_count:,} of the edges, ranks each "
            "node's missing links by cosine similarity (and for the suggestions, common neighbours)"
        )

    def as_json(self, results: list[Comparison]) -> Json:
        return {"links": grouped_json(results) | {"hidden_edges": self._hidden_count}}

    def warnings(self, results: list[Comparison]) -> list[str]:
        remedies = {
            "untrained": f"Try other {option('epochs')}.",
            "smoothed": against_smoothed(self.config),
            "adamic_adar": f"Features may hide the links; try without {option('features')}.",
        }
        return self.unbeaten(results[0], remedies, subject="The embedding's link AUC")
