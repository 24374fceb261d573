"""A graph as an encoder reads it: as the kernels' operands, or as the tensors that PyG takes."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from gclfast.backend.operands import Adjacency, FeatureMatrix
from gclfast.backend.protocol import Backend
from gclfast.features.prepared import PreparedGraph
from gclfast.models.nodes.sharding import Layout


class GraphTensors(NamedTuple):
    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor | None  # It is None if all weights are 1.


class View(Protocol):
    @property
    def backend(self) -> Backend: ...
    @property
    def features(self) -> FeatureMatrix: ...
    @property
    def adjacency(self) -> Adjacency:
        """It is normalised."""

    @property
    def layout(self) -> Layout: ...
    def tensors(self) -> GraphTensors: ...


class DrawnView(NamedTuple):
    """This is the graph, less the edges and the columns that were drawn for it to lose."""

    backend: Backend
    features: FeatureMatrix
    adjacency: Adjacency
    layout: Layout
    graph: PreparedGraph

    def tensors(self) -> GraphTensors:
        """Return new tensors, with both directions of each edge and no self-loops."""
        rows, columns, values = self.adjacency.entries()
        loops, weights = rows == columns, None
        kept = (~loops & (values != 0)).nonzero()[:, 0]
        edges = torch.stack([rows, columns]).index_select(1, kept)
        if self.graph.is_weighted:
            # A loop has the weight 1, so its normalised value undoes the normalisation.
            scales = values.new_empty(self.layout.rows.total, dtype=torch.float64)
            scales[rows[loops]] = values[loops].double().rsqrt()
            weights = (values[kept] * scales[edges].prod(0)).float()
        return GraphTensors(self.features.dense(), edges, weights)
