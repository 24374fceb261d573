"""Bounds a job's memory before it starts. The bound is coarse, and errs on the high side."""

import os
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from gclfast.backend.native import NativeBackend
from gclfast.backend.protocol import Backend
from gclfast.errors import option
from gclfast.features.prepared import Extras, PreparedGraph
from gclfast.loss.named import NamedLoss
from gclfast.models.nodes.blocks import KEPT_UP_TO_NODES
from gclfast.models.nodes.components import COMPONENTS
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.hops import hop_columns, hop_width, relation_width
from gclfast.models.nodes.landmarks import LANDMARKS
from gclfast.models.nodes.precision import effective_precision
from gclfast.ops.buffers import slice_columns
from gclfast.runtime.memory import ALLOCATOR_SLACK, require_estimate, require_room, resident_bytes
from gclfast.runtime.typing import Json


class Sizes(NamedTuple):
    nodes: int
    edges: int  # Each undirected edge counts once.
    features: int
    feature_entries: int | None  # It is None if they are dense.
    extras: Extras = Extras()

    @classmethod
    def of(cls, graph: PreparedGraph) -> "Sizes":
        entries = getattr(graph.features, "nnz", None) if graph.has_features else None
        return cls(graph.node_count, graph.edge_count, graph.feature_count, entries, graph.extras)

    @property
    def graph_bytes(self) -> int:
        """A sparse matrix has 8 bytes an entry, and a dense one 4."""
        dense = self.feature_entries is None
        features = 4 * self.nodes * self.features if dense else 8 * (self.feature_entries or 0)
        features += 4 * self.nodes * self.extras.signals
        edges = self.edges * (4 if self.extras.channels else 1)
        return features + 16 * edges + (32 + 16 * self.extras.channels) * self.nodes

    @property
    def working_bytes(self) -> int:
        """This is a scaled copy of the graph, and each view's own copy of what is sparse."""
        return self.graph_bytes + 2 * (16 * self.edges + 8 * (self.feature_entries or 0))


def weight_bytes(sizes: Sizes, config: NodeConfig) -> int:
    count = (sizes.features + (config.layers - 1) * config.width) * config.width
    if config.readout == "blend":
        count += sizes.features * COMPONENTS
        count += (config.width + 2 * COMPONENTS + LANDMARKS) * config.width
    return 4 * count


def _blend_bytes(sizes: Sizes, config: NodeConfig, ranks: int) -> float:
    """The result stands beside one block and a few slices. A small graph keeps all its blocks."""
    widest, leading = sizes.extras.widest, hop_columns(sizes.extras)
    own, others = min(COMPONENTS, widest), [min(LANDMARKS, widest), 2 * hop_width(leading)]
    others += [2 * relation_width(leading, sizes.extras.channels), 2 * sizes.extras.signals]
    blocks = 3 * own + sum(others) if sizes.nodes <= KEPT_UP_TO_NODES else max(own, *others)
    columns = (config.width * min(config.layers, 2) + blocks) / ranks
    return sizes.graph_bytes + 4 * sizes.nodes * (columns + 3 * slice_columns(sizes.nodes, ranks))


def embedding_bytes(sizes: Sizes, config: NodeConfig, ranks: int = 1) -> float:
    if config.readout == "blend":
        return _blend_bytes(sizes, config, ranks) + 4 * weight_bytes(sizes, config)
    columns = config.embedding_width + config.width * min(config.layers, 2)
    return sizes.working_bytes + 4 * sizes.nodes * columns + 2 * weight_bytes(sizes, config)


