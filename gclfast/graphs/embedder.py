"""The user's handle on DGCL."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gclfast.autocast import without_autocast
from gclfast.backend import resolve_device, uses_native
from gclfast.data.collection import Collection
from gclfast.errors import InputError
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.encoder import Encoder
from gclfast.graphs.encoding import Encoding
from gclfast.graphs.objective import log_factor_probabilities, unit_factors
from gclfast.graphs.trainer import Trainer
from gclfast.graphs.views import Viewer
from gclfast.operands import Operands
from gclfast.saving.atomic import staged
from gclfast.saving.model import ModelKind, SavedModel, load_weights, read_model, write_model
from gclfast.training.epochs import require_finite, run_epochs
from gclfast.training.history import Epoch, Progress
from gclfast.training.settings import portable_settings

GRAPH_MODEL = ModelKind("graph-embedder", GraphConfig, Encoding)


def _as_collection(graphs: Any) -> Collection:
    return graphs if isinstance(graphs, Collection) else Collection.from_pyg(graphs)


class GraphEmbedder:
    """Learns an embedding of each whole graph without labels, by DGCL (Li et al. 2021).

    The embedding has a block of `width / factors` columns for each latent factor.

    Args:
        **settings: The fields of `GraphConfig`, which are also the flags of
            `gclfast train --graphs`.

    Attributes:
        config: The settings.
        history: The number, loss and seconds of each epoch of the last `fit`.
        encoding: How the node features that it was trained on were made.

    Example:
        >>> graphs = gclfast.load_collection("synthetic-rings", graphs=40)
        >>> model = gclfast.GraphEmbedder(factors=3, width=12, epochs=2).fit(graphs)
        >>> embeddings = model.transform(graphs)
        >>> embeddings.shape, model.factor_probabilities(embeddings).shape
        (torch.Size([40, 12]), torch.Size([40, 3]))
    """

    def __init__(self, **settings: Any) -> None:
        self.config = GraphConfig.from_settings(settings)
        device = resolve_device(str(self.config.device))
        self.operands = Operands(device, uses_native("GraphEmbedder", self.config.backend, device))
        self.encoder: Encoder | None = None
        self.encoding: Encoding | None = None
        self.history: list[Epoch] = []

    def fit(
        self,
        data: Any,
        *,
        callback: Callable[[Epoch, Trainer], None] | None = None,
        resume: Progress | None = None,
    ) -> "GraphEmbedder":
        """Train a fresh encoder.

        Args:
            data: A list or a data set of PyG `Data`, or the result of `load_collection` or
                `read_collection`. Edges are taken as undirected and unweighted. An `x` of integers
                holds categories; graphs without an `x` get their nodes' degrees.
            callback: Called after each epoch, with its record and the trainer.
            resume: The history and `trainer.state()` of an earlier fit, from which to go on.

        Raises:
            ValueError: A graph is malformed, or there is only one.
            FloatingPointError: The loss became NaN or infinite.
        """
        collection, device = _as_collection(data), self.operands.device
        encoding = Encoding.fitted(collection, self.config.node_features)
        trainer = Trainer(self._viewer(collection, encoding), self.config)
        if resume is not None:
            trainer.restore(resume.state)
        self.encoder, self.history = None, [] if resume is None else [*resume.history]
        for epoch in run_epochs(trainer.step, len(self.history), self.config.epochs, device):
            self.history.append(epoch)
            if callback is not None:
                callback(epoch, trainer)
        with without_autocast(device):
            trainer.calibrate()
        self.encoder, self.encoding = trainer.encoder, encoding
        return self

    def transform(self, data: Any) -> Tensor:
        """Embed graphs, given as to `fit`, that have the same kind of features as in training.

        Returns:
            A float32 tensor of shape (graphs, width) on the model's device. A graph's row depends
            neither on the other graphs nor on the order of its nodes.
        """
        encoder, viewer = self.prepared(data)
        with without_autocast(self.operands.device):
            embeddings = encoder.embed(viewer, np.arange(len(viewer.collection)))
        require_finite(embeddings, len(self.history))
        return embeddings

    @torch.no_grad()
    def factor_probabilities(self, data: Any) -> Tensor:
        """p(k|G), of shape (graphs, factors), from graphs or from the result of `transform`."""
        encoder, config = self._trained()[0], self.config
        if not config.elbo_weight:
            raise InputError(
                "With an elbo_weight of 0 the prototypes are not trained, so there are no factor "
                "probabilities. Train with the ELBO."
            )
        given = isinstance(data, (Tensor, np.ndarray))
        embeddings = torch.as_tensor(data).to(encoder.prototypes) if given else self.transform(data)
        if embeddings.shape[1:] != (config.width,):
            raise InputError(
                f"Embeddings must have shape (graphs, {config.width}), got "
                f"{tuple(embeddings.shape)}. Pass the result of transform."
            )
        units = unit_factors(embeddings, config.factors)
        logs = log_factor_probabilities(units, encoder.prototypes, config.temperature)
        return logs.T.contiguous().exp()

    def prepared(self, data: Any) -> tuple[Encoder, Viewer]:
        """The trained encoder, and the maker of its inputs from these graphs."""
        encoder, encoding = self._trained()
        return encoder, self._viewer(_as_collection(data), encoding)

    def _viewer(self, collection: Collection, encoding: Encoding) -> Viewer:
        return Viewer(collection, encoding.features(collection), self.config, self.operands)

    def _trained(self) -> tuple[Encoder, Encoding]:
        if self.encoder is None or self.encoding is None:
            raise InputError("This GraphEmbedder has not been trained. Call fit first.")
        return self.encoder, self.encoding

    def saved_form(self) -> SavedModel:
        encoder, encoding = self._trained()
        settings = portable_settings(self.config)
        return SavedModel(settings, encoding, self.history, encoder.state_dict(), GRAPH_MODEL)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write model.json and model.safetensors. If that fails, an earlier model there is kept."""
        saved = self.saved_form()
        with staged(Path(folder)) as scratch:
            write_model(scratch, saved)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], *, device: str = "auto", backend: str = "auto"
    ) -> "GraphEmbedder":
        """Open what `save` or `gclfast train --out` wrote, on any device. No code is unpickled.

        Raises:
            ValueError: A file is missing, damaged, or in a newer format.
        """
        saved = read_model(Path(folder), GRAPH_MODEL)
        model = cls(**saved.settings | {"device": device, "backend": backend})
        encoder = Encoder(saved.schema.feature_count, model.config)
        load_weights(encoder, saved, folder)
        model.encoder = encoder.to(model.operands.device).eval()
        model.encoding, model.history = saved.schema, saved.history
        return model
