"""The readout of the `best` preset: the encoder's output, joined with blocks made of its input.

Every block is centred, and its rows have length 1. docs/training.md has the definitions.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from gclfast.models.nodes.components import COMPONENTS, feature_axes, leading_axes
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.landmarks import CANDIDATES, LANDMARKS, landmarks_among
from gclfast.models.nodes.smoothing import smooth_
from gclfast.models.nodes.view import View
from gclfast.ops.buffers import by_slices_
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.runtime.counter_rng import derive_key, sample

_SHARPNESS = 3.0
_FITTED_ROWS, _BLOCK_ROWS = 4096, 1 << 14


def _zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float32, device="cpu")


class NodeBlend(nn.Module):
    """`fit` measures all that depends on the graph, so that new nodes are treated alike."""

    components: Tensor
    landmarks: Tensor  # A small graph leaves zeros here and in `whitening`.
    whitening: Tensor
    axes: Tensor
    center: Tensor  # It is subtracted last, so that the training graph's embeddings have mean 0.

    def __init__(self, columns: int, config: NodeConfig) -> None:
        super().__init__()
        own, width = min(columns, COMPONENTS), config.width
        self._seed, self._weights = config.seed, config.blend_weights
        widths = {"trained": width, "smoothed": own, "own": own, "kernel": LANDMARKS}
        self._widths = [widths[name] for name in self._weights]
        self.register_buffer("components", _zeros(columns, own))
        self.register_buffer("landmarks", _zeros(LANDMARKS, own))
        self.register_buffer("whitening", _zeros(LANDMARKS, LANDMARKS))
        self.register_buffer("axes", _zeros(sum(self._widths), width))
        self.register_buffer("center", _zeros(width))
        for name, size in (widths | {"output": width, "input": own, "hop": own}).items():
            self.register_buffer(f"{name}_mean", _zeros(size))

    def _sample(self, view: View, count: int) -> Tensor:
        key, nodes = derive_key(self._seed, count), view.layout.rows.total
        return sample(key, nodes, count, self.axes.device)

    def _similarities(self, view: View, rows: Tensor) -> Tensor:
        cosines = view.backend.linear(rows, self.landmarks.T.contiguous())
        return cosines.sub_(1).mul_(_SHARPNESS).exp_()

    def _fit_landmarks(self, view: View, hop: Tensor) -> None:
        chosen = landmarks_among(hop[self._sample(view, CANDIDATES)], view.backend)
        if count := len(chosen):
            self.landmarks[:count] = chosen
            among = self._similarities(view, chosen)[:, :count]
            values, vectors = torch.linalg.eigh(among.double())
            # Nearly equal landmarks leave eigenvalues that are only rounding noise.
            self.whitening[:count, :count] = vectors * torch.where(values > 1e-3, values.rsqrt(), 0)

    def _kernel(self, view: View, hop: Tensor, fitting: bool) -> Tensor:
        """Return Nyström features, whose products approximate exp(3 (cos - 1)) between rows."""
        if fitting:
            self._fit_landmarks(view, hop)
        result = hop.new_empty(len(hop), LANDMARKS)
        for rows, place in zip(hop.split(_BLOCK_ROWS), result.split(_BLOCK_ROWS), strict=True):
            place.copy_(view.backend.linear(self._similarities(view, rows), self.whitening))
        return result

    def _blocks(self, view: View, output: Callable[[], Tensor], fitting: bool) -> Iterator[Tensor]:
        """Yield the blocks that have a weight. Each may be overwritten to make the next."""

        def mean(name: str, rows: Tensor) -> Tensor:
            kept = self.get_buffer(f"{name}_mean")
            return kept.copy_(rows.mean(0)) if fitting else kept

        def unit(name: str, rows: Tensor) -> Tensor:
            return unit_rows_(rows, mean(name, rows))

        adjacency, wanted = view.adjacency, self._weights
        if "trained" in wanted:
            yield unit("trained", smooth_(adjacency, unit("output", output())))
        own = view.features.project(self.components)
        own -= mean("input", own)
        if "smoothed" in wanted:
            yield unit("smoothed", smooth_(adjacency, own.clone()))
        own = unit("own", own)
        if "own" in wanted:
            yield own
        if "kernel" in wanted:
            own = self._kernel(view, unit("hop", by_slices_(adjacency.propagate, own)), fitting)
            yield unit("kernel", by_slices_(adjacency.propagate, own))

    @torch.no_grad()
    def fit(self, view: View, output: Callable[[], Tensor]) -> Tensor:
        """Return the centred embeddings of the nodes that gave the axes."""
        device, rows = self.axes.device, self._sample(view, _FITTED_ROWS)
        if set(self._weights) != {"trained"}:
            self.components.copy_(
                feature_axes(view.features, len(self.components), self._seed, device)
            )
        weights = torch.cat(
            [_zeros(n) + w for n, w in zip(self._widths, self._weights.values(), strict=True)]
        ).to(device)
        samples, means = [], []
        for block in self._blocks(view, output, True):
            samples.append(block[rows])
            means.append(block.mean(0))
            del block  # It must not stay alive while the next is made.
        joined = torch.cat(samples, 1) * weights
        joined -= joined.mean(0)
        covariance = view.backend.linear(joined.T.contiguous(), joined)
        axes = leading_axes(
            partial(view.backend.linear, covariance),
            len(covariance),
            self.axes.shape[1],
            self._seed,
            device,
        )
        self.axes[:, : axes.shape[1]] = axes * weights[:, None]
        self.center.copy_(torch.cat(means) @ self.axes)
        return view.backend.linear(joined, axes.contiguous())

    @torch.no_grad()
    def forward(self, view: View, output: Callable[[], Tensor]) -> Tensor:
        result = (-self.center).repeat(view.layout.rows.total, 1)
        blocks = self._blocks(view, output, False)
        for axes in self.axes.split(self._widths):
            for rows, place in zip(
                next(blocks).split(_BLOCK_ROWS), result.split(_BLOCK_ROWS), strict=True
            ):
                place.add_(view.backend.linear(rows, axes))
            del rows
        return result
