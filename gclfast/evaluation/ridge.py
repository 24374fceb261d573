"""Scores by ridge regression in 10 folds, in time linear in the graphs.

Each fold chooses its penalty by leaving out one of its training graphs at a time.
"""

import numpy as np

from gclfast.evaluation.folds import FOLDS, Fold, labelled_folds

_PENALTIES, _LANDMARKS = np.logspace(-5, 3, 17), 1024


def _scaled(inputs: np.ndarray) -> np.ndarray:
    """Centre the rows and give them a mean squared length of 1, so that units do not matter."""
    rows = inputs - inputs.mean(0, dtype=np.float64)
    return rows / (np.sqrt(rows.var(0).sum()) or 1)


def _predictions(rows: np.ndarray, targets: np.ndarray, fold: Fold) -> np.ndarray:
    """Predict a fold's test rows, for targets in columns.

    The result is that of scikit-learn's RidgeCV, which is several times slower because it repeats
    the product with the eigenvectors for each penalty.
    """
    train, test = fold
    center, mean = rows[train].mean(0), targets[train].mean(0)
    centered, wanted = rows[train] - center, targets[train] - mean
    variances, axes = np.linalg.eigh(centered.T @ centered)
    centered = centered @ axes
    shrinkage = 1 / (variances.clip(0)[:, None] + _PENALTIES)
    leverages = np.square(centered) @ shrinkage + 1 / len(train)
    moments = centered.T @ wanted
    errors = [
        np.square((wanted - centered @ (moments * factors[:, None])).T / (1 - leverage)).sum()
        for factors, leverage in zip(shrinkage.T, leverages.T, strict=True)
    ]
    return mean + (rows[test] - center) @ (axes @ (moments * shrinkage[:, [np.argmin(errors)]]))


def ridge_r2(inputs: np.ndarray, targets: np.ndarray, seed: int) -> float:
    """Return R² of all the held-out predictions, in percent. A target of NaN is left out."""
    from sklearn.metrics import r2_score
    from sklearn.model_selection import KFold

    known = ~np.isnan(targets)
    folds = KFold(FOLDS, shuffle=True, random_state=seed % 2**32)
    rows, values = _scaled(inputs[known]), targets[known, None].astype(np.float64)
    if rows.shape[1] > len(rows):
        # The triangular factor has the same inner products, in fewer columns.
        rows = np.transpose(np.linalg.qr(rows.T, mode="r"))
    predicted = np.empty_like(values)
    for fold in folds.split(rows):
        predicted[fold[1]] = _predictions(rows, values, fold)
    return 100 * r2_score(values, predicted)


def kernel_ridge_accuracy(inputs: np.ndarray, labels: np.ndarray, seed: int) -> float:
    """Classify by least squares on Nyström features of the SVM's kernel. Return percent."""
    from sklearn.kernel_approximation import Nystroem

    inputs, labels = inputs[labels >= 0].astype(np.float64), labels[labels >= 0]
    gamma, count = 1 / (inputs.shape[1] * inputs.var() or 1), min(_LANDMARKS, len(labels))
    features = Nystroem(gamma=gamma, n_components=count, random_state=seed % 2**32)
    rows = features.fit_transform(inputs)
    folds, classes = labelled_folds(labels, seed), np.unique(labels)
    targets = (labels[:, None] == classes).astype(np.float64)
    scores = [
        np.mean(classes[_predictions(rows, targets, fold).argmax(1)] == labels[fold[1]])
        for fold in folds
    ]
    return 100 * float(np.mean(scores))
