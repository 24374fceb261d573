"""Trains and probes, and logs each score so that an interrupted study loses one run at most."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from scipy.sparse import issparse

from gclfast.data.catalog import load_dataset
from gclfast.evaluation.probe import Accuracy, linear_probe
from gclfast.evaluation.splits import labelled_split
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.embedder import Epoch, NodeEmbedder
from gclfast.nodes.encoder import unit_rows
from gclfast.nodes.trainer import Trainer

_graph = lru_cache(maxsize=2)(load_dataset)


class Trials:
    """Scores by data set and settings. Several processes may share one folder.

    Without `read_test`, no test label is ever compared with a prediction.
    """

    def __init__(self, folder: Path, data_root: str | None, *, read_test: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._log = folder / ("test-trials.jsonl" if read_test else "validation-trials.jsonl")
        self._data_root, self._read_test = data_root, read_test

    def score(self, dataset: str, config: NodeConfig) -> Accuracy:
        return self.sweep(dataset, config, [config.epochs], [config.readout])[
            config.epochs, config.readout
        ]

    def sweep(
        self, dataset: str, config: NodeConfig, epochs: Sequence[int], readouts: Sequence[str]
    ) -> dict[tuple[int, str], Accuracy]:
        """Score one run after several numbers of epochs, and with several readouts."""
        keys = {
            (count, readout): _key(dataset, replace(config, epochs=count, readout=readout))
            for count in epochs
            for readout in readouts
        }
        known = self._read()
        missing = [point for point, key in keys.items() if key not in known]

        def probe(count: int, trainer: Trainer) -> None:
            for readout in (readout for epoch, readout in missing if epoch == count):
                blocks = trainer.encoder.blocks(trainer.whole_view(), readout.split("+"))
                inputs = (
                    next(blocks) if readout == "output" else torch.cat([*map(unit_rows, blocks)], 1)
                )
                self._probe(keys[count, readout], dataset, model, inputs.cpu().numpy())

        def after_epoch(epoch: Epoch, trainer: Trainer) -> None:
            probe(epoch.number, trainer)

        if missing:
            graph, last = _graph(dataset, self._data_root), max(count for count, _ in missing)
            model = NodeEmbedder(**asdict(replace(config, epochs=last, readout="output")))
            if 0 in epochs:
                probe(0, Trainer(graph, model.config, model.operands))
            model.fit(graph, callback=after_epoch)
            known = self._read()
        return {point: known[key] for point, key in keys.items()}

    def raw_features(self, dataset: str, config: NodeConfig) -> Accuracy:
        """The control. Where the readout gives rows of length 1, these get the same."""
        normalized = config.readout != "output"
        inputs = "raw features of length 1" if normalized else "raw features"
        key = json.dumps({"dataset": dataset, "inputs": inputs, "seed": config.seed})
        if key not in self._read():
            features = _graph(dataset, self._data_root).features
            if normalized:
                from sklearn.preprocessing import normalize

                features = normalize(
                    features if issparse(features) else features - features.mean(0)
                )
            self._probe(key, dataset, NodeEmbedder(**asdict(config)), features)
        return self._read()[key]

    def _probe(self, key: str, dataset: str, model: NodeEmbedder, inputs: Any) -> None:
        graph = _graph(dataset, self._data_root)
        assert graph.labels is not None
        split = labelled_split(graph.labels, graph.split, model.config.seed)
        score = linear_probe(inputs, graph.labels, split, model.operands, read_test=self._read_test)
        with open(self._log, "a", encoding="utf-8") as log:
            # The leading newline ends a line that a killed process may have left unfinished.
            log.write("\n" + json.dumps([json.loads(key), *score]))
        print(f"{_short(key)}: validation {score.validation or 0:.2f}", file=sys.stderr, flush=True)

    def _read(self) -> dict[str, Accuracy]:
        known = {}
        for line in (
            self._log.read_text(encoding="utf-8").splitlines() if self._log.exists() else []
        ):
            try:
                settings, *score = json.loads(line)
            except json.JSONDecodeError:
                continue
            known[json.dumps(settings)] = Accuracy(*score)
        return known


def _key(dataset: str, config: NodeConfig) -> str:
    """Settings that give the same run have the same key."""
    loss = config.loss()
    settings = asdict(config) | {"consistency": loss.term, "beta": loss.beta}
    if not loss.pairwise:
        settings["subset"] = None
    del settings["device"], settings["backend"]
    return json.dumps({"dataset": dataset, **settings})


def _short(key: str) -> str:
    defaults = asdict(NodeConfig())
    changed = {k: v for k, v in json.loads(key).items() if k not in defaults or defaults[k] != v}
    return " ".join(f"{name}={value}" for name, value in changed.items())
