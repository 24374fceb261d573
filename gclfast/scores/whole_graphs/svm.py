"""The SVM protocol: 10-fold cross-validation, with C chosen within each fold's training graphs."""

import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import combinations

import numpy as np
import torch

from gclfast.answers.folds import Fold, groups_of, stratified_folds
from gclfast.ops.cpu import HOST
from gclfast.scores.folds import labelled_folds

PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)
INNER_FOLDS = 5
# The protocol's time and memory grow with the square of the graphs, so it ends here.
MOST_GRAPHS = 6000
_WORKERS_BYTES = 1e9
# Each pair of classes has its own machine. libsvm is the faster where those are small or many.
_NATIVE_FROM_GRAPHS, _NATIVE_UP_TO_CLASSES = 500, 10


class _Machines:
    """These are scikit-learn's default `SVC`, on distances that are computed once."""

    def __init__(self, inputs: np.ndarray, labels: np.ndarray, native: bool = False) -> None:
        from sklearn.metrics.pairwise import euclidean_distances

        inputs = inputs.astype(np.float64)
        self._sums, self._width = (inputs.sum(1), np.square(inputs).sum(1)), inputs.shape[1]
        squares = euclidean_distances(inputs - inputs.mean(0), squared=True)
        # A unit of their own keeps the squares within the range of float32.
        self._unit = squares.max() or 1.0
        squares /= self._unit
        self._squares = squares.astype(np.float32) if native else squares
        self._labels, self._native = labels, native
        self.cancelled = threading.Event()

    def _gamma(self, train: np.ndarray) -> float:
        """Return what scikit-learn calls "scale": 1 / (width * the variance of all entries)."""
        total, squares = (sums[train].mean() for sums in self._sums)
        return self._unit / (max(squares - total**2 / self._width, 0) or 1)

    def _check_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

    def _native_predictions(self, fold: Fold, penalties: tuple[float, ...]) -> np.ndarray:
        (train, test), labels, gamma = fold, self._labels, self._gamma(fold[0])
        classes = np.unique(labels[train])
        votes = np.zeros((len(classes), len(penalties), len(test)), int)
        decisions = np.empty((len(penalties), len(labels)))
        for first, second in combinations(range(len(classes)), 2):
            self._check_cancelled()
            rows = train[np.isin(labels[train], classes[[first, second]])]
            signs = np.where(labels[rows] == classes[first], 1.0, -1.0)
            HOST.run.svm_path(self._squares, gamma, rows, signs, np.array(penalties), decisions)
            wins = decisions[:, test] > 0
            votes[first] += wins
            votes[second] += ~wins
        return classes[votes.argmax(0)]

    def _libsvm_predictions(self, fold: Fold, penalties: tuple[float, ...]) -> np.ndarray:
        from sklearn import config_context
        from sklearn.svm import SVC

        train, gamma = fold[0], self._gamma(fold[0])
        if len(classes := np.unique(self._labels[train])) == 1:
            # All graphs of the other classes are equal, and so are held out together.
            return np.full((len(penalties), len(fold[1])), classes[0])
        known, asked = (np.exp(-gamma * self._squares[np.ix_(rows, train)]) for rows in fold)

        def predicted(penalty: float) -> np.ndarray:
            self._check_cancelled()
            # The shrinking heuristic reaches the same optimum, and pays only in long searches.
            svm = SVC(C=penalty, kernel="precomputed", shrinking=penalty >= 100)
            return svm.fit(known, self._labels[train]).predict(asked)

        with config_context(assume_finite=True, skip_parameter_validation=True):
            return np.array([predicted(penalty) for penalty in penalties])

    def accuracies(self, fold: Fold, penalties: tuple[float, ...]) -> np.ndarray:
        predict = self._native_predictions if self._native else self._libsvm_predictions
        return (predict(fold, penalties) == self._labels[fold[1]]).mean(1)

    def tuned_accuracy(self, fold: Fold, groups: np.ndarray | None = None) -> float:
        train = fold[0]
        inner = stratified_folds(self._labels[train], INNER_FOLDS, None, groups_of(groups, train))
        scores = [self.accuracies((train[a], train[b]), PENALTIES) for a, b in inner]
        return self.accuracies(fold, (PENALTIES[np.mean(scores, axis=0).argmax()],))[0]


def svm_accuracy(
    inputs: np.ndarray,
    labels: np.ndarray,
    seed: int,
    native: bool = False,
    groups: np.ndarray | None = None,
) -> float:
    """Return the mean over the folds that `seed` draws, in percent.

    With `native`, large problems go to the package's own solver, which has libsvm's tolerance.
    """
    known = np.flatnonzero(labels >= 0)
    inputs, labels, groups = inputs[known], labels[known], groups_of(groups, known)
    native &= len(labels) >= _NATIVE_FROM_GRAPHS and len(np.unique(labels)) <= _NATIVE_UP_TO_CLASSES
    folds, machines = labelled_folds(labels, seed, groups), _Machines(inputs, labels, native)
    affordable = 1 + int(_WORKERS_BYTES / ((4 if native else 16) * len(labels) ** 2))
    pool = ThreadPoolExecutor(min(torch.get_num_threads(), affordable))  # Both release the GIL.
    try:
        scores = pool.map(lambda fold: machines.tuned_accuracy(fold, groups), folds)
        return 100 * float(np.mean(list(scores)))
    finally:
        machines.cancelled.set()  # After Ctrl-C, a running fold ends with its current fit.
        pool.shutdown(wait=False, cancel_futures=True)
