"""The user's handle on node training."""

import os
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from gclfast.answers.tree_inputs import Columns
from gclfast.data.edges import Edges
from gclfast.data.graph import Graph
from gclfast.data.kinds.sentences import Sentences
from gclfast.data.kinds.text import Text
from gclfast.data.matrices import dense
from gclfast.errors import DivergedError, InputError
from gclfast.features.known_nodes import KnownNodes
from gclfast.features.nodes import Features, prepared
from gclfast.features.prepared import PreparedGraph
from gclfast.models.embedder import Description, Embedder
from gclfast.models.epochs import outside_inference_mode, require_finite
from gclfast.models.history import Epoch, Progress
from gclfast.models.model_file import ModelKind, SavedModel
from gclfast.models.nodes.alignment import Anchors, Earlier
from gclfast.models.nodes.collapse import collapse_note
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.encoder import NodeEncoder
from gclfast.models.nodes.footprint import (
    Sizes,
    require_memory_for_tensors,
    require_memory_to_embed,
    require_memory_to_fit,
    weight_bytes,
)
from gclfast.models.nodes.inputs import FeatureInput, GraphInput, as_graph
from gclfast.models.nodes.module_encoder import require_suited
from gclfast.models.nodes.own_optimizer import OptimizerFunction
from gclfast.models.nodes.parts import Augmentation, EncoderPart, LossFunction, Parts, titled
from gclfast.models.nodes.precision import effective_precision, float32_note
from gclfast.models.nodes.presets import preset_settings
from gclfast.models.nodes.pyg_module import pyg_module
from gclfast.models.nodes.smoothing import smoothed_features
from gclfast.models.nodes.trainer import NodeTrainer, new_encoder
from gclfast.models.presets import resolved_preset
from gclfast.models.settings import portable_settings
from gclfast.models.spectrum import Spectrum
from gclfast.models.state import MisfitError
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.autocast import without_autocast
from gclfast.runtime.progress import progress
from gclfast.runtime.ranks import LocalWork, Ranks, even_shares, on_all_ranks, require_group
from gclfast.runtime.typing import Json, Matrix

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from gclfast.answers.embeddings import Embeddings

_MOST_MEASURES, _NARROW = 64, 12


