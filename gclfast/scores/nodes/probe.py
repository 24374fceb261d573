"""The linear probe: logistic regression on frozen embeddings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.answers.quality import roc_auc
from gclfast.backend.operands import FeatureMatrix
from gclfast.backend.protocol import Backend
from gclfast.data.graph import Split
from gclfast.models.adam import Adam
from gclfast.runtime.gradients import backward_from
from gclfast.runtime.memory import require_memory
from gclfast.runtime.typing import Matrix

_PENALTIES = (1e-1, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5, 1e-6)
_FIXED_PENALTY = 1e-2
_STEPS, _STEPS_PER_CHECK, _LEARNING_RATE = 500, 20, 0.05
_TEST_ROWS_AT_ONCE = 16384


class Accuracy(NamedTuple):
    """Percentages. `validation` is None without such nodes, and `test` if it was not read."""

    validation: float | None
    test: float | None


class RowScaling:
    """Centres dense rows, and scales any rows to a mean squared norm of 1.

    One grid of penalties then suits trained, untrained and raw inputs alike.
    """

    def __init__(self, train: Matrix) -> None:
        self._mean = 0 if sparse.issparse(train) else train.mean(axis=0)
        values = train - self._mean if isinstance(train, np.ndarray) else train.data
        flat = values.reshape(-1)
        self._norm = np.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64) / train.shape[0]) or 1

    def __call__(self, rows: Matrix) -> Matrix:
        """Scale a copy that the caller no longer needs."""
        if not sparse.issparse(rows):
            rows -= self._mean
        rows /= np.float32(self._norm)
        return rows


class _Classifiers:
    """One classifier for each penalty, side by side, so that one product trains them all."""

    def __init__(self, width: int, classes: int, penalties: Tensor) -> None:
        self._shape = len(penalties), classes
        self._penalties = penalties.repeat_interleave(classes)
        self.weight = penalties.new_zeros(width, len(self._penalties), requires_grad=True)
        self.bias = penalties.new_zeros(len(self._penalties), requires_grad=True)
        self._optimizer = Adam([self.weight, self.bias], _LEARNING_RATE)

    def logits(self, rows: FeatureMatrix) -> Tensor:
        """Return shape (penalties, classes, rows), in which a softmax of few classes vectorises."""
        return (rows.project(self.weight) + self.bias).T.unflatten(0, self._shape)

    @torch.enable_grad()
    def step(self, rows: FeatureMatrix, one_hot: Tensor) -> None:
        logits = self.logits(rows)
        backward_from(logits, logits.detach().softmax(1).sub_(one_hot).div_(one_hot.shape[1]))
        assert self.weight.grad is not None
        self.weight.grad.addcmul_(self.weight.detach(), self._penalties)
        self._optimizer.step()


def probe_bytes(split: Split, classes: int, width: int, dense: bool) -> int:
    """Estimate the probe's peak beyond its inputs. `classes` are those of the training nodes."""
    outputs = classes * (len(_PENALTIES) if len(split.validation) else 1)
    block = min(len(split.test), _TEST_ROWS_AT_ONCE)
    # These are the measured numbers of copies: of the logits, of the weights and of the rows.
    logits = max(4 * len(split.train), 2.5 * max(len(split.validation), block))
    rows = 1.3 * (len(split.train) + len(split.validation) + block) * dense
    return int(4 * (outputs * (logits + 8 * width) + rows * width))


class _Measure(NamedTuple):
    read: Callable[[Tensor], Tensor]  # It gives one number for each penalty and row of the logits.
    score: Callable[[np.ndarray, np.ndarray, np.ndarray], float]  # It also gets classes and labels.


MEASURES = {
    "accuracy": _Measure(
        lambda logits: logits.argmax(1),
        lambda guesses, classes, truth: 100 * int((classes[guesses] == truth).sum()) / len(truth),
    ),
    "roc_auc": _Measure(
        lambda logits: logits[:, -1] - logits[:, 0],
        lambda margins, classes, truth: roc_auc(truth == classes[-1], margins),
    ),
}


def linear_probe(
    inputs: Matrix, labels: np.ndarray, split: Split, backend: Backend, *, read_test: bool = True
) -> Accuracy:
    return probed(inputs, labels, split, backend, ["accuracy"], read_test)["accuracy"]


@torch.no_grad()
def probed(
    inputs: Matrix,
    labels: np.ndarray,
    split: Split,
    backend: Backend,
    measures: Sequence[str],
    read_test: bool,
) -> dict[str, Accuracy]:
    """For each of `MEASURES`, choose the penalty and the step on the validation nodes.

    The test nodes are then read once. `inputs` is a float32 array or CSR matrix with one row for
    each node, which `backend` multiplies.
    """
    device = backend.device
    scaled = RowScaling(inputs[split.train])
    classes, train_labels = np.unique(labels[split.train], return_inverse=True)
    if device.type == "cpu":
        needed = probe_bytes(split, len(classes), inputs.shape[1], not sparse.issparse(inputs))
        require_memory(needed, f"A probe of {len(classes):,} classes", "Group them into fewer.")
    one_hot = torch.from_numpy(np.eye(len(classes), dtype=np.float32)[:, train_labels])
    one_hot = one_hot.contiguous().to(device)

    def rows_of(nodes: np.ndarray) -> FeatureMatrix:
        return backend.features(scaled(inputs[nodes]))

    tuned = len(split.validation) > 0
    penalties = torch.tensor(_PENALTIES if tuned else [_FIXED_PENALTY], dtype=torch.float32)
    model = _Classifiers(inputs.shape[1], len(classes), penalties.to(device))
    train, validation = rows_of(split.train), rows_of(split.validation) if tuned else None
    best: dict[str, float] = {}
    kept = dict.fromkeys(measures, (0, model.weight, model.bias))
    for step in range(1, _STEPS + 1):
        model.step(train, one_hot)
        if validation is not None and step % _STEPS_PER_CHECK == 0:
            logits = model.logits(validation)
            for name in measures:
                read, measure = MEASURES[name]
                outputs = read(logits).cpu().numpy()
                scores = np.array([measure(z, classes, labels[split.validation]) for z in outputs])
                if scores.max() >= best.get(name, 0):
                    best[name] = float(scores.max())
                    kept[name] = int(scores.argmax()), model.weight.clone(), model.bias.clone()

    def tested(name: str) -> float:
        (chosen, weight, bias), (read, measure) = kept[name], MEASURES[name]
        model.weight.copy_(weight)
        model.bias.copy_(bias)
        blocks = np.array_split(split.test, -(-len(split.test) // _TEST_ROWS_AT_ONCE))
        outputs = torch.cat([read(model.logits(rows_of(nodes)))[chosen] for nodes in blocks])
        return measure(outputs.cpu().numpy(), classes, labels[split.test])

    return {k: Accuracy(best.get(k), tested(k) if read_test else None) for k in measures}
