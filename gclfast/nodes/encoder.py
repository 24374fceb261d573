"""The graph convolutional encoder, and the views of a graph that it reads."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gclfast.data.graph import Graph
from gclfast.hashing import derive_key, sample
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.scaling import FeatureScaling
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
    """Layers of A H W, with a bias and a ReLU on all but the last. Its state is the whole model.

    The last layer has no bias, because the losses ignore a shift: its true gradient would be 0,
    and Adam would turn the rounding noise into a drift.
    """

    block_means: Tensor

    def __init__(self, feature_count: int, config: NodeConfig) -> None:
        super().__init__()
        width, layers = config.width, config.layers
        generator = torch.Generator().manual_seed(derive_key(config.seed))
        shapes = [(feature_count, width)] + [(width, width)] * (layers - 1)
        self.feature_count, self.readout = feature_count, config.readout.split("+")
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(
                torch.empty(shape, dtype=torch.float32, device="cpu"), generator=generator
            )
            for shape in shapes
        )
        self.biases = nn.ParameterList(
            torch.zeros(width, dtype=torch.float32) for _ in range(layers - 1)
        )
        self.scaling = None if config.feature_scaling == "none" else FeatureScaling(feature_count)
        blocks = 1 + ("own" in self.readout) + ("hidden" in self.readout) * (layers - 1)
        self.register_buffer("block_means", torch.zeros(blocks, width, dtype=torch.float32))

    def features(self, operands: Operands, matrix: Any) -> Features:
        if self.scaling is None:
            return operands.features(matrix)
        return self.scaling.features(operands, matrix)

    def whole_view(self, operands: Operands, graph: Graph) -> View:
        adjacency = operands.adjacency(graph.adjacency).normalized()
        return View(operands, self.features(operands, graph.features), adjacency)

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

    @torch.no_grad()
    def blocks(self, view: View, readout: list[str]) -> list[Tensor]:
        """The output, then the hidden layers and the nodes' own projection if they are named."""
        if readout == ["output"]:
            return [self(view)]
        own = view.features.project(self.weights[0], view.keep)
        values, hidden = view.adjacency.propagate(own), []
        for layer, bias in enumerate(self.biases, 1):
            hidden.append(values.add_(bias).relu_())
            values = view.operands.linear(view.adjacency.propagate(values), self.weights[layer])
        return [values, *hidden * ("hidden" in readout), *[own] * ("own" in readout)]

    def calibrate(self, view: View) -> None:
        """Record the blocks' means on the training graph, so that any graph is centred alike."""
        if len(self.readout) > 1:
            self.block_means.copy_(block_means(self.blocks(view, self.readout)))

    def embed(self, view: View) -> Tensor:
        blocks = self.blocks(view, self.readout)
        return blocks[0] if len(self.readout) == 1 else joined(blocks, self.block_means)


def block_means(blocks: list[Tensor]) -> Tensor:
    return torch.stack([block.mean(0) for block in blocks])


def joined(blocks: list[Tensor], means: Tensor) -> Tensor:
    """Side by side, each block centred and with rows of length 1, so that all weigh the same."""
    return torch.cat(
        [functional.normalize(block - mean) for block, mean in zip(blocks, means, strict=True)], 1
    )
