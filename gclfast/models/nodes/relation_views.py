"""Makes the two views of a graph from different relations, such as a paper's authors and venue."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.backend.operands import FeatureMatrix, SparseMap
from gclfast.backend.protocol import Backend
from gclfast.features.prepared import PreparedGraph, neighbor_means, without_leaves
from gclfast.runtime.counter_rng import derive_key, sample
from gclfast.runtime.typing import SparseMatrix

# A loss on fewer nodes than this, or than this share of a relation's, would say little.
_FEWEST_NODES, _LEAST_SHARE = 32, 0.05


class _Walk(NamedTuple):
    """Adds the mean of a node's neighbours in a relation to that of their other neighbours."""

    mean: SparseMap
    returns: Tensor  # This is each node's chance that two steps lead back to it.

    @classmethod
    def along(cls, relation: SparseMatrix, backend: Backend) -> "_Walk":
        mean = neighbor_means(relation)
        returns = torch.from_numpy(mean.multiply(mean.T).sum(1)[:, None])
        return cls(backend.sparse_map(mean), returns.to(backend.device))

    def __call__(self, rows: Tensor) -> Tensor:
        return self.mean(self.mean(rows).add_(rows)).addcmul_(rows, self.returns, value=-1)


class _WalkedFeatures(NamedTuple):
    features: FeatureMatrix
    walk: _Walk

    def project(self, weight: Tensor) -> Tensor:
        return self.walk(self.features.project(weight))

    def dense(self) -> Tensor:
        return self.walk(self.features.dense())


class RelationViews:
    """In a view, a node has only the features that one relation leads to, there and back.

    That takes two sparse products however large a hub is. A node's own features are in neither
    view, since the views would otherwise agree without any training.
    """

    def __init__(self, graph: PreparedGraph, backend: Backend, seed: int) -> None:
        wanted = graph.extras.relies_on_edges and graph.relations
        relations = without_leaves(graph.relations) if wanted else []
        self._seed, self._device = seed, backend.device
        self._members = np.array([np.diff(matrix.indptr) > 0 for matrix in relations])
        sizes = [int(members.sum()) for members in self._members]
        self.pairs = [
            (a, b)
            for a in range(len(relations))
            for b in range(a)
            if len(self._shared(a, b)) >= max(_FEWEST_NODES, _LEAST_SHARE * min(sizes[a], sizes[b]))
        ]
        if self.pairs:
            self._walks = [_Walk.along(matrix, backend) for matrix in relations]
            no_edges = sparse.csr_array(graph.adjacency.shape, dtype=np.float32)
            self.identity = backend.adjacency(no_edges).normalized()

    def _shared(self, a: int, b: int) -> np.ndarray:
        return np.flatnonzero(self._members[a] & self._members[b])

    def _pair(self, epoch: int) -> tuple[int, int]:
        """The pairs take turns, in an order that the seed fixes."""
        count = len(self.pairs)
        order = sample(derive_key(self._seed, count), count, count, torch.device("cpu"))
        return self.pairs[int(order[epoch % count])]

    def nodes(self, epoch: int) -> Tensor:
        """Return the nodes that have both of this epoch's relations."""
        return torch.from_numpy(self._shared(*self._pair(epoch))).to(self._device)

    def features(self, features: FeatureMatrix, epoch: int, which: int) -> FeatureMatrix:
        return _WalkedFeatures(features, self._walks[self._pair(epoch)[which]])
