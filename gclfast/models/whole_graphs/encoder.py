"""The disentangled GIN encoder."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gclfast.models.whole_graphs.blend import GraphBlend
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.normalization import Normalization
from gclfast.models.whole_graphs.views import BatchView, Neighborhoods, Viewer
from gclfast.runtime.counter_rng import derive_key

_EMBEDDING_NODES = 8192


class Linear(nn.Module):
    """`groups` independent layers side by side, initialised like `nn.Linear`."""

    def __init__(self, inputs: int, outputs: int, groups: int, generator: torch.Generator) -> None:
        super().__init__()
        bound = (inputs // groups) ** -0.5

        def drawn(*shape: int) -> nn.Parameter:
            values = torch.empty(shape, dtype=torch.float32, device="cpu")
            return nn.Parameter(values.uniform_(-bound, bound, generator=generator))

        self.weight, self.bias = drawn(groups, inputs // groups, outputs // groups), drawn(outputs)

    @property
    def matrix(self) -> Tensor:
        """Return the weight as a block-diagonal matrix, so that one product serves all groups."""
        groups, rows, columns = self.weight.shape
        if groups == 1:
            return self.weight.view(rows, columns)
        blocks = torch.diag_embed(self.weight.permute(1, 2, 0), dim1=0, dim2=2)
        return blocks.reshape(groups * rows, groups * columns)

    def forward(self, view: BatchView, values: Tensor) -> Tensor:
        return view.linear(values, self.matrix).add_(self.bias)


class GinLayer(nn.Module):
    """The sum over a node and its neighbours, two linear layers with ReLUs, and normalisation.

    With several groups, each is a layer of its own that reads all the inputs.
    """

    def __init__(self, inputs: int, width: int, groups: int, generator: torch.Generator) -> None:
        super().__init__()
        self.first = Linear(inputs, width, 1, generator)
        self.second = Linear(width, width, groups, generator)
        self.normalization = Normalization(width)

    def forward(
        self, view: BatchView, neighborhoods: Neighborhoods, values: Tensor | None
    ) -> Tensor:
        """Apply the layer to `values`, or to the view's features if they are None."""
        # Multiplying before summing lets the sparse product add the bias and apply the ReLU.
        weight = self.first.matrix
        projected = view.project(weight) if values is None else view.linear(values, weight)
        hidden = neighborhoods.aggregate(projected, self.first.bias)
        product = view.linear(hidden, self.second.matrix)
        return self.normalization.after_relu(product, self.second.bias, neighborhoods.counts)


class GinEncoder(nn.Module):
    """Shared GIN layers; then for each factor a GIN layer, pooling and an MLP.

    Its state, with the factors' prototypes, is the whole model. That includes a `blend`, which is
    attached once it has been fitted.
    """

    def __init__(self, feature_count: int, config: GraphConfig) -> None:
        super().__init__()
        width, factors = config.channels, config.factors
        generator = torch.Generator().manual_seed(derive_key(config.seed))
        shapes = [(feature_count, 1), *[(width, 1)] * (config.layers - 1), (width, factors)]
        self.layers = nn.ModuleList(
            GinLayer(inputs, width, groups, generator) for inputs, groups in shapes
        )
        self.hidden, self.output = (Linear(width, width, factors, generator) for _ in range(2))
        shape = factors, width // factors
        directions = torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
        self.prototypes = nn.Parameter(functional.normalize(directions))
        self.blend: GraphBlend | None = None

    def _outputs(self, view: BatchView) -> Iterator[tuple[Neighborhoods, Tensor]]:
        values = None
        for layer, neighborhoods in zip(self.layers, view.layers, strict=True):
            yield neighborhoods, (values := layer(view, neighborhoods, values))

    def pooled_layers(self, view: BatchView) -> Tensor:
        """Return the pooled output of every GIN layer, side by side."""
        return torch.cat([layer.pool(values) for layer, values in self._outputs(view)], 1)

    def forward(self, view: BatchView) -> Tensor:
        """Return the factors' embeddings side by side, in shape (graphs, width)."""
        [(last, values)] = deque(self._outputs(view), 1)
        return self.output(view, self.hidden(view, last.pool(values)).relu_())

    @torch.no_grad()
    def calibrate(self, views: Iterable[BatchView]) -> None:
        """Fix the normalisation at its average over these batches, and leave training mode."""
        normalizations = [module for module in self.modules() if isinstance(module, Normalization)]
        self.train()
        for number, view in enumerate(views, 1):
            for normalization in normalizations:
                normalization.measured_share = 1 / number
            self(view)
        for normalization in normalizations:
            normalization.measured_share = 0.0
        self.eval()

    @torch.no_grad()
    def embed(self, viewer: Viewer, graphs: np.ndarray, layers: bool = False) -> Tensor:
        """Embed graphs after `calibrate`, in batches of a bounded size or of one large graph.

        With `layers`, return the pooled layers in place of the head's output.
        """
        blocks = np.cumsum(np.diff(viewer.collection.offsets)[graphs]) // _EMBEDDING_NODES
        batches = np.split(graphs, np.flatnonzero(np.diff(blocks)) + 1)
        read_out = self.pooled_layers if layers else self
        return torch.cat([read_out(viewer.whole(batch)) for batch in batches])
