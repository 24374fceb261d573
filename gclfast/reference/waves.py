"""This keeps every value's cosines and sines in memory."""

import torch
from torch import Tensor


def wave_sums(x: Tensor, step: float, count: int) -> Tensor:
    frequencies = step * torch.arange(1, count + 1, dtype=x.dtype, device=x.device)
    angles = frequencies[:, None, None] * x
    return torch.stack([angles.cos().sum(1), angles.sin().sum(1)], 1).double()
