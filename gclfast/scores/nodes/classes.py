"""Classifies the nodes with a linear probe, or in folds where the labels are few."""

import math
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from scipy import sparse

from gclfast.answers.labels import MOST_CLASSES
from gclfast.answers.linear import cross_validated
from gclfast.answers.quality import share_interval
from gclfast.data.graph import Graph, Split
from gclfast.errors import InputError, option
from gclfast.features.nodes import prepared
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.footprint import Sizes, embedding_bytes
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.runtime.memory import require_estimate, resident_bytes
from gclfast.runtime.typing import Json, Matrix
from gclfast.scores.nodes.probe import RowScaling, probe_bytes, probed
from gclfast.scores.nodes.remedies import against_smoothed
from gclfast.scores.nodes.splits import labelled_split
from gclfast.scores.task import Comparison, Score, Task, share_error, skip_scoring

# Up to this many classes, the probe runs on any graph.
_MANY_CLASSES = 1000
# Its time grows as classes x training nodes x channels, where the softmax counts as further
# channels. At this product, a core takes some ten minutes for 512 channels.
_MOST_WORK, _SOFTMAX_CHANNELS = 3e9, 64
_LEAST_LEARNABLE_SHARE = 0.1
# A tenth of the labels is too few to learn from if there are fewer than the first number, or than
# the second for each class. Folds then take the probe's place, up to the third, as they are slower.
_FEW_LABELS, _FEW_PER_CLASS, _MOST_IN_FOLDS = 1000, 30, 5000
_TRAINING_SHARE_IN_FOLDS = 0.8


def _scorable(data: Graph) -> Graph:
    """Drop a split whose test nodes have no labels, as in a competition."""
    if data.labels is None or data.split is None or (data.labels[data.split.test] >= 0).any():
        return data
    return replace(data, split=None)


def _needs_folds(data: Graph) -> bool:
    if data.labels is None or _scorable(data).split is not None or data.splits:
        return False
    given = data.labels[data.labels >= 0]
    classes = len(np.unique(given))
    enough = min(max(_FEW_LABELS, _FEW_PER_CLASS * classes), _MOST_IN_FOLDS)
    return len(given) < enough and 1 < classes <= MOST_CLASSES


def _fewer_classes() -> str:
    return (
        f"If the labels are names or measurements, choose another {option('label_column')}. "
        f"Otherwise group them into fewer classes, or {skip_scoring()}."
    )


def _require_few_classes(labels: np.ndarray, split: Split, channels: int, on_cpu: bool) -> None:
    classes, nodes = np.unique(labels[split.train]), len(split.train)
    if len(classes) <= _MANY_CLASSES:
        return
    subject = f"Too many classes: the probe's {nodes:,} training nodes have {len(classes):,}"
    if (share := np.isin(labels[split.test], classes).mean()) < _LEAST_LEARNABLE_SHARE:
        raise InputError(
            f"{subject}, and only {share:.0%} of the test nodes have one of them. "
            f"{_fewer_classes()}"
        )
    most = int(_MOST_WORK / nodes / (channels + _SOFTMAX_CHANNELS))
    if on_cpu and len(classes) > most:
        raise InputError(
            f"{subject}, which would be very slow. On {channels:,} channels, a CPU takes at most "
            f"{max(most, _MANY_CLASSES):,}. {_fewer_classes()}"
        )


