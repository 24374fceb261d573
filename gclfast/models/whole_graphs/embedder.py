"""The user's handle on embeddings of whole graphs."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gclfast.answers.tree_inputs import Columns
from gclfast.data.collection import Collection
from gclfast.data.matrices import as_array
from gclfast.errors import InputError, option, python_or_command
from gclfast.features.collection import Encoding
from gclfast.models.embedder import Description, Embedder
from gclfast.models.epochs import outside_inference_mode, require_finite
from gclfast.models.history import Epoch, Progress
from gclfast.models.model_file import ModelKind
from gclfast.models.presets import resolved_preset
from gclfast.models.spectrum import Spectrum
from gclfast.models.whole_graphs.blend import GraphBlend
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.controls import control_rows
from gclfast.models.whole_graphs.encoder import GinEncoder
from gclfast.models.whole_graphs.factors import factor_correlations
from gclfast.models.whole_graphs.footprint import (
    require_memory_to_embed,
    require_memory_to_fit,
    weight_bytes,
)
from gclfast.models.whole_graphs.loss import log_factor_probabilities, unit_factors
from gclfast.models.whole_graphs.patterns import pattern_counts
from gclfast.models.whole_graphs.presets import preset_settings
from gclfast.models.whole_graphs.trainer import GraphTrainer, read_out
from gclfast.models.whole_graphs.views import Viewer
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import is_pandas
from gclfast.runtime.autocast import without_autocast
from gclfast.runtime.ranks import Ranks
from gclfast.runtime.typing import Matrix

if TYPE_CHECKING:
    import networkx
    from numpy.typing import ArrayLike
    from torch_geometric.data import Batch, Data

    from gclfast.answers.embeddings import Embeddings

Graphs: TypeAlias = "Collection | Batch | Iterable[Data] | Iterable[networkx.Graph]"


def as_collection(data: Graphs) -> Collection:
    return data if isinstance(data, Collection) else Collection.from_pyg(data)


class GraphEmbedder(Embedder[GraphConfig, GinEncoder]):
    """Learns an embedding of each whole graph without labels.

    Args:
        preset: "best" is the default. It joins counts of patterns with a trained encoder, and with
            `epochs=0` takes seconds. "paper" is DGCL alone (Li et al. 2021), whose embedding has a
            block of columns for each latent factor. It is the default beside `factors`,
            `embedding`, `consistency`, `decorrelation` or `readout`. Any setting overrides the
            preset.
        verbose: Whether `fit` shows its progress.
        **settings: The keywords below, which are also the flags of `gclfast train` for graphs.

    Attributes:
        preset: The name of the preset that applies.
        config: The settings.
        checks_memory: Whether `fit` and `transform` first refuse a job too large for the memory.
        history: The number, loss and seconds of each epoch of the last `fit`.
        schema: How the node features that it was trained on were made.

    Example:
        >>> graphs = gclfast.load_collection("synthetic-rings", graphs=40)
        >>> model = gclfast.GraphEmbedder(factors=3, width=12, epochs=2).fit(graphs)
        >>> embeddings = model.transform(graphs)
        >>> embeddings.shape, model.factor_probabilities(embeddings).shape
        (torch.Size([40, 12]), torch.Size([40, 3]))
    """

    noun, as_data = "graph", staticmethod(as_collection)
    _kind, _config_type = ModelKind("graph-embedder", Encoding), GraphConfig
    best_settings = preset_settings(None, "best", {})
    schema: Encoding

    def __init__(
        self,
        *,
        preset: str | None = None,
        verbose: bool = False,
        **settings: Any,
    ) -> None:
        given = {"preset": preset, "verbose": verbose, **settings}
        preset = resolved_preset(preset, given)
        super().__init__(given, preset, preset_settings(None, preset, {**settings}), Ranks())

    def _new_encoder(self, schema: Encoding) -> GinEncoder:
        encoder = GinEncoder(schema.feature_count, self.config)
        if self.config.readout == "blend":
            encoder.blend = GraphBlend(self.config, len(schema.scale))
        return encoder

    def require_memory(self, data: Collection) -> float:
        encoding = Encoding.fitted(data, self.config.node_features, self.config.preprocessing)
        return require_memory_to_fit(data, encoding, self.config, self.backend)

    def weight_bytes(self, data: Collection) -> int:
        return weight_bytes(
            Encoding.fitted(data, self.config.node_features, self.config.preprocessing), self.config
        )

    def control(self, name: str, data: Collection) -> Matrix:
        return control_rows(name, data, self.config, self.backend)

    def columns(self, data: Collection) -> Columns:
        shares, counts = pattern_counts(data, self.schema.labels(data), self.backend.native)
        if "attributes" in self.schema.source:
            shares = np.hstack([self.schema.mean_attributes(data), shares], dtype=np.float32)
        return Columns(shares, counts)

    def describe(self, data: Collection, embeddings: np.ndarray) -> Description:
        config, blocks = self.config, self.factor_blocks(data, embeddings)
        method, remarks, shares = f"DGCL with K = {config.factors}", [], None
        if config.readout == "blend":
            method += " and pattern counts"
        if self.has_factor_probabilities:
            shares = self.block_probabilities(torch.from_numpy(blocks)).mean(0).tolist()
            remarks.append(
                f"the factors' mean weights p(k|G): {' '.join(f'{share:.2f}' for share in shares)}"
            )
        between = factor_correlations(blocks, config.factors, self.backend.name)
        metrics = {
            "node_features": self.schema.source,
            "factor_shares": shares,
            "factor_correlations": None if between is None else between.tolist(),
        }
        return Description(method, remarks, metrics)

    @property
    def has_factor_probabilities(self) -> bool:
        return bool(self.config.elbo_weight)

    def factor_blocks(self, data: Collection, embeddings: np.ndarray) -> np.ndarray:
        """Return rows with a block for each factor. Without a blend, these are the `embeddings`."""
        if self.config.readout == "head":
            return embeddings
        return self.factor_embeddings(data).cpu().numpy()

    def factor_table(self, data: Collection, embeddings: np.ndarray) -> np.ndarray | None:
        if not self.has_factor_probabilities:
            return None
        blocks = torch.from_numpy(self.factor_blocks(data, embeddings))
        return self.block_probabilities(blocks).cpu().numpy()

    def collapse_note(self, spectrum: Spectrum) -> str | None:
        # Sums over nodes put most of the variance along the graphs' size, which is no fault.
        if spectrum.variances.any():
            return None
        lower = f", and lower {option('learning_rate')}" if self.config.epochs else ""
        return (
            "The embedding has collapsed: every graph has the same vector. Check that the graphs "
            f"differ{lower}."
        )

    def fit(
        self,
        data: Graphs,
        y: object = None,
        *,
        callback: Callable[[Epoch, GraphTrainer], None] | None = None,
        resume: Progress | None = None,
    ) -> "GraphEmbedder":
        """Train a fresh encoder.

        Args:
            data: A list, data set, `Batch` or `DataLoader` of PyG `Data`, a list of networkx
                graphs, or the result of `load_collection` or `read_collection`. Edges are taken as
                undirected and unweighted. An `x` of integers holds categories; graphs without an
                `x` get their nodes' degrees.
            y: It is ignored. A scikit-learn `Pipeline` passes its labels here.
            callback: Called after each epoch, with its record and the trainer. It may raise
                `StopTraining`.
            resume: `Progress(history, trainer.state())` of an earlier fit, from which to go on.

        Raises:
            ValueError: A graph is malformed, there is only one, or a batch cannot fit in memory.
            FloatingPointError: The loss became NaN or infinite.

        Example:
            >>> from torch_geometric.data import Data
            >>> edges = torch.tensor([[0, 1, 2], [1, 2, 3]])
            >>> paths = [Data(edge_index=edges[:, :n], num_nodes=n + 1) for n in (1, 2, 3)]
            >>> len(gclfast.GraphEmbedder(width=8, epochs=2).fit(paths).history)
            2
        """
        self._fit(as_collection(data), callback, resume)
        return self

    @outside_inference_mode
    def _fit(
        self,
        collection: Collection,
        callback: Callable[[Epoch, GraphTrainer], None] | None,
        resume: Progress | None,
    ) -> Callable[[], Tensor]:
        """Return a function that embeds these graphs, and reuses what the fit has counted."""
        encoding = Encoding.fitted(collection, self.config.node_features, self.config.preprocessing)
        if self.checks_memory:
            require_memory_to_fit(collection, encoding, self.config, self.backend)
        trainer = GraphTrainer(Viewer(collection, encoding, self.config, self.backend), self.config)
        if collection.edge_count == 0:
            hint = python_or_command(
                python=" In a PyG Data, the edges are read from edge_index, adj_t or adj.",
                command="",
            )
            warn_caller(f"None of the graphs has an edge, so only their nodes are embedded.{hint}")
        self._train(trainer, callback, resume)
        with without_autocast(self.backend.device):
            blend, embed = trainer.finish()
        trainer.encoder.blend = blend
        embed = cache(embed)
        self._keep(trainer.encoder, encoding, embed)
        return embed

    def fit_transform(
        self,
        data: Graphs,
        y: object = None,
        *,
        callback: Callable[[Epoch, GraphTrainer], None] | None = None,
        resume: Progress | None = None,
    ) -> Tensor:
        """Train as `fit` does, and return the embeddings of the same graphs.

        Example:
            >>> graphs = gclfast.load_collection("synthetic-rings", graphs=40)
            >>> gclfast.GraphEmbedder(width=16, epochs=1).fit_transform(graphs).shape
            torch.Size([40, 16])
        """
        collection = as_collection(data)
        return self._embedded(collection, self._fit(collection, callback, resume))

    def transform(self, data: Graphs) -> Tensor:
        """Embed graphs, given as to `fit`, that have the same kind of features as in training.

        Returns:
            A float32 tensor of shape (graphs, width) on the model's device. A graph's row depends
            neither on the other graphs nor on the order of its nodes.

        Example:
            >>> seen, new = (gclfast.load_collection("synthetic-rings", graphs=n) for n in (40, 9))
            >>> gclfast.GraphEmbedder(width=16, epochs=1).fit(seen).transform(new).shape
            torch.Size([9, 16])
        """
        encoder, viewer = self.prepared(data)
        return self._embedded(viewer.collection, partial(read_out, encoder, viewer, self.config))

    def _embedded(self, collection: Collection, embed: Callable[[], Tensor]) -> Tensor:
        if self.checks_memory:
            require_memory_to_embed(collection, self.schema, self.config, self.backend.device)
        with without_autocast(self.backend.device):
            embeddings = embed()
        require_finite(embeddings, len(self.history))
        return embeddings

    def embed(self, data: Graphs) -> "Embeddings":
        """Embed as `transform` does, and return an object that knows the ids and gives answers.

        Example:
            >>> graphs = gclfast.load_collection("synthetic-rings", graphs=40)
            >>> gclfast.GraphEmbedder(width=16, epochs=1).fit(graphs).embed(graphs).similar(7).shape
            (10, 2)
        """
        values = self.transform(graphs := as_collection(data)).cpu().numpy()
        return self.as_embeddings(values, graphs, self._verbose)

    def factor_probabilities(self, data: "Graphs | ArrayLike") -> Tensor:
        """Return p(k|G), of shape (graphs, factors), from graphs or from the result of `transform`.

        A blend has no blocks for the factors, so the preset "best" needs the graphs.

        Example:
            >>> graphs = gclfast.load_collection("synthetic-rings", graphs=40)
            >>> model = gclfast.GraphEmbedder(factors=2, width=8, epochs=1).fit(graphs)
            >>> round(model.factor_probabilities(graphs)[0].sum().item(), 4)
            1.0
        """
        config, _ = self.config, self._trained()
        if not config.elbo_weight:
            raise InputError(
                "With an elbo_weight of 0 the prototypes are not trained, so there are no factor "
                "probabilities. Train with the ELBO."
            )
        if isinstance(data, np.ndarray) or is_pandas(data):
            data = torch.tensor(np.ascontiguousarray(as_array("Embeddings", data)))
        if not isinstance(data, Tensor):
            return self.block_probabilities(self.factor_embeddings(data))
        if config.readout == "blend":
            raise InputError(
                "These embeddings are a blend, which has no blocks for the factors. Pass the "
                "graphs themselves."
            )
        return self.block_probabilities(data)

    @torch.no_grad()
    def block_probabilities(self, embeddings: Tensor) -> Tensor:
        """Return p(k|G) from the result of `factor_embeddings`."""
        encoder, config = self._trained(), self.config
        embeddings = embeddings.to(encoder.prototypes)
        if embeddings.shape[1:] != (config.channels,):
            raise InputError(
                f"Embeddings must have shape (graphs, {config.channels}), got "
                f"{tuple(embeddings.shape)}. Pass the result of transform."
            )
        units = unit_factors(embeddings, config.factors)
        logs = log_factor_probabilities(units, encoder.prototypes, config.temperature)
        return logs.T.contiguous().exp()

    def factor_embeddings(self, data: Graphs) -> Tensor:
        """Return DGCL's own output, with a block for each factor, whatever the readout is."""
        encoder, viewer = self.prepared(data)
        graphs = np.arange(len(viewer.collection))
        return self._embedded(viewer.collection, partial(encoder.embed, viewer, graphs))

    def prepared(self, data: Graphs) -> tuple[GinEncoder, Viewer]:
        """Return the trained encoder, and what makes its inputs from these graphs."""
        return self._trained(), Viewer(as_collection(data), self.schema, self.config, self.backend)
