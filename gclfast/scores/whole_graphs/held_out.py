"""Which labelled graphs a task holds out: the test graphs of a given split, or each in turn."""

import numpy as np

from gclfast.data.collection import Collection
from gclfast.data.graph import Split
from gclfast.scores.folds import FOLDS


def known_split(data: Collection, known: np.ndarray) -> Split | None:
    """Return the given split, with only the graphs whose labels are `known`.

    A test graph that equals one of the others is left out, since its label could be looked up.
    """
    if data.split is None:
        return None
    train, validation, test = (part[known[part]] for part in data.split)
    seen = data.fold_groups[np.concatenate([train, validation])]
    return Split(train, validation, test[~np.isin(data.fold_groups[test], seen)])


def split_remarks(data: Collection, known: np.ndarray) -> list[str]:
    split = known_split(data, known)
    if split is None or data.split is None:
        return []
    repeated = int(known[data.split.test].sum()) - len(split.test)
    return [f"{repeated:,} test graphs equal training ones, and are not scored"] if repeated else []


def tested_count(data: Collection, known: np.ndarray) -> int:
    """Return the number of different graphs that a score rests on."""
    split = known_split(data, known)
    return len(np.unique(data.fold_groups[known if split is None else split.test]))


def why_none_held_out(data: Collection, labels: np.ndarray, known: np.ndarray) -> str | None:
    """Return why no labels can be held out and predicted, to follow the word "because"."""
    split, count = known_split(data, known), tested_count(data, known)
    if split is None:
        if count >= FOLDS:
            return None
        return f"{FOLDS} folds need {FOLDS} different labelled graphs, and there are {count}"
    if count == 0:
        return (
            "the given split has no test graph with a label that differs from all training graphs"
        )
    if min(len(np.unique(z[split.train])) for z in (labels, data.fold_groups)) < 2:
        return "the given split needs two different training graphs with different labels"
    return None
