"""Learns a predictor from the given labels, and estimates its quality on held-out ones."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.answers.folds import Fold, groups_of, shuffled_folds, stratified_folds
from gclfast.answers.predictor import Predictor
from gclfast.answers.quality import class_quality, r_squared, roc_auc
from gclfast.data.items import Items
from gclfast.errors import InputError, option, python_or_command
from gclfast.runtime.memory import require_memory
from gclfast.runtime.progress import Meter, progress
from gclfast.runtime.typing import Json, Matrix

# These are the weights of the L2 penalty for rows of length 1: for classes, and for a regression.
_PENALTIES, _RIDGE_PENALTIES = (
    (1.0, 0.3, 0.1, 0.03, 0.01),
    (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.01, 1e-3),
)
# With many labels, fewer folds hold out enough of them.
_FOLDS, _ENOUGH_HELD_OUT, MOST_CLASSES, _FEWEST_NUMBERS = 5, 10_000, 1000, 5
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


class _Plan(NamedTuple):
    classes: int  # A regression has 0.
    penalties: Sequence[float]
    # Some class has fewer labels than there are folds. Cross-validation then sees mostly the
    # others, and would favour a strong penalty and a bias that never predict it.
    has_rare: bool = False

    @classmethod
    def for_classes(cls, y: np.ndarray, groups: np.ndarray) -> "_Plan":
        # Equal graphs with one label are held out together, and so count once.
        sizes = np.bincount(np.unique(np.stack([y, groups]), axis=1)[0])
        has_rare = bool(sizes.min() < _FOLDS)
        return cls(len(sizes), _PENALTIES[-2:] if has_rare else _PENALTIES, has_rare)


class _Validated(NamedTuple):
    """What cross-validation chose, and what it predicted for the rows that it held out."""

    plan: _Plan  # It has only the best penalty.
    factor: float  # This calibrates the logits.
    rows: np.ndarray
    guesses: np.ndarray
    outputs: np.ndarray


def _labelled_rows(items: Items) -> tuple[np.ndarray, np.ndarray]:
    if items.targets is not None:
        rows = np.flatnonzero(~np.isnan(items.targets))
        return rows, items.targets[rows]
    rows = np.flatnonzero(() if items.labels is None else items.labels >= 0)
    return rows, rows if items.labels is None else items.labels[rows]


def _are_tested(rows: np.ndarray, items: Items) -> np.ndarray:
    return np.isin(rows, () if items.test is None else items.test)


def given_labels(items: Items) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to learn from, and their labels. A split's test rows are not among them."""
    rows, labels = _labelled_rows(items)
    given = ~_are_tested(rows, items)
    return rows[given], labels[given]


def require_learnable(items: Items) -> None:
    rows, labels = given_labels(items)
    kinds = len(np.unique(labels))
    if len(rows) == 0 and len(_labelled_rows(items)[0]):
        raise InputError(
            f"Every labelled {items.noun} is in the split's test part. Mark some for training."
        )
    if len(rows) == 0:
        remedy = python_or_command(
            python="Pass labels, by id. Classes in a y must be integers.",
            command="Pass --labels or --label-column.",
        )
        raise InputError(f"No {items.noun} has a label to learn from. {remedy}")
    if kinds < 2:
        raise InputError(f"All labelled {items.noun}s have the same label. Label others too.")
    if len(np.unique(groups_of(items.fold_groups, rows))) < 2:
        raise InputError("All labelled graphs are the same graph. Label others too.")
    if items.targets is not None and len(rows) < _FEWEST_NUMBERS:
        raise InputError(f"A regression needs {_FEWEST_NUMBERS} labels, and has {len(rows)}.")
    if items.targets is None and kinds > MOST_CLASSES:
        raise InputError(
            f"The labels have {kinds:,} classes, and at most {MOST_CLASSES:,} are predicted. "
            f"Group them, or if they are measurements, pass {option('label_kind', 'numbers')}."
        )
    if items.targets is None:
        require_memory(64 * kinds * len(rows), f"Learning {kinds:,} classes", "Group them.")


def _ridges(x: np.ndarray, y: np.ndarray, penalties: Sequence[float]) -> Iterator[Weights]:
    from sklearn.linear_model import Ridge

    for penalty in penalties:
        model = Ridge(penalty).fit(x.astype(np.float64), y)
        yield model.coef_[:, None], np.array([model.intercept_])


def _class_weights(y: np.ndarray) -> dict[int, float]:
    """Give each rare class the weight of the smallest common one, so that it is still predicted."""
    classes, sizes = np.unique(y, return_counts=True)
    common = sizes[sizes >= _FOLDS]
    wanted = min(common.min() if len(common) else sizes.max(), _MOST_RARE_WEIGHT)
    return dict(zip(classes.tolist(), np.maximum(wanted / sizes, 1), strict=True))


