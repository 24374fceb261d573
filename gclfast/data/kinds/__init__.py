"""The kinds of column that a model can read. A kind is one file, and one entry in `KINDS`."""

from gclfast.data.column import Column
from gclfast.data.kinds.base import ColumnKind
from gclfast.data.kinds.categories import Categories
from gclfast.data.kinds.dates import Dates
from gclfast.data.kinds.lists import Lists
from gclfast.data.kinds.numbers import Numbers
from gclfast.data.kinds.quantities import Quantities
from gclfast.data.kinds.sentences import Sentences
from gclfast.data.kinds.text import Text
from gclfast.data.kinds.unused import Empty, Ids, NumberedIds

# A column has the first of these kinds that takes it. Saved models hold the names.
KINDS: dict[str, type[ColumnKind]] = {
    "empty": Empty,
    "numbered ids": NumberedIds,
    "numbers": Numbers,
    "dates": Dates,
    "quantities": Quantities,
    "lists": Lists,
    "text": Text,
    "sentences": Sentences,
    "categories": Categories,
    "ids": Ids,
}


def kind_of(column: Column) -> ColumnKind:
    return next(found for kind in KINDS.values() if (found := kind.fit(column)) is not None)
