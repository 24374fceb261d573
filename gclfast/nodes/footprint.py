"""Estimates a job's memory before it starts. benchmarks/test_scale.py checks the estimate."""

import os
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from gclfast.backend.native import NativeBackend
from gclfast.backend.protocol import Backend
from gclfast.errors import option
from gclfast.features.prepared import PreparedGraph
from gclfast.features.structure import SPECTRAL_COLUMNS
from gclfast.nodes.components import COMPONENTS
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.landmarks import LANDMARKS
from gclfast.nodes.precision import effective_precision
from gclfast.nodes.sharding import slice_count
from gclfast.ops.buffers import SLICE_COLUMNS
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.sparse import thinning_pays
from gclfast.runtime.memory import ALLOCATOR_SLACK, require_estimate, resident_bytes

# These are the bytes of a sparse matrix's entry, and of a row's start or end.
_ENTRY, _OFFSET = 8, 8
# The plain-PyTorch backend was measured to hold this many activations for each layer.
_TORCH_ACTIVATIONS = 8


class Sizes(NamedTuple):
    nodes: int
    edges: int  # Each undirected edge counts once.
    features: int
    feature_entries: int | None  # It is None if they are dense.
    given: bool = True  # This is false if the features are built from the edges.

    @classmethod
    def of(cls, graph: PreparedGraph) -> "Sizes":
        entries = getattr(graph.features, "nnz", None) if graph.has_features else None
        return cls(
            graph.node_count, graph.edge_count, graph.feature_count, entries, graph.has_features
        )

    @property
    def adjacency_bytes(self) -> int:
        return _ENTRY * (2 * self.edges + self.nodes) + 2 * _OFFSET * self.nodes

    @property
    def feature_bytes(self) -> int:
        if self.feature_entries is None:
            return 4 * self.nodes * self.features
        return _ENTRY * self.feature_entries + _OFFSET * self.nodes


class Footprint(NamedTuple):
    """Bytes on the training device, beyond the graph as it was loaded."""

    training: float  # Each rank needs this much.
    scoring: float  # Rank 0 needs this much to embed, after the others have finished.


def weight_bytes(sizes: Sizes, config: NodeConfig) -> int:
    layers = 4 * (sizes.features + (config.layers - 1) * config.width) * config.width
    axes = sizes.features * COMPONENTS + (config.width + 2 * COMPONENTS + LANDMARKS) * config.width
    return layers + 4 * axes * (config.readout == "blend")


def _copied_features(sizes: Sizes, config: NodeConfig, backend: Backend) -> float:
    if config.readout == "blend" and not sizes.given:
        return 4 * sizes.nodes * SPECTRAL_COLUMNS
    copies = backend.device.type != "cpu" or config.feature_scaling != "none"
    return sizes.feature_bytes * copies


def _loss_bytes(sizes: Sizes, config: NodeConfig, backend: Backend, share: float) -> float:
    """Estimate the loss's memory. `share` is the bytes of one rank's part of an activation."""
    if config.batch_nodes and config.batch_nodes < sizes.nodes:
        sizes, share = (
            sizes._replace(nodes=config.batch_nodes),
            4 * config.batch_nodes * config.width,
        )
    loss, width = config.loss(), config.width
    sampled = loss.samples_rows(sizes.nodes)
    all_pairs = loss.pairwise and not sampled
    total = 7.0 * 8 * (2 * width) ** 2  # The covariances and coefficients are in float64.
    if config.layers > 1 and (
        all_pairs or not kernels_for(backend.device).folds(sizes.nodes, width)
    ):
        total += 3 * share
    if loss.pairwise:
        rows = (config.subset or 0) if sampled else sizes.nodes
        total += 4 * rows * width * (7 + 2 * (loss.term == "infonce"))
        total += 0 if backend.native else 14 * 4 * rows**2
    return total + kernels_for(backend.device).scratch_bytes(sizes.nodes, width)


