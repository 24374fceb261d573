"""Puts batches on the device, in the form that the encoder reads."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.backend.protocol import Backend
from gclfast.data.collection import Collection
from gclfast.features.collection import Encoding
from gclfast.models.whole_graphs.batches import Batch
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.sharing import Coloring, by_color, feature_coloring, refinements
from gclfast.ops.dispatch import kernels_for
from gclfast.runtime.transfer import upload
from gclfast.runtime.typing import Matrix, SparseMatrix

_NOISE_MEAN, _NOISE_DEVIATION = 0.5, 0.5
Map = Callable[[Tensor], Tensor]


class Neighborhoods(NamedTuple):
    aggregate: Callable[[Tensor, Tensor], Tensor]  # It gives relu((A + I) values + bias).
    counts: Tensor | None  # Where nodes share rows, this says how many each row stands for.
    pool: Map  # It turns the layer's rows into one row for each graph.


class BatchView(NamedTuple):
    linear: Callable[[Tensor, Tensor], Tensor]
    project: Map  # It multiplies the features with a weight.
    layers: list[Neighborhoods]


def batch_features(features: Matrix, batch: Batch, random: np.random.Generator | None) -> Matrix:
    """Return the rows of the batch's nodes, with noise for the masked ones."""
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
    """Makes the views of one collection, whose nodes get their features by this `encoding`."""

    def __init__(
        self, collection: Collection, encoding: Encoding, config: GraphConfig, backend: Backend
    ) -> None:
        self.collection, self.encoding, self.backend = collection, encoding, backend
        self.features = encoding.features(collection)
        self._averages, self._layers = config.pooling == "mean", config.layers + 1
        self._shares_rows = backend.native and kernels_for(backend.device).shares_rows
        self._map = backend.sparse_map

    def whole(self, graphs: np.ndarray) -> BatchView:
        return self.view(Batch.of(self.collection, graphs))

    def view(self, batch: Batch, random: np.random.Generator | None = None) -> BatchView:
        rows = batch_features(self.features, batch, random)
        count, sizes = len(batch.nodes), batch.sizes
        steps, ones = np.arange(count + 1, dtype=np.int32), np.ones(count, np.float32)
        closed = batch.adjacency + sparse.csr_array((ones, steps[:-1], steps), shape=(count, count))
        shares = np.repeat(1 / sizes, sizes).astype(np.float32) if self._averages else ones
        members = sparse.csr_array((shares, steps[:-1], batch.offsets), shape=(len(sizes), count))
        coloring = feature_coloring(rows) if self._shares_rows else None
        if coloring is None:
            counts = torch.ones(count, dtype=torch.int64) if self._shares_rows else None
            aggregate = self._map(closed, symmetric=True).rectified
            layers = [Neighborhoods(aggregate, counts, self._map(members))] * self._layers
        else:
            rows, refined = rows[coloring.examples], [*refinements(closed, coloring, self._layers)]
            layers = [
                Neighborhoods(
                    self._map(matrix).rectified,
                    torch.from_numpy(colors.counts),
                    partial(self._pooled, members, colors),
                )
                for matrix, colors in refined
            ]
        return BatchView(self.backend.linear, self._projection(rows), layers)

    def _pooled(self, members: SparseMatrix, coloring: Coloring, values: Tensor) -> Tensor:
        return self._map(by_color(members, coloring))(values)

    def _projection(self, rows: Matrix) -> Map:
        if sparse.issparse(rows):
            return self._map(rows)
        return partial(self.backend.linear, upload(torch.from_numpy(rows), self.backend.device))
