"""Finds principal axes, for the features and for the blend."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.operands import DenseFeatures, FeatureMatrix
from gclfast.backend.protocol import Backend
from gclfast.features.structure import random_signs, whitening
from gclfast.runtime.arithmetic import rescaled
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.gradients import backward_from

COMPONENTS, _ITERATIONS, _FITTED_ROWS = 256, 3, 1 << 15


def leading_axes(
    times: Callable[[Tensor], Tensor], size: int, count: int, seed: int, device: torch.device
) -> Tensor:
    """Return up to `count` eigenvectors of a covariance, largest first, by subspace iteration.

    `times` multiplies by that covariance, which has `size` rows.
    """
    if count >= size:
        axes = torch.eye(size, dtype=torch.float32, device=device)
    else:
        axes = random_signs(size, count, seed).to(device)
        # Only the last step needs exactly orthonormal axes, which take five times as long.
        for _ in range(_ITERATIONS - 1):
            if (grown := rescaled(times(axes))).any():
                axes = grown @ whitening(grown.T @ grown)
        axes = torch.linalg.qr(times(axes))[0].contiguous()
    rotation = torch.linalg.eigh((axes.T @ times(axes)).double())[1]
    axes = axes @ rotation.flip(1).float()
    # An axis has no sign of its own, and rounding would choose one.
    direction = torch.arange(1, size + 1, dtype=torch.float32, device=device).sin()
    return torch.where(direction @ axes < 0, -axes, axes)


def axes_of_rows(rows: Tensor, count: int, seed: int, backend: Backend) -> Tensor:
    """Return up to `count` principal axes of centred rows."""
    covariance = backend.covariance(rows).float()
    return leading_axes(
        partial(backend.linear, covariance), len(covariance), count, seed, rows.device
    )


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
    if isinstance(features, DenseFeatures) and columns <= _ITERATIONS * COMPONENTS:
        return axes_of_rows(features.values - features.values.mean(0), count, seed, backend)

    @torch.enable_grad()
    def times(axes: Tensor) -> Tensor:
        # The product's gradient is the product with the transpose, on any backend.
        rows = features.project(axes := axes.detach().requires_grad_())
        backward_from(rows, rows.detach() - rows.detach().mean(0))
        assert axes.grad is not None
        return axes.grad

    return leading_axes(times, columns, count, seed, backend.device)
