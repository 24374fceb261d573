"""Finds the principal axes of the nodes' features."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.operands import DenseFeatures, FeatureMatrix
from gclfast.backend.protocol import Backend
from gclfast.models.axes import axes_of_rows, leading_axes
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.gradients import backward_from

COMPONENTS, _FITTED_ROWS = 256, 1 << 15
# Up to here, the covariance of dense features costs less than the products with their rows.
_MOST_DENSE_COLUMNS = 2048


def feature_axes(
    features_of: Callable[[np.ndarray], FeatureMatrix],
    nodes: int,
    columns: int,
    count: int,
    seed: int,
    backend: Backend,
) -> Tensor:
    """Return the principal axes of a sample's features, without making sparse ones dense."""
    features = features_of(sampled_rows(nodes, _FITTED_ROWS))
    if isinstance(features, DenseFeatures) and columns <= _MOST_DENSE_COLUMNS:
        return axes_of_rows(features.values - features.values.mean(0), count, seed, backend)

    @torch.enable_grad()
    def times(axes: Tensor) -> Tensor:
        # The product's gradient is the product with the transpose, on any backend.
        rows = features.project(axes := axes.detach().requires_grad_())
        backward_from(rows, rows.detach() - rows.detach().mean(0))
        assert axes.grad is not None
        return axes.grad

    return leading_axes(times, columns, count, seed, backend.device)