def _training_bytes(sizes: Sizes, config: NodeConfig, backend: Backend, ranks: int) -> float:
    """Return what each rank needs. An activation is a matrix of nodes x width floats."""
    if not config.epochs:
        return 0
    activations = 3.0 + 5 * max(config.layers - 2, 0) if backend.native else 8 * config.layers
    if not backend.folds(sizes.nodes, config.width):
        activations += 3
    if (
        backend.native
        and backend.device.type == "cpu"
        and config.layers == 1
        and config.batch_nodes
    ):
        activations = 3 if sizes.extras.relies_on_edges else 0
    if effective_precision(backend, config.precision) == "bf16":
        activations /= 2
    total = sizes.working_bytes + activations * 4 * sizes.nodes * config.width / ranks
    # A weight has Adam's moments and each view's gradient. The covariances are in float64.
    total += 6 * weight_bytes(sizes, config) + 224 * config.width**2

    loss, rows = config.loss(), min(sizes.nodes, config.batch_nodes or sizes.nodes)
    if loss.samples_rows(rows):
        rows = loss.subset or rows
    if loss.pairwise or isinstance(loss, NamedLoss):  # These hold whole copies of their rows.
        total += 12 * 4 * rows * config.width
    if loss.pairwise and not backend.native:
        total += 14 * 4 * rows**2
    return total


def _peak_bytes(sizes: Sizes, config: NodeConfig, backend: Backend, ranks: int) -> float:
    embedding = embedding_bytes(sizes, config, ranks)
    return max(_training_bytes(sizes, config, backend, ranks), embedding)


def _options(sizes: Sizes, config: NodeConfig, backend: Backend, ranks: int) -> str:
    """List the changes that would lower the need, each with the share that would be left."""
    changes: Json = {
        "width": max(config.width // 2, 1),
        "precision": "bf16",
        "subset": 4096,
        "layers": min(config.layers, 2),
        "readout": "output",
    }
    needs = {
        option(name, value): _peak_bytes(sizes, replace(config, **{name: value}), backend, ranks)
        for name, value in changes.items()
    }
    native = NativeBackend(backend.device)
    needs[option("backend", "native")] = _peak_bytes(sizes, config, native, ranks)
    places = "machines" if backend.device.type == "cpu" else "GPUs"
    more_ranks = f"twice the ranks on more {places}, with torchrun"
    needs[more_ranks] = _peak_bytes(sizes, config, backend, 2 * ranks)
    now = _peak_bytes(sizes, config, backend, ranks)
    useful = [f"{flag} ({need / now:.0%})" for flag, need in needs.items() if need < 0.95 * now]
    if not useful:
        return "The graph itself takes most of that: use fewer features, or more memory."
    return f"Options, with the share of the training's memory that is left: {'; '.join(useful)}."


def require_memory_to_fit(
    sizes: Sizes, config: NodeConfig, backend: Backend, ranks: int = 1, *, loaded: bool = True
) -> float:
    """Return the bytes that this process will peak at on its device, or refuse a job too large.

    A graph that is not `loaded` yet, such as one that is still to be generated, is counted too.
    """
    subject = f"training on {sizes.nodes:,} nodes with {sizes.features:,} features"
    options = partial(_options, sizes, config, backend, ranks)
    peak = _peak_bytes(sizes, config, backend, ranks)
    held = resident_bytes() + (0 if loaded else sizes.graph_bytes)
    local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if ranks > 1 else 1
    if backend.device.type == "cpu":
        # The ranks of a machine work at the same time. Without a blend, one then embeds alone.
        together = (
            peak if config.readout == "blend" else _training_bytes(sizes, config, backend, ranks)
        )
        training = local_ranks * (held + together)
        require_estimate(max(training, held + peak), backend.device, subject, options)
        return held + peak
    on_host = local_ranks * (held + sizes.graph_bytes) + 4 * sizes.nodes * config.embedding_width
    require_estimate(on_host, torch.device("cpu"), subject, options)
    require_estimate(peak, backend.device, subject, options)
    return peak


def require_memory_to_embed(sizes: Sizes, config: NodeConfig, backend: Backend) -> None:
    if (needed := embedding_bytes(sizes, config)) >= ALLOCATOR_SLACK:
        subject = f"embedding {sizes.nodes:,} nodes"
        require_room(needed, backend.device, subject, "Embed a part of the graph.")


def require_memory_for_tensors(sizes: Sizes, backend: Backend) -> float:
    """A user's encoder or augmentation gets dense features, and both views hold theirs."""
    subject = f"a dense x of {sizes.nodes:,} nodes and {sizes.features:,} features for each view"
    remedy = "Use fewer features, or the built-in encoder and augmentation, which keep them sparse."
    return require_room(2 * 4 * sizes.nodes * sizes.features, backend.device, subject, remedy)
