"""A column of free text, as the vectors of a sentence-transformers model."""

import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gclfast.data.column import Column
from gclfast.data.kinds.base import ColumnKind
from gclfast.errors import InputError, option
from gclfast.runtime.progress import progress

_PROBE, _PROBED_VALUES, _CELLS_AT_ONCE = "A graph has nodes and edges.", 8, 1024


@lru_cache(maxsize=1)
def _loaded(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            f"The text model {name!r} needs sentence-transformers. Install it with `pip install "
            "sentence-transformers`, or install gclfast with its extra `text`."
        ) from error
    try:
        return SentenceTransformer(name, trust_remote_code=False)
    except Exception as error:  # The hub's client and each model's loader have their own errors.
        cause = str(error).partition("\n")[0][:300].rstrip(".")
        raise InputError(
            f"Cannot load the text model {name!r}: {cause}. {option('text_model')} takes the name "
            "of a sentence-transformers model, or its folder."
        ) from error


def _vectors(model: str, cells: list[str]) -> np.ndarray:
    found = _loaded(model).encode(cells, normalize_embeddings=True, show_progress_bar=False)
    return found.astype(np.float32, copy=False)


@dataclass(frozen=True)
class Sentences(ColumnKind):
    noun, weight = "text", 3.0
    model: str
    dimensions: int
    probe: tuple[float, ...]  # The start of one sentence's vector shows if the model has changed.

    @classmethod
    def fit(cls, column: Column) -> None:
        """This kind takes the place of `Text`, and only if the user names a model."""

    @classmethod
    def of(cls, model: str) -> "Sentences":
        model = os.path.abspath(model) if os.path.isdir(model) else model
        (vector,) = _vectors(model, [_PROBE])
        return cls(model, len(vector), tuple(round(z, 4) for z in vector[:_PROBED_VALUES].tolist()))

    @property
    def width(self) -> int:
        return self.dimensions

    def encode(self, column: Column) -> np.ndarray:
        if not np.allclose(Sentences.of(self.model).probe, self.probe, atol=2e-3):
            raise InputError(
                f"The text model {self.model!r} has changed since training. Restore it, or train "
                "again."
            )
        column = column.as_text()
        words, filled = column.words or (), np.flatnonzero(column.counts)
        vectors = np.zeros((len(words), self.dimensions), np.float32)
        shown = len(filled) > _CELLS_AT_ONCE
        with progress(f"encoding {column.name}", len(filled), "cell", shown=shown) as meter:
            for first in range(0, len(filled), _CELLS_AT_ONCE):
                places = filled[first : first + _CELLS_AT_ONCE]
                vectors[places] = _vectors(self.model, [words[place] for place in places])
                meter.done += len(places)
        return column.by_row(vectors)
