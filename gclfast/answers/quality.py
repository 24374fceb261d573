"""Compares predicted labels with the true ones."""

import numpy as np

from gclfast.runtime.typing import Json


def share_interval(percent: float, count: int) -> list[float]:
    """Return Wilson's 95% confidence interval for a share of `count` items, in percent."""
    from scipy.stats import binomtest

    interval = binomtest(round(percent / 100 * count), count).proportion_ci(method="wilson")
    return [100 * float(bound) for bound in interval]


def roc_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return it in percent. It is 50 if either class is absent."""
    from scipy.stats import rankdata

    count, pairs = is_positive.sum(), int(is_positive.sum()) * int((~is_positive).sum())
    wins = rankdata(scores)[is_positive].sum() - count * (count + 1) / 2
    return float(100 * wins / pairs) if pairs else 50.0


def r_squared(truth: np.ndarray, guesses: np.ndarray) -> float | None:
    spread = np.square(truth - truth.mean()).sum()
    return float(1 - np.square(guesses - truth).sum() / spread) if spread else None


def class_quality(
    classes: list[object], y: np.ndarray, truth: np.ndarray, guesses: np.ndarray, count: int
) -> Json:
    """Compare the guesses with the truth, which rests on `count` different items."""
    given, tried, chosen, right = (
        np.bincount(values, minlength=len(classes)).tolist()
        for values in (y, truth, guesses, truth[truth == guesses])
    )

    def percent(part: int, whole: int) -> float | None:
        return 100 * part / whole if whole and count else None

    # Only the truth may have further classes, which the predictor never saw.
    table = [
        {"label": label, "given": n, "recall": percent(r, t), "precision": percent(r, c)}
        for label, n, t, c, r in zip(classes, given, tried, chosen, right, strict=False)
    ]
    accuracy = percent(sum(right), len(truth))
    return {
        "accuracy": accuracy,
        "accuracy_interval": None if accuracy is None else share_interval(accuracy, count),
        "majority": 100 * tried[int(np.argmax(given))] / len(truth),
        "classes": table,
    }
