"""Predicts real-valued labels of the graphs, by ridge regression."""

import math

import numpy as np

from gclfast.data.collection import Collection
from gclfast.evaluation.ridge import ridge_r2
from gclfast.evaluation.task import Result, Score, Task, grouped_json
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.tasks.held_out import holding_obstacle, known_split, split_remarks, tested_count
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
        known = ~np.isnan(data.targets)
        if cause := holding_obstacle(data, data.targets, known):
            return cause
        if (split := known_split(data, known)) is None:
            return None if np.ptp(data.targets[known]) else "all the graphs have the same label"
        return None if np.ptp(data.targets[split.test]) else "all test graphs have the same label"

    def prepare(self, data: Collection, seed: int) -> None:
        assert data.targets is not None
        self._targets, self._groups, self._seed = data.targets, data.fold_groups, seed
        known = ~np.isnan(data.targets)
        self._split, self._tested = known_split(data, known), tested_count(data, known)
        self._remarks = split_remarks(data, known)

    def remarks(self) -> list[str]:
        return self._remarks

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        r2 = ridge_r2(embeddings, self._targets, self._seed, self._groups, self._split)
        # This is the standard error of the unexplained variance, if the residuals are normal.
        return [Score("r2", "test R2", r2, error=(100 - r2) * math.sqrt(2 / self._tested))]

    def method(self) -> str:
        place = "in 10 folds" if self._split is None else "on the given split"
        return f"The share of the variance that ridge regression explains, {place}"

    def as_json(self, results: list[Result]) -> Json:
        return {"regression": grouped_json(results)}

    def warnings(self, results: list[Result]) -> list[str]:
        return self.unbeaten(results[0], remedies(self.config))
