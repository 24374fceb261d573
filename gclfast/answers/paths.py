"""Scores two nodes by the neighbours that they have in common."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from gclfast.runtime.typing import SparseMatrix

# A suggested link's score is that of its paths plus this times its cosine. Both numbers were
# chosen with other seeds than those of the reported figures.
COSINE_WEIGHT, _DEGREE_POWER = 0.25, -0.6


def by_degree(degrees: np.ndarray) -> np.ndarray:
    return np.maximum(degrees, 1) ** _DEGREE_POWER


def adamic_adar(degrees: np.ndarray) -> np.ndarray:
    # A node with one neighbour is common to no pair.
    return 1 / np.log(np.maximum(degrees, 2))


class Paths:
    """Sums over the shortest paths that could join two nodes, each weighed by its inner nodes.

    They have two steps, or three in a bipartite graph, whose sides share no neighbours.
    """

    def __init__(
        self,
        adjacency: SparseMatrix,
        bipartite: bool,
        weigh: Callable[[np.ndarray], np.ndarray] = by_degree,
    ) -> None:
        self._linked, self._bipartite = sparse.csr_array(adjacency > 0, dtype=np.float32), bipartite
        weights: np.ndarray = weigh(np.diff(self._linked.indptr)).astype(np.float32)
        self._weighted = sparse.csr_array(self._linked * weights)
        self._weighted.eliminate_zeros()

    def counts(self) -> np.ndarray:
        """Return the number of paths from each node, which bounds its row's entries."""
        inner, counts = self._weighted > 0, np.diff(self._linked.indptr).astype(np.float64)
        return inner @ (inner @ counts if self._bipartite else counts)

    def of(self, sources: np.ndarray, new_only: bool = False) -> SparseMatrix:
        """With `new_only`, a node's neighbours get -inf."""
        reached = self._weighted[sources]
        reached = reached @ self._weighted if self._bipartite else reached
        if new_only:
            # A last step from the source itself reaches exactly its neighbours.
            entries = (
                np.full(len(sources), -np.inf, reached.dtype),
                sources,
                np.arange(len(sources) + 1),
            )
            reached = reached + sparse.csr_array(entries, reached.shape)
        return reached @ self._linked
