"""Predicts real-valued labels of the graphs, by ridge regression."""

import numpy as np

from gclfast.data.collection import Collection
from gclfast.evaluation.folds import FOLDS
from gclfast.evaluation.ridge import ridge_r2
from gclfast.evaluation.task import Result, Score, Task, grouped_json
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.tasks.remedies import CONTROLS, remedies
from gclfast.runtime.typing import Json, Matrix
from gclfast.training.embedder import AnyEmbedder


class Regression(Task[Collection, GraphConfig]):
    heading, controls = "Regression", CONTROLS

    def by_default(self, data: Collection) -> bool:
        return data.labels is None and data.targets is not None

    def obstacle(self, data: Collection) -> str | None:
        if data.targets is None:
            return "the graphs have no labels that are real numbers"
        known = data.targets[~np.isnan(data.targets)]
        if len(known) < FOLDS:
            return f"{FOLDS} folds need {FOLDS} labelled graphs, and there are {len(known)}"
        return None if np.ptp(known) else "all the graphs have the same label"

    def prepare(self, data: Collection, seed: int) -> None:
        assert data.targets is not None
        self._targets, self._seed = data.targets, seed

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        return [Score("r2", "test R2", ridge_r2(embeddings, self._targets, self._seed))]

    def method(self) -> str:
        return "The share of the variance that ridge regression explains, in 10 folds"

    def as_json(self, results: list[Result]) -> Json:
        return {"regression": grouped_json(results)}

    def warnings(self, results: list[Result]) -> list[str]:
        return self.unbeaten(results[0], remedies(self.config))
