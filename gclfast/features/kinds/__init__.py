"""The kinds of column that a model can read. A kind is one file, and one entry in `KINDS`."""

from typing import Protocol

from gclfast.data.columns import Column
from gclfast.features.kinds.categories import Categories
from gclfast.features.kinds.numbers import Numbers
from gclfast.runtime.typing import Matrix


class ColumnKind(Protocol):
    """A frozen dataclass that turns one column into features. Its fields are saved as JSON."""

    @classmethod
    def fit(cls, column: Column) -> "ColumnKind | None":
        """Learn from a training column, or return None if it is not of this kind."""

    @property
    def width(self) -> int: ...

    def encode(self, column: Column) -> Matrix:
        """Return a row of `width` unscaled features for each cell. NaN marks a missing value."""


# A column has the first of these kinds that takes it. Saved models hold the names.
KINDS: dict[str, type[ColumnKind]] = {"categories": Categories, "numbers": Numbers}
