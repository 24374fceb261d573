"""The trained parameters with their optimiser: whole in one process, or sharded among ranks."""

import torch
from torch import Tensor, nn

from gclfast.models.adam import Adam
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.encoder import NodeEncoder
from gclfast.models.nodes.own_optimizer import OptimizerFunction, OwnOptimizer
from gclfast.models.nodes.sharding import Layout
from gclfast.models.state import live_state, restore_state


class Parameters:
    """`first_layer` is what the forward pass reads in place of the encoder's own first layer.

    The `others` are the modules beside the encoder that are trained with it, by their roles.
    """

    def __init__(
        self,
        encoder: NodeEncoder,
        others: dict[str, nn.Module],
        first_layer: list[Tensor],
        config: NodeConfig,
        optimizer: OptimizerFunction | None = None,
    ) -> None:
        self._encoder, self.first_layer = encoder, first_layer
        self._modules = {"encoder": encoder, **others}
        replaced = dict(zip(encoder.first_layer, first_layer, strict=True))
        every = nn.ModuleDict(self._modules).parameters()
        self._trained = [replaced.get(known, known) for known in every if known.requires_grad]
        self._own = None if optimizer is None else OwnOptimizer(optimizer, self._trained)
        self.optimizer = Adam(
            [] if self._own else self._trained, config.learning_rate, config.weight_decay
        )

    def step(self, loss: Tensor) -> None:
        self.optimizer.step() if self._own is None else self._own.step(loss)

    @property
    def step_count(self) -> int:
        return (self._own or self.optimizer).step_count

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def synchronize(self) -> None:
        """Bring the encoder up to date."""

    def live_state(self) -> dict[str, Tensor]:
        return live_state(self._modules, self.optimizer) | (self._own.state() if self._own else {})

    def restore(self, state: dict[str, Tensor]) -> None:
        restore_state(live_state(self._modules, self.optimizer), state)
        if self._own is not None:
            self._own.restore(state)


class ShardedParameters(Parameters):
    """Each rank trains its own columns of the first layer. Every rank must call each method."""

    def __init__(
        self, encoder: NodeEncoder, others: dict[str, nn.Module], layout: Layout, config: NodeConfig
    ) -> None:
        self._layout = layout
        shards = [self._shard(whole).clone().requires_grad_() for whole in encoder.first_layer]
        super().__init__(encoder, others, shards, config)

    def _shard(self, whole: Tensor) -> Tensor:
        return whole.detach()[..., self._layout.columns.own].contiguous()

    def _sharded_moments(self) -> dict[str, Tensor]:
        """Return Adam's live tensors that hold only this rank's columns."""
        own = {moment for shard in self.first_layer for moment in self.optimizer.moments_of(shard)}
        return {name: tensor for name, tensor in super().live_state().items() if tensor in own}

    def backward(self, loss: Tensor) -> None:
        ranks, shards = self._layout.ranks, set(self.first_layer)
        # Summing the ranks' gradients then averages them, as a loss of shards expects.
        (loss / ranks.count).backward()
        for parameter in self._trained:
            if parameter.grad is not None and parameter not in shards:
                ranks.sum_(parameter.grad)

    @torch.no_grad()
    def synchronize(self) -> None:
        for whole, shard in zip(self._encoder.first_layer, self.first_layer, strict=True):
            whole.copy_(self._layout.all_columns(shard))

    def live_state(self) -> dict[str, Tensor]:
        """Return the whole state, in which only Adam's moments of the first layer are copies."""
        self.synchronize()
        gathered = {k: self._layout.all_columns(v) for k, v in self._sharded_moments().items()}
        return super().live_state() | gathered

    @torch.no_grad()
    def restore(self, state: dict[str, Tensor]) -> None:
        restored = self.live_state()
        restore_state(restored, state)
        for whole, shard in zip(self._encoder.first_layer, self.first_layer, strict=True):
            shard.copy_(self._shard(whole))
        for name, moment in self._sharded_moments().items():
            moment.copy_(self._shard(restored[name]))
