"""Trains and probes, or finds the score in the log."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from gclfast.data.graph import Graph
from gclfast.datasets.catalog import load_dataset
from gclfast.errors import StopTraining
from gclfast.models.history import Epoch
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.runtime.typing import Matrix
from gclfast.scores.nodes.classes import NodeClasses
from gclfast.scores.nodes.probe import Accuracy
from gclfast.scores.task import Scoring
from gclfast.studies.log import Key, TrialLog

# Results are reported on the seeds from 0 on, which a search never uses.
FIRST_SEARCH_SEED = 100
# After a data set's name, this adds the nodes outside its split to the validation nodes.
WIDE, _WIDE_NODES = "+", 3000


@lru_cache(maxsize=2)
def _graph(dataset: str, data_root: str | None) -> Graph:
    graph = load_dataset(dataset.removesuffix(WIDE), data_root)
    if not dataset.endswith(WIDE) or graph.split is None or graph.labels is None:
        return graph
    spare = np.setdiff1d(np.flatnonzero(graph.labels >= 0), np.hstack(graph.split))
    validation = np.hstack([graph.split.validation, spare])[:_WIDE_NODES]
    return replace(graph, split=graph.split._replace(validation=validation))


class Trials:
    """Scores by data set and settings. Several processes may share one folder.

    Without `read_test`, no test label is ever compared with a prediction.
    """

    def __init__(self, folder: Path, data_root: str | None, *, read_test: bool) -> None:
        name = "test-trials.jsonl" if read_test else "validation-trials.jsonl"
        self._log = TrialLog(folder / name, NodeConfig())
        self._data_root, self._read_test = data_root, read_test

    def graph(self, dataset: str) -> Graph:
        return _graph(dataset, self._data_root)

    def score(self, dataset: str, config: NodeConfig) -> Accuracy:
        key = _key(dataset, config)
        if self._log.find(key) is None:
            model, graph = _quiet_model(config), self.graph(dataset)
            self._probe(key, dataset, model, model.fit(graph).transform(graph).cpu().numpy())
        return self._logged(key)

    def sweep(
        self,
        dataset: str,
        config: NodeConfig,
        stops: Sequence[int],
        is_over: Callable[[list[float]], bool] = lambda scores: False,
    ) -> dict[int, Accuracy]:
        """Score one run after several numbers of epochs, until its validation scores end it."""
        keys = {count: _key(dataset, replace(config, epochs=count)) for count in sorted(stops)}
        found: dict[int, Accuracy] = {}

        def is_complete() -> bool:
            for count, key in keys.items():
                if self._log.find(key) is None:
                    return False
                found[count] = self._logged(key)
                if is_over([each.validation or 0 for stop, each in found.items() if stop <= count]):
                    break
            return True

        def after_epoch(epoch: Epoch, trainer: NodeTrainer) -> None:
            if epoch.number in keys and self._log.find(keys[epoch.number]) is None:
                self._probe(keys[epoch.number], dataset, model, trainer.embed().cpu().numpy())
                if is_complete():
                    raise StopTraining

        if not is_complete():
            model = _quiet_model(replace(config, epochs=max(stops)))
            model.fit(self.graph(dataset), callback=after_epoch)
        return found

    def control(self, dataset: str, config: NodeConfig, name: str) -> Accuracy:
        """Score a control that has no encoder, by its key in `CONTROLS`."""
        key = {"dataset": dataset, "control": name, "seed": config.seed}
        if self._log.find(key) is None:
            model = _quiet_model(config)
            self._probe(key, dataset, model, model.control(name, self.graph(dataset)))
        return self._logged(key)

    def _probe(self, key: Key, dataset: str, model: NodeEmbedder, inputs: Matrix) -> None:
        graph, seed = self.graph(dataset), model.config.seed
        task = NodeClasses(model.config, model.backend, Scoring(read_test=self._read_test))
        task.prepare(graph, seed)
        found = task.score(inputs)[-1]
        score = Accuracy(found.validation, found.value if self._read_test else None)
        self._log.add(key, [*score], f"validation {score.validation or 0:.2f}")

    def _logged(self, key: Key) -> Accuracy:
        return Accuracy(*self._log.find(key) or ())


def _quiet_model(config: NodeConfig) -> NodeEmbedder:
    """A study tries settings that collapse on purpose, and its scores show that."""
    model = NodeEmbedder(**asdict(config))
    model.warns = False
    return model


def _key(dataset: str, config: NodeConfig) -> Key:
    """Return a key that is the same for all settings that give the same run."""
    loss = config.loss()
    settings = asdict(config) | {"consistency": loss.term, "beta": loss.beta}
    if not loss.pairwise:
        settings["subset"] = None
    del settings["device"], settings["backend"]
    return {"dataset": dataset, **settings}
