"""Semi-supervised scoring: fine-tune the encoder on a share of the training labels."""

import copy
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch.nn import functional

from gclfast.answers.folds import Fold
from gclfast.data.collection import Collection
from gclfast.errors import InputError
from gclfast.models.adam import Adam
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.epochs import require_finite
from gclfast.models.whole_graphs.batches import shuffled_batches
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.embedder import GraphEmbedder
from gclfast.models.whole_graphs.encoder import GinEncoder
from gclfast.models.whole_graphs.normalization import Normalization
from gclfast.models.whole_graphs.views import Viewer
from gclfast.runtime.counter_rng import derive_key
from gclfast.runtime.transfer import upload
from gclfast.runtime.typing import Json, Matrix
from gclfast.scores.folds import labelled_folds
from gclfast.scores.task import Comparison, Score, Task
from gclfast.scores.whole_graphs.held_out import known_split, why_none_held_out
from gclfast.scores.whole_graphs.ranking import can_rank, has_rare_class

# These are fixed, since so few labels cannot spare a validation set.
STEPS, _BATCH_SIZE, _LEARNING_RATE = 100, 64, 1e-3


def labelled_share(
    labels: np.ndarray, train: np.ndarray, rate: float, random: np.random.Generator
) -> np.ndarray:
    """Return a share `rate` of each class in `train`, to the nearest graph, and at least one."""
    classes = (train[labels[train] == label] for label in np.unique(labels[train]))
    return np.concatenate([random.permutation(c)[: max(round(rate * len(c)), 1)] for c in classes])


def _endless_batches(graphs: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from shuffled_batches(graphs, _BATCH_SIZE, random)


def _logits(
    start: GinEncoder, viewer: Viewer, labels: np.ndarray, fold: Fold, random: np.random.Generator
) -> np.ndarray:
    (given, test), device = fold, viewer.backend.device
    encoder, width = copy.deepcopy(start).train(), start.prototypes.numel()
    # Sums over nodes have any scale, so the classifier reads them standardised.
    scaling, classes = Normalization(width).to(device), int(labels[given].max()) + 1
    weight = start.prototypes.new_zeros((classes, width), requires_grad=True)
    bias = start.prototypes.new_zeros(classes, requires_grad=True)
    optimizer = Adam([*encoder.parameters(), *scaling.parameters(), weight, bias], _LEARNING_RATE)
    for graphs in islice(_endless_batches(given, random), STEPS):
        with torch.enable_grad():
            logits = functional.linear(scaling(encoder(viewer.whole(graphs))), weight, bias)
            targets = upload(torch.from_numpy(labels[graphs]), device)
            functional.cross_entropy(logits, targets).backward()
        optimizer.step()
    encoder.calibrate(map(viewer.whole, shuffled_batches(given, _BATCH_SIZE, random)))
    scaling.measured_share = 1.0
    scaling(encoder.embed(viewer, given))
    logits = functional.linear(scaling.eval()(encoder.embed(viewer, test)), weight, bias)
    require_finite(logits, STEPS)
    return logits.cpu().numpy()


def _is_ranked(data: Collection) -> bool:
    """Return whether ROC-AUC takes the place of accuracy, as it does for frozen embeddings."""
    assert data.labels is not None
    labels, split = data.labels, known_split(data, data.labels >= 0)
    return split is not None and has_rare_class(labels[split.train]) and can_rank(labels, split)


@torch.no_grad()
def finetuned_score(encoder: GinEncoder, viewer: Viewer, rate: float, seed: int) -> float:
    """Return the score in percent, on the given split or else as the mean over 10 folds.

    The seed alone decides which labels are given.
    """
    from sklearn.metrics import roc_auc_score

    data, labels, scores = viewer.collection, viewer.collection.labels, []
    assert labels is not None
    if (split := known_split(data, labels >= 0)) is None:
        folds = labelled_folds(labels, seed, data.fold_groups)
    else:
        folds = [(split.train, split.test)]
    for number, (train, test) in enumerate(folds):
        random = np.random.default_rng(derive_key(seed, number, 0))
        given = labelled_share(labels, train, rate, random)
        logits = _logits(encoder, viewer, labels, (given, test), random)
        if _is_ranked(data):
            first, second = np.unique(labels[train])
            margins = logits[:, second] - logits[:, first]
            scores.append(roc_auc_score(labels[test] == second, margins))
        else:
            scores.append(np.mean(logits.argmax(1) == labels[test]))
    return 100 * float(np.mean(scores))


class Finetuning(Task[Collection, GraphConfig]):
    heading = "Fine-tuning"

    def by_default(self, data: Collection) -> bool:
        return bool(self.scoring.label_rates)

    def check(self, data: Collection) -> float:
        if data.labels is None and data.targets is not None:
            raise InputError("Fine-tuning needs classes, and these labels are real numbers.")
        if data.labels is None:
            raise InputError("Fine-tuning needs the graphs' labels, as classes. Add them.")
        if cause := why_none_held_out(data, data.labels, data.labels >= 0):
            raise InputError(f"Fine-tuning cannot be scored, because {cause}.")
        if data.split is None:
            labelled_folds(data.labels, self.config.seed)
        return 0

    def prepare(self, data: Collection, seed: int) -> None:
        self._collection, self._seed = data, seed

    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        assert isinstance(model, GraphEmbedder)
        encoder, viewer = model.prepared(self._collection)
        return [
            Score(
                f"finetuned_{rate}",
                f"fine-tuned on {100 * rate:g}%",
                finetuned_score(encoder, viewer, rate, self._seed),
            )
            for rate in self.scoring.label_rates
        ]

    def method(self) -> str:
        measure = "ROC-AUC" if _is_ranked(self._collection) else "accuracy"
        place = "in 10 folds" if self._collection.split is None else "on the given split"
        return f"Test {measure} {place}, after training the encoder on a share of the labels"

    def remarks(self) -> list[str]:
        return ["fine-tuning is scored by ROC-AUC"] if _is_ranked(self._collection) else []

    def as_json(self, results: list[Comparison]) -> Json:
        pairs = zip(self.scoring.label_rates, results, strict=True)
        key = "roc_auc" if _is_ranked(self._collection) else "accuracy"
        return {"finetuning": [{"label_rate": x} | found.as_json(key) for x, found in pairs]}
