"""Finds the features that repeat the labels under another name, which would inflate every score.

A copy agrees with the labels on the rows that have both, but for a few typing errors. It counts
only if shuffled labels would hardly ever agree so well with any of the columns.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from gclfast.data.matrices import dense
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import Matrix

_LOG_CHANCE = math.log(1e-3)
# A rounded copy keeps the ranks nearly whole. A column with a few coarse steps does not.
_RANK_CORRELATION = 0.99
_SCREENED_PAIRS, _FEWEST_WITH_ERRORS = 1000, 50


class RowLabels(NamedTuple):
    """Holds the label of each row of features."""

    values: np.ndarray  # These are class numbers or measurements, and NaN where there is none.
    measured: bool
    items: np.ndarray  # Rows with the same number describe the same node or graph.


def _log_chance(sizes: np.ndarray) -> float:
    """Return the log probability that a shuffle leaves classes of these sizes as they are."""
    renamings = gammaln(np.unique(sizes, return_counts=True)[1] + 1).sum()
    return float(renamings + gammaln(sizes + 1).sum() - gammaln(sizes.sum() + 1))


def _allowed_errors(rows: int) -> int:
    return max(rows // 100, 1) if rows >= _FEWEST_WITH_ERRORS else 0


def _is_renaming(column: np.ndarray, labels: np.ndarray, limit: float) -> bool:
    values, classes = (np.unique(cells, return_inverse=True)[1] for cells in (column, labels))
    pairs, counts = np.unique(values * len(labels) + classes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    # A value stands for a class if each is most often found with the other.
    of_value, of_class = divmod(pairs[order], len(labels))
    firsts = [np.unique(cells, return_index=True)[1] for cells in (of_value, of_class)]
    sizes = counts[order][np.intersect1d(firsts[0], firsts[1])]
    errors = len(labels) - int(sizes.sum())
    # Errors must be few beside the smaller classes too, or a rare class would have many copies.
    if errors > min(_allowed_errors(len(labels)), (sizes.sum() - sizes.max(initial=0)) // 10):
        return False
    return _log_chance(sizes) + errors * math.log(len(labels) + 1) < limit


def _is_conversion(column: np.ndarray, labels: np.ndarray, limit: float) -> bool:
    """Return whether the column only rises or only falls with the labels, as other units do."""
    from scipy.stats import spearmanr

    steps = min(len(np.unique(column)), len(np.unique(labels)))
    if math.log(2) - math.lgamma(steps + 1) >= limit:
        return False
    rising = column if spearmanr(column, labels)[0] > 0 else -column
    order = np.lexsort((rising, labels))
    falls = np.flatnonzero(np.diff(rising[order]) < 0)
    if len(falls) > _allowed_errors(len(labels)):
        return False
    sound = np.delete(order, [*falls, *falls + 1])
    if (np.diff(rising[sound]) < 0).any():
        return False
    return bool(spearmanr(rising[sound], labels[sound])[0] > _RANK_CORRELATION)


def _marked_class(column: np.ndarray, labels: np.ndarray) -> float | None:
    """Return the class whose rows have the larger of the column's two values, as in a one-hot."""
    if len(values := np.unique(column)) != 2:
        return None
    marked = column == values[1]
    label = labels[marked.argmax()]
    return label if (marked == (labels == label)).all() else None


def label_values(labels: np.ndarray | None, targets: np.ndarray | None) -> np.ndarray | None:
    """Return each item's target or class as a number, with NaN where it has no label."""
    if targets is not None or labels is None:
        return targets
    return np.where(labels < 0, np.nan, labels)


def per_item(matrix: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return a row for each run of rows. A column that varies within a run is blanked."""
    low, high = (bound.reduceat(matrix, starts) for bound in (np.fmin, np.fmax))
    low[:, (low < high).any(axis=0)] = 0
    return low


def _changes(matrix: Matrix, rows: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count each column's rises and falls from rows[k] to rows[k + 1], for each k in `pairs`."""
    if not sparse.issparse(matrix):
        pairs = pairs[sampled_rows(len(pairs), _SCREENED_PAIRS)]
    before, after = matrix[rows[pairs]], matrix[rows[pairs + 1]]
    steps = after.astype(np.float64) - before.astype(np.float64)
    return (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)


def _candidates(matrix: Matrix, rows: np.ndarray, labels: np.ndarray, measured: bool) -> np.ndarray:
    """Rule out nearly all columns at once. The `rows` are sorted by their `labels`."""
    tied, errors = np.diff(labels) == 0, _allowed_errors(len(rows))
    changes = np.add(*_changes(matrix, rows, np.flatnonzero(tied)))
    possible, sizes = changes <= 2 * errors, np.unique(labels, return_counts=True)[1]
    fewest_filled: int | np.ndarray = len(sizes) // 2
    if measured:
        possible |= np.minimum(*_changes(matrix, rows, np.flatnonzero(~tied))) <= errors
    else:
        # A one-hot column fills one class exactly, and any other copy all classes but one.
        fewest_filled = np.where(changes == 0, 1, len(rows) - sizes.max() - errors)
    if sparse.issparse(matrix):
        possible &= (matrix[rows] != 0).sum(axis=0) >= fewest_filled
    return np.flatnonzero(possible)


def label_copies(matrix: Matrix, given: RowLabels) -> list[int]:
    """Return the columns that are copies, alone or as a one-hot group. A gap is NaN."""
    values, width = given.values, matrix.shape[1]
    rows = np.flatnonzero(~np.isnan(values))
    if len(np.unique(given.items[rows])) < len(rows):
        rows = rows[np.argsort(given.items[rows], kind="stable")]
        first = np.unique(given.items[rows], return_index=True)[1]
        matrix = per_item(dense(matrix[rows]), first)
        values, rows = values[rows[first]], np.arange(len(first))
    if not given.measured:
        # A mistyped label is a class of its own, which no column would mark.
        _, codes, counts = np.unique(values[rows], return_inverse=True, return_counts=True)
        if (counts == 1).sum() <= _allowed_errors(len(rows)) and (counts > 1).sum() > 1:
            rows = rows[counts[codes] > 1]
    rows = rows[np.argsort(values[rows], kind="stable")]
    labels, limit = values[rows], _LOG_CHANCE - math.log(width)
    sizes = np.unique(labels, return_counts=True)[1]
    if not given.measured and _log_chance(sizes) >= limit:
        return []
    copies, markers = [], {}
    candidates = _candidates(matrix, rows, labels, given.measured)
    columns = matrix[:, candidates][rows].T
    for place, position in enumerate(candidates.tolist()):
        column = dense(columns[[place]])[0].astype(np.float64)
        filled = ~np.isnan(column)
        known = column[filled], labels[filled]
        # A gap may itself stand for a class, as in a column of `yes` and empty cells.
        whole = np.where(filled, column, -np.inf), labels
        renamed = _is_renaming(*known, limit) or _is_renaming(*whole, limit)
        if renamed or (given.measured and _is_conversion(*known, limit)):
            copies.append(position)
        elif classes := {_marked_class(*known), _marked_class(*whole)} - {None}:
            markers[position] = classes.pop()
    # One class alone may have a true mark, as birds have feathers. A one-hot group marks all
    # classes, or all but one.
    marked = len(set(markers.values()))
    if marked >= len(sizes) - 1 and _log_chance(sizes) + marked * math.log(width) < _LOG_CHANCE:
        copies += markers
    return sorted(copies)
