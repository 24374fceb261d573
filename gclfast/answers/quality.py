"""Compares predicted labels with the true ones."""

import numpy as np

from gclfast.runtime.typing import Json

_CONFUSED_CLASSES = 20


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


def number_quality(y: np.ndarray, truth: np.ndarray, guesses: np.ndarray) -> Json:
    """The control is to answer the median of the given labels `y` each time."""
    spread = np.square(truth - truth.mean()).sum()
    return {
        "r2": float(1 - np.square(guesses - truth).sum() / spread) if spread else None,
        "mean_error": float(np.abs(guesses - truth).mean()),
        "mean_error_of_median": float(np.abs(np.median(y) - truth).mean()),
    }


def _ranking_quality(
    classes: list[object], rarer: int, truth: np.ndarray, logits: np.ndarray
) -> Json:
    from sklearn.metrics import average_precision_score

    wanted, margins = truth == rarer, logits[:, rarer] - logits[:, 1 - rarer]
    if wanted.all() or not wanted.any():
        return {}
    return {
        "roc_auc": roc_auc(wanted, margins),
        "average_precision": 100 * float(average_precision_score(wanted, margins)),
        "positive": classes[rarer],
        "positive_share": 100 * float(wanted.mean()),
    }


def class_quality(
    classes: list[object], y: np.ndarray, truth: np.ndarray, logits: np.ndarray, count: int
) -> Json:
    """Compare the guesses with the truth, which rests on `count` different items."""
    guesses = logits.argmax(1)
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
    accuracy, more = percent(sum(right), len(truth)), dict[str, object]()
    if count and len(classes) == 2:
        more |= _ranking_quality(classes, int(given[1] <= given[0]), truth, logits)
    if count and len(classes) <= _CONFUSED_CLASSES:
        cells = np.bincount(truth * len(classes) + guesses, minlength=len(classes) ** 2)
        more["confusion"] = cells[: len(classes) ** 2].reshape(len(classes), -1).tolist()
    return more | {
        "accuracy": accuracy,
        "accuracy_interval": None if accuracy is None else share_interval(accuracy, count),
        "majority": 100 * tried[int(np.argmax(given))] / len(truth),
        "classes": table,
    }
