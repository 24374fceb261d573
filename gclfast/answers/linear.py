"""Fits a logistic or a ridge regression, and chooses its penalty by cross-validation."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gclfast.answers.folds import Fold, shuffled_folds, stratified_folds
from gclfast.answers.logistic import logistic_path
from gclfast.answers.quality import roc_auc
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.progress import Meter, progress
from gclfast.runtime.typing import Matrix

# These are the weights of the L2 penalty for rows of length 1: for classes, and for a regression.
_PENALTIES, RIDGE_PENALTIES = (
    (1.0, 0.3, 0.1, 0.03, 0.01),
    (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.01, 1e-3),
)
# With many labels, fewer folds hold out enough of them, and learn from a sample.
_FOLDS, _ENOUGH_HELD_OUT, _ENOUGH_TO_LEARN = 5, 10_000, 50_000
_ABSENT = -30.0  # This is the logit of a class that a fold does not have.
# Beside a rare class, the bias is the weight of a constant input of this size. The penalty then
# keeps it small unless many labels ask for it, and a rare class weighs as up to so many labels.
_BIAS_INPUT, _MOST_RARE_WEIGHT = 0.2, 20
Weights = tuple[np.ndarray, np.ndarray]


class _HeldOut(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    outputs: np.ndarray  # The shape is (penalties, rows, outputs).


class Plan(NamedTuple):
    classes: int  # A regression has 0.
    penalties: Sequence[float]
    # Some class has fewer labels than there are folds. Cross-validation then sees mostly the
    # others, and would favour a strong penalty and a bias that never predict it.
    has_rare: bool = False

    @classmethod
    def for_classes(cls, y: np.ndarray, groups: np.ndarray) -> "Plan":
        # Equal graphs with one label are held out together, and so count once.
        sizes = np.bincount(np.unique(np.stack([y, groups]), axis=1)[0])
        has_rare = bool(sizes.min() < _FOLDS)
        return cls(len(sizes), _PENALTIES[-2:] if has_rare else _PENALTIES, has_rare)


class Validated(NamedTuple):
    """What cross-validation chose, and what it predicted for the rows that it held out."""

    plan: Plan  # It has only the best penalty.
    factor: float  # This calibrates the logits.
    rows: np.ndarray
    folds: np.ndarray
    outputs: np.ndarray


def _ridges(x: np.ndarray, y: np.ndarray, penalties: Sequence[float]) -> Iterator[Weights]:
    from sklearn.linear_model import Ridge

    for penalty in penalties:
        model = Ridge(penalty).fit(x.astype(np.float64), y)
        yield model.coef_[:, None], np.array([model.intercept_])


def _masses(y: np.ndarray) -> np.ndarray:
    """Give each rare class the weight of the smallest common one, so that it is still predicted."""
    sizes = np.bincount(y)
    common = sizes[sizes >= _FOLDS]
    wanted = min(common.min() if len(common) else sizes.max(), _MOST_RARE_WEIGHT)
    return np.maximum(wanted / sizes, 1)[y]


def fits(x: Matrix, y: np.ndarray, plan: Plan) -> Iterator[Weights]:
    """Yield the weight and the bias for each penalty."""
    count, penalties, _ = plan
    if count == 0:
        yield from _ridges(x, y, penalties)
        return
    present, codes = np.unique(y, return_inverse=True)
    rare = (_masses(codes), _BIAS_INPUT) if plan.has_rare else (np.ones(len(y)), None)
    path = logistic_path(x, codes, penalties, *rare)
    for _ in penalties:
        weight, bias = np.zeros((x.shape[1], count)), np.full(count, _ABSENT)
        weight[:, present], bias[present] = next(path) if len(present) > 1 else (0, 0)
        yield weight, bias


def folds_for(y: np.ndarray, plan: Plan, groups: np.ndarray, seed: int) -> list[Fold]:
    if plan.classes:
        folds = stratified_folds(y, _FOLDS, seed, groups)
    else:
        folds = shuffled_folds(groups, _FOLDS, seed)
    return folds[: max(math.ceil(_ENOUGH_HELD_OUT * _FOLDS / len(y)), 2)]


def _held_out(x: Matrix, y: np.ndarray, plan: Plan, folds: list[Fold], meter: Meter) -> _HeldOut:
    outputs = []
    for train, test in folds:
        train = train[sampled_rows(len(train), _ENOUGH_TO_LEARN)]
        found = fits(x[train], y[train], plan)
        weights, biases = zip(*found, strict=True)
        together = x[test] @ np.hstack(weights) + np.hstack(biases)
        outputs.append(np.stack(np.split(together, len(weights), 1)))
        meter.done += 1
    rows = np.concatenate([test for _, test in folds])
    numbers = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])
    return _HeldOut(rows, y[rows], numbers, np.concatenate(outputs, 1))


def _calibrated(logits: np.ndarray, y: np.ndarray, plan: Plan) -> tuple[float, np.ndarray]:
    """Return the factor of the logits that gives true probabilities, and each row's Brier loss."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax, softmax

    # As in Platt's method, few labels cannot prove certainty. An unseen class says nothing here.
    rows, doubt, possible = np.arange(len(y)), 1 / (len(y) + 2), logits != _ABSENT
    wanted, seen = doubt * possible / possible.sum(1)[:, None], possible[rows, y]
    wanted[rows, y] += 1 - doubt

    def surprise(factor: float) -> float:
        return -(wanted * log_softmax(factor * logits, 1))[seen].sum()

    factor = 1.0
    if seen.any():
        factor = minimize_scalar(
            surprise, bounds=(0.2, 1 if plan.has_rare else 20), options={"xatol": 0.01}
        ).x
    return factor, np.square(softmax(factor * logits, 1) - wanted).sum(1)


def judged(outputs: np.ndarray, y: np.ndarray, plan: Plan) -> tuple[float, np.ndarray]:
    """Return the factor that calibrates the outputs, and each row's loss."""
    return _calibrated(outputs, y, plan) if plan.classes else (1.0, np.square(outputs[:, 0] - y))


def validated(x: Matrix, y: np.ndarray, plan: Plan, folds: list[Fold], meter: Meter) -> Validated:
    held = _held_out(x, y, plan, folds, meter)
    factors, each = zip(*(judged(z, held.labels, plan) for z in held.outputs), strict=True)
    losses = np.array(each)
    best = int(losses.sum(1).argmin())
    # The other folds choose a fold's penalty, so that the choice does not flatter the score.
    choices = np.array([losses[:, held.folds != k].sum(1).argmin() for k in range(len(folds))])
    outputs = held.outputs[choices[held.folds], np.arange(len(held.rows))]
    chosen = plan._replace(penalties=[plan.penalties[best]])
    return Validated(chosen, factors[best], held.rows, held.folds, outputs)


def cross_validated(x: Matrix, labels: np.ndarray, seed: int) -> tuple[float, float | None]:
    """Return the accuracy in the folds of the answer `labels`, and with two classes the ROC-AUC."""
    y, groups = np.unique(labels, return_inverse=True)[1], np.arange(len(labels))
    plan = Plan.for_classes(y, groups)
    with progress("labels", shown=False) as meter:
        found = validated(x, y, plan, folds_for(y, plan, groups, seed), meter)
    truth = y[found.rows]
    area = roc_auc(truth == 1, found.outputs[:, 1] - found.outputs[:, 0]) if y.max() == 1 else None
    return 100 * int((found.outputs.argmax(1) == truth).sum()) / len(truth), area
