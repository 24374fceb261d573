"""Puts batches on the device, in the form that the encoder reads."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from torch import Tensor

from gclfast.data.collection import Collection
from gclfast.graphs.batches import Batch
from gclfast.operands import Operands
from gclfast.ops import batched as native_batched
from gclfast.reference import batched as reference_batched

_NOISE_MEAN, _NOISE_DEVIATION = 0.5, 0.5
Map = Callable[[Tensor], Tensor]


class View(NamedTuple):
    linear: Callable[[Tensor, Tensor], Tensor]
    project: Map  # From a weight to its product with the features.
    aggregate: Callable[[Tensor, Tensor], Tensor]  # relu((A + I) values + bias).
    pool: Map  # From the nodes' rows to the graphs'.


def batch_features(features: Any, batch: Batch, random: np.random.Generator | None) -> Any:
    """The rows of the batch's nodes, with noise for the masked ones."""
    if not batch.masked.any():
        return features[batch.nodes]
    assert random is not None
    noise = random.standard_normal((batch.masked.sum(), features.shape[1]), np.float32)
    noise = _NOISE_MEAN + _NOISE_DEVIATION * noise
    rows = features[batch.nodes]
    if not sparse.issparse(rows):
        rows[batch.masked] = noise
        return rows
    order = np.arange(len(batch.nodes))
    order[batch.masked] = len(order) + np.arange(len(noise))
    return sparse.vstack([rows, sparse.csr_array(noise)], format="csr")[order]


class Viewer:
    """Makes the views of one collection, whose nodes have these `features`."""

    def __init__(
        self, collection: Collection, features: Any, pooling: str, operands: Operands
    ) -> None:
        self.collection, self.features, self.operands = collection, features, operands
        self._averages = pooling == "mean"
        module = native_batched if operands.backend == "native" else reference_batched
        self._map = partial(module.SparseMap, device=operands.device)

    def whole(self, graphs: np.ndarray) -> View:
        return self.view(Batch.of(self.collection, graphs))

    def view(self, batch: Batch, random: np.random.Generator | None = None) -> View:
        rows, linear = batch_features(self.features, batch, random), self.operands.linear
        project: Map = (
            self._map(rows)
            if sparse.issparse(rows)
            else partial(linear, native_batched.upload(rows, self.operands.device))
        )
        count, sizes = len(batch.nodes), batch.sizes
        steps, ones = np.arange(count + 1, dtype=np.int32), np.ones(count, np.float32)
        loops = sparse.csr_array((ones, steps[:-1], steps), shape=(count, count))
        shares = np.repeat(1 / sizes, sizes).astype(np.float32) if self._averages else ones
        members = sparse.csr_array((shares, steps[:-1], batch.offsets), shape=(len(sizes), count))
        neighbors = self._map(batch.adjacency + loops, symmetric=True)
        return View(linear, project, neighbors.rectified, self._map(members))
