"""Watches the trainer through its callback, and measures what it sees."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.data.graph import Graph
from gclfast.features.nodes import prepared
from gclfast.models.history import Epoch
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.reference.moments import standardize
from gclfast.runtime.typing import Json
from gclfast.studies.nodes.trials import Trials

_LOOKS = 10


class Subject(NamedTuple):
    """What a study is run on."""

    name: str
    graph: Graph
    config: NodeConfig
    trials: Trials

    def with_terms(self, consistency: str, decorrelation: str) -> NodeConfig:
        """Return the settings with these terms. Another pair gets its own default beta."""
        if (consistency, decorrelation) == (self.config.consistency, self.config.decorrelation):
            return self.config
        return replace(self.config, consistency=consistency, decorrelation=decorrelation, beta=None)


def two_views(trainer: NodeTrainer) -> tuple[Tensor, Tensor]:
    """Return standardised outputs on the views of epoch 0, which training never uses."""
    first, second = (
        standardize(trainer.encoder(trainer.view(0, side)).float()) for side in range(2)
    )
    return first, second


def whole_output(trainer: NodeTrainer) -> Tensor:
    return standardize(trainer.encoder(trainer.whole_view()))


def watch(
    graph: Graph,
    config: NodeConfig,
    measure: Callable[[NodeTrainer], Json],
    looks: int = _LOOKS,
) -> dict[str, list[Any]]:
    """Measure before training, and then at evenly spaced epochs up to the last."""
    series: dict[str, list[Any]] = defaultdict(list)
    epochs = set(np.linspace(0, config.epochs, looks + 1).round())

    @torch.no_grad()
    def look(epoch: Epoch, trainer: NodeTrainer) -> None:
        if epoch.number in epochs:
            for name, value in {"epoch": epoch.number, **measure(trainer)}.items():
                series[name].append(value.tolist() if isinstance(value, Tensor) else value)

    model = NodeEmbedder(**asdict(config))
    model.warns = False  # Some figures are of a collapse.
    look(
        Epoch(0, 0.0, 0.0),
        NodeTrainer(prepared(graph, config.preprocessing), config, model.backend),
    )
    model.fit(graph, callback=look)
    return dict(series)
