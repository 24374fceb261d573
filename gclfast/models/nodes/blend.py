"""The readout of the `best` preset, which projects several blocks onto their principal axes."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from gclfast.features.prepared import Extras
from gclfast.models.axes import axes_of_rows
from gclfast.models.nodes import hops
from gclfast.models.nodes.blocks import Blocks, Described
from gclfast.models.nodes.components import COMPONENTS
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.landmarks import LANDMARKS
from gclfast.models.nodes.own_rows import BLOCK_ROWS
from gclfast.models.nodes.view import DrawnView

_FITTED_ROWS = 4096
# These take ten products with the adjacency, so even a large graph computes them only once.
_SLOW_BLOCKS = ("trained", "smoothed")


def _zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float32, device="cpu")


class NodeBlend(nn.Module):
    """`fit` measures all that depends on the graph, so that new nodes are treated alike."""

    axes: Tensor
    center: Tensor  # It is subtracted last, so that the training graph's embeddings have mean 0.

    def __init__(self, columns: int, config: NodeConfig, extras: Extras) -> None:
        super().__init__()
        own, landmarks = min(columns, COMPONENTS, extras.widest), min(LANDMARKS, extras.widest)
        width, leading = config.width, min(own, hops.hop_columns(extras))
        usual = {"trained": width, "smoothed": own, "own": own, "kernel": landmarks}
        widths = usual | {
            "hop": hops.hop_width(leading),
            "relation": hops.relation_width(leading, extras.channels),
            "structure": extras.signals,
        }
        self._seed = config.seed
        self._weights = {name: z for name, z in config.blend_weights.items() if widths[name]}
        self._widths = [widths[name] for name in self._weights]
        by_type = () if extras.types == 1 else (extras.types,)
        self.register_buffer("components", _zeros(columns, own))
        # A small graph leaves zeros in these two.
        self.register_buffer("landmarks", _zeros(landmarks, own))
        self.register_buffer("whitening", _zeros(landmarks, landmarks))
        self.register_buffer("axes", _zeros(sum(self._widths), width))
        self.register_buffer("center", _zeros(*by_type, width))
        for name, size in (usual | {"output": width, "input": own, "hop": own}).items():
            self.register_buffer(f"{name}_mean", _zeros(*by_type, size))
        for name in (name for name in self._weights if name not in usual):
            self.register_buffer(f"{name}_block_mean", _zeros(*by_type, widths[name]))
            self.register_buffer(f"{name}_block_scale", _zeros(widths[name]))

    def blocks(self, view: DrawnView, output: Callable[[], Tensor], described: Described) -> Blocks:
        return Blocks(view, output, described, self.get_buffer, self._seed)

    @torch.no_grad()
    def fit(self, blocks: Blocks, embeds: bool) -> Tensor:
        """Return this rank's embeddings if it `embeds`, and else those of a sample of all nodes."""
        blocks.unmeasured = {name for name, _ in self.named_buffers()}
        device, nodes = self.axes.device, blocks.sample(_FITTED_ROWS)
        samples, means, kept = {}, {}, {}
        for name in sorted(self._weights, key=_SLOW_BLOCKS.__contains__):
            block = getattr(blocks, name)()
            samples[name], means[name] = blocks.rows.at(block, nodes), blocks.rows.means(block)
            if embeds and (blocks.are_small or name in _SLOW_BLOCKS):
                kept[name] = block
            del block  # It must not stay alive while the next is made.
        weights = torch.cat(
            [_zeros(n) + w for n, w in zip(self._widths, self._weights.values(), strict=True)]
        ).to(device)
        joined = torch.cat([samples.pop(name) for name in self._weights], 1).mul_(weights)
        joined -= joined.mean(0)
        find = partial(axes_of_rows, joined, self.axes.shape[1], self._seed, blocks.backend)
        axes = blocks.rows.agreed(find, device)
        self.axes[:, : axes.shape[1]] = axes * weights[:, None]
        self.center.copy_(torch.cat([means[name] for name in self._weights], -1) @ self.axes)
        return self(blocks, kept) if embeds else blocks.backend.linear(joined, axes.contiguous())

    @torch.no_grad()
    def forward(self, blocks: Blocks, kept: dict[str, Tensor] | None = None) -> Tensor:
        """The `kept` blocks are used up."""
        result, backend = None, blocks.backend
        for name, axes in zip(self._weights, self.axes.split(self._widths), strict=True):
            block = kept.pop(name) if kept and name in kept else getattr(blocks, name)()
            if result is None:
                result = (backend.linear_ if name == "trained" else backend.linear)(block, axes)
            else:
                for first in range(0, len(block), BLOCK_ROWS):
                    rows = slice(first, first + BLOCK_ROWS)
                    result[rows].add_(backend.linear(block[rows], axes))
            del block
        assert result is not None
        return blocks.rows.subtract_(result, self.center)
