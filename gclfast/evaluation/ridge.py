"""Scores by ridge regression in 10 folds, in time linear in the graphs.

Each fold chooses its penalty by leaving out one of its training graphs at a time.
"""

import numpy as np

from gclfast.evaluation.folds import FOLDS, labelled_folds

_PENALTIES, _LANDMARKS = np.logspace(-5, 3, 17), 1024


def _scaled(inputs: np.ndarray) -> np.ndarray:
    """Centre the rows and give them a mean squared length of 1, so that units do not matter."""
    rows = inputs - inputs.mean(0, dtype=np.float64)
    return rows / (np.sqrt(rows.var(0).sum()) or 1)


def ridge_r2(inputs: np.ndarray, targets: np.ndarray, seed: int) -> float:
    """Return R² of all the held-out predictions, in percent. A target of NaN is left out."""
    from sklearn.linear_model import RidgeCV
    from sklearn.metrics import r2_score
    from sklearn.model_selection import KFold, cross_val_predict

    known = ~np.isnan(targets)
    folds = KFold(FOLDS, shuffle=True, random_state=seed % 2**32)
    rows, values = _scaled(inputs[known]), targets[known]
    return 100 * r2_score(values, cross_val_predict(RidgeCV(_PENALTIES), rows, values, cv=folds))


def kernel_ridge_accuracy(inputs: np.ndarray, labels: np.ndarray, seed: int) -> float:
    """Classify by least squares on Nyström features of the SVM's kernel. Return percent."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeClassifierCV

    inputs, labels = inputs[labels >= 0].astype(np.float64), labels[labels >= 0]
    gamma, count = 1 / (inputs.shape[1] * inputs.var() or 1), min(_LANDMARKS, len(labels))
    features = Nystroem(gamma=gamma, n_components=count, random_state=seed % 2**32)
    rows = features.fit_transform(inputs)
    scores = [
        RidgeClassifierCV(_PENALTIES)
        .fit(rows[train], labels[train])
        .score(rows[test], labels[test])
        for train, test in labelled_folds(labels, seed)
    ]
    return 100 * float(np.mean(scores))
