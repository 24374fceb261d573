"""SigLIP (Zhai et al. 2023) asks of each pair of nodes whether they are the same one."""

import math

import torch
from torch import Tensor, nn

from gclfast.backend.protocol import Backend
from gclfast.loss.published.base import PublishedLoss

_FIRST_SCALE, _FIRST_BIAS = 10.0, -10.0


class Siglip(PublishedLoss):
    pairwise = True
    defaults = {"subset": 4096, "epochs": 20}
    alternatives = ({"learning_rate": 3e-3}, {"edge_drop": 0.7})

    def __init__(
        self, alpha: float, beta: float, temperature: float, backend: Backend, width: int, key: int
    ) -> None:
        super().__init__(alpha, beta, temperature, backend, width, key)
        self.log_scale = nn.Parameter(torch.tensor(math.log(_FIRST_SCALE), dtype=torch.float32))
        self.bias = nn.Parameter(torch.tensor(_FIRST_BIAS, dtype=torch.float32))

    def forward(self, a: Tensor, b: Tensor) -> dict[str, Tensor]:
        # The encoder's last layer has no bias with which to centre its output.
        a, b = a - a.mean(0), b - b.mean(0)
        value = self.backend.sigmoid_contrastive(a, b, scale=self.log_scale.exp(), bias=self.bias)
        return {"sigmoid": self.alpha * value}
