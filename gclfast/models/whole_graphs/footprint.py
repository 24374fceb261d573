"""Bounds DGCL's memory before it starts. The bound is coarse, and errs on the high side."""

import numpy as np
import torch

from gclfast.backend.protocol import Backend
from gclfast.data.collection import Collection
from gclfast.features.collection import Encoding
from gclfast.models.whole_graphs.augment import augmented
from gclfast.models.whole_graphs.batches import Batch
from gclfast.models.whole_graphs.blend import FITTED_GRAPHS, block_widths
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.views import Viewer
from gclfast.runtime.memory import (
    ALLOCATOR_SLACK,
    memory_limit_bytes,
    require_room,
    resident_bytes,
)

_HOST = torch.device("cpu")


def _blend_columns(encoding: Encoding, config: GraphConfig) -> int:
    if config.readout != "blend":
        return 0
    return sum(block_widths(config, len(encoding.scale)).values())


def weight_bytes(encoding: Encoding, config: GraphConfig) -> int:
    layers = config.channels * (encoding.feature_count + 2 * config.layers * config.channels)
    return 4 * (layers + _blend_columns(encoding, config) * config.embedding_width)


def _blend_bytes(collection: Collection, encoding: Encoding, config: GraphConfig) -> float:
    """A blend first counts the patterns of all graphs at once, and then finds their axes."""
    if not (columns := _blend_columns(encoding, config)):
        return 0
    fitted = min(len(collection), FITTED_GRAPHS)
    counting = 260 * collection.node_count + 30 * collection.adjacency.nnz
    axes = 16 * fitted * columns + 32 * min(fitted, columns) ** 2
    return max(counting, axes) + 13_000 * len(collection)


def _large_batch(collection: Collection, config: GraphConfig) -> np.ndarray:
    """Return a batch that training will hardly exceed: graphs of all sizes, and the largest."""
    by_size = np.argsort(np.diff(collection.offsets))
    places = np.linspace(len(by_size) - 1, 0, min(config.batch_size, len(by_size)))
    return by_size[places.astype(int)]


def _batch_bytes(
    collection: Collection, encoding: Encoding, config: GraphConfig, batch: np.ndarray, trains: bool
) -> tuple[float, float]:
    """Return the measured bytes of a batch's views on the host, and of its tensors."""
    nodes = float(np.diff(collection.offsets)[batch].sum())
    entries = float(np.diff(collection.adjacency.indptr[collection.offsets])[batch].sum())
    values = len(encoding.categories) + len(encoding.scale)
    if not trains:
        return 35 * entries + 30 * nodes * values, 5 * 4 * nodes * config.channels
    if "features" in config.augmentation_names:  # Noise is dense, even where the features are not.
        values += round(config.feature_mask * encoding.feature_count)
    # Each layer keeps three arrays for each view, and the ELBO compares all pairs of graphs.
    tensors = (6 * config.layers + 7) * 4 * nodes * config.channels
    return 130 * entries + 30 * nodes * values, tensors + 16 * config.factors * len(batch) ** 2


def _distinct_share(viewer: Viewer, config: GraphConfig, graphs: np.ndarray) -> float:
    """Return the rows of a batch's two views for each of their nodes, at the worst augmentation."""
    whole, random = Batch.of(viewer.collection, graphs), np.random.default_rng(0)

    def rows(batch: Batch) -> int:
        counts = viewer.view(batch, random).layers[-1].counts
        return len(batch.nodes if counts is None else counts)

    changed = (augmented(whole, [name], config.rates, random) for name in config.augmentation_names)
    return (rows(whole) + max(map(rows, changed))) / (2 * len(whole.nodes))


def _require(
    views: float, tensors: float, device: torch.device, subject: str, remedy: str
) -> float:
    if device.type == "cpu":
        return require_room(views + tensors, device, subject, remedy)
    require_room(views, _HOST, subject, remedy)
    return require_room(tensors, device, subject, remedy)


def _require_blend(collection: Collection, encoding: Encoding, config: GraphConfig) -> float:
    if (needed := _blend_bytes(collection, encoding, config)) < ALLOCATOR_SLACK:
        return 0
    subject = f"counting the patterns of {len(collection):,} graphs"
    remedy = "Fit on a part of them, and embed the others in parts."
    return require_room(needed, _HOST, subject, remedy)


def require_memory_to_fit(
    collection: Collection, encoding: Encoding, config: GraphConfig, backend: Backend
) -> float:
    """Return the bytes that this process will peak at on its device, or refuse a job too large."""
    batch, on_cpu = _large_batch(collection, config), backend.device.type == "cpu"
    sizes = np.diff(collection.offsets)[batch]
    remedy = "Try a smaller batch size or width, or fewer layers."
    if 2 * sizes.max() > sizes.sum():
        remedy = (
            f"Graph {collection.graph_ids[batch[sizes.argmax()]]} alone has {sizes.max():,} of "
            "them. Leave it out, or try a smaller width or fewer layers."
        )
    views, tensors = _batch_bytes(collection, encoding, config, batch, trains=config.epochs > 0)
    # On the CPU, alike nodes share a row. Finding them takes time and views of its own, so they
    # count one by one unless that would refuse the training.
    spare = memory_limit_bytes() - resident_bytes()
    if (
        config.epochs
        and on_cpu
        and len(config.augmentation_names) * views < spare < views + tensors
    ):
        tensors *= _distinct_share(Viewer(collection, encoding, config, backend), config, batch)
    tensors += 4 * weight_bytes(encoding, config)  # A weight has a gradient and two moments.
    subject = f"training on a batch of {sizes.sum():,} nodes"
    peak = _require(views, tensors, backend.device, subject, remedy)
    blend = _require_blend(collection, encoding, config)
    return max(peak, blend) if on_cpu else peak


def require_memory_to_embed(
    collection: Collection, encoding: Encoding, config: GraphConfig, device: torch.device
) -> None:
    """Refuse a graph too large. Small ones are embedded in batches of a bounded size."""
    _require_blend(collection, encoding, config)
    sizes = np.diff(collection.offsets)
    largest = sizes.argmax(0, keepdims=True)
    views, tensors = _batch_bytes(collection, encoding, config, largest, trains=False)
    if views + tensors >= ALLOCATOR_SLACK:
        subject = f"embedding graph {collection.graph_ids[largest[0]]}, of {sizes.max():,} nodes,"
        _require(views, tensors, device, subject, "Leave it out.")
