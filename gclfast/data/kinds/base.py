"""What a kind of column is. The rest of the package only loops over the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from gclfast.data.column import Column
from gclfast.runtime.typing import Matrix

# A column of categories, lists or text gives at most its most frequent ones.
MOST_FEATURES = 4096


class ColumnKind(ABC):
    """A subclass is a frozen dataclass that turns a column into features. It is saved as JSON."""

    noun: ClassVar[str]  # The notes say that the column holds this.
    # The features are multiplied by this. Without it, each is scaled like a column of numbers.
    weight: ClassVar[float | None] = None

    @classmethod
    @abstractmethod
    def fit(cls, column: Column) -> "ColumnKind | None":
        """Learn from a training column, or return None if it is not of this kind."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def encode(self, column: Column) -> Matrix:
        """Return a row of `width` unscaled features for each cell. NaN marks a missing value."""


def feature_weights(kinds: Sequence[ColumnKind]) -> np.ndarray:
    """Return the `weight` of each feature's kind, with NaN for None."""
    weights = np.array([kind.weight for kind in kinds], np.float64)
    return weights.repeat([kind.width for kind in kinds])
