"""Finds the leading principal axes, without decomposing the whole covariance."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gclfast.backend.protocol import Backend
from gclfast.features.structure import random_signs, whitening
from gclfast.runtime.arithmetic import rescaled

_ITERATIONS = 3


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