def footprint(sizes: Sizes, config: NodeConfig, backend: Backend, ranks: int = 1) -> Footprint:
    whole = 4 * sizes.nodes * config.width
    bfloat16 = effective_precision(backend, config.precision) == "bf16"
    share = whole / ranks / (1 + bfloat16)
    dense = sizes.feature_entries is None
    slices = slice_count(sizes.nodes, config.width, ranks, backend.device, dense, bfloat16)
    slices_alone = slice_count(sizes.nodes, config.width, 1, backend.device, dense)
    copied = _copied_features(sizes, config, backend)

    graph = copied + 3 * sizes.adjacency_bytes
    if sizes.feature_entries is not None:
        hidden = int(sizes.features * config.feature_mask)
        thins = hidden > 0 and thinning_pays(sizes.feature_entries, sizes.features, hidden)
        transposes = (
            kernels_for(backend.device).stores_transpose(sizes.features) or not backend.native
        )
        graph += sizes.feature_bytes * (transposes + thins)
    elif bfloat16:
        graph += sizes.feature_bytes / 2
    if backend.native:
        middle = max(config.layers - 2, 0)
        temporaries = (1 if slices == ranks == 1 else 2) / slices
        activations = 2 + temporaries + 4 * middle + 2 * (middle > 0)
        held = activations * share + whole / ranks / 16  # Each hidden value also has a bit.
    else:
        held = _TORCH_ACTIVATIONS * config.layers * whole + 2 * graph
    # A weight has Adam's two moments, and a gradient from each view.
    weights = weight_bytes(sizes, config) * (1 + 5 / ranks)
    training = graph + held + weights + _loss_bytes(sizes, config, backend, share)

    blocks = config.readout_blocks
    working = (
        (blocks > 1) + (config.layers > 2) + (not kernels_for(backend.device).multiplies_in_place)
    )
    embedding = whole * (blocks + working + 2 / slices_alone)
    if config.readout == "blend":
        own = min(sizes.features + 1, COMPONENTS) if sizes.given else COMPONENTS
        block = max(embedding, 4 * sizes.nodes * (own + LANDMARKS))
        embedding = whole + block + 4 * sizes.nodes * 2 * SLICE_COLUMNS
    scoring = copied + 2 * sizes.adjacency_bytes + embedding + 2 * weight_bytes(sizes, config)
    return Footprint(training if config.epochs else 0, scoring)


def _options(sizes: Sizes, config: NodeConfig, backend: Backend, ranks: int) -> str:
    """List the changes that would lower the need, each with the share that would be left."""
    half = max(config.width // 2, 1)
    changed = {
        option("width", half): replace(config, width=half),
        option("precision", "bf16"): replace(config, precision="bf16"),
        option("subset", 4096): replace(config, subset=4096),
        option("layers", 2): replace(config, layers=min(config.layers, 2)),
        option("readout", "output"): replace(config, readout="output"),
    }
    needs = {change: footprint(sizes, other, backend, ranks) for change, other in changed.items()}
    needs[option("backend", "native")] = footprint(
        sizes, config, NativeBackend(backend.device), ranks
    )
    places = "machines" if backend.device.type == "cpu" else "GPUs"
    needs[f"twice the ranks on more {places}, with torchrun"] = footprint(
        sizes, config, backend, 2 * ranks
    )
    now = max(footprint(sizes, config, backend, ranks))
    shares = {flag: max(need) / now for flag, need in needs.items()}
    useful = [f"{flag} ({share:.0%})" for flag, share in shares.items() if share < 0.95]
    if not useful:
        return "The graph itself takes most of that: use fewer features, or more memory."
    return f"Options, with the share of the training's memory that is left: {'; '.join(useful)}."


def require_memory_to_fit(
    sizes: Sizes, config: NodeConfig, backend: Backend, ranks: int = 1, *, loaded: bool = True
) -> float:
    """Return the bytes that this process will peak at on its device, or refuse a job too large."""
    need = footprint(sizes, config, backend, ranks)
    held = resident_bytes() + (0 if loaded else sizes.feature_bytes + sizes.adjacency_bytes)
    neighbors = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if ranks > 1 else 1
    on_cpu = backend.device.type == "cpu"
    if on_cpu:
        on_host = max(neighbors * (held + need.training), held + need.scoring)
    else:
        embeddings = 4 * sizes.nodes * config.embedding_width
        on_host = max(neighbors * (held + sizes.feature_bytes), held + embeddings)
    subject = f"training on {sizes.nodes:,} nodes with {sizes.features:,} features"
    options = partial(_options, sizes, config, backend, ranks)
    require_estimate(on_host, torch.device("cpu"), subject, options)
    if not on_cpu:
        require_estimate(max(need), backend.device, subject, options)
    return held * on_cpu + max(need)


def require_memory_to_embed(sizes: Sizes, config: NodeConfig, backend: Backend) -> None:
    needed, subject = footprint(sizes, config, backend).scoring, f"embedding {sizes.nodes:,} nodes"
    if needed < ALLOCATOR_SLACK:
        return
    held = resident_bytes() * (backend.device.type == "cpu")
    require_estimate(held + needed, backend.device, subject, lambda: "Embed a part of the graph.")


def require_memory_for_tensors(sizes: Sizes, backend: Backend) -> float:
    """A user's encoder or augmentation gets dense features, and both views hold theirs."""
    held = resident_bytes() * (backend.device.type == "cpu")
    needed = held + 2 * 4 * sizes.nodes * sizes.features
    subject = f"a dense x of {sizes.nodes:,} nodes and {sizes.features:,} features for each view"
    remedy = "Use fewer features, or the built-in encoder and augmentation, which keep them sparse."
    require_estimate(needed, backend.device, subject, lambda: remedy)
    return needed
