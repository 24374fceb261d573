"""Marks the items that are unlike all those from whose labels a predictor learned."""

from typing import NamedTuple

import numpy as np

from gclfast.runtime.arrays import sampled_rows

# A measure may leave its range by the first share of it, and a distance its largest by the second.
_MARGIN, _FARTHER, _FITTED_ROWS = 0.1, 1.5, 1 << 16
# Few rows show only a part of the true range, so this over their number is added to both shares.
_SLACK = 10
_BLOCK_ROWS = 1024


class Familiar(NamedTuple):
    """The bounds of the training items' measures, and of their embeddings' distance."""

    low: np.ndarray
    high: np.ndarray
    center: np.ndarray
    scale: np.ndarray  # A distance of 1 is the farthest that is familiar.

    @classmethod
    def of(cls, embeddings: np.ndarray, measures: np.ndarray, rows: np.ndarray) -> "Familiar":
        low, high = measures[rows].min(0).astype(np.float64), measures[rows].max(0)
        some = embeddings[rows[sampled_rows(len(rows), _FITTED_ROWS)]]
        center, variances = some.mean(0), some.var(0)
        # An axis that training hardly used must not count for more than a typical one.
        scale = (variances + variances.mean() + 1e-30) ** -0.5
        slack = _SLACK / len(rows)
        scale /= (_FARTHER + slack) * np.linalg.norm((some - center) * scale, axis=1).max() or 1
        margin = (_MARGIN + slack) * (high - low) + 1e-5 * np.abs(high)
        return cls(low - margin, high + margin, center, scale)

    def excludes(self, embeddings: np.ndarray, measures: np.ndarray) -> np.ndarray:
        blocks = np.array_split(embeddings, 1 + len(embeddings) // _BLOCK_ROWS)
        distances = [np.linalg.norm((z - self.center) * self.scale, axis=1) for z in blocks]
        is_far = np.concatenate(distances) > 1
        if measures.shape[1] != len(self.low):
            return is_far
        return is_far | ((measures < self.low) | (measures > self.high)).any(1)
