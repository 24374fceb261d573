"""Holds a graph in the form that the trainer and the encoders read."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gclfast.data.checksums import graph_checksum
from gclfast.runtime.typing import Matrix, SparseMatrix

WIDEST = 512


class Extras(NamedTuple):
    """What an encoder must know of its graphs, beside their number of features."""

    types: int = 1
    channels: int = 0  # Each relation has one, or three if it is directed.
    signals: int = 0  # So many columns are built from the edges, beside the features.
    # Some edge has features at neither end. The signals are then inputs, and the relations views.
    relies_on_edges: bool = False
    widest: int = WIDEST  # No matrix that is built for all nodes has more columns.

    @property
    def input_signals(self) -> int:
        return self.signals if self.relies_on_edges else 0


@dataclass(frozen=True, eq=False, repr=False)
class PreparedGraph:
    """The features are built on first use, so that a job too large can be refused before that."""

    adjacency: SparseMatrix
    feature_count: int
    has_features: bool  # This is false if the features are built from the edges.
    build_features: Callable[[], Matrix]
    # These features have their final size, which a scaling by rarity would undo.
    is_weighed: np.ndarray | None = None
    extras: Extras = Extras()  # noqa: RUF009
    types: np.ndarray | None = None  # They are numbered as in training.
    relations: tuple[SparseMatrix, ...] = ()  # Several of them add up to the adjacency.
    channels: Callable[[], Iterable[SparseMatrix]] = tuple
    build_signals: Callable[[], Matrix] | None = None

    @cached_property
    def features(self) -> Matrix:
        return self.build_features()

    @cached_property
    def signals(self) -> "Matrix | None":
        return None if self.build_signals is None else self.build_signals()

    @property
    def node_count(self) -> int:
        return self.adjacency.shape[0]

    @property
    def edge_count(self) -> int:
        return self.adjacency.nnz // 2

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.adjacency.data != 1).any())

    def digest(self) -> str:
        """Return a checksum of everything that training reads."""
        return graph_checksum(self.adjacency, self.features if self.has_features else None)


def total(matrices: Iterable[SparseMatrix]) -> SparseMatrix:
    return reduce(operator.add, matrices).sorted_indices()


def row_sums(matrix: SparseMatrix) -> np.ndarray:
    """SciPy's own sum in float64 would first copy all the entries."""
    return (matrix @ np.ones(matrix.shape[1], np.float32)).astype(np.float32)


def neighbor_means(matrix: SparseMatrix) -> SparseMatrix:
    """Return the matrix whose product gives each node the weighted mean of its neighbours."""
    shares = row_sums(matrix).clip(np.finfo(np.float32).tiny).repeat(np.diff(matrix.indptr))
    np.divide(matrix.data, shares, out=shares)
    return sparse.csr_array((shares, matrix.indices, matrix.indptr), matrix.shape)


def without_leaves(relations: Iterable[SparseMatrix]) -> list[SparseMatrix]:
    """A node with one edge only hands its neighbour's values back, and so hides all the others."""
    relations = [*relations]
    kept = sparse.diags_array(sum(np.diff(z.indptr) for z in relations) > 1, dtype=np.float32)
    return [sparse.csr_array(kept @ matrix @ kept) for matrix in relations]
