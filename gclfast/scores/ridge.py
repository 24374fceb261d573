"""Scores by ridge regression, in time linear in the graphs.

Without validation graphs, the penalty is chosen by leaving out one training graph at a time.
"""

import numpy as np
from scipy import sparse

from gclfast.answers.folds import groups_of, shuffled_folds
from gclfast.data.graph import Split
from gclfast.scores.folds import FOLDS, labelled_folds

_PENALTIES, _LANDMARKS = np.logspace(-5, 3, 17), 1024


def _scaled(inputs: np.ndarray) -> np.ndarray:
    """Centre the rows and give them a mean squared length of 1, so that units do not matter."""
    rows = inputs - inputs.mean(0, dtype=np.float64)
    return rows / (np.sqrt(rows.var(0).sum()) or 1)


def _predictions(
    rows: np.ndarray, targets: np.ndarray, split: Split, groups: np.ndarray
) -> np.ndarray:
    """Predict the test rows, for targets in columns.

    The result is that of scikit-learn's RidgeCV, which is several times slower because it repeats
    the product with the eigenvectors for each penalty.
    """
    train, validation, test = split
    # Equal graphs become one row with their mean target, so that they are left out together.
    _, members, sizes = np.unique(groups[train], return_inverse=True, return_counts=True)
    merge = sparse.csr_array((1 / sizes[members], (members, train)), (len(sizes), len(rows)))
    centered, wanted = merge @ rows, merge @ targets
    center, mean = centered.mean(0), wanted.mean(0)
    centered, wanted = centered - center, wanted - mean
    variances, axes = np.linalg.eigh(centered.T @ centered)
    centered = centered @ axes
    shrinkage = 1 / (variances.clip(0)[:, None] + _PENALTIES)
    moments = centered.T @ wanted
    if len(validation):
        centered, wanted = (rows[validation] - center) @ axes, targets[validation] - mean
        leverages = np.zeros((1, len(_PENALTIES)))
    else:
        leverages = np.square(centered) @ shrinkage + 1 / len(sizes)
    errors = [
        np.square((wanted - centered @ (moments * factors[:, None])).T / (1 - leverage)).sum()
        for factors, leverage in zip(shrinkage.T, leverages.T, strict=True)
    ]
    return mean + (rows[test] - center) @ (axes @ (moments * shrinkage[:, [np.argmin(errors)]]))


def ridge_r2(
    inputs: np.ndarray,
    targets: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
    split: Split | None = None,
) -> float:
    """Return R² in percent, on the split's test rows or else on all rows in 10 folds.

    A target of NaN is left out.
    """
    from sklearn.metrics import r2_score

    known = np.flatnonzero(~np.isnan(targets))
    rows, values = _scaled(inputs[known]), targets[known, None].astype(np.float64)
    groups = groups_of(groups, known)
    if rows.shape[1] > len(rows):
        # The triangular factor has the same inner products, in fewer columns.
        rows = np.transpose(np.linalg.qr(rows.T, mode="r"))
    if split is None:
        folds = shuffled_folds(groups, FOLDS, seed)
        splits = [Split(train, train[:0], test) for train, test in folds]
    else:
        splits = [Split(*(np.flatnonzero(np.isin(known, part)) for part in split))]
    predicted = np.vstack([_predictions(rows, values, each, groups) for each in splits])
    return 100 * r2_score(np.vstack([values[each.test] for each in splits]), predicted)


def kernel_ridge_accuracy(
    inputs: np.ndarray, labels: np.ndarray, seed: int, groups: np.ndarray | None = None
) -> float:
    """Classify by least squares on Nyström features of the SVM's kernel. Return percent."""
    from sklearn.kernel_approximation import Nystroem

    known = np.flatnonzero(labels >= 0)
    inputs, labels = inputs[known].astype(np.float64), labels[known]
    groups = groups_of(groups, known)
    gamma, count = 1 / (inputs.shape[1] * inputs.var() or 1), min(_LANDMARKS, len(labels))
    features = Nystroem(gamma=gamma, n_components=count, random_state=seed % 2**32)
    rows = features.fit_transform(inputs)
    folds, classes = labelled_folds(labels, seed, groups), np.unique(labels)
    targets = (labels[:, None] == classes).astype(np.float64)
    scores = []
    for train, test in folds:
        outputs = _predictions(rows, targets, Split(train, train[:0], test), groups)
        scores.append(np.mean(classes[outputs.argmax(1)] == labels[test]))
    return 100 * float(np.mean(scores))
