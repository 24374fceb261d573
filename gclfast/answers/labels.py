"""Learns a predictor from all the given labels, and estimates its quality by cross-validation."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.data.items import Items
from gclfast.errors import InputError, option, worded
from gclfast.runtime.memory import require_memory
from gclfast.runtime.progress import Meter, progress
from gclfast.runtime.typing import Json
from gclfast.training.predictor import Predictor

# These are the weights of the L2 penalty for rows of length 1: for classes, and for a regression.
_PENALTIES, _RIDGE_PENALTIES = (
    (1.0, 0.3, 0.1, 0.03, 0.01),
    (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.01, 1e-3),
)
# With many labels, fewer folds hold out enough of them.
_FOLDS, _ENOUGH_HELD_OUT, _MOST_CLASSES, _FEWEST_NUMBERS = 5, 10_000, 1000, 5
_ABSENT = -30.0  # This is the logit of a class that a fold does not have.
Weights = tuple[np.ndarray, np.ndarray]


class _HeldOut(NamedTuple):
    labels: np.ndarray
    folds: np.ndarray
    outputs: np.ndarray  # The shape is (penalties, rows, outputs).


class _Plan(NamedTuple):
    classes: int  # A regression has 0.
    penalties: Sequence[float]
    # Some class has fewer labels than there are folds. Cross-validation then sees mostly the
    # others, and would favour a strong penalty and a bias that never predict it.
    sparse: bool = False

    @classmethod
    def for_classes(cls, y: np.ndarray) -> "_Plan":
        sizes = np.bincount(y)
        sparse = bool(sizes.min() < _FOLDS)
        return cls(len(sizes), _PENALTIES[-2:] if sparse else _PENALTIES, sparse)


def given_labels(items: Items) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that have a label, and their labels."""
    if items.targets is not None:
        rows = np.flatnonzero(~np.isnan(items.targets))
        return rows, items.targets[rows]
    rows = np.flatnonzero(() if items.labels is None else items.labels >= 0)
    return rows, rows if items.labels is None else items.labels[rows]


def require_learnable(items: Items) -> None:
    rows, labels = given_labels(items)
    kinds = len(np.unique(labels))
    if len(rows) == 0:
        remedy = worded(
            python="Pass labels, by id. Classes in a y must be integers.",
            command="Pass --labels or --label-column.",
        )
        raise InputError(f"No {items.noun} has a label to learn from. {remedy}")
    if kinds < 2:
        raise InputError(f"All labelled {items.noun}s have the same label. Label others too.")
    if items.targets is not None and len(rows) < _FEWEST_NUMBERS:
        raise InputError(f"A regression needs {_FEWEST_NUMBERS} labels, and has {len(rows)}.")
    if items.targets is None and kinds > _MOST_CLASSES:
        raise InputError(
            f"The labels have {kinds:,} classes, and at most {_MOST_CLASSES:,} are predicted. "
            f"Group them, or if they are measurements, pass {option('label_kind', 'numbers')}."
        )
    if items.targets is None:
        require_memory(64 * kinds * len(rows), f"Learning {kinds:,} classes", "Group them.")


def _ridges(x: np.ndarray, y: np.ndarray, penalties: Sequence[float]) -> Iterator[Weights]:
    from sklearn.linear_model import Ridge

    for penalty in penalties:
        model = Ridge(penalty).fit(x.astype(np.float64), y)
        yield model.coef_[:, None], np.array([model.intercept_])


