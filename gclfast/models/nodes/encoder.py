"""What the trainer and the embedder ask of an encoder of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from gclfast.backend.operands import FeatureMatrix, JoinedFeatures
from gclfast.backend.protocol import Backend
from gclfast.features.prepared import Extras, PreparedGraph
from gclfast.models.nodes.blend import NodeBlend
from gclfast.models.nodes.blocks import Blocks
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.scaling import SCALINGS
from gclfast.models.nodes.sharding import Layout
from gclfast.models.nodes.view import DrawnView, View
from gclfast.runtime.ranks import Ranks
from gclfast.runtime.typing import Matrix


class NodeEncoder(nn.Module, ABC):
    """Scales the features, encodes a view, and reads the embedding out. Its state is the model.

    A subclass needs only `propagate`. The other members let it save work, or add readouts.
    """

    # The loss may put the gradient in the output's place, unless a backward pass reads that.
    output_is_spare: ClassVar[bool] = False

    def __init__(self, feature_count: int, config: NodeConfig, extras: Extras) -> None:
        super().__init__()
        kind = SCALINGS.get(config.feature_scaling)
        self.scaling = None if kind is None else kind(feature_count)
        self._scaled_columns = feature_count if self.scaling is None else self.scaling.columns
        self._extras, self.feature_count = extras, self._scaled_columns + extras.input_signals
        self.set_width(config)

    def set_width(self, config: NodeConfig) -> None:
        self.width = config.width
        blends = config.readout == "blend"
        self.blend = NodeBlend(self._scaled_columns, config, self._extras) if blends else None

    def prepare(self, backend: Backend, graph: PreparedGraph) -> None:
        """Measure what training needs of its graph, and move to the device."""
        if self.scaling is not None:
            self.scaling.fit(graph)
        self.to(backend.device)

    def _scaled(self, backend: Backend, matrix: Matrix) -> FeatureMatrix:
        if self.scaling is None:
            return backend.features(matrix)
        return self.scaling.features(backend, matrix)

    def features(self, backend: Backend, graph: PreparedGraph) -> FeatureMatrix:
        features = self._scaled(backend, graph.features)
        if graph.signals is None or not self._extras.input_signals:
            return features
        return JoinedFeatures(features, backend.features(graph.signals), self._extras.signals)

    def whole_view(
        self, backend: Backend, graph: PreparedGraph, ranks: Ranks | None = None
    ) -> DrawnView:
        """With `ranks`, the outputs are this rank's rows."""
        adjacency = backend.adjacency(graph.adjacency).normalized()
        layout = Layout(graph, self.width, backend.device, ranks)
        return DrawnView(backend, self.features(backend, graph), adjacency, layout, graph)

    @property
    def first_layer(self) -> list[Tensor]:
        """Ranks divide these parameters by columns."""
        return []

    @property
    def projection(self) -> Tensor | None:
        """`propagate` may leave a last linear layer for the loss to fold in."""
        return None

    @abstractmethod
    def propagate(self, view: View, first_layer: list[Tensor] | None = None) -> Tensor:
        """Return this rank's rows of the output, before its product with `projection`.

        `first_layer` is this rank's shard of those parameters.
        """

    def forward(self, view: View) -> Tensor:
        own = view.layout.columns.own
        values = self.propagate(view, [parameter[..., own] for parameter in self.first_layer])
        if self.projection is None:
            return values
        linear = view.backend.linear if values.requires_grad else view.backend.linear_
        return linear(values, self.projection)

    def _blocks(self, blend: NodeBlend, view: DrawnView) -> Blocks:
        def described(nodes: slice | np.ndarray) -> FeatureMatrix:
            graph, whole = view.graph, view.features
            if (
                nodes.stop - nodes.start if isinstance(nodes, slice) else len(nodes)
            ) < graph.node_count:
                return self._scaled(view.backend, graph.features[nodes])
            return whole.left if isinstance(whole, JoinedFeatures) else whole

        return blend.blocks(view, lambda: self(view), described)

    @torch.no_grad()
    def calibrate(self, view: Callable[[], DrawnView], embeds: bool = False) -> Tensor | None:
        """Fit the readout to the training graph. A blend returns what `NodeBlend.fit` does."""
        if self.blend is None:
            return None
        return self.blend.fit(self._blocks(self.blend, view()), embeds)

    @torch.no_grad()
    def embed(self, view: DrawnView) -> Tensor:
        return self(view) if self.blend is None else self.blend(self._blocks(self.blend, view))