def _fits(x: Matrix, y: np.ndarray, plan: _Plan) -> Iterator[Weights]:
    """Yield the weight and the bias for each penalty."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    count, penalties, _ = plan
    if count == 0:
        yield from _ridges(x, y, penalties)
        return
    present, width = np.unique(y), x.shape[1]
    model = LogisticRegression(max_iter=300, warm_start=True)
    if plan.has_rare:
        model.set_params(fit_intercept=False, class_weight=_class_weights(y))
        constant = np.full((len(y), 1), _BIAS_INPUT, x.dtype)
        x = sparse.hstack([x, constant], "csr") if sparse.issparse(x) else np.hstack([x, constant])
    for penalty in penalties:
        weight, bias = np.zeros((width, count)), np.full(count, _ABSENT)
        bias[present] = 0
        if len(present) > 1:
            with warnings.catch_warnings():
                # The cross-validation scores the fit as it is.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                model.set_params(C=1 / penalty).fit(x, y)
            # Of two classes, only the second has weights.
            fitted = present[-len(model.coef_) :]
            weight[:, fitted] = model.coef_.T[:width]
            bias[fitted] = _BIAS_INPUT * model.coef_[:, -1] if plan.has_rare else model.intercept_
        yield weight, bias


def _folds(y: np.ndarray, plan: _Plan, groups: np.ndarray, seed: int) -> list[Fold]:
    if plan.classes:
        folds = stratified_folds(y, _FOLDS, seed, groups)
    else:
        folds = shuffled_folds(groups, _FOLDS, seed)
    return folds[: max(math.ceil(_ENOUGH_HELD_OUT * _FOLDS / len(y)), 2)]


def _held_out(x: Matrix, y: np.ndarray, plan: _Plan, folds: list[Fold], meter: Meter) -> _HeldOut:
    outputs = []
    for train, test in folds:
        fits = _fits(x[train], y[train], plan)
        outputs.append(np.stack([x[test] @ weight + bias for weight, bias in fits]))
        meter.done += 1
    rows = np.concatenate([test for _, test in folds])
    numbers = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])
    return _HeldOut(rows, y[rows], numbers, np.concatenate(outputs, 1))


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
            surprise, bounds=(0.2, 1 if plan.has_rare else 20), options={"xatol": 0.01}
        ).x
    return factor, np.square(softmax(factor * logits, 1) - wanted).sum(1)


def _validated(
    x: Matrix, y: np.ndarray, plan: _Plan, folds: list[Fold], meter: Meter
) -> _Validated:
    held = _held_out(x, y, plan, folds, meter)
    judged = [
        _calibrated(z, held.labels, plan)
        if plan.classes
        else (1.0, np.square(z[:, 0] - held.labels))
        for z in held.outputs
    ]
    losses = np.array([loss for _, loss in judged])
    best = int(losses.sum(1).argmin())
    # The other folds choose a fold's penalty, so that the choice does not flatter the score.
    choices = np.array([losses[:, held.folds != k].sum(1).argmin() for k in range(len(folds))])
    outputs = held.outputs[choices[held.folds], np.arange(len(held.rows))]
    guesses = outputs.argmax(1) if plan.classes else outputs[:, 0]
    chosen = plan._replace(penalties=[plan.penalties[best]])
    return _Validated(chosen, judged[best][0], held.rows, guesses, outputs)


def cross_validated(x: Matrix, labels: np.ndarray, seed: int) -> tuple[float, float | None]:
    """Return the accuracy that `learn` would report for these inputs of nodes, and the ROC-AUC."""
    y, groups = np.unique(labels, return_inverse=True)[1], np.arange(len(labels))
    plan = _Plan.for_classes(y, groups)
    with progress("labels", shown=False) as meter:
        found = _validated(x, y, plan, _folds(y, plan, groups, seed), meter)
    truth = y[found.rows]
    area = roc_auc(truth == 1, found.outputs[:, 1] - found.outputs[:, 0]) if y.max() == 1 else None
    return 100 * int((found.guesses == truth).sum()) / len(truth), area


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
    embeddings: Tensor, items: Items, verbose: bool = False, components: bool = False, seed: int = 0
) -> tuple[Predictor, Json]:
    """Return the predictor and its quality. The columns may be principal `components`.

    The quality is that on the labelled test rows of a given split, or else is cross-validated.
    """
    require_learnable(items)
    rows, y = given_labels(items)
    labelled, labels = _labelled_rows(items)
    tested, truth = (z[_are_tested(labelled, items)] for z in (labelled, labels))
    if items.fold_groups is not None:
        # The label of a test graph that equals a given one could be looked up.
        unseen = ~np.isin(items.fold_groups[tested], items.fold_groups[rows])
        tested, truth = tested[unseen], truth[unseen]
    groups, classes, plan = groups_of(items.fold_groups, rows), None, _Plan(0, _RIDGE_PENALTIES)
    if items.targets is None:
        codes, y = np.unique(y, return_inverse=True)
        classes = [k if items.class_names is None else items.class_names[k] for k in codes.tolist()]
        truth = np.where(np.isin(truth, codes), np.searchsorted(codes, truth), len(codes))
        plan = _Plan.for_classes(y, groups)
    mean, scale = _scaling(embeddings, items, components)
    sides = [] if items.sides is None else np.unique(items.sides[labelled]).tolist()
    types = None if items.types is None else sorted({*items.types_of(labelled)})
    side = sides[0] if len(sides) == 1 else None
    predictor = Predictor(classes, side, types, mean, scale, mean, mean)
    x, folds = predictor.inputs(embeddings[rows]).numpy(), _folds(y, plan, groups, seed)
    with progress("labels", len(folds) + 1, "fit", shown=verbose) as meter:
        found = _validated(x, y, plan, folds, meter)
        weight, bias = (torch.from_numpy(z * found.factor) for z in next(_fits(x, y, found.plan)))
        meter.done += 1
    predictor = predictor._replace(weight=weight, bias=bias)

    quality: Json = {"given": len(y)}
    if len(tested):
        quality["tested"] = len(tested)
        guesses = predictor.predict(embeddings, torch.from_numpy(tested))[0].numpy()
        count = len(np.unique(groups_of(items.fold_groups, tested)))
    else:
        truth, guesses = y[found.rows], found.guesses
        count = len(np.unique(groups[found.rows]))
        if count <= plan.classes:
            count = 0  # If each class has one item, none is left to learn a held-out one from.
    if classes is None:
        return predictor, quality | {"r2": r_squared(truth, guesses)}
    return predictor, quality | class_quality(classes, y, truth, guesses, count)
