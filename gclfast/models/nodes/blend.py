"""The readout of the `best` preset: the encoder's output, joined with blocks made of its input.

Every block is centred within each type of node. docs/training.md has the definitions.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gclfast.backend.operands import FeatureMatrix, JoinedFeatures
from gclfast.features.prepared import Extras, PreparedGraph
from gclfast.models.nodes import hops
from gclfast.models.nodes.components import COMPONENTS, feature_axes, leading_axes
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.landmarks import CANDIDATES, LANDMARKS, landmarks_among
from gclfast.models.nodes.smoothing import smooth_
from gclfast.models.nodes.view import DrawnView
from gclfast.ops.buffers import by_slices_
from gclfast.runtime.counter_rng import derive_key, sample

_SHARPNESS = 3.0
# A part that hardly varies, such as the degrees of a grid, is not magnified to its full share.
_LEAST_VARIANCE = 1e-3
# Where features reach along every edge, the signals keep only this share of their variance.
_SPARE_SIGNALS = 0.1
_FITTED_ROWS, _BLOCK_ROWS = 4096, 1 << 14


def _zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float32, device="cpu")


def _described(view: DrawnView) -> FeatureMatrix:
    """Return the features without the signals, which have a block of their own."""
    return view.features.left if isinstance(view.features, JoinedFeatures) else view.features


def _by_blocks(rows: Tensor, types: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
    codes = torch.from_numpy(types).to(rows.device)
    return zip(rows.split(_BLOCK_ROWS), codes.split(_BLOCK_ROWS), strict=True)


def _means(rows: Tensor, graph: PreparedGraph) -> Tensor:
    """Return the mean row, or that of each type."""
    if graph.types is None:
        return rows.mean(0)
    sums = rows.new_zeros(graph.extras.types, rows.shape[1], dtype=torch.float64)
    for block, codes in _by_blocks(rows, graph.types):
        sums += functional.one_hot(codes, len(sums)).T.double() @ block.double()
    counts = np.bincount(graph.types, minlength=len(sums)).clip(1)
    return (sums / torch.from_numpy(counts).to(sums)[:, None]).float()


def _subtract_(rows: Tensor, means: Tensor, graph: PreparedGraph) -> Tensor:
    if graph.types is None:
        return rows.sub_(means)
    for block, codes in _by_blocks(rows, graph.types):
        block.sub_(means[codes])
    return rows


class NodeBlend(nn.Module):
    """`fit` measures all that depends on the graph, so that new nodes are treated alike."""

    components: Tensor
    landmarks: Tensor  # A small graph leaves zeros here and in `whitening`.
    whitening: Tensor
    axes: Tensor
    center: Tensor  # It is subtracted last, so that the training graph's embeddings have mean 0.

    def __init__(self, columns: int, config: NodeConfig, extras: Extras) -> None:
        super().__init__()
        own, width = min(columns, COMPONENTS), config.width
        usual = {"trained": width, "smoothed": own, "own": own, "kernel": LANDMARKS}
        widths = usual | {
            "hop": hops.hop_width(own),
            "relation": hops.relation_width(own, extras.channels),
            "structure": extras.signals,
        }
        self._seed = config.seed
        self._weights = {name: z for name, z in config.blend_weights.items() if widths[name]}
        self._widths = [widths[name] for name in self._weights]
        by_type = () if extras.types == 1 else (extras.types,)
        self.register_buffer("components", _zeros(columns, own))
        self.register_buffer("landmarks", _zeros(LANDMARKS, own))
        self.register_buffer("whitening", _zeros(LANDMARKS, LANDMARKS))
        self.register_buffer("axes", _zeros(sum(self._widths), width))
        self.register_buffer("center", _zeros(*by_type, width))
        for name, size in (usual | {"output": width, "input": own, "hop": own}).items():
            self.register_buffer(f"{name}_mean", _zeros(*by_type, size))
        for name in (name for name in self._weights if name not in usual):
            self.register_buffer(f"{name}_block_mean", _zeros(*by_type, widths[name]))
            self.register_buffer(f"{name}_block_scale", _zeros(widths[name]))

    def _sample(self, view: DrawnView, count: int) -> Tensor:
        key, nodes = derive_key(self._seed, count), view.layout.rows.total
        return sample(key, nodes, count, self.axes.device)

    def _similarities(self, view: DrawnView, rows: Tensor) -> Tensor:
        cosines = view.backend.linear(rows, self.landmarks.T.contiguous())
        return cosines.sub_(1).mul_(_SHARPNESS).exp_()

    def _fit_landmarks(self, view: DrawnView, hop: Tensor) -> None:
        chosen = landmarks_among(hop[self._sample(view, CANDIDATES)], view.backend)
        if count := len(chosen):
            self.landmarks[:count] = chosen
            among = self._similarities(view, chosen)[:, :count]
            values, vectors = torch.linalg.eigh(among.double())
            # Nearly equal landmarks leave eigenvalues that are only rounding noise.
            self.whitening[:count, :count] = vectors * torch.where(values > 1e-3, values.rsqrt(), 0)

    def _kernel(self, view: DrawnView, hop: Tensor, fitting: bool) -> Tensor:
        """Return Nyström features, whose products approximate exp(3 (cos - 1)) between rows."""
        if fitting:
            self._fit_landmarks(view, hop)
        result = hop.new_empty(len(hop), LANDMARKS)
        for rows, place in zip(hop.split(_BLOCK_ROWS), result.split(_BLOCK_ROWS), strict=True):
            place.copy_(view.backend.linear(self._similarities(view, rows), self.whitening))
        return result

    def _centered_(self, name: str, rows: Tensor, view: DrawnView, fitting: bool) -> Tensor:
        kept = self.get_buffer(f"{name}_mean")
        if fitting:
            kept.copy_(_means(rows, view.graph))
        return _subtract_(rows, kept, view.graph)

    def _scaled(
        self, name: str, parts: Iterable[hops.Part], view: DrawnView, fitting: bool
    ) -> Tensor:
        """Give each part its share of the variance. The rows keep their lengths, which say much."""
        columns, shares = zip(*parts, strict=True)
        rows = self._centered_(f"{name}_block", torch.cat(columns, 1), view, fitting)
        scale, widths = self.get_buffer(f"{name}_block_scale"), [z.shape[1] for z in columns]
        if fitting:
            variances = torch.linalg.vector_norm(rows, dim=0).square_().div_(len(rows))
            for place, part, share in zip(
                scale.split(widths), variances.split(widths), shares, strict=True
            ):
                place.copy_((share / (part.sum() + _LEAST_VARIANCE)).sqrt())
        return rows.mul_(scale)

    def _blocks(
        self, view: DrawnView, output: Callable[[], Tensor], fitting: bool
    ) -> Iterator[Tensor]:
        """Yield the blocks that have a weight. Each may be overwritten to make the next."""
        # The nodes of a type without features are all alike, but for rounding errors.
        shortest = 1e-12 if view.graph.types is None else 1e-4

        def unit(name: str, rows: Tensor) -> Tensor:
            rows = self._centered_(name, rows, view, fitting)
            return functional.normalize(rows, eps=shortest, out=rows)

        adjacency, wanted = view.adjacency, self._weights
        if "trained" in wanted:
            yield unit("trained", smooth_(adjacency, unit("output", output())))
        own = self._centered_("input", _described(view).project(self.components), view, fitting)
        leading = own[:, : hops.HOP_COLUMNS].clone()
        if "smoothed" in wanted:
            yield unit("smoothed", smooth_(adjacency, own.clone()))
        own = unit("own", own)
        if "own" in wanted:
            yield own
        if "kernel" in wanted:
            own = self._kernel(view, unit("hop", by_slices_(adjacency.propagate, own)), fitting)
            yield unit("kernel", by_slices_(adjacency.propagate, own))
        del own
        if "hop" in wanted:
            yield self._scaled("hop", hops.hop_parts(view, leading), view, fitting)
        if "relation" in wanted:
            yield self._scaled("relation", hops.relation_parts(view, leading), view, fitting)
        if "structure" in wanted and view.graph.signals is not None:
            share = 1 if view.graph.extras.relies_on_edges else _SPARE_SIGNALS
            signals = [hops.Part(view.backend.features(view.graph.signals).dense(), share)]
            yield self._scaled("structure", signals, view, fitting)

    @torch.no_grad()
    def fit(self, view: DrawnView, output: Callable[[], Tensor]) -> Tensor:
        """Return the centred embeddings of the nodes that gave the axes."""
        device, rows = self.axes.device, self._sample(view, _FITTED_ROWS)
        if set(self._weights) != {"trained"}:
            self.components.copy_(
                feature_axes(_described(view), len(self.components), self._seed, device)
            )
        weights = torch.cat(
            [_zeros(n) + w for n, w in zip(self._widths, self._weights.values(), strict=True)]
        ).to(device)
        samples, means = [], []
        for block in self._blocks(view, output, True):
            samples.append(block[rows])
            means.append(_means(block, view.graph))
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
        self.center.copy_(torch.cat(means, -1) @ self.axes)
        return view.backend.linear(joined, axes.contiguous())

    @torch.no_grad()
    def forward(self, view: DrawnView, output: Callable[[], Tensor]) -> Tensor:
        result = self.axes.new_zeros(view.layout.rows.total, self.axes.shape[1])
        _subtract_(result, self.center, view.graph)
        blocks = self._blocks(view, output, False)
        for axes in self.axes.split(self._widths):
            for rows, place in zip(
                next(blocks).split(_BLOCK_ROWS), result.split(_BLOCK_ROWS), strict=True
            ):
                place.add_(view.backend.linear(rows, axes))
            del rows
        return result
