"""Batch normalisation over rows that may each stand for several nodes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_EPSILON = 1e-5


class _Weighted(torch.autograd.Function):
    """Also returns the mean and the variance. `shares` sum to 1."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, shares: Tensor, scale: Tensor, shift: Tensor) -> Any:
        mean = shares @ values
        centered = values - mean
        result = centered.square()
        variance = shares @ result
        inverse = (variance + _EPSILON).rsqrt()
        ctx.save_for_backward(centered, shares, scale * inverse, inverse)
        ctx.mark_non_differentiable(mean, variance)
        return torch.addcmul(shift, centered, scale * inverse, out=result), mean, variance

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor, *_: Tensor) -> Any:
        centered, shares, gain, inverse = ctx.saved_tensors
        room = upstream * centered
        of_scale, of_shift = room.sum(0) * inverse, upstream.sum(0)
        torch.addcmul(-gain * of_shift, centered, -gain * inverse * of_scale, out=room)
        return room.mul_(shares[:, None]).addcmul_(upstream, gain), None, of_scale, of_shift


class Normalization(nn.Module):
    """The stored statistics change only while `measured_share`, a batch's weight, is above 0."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(width, dtype=torch.float32))
        self.shift = nn.Parameter(torch.zeros(width, dtype=torch.float32))
        self.register_buffer("mean", torch.zeros(width, dtype=torch.float32))
        self.register_buffer("variance", torch.ones(width, dtype=torch.float32))
        self.measured_share = 0.0

    def forward(self, values: Tensor, counts: Tensor | None = None) -> Tensor:
        """`counts` says how many nodes each row stands for; by default one."""
        share = self.measured_share
        if counts is None or not self.training:
            stored = share or not self.training
            mean, variance = (self.mean, self.variance) if stored else (None, None)
            return torch.native_batch_norm(
                values, self.scale, self.shift, mean, variance, self.training, share, _EPSILON
            )[0]
        nodes = counts.sum()
        shares = counts.to(values.dtype) / nodes
        result, mean, variance = _Weighted.apply(values, shares, self.scale, self.shift)
        if share:
            self.mean.lerp_(mean, share)
            self.variance.lerp_(variance * nodes / (nodes - 1), share)  # Unbiased, as above.
        return result
