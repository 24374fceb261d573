"""GRACE (Zhu et al. 2020) is InfoNCE with both views as negatives, behind a head of two layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gclfast.backend.protocol import Backend
from gclfast.loss.published.base import PublishedLoss


class Grace(PublishedLoss):
    pairwise = True
    defaults = {"subset": 4096, "width": 256, "feature_mask": 0.3, "epochs": 50}
    alternatives = ({"learning_rate": 3e-3}, {"temperature": 0.8})

    def __init__(
        self, alpha: float, beta: float, temperature: float, backend: Backend, width: int, key: int
    ) -> None:
        super().__init__(alpha, beta, temperature, backend, width, key)
        weights = torch.empty((2, width, width), dtype=torch.float32, device="cpu")
        weights.uniform_(-(width**-0.5), width**-0.5, generator=torch.Generator().manual_seed(key))
        self.weights = nn.Parameter(weights)
        self.biases = nn.Parameter(weights.new_zeros(2, width))

    def _head(self, rows: Tensor) -> Tensor:
        linear = self.backend.linear
        hidden = functional.elu_(linear(rows, self.weights[0]).add_(self.biases[0]))
        return linear(hidden, self.weights[1]).add_(self.biases[1])

    def forward(self, a: Tensor, b: Tensor) -> dict[str, Tensor]:
        a, b = self._head(a), self._head(b)
        value = self.backend.info_nce(a, b, temperature=self.temperature, both=True)
        return {"infonce": self.alpha * value}
