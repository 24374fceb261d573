"""Trains on a graph with several seeds, and scores each run beside the two controls."""

import statistics
from collections import defaultdict
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from gclfast.data.graph import Graph
from gclfast.evaluation.probe import linear_probe
from gclfast.evaluation.splits import labelled_split
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.embedder import NodeEmbedder
from gclfast.nodes.watching import watched_fit
from gclfast.saving.checkpoints import Checkpoints


class Outcome(NamedTuple):
    metrics: dict[str, Any]
    embeddings: np.ndarray  # Of the first run.
    model: NodeEmbedder  # Of the first run.
    loss_curves: list[list[float]]  # Of every run.


def summary(runs: list[float]) -> dict[str, Any]:
    """The deviation has the divisor len(runs)."""
    return {"mean": statistics.fmean(runs), "std": statistics.pstdev(runs), "runs": runs}


def _test_accuracies(graph: Graph, model: NodeEmbedder, embeddings: np.ndarray) -> dict[str, Any]:
    assert graph.labels is not None
    labels, split = graph.labels, labelled_split(graph.labels, graph.split, model.config.seed)
    untrained = NodeEmbedder(**asdict(model.config) | {"epochs": 0}).fit(graph)

    def score(inputs: Any) -> float | None:
        return linear_probe(inputs, labels, split, model.operands).test

    return {
        "trained": score(embeddings),
        "untrained": score(untrained.transform(graph).cpu().numpy()),
        "raw_features": score(graph.features),
    }


def run_experiment(
    graph: Graph,
    config: NodeConfig,
    runs: int,
    evaluate: bool,
    checkpoints: Checkpoints | None = None,
) -> Outcome:
    """Use the seeds from `config.seed` on. Each also draws the split, if the graph has none."""
    evaluate = evaluate and graph.labels is not None
    if evaluate:
        assert graph.labels is not None
        labelled_split(graph.labels, graph.split, config.seed)  # Too few labels fail at once.
    scores, seconds, curves = defaultdict(list), [], []
    for run in range(runs):
        model = NodeEmbedder(**asdict(config) | {"seed": config.seed + run})
        watched_fit(model, graph, checkpoints, first=run == 0)
        curves.append([epoch.loss for epoch in model.history])
        seconds += [epoch.seconds for epoch in model.history]
        embeddings = model.transform(graph).cpu().numpy()
        if run == 0:
            losses, first_embeddings, first_model = curves[0], embeddings, model
        if evaluate:
            for name, accuracy in _test_accuracies(graph, model, embeddings).items():
                scores[name].append(accuracy)

    metrics = {
        "nodes": graph.node_count,
        "edges": graph.edge_count,
        "features": graph.feature_count,
        "backend": model.operands.backend,
        "device": str(model.operands.device),
        "subset": config.subset if config.loss().samples_rows(graph.node_count) else None,
        "epochs": config.epochs,
        "epoch_seconds": statistics.median(seconds) if seconds else None,
        "loss": losses[-1] if losses else None,
        "loss_curve": losses,
        "config": asdict(config) | {"beta": config.loss().beta},
    }
    if evaluate:
        metrics["accuracy"] = summary(scores.pop("trained"))
        metrics["baselines"] = {name: summary(values) for name, values in scores.items()}
    return Outcome(metrics, first_embeddings, first_model, curves)
