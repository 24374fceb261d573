"""Says how far a model prepares its inputs, and fits the steps for nodes and collections alike."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gclfast.data.kinds.base import ColumnKind, feature_weights
from gclfast.data.kinds.categories import Categories
from gclfast.data.kinds.numbers import Numbers
from gclfast.data.kinds.sentences import Sentences
from gclfast.data.kinds.text import Text
from gclfast.data.kinds.unused import Empty
from gclfast.data.node_table import NodeTable
from gclfast.data.scaling import Scaling, fitted_scaling
from gclfast.data.tails import Tail, fitted_tails, tamed
from gclfast.errors import InputError, option
from gclfast.runtime.typing import Matrix

LEVELS = ("all", "tables", "basic")
LEVELS_HELP = (
    "all: clip wild numbers, take logarithms of skewed ones, leave out ids, add up repeated edges "
    "and damp heavy weights; tables: the same, but arrays and tensors stay as they are; basic: "
    "only standardise tables"
)
TEXT_MODEL_HELP = "the name or folder of a sentence-transformers model, to encode text columns with"


def require_model_name(name: str, value: object) -> None:
    if not isinstance(value, (str, os.PathLike)) or value == "":
        raise InputError(f"{name} must be the name or the folder of a model, got {value!r}.")


class Preprocessing(NamedTuple):
    level: str = "tables"
    text_model: str | None = None
    separates: bool = False  # Direction, relations and types are then told apart.

    def is_thorough(self, from_tables: bool) -> bool:
        return self.level == "all" or (self.level == "tables" and from_tables)

    def kinds(self, table: NodeTable | None) -> tuple[ColumnKind, ...]:
        """Return how to take each column of a training table."""
        columns, kinds = ((), []) if table is None else (table.columns, [*table.kinds])
        for place, column in enumerate(columns if self.level == "basic" else ()):
            if column.words is None and not isinstance(kinds[place], Empty):
                kinds[place] = Numbers()
            elif column.declared == "categories":
                kinds[place] = Categories.fit(column) or kinds[place]
        if self.text_model is None:
            return tuple(kinds)
        if not any(isinstance(kind, Text) for kind in kinds):
            raise InputError(
                f"{option('text_model')} encodes free text, and no column of the features holds "
                f"any. Name one with {option('text_columns')}."
            )
        sentences = Sentences.of(self.text_model)
        return tuple(sentences if isinstance(kind, Text) else kind for kind in kinds)


def fitted_steps(
    matrix: Matrix, kinds: Sequence[ColumnKind], tames: bool
) -> tuple[tuple[Tail, ...], Scaling]:
    """Return how to tame and then scale the features that these kinds, if any, have made."""
    scale = feature_weights(kinds) if kinds else np.full(matrix.shape[1], np.nan)
    center, free = np.zeros(len(scale)), np.flatnonzero(np.isnan(scale))
    tails: tuple[Tail, ...] = ()
    if len(free):
        matrix = matrix if len(free) == len(scale) else matrix[:, free]
        tails = fitted_tails(matrix) if tames else ()
        center[free], scale[free] = fitted_scaling(tamed(matrix, tails))
    tails = tuple((int(free[column]), knee, low, high) for column, knee, low, high in tails)
    return tails, Scaling(tuple(center.tolist()), tuple(scale.tolist()))
