"""The graph convolutional encoder, and the views of a graph that it reads."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gclfast.hashing import derive_key, sample
from gclfast.operands import Adjacency, Features, Operands


class View(NamedTuple):
    operands: Operands
    features: Features
    adjacency: Adjacency  # Normalised.
    keep: Tensor | None = None  # Which feature columns the view has.


def feature_mask(key: int, count: int, rate: float, device: torch.device) -> Tensor | None:
    """Mark all but a share `rate` of the columns, rounded down."""
    hidden = int(count * rate + 1e-9)
    if hidden == 0:
        return None
    keep = torch.ones(count, dtype=torch.bool, device=device)
    return keep.index_fill_(0, sample(key, count, hidden, device), False)


class Encoder(nn.Module):
    """Layers of A H W, with a bias and a ReLU on all but the last.

    The last layer has no bias, because the losses ignore a shift: its true gradient would be 0,
    and Adam would turn the rounding noise into a drift.
    """

    def __init__(self, feature_count: int, width: int, layers: int, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(derive_key(seed))
        self.feature_count = feature_count
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(
                torch.empty(rows, width, dtype=torch.float32), generator=generator
            )
            for rows in [feature_count] + [width] * (layers - 1)
        )
        self.biases = nn.ParameterList(
            torch.zeros(width, dtype=torch.float32) for _ in range(layers - 1)
        )

    @property
    def projection(self) -> Tensor | None:
        """The last layer's weight, which `propagate` leaves for the loss to fold in."""
        return self.weights[-1] if self.biases else None

    def propagate(self, view: View) -> Tensor:
        """The output, short of its product with `projection`."""
        values = view.features.project(self.weights[0], view.keep)
        if not self.biases:
            return view.adjacency.propagate(values)
        values = view.adjacency.propagate_twice(values, self.biases[0])
        for layer in range(1, len(self.biases)):
            hidden = view.operands.linear(values, self.weights[layer]) + self.biases[layer]
            values = view.adjacency.propagate(hidden.relu_())
        return values

    def forward(self, view: View) -> Tensor:
        values = self.propagate(view)
        return values if self.projection is None else view.operands.linear(values, self.projection)
