"""Folds for cross-validation. Items of one group, such as equal graphs, share a fold."""

import warnings

import numpy as np

Fold = tuple[np.ndarray, np.ndarray]  # It has the indices to train on and those to test on.


def _fold_numbers(labels: np.ndarray, count: int, seed: int | None) -> np.ndarray:
    from sklearn.model_selection import StratifiedKFold

    numbers, state = np.empty(len(labels), int), None if seed is None else seed % 2**32
    if np.unique(labels, return_counts=True)[1].max() < count:
        # scikit-learn refuses classes that are all this small. Dealing them out stratifies too.
        order = np.random.default_rng(state or 0).permutation(len(labels))
        numbers[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % count
        return numbers
    with warnings.catch_warnings():
        # A rare class is merely absent from some test folds.
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        splitter = StratifiedKFold(count, shuffle=seed is not None, random_state=state)
        for number, (_, test) in enumerate(splitter.split(labels, labels)):
            numbers[test] = number
    return numbers


def stratified_folds(
    labels: np.ndarray, count: int, seed: int | None, groups: np.ndarray | None = None
) -> list[Fold]:
    """Divide the items into folds, after shuffling them if there is a seed.

    With fewer groups than `count`, each group is a fold. A single group gives no folds.
    """
    # A group's first item stands for it. StratifiedGroupKFold loops over the groups in Python, and
    # would give other folds than the plain ones where no two items are equal.
    groups = np.arange(len(labels)) if groups is None else groups
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    if (count := min(count, len(first))) < 2:
        return []
    numbers = _fold_numbers(labels[first], count, seed)[members]
    return [(np.flatnonzero(numbers != k), np.flatnonzero(numbers == k)) for k in range(count)]


def shuffled_folds(groups: np.ndarray, count: int, seed: int) -> list[Fold]:
    """Divide items without classes into folds. There must be at least two groups."""
    from sklearn.model_selection import KFold

    distinct = np.unique(groups)
    splitter = KFold(min(count, len(distinct)), shuffle=True, random_state=seed % 2**32)
    held = (np.isin(groups, distinct[test]) for _, test in splitter.split(distinct))
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in held]


def groups_of(groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Return the groups of the rows with these indices. Without groups, each row is its own."""
    return rows if groups is None else groups[rows]
