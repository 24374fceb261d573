"""Classifies the graphs: by the SVM protocol, or by ROC-AUC where they have their own split."""

from gclfast.data.collection import Collection
from gclfast.evaluation.folds import labelled_folds
from gclfast.evaluation.ranking import ranking_scores
from gclfast.evaluation.ridge import kernel_ridge_accuracy
from gclfast.evaluation.svm import MOST_GRAPHS, svm_accuracy
from gclfast.evaluation.task import Result, Score, Task
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.tasks.remedies import CONTROLS, remedies
from gclfast.runtime.typing import Matrix
from gclfast.training.embedder import AnyEmbedder


class Classes(Task[Collection, GraphConfig]):
    heading, controls = "Accuracy", CONTROLS

    def by_default(self, data: Collection) -> bool:
        return data.labels is not None or data.targets is None

    def obstacle(self, data: Collection) -> str | None:
        return "the graphs have no labels" if data.labels is None else None

    def check(self, data: Collection) -> float:
        if data.labels is not None and data.split is None:
            labelled_folds(data.labels, self.config.seed)
        return 0

    def prepare(self, data: Collection, seed: int) -> None:
        assert data.labels is not None
        self._labels, self._split, self._seed = data.labels, data.split, seed
        self._large = (data.labels >= 0).sum() > MOST_GRAPHS

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        if self._split is None:
            scored = embeddings, self._labels, self._seed
            native = self.backend.native
            accuracy = (
                kernel_ridge_accuracy(*scored) if self._large else svm_accuracy(*scored, native)
            )
            return [Score("accuracy", "test accuracy", accuracy)]
        found = ranking_scores(embeddings, self._labels, self._split)
        return [
            # Accuracy says little where one class is rare.
            Score("accuracy", "test accuracy", found["accuracy"], shown=False),
            Score("roc_auc", "test ROC-AUC", found["roc_auc"]),
        ]

    def method(self) -> str:
        if self._split is None:
            return f"{'A kernel ridge classifier' if self._large else 'An SVM'} in 10 folds"
        return "A linear classifier on the given split"

    def remarks(self) -> list[str]:
        if self._split is not None or not self._large:
            return []
        return [f"scored by a kernel ridge classifier, as over {MOST_GRAPHS:,} graphs have labels"]

    def warnings(self, results: list[Result]) -> list[str]:
        return self.unbeaten(results[-1], remedies(self.config))
