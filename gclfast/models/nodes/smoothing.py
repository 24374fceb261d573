"""Smooths rows over a graph. The smoothed features are the strongest control without training."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.operands import Adjacency, FeatureMatrix
from gclfast.backend.protocol import Backend
from gclfast.data.graph import Graph
from gclfast.data.matrices import dense
from gclfast.features.nodes import Features
from gclfast.features.preprocessing import Preprocessing
from gclfast.models.nodes.components import COMPONENTS, feature_axes
from gclfast.models.nodes.scaling import UnitRows
from gclfast.ops.buffers import by_slices_
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.runtime.autocast import without_autocast

_STEPS, _TELEPORT = 10, 0.15


def smoothed(adjacency: Adjacency, rows: Tensor) -> Tensor:
    """Take steps of personalised PageRank: h becomes (1 - t) A h + t rows."""
    values = rows
    for _ in range(_STEPS):
        values = adjacency.walk(values, rows, _TELEPORT)
    return values


@torch.no_grad()
def smoothed_features(
    data: Graph, backend: Backend, seed: int = 0, text_model: str | None = None
) -> np.ndarray:
    """Return the features' principal components, smoothed, or else the spectral features."""
    graph = Features.fit(data, Preprocessing("all", text_model), any_unit=True).prepare(
        data, seed, spectral=True
    )
    with without_autocast(backend.device):
        if graph.has_features:
            scaling = UnitRows(graph.feature_count)
            scaling.fit(graph)

            def features_of(nodes: np.ndarray | slice) -> FeatureMatrix:
                return scaling.features(backend, graph.features[nodes])

            count = min(COMPONENTS, graph.extras.widest)
            axes = feature_axes(features_of, data.node_count, scaling.columns, count, seed, backend)
            rows = features_of(slice(None)).project(axes)
            rows -= rows.mean(0)
        else:
            rows = torch.tensor(dense(graph.features), device=backend.device)
        adjacency = backend.adjacency(graph.adjacency).normalized()
        return unit_rows_(by_slices_(partial(smoothed, adjacency), rows)).cpu().numpy()
