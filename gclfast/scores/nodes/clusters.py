"""Clusters the embeddings by k-means, and compares the clusters with the edges and the labels."""

import warnings

import numpy as np
import torch

from gclfast.answers.communities import louvain, modularity
from gclfast.data.graph import Graph
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.nodes.config import NodeConfig
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import Json, Matrix
from gclfast.scores.nodes.remedies import against_smoothed
from gclfast.scores.task import Comparison, Score, Task, grouped_json, share_error

_MOST_CLUSTERS, _FITTED_ROWS, _STARTS = 256, 10_000, 3


class Clusters(Task[Graph, NodeConfig]):
    heading, controls = "Clusters", ("untrained", "smoothed")

    def by_default(self, data: Graph) -> bool:
        return data.labels is None

    def why_unscorable(self, data: Graph) -> str | None:
        return None if data.adjacency.data.any() else "the graph has no edges"

    def prepare(self, data: Graph, seed: int) -> None:
        self._seed = seed % 2**32
        self._adjacency = data.adjacency
        self._labels = np.full(data.node_count, -1) if data.labels is None else data.labels
        self._communities = louvain(self._adjacency, seed)
        count = len(np.unique(self._labels[self._labels >= 0]))
        self._has_classes = count > 1
        if not self._has_classes:
            # Communities count by their share of the edges, so tiny ones add little.
            volumes = np.bincount(self._communities, np.diff(self._adjacency.indptr))
            shares = volumes[volumes > 0] / volumes.sum()
            count = round(np.exp(-(shares * np.log(shares)).sum()))
        self._count = min(max(count, 2), _MOST_CLUSTERS)

    def _scores(self, clusters: np.ndarray) -> list[Score]:
        from sklearn.metrics import normalized_mutual_info_score

        # Neither measure is a plain share, so these errors are approximate.
        value, edges = modularity(self._adjacency, clusters), self._adjacency.nnz // 2
        scores = [Score("modularity", "modularity", value, error=share_error(value, edges))]
        if self._has_classes:
            known = self._labels >= 0
            value = 100 * float(normalized_mutual_info_score(self._labels[known], clusters[known]))
            error = share_error(value, known.sum())
            scores.append(Score("nmi", "NMI with the labels", value, error=error))
        return scores

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        from sklearn.cluster import KMeans
        from sklearn.exceptions import ConvergenceWarning

        rows = unit_rows_(torch.tensor(embeddings)).numpy()
        means = KMeans(self._count, n_init=_STARTS, random_state=self._seed)
        with warnings.catch_warnings():
            # Equal rows give fewer clusters, which the scores show.
            warnings.simplefilter("ignore", ConvergenceWarning)
            means.fit(rows[sampled_rows(len(rows), _FITTED_ROWS)])
        return self._scores(means.predict(rows))

    def other_methods(self) -> dict[str, list[Score]]:
        return {"louvain": self._scores(self._communities)}

    def method(self) -> str:
        source = "there are classes" if self._has_classes else "Louvain finds main communities"
        return f"K-means with as many clusters as {source} ({self._count})"

    def as_json(self, results: list[Comparison]) -> Json:
        return {"clusters": grouped_json(results) | {"count": self._count}}

    def warnings(self, results: list[Comparison]) -> list[str]:
        # Louvain maximises modularity itself, so losing to it is no fault.
        remedies = {"smoothed": against_smoothed(self.config)}
        subject = f"The embedding's {results[-1].score.title}"
        return self.unbeaten(results[-1], remedies, subject=subject)
