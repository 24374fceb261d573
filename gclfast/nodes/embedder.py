"""The user's handle on node training."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gclfast.autocast import without_autocast
from gclfast.backend import resolve_device, uses_native
from gclfast.data.graph import Graph
from gclfast.errors import DivergedError, InputError
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.encoder import Encoder
from gclfast.nodes.trainer import Trainer
from gclfast.operands import Operands


class Epoch(NamedTuple):
    number: int  # From 1.
    loss: float
    seconds: float


def _as_graph(data: Any) -> Graph:
    return data if isinstance(data, Graph) else Graph.from_pyg(data)


class NodeEmbedder:
    """Learns node embeddings without labels, by making two random views of a graph agree.

    Args:
        **settings: The fields of `NodeConfig`, which are also the flags of `gclfast train`.

    Attributes:
        config: The settings.
        history: The number, loss and seconds of each epoch of the last `fit`.

    Example:
        >>> graph = gclfast.load_dataset("synthetic", nodes=200)
        >>> model = gclfast.NodeEmbedder(width=16, epochs=5).fit(graph)
        >>> model.transform(graph).shape
        torch.Size([200, 16])
    """

    def __init__(self, **settings: Any) -> None:
        self.config = NodeConfig.from_settings(settings)
        device = resolve_device(str(self.config.device))
        self.operands = Operands(device, uses_native("NodeEmbedder", self.config.backend, device))
        self.encoder: Encoder | None = None
        self.history: list[Epoch] = []

    def fit(
        self, data: Any, *, callback: Callable[[Epoch, Trainer], None] | None = None
    ) -> "NodeEmbedder":
        """Train a fresh encoder.

        Args:
            data: A PyG `Data`, or a graph from `load_dataset`. Edges are taken as undirected.
            callback: Called after each epoch, with its record and the trainer.

        Raises:
            ValueError: The graph is malformed.
            FloatingPointError: The loss became NaN or infinite.
        """
        graph = _as_graph(data)
        if graph.node_count < 2:
            raise InputError("Training compares nodes, so it needs at least 2; this graph has 1.")
        trainer = Trainer(graph, self.config, self.operands)
        self.encoder, self.history = trainer.encoder, []
        for number in range(1, self.config.epochs + 1):
            started = time.perf_counter()
            with torch.enable_grad(), without_autocast(self.operands.device):
                loss = trainer.step(number).item()
            if not math.isfinite(loss):
                self.encoder = None
                raise DivergedError(
                    f"The loss became {loss} at epoch {number}. Lower the learning rate, or "
                    "rescale very large features."
                )
            self.history.append(Epoch(number, loss, time.perf_counter() - started))
            if callback is not None:
                callback(self.history[-1], trainer)
        self.encoder.calibrate(trainer.whole_view())
        return self

    @torch.no_grad()
    def transform(self, data: Any) -> Tensor:
        """Embed every node of a graph that has the same features as the training graph.

        Returns:
            A float32 tensor of shape (nodes, width) on the model's device, or with `width`
            columns for each block of a longer `readout`.
        """
        if self.encoder is None:
            raise InputError("This NodeEmbedder has not been trained. Call fit first.")
        graph, operands = _as_graph(data), self.operands
        if graph.feature_count != self.encoder.feature_count:
            raise InputError(
                f"The model was trained on {self.encoder.feature_count} features, but this graph "
                f"has {graph.feature_count}."
            )
        embeddings = self.encoder.embed(self.encoder.whole_view(operands, graph))
        if not torch.stack(embeddings.aminmax()).isfinite().all():
            raise DivergedError(
                f"The embeddings are not finite after epoch {len(self.history)}. Lower the "
                "learning rate, or rescale very large features."
            )
        return embeddings
