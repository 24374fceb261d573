"""One step of full-graph training."""

from torch import Tensor

from gclfast.data.graph import Graph
from gclfast.errors import InputError
from gclfast.hashing import derive_key, sample
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.encoder import Encoder, View, feature_mask
from gclfast.operands import Operands
from gclfast.ops.buffers import BufferPool
from gclfast.optimizer import Adam

_EDGES, _FEATURES, _ROWS = range(3)


class Trainer:
    """An epoch's views depend on the seed and the epoch's number alone."""

    def __init__(self, graph: Graph, config: NodeConfig, operands: Operands) -> None:
        self.config = config
        self.encoder = Encoder(graph.feature_count, config)
        if self.encoder.scaling is not None:
            self.encoder.scaling.fit(graph.features)
        self.encoder.to(operands.device)
        self._operands, self._node_count = operands, graph.node_count
        self._features = self.encoder.features(operands, graph.features)
        self._adjacency = operands.adjacency(graph.adjacency)
        self._loss = config.loss()
        self._loss.backend = operands.backend
        self._optimizer = Adam(self.encoder.parameters(), config.learning_rate)
        self._pool = BufferPool()

    def state(self) -> dict[str, Tensor]:
        """The live tensors that, with the epoch's number, decide all later steps."""
        parts = {"encoder": self.encoder.state_dict(), "adam": self._optimizer.state()}
        return {f"{part}.{name}": value for part in parts for name, value in parts[part].items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        own = self.state()
        if any(name not in state or state[name].shape != own[name].shape for name in own):
            raise InputError("The checkpoint does not fit this model. Train without --resume.")
        for name, tensor in own.items():
            tensor.copy_(state[name])

    def whole_view(self) -> View:
        return View(self._operands, self._features, self._adjacency.normalized())

    def view(self, epoch: int, side: int) -> View:
        config, device = self.config, self._operands.device
        edges, columns = (derive_key(config.seed, epoch, side, use) for use in (_EDGES, _FEATURES))
        return View(
            self._operands,
            self._features,
            self._adjacency.normalized(edges, config.edge_drop),
            feature_mask(columns, self.encoder.feature_count, config.feature_mask, device),
        )

    def step(self, epoch: int) -> Tensor:
        """Train on two fresh views and return the loss, without waiting for the device."""
        config, rows = self.config, None
        if config.subset is not None and self._loss.samples_rows(self._node_count):
            key = derive_key(config.seed, epoch, 0, _ROWS)
            rows = sample(key, self._node_count, config.subset, self._operands.device)
        with self._pool.active():
            # Unnamed, the outputs are freed as soon as the backward pass has used them.
            loss = self._loss(
                *(self.encoder.propagate(self.view(epoch, side)) for side in range(2)),
                projection=self.encoder.projection,
                rows=rows,
            )
            loss.backward()
        self._optimizer.step()
        return loss.detach()
