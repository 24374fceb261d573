"""Classifies the graphs: by the SVM protocol, or by a linear model on their own split."""

import numpy as np

from gclfast.data.collection import Collection
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.runtime.typing import Matrix
from gclfast.scores.folds import FOLDS, labelled_folds
from gclfast.scores.ridge import kernel_ridge_accuracy
from gclfast.scores.task import Comparison, Score, Task, share_error
from gclfast.scores.whole_graphs.held_out import (
    known_split,
    split_remarks,
    tested_count,
    why_none_held_out,
)
from gclfast.scores.whole_graphs.ranking import has_rare_class, split_scores
from gclfast.scores.whole_graphs.remedies import CONTROLS, remedies
from gclfast.scores.whole_graphs.svm import MOST_GRAPHS, svm_accuracy


class GraphClasses(Task[Collection, GraphConfig]):
    heading, controls = "Accuracy", CONTROLS

    def by_default(self, data: Collection) -> bool:
        return data.labels is not None or data.targets is None

    def why_unscorable(self, data: Collection) -> str | None:
        if data.labels is None:
            return "the graphs have no labels"
        known = data.labels >= 0
        sizes = np.unique(data.labels[known], return_counts=True)[1]
        if data.split is None and (sizes >= FOLDS).sum() < 2:
            return f"{FOLDS} folds need two classes of at least {FOLDS} labelled graphs each"
        return why_none_held_out(data, data.labels, known)

    def check(self, data: Collection) -> float:
        if data.labels is not None and data.split is None:
            labelled_folds(data.labels, self.config.seed)
        return 0

    def prepare(self, data: Collection, seed: int) -> None:
        assert data.labels is not None
        known = data.labels >= 0
        self._labels, self._groups, self._seed = data.labels, data.fold_groups, seed
        self._split, self._tested = known_split(data, known), tested_count(data, known)
        self._remarks = split_remarks(data, known)
        self._large = known.sum() > MOST_GRAPHS

    def _accuracy(self, value: float, shown: bool = True) -> Score:
        error = share_error(value, self._tested)
        return Score("accuracy", "test accuracy", value, shown=shown, error=error)

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        labels, split, groups = self._labels, self._split, self._groups
        if split is None and self._large:
            return [self._accuracy(kernel_ridge_accuracy(embeddings, labels, self._seed, groups))]
        if split is None:
            native = self.backend.native
            return [self._accuracy(svm_accuracy(embeddings, labels, self._seed, native, groups))]
        found = split_scores(embeddings, labels, split, groups)
        if "roc_auc" not in found:
            return [self._accuracy(found["accuracy"])]
        # The rarer class limits how well the area is known.
        rarer = np.unique(labels[split.test], return_counts=True)[1].min()
        area = found["roc_auc"]
        return [
            self._accuracy(found["accuracy"], shown=not has_rare_class(labels[split.train])),
            Score("roc_auc", "test ROC-AUC", area, error=share_error(area, rarer)),
        ]

    def method(self) -> str:
        if self._split is None:
            return f"{'A kernel ridge classifier' if self._large else 'An SVM'} in 10 folds"
        return "A linear classifier on the given split"

    def remarks(self) -> list[str]:
        if self._split is not None or not self._large:
            return self._remarks
        return [f"scored by a kernel ridge classifier, as over {MOST_GRAPHS:,} graphs have labels"]

    def warnings(self, results: list[Comparison]) -> list[str]:
        main = next(result for result in results if result.score.shown)
        return self.unbeaten(main, remedies(self.config))
