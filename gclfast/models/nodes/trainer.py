"""The full-graph trainer."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

import torch
from torch import Tensor, nn

from gclfast.backend.operands import (
    DenseFeatures,
    FeatureMatrix,
    hidden_columns,
    sharing_work,
    without_columns,
)
from gclfast.backend.protocol import Backend
from gclfast.features.prepared import Extras, PreparedGraph
from gclfast.models.nodes.augmentation import augmented
from gclfast.models.nodes.batch_rows import batch_output
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.encoder import NodeEncoder
from gclfast.models.nodes.gcn import Gcn
from gclfast.models.nodes.module_encoder import ModuleEncoder
from gclfast.models.nodes.objectives import objective_for
from gclfast.models.nodes.parameters import Parameters, ShardedParameters
from gclfast.models.nodes.parts import Parts
from gclfast.models.nodes.precision import effective_precision, training_backend
from gclfast.models.nodes.relation_views import RelationViews
from gclfast.models.nodes.sharding import Layout
from gclfast.models.nodes.view import DrawnView, View
from gclfast.models.state import snapshot
from gclfast.ops import sparse
from gclfast.ops.buffers import BufferPool
from gclfast.ops.gather import gathered, picked
from gclfast.runtime.autocast import without_autocast
from gclfast.runtime.counter_rng import derive_key, sample
from gclfast.runtime.ranks import Ranks

_EDGES, _FEATURES, _ROWS, _BATCH = range(4)


def new_encoder(
    feature_count: int, config: NodeConfig, module: nn.Module | None, extras: Extras
) -> NodeEncoder:
    if module is None:
        return Gcn(feature_count, config, extras)
    return ModuleEncoder(feature_count, config, module, extras)


class NodeTrainer:
    """Trains on two views of a graph, which depend on the seed and the epoch's number alone.

    Among ranks, `encoder` is current only after `synchronize`, `embed` or `state`, which all must
    call. `parts` has the copies of the user's modules that are being trained.
    """

    def __init__(
        self,
        graph: PreparedGraph,
        config: NodeConfig,
        backend: Backend,
        ranks: Ranks | None = None,
        parts: Parts | None = None,
    ) -> None:
        self.config, self.parts = (
            config,
            (parts or Parts()).copied(config.seed, graph.feature_count),
        )
        self._graph, self._exact_backend = graph, backend
        self._backend = training_backend(backend, config.precision)
        bfloat16 = effective_precision(backend, config.precision) == "bf16"
        self.layout = Layout(graph, config.width, backend.device, ranks, bfloat16)
        self.encoder = new_encoder(
            graph.feature_count, config, self.parts.encoder_module, graph.extras
        )
        with self._seeded(0):
            self.encoder.prepare(backend, graph)
        self.parts.require_storable()
        self._features = self.encoder.features(self._backend, graph)
        built_in = config.epochs > 0 and self.parts.encoder is None and self.parts.augment is None
        relations = RelationViews(graph, backend, config.seed) if built_in else None
        self._relations = relations if relations and relations.pairs else None
        # Only the built-in propagation gains from another order of the rows.
        reused = built_in and self._relations is None
        on_host = backend.native and backend.device.type == "cpu"
        # Listing a batch's neighbours, or the columns that two views share, would make a GPU wait.
        self._visits_batch = (
            reused
            and on_host
            and config.layers == 1
            and 0 < (config.batch_nodes or 0) < graph.node_count
            and isinstance(self._features, (DenseFeatures, sparse.SparseFeatures))
        )
        self._adjacency = backend.adjacency(graph.adjacency, reused and not self._visits_batch)
        self._shares_work = reused and on_host and self.layout.whole
        self._objective = objective_for(config, self.parts.loss, self.encoder, self._backend)
        self._pool, self._terms = BufferPool(), dict[str, Tensor]()
        self.sent_bytes = 0  # This counts what the last step sent to other ranks.
        others = {"loss": self._objective.module, "augment": self.parts.modules.get("augment")}
        modules = {
            role: part.to(backend.device).train()
            for role, part in others.items()
            if part is not None
        }
        if self.layout.ranks.group is None:
            self._shards = None
            self._parameters = Parameters(
                self.encoder, modules, self.encoder.first_layer, config, self.parts.optimizer
            )
        else:
            self._shards = self.layout.rows
            self._parameters = ShardedParameters(self.encoder, modules, self.layout, config)

    def step(self, epoch: int) -> Tensor:
        """Train on two fresh views and return the loss. The built-in parts wait for no device."""
        sent_before, nodes = self.layout.ranks.sent_bytes, self._graph.node_count
        batch = self._batch(epoch)
        among = nodes if batch is None else len(batch)
        with self._pool.active(), self._seeded(epoch):
            outputs = self._outputs(epoch, batch)
            # The outputs get no names, so the backward pass frees them as soon as it can.
            loss, self._terms = self._objective(
                next(outputs),
                next(outputs),
                self._sample(epoch, _ROWS, among, self._objective.subset),
                self._shards if batch is None else None,
                batch,
            )
            self._parameters.backward(loss)
        self.parts.require_finite_gradients()
        self._parameters.step(loss)
        self.sent_bytes = self.layout.ranks.sent_bytes - sent_before
        return loss.detach()

    @property
    def compares_relations(self) -> bool:
        return self._relations is not None

    @property
    def terms(self) -> dict[str, float]:
        """These are the weighted terms of the last epoch's loss, which add up to it."""
        return {name: term.item() for name, term in self._terms.items()}

    def _seeded(self, epoch: int) -> AbstractContextManager[None]:
        return self.parts.seeded(self.config.seed, epoch, self._backend.device)

    def _output(self, view: View, batch: Tensor | None) -> Tensor:
        values = self.encoder.propagate(view, self._parameters.first_layer)
        return values if batch is None else picked(values, batch, self._shards)

    def _batch_output(self, epoch: int, which: int, batch: Tensor) -> Tensor:
        adjacency, features = self._adjacency, self._features
        assert isinstance(adjacency, sparse.Adjacency)
        assert isinstance(features, (DenseFeatures, sparse.SparseFeatures))
        key = derive_key(self.config.seed, epoch, which, _EDGES)
        mixing = adjacency.normalized_rows(batch, key, self.config.edge_drop)
        masked, (weight,) = partial(self._masked, epoch, which), self._parameters.first_layer
        values = batch_output(mixing, features, masked, weight)
        if self._shards is None:
            return values
        return gathered(values.T.float(), self.layout.columns).T.to(values.dtype).contiguous()

    def _outputs(self, epoch: int, batch: Tensor | None) -> Iterator[Tensor]:
        if self._visits_batch and batch is not None:
            return (self._batch_output(epoch, which, batch) for which in (0, 1))
        return map(partial(self._output, batch=batch), self._views(epoch))

    def _batch(self, epoch: int) -> Tensor | None:
        """Return the nodes that this epoch's loss reads, or None for all."""
        if self._relations is None:
            return self._sample(epoch, _BATCH, self._graph.node_count, self.config.batch_nodes)
        nodes = self._relations.nodes(epoch)
        some = self._sample(epoch, _BATCH, len(nodes), self.config.batch_nodes)
        return nodes if some is None else nodes[some]

    def _sample(self, epoch: int, use: int, among: int, count: int | None) -> Tensor | None:
        """Return this epoch's rows for a `use`, or None for all."""
        if not count or count >= among:
            return None
        return sample(
            derive_key(self.config.seed, epoch, 0, use), among, count, self._backend.device
        )

    def whole_view(self) -> DrawnView:
        """Return the unchanged graph, in float32 and with all rows."""
        return self.encoder.whole_view(self._exact_backend, self._graph)

    @torch.no_grad()
    def embed(self) -> Tensor:
        """Return the embeddings that the model would give if it stopped now."""
        self.synchronize()
        with without_autocast(self._exact_backend.device), self._seeded(0):
            blended = self.encoder.calibrate(self.whole_view, embeds=True)
            return self.encoder.embed(self.whole_view()) if blended is None else blended

    def _views(self, epoch: int) -> Iterator[View]:
        if not self._shares_work:
            return (self.view(epoch, which) for which in (0, 1))
        a, b = self._drawn(epoch, 0), self._drawn(epoch, 1)
        features = sharing_work(a.features, b.features)
        return iter([a._replace(features=features[0]), b._replace(features=features[1])])

    def view(self, epoch: int, which: int) -> View:
        view, function = self._drawn(epoch, which), self.parts.augment
        return view if function is None else augmented(view, function, self._graph)

    def _masked(self, epoch: int, which: int, features: FeatureMatrix) -> FeatureMatrix:
        key, count = (
            derive_key(self.config.seed, epoch, which, _FEATURES),
            self.encoder.feature_count,
        )
        hidden = hidden_columns(count, self.config.feature_mask)
        return without_columns(features, self._backend.kept_columns(key, count, hidden), hidden)

    def _drawn(self, epoch: int, which: int) -> DrawnView:
        config, features = self.config, self._masked(epoch, which, self._features)
        edges = derive_key(config.seed, epoch, which, _EDGES)
        if self._relations is None:
            adjacency = self._adjacency.normalized(edges, config.edge_drop)
        else:
            features = self._relations.features(features, epoch, which)
            adjacency = self._relations.identity
        return DrawnView(self._backend, features, adjacency, self.layout, self._graph)

    def synchronize(self) -> None:
        self._parameters.synchronize()

    def state(self) -> dict[str, Tensor]:
        """Return a copy of what decides all later steps. Any number of ranks can restore it."""
        return snapshot(self._parameters.live_state())

    def restore(self, state: dict[str, Tensor]) -> None:
        self._parameters.restore(state)

    @property
    def epochs_done(self) -> float:
        return self._parameters.step_count
