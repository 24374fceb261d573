"""Holds all that a run has found. The summary, the report and the folder only show it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gclfast.data.items import Items
from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.scoring import Section
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings


class Training(NamedTuple):
    method: str
    remarks: list[str]
    sections: list[Section]
    unscored_because: list[str]
    curves: list[list[float]]  # Each run has a loss for each epoch.


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    model: AnyEmbedder
    items: Items
    values: np.ndarray
    factors: np.ndarray | None  # These are each whole graph's factor probabilities.
    answers: "dict[str, DataFrame]"
    metrics: Json
    training: Training | None  # It is None where a saved model was only applied.
    embedded: "Callable[[], Embeddings]"  # It loads pandas, and returns the same object each time.
    # Ranks have written these files. `values` may then be a sample, and `embedded` one column.
    parts: Sequence[Path] = ()