class NodeClasses(Task[Graph, NodeConfig]):
    heading, controls = "Accuracy", ("untrained", "raw_features", "smoothed")

    def why_unscorable(self, data: Graph) -> str | None:
        if data.labels is None and data.targets is not None:
            return "the labels are real numbers, and not classes"
        if data.labels is None:
            return "the graph has no labels"
        given = data.labels[data.labels >= 0]
        if _needs_folds(data) and len(np.unique(given)) == len(given):
            return "each class has only one label, so none can be held out"
        return None

    def check(self, data: Graph) -> float:
        self.prepare(data, self.config.seed)
        config, device = self.config, self.backend.device
        split = max(self._splits, key=lambda split: len(split.train))
        on_cpu, classes = device.type == "cpu", len(np.unique(self._labels[split.train]))
        graph = prepared(data, config.preprocessing)
        # The raw features are probed too. The size of a sparse matrix counts its entries.
        width, features = config.embedding_width, graph.features.size // data.node_count
        _require_few_classes(self._labels, split, max(width, features), on_cpu)
        embedded = probe_bytes(split, classes, width, dense=True)
        raw = probe_bytes(split, classes, graph.feature_count, not sparse.issparse(graph.features))
        beside = embedding_bytes(Sizes.of(graph), config)
        needed = resident_bytes() * on_cpu + max(beside + embedded, raw)
        require_estimate(needed, device, f"the probe of {classes:,} classes", _fewer_classes)
        return needed

    def prepare(self, data: Graph, seed: int) -> None:
        data = _scorable(data)
        assert data.labels is not None
        self._graph, self._labels, self._seed = data, data.labels, seed
        self._given, self._in_folds = np.flatnonzero(data.labels >= 0), _needs_folds(data)
        self._splits = [
            labelled_split(data.labels, split, seed) for split in data.splits or [data.split]
        ]
        self._train_labels = round(fmean(len(split.train) for split in self._splits))
        if self._in_folds:
            self._train_labels = round(_TRAINING_SHARE_IN_FOLDS * len(self._given))

    def _score_in_folds(self, inputs: Matrix, is_embedding: bool) -> list[Score]:
        """Score as the answer `labels` does, so that both report one accuracy."""
        rows = inputs[self._given]
        if is_embedding:
            rows = unit_rows_(torch.from_numpy(rows), torch.from_numpy(inputs).mean(0)).numpy()
        else:
            # The length of a row of raw features may be all that it says.
            rows = RowScaling(rows)(rows)
        value, area = cross_validated(rows, self._labels[self._given], self._seed)
        error = share_error(value, len(self._given))
        scores = [Score("accuracy", "accuracy in 5 folds", value, error=error)]
        if area is not None:
            error = share_error(area, self._rarer(self._given))
            scores.append(Score("roc_auc", "ROC-AUC in 5 folds", area, error=error))
        return scores

    def _rarer(self, nodes: np.ndarray) -> int:
        return int(np.unique(self._labels[nodes], return_counts=True)[1].min())

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        if self._in_folds:
            return self._score_in_folds(embeddings, model is not None)
        tested = np.unique(np.hstack([split.test for split in self._splits]))
        measures = {"accuracy": ("test accuracy", len(tested))}
        if len(np.unique(self._labels[self._given])) == 2:
            measures["roc_auc"] = "test ROC-AUC", self._rarer(tested)
        found = [
            probed(
                embeddings, self._labels, split, self.backend, [*measures], self.scoring.read_test
            )
            for split in self._splits
        ]
        scores = []
        for key, (title, count) in measures.items():
            validation, tests = zip(*(each[key] for each in found), strict=True)
            test = fmean(math.nan if each is None else each for each in tests)
            tuned = None if None in validation else fmean(validation)
            scores.append(Score(key, title, test, tuned, error=share_error(test, count)))
        return scores

    def _place(self) -> str:
        if self._graph.splits:
            return f"each of the {len(self._splits)} given splits"
        return "a random 10/10/80 split" if self._graph.split is None else "the given split"

    def remarks(self) -> list[str]:
        if self._in_folds:
            return [f"the {len(self._given):,} labels are few, so they are scored in folds"]
        return [f"the probe learns from {self._train_labels:,} labels, of {self._place()}"]

    def method(self) -> str:
        if self._in_folds:
            return f"A linear classifier in 5 stratified folds of the {len(self._given):,} labels"
        return (
            f"A linear classifier that learns from {self._train_labels:,} labels of {self._place()}"
        )

    def as_json(self, results: list[Comparison]) -> Json:
        facts: Json = {"train_labels": self._train_labels, "splits": len(self._splits)}
        if self._in_folds:
            sizes = np.unique(self._labels[self._given], return_counts=True)[1]
            facts["accuracy_interval"] = share_interval(results[0].trained.mean, len(self._given))
            facts["majority"] = 100 * int(sizes.max()) / len(self._given)
        return super().as_json(results) | facts

    def warnings(self, results: list[Comparison]) -> list[str]:
        classes = len(np.unique(self._labels[self._labels >= 0]))
        if classes < 2:
            return [
                "All labelled nodes have one class, so the accuracy says nothing. Check the labels."
            ]
        remedies = {
            "untrained": f"Try other {option('epochs')}, a smaller {option('width')} on a small "
            f"graph, or a lower {option('edge_drop')} and {option('feature_mask')}.",
            "raw_features": "Linked nodes may often differ in class; try "
            f"{option('readout', 'output+own')}, which keeps each node's own features, or "
            f"{option('layers', 1)}.",
            "smoothed": against_smoothed(self.config),
        }
        if self.config.readout == "blend":
            remedies["untrained"] = (
                f"Training adds nothing here, and {option('epochs', 0)} is faster."
            )
            remedies["raw_features"] = (
                f"Linked nodes may often differ; raise {option('own_weight')}."
            )
        if not self._graph.has_features:
            remedies["raw_features"] = (
                "These were built from the edges and already show the communities; try a smaller "
                f"{option('width')}, or add {option('features')}."
            )
        return self.unbeaten(results[-1], remedies)
