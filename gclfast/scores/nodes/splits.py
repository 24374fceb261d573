"""Which labelled nodes the probe learns from, is tuned on and is scored on."""

import numpy as np

from gclfast.data.graph import Split
from gclfast.errors import InputError
from gclfast.scores.task import skip_scoring


def labelled_split(labels: np.ndarray, given: Split | None, seed: int) -> Split:
    """Return the given split, or else a random 10/10/80 one, without the negative labels."""
    if given is None:
        nodes = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
        tenth = max(len(nodes) // 10, 1)
        split = Split(*(np.sort(part) for part in np.split(nodes, [tenth, 2 * tenth])))
    else:
        split = Split(*(part[labels[part] >= 0] for part in given))
    if len(split.train) == 0 or len(split.test) == 0:
        raise InputError(
            f"The probe needs labelled nodes to train and to test on, and has {len(split.train)} "
            f"and {len(split.test)}. Label more nodes, or {skip_scoring()}."
        )
    return split
