"""Finds principal axes, for the features and for the blend."""

from collections.abc import Callable

import torch
from torch import Tensor

from gclfast.backend.operands import FeatureMatrix
from gclfast.features.structure import random_signs
from gclfast.runtime.gradients import backward_from

COMPONENTS, _ITERATIONS = 256, 3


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
        for _ in range(_ITERATIONS):
            axes = torch.linalg.qr(times(axes))[0].contiguous()
    rotation = torch.linalg.eigh((axes.T @ times(axes)).double())[1]
    axes = axes @ rotation.flip(1).float()
    # An axis has no sign of its own, and rounding would choose one.
    direction = torch.arange(1, size + 1, dtype=torch.float32, device=device).sin()
    return torch.where(direction @ axes < 0, -axes, axes)


def feature_axes(features: FeatureMatrix, columns: int, seed: int, device: torch.device) -> Tensor:
    """Return the features' principal axes, without making sparse features dense."""

    @torch.enable_grad()
    def times(axes: Tensor) -> Tensor:
        # The product's gradient is the product with the transpose, on any backend.
        rows = features.project(axes := axes.detach().requires_grad_())
        backward_from(rows, rows.detach() - rows.detach().mean(0))
        assert axes.grad is not None
        return axes.grad

    return leading_axes(times, columns, COMPONENTS, seed, device)
