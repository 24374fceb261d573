"""Predicts real-valued labels of the nodes, by ridge regression."""

import math

import numpy as np

from gclfast.data.graph import Graph, Split
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.nodes.config import NodeConfig
from gclfast.runtime.typing import Json, Matrix
from gclfast.scores.nodes.remedies import against_smoothed
from gclfast.scores.ridge import ridge_r2
from gclfast.scores.task import Comparison, Score, Task, grouped_json

_FEWEST_LABELS, _MOST_LABELS = 20, 50_000


def _known_split(data: Graph, known: np.ndarray) -> Split | None:
    """Return the given split without its unlabelled nodes, if both ends are left."""
    given = data.splits[0] if data.splits else data.split
    split = None if given is None else Split(*(part[known[part]] for part in given))
    return split if split and len(split.train) > 1 and len(split.test) > 1 else None


class NodeRegression(Task[Graph, NodeConfig]):
    heading, controls = "Regression", ("untrained", "smoothed")

    def by_default(self, data: Graph) -> bool:
        return data.targets is not None

    def why_unscorable(self, data: Graph) -> str | None:
        if data.targets is None:
            return "the nodes have no labels that are real numbers"
        known = ~np.isnan(data.targets)
        if known.sum() < _FEWEST_LABELS:
            return f"fewer than {_FEWEST_LABELS} nodes have a number as their label"
        split = _known_split(data, known)
        tested = data.targets[known if split is None else split.test]
        return None if np.ptp(tested) else "all tested nodes have the same label"

    def prepare(self, data: Graph, seed: int) -> None:
        assert data.targets is not None
        self._targets, self._seed = data.targets.copy(), seed
        known = ~np.isnan(self._targets)
        self._split = _known_split(data, known)
        if self._split is None:
            spare = np.random.default_rng(seed).permutation(np.flatnonzero(known))[_MOST_LABELS:]
            self._targets[spare] = np.nan
        self._tested = (
            min(known.sum(), _MOST_LABELS) if self._split is None else len(self._split.test)
        )

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        r2 = ridge_r2(embeddings, self._targets, self._seed, None, self._split)
        # This is the standard error of the unexplained variance, if the residuals are normal.
        return [Score("r2", "test R2", r2, error=(100 - r2) * math.sqrt(2 / self._tested))]

    def method(self) -> str:
        place = "in 10 folds" if self._split is None else "on the given split"
        return f"The share of the variance that ridge regression explains, {place}"

    def as_json(self, results: list[Comparison]) -> Json:
        return {"regression": grouped_json(results)}

    def warnings(self, results: list[Comparison]) -> list[str]:
        return self.unbeaten(results[0], {"smoothed": against_smoothed(self.config)})
