"""The ten folds in which labelled graphs are scored."""

import numpy as np

from gclfast.answers.folds import Fold, groups_of, stratified_folds
from gclfast.errors import InputError, option
from gclfast.scores.task import skip_scoring

FOLDS = 10
# The SVM fits a machine for each two classes, so that more would take hours.
_MOST_CLASSES = 1000


def labelled_folds(labels: np.ndarray, seed: int, groups: np.ndarray | None = None) -> list[Fold]:
    """Return the ten folds of the graphs whose labels are not negative."""
    graphs = np.flatnonzero(labels >= 0)
    sizes = np.sort(np.unique(labels[graphs], return_counts=True)[1])[::-1]
    if len(sizes) > _MOST_CLASSES:
        raise InputError(
            f"The {len(graphs):,} labelled graphs have {len(sizes):,} classes, and scoring takes "
            f"at most {_MOST_CLASSES:,}. Group the labels into fewer classes, or {skip_scoring()}."
        )
    if len(sizes) < 2 or sizes[1] < FOLDS:
        found = " and ".join(map(str, sizes[:2]))
        found = f"the two largest have {found}" if len(sizes) > 1 else "there is only one class"
        raise InputError(
            f"Too few graphs for {FOLDS} folds: scoring needs two classes of at least {FOLDS} "
            f"labelled graphs each, and {found}. If the labels are measurements, pass "
            f"{option('label_kind', 'numbers')}. Label more graphs, or {skip_scoring()}."
        )
    folds = stratified_folds(labels[graphs], FOLDS, seed, groups_of(groups, graphs))
    return [(graphs[train], graphs[test]) for train, test in folds]