def _fits(x: np.ndarray, y: np.ndarray, plan: _Plan) -> Iterator[Weights]:
    """Yield the weight and the bias for each penalty."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    count, penalties, _ = plan
    if count == 0:
        yield from _ridges(x, y, penalties)
        return
    present = np.unique(y)
    model = LogisticRegression(fit_intercept=not plan.sparse, max_iter=300, warm_start=True)
    for penalty in penalties:
        weight, bias = np.zeros((x.shape[1], count)), np.full(count, _ABSENT)
        bias[present] = 0
        if len(present) > 1:
            with warnings.catch_warnings():
                # The cross-validation scores the fit as it is.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                model.set_params(C=1 / penalty).fit(x, y)
            # Of two classes, only the second has weights.
            fitted = present[-len(model.coef_) :]
            weight[:, fitted], bias[fitted] = model.coef_.T, model.intercept_
        yield weight, bias


def _fold_count(labels: int) -> int:
    return min(_FOLDS, labels, max(math.ceil(_ENOUGH_HELD_OUT * _FOLDS / labels), 2))


def _held_out(x: np.ndarray, y: np.ndarray, plan: _Plan, meter: Meter) -> _HeldOut:
    # Dealing the sorted labels out gives stratified folds, however rare a class is.
    order, folds = np.random.default_rng(0).permutation(len(y)), np.empty(len(y), int)
    folds[order[np.argsort(y[order], kind="stable")] if plan.classes else order] = (
        np.arange(len(y)) % _FOLDS
    )
    rows, outputs = [], []
    for fold in range(_fold_count(len(y))):
        held, fits = folds == fold, _fits(x[folds != fold], y[folds != fold], plan)
        outputs.append(np.stack([x[held] @ weight + bias for weight, bias in fits]))
        rows.append(np.flatnonzero(held))
        meter.done += 1
    every = np.concatenate(rows)
    return _HeldOut(y[every], folds[every], np.concatenate(outputs, 1))


def _calibrated(logits: np.ndarray, y: np.ndarray, plan: _Plan) -> tuple[float, np.ndarray]:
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
            surprise, bounds=(0.2, 1 if plan.sparse else 20), options={"xatol": 0.01}
        ).x
    return factor, np.square(softmax(factor * logits, 1) - wanted).sum(1)


def _quality(
    classes: list[object] | None, y: np.ndarray, held: _HeldOut, losses: np.ndarray
) -> Json:
    # The other folds choose a fold's penalty, so that the choice does not flatter the score.
    truth, folds, outputs = held
    choices = np.array([losses[:, folds != k].sum(1).argmin() for k in range(folds.max() + 1)])
    guess, sizes = outputs[choices[folds], np.arange(len(truth))], {"given": len(y)}
    if classes is None:
        spread, error = np.square(truth - truth.mean()).sum(), np.square(guess[:, 0] - truth).sum()
        return sizes | {"r2": float(1 - error / spread) if spread else None}
    guess = guess.argmax(1)
    given, tried, chosen, right = (
        np.bincount(values, minlength=len(classes)).tolist()
        for values in (y, truth, guess, truth[truth == guess])
    )

    def percent(part: int, whole: int) -> float | None:
        # If each class has one label, none is left to learn a held-out one from.
        return 100 * part / whole if whole and len(y) > len(given) else None

    table = [
        {"label": label, "given": n, "recall": percent(r, t), "precision": percent(r, c)}
        for label, n, t, c, r in zip(classes, given, tried, chosen, right, strict=True)
    ]
    scores = {"accuracy": percent(sum(right), len(truth)), "majority": 100 * max(given) / len(y)}
    return {**sizes, **scores, "classes": table}


def _scaling(embeddings: Tensor, items: Items, components: bool) -> tuple[Tensor, Tensor]:
    """A graph's embedding is a sum over nodes, whose length says much. A node's says little."""
    if items.adjacency is not None:
        return embeddings.mean(0), embeddings.new_empty(0)
    deviation = embeddings.std(0, correction=0) * embeddings.shape[1] ** 0.5
    if components:
        # The last principal components are mostly noise, which a scale of their own would magnify.
        deviation[:] = deviation.square().mean().sqrt()
    return embeddings.mean(0), torch.where(deviation > 0, 1 / deviation, 0)


def learn(
    embeddings: Tensor, items: Items, verbose: bool = False, components: bool = False
) -> tuple[Predictor, Json]:
    """Return the predictor and its cross-validated quality. The columns may be `components`."""
    require_learnable(items)
    (rows, y), classes = given_labels(items), None
    if items.targets is None:
        codes, y = np.unique(y, return_inverse=True)
        classes = [k if items.class_names is None else items.class_names[k] for k in codes.tolist()]
    mean, scale = _scaling(embeddings, items, components)
    sides = np.empty(0) if items.sides is None else np.unique(items.sides[rows])
    predictor = Predictor(
        classes, int(sides[0]) if len(sides) == 1 else None, mean, scale, mean, mean
    )
    x = predictor.inputs(embeddings[rows]).numpy()
    plan = _Plan(0, _RIDGE_PENALTIES) if classes is None else _Plan.for_classes(y)
    with progress("labels", _fold_count(len(y)) + 1, "fit", shown=verbose) as meter:
        held = _held_out(x, y, plan, meter)
        judged = [
            _calibrated(z, held.labels, plan)
            if classes
            else (1.0, np.square(z[:, 0] - held.labels))
            for z in held.outputs
        ]
        losses = np.array([loss for _, loss in judged])
        best = int(losses.sum(1).argmin())
        weights = next(_fits(x, y, plan._replace(penalties=[plan.penalties[best]])))
        meter.done += 1
    weight, bias = (torch.from_numpy(z * judged[best][0]) for z in weights)
    return predictor._replace(weight=weight, bias=bias), _quality(classes, y, held, losses)
