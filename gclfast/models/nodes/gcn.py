"""The fused graph convolutional encoder with its readouts."""

from collections.abc import Callable, Iterator, Sequence
from operator import methodcaller

import torch
from torch import Tensor, nn
from torch.nn import functional

from gclfast.features.prepared import Extras
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.encoder import NodeEncoder
from gclfast.models.nodes.sharding import SliceBuffers
from gclfast.models.nodes.view import DrawnView, View
from gclfast.runtime.counter_rng import derive_key


class Gcn(NodeEncoder):
    """Layers of A H W, with a bias and a ReLU on all but the last.

    The last layer has no bias, because the losses ignore a shift: its true gradient would be 0,
    and Adam would turn the rounding noise into a drift.
    """

    output_is_spare = True
    block_means: Tensor

    def __init__(
        self, feature_count: int, config: NodeConfig, extras: Extras | None = None
    ) -> None:
        super().__init__(feature_count, config, extras or Extras())
        width, layers = config.width, config.layers
        generator = torch.Generator().manual_seed(derive_key(config.seed))
        shapes = [(self.feature_count, width)] + [(width, width)] * (layers - 1)
        self.readout = config.readout.split("+")
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(
                torch.empty(shape, dtype=torch.float32, device="cpu"), generator=generator
            )
            for shape in shapes
        )
        self.biases = nn.ParameterList(
            torch.zeros(width, dtype=torch.float32) for _ in range(layers - 1)
        )
        means = torch.zeros(config.readout_blocks, width, dtype=torch.float32)
        self.register_buffer("block_means", means)

    @property
    def first_layer(self) -> list[Tensor]:
        return [self.weights[0], *list(self.biases)[:1]]

    @property
    def projection(self) -> Tensor | None:
        return self.weights[-1] if self.biases else None

    def _start(self, view: View, first_layer: Sequence[Tensor]) -> Tensor:
        """Apply the first layer, and the second one's propagation if there is one."""
        weights, *biases = map(view.layout.slices_of, first_layer)
        buffers = SliceBuffers(view.layout)

        def piece(index: int) -> Tensor:
            values = view.features.project(weights[index])
            if not biases:
                return view.adjacency.propagate(values)
            out = buffers.for_slice(index, values)
            return view.adjacency.propagate_twice_(values, biases[0][index], out)

        return view.layout.to_rows(map(piece, range(len(weights))), buffers)

    def _hidden(self, view: View, values: Tensor, layer: int) -> Tensor:
        return view.backend.linear(values, self.weights[layer]).add_(self.biases[layer]).relu_()

    def propagate(
        self, view: View, first_layer: Sequence[Tensor] | None = None, depth: int | None = None
    ) -> Tensor:
        """With `depth`, stop before that layer's weight."""
        values = self._start(view, first_layer or self.first_layer)
        for layer in range(1, depth or len(self.biases)):
            slices = view.layout.to_slices(self._hidden(view, values, layer))
            values = view.layout.to_rows(map(view.adjacency.propagate, slices))
        return values

    @torch.no_grad()
    def blocks(self, view: View, readout: list[str]) -> Iterator[Tensor]:
        """Yield the output, then the hidden layers and the nodes' own projection if named."""
        yield self(view)
        if "hidden" in readout and self.biases:
            yield self._start(view, [self.weights[0]]).add_(self.biases[0]).relu_()
            for layer in range(1, len(self.biases)):
                yield self._hidden(view, self.propagate(view, depth=layer), layer)
        if "own" in readout:
            yield view.features.project(self.weights[0])

    def calibrate(self, view: Callable[[], DrawnView], embeds: bool = False) -> Tensor | None:
        """Record the blocks' means on the training graph, so that any graph is centred alike."""
        if len(self.readout) > 1:
            blocks = self.blocks(view(), self.readout)
            self.block_means.copy_(torch.stack(list(map(methodcaller("mean", 0), blocks))))
        return super().calibrate(view, embeds)

    def embed(self, view: DrawnView) -> Tensor:
        if len(self.readout) == 1:
            return super().embed(view)
        blocks = self.blocks(view, self.readout)
        result = self.block_means.new_empty((view.layout.rows.total, self.block_means.numel()))
        for mean, place in zip(
            self.block_means, result.chunk(len(self.block_means), 1), strict=True
        ):
            functional.normalize(next(blocks).sub_(mean), out=place)
        return result
