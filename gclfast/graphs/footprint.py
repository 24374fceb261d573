"""Estimates DGCL's memory before it starts, from the largest batch that it will meet.

On the CPU, alike nodes share a row. Finding them takes time, so they count one by one unless that
would refuse the training.
"""

from typing import NamedTuple

import numpy as np
import torch

from gclfast.backend.protocol import Backend
from gclfast.data.collection import Collection
from gclfast.features.collection import Encoding
from gclfast.graphs.augment import augmented
from gclfast.graphs.batches import Batch, shuffled_batches
from gclfast.graphs.blend import FITTED_GRAPHS, block_widths
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.patterns import COLUMNS
from gclfast.graphs.views import Viewer
from gclfast.runtime.counter_rng import derive_key
from gclfast.runtime.memory import (
    ALLOCATOR_SLACK,
    memory_limit_bytes,
    require_estimate,
    resident_bytes,
)

# These are the measured bytes of an adjacency's entry and of a feature's value, while a view is
# made of them.
_ENTRY_IN_TRAINING, _ENTRY_IN_EMBEDDING, _VALUE = 130, 35, 30
# The blend's statistics and tokens take these for each node and each entry of a whole collection,
# and more for an entry of the graph whose walks they are following.
_BLEND_NODE, _BLEND_ENTRY, _WALKED_ENTRY = 260, 20, 50
_EMBEDDING_ACTIVATIONS = 5
_MOST_EPOCHS_DRAWN = 100


class Footprint(NamedTuple):
    """These are bytes beyond the collection as it was loaded."""

    tensors: float  # They are on the training device.
    views: float  # They are made on the host.


def _encoder_bytes(encoding: Encoding, config: GraphConfig) -> int:
    return 4 * config.channels * (encoding.feature_count + 2 * config.layers * config.channels)


def _blend_columns(encoding: Encoding, config: GraphConfig) -> int:
    return sum(block_widths(config, len(encoding.scale)).values()) * (config.readout == "blend")


def weight_bytes(encoding: Encoding, config: GraphConfig) -> int:
    axes = 4 * _blend_columns(encoding, config) * config.embedding_width
    return _encoder_bytes(encoding, config) + axes


def blend_bytes(collection: Collection, encoding: Encoding, config: GraphConfig) -> float:
    """Return what fitting a blend takes on the host. Embedding by one takes no more."""
    if not (columns := _blend_columns(encoding, config)):
        return 0
    fitted, dense = (
        min(len(collection), FITTED_GRAPHS),
        columns - COLUMNS * bool(config.pattern_weight),
    )
    counting = _BLEND_NODE * collection.node_count + _BLEND_ENTRY * collection.adjacency.nnz
    counting += _WALKED_ENTRY * int(np.diff(collection.adjacency.indptr[collection.offsets]).max())
    axes = 8 * (2 * fitted * columns + 4 * min(fitted, columns) ** 2)
    return max(counting, axes) + 8 * len(collection) * (2 * dense + config.embedding_width)


def _require_blend(collection: Collection, encoding: Encoding, config: GraphConfig) -> float:
    need = Footprint(0, blend_bytes(collection, encoding, config))
    if need.views < ALLOCATOR_SLACK:
        return 0
    subject = f"counting the patterns of {len(collection):,} graphs"
    remedy = "Fit on a part of them, and embed the others in parts."
    return _require(need, torch.device("cpu"), subject, remedy)


def _largest_batch(collection: Collection, config: GraphConfig) -> np.ndarray:
    """Draw the batches as the trainer will. Those of epoch 0 calibrate the encoder."""
    sizes, graphs = np.diff(collection.offsets), np.arange(len(collection))
    epochs = range(min(config.epochs, _MOST_EPOCHS_DRAWN) + 1)
    randoms = (np.random.default_rng(derive_key(config.seed, epoch)) for epoch in epochs)
    batches = (b for random in randoms for b in shuffled_batches(graphs, config.batch_size, random))
    return max(batches, key=lambda batch: sizes[batch].sum())


