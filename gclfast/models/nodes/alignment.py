"""Rotates a model's embeddings onto earlier ones, so that both can share an index."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gclfast.data.graph import Graph
from gclfast.errors import InputError, option
from gclfast.features.known_nodes import graph_keys, keys_of, places_among
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.wording import counted, listed

if TYPE_CHECKING:
    from gclfast.answers.embeddings import Embeddings

Earlier: TypeAlias = "Embeddings | str | os.PathLike[str]"
_FITTED_ROWS, _FEWEST_ROWS = 1 << 16, 10


class Anchors(NamedTuple):
    """The nodes that a graph shares with earlier embeddings, and their vectors there."""

    rows: np.ndarray
    vectors: Tensor
    shared: int  # Only some of very many are kept.

    @classmethod
    def of(cls, earlier: Earlier, graph: Graph, width: int | None) -> "Anchors":
        flag = option("align_to")
        if isinstance(earlier, (str, os.PathLike)):
            from gclfast.answers.stored import read_embeddings  # It loads pyarrow.

            ids, types, values = read_embeddings(Path(earlier))
        elif hasattr(earlier, "suggest_links"):
            ids, values, items = earlier.items.ids, earlier.values, earlier.items
            types = None if items.types is None else items.types_of(slice(None))
        else:
            raise InputError(f"{flag} takes what `embed` returns, or the folder of a run.")
        if width not in (None, values.shape[1]):
            raise InputError(
                f"{flag}: those embeddings have {values.shape[1]:,} columns, and this model's have "
                f"{width:,}. Train with the same {option('width')}."
            )
        typed = types is not None and graph.types is not None
        own = graph_keys(graph) if typed else graph.node_ids.tolist()
        found = places_among(own, keys_of(ids, types if typed else None))
        if len(rows := np.flatnonzero(found >= 0)) < min(_FEWEST_ROWS, graph.node_count):
            raise InputError(
                f"{flag}: those embeddings share {counted(len(rows), 'node')} with this graph, "
                f"which is too few. Their ids are like {listed(ids[:3].tolist())}, and the "
                f"graph's like {listed(graph.node_ids[:3].tolist())}."
            )
        some = rows[sampled_rows(len(rows), _FITTED_ROWS)]
        return cls(some, torch.from_numpy(values[found[some]]).double(), len(rows))

    def rotation(self, embeddings: Tensor) -> tuple[Tensor, float]:
        """Solve the orthogonal Procrustes problem. Also return the mean cosine that it leaves."""
        own = embeddings[self.rows].cpu().double()
        if own.shape != self.vectors.shape:
            raise InputError(f"{option('align_to')}: those embeddings have another width.")
        left, _, right = torch.linalg.svd(own.T @ self.vectors)
        cosines = torch.cosine_similarity(own @ (rotation := left @ right), self.vectors)
        return rotation.float().contiguous(), float(cosines.mean())
