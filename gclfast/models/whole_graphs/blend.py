"""The readout of the `best` preset: pattern counts, structure, attributes and the encoder, joined.

It runs on the host, mostly in float64. docs/graphs.md has the definitions.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gclfast.backend.native import NativeBackend
from gclfast.backend.torch_backend import TorchBackend
from gclfast.data.collection import Collection
from gclfast.errors import InputError, option
from gclfast.features.collection import Encoding
from gclfast.models.axes import axes_of_rows
from gclfast.models.whole_graphs import patterns, structure
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.runtime.counter_rng import derive_key, sample
from gclfast.runtime.typing import Matrix

FITTED_GRAPHS, _BLOCK_ROWS, _MOST_EXACT = 8192, 2048, 1500
# Below this share of the largest, a variance is only rounding noise.
_LEAST_VARIANCE, _LEAST_FLOAT32_VARIANCE = 1e-10, 1e-7
# Fewer attributes than this get a part of their block's weight, or one number would rule the blend.
_FULL_ATTRIBUTES = 256


class Inputs(NamedTuple):
    collection: Collection
    encoding: Encoding
    native: bool
    layers: Callable[[], Tensor] | None = None  # It returns the encoder's pooled layers.


def block_widths(config: GraphConfig, attributes: int) -> dict[str, int]:
    widths = {
        "pattern": patterns.COLUMNS,
        "structure": structure.STATISTICS * structure.BINS,
        "encoder": (config.layers + 1) * config.channels,
        "attribute": attributes,
    }
    return {name: widths[name] for name in config.blend_weights if widths[name]}


def _dense(block: Matrix) -> Tensor:
    return torch.from_numpy(block if isinstance(block, np.ndarray) else block.toarray())


def _reciprocal(deviation: Tensor, size: Tensor) -> Tensor:
    """Return 1 / deviation, or 0 where the values differ only by the rounding of their `size`."""
    return torch.where(deviation > 1e-4 * size, 1 / deviation, 0)


def _principal_axes(centered: Tensor, count: int, seed: int, native: bool) -> Tensor:
    """Return up to `count` of them. A short side allows an exact method."""
    if min(centered.shape) > max(_MOST_EXACT, 2 * count):
        backend = (NativeBackend if native else TorchBackend)(centered.device)
        axes = axes_of_rows(rows := centered.float(), count, seed, backend)
        variances = backend.linear(rows, axes.contiguous()).square_().sum(0)
        return axes[:, variances > _LEAST_FLOAT32_VARIANCE * variances[0].clamp(min=1)].double()
    wide = len(centered) < centered.shape[1]
    variances, vectors = torch.linalg.eigh(centered @ centered.T if wide else centered.T @ centered)
    kept = (variances > _LEAST_VARIANCE * variances[-1].clamp(min=1)).nonzero()[-count:, 0].flip(0)
    axes = centered.T @ (vectors[:, kept] * variances[kept].rsqrt()) if wide else vectors[:, kept]
    # An axis has no sign of its own, and rounding would choose one.
    return axes * (torch.arange(1, len(axes) + 1).double().sin() @ axes).sign()


class GraphBlend(nn.Module):
    """`fit` measures all that depends on the collection, so that new graphs are treated alike."""

    vocabulary: Tensor
    cuts: Tensor
    mean: Tensor
    axes: Tensor  # They include the blocks' scales. Few graphs leave the last ones at 0.

    def __init__(self, config: GraphConfig, attributes: int) -> None:
        super().__init__()
        self._seed, self._widths = config.seed, block_widths(config, attributes)
        if not self._widths:
            raise InputError(
                "Only the attributes have a weight in the blend, and the model reads none. Give "
                f"another block one, as in {option('pattern_weight', 1)}."
            )
        self._weights = {name: config.blend_weights[name] for name in self._widths}
        if "attribute" in self._weights:
            self._weights["attribute"] *= min(attributes / _FULL_ATTRIBUTES, 1) ** 0.5
        columns = sum(self._widths.values())
        for name, shape, dtype in (
            ("vocabulary", (0,), torch.int64),
            ("cuts", (structure.STATISTICS, structure.BINS - 1), torch.float64),
            ("mean", (columns,), torch.float64),
            ("axes", (columns, config.embedding_width), torch.float32),
        ):
            self.register_buffer(name, torch.zeros(shape, dtype=dtype, device="cpu"))
        self.register_load_state_dict_pre_hook(GraphBlend._take_vocabulary)

    def _take_vocabulary(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        """Its length depends on the data, and loading would refuse another."""
        self.vocabulary = state.get(f"{prefix}vocabulary", self.vocabulary).clone()

    def _blocks(self, inputs: Inputs, fitting: bool) -> Iterator[Matrix]:
        collection = inputs.collection
        if "pattern" in self._weights:
            labels = inputs.encoding.labels(collection)
            tokens = patterns.tokens_of(collection, labels, inputs.native)
            if fitting:
                self.vocabulary = torch.from_numpy(tokens.shared())
            yield tokens.hashed(self.vocabulary.cpu().numpy(), self._seed)
            del tokens
        if "structure" in self._weights:
            statistics = structure.node_statistics(collection)
            if fitting:
                self.cuts = torch.from_numpy(structure.fitted_cuts(statistics))
            yield structure.histograms(statistics, self.cuts.cpu().numpy(), collection.offsets)
            del statistics
        if "encoder" in self._weights:
            assert inputs.layers is not None
            sums = inputs.layers().cpu().double()
            # This is a signed square root, without the slope at 0 that would magnify rounding.
            yield (sums / (1 + sums.square()) ** 0.25).numpy()
        if "attribute" in self._weights:
            yield inputs.encoding.mean_attributes(collection)

    def _projected(self, blocks: list[Matrix]) -> Tensor:
        mean, axes, parts = self.mean.cpu(), self.axes.cpu().double(), []
        for first in range(0, blocks[0].shape[0], _BLOCK_ROWS):
            rows = torch.cat([_dense(block[first : first + _BLOCK_ROWS]) for block in blocks], 1)
            parts.append((rows.sub_(mean) @ axes).float())
        return torch.cat(parts)

    def fit(self, inputs: Inputs) -> Callable[[], Tensor]:
        """Return a function that gives the embeddings of these graphs."""
        with torch.device("cpu"):
            blocks = [*self._blocks(inputs, True)]
            rows = sample(
                derive_key(self._seed), len(inputs.collection), FITTED_GRAPHS, self.axes.device
            )
            joined = torch.cat([_dense(block[rows.numpy()]) for block in blocks], 1)
            means = [np.asarray(block.mean(0), np.float64) for block in blocks]
            self.mean, scales = torch.from_numpy(np.concatenate(means)), []
            widths = [*self._widths.values()]
            parts = joined.sub_(self.mean).split(widths, 1), self.mean.split(widths)
            for (name, weight), block, mean in zip(self._weights.items(), *parts, strict=True):
                variances, scale = block.square().mean(0), torch.ones_like(mean)
                if name == "encoder":
                    scale = _reciprocal(variances.sqrt(), 1 + mean.abs())
                length = (variances * scale.square()).sum().sqrt()
                scales.append(weight * scale * _reciprocal(length, length.new_ones(())))
            scale = torch.cat(scales)
            if not (scale.isfinite().all() and self.mean.isfinite().all()):
                return lambda: self._projected(blocks)  # The caller refuses what is not finite.
            axes = _principal_axes(
                joined.mul_(scale), self.axes.shape[1], self._seed, inputs.native
            )
            self.axes[:, : axes.shape[1]] = axes * scale[:, None]
        return lambda: self._projected(blocks)

    def forward(self, inputs: Inputs) -> Tensor:
        with torch.device("cpu"):
            return self._projected([*self._blocks(inputs, False)])


def pattern_components(inputs: Inputs, seed: int, width: int | None = None) -> Tensor:
    """Return the blend of the pattern counts alone, which needs no encoder."""
    config = GraphConfig(
        width=width, seed=seed, readout="blend", structure_weight=0, encoder_weight=0
    )
    return GraphBlend(config, 0).fit(inputs)()
