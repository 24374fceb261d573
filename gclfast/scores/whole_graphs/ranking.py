"""Scores classes on a given split, by logistic regression on frozen embeddings."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from gclfast.answers.folds import groups_of, stratified_folds
from gclfast.data.graph import Split
from gclfast.scores.whole_graphs.svm import INNER_FOLDS, PENALTIES

_RARE_SHARE, _DEFAULT_PENALTY = 0.2, 1.0


def can_rank(labels: np.ndarray, split: Split) -> bool:
    """Return whether ROC-AUC is defined: the training and test graphs have the same two classes."""
    classes = np.unique(labels[split.train])
    return len(classes) == 2 and np.array_equal(classes, np.unique(labels[split.test]))


def has_rare_class(labels: np.ndarray) -> bool:
    """Of two classes, one is so rare that accuracy says little, and ROC-AUC takes its place."""
    sizes = np.unique(labels, return_counts=True)[1]
    return len(sizes) == 2 and bool(sizes.min() < _RARE_SHARE * len(labels))


def _fits(rows: np.ndarray, labels: np.ndarray, penalties: tuple[float, ...]) -> Iterator[Any]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    # Newton's method is the faster for two classes, but its Hessian grows with their square.
    solver = "newton-cholesky" if len(np.unique(labels)) == 2 else "lbfgs"
    for penalty in penalties:
        with warnings.catch_warnings():
            # The held-out graphs score the fit as it is.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model = LogisticRegression(C=penalty, solver=solver).fit(rows, labels)
        yield model


def split_scores(
    inputs: np.ndarray, labels: np.ndarray, split: Split, groups: np.ndarray | None = None
) -> dict[str, float]:
    """Return the test graphs' accuracy in percent, and their ROC-AUC where it is defined.

    The validation graphs choose C. If they cannot, folds of the training graphs do.
    """
    from sklearn.metrics import roc_auc_score
    from sklearn.preprocessing import StandardScaler

    train, validation, test = split
    rows = StandardScaler().fit(inputs[train]).transform(inputs.astype(np.float64))

    def area(model: Any, graphs: np.ndarray) -> float:
        positive = labels[graphs] == model.classes_[1]
        return 100 * float(roc_auc_score(positive, model.decision_function(rows[graphs])))

    def accuracy(model: Any, graphs: np.ndarray) -> float:
        return 100 * float(model.score(rows[graphs], labels[graphs]))

    def can_judge(given: np.ndarray, held: np.ndarray) -> bool:
        if measure is area:
            return can_rank(labels, Split(given, held[:0], held))
        return len(held) > 0 and len(np.unique(labels[given])) > 1

    measure = area if has_rare_class(labels[train]) else accuracy
    folds = [(train, validation)]
    if not can_judge(train, validation):
        inner = stratified_folds(labels[train], INNER_FOLDS, None, groups_of(groups, train))
        folds = [(train[a], train[b]) for a, b in inner if can_judge(train[a], train[b])]
    tried = [
        [measure(model, held) for model in _fits(rows[given], labels[given], PENALTIES)]
        for given, held in folds
    ]
    penalty = PENALTIES[np.mean(tried, axis=0).argmax()] if tried else _DEFAULT_PENALTY
    (best,) = _fits(rows[train], labels[train], (penalty,))
    scores = {"accuracy": accuracy(best, test)}
    if can_rank(labels, split):
        scores["roc_auc"] = area(best, test)
    return scores
