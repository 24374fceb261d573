"""Trains and scores DGCL, or finds the score in the log."""

from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import numpy as np

from gclfast.data.collection import Collection
from gclfast.datasets.catalog import load_collection
from gclfast.models.settings import portable_settings
from gclfast.models.spectrum import spectrum_of
from gclfast.models.whole_graphs import factors
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.controls import control_rows
from gclfast.models.whole_graphs.embedder import GraphEmbedder
from gclfast.runtime.typing import Json
from gclfast.scores.task import Scoring
from gclfast.scores.whole_graphs import TASKS
from gclfast.scores.whole_graphs.finetuning import Finetuning
from gclfast.studies.log import TrialLog


def main_score(result: Json) -> float:
    return result["roc_auc" if "roc_auc" in result else "accuracy"]


def _scores(collection: Collection, rows: np.ndarray, config: GraphConfig) -> Json:
    backend, found = GraphEmbedder(**asdict(config)).backend, dict[str, float]()
    for task in (kind(config, backend, Scoring()) for kind in TASKS.values()):
        if task.by_default(collection) and not task.why_unscorable(collection):
            task.prepare(collection, config.seed)
            found |= {score.key: score.value for score in task.score(rows)}
    return found


class GraphTrials:
    """Scores by data set and settings. Several processes may share one folder."""

    def __init__(self, folder: Path, data_root: str | None) -> None:
        self._log = TrialLog(folder / "graph-trials.jsonl", GraphConfig())
        self.collection = lru_cache(maxsize=1)(lambda name: load_collection(name, data_root))
        self.model = lru_cache(maxsize=2)(self._fit)

    def _fit(self, dataset: str, config: GraphConfig) -> GraphEmbedder:
        return GraphEmbedder(**asdict(config)).fit(self.collection(dataset))

    def frozen(self, dataset: str, config: GraphConfig) -> Json:
        """Return the scores of the embeddings, and some measures of them that need no labels."""

        def measure() -> Json:
            collection, model = self.collection(dataset), self.model(dataset, config)
            z = model.transform(collection).cpu().numpy()
            metrics = model.describe(collection, z).metrics
            return _scores(collection, z, config) | {
                "effective_rank": spectrum_of(z).effective_rank,
                "factor_correlation": factors.mean_off_diagonal(metrics["factor_correlations"]),
                "factor_shares": metrics["factor_shares"],
                "loss": model.history[-1].loss if model.history else None,
                "device": model.backend.device.type,
            }

        return self._logged({"dataset": dataset, **portable_settings(config)}, measure)

    def control(self, dataset: str, config: GraphConfig, control: str) -> Json:
        def measure() -> Json:
            collection, backend = self.collection(dataset), GraphEmbedder(**asdict(config)).backend
            return _scores(collection, control_rows(control, collection, config, backend), config)

        kind = "summed" if control == "raw_features" else control
        key = {"dataset": dataset, kind: config.node_features, "seed": config.seed}
        return self._logged(key, measure)

    def finetuned(self, dataset: str, config: GraphConfig, rate: float) -> Json:
        def measure() -> Json:
            collection, backend = self.collection(dataset), GraphEmbedder(**asdict(config)).backend
            task = Finetuning(config, backend, Scoring([rate]))
            task.check(collection)
            task.prepare(collection, config.seed)
            model = self.model(dataset, config)
            [score] = task.score(model.transform(collection).cpu().numpy(), model)
            return {"accuracy": score.value, "device": backend.device.type}

        key = {"dataset": dataset, "label_rate": rate, **portable_settings(config)}
        return self._logged(key, measure)

    def _logged(self, key: Json, measure: Callable[[], Json]) -> Json:
        if logged := self._log.find(key):
            return logged[0]
        result = measure()
        self._log.add(key, [result], f"{main_score(result):.2f}")
        return result
