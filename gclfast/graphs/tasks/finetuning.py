"""Semi-supervised scoring: fine-tune the encoder on a share of the labels, in each of 10 folds."""

import copy
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch.nn import functional

from gclfast.data.collection import Collection
from gclfast.errors import InputError
from gclfast.evaluation.folds import Fold, labelled_folds
from gclfast.evaluation.task import Result, Score, Task
from gclfast.graphs.batches import shuffled_batches
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.embedder import GraphEmbedder
from gclfast.graphs.encoder import Encoder
from gclfast.graphs.normalization import Normalization
from gclfast.graphs.views import Viewer
from gclfast.runtime.counter_rng import derive_key
from gclfast.runtime.transfer import upload
from gclfast.runtime.typing import Json, Matrix
from gclfast.training.adam import Adam
from gclfast.training.embedder import AnyEmbedder
from gclfast.training.epochs import require_finite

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


def _predictions(
    start: Encoder, viewer: Viewer, labels: np.ndarray, fold: Fold, random: np.random.Generator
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
    return logits.argmax(1).cpu().numpy()


@torch.no_grad()
def finetuned_accuracy(encoder: Encoder, viewer: Viewer, rate: float, seed: int) -> float:
    """Return the mean over the folds, in percent. The seed alone decides which labels are given."""
    labels, scores = viewer.collection.labels, []
    assert labels is not None
    for number, (train, test) in enumerate(labelled_folds(labels, seed)):
        random = np.random.default_rng(derive_key(seed, number, 0))
        given = labelled_share(labels, train, rate, random)
        predicted = _predictions(encoder, viewer, labels, (given, test), random)
        scores.append(np.mean(predicted == labels[test]))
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
        if data.split is not None:
            raise InputError(
                "Fine-tuning is scored by accuracy in 10 folds, and this data set by ROC-AUC on "
                "its own split. Choose another data set."
            )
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
                finetuned_accuracy(encoder, viewer, rate, self._seed),
            )
            for rate in self.scoring.label_rates
        ]

    def method(self) -> str:
        return "Test accuracy in 10 folds, after training the encoder on a share of the labels"

    def as_json(self, results: list[Result]) -> Json:
        pairs = zip(self.scoring.label_rates, results, strict=True)
        return {"finetuning": [{"label_rate": x} | found.as_json("accuracy") for x, found in pairs]}