def _distinct_share(viewer: Viewer, config: GraphConfig, graphs: np.ndarray) -> float:
    """Return the rows of a batch's two views for each of their nodes, at the worst augmentation."""
    whole, random = Batch.of(viewer.collection, graphs), np.random.default_rng(0)

    def rows(batch: Batch) -> int:
        counts = viewer.view(batch, random).layers[-1].counts
        return len(batch.nodes if counts is None else counts)

    changed = (augmented(whole, [name], config.rates, random) for name in config.augmentation_names)
    return (rows(whole) + max(map(rows, changed))) / (2 * len(whole.nodes))


def _footprint(
    collection: Collection,
    encoding: Encoding,
    config: GraphConfig,
    batch: np.ndarray,
    trains: bool,
    distinct: float = 1,
) -> Footprint:
    sizes = np.diff(collection.offsets)[batch].astype(float)
    entries = float(np.diff(collection.adjacency.indptr[collection.offsets])[batch].sum())
    activation, weights = 4 * sizes.sum() * config.channels, _encoder_bytes(encoding, config)
    values = sizes.sum() * (len(encoding.categories) + len(encoding.scale))
    if not trains:
        tensors = _EMBEDDING_ACTIVATIONS * activation + weights
        return Footprint(tensors, _ENTRY_IN_EMBEDDING * entries + _VALUE * values)
    if "features" in (names := config.augmentation_names):
        # Noise is dense, even where the features are not. The largest graph will draw it in time.
        exposed = max(sizes.max(), sizes.sum() / len(names))
        values += config.feature_mask * exposed * encoding.feature_count
    # Each layer keeps three arrays for each view, and a weight has a gradient and two moments.
    kept = (6 * (config.layers + 1) + 1) * activation * distinct + 4 * weights
    contrast = 4 * 4 * config.factors * len(batch) ** 2 * bool(config.elbo_weight)
    return Footprint(kept + contrast, _ENTRY_IN_TRAINING * entries + _VALUE * values)


def _require(need: Footprint, device: torch.device, subject: str, remedy: str) -> float:
    on_host = resident_bytes() + need.views + need.tensors * (device.type == "cpu")
    require_estimate(on_host, torch.device("cpu"), subject, lambda: remedy)
    if device.type == "cpu":
        return on_host
    require_estimate(need.tensors, device, subject, lambda: remedy)
    return need.tensors


def require_memory_to_fit(
    collection: Collection, encoding: Encoding, config: GraphConfig, backend: Backend
) -> float:
    """Return the bytes that this process will peak at on its device, or refuse a job too large."""
    batch = _largest_batch(collection, config)
    sizes = np.diff(collection.offsets)[batch]
    remedy = "Try a smaller batch size or width, or fewer layers."
    if 2 * sizes.max() > sizes.sum():
        remedy = (
            f"Graph {collection.graph_ids[batch[sizes.argmax()]]} alone has {sizes.max():,} of "
            "them. Leave it out, or try a smaller width or fewer layers."
        )
    need = _footprint(collection, encoding, config, batch, trains=config.epochs > 0)
    if config.epochs and backend.device.type == "cpu":
        spare = memory_limit_bytes() - resident_bytes()
        # The search makes views too, each with one augmentation of all graphs.
        if len(config.augmentation_names) * need.views < spare < sum(need):
            viewer = Viewer(collection, encoding, config, backend)
            distinct = _distinct_share(viewer, config, batch)
            need = _footprint(collection, encoding, config, batch, True, distinct)
    peak = _require(need, backend.device, f"training on a batch of {sizes.sum():,} nodes", remedy)
    return max(peak, _require_blend(collection, encoding, config) * (backend.device.type == "cpu"))


def require_memory_to_embed(
    collection: Collection, encoding: Encoding, config: GraphConfig, device: torch.device
) -> None:
    """Refuse a graph too large. Small ones are embedded in batches of a bounded size."""
    _require_blend(collection, encoding, config)
    sizes = np.diff(collection.offsets)
    largest = sizes.argmax(0, keepdims=True)
    need = _footprint(collection, encoding, config, largest, trains=False)
    if sum(need) < ALLOCATOR_SLACK:
        return
    subject = f"embedding graph {collection.graph_ids[largest[0]]}, of {sizes.max():,} nodes,"
    _require(need, device, subject, "Leave it out.")
