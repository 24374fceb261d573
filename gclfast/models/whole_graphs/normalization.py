"""Batch normalisation over rows that may each stand for several nodes."""

import torch
from torch import Tensor, nn

from gclfast.ops.normalization import normalized_relu

_EPSILON = 1e-5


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

    def forward(self, values: Tensor) -> Tensor:
        share = self.measured_share
        stored = share or not self.training
        mean, variance = (self.mean, self.variance) if stored else (None, None)
        return torch.native_batch_norm(
            values, self.scale, self.shift, mean, variance, self.training, share, _EPSILON
        )[0]

    def after_relu(self, values: Tensor, bias: Tensor, counts: Tensor | None) -> Tensor:
        """Normalise relu(values + bias). This may overwrite `values`.

        `counts` says how many nodes each row stands for, and needs the native CPU kernel.
        """
        if counts is None or not self.training:
            return self(values.add_(bias).relu_())
        result, moments = normalized_relu(values, bias, self.scale, self.shift, counts, _EPSILON)
        if self.measured_share:
            nodes, (mean, variance) = int(counts.sum()), moments.to(self.mean.dtype)
            self.mean.lerp_(mean, self.measured_share)
            # torch stores the unbiased variance.
            self.variance.lerp_(variance * nodes / (nodes - 1), self.measured_share)
        return result
