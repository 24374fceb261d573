"""The minibatch trainer of DGCL."""

from collections.abc import Callable
from functools import cached_property, partial
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from gclfast.errors import InputError, option
from gclfast.models.adam import Adam
from gclfast.models.state import live_state, restore_state, snapshot
from gclfast.models.whole_graphs.augment import augmented
from gclfast.models.whole_graphs.batches import Batch, shuffled_batches
from gclfast.models.whole_graphs.blend import GraphBlend, Inputs, pattern_components
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.encoder import GinEncoder
from gclfast.models.whole_graphs.loss import PENALTY_GRAPHS, unit_factors
from gclfast.models.whole_graphs.views import Viewer
from gclfast.runtime.autocast import without_autocast
from gclfast.runtime.counter_rng import derive_key
from gclfast.runtime.transfer import upload


def _blend_inputs(encoder: GinEncoder, viewer: Viewer) -> Inputs:
    collection = viewer.collection
    layers = partial(encoder.embed, viewer, np.arange(len(collection)), layers=True)
    return Inputs(collection, viewer.encoding, viewer.backend.native, layers)


def read_out(encoder: GinEncoder, viewer: Viewer, config: GraphConfig) -> Tensor:
    """Embed all the graphs with a calibrated encoder."""
    if encoder.blend is not None:
        return encoder.blend(_blend_inputs(encoder, viewer)).to(viewer.backend.device)
    embeddings = encoder.embed(viewer, np.arange(len(viewer.collection)))
    if config.embedding == "unit":
        return unit_factors(embeddings, config.factors).transpose(0, 1).flatten(1)
    return embeddings


class GraphTrainer:
    """Trains DGCL. An epoch's batches and views depend on the seed and its number alone."""

    def __init__(self, viewer: Viewer, config: GraphConfig) -> None:
        self.config, self._viewer = config, viewer
        smallest = len(self._draw(0)[0][-1])
        if smallest < 2:
            raise InputError("Training compares graphs, so it needs at least 2; there is 1.")
        self._loss = config.loss()
        if config.factor_penalty and smallest < PENALTY_GRAPHS:
            fault = (
                f"{option('factor_penalty')} needs {PENALTY_GRAPHS} graphs in each batch, and one "
                f"has {smallest}."
            )
            if config.readout == "head":
                raise InputError(f"{fault} Raise {option('batch_size')}, or add graphs.")
            # The penalty comes with the preset, which must serve any collection.
            self._loss = self._loss._replace(factor_penalty=0.0)
        self.encoder = GinEncoder(viewer.features.shape[1], config).to(viewer.backend.device)
        self._optimizer = Adam(self.encoder.parameters(), config.learning_rate, config.weight_decay)
        self._terms: list[dict[str, Tensor]] = []

    def state(self) -> dict[str, Tensor]:
        """Return a copy of what decides all later steps."""
        return snapshot(self._live_state())

    def _live_state(self) -> dict[str, Tensor]:
        return live_state({"encoder": self.encoder}, self._optimizer)

    @property
    def epochs_done(self) -> float:
        return self._optimizer.step_count / len(self._draw(0)[0])

    def restore(self, state: dict[str, Tensor]) -> None:
        restore_state(self._live_state(), state)

    def _draw(self, epoch: int) -> tuple[list[np.ndarray], np.random.Generator]:
        random = np.random.default_rng(derive_key(self.config.seed, epoch))
        graphs = np.arange(len(self._viewer.collection))
        return shuffled_batches(graphs, self.config.batch_size, random), random

    @cached_property
    def _patterns(self) -> Tensor:
        inputs = _blend_inputs(self.encoder, self._viewer)
        return pattern_components(inputs, self.config.seed, self.config.channels)

    def step(self, epoch: int) -> Tensor:
        """Train on each graph once and return the mean loss, without waiting for the device."""
        config, viewer, losses = self.config, self._viewer, []
        batches, random = self._draw(epoch)
        self.encoder.train()
        self._terms = [{} for _ in batches]
        for graphs, terms in zip(batches, self._terms, strict=True):
            batch = Batch.of(viewer.collection, graphs)
            changed = augmented(batch, config.augmentation_names, config.rates, random)
            views = viewer.view(batch), viewer.view(changed, random)
            original, other = map(self.encoder, views)
            loss = self._loss(original, other, self.encoder.prototypes, viewer.backend, terms)
            if config.pattern_contrast:
                targets = upload(self._patterns[graphs], viewer.backend.device)
                term = viewer.backend.info_nce(original, targets, temperature=config.temperature)
                terms["pattern_contrast"] = (term := config.pattern_contrast * term).detach()
                loss = loss + term
            loss.backward()
            self._optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    @property
    def terms(self) -> dict[str, float]:
        """These are the weighted terms of the last epoch's loss, which add up to it."""
        names = self._terms[0] if self._terms else ()
        return {name: fmean(batch[name].item() for batch in self._terms) for name in names}

    def embed(self) -> Tensor:
        """Return the embeddings that the model would give if it stopped now."""
        with without_autocast(self._viewer.backend.device):
            return self.finish()[1]()

    def finish(self) -> tuple[GraphBlend | None, Callable[[], Tensor]]:
        """Ready the encoder for embedding. Return the fitted blend, if any, and what embeds all.

        The encoder is calibrated on the batches of epoch 0, which training never uses.
        """
        encoder, viewer = self.encoder, self._viewer
        encoder.calibrate(map(viewer.whole, self._draw(0)[0]))
        if self.config.readout == "head":
            return None, partial(read_out, encoder, viewer, self.config)
        blend = GraphBlend(self.config, len(viewer.encoding.scale))
        embed = blend.fit(_blend_inputs(encoder, viewer))
        return blend, lambda: embed().to(viewer.backend.device)