class NodeEmbedder(Embedder[NodeConfig, NodeEncoder]):
    """Learns node embeddings without labels, by making two random views of a graph agree.

    Args:
        preset: "best" is the default, and needs no tuning. "paper" is the encoder alone, and is
            the default beside `encoder`, `loss`, `augment`, `consistency`, `decorrelation` or
            `readout`. Any setting overrides the preset.
        encoder: A module that is called as `module(x, edge_index)`, in place of the fused GCN.
            Each fit trains a copy, which becomes `model.encoder.module`. Or a function that
            builds one for each seed, and may take the number of features.
        loss: "barlow-twins", "vicreg", "cca-ssg", "grace", "siglip" or "lejepa", with settings that
            suit it. Or a function of the two views' outputs, which returns a scalar or a dict of
            terms. If it has a parameter `nodes`, that gets the indices of the rows' nodes.
        augment: A function from `x` and `edge_index` to those of one view. `edge_drop` and
            `feature_mask` are then 0 unless they are given, and apply before it.
        optimizer: A function of the parameters, which returns an optimiser or a pair of one and its
            scheduler. It replaces Adam, with `learning_rate` and `weight_decay`.
        verbose: Whether `fit` shows its progress.
        group: A `torch.distributed` process group. Its ranks then share the work of `fit`, which
            each must call with the same graph, and all end with the same model.
        **settings: The keywords below, which are also the flags of `gclfast train`.

    Attributes:
        preset: The name of the preset that applies.
        config: The settings.
        checks_memory: Whether `fit` and `transform` first refuse a job too large for the memory.
        history: The number, loss and seconds of each epoch of the last `fit`.
        sent_bytes_per_epoch: What this rank sent to the others in the last epoch.
        known_nodes: If features were built from the edges, the training nodes' ids and rows.
        alignment: After `align_to`, the rotation that the embeddings get.
        schema: The names and the scaling of the features that it was trained on.

    Example:
        >>> graph = gclfast.load_dataset("synthetic", nodes=200)
        >>> model = gclfast.NodeEmbedder(width=16, epochs=5).fit(graph)
        >>> model.transform(graph).shape
        torch.Size([200, 16])
    """

    noun, as_data = "node", staticmethod(as_graph)
    _kind, _config_type = ModelKind("node-embedder", Features), NodeConfig
    best_settings = preset_settings(None, "best", {})
    schema: Features

    def __init__(
        self,
        *,
        preset: str | None = None,
        encoder: EncoderPart | None = None,
        loss: str | LossFunction | None = None,
        augment: Augmentation | None = None,
        optimizer: OptimizerFunction | None = None,
        group: "ProcessGroup | None" = None,
        verbose: bool = False,
        **settings: Any,
    ) -> None:
        if group is not None:
            require_group("NodeEmbedder", group)
        chosen: Json = {**settings}
        stored = chosen.pop("loss_name", None)
        loss = stored if loss is None else loss
        given = {"preset": preset, "encoder": encoder, "loss": loss, "augment": augment}
        given |= {"optimizer": optimizer, "group": group, "verbose": verbose, **chosen}
        self.parts = Parts(encoder, None if isinstance(loss, str) else loss, augment, optimizer)
        self.parts.require_valid()
        preset = resolved_preset(preset, given)
        if augment is not None:
            chosen = {"edge_drop": 0.0, "feature_mask": 0.0} | chosen
        if isinstance(loss, str):
            chosen["loss_name"] = loss
        elif loss is not None:
            # A user's loss may find nodes by their rows, so no preset may sample those.
            chosen.setdefault("batch_nodes", None)
        chosen = preset_settings(None, preset, chosen)
        super().__init__(given, preset, chosen, Ranks(group), self.parts.names)
        self.sent_bytes_per_epoch, self._compared_relations = 0, False
        self.known_nodes: KnownNodes | None = None
        self.alignment: Tensor | None = None
        if self.parts.loss is not None:
            self.config.require_no_terms(titled("loss", loss))
        if optimizer is not None and group is not None:
            raise InputError(
                f"{titled('optimizer', optimizer)} cannot train over ranks, since each holds only "
                "some columns of the first layer. Leave out group, or optimizer."
            )
        if encoder is not None:
            require_suited(encoder, self.config, group is not None)

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        device: str = "auto",
        backend: str = "auto",
        encoder: EncoderPart | None = None,
        loss: LossFunction | None = None,
        augment: Augmentation | None = None,
        optimizer: OptimizerFunction | None = None,
    ) -> "NodeEmbedder":
        """Open what `save` or `gclfast train --out` wrote, on any device. No code is unpickled.

        Args:
            encoder: For a model with its own encoder, a module that is built like it. A copy of
                it gets the saved weights.
            loss: A model's own loss, which only another `fit` needs.
            augment: The same for its own augmentation.
            optimizer: The same for its own optimiser.

        Raises:
            ValueError: A file is missing, damaged, or in a newer format.

        Example:
            >>> graph = gclfast.load_dataset("karate")
            >>> gclfast.NodeEmbedder(width=16, epochs=2).fit(graph).save("model")
            >>> gclfast.NodeEmbedder.load("model").transform(graph).shape
            torch.Size([34, 16])
        """
        parts = Parts(encoder, loss, augment, optimizer).given
        return cls._opened(folder, {"device": device, "backend": backend, **parts})

    def with_params(self, params: Json) -> "NodeEmbedder":
        other = super().with_params(params)
        # A loaded model still knows which of its parts it lacks.
        other._part_names |= {k: v for k, v in self._lacking_parts().items() if k not in params}
        return other

    def _lacking_parts(self) -> dict[str, str]:
        return {k: name for k, name in self._part_names.items() if k not in self.parts.given}

    def require_parts(self) -> None:
        """Refuse to train a loaded model with the built-in part in place of its own."""
        for role, name in self._lacking_parts().items():
            raise InputError(
                f"This model was trained with {role}={name}, and no code is saved. To train again, "
                f"pass {role} to load or to set_params, where None means the built-in one."
            )

    def control(self, name: str, data: Graph) -> Matrix:
        if name == "raw_features":
            return prepared(data, self.config.preprocessing).features
        return smoothed_features(data, self.backend, self.config.seed, self.config.text_model)

    def columns(self, data: Graph) -> Columns:
        """Return all features but text if they are few, and else a table's narrow columns."""
        count, usable = self.schema.feature_count, []
        for table in self.schema.tables or [self.schema]:
            parts = [(kind.width, isinstance(kind, (Text, Sentences))) for kind in table.kinds]
            for width, is_text in parts or [(table.feature_count, False)]:
                # A word that no labelled row has must not make a row unfamiliar.
                usable += [not is_text and (count <= _MOST_MEASURES or width <= _NARROW)] * width
        chosen = np.flatnonzero(usable)[:_MOST_MEASURES]
        if len(chosen) == 0:
            return Columns(np.empty((data.node_count, 0), np.float32))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The embedding of this data has given them.
            return Columns(
                dense(self._prepared(data, self.schema, self.known_nodes).features[:, chosen])
            )

    def reembedding(self, data: Graph) -> Callable[[Edges], np.ndarray | None]:
        return partial(self._with_edges, data)

    def _with_edges(self, data: Graph, edges: Edges) -> np.ndarray | None:
        """This model has learned from all the edges, so an untrained one stands in."""
        data = replace(data, edges=edges)
        # A small graph may be enough to embed, and not to fit.
        with suppress(InputError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if self._part_names:
                twin = NodeEmbedder(epochs=0, device=self.config.device)
            else:
                twin = self.untrained_twin()
            return twin.fit_transform(data).cpu().numpy()
        return None

    def describe(self, data: Graph, embeddings: np.ndarray) -> Description:
        config, remarks = self.config, []
        batch = min(data.node_count, config.batch_nodes or data.node_count)
        subset = config.subset if config.loss().samples_rows(batch) else None
        if subset:
            remarks.append(f"the consistency term samples {subset:,} nodes each epoch")
        if self._compared_relations:
            remarks.append("the two views of each epoch are two of the relations")
        elif batch < data.node_count:
            remarks.append(f"the loss samples {batch:,} nodes each epoch")
        metrics: Json = {"precision": config.precision, "ranks": self.ranks.count, "subset": subset}
        if self.ranks.group is not None and config.epochs:
            metrics["sent_mb_per_epoch"] = self.sent_bytes_per_epoch / 1e6
        remarks += self.schema.notes
        if self.known_nodes is not None:
            metrics["stored_nodes"] = data.node_count
            remarks.append(
                f"the model stores the id and a vector of each of the {data.node_count:,} nodes, "
                "with which it places new ones"
            )
        return Description(self._part_names.get("loss", config.method), remarks, metrics)

    def for_this_machine(self) -> "tuple[NodeEmbedder, list[str]]":
        if note := float32_note(self.backend, self.config.precision):
            return self.with_params({"precision": "float32"}), [note]
        return self, []

    def _new_encoder(self, schema: Features) -> NodeEncoder:
        module = self.parts.copied(self.config.seed, schema.feature_count).encoder_module
        return new_encoder(schema.feature_count, self._config_for(schema), module, schema.extras)

    def collapse_note(self, spectrum: Spectrum) -> str | None:
        return collapse_note(spectrum, self.config, self.schema.feature_count, self._part_names)

    def require_memory(self, data: Graph) -> float:
        return self._require_memory_for(self._prepared(data, self._fitted_features(data)))

    def _require_memory_for(self, graph: PreparedGraph) -> float:
        # What a user's own encoder allocates is not known.
        sizes = Sizes.of(graph)
        if {"encoder", "augment"} & {*self.parts.given}:
            dense = require_memory_for_tensors(sizes, self.backend)
            if self.parts.encoder is not None:
                return dense
        return require_memory_to_fit(sizes, self.config, self.backend, self.ranks.count)

    def weight_bytes(self, data: Graph) -> int:
        graph = self._prepared(data, self._fitted_features(data))
        return weight_bytes(Sizes.of(graph), self.config)

    def _is_spectral(self, schema: Features) -> bool:
        """Without features, a blend starts from wider ones than the structural ones."""
        return self.config.readout == "blend" and schema.graph_digest is not None

    def _config_for(self, schema: Features) -> NodeConfig:
        if not self._is_spectral(schema):
            return self.config
        # Spectral features have unit rows already, and gain the most from smoothing.
        weight = 2 * self.config.smoothed_weight
        return replace(self.config, feature_scaling="none", smoothed_weight=weight)

    def _fitted_features(self, graph: Graph) -> Features:
        any_unit = self.config.feature_scaling != "none"
        return Features.fit(graph, self.config.preprocessing, any_unit=any_unit)

    def _prepared(
        self, graph: Graph, schema: Features, known: KnownNodes | None = None
    ) -> PreparedGraph:
        return schema.prepare(graph, self.config.seed, self._is_spectral(schema), known)

    def _own_tensors(self) -> dict[str, Tensor]:
        return {} if self.alignment is None else {"alignment": self.alignment}

    def saved_form(self) -> SavedModel:
        saved, known = super().saved_form(), self.known_nodes
        return saved if known is None else saved._replace(weights=saved.weights | known.tensors())

    def _take_own_tensors(self, tensors: dict[str, Tensor]) -> None:
        self.known_nodes = KnownNodes.taken_from(tensors)
        self.alignment = tensors.pop("alignment", None)

    def fit(
        self,
        data: GraphInput,
        features: FeatureInput = None,
        *,
        callback: Callable[[Epoch, NodeTrainer], None] | None = None,
        resume: Progress | None = None,
        align_to: "Earlier | None" = None,
    ) -> "NodeEmbedder":
        """Train a fresh encoder.

        Args:
            data: A PyG `Data` or `HeteroData`, a networkx graph, a scipy sparse adjacency, or a
                graph from `load_dataset` or `read_graph`. The model learns and keeps
                the scaling of the columns and of the weights.
            features: With an adjacency or a networkx graph, an array, a sparse matrix or a data
                frame that has a row for each node. A graph without features gets some from its
                edges, and the model then stores them with the nodes' ids.
            callback: Called after each epoch, with its record and the trainer. It may raise
                `StopTraining`.
            resume: `Progress(history, trainer.state())` of an earlier fit, from which to go on.
            align_to: Earlier embeddings, or the folder of their run. The model is rotated onto
                them, by the nodes that have the same ids.

        Raises:
            ValueError: The graph is malformed, or the job cannot fit in memory.
            FloatingPointError: The loss became NaN or infinite.

        Example:
            >>> from scipy import sparse
            >>> path, losses = sparse.eye(50, k=1), []
            >>> model = gclfast.NodeEmbedder(width=8, epochs=3)
            >>> _ = model.fit(path, callback=lambda epoch, trainer: losses.append(epoch.loss))
            >>> len(losses)
            3
        """
        self.fit_own_rows(data, features, callback, resume, align_to, embeds=False)
        return self

    @outside_inference_mode
    def fit_own_rows(
        self,
        data: GraphInput,
        features: FeatureInput = None,
        callback: Callable[[Epoch, NodeTrainer], None] | None = None,
        resume: Progress | None = None,
        align_to: "Earlier | None" = None,
        embeds: bool = True,
    ) -> Tensor | None:
        """Fit. If it `embeds`, a blend also returns this rank's rows, whose blocks are at hand."""
        given = self.ranks.agreed(lambda: as_graph(data, features))
        anchors = (
            None if align_to is None else self.ranks.agreed(lambda: self.anchors(align_to, given))
        )
        (graph, schema, trainer), _ = self.ranks.compared(
            "The ranks", lambda: self._set_up(given), self.backend.device
        )
        try:
            self._train(trainer, callback, resume)
        except (DivergedError, MisfitError) as error:
            on_all_ranks(error)
            raise
        self.sent_bytes_per_epoch = trainer.sent_bytes
        self._compared_relations = trainer.compares_relations
        trainer.synchronize()
        encoder = trainer.encoder
        del trainer  # This frees its buffers.
        embeds = encoder.blend is not None and (embeds or anchors is not None)
        ranks = None if encoder.blend is None else self.ranks
        with self._reading(), progress("fitting the readout", shown=self._verbose):
            some = encoder.calibrate(
                partial(encoder.whole_view, self.backend, graph, ranks), embeds
            )

        def sample() -> Tensor:
            with self._reading():
                return encoder.embed(encoder.whole_view(self.backend, graph))

        if encoder.width != self.config.width:
            # The module's width is no choice of the user's, which a clone should keep.
            self._built_config = replace(self._built_config, width=encoder.width)
            self.config = replace(self.config, width=encoder.width)
        self._part_names = self.parts.names
        built = graph.signals if graph.has_features else graph.features
        self.known_nodes = None if built is None else KnownNodes.of(given, dense(built))
        self.alignment = None
        self._keep(encoder, schema, sample if some is None else lambda: some)
        if anchors is not None:
            self.align(
                anchors, self._embedded(given) if some is None else self.gathered(some, given)
            )
        return self.aligned(some) if embeds and some is not None else None

    def gathered(self, own_rows: Tensor, graph: Graph) -> Tensor:
        if self.ranks.group is None:
            return own_rows
        return self.ranks.concatenated(own_rows, even_shares(graph.node_count, self.ranks.count))

    def to_pyg(self) -> nn.Module:
        """Return a copy of the trained encoder, as a module to call as `module(x, edge_index)`.

        It is PyG's `GCN`, for a model of the preset "paper". It gives `transform`'s result from the
        features that the model sees. For arrays and tensors those are the given ones; for tables
        and graphs without features, they are `model.schema.prepare(graph).features`.

        Example:
            >>> data = gclfast.load_dataset("karate").to_pyg()
            >>> model = gclfast.NodeEmbedder(preset="paper", width=16, epochs=2).fit(data)
            >>> model.to_pyg()(data.x, data.edge_index).shape
            torch.Size([34, 16])
        """
        return pyg_module(self._trained(), self.config, self.alignment)

    def anchors(self, earlier: Earlier, graph: Graph) -> Anchors:
        """Find the nodes to align by, or refuse embeddings that cannot serve."""
        width = self.config.embedding_width if self.parts.encoder is None else None
        return Anchors.of(earlier, graph, width)

    def align(self, anchors: Anchors, embeddings: Tensor) -> float:
        """Rotate the model, whose `embeddings` these are. Return the anchors' mean cosine."""
        self.alignment, cosine = anchors.rotation(embeddings)
        if self.embedding_mean is not None:
            self.embedding_mean = self.embedding_mean @ self.alignment
        return cosine

    def fit_transform(
        self,
        data: GraphInput,
        features: FeatureInput = None,
        *,
        callback: Callable[[Epoch, NodeTrainer], None] | None = None,
        resume: Progress | None = None,
        align_to: "Earlier | None" = None,
    ) -> Tensor:
        """Train as `fit` does, and return the embeddings of the same graph.

        Example:
            >>> import networkx
            >>> gclfast.NodeEmbedder(width=8, epochs=2).fit_transform(networkx.cycle_graph(9)).shape
            torch.Size([9, 8])
        """
        graph = self.ranks.agreed(lambda: as_graph(data, features))
        rows = self.fit_own_rows(graph, None, callback, resume, align_to)
        return self.transform(graph) if rows is None else self.gathered(rows, graph)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Make the encoder's output the same each time, even if it draws random numbers."""
        device = self.backend.device
        with without_autocast(device), self.parts.seeded(self.config.seed, 0, device):
            yield

    def _set_up(self, given: Graph) -> LocalWork[tuple[PreparedGraph, Features, NodeTrainer]]:
        self.require_parts()
        config = self.config
        if given.node_count < 2:
            raise InputError("Training compares nodes, so it needs at least 2; this graph has 1.")
        schema = self._fitted_features(given)
        graph = self._prepared(given, schema)
        if self.checks_memory:
            self._require_memory_for(graph)
        if config.epochs and (note := float32_note(self.backend, config.precision)):
            warn_caller(note, RuntimeWarning)
        common = {}
        if self.ranks.group is not None:
            common = portable_settings(config) | {
                "precision": effective_precision(self.backend, config.precision),
                "backend": self.backend.name,
                "device": self.backend.device.type,
                "graph": f"{graph.node_count} nodes, {graph.edge_count} edges",
                "graph's checksum": zlib.crc32(graph.digest().encode()),
            }
        trainer = NodeTrainer(graph, self._config_for(schema), self.backend, self.ranks, self.parts)
        if config.width not in (NodeConfig.width, trainer.encoder.width):
            warn_caller(
                f"width={config.width} is not used: the embeddings have the "
                f"{trainer.encoder.width} channels of {titled('encoder', self.parts.encoder)}."
            )
        if self.ranks.group is not None:
            common |= {"parts": self.parts.names, "parts' weights": self.parts.checksum()}
        schema = replace(schema, feature_count=graph.feature_count)
        return LocalWork((graph, schema, trainer), common)

    def embed(self, data: GraphInput, features: FeatureInput = None) -> "Embeddings":
        """Embed as `transform` does, and return an object that knows the ids and gives answers.

        Example:
            >>> graph = gclfast.load_dataset("karate")
            >>> result = gclfast.NodeEmbedder(width=16, epochs=2).fit(graph).embed(graph)
            >>> result.suggest_links(k=2).shape
            (68, 3)
        """
        self._trained()
        graph = as_graph(data, features)
        values = self._embedded(graph).cpu().numpy()
        return self.as_embeddings(values, graph, self._verbose)

    def transform(self, data: GraphInput, features: FeatureInput = None) -> Tensor:
        """Embed every node of a graph that has the same features as the training graph.

        The arguments are those of `fit`, and are scaled as in training. A data frame's columns are
        found by name if the model was trained on named ones; an array's must be in their order.
        The graph may have new nodes and edges. Without features, the old nodes must keep their
        ids, which in a matrix or a `Data` are their numbers.

        Returns:
            A float32 tensor of shape (nodes, width) on the model's device, or with `width`
            columns for each block of a longer `readout`. A networkx graph's rows are in the order
            of its nodes.

        Example:
            >>> seen, new = (gclfast.load_dataset("synthetic", nodes=n) for n in (200, 300))
            >>> gclfast.NodeEmbedder(width=16, epochs=2).fit(seen).transform(new).shape
            torch.Size([300, 16])
        """
        self._trained()
        return self._embedded(as_graph(data, features))

    @torch.no_grad()
    def _embedded(self, data: Graph) -> Tensor:
        encoder, graph = self._trained(), self._prepared(data, self.schema, self.known_nodes)
        if self.checks_memory and self.parts.encoder is None:
            require_memory_to_embed(Sizes.of(graph), self.config, self.backend)
        with self._reading(), progress("embedding", shown=self._verbose):
            return self.aligned(encoder.embed(encoder.whole_view(self.backend, graph)))

    @torch.no_grad()
    def aligned(self, embeddings: Tensor) -> Tensor:
        """Apply any rotation to the encoder's embeddings, which this may overwrite."""
        if self.alignment is not None:
            embeddings = self.backend.linear_(embeddings, self.alignment.to(embeddings.device))
        require_finite(embeddings, len(self.history))
        return embeddings
