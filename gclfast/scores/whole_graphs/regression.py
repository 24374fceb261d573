"""Predicts real-valued labels of the graphs, by ridge regression."""

import math

import numpy as np

from gclfast.data.collection import Collection
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.runtime.typing import Json, Matrix
from gclfast.scores.ridge import ridge_r2
from gclfast.scores.task import Comparison, Score, Task, grouped_json
from gclfast.scores.whole_graphs.held_out import (
    known_split,
    split_remarks,
    tested_count,
    why_none_held_out,
)
from gclfast.scores.whole_graphs.remedies import CONTROLS, remedies


class Regression(Task[Collection, GraphConfig]):
    heading, controls = "Regression", CONTROLS

    def by_default(self, data: Collection) -> bool:
        return data.labels is None and data.targets is not None

    def why_unscorable(self, data: Collection) -> str | None:
        if data.targets is None:
            return "the graphs have no labels that are real numbers"
        known = ~np.isnan(data.targets)
        if cause := why_none_held_out(data, data.targets, known):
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

    def as_json(self, results: list[Comparison]) -> Json:
        return {"regression": grouped_json(results)}

    def warnings(self, results: list[Comparison]) -> list[str]:
        return self.unbeaten(results[0], remedies(self.config))
