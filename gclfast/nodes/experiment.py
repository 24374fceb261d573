"""Trains on a graph with several seeds, and scores each run beside the two controls."""

from dataclasses import asdict
from typing import Any

import numpy as np

from gclfast.data.graph import Graph
from gclfast.evaluation.probe import linear_probe
from gclfast.evaluation.splits import labelled_split
from gclfast.fitting import watched_fit
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.embedder import NodeEmbedder
from gclfast.outcome import Outcome, summary, training_metrics
from gclfast.ranks import Ranks
from gclfast.saving.checkpoints import Checkpoints


def _model(config: NodeConfig, group: Any = None, **changes: Any) -> NodeEmbedder:
    model = NodeEmbedder(group=group, **asdict(config) | changes)
    # The command has checked. A later look would count freed memory that is about to be reused.
    model.checks_memory = False
    return model


def train_runs(
    graph: Graph, config: NodeConfig, runs: int, checkpoints: Checkpoints | None, ranks: Ranks
) -> list[NodeEmbedder]:
    """Use the seeds from `config.seed` on."""
    models = []
    for run in range(runs):
        models.append(_model(config, ranks.group, seed=config.seed + run))
        watched_fit(models[-1], graph, checkpoints, run == 0, ranks)
    return models


def _embeddings(graph: Graph, model: NodeEmbedder) -> np.ndarray:
    return model.transform(graph).cpu().numpy()


def _scored(graph: Graph, model: NodeEmbedder) -> tuple[dict[str, Any], np.ndarray]:
    """The seed also draws the split, if the graph has none."""
    assert graph.labels is not None
    labels, split = graph.labels, labelled_split(graph.labels, graph.split, model.config.seed)

    def score(inputs: Any) -> float | None:
        return linear_probe(inputs, labels, split, model.operands).test

    untrained = _model(model.config, epochs=0).fit(graph)
    controls = {
        "untrained": score(_embeddings(graph, untrained)),
        "raw_features": score(graph.features),
    }
    embeddings = _embeddings(graph, model)
    return {"trained": score(embeddings), **controls}, embeddings


def assess(graph: Graph, models: list[NodeEmbedder], evaluate: bool) -> Outcome:
    """Only one set of embeddings exists at a time, so the first run's comes last."""
    model, config = models[0], models[0].config
    evaluate = evaluate and graph.labels is not None
    if evaluate:
        later = [_scored(graph, other)[0] for other in models[1:]]
        first, embeddings = _scored(graph, model)
        scores = {name: [run[name] for run in (first, *later)] for name in first}
    else:
        embeddings = _embeddings(graph, model)
    metrics = {
        "nodes": graph.node_count,
        "edges": graph.edge_count,
        "features": graph.feature_count,
        **training_metrics(models),
        "precision": config.precision,
        "ranks": model.ranks.count,
        "subset": config.subset if config.loss().samples_rows(graph.node_count) else None,
    }
    if model.ranks.group is not None and config.epochs:
        metrics["sent_mb_per_epoch"] = model.sent_bytes_per_epoch / 1e6
    if evaluate:
        metrics["accuracy"] = summary(scores.pop("trained"))
        metrics["baselines"] = {name: summary(values) for name, values in scores.items()}
    return Outcome(metrics, embeddings, models)
