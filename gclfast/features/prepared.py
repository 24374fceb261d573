"""Holds a graph in the form that the trainer and the encoders read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gclfast.data.checksums import graph_checksum
from gclfast.runtime.typing import Matrix, SparseMatrix


@dataclass(frozen=True, eq=False, repr=False)
class PreparedGraph:
    """The features are built on first use, so that a job too large can be refused before that."""

    adjacency: SparseMatrix
    feature_count: int
    has_features: bool  # This is false if the features are built from the edges.
    build_features: Callable[[], Matrix]
    # These features have their final size, which a scaling by rarity would undo.
    is_weighed: np.ndarray | None = None

    @cached_property
    def features(self) -> Matrix:
        return self.build_features()

    @property
    def node_count(self) -> int:
        return self.adjacency.shape[0]

    @property
    def edge_count(self) -> int:
        return self.adjacency.nnz // 2

    @property
    def is_weighted(self) -> bool:
        return bool((self.adjacency.data != 1).any())

    def digest(self) -> str:
        """Return a checksum of everything that training reads."""
        return graph_checksum(self.adjacency, self.features if self.has_features else None)
