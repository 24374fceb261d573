"""Finds how far to damp the edges' weights, so that a few heavy edges do not silence the rest."""

import numpy as np

# The logarithms of the weights keep at most this deviation in a sparse graph, whose edges say much
# by existing. A complete graph has all its structure in the weights, and keeps the second more.
_SPREAD, _SPREAD_IF_COMPLETE = 0.4, 2.0
# The heaviest edge is at most so many of those deviations above the median.
_HEAVIEST = 6.0


def damping_power(weights: np.ndarray, nodes: int) -> float:
    """Return the power to raise these positive weights to. There is one for each linked pair."""
    if len(weights) < 2:
        return 1.0
    logarithms, density = np.log(weights), len(weights) / (nodes * (nodes - 1) / 2)
    spread = max(logarithms.std(), (logarithms.max() - np.median(logarithms)) / _HEAVIEST)
    allowed = _SPREAD + _SPREAD_IF_COMPLETE * density
    return float(allowed / spread) if spread > allowed else 1.0
