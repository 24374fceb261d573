"""Trains on a graph with several seeds, and scores each run beside the two controls."""

import statistics
from collections import defaultdict
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from gclfast.data.graph import Graph
from gclfast.evaluation.probe import linear_probe
from gclfast.evaluation.splits import labelled_split
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.embedder import Epoch, NodeEmbedder


class Outcome(NamedTuple):
    metrics: dict[str, Any]
    embeddings: np.ndarray  # Of the first run.


def summary(runs: list[float]) -> dict[str, Any]:
    """The deviation has the divisor len(runs)."""
    return {"mean": statistics.fmean(runs), "std": statistics.pstdev(runs), "runs": runs}


def _fit_with_progress(model: NodeEmbedder, graph: Graph) -> None:
    config = model.config
    title, hidden = f"seed {config.seed}", config.epochs == 0
    with tqdm(
        total=config.epochs, desc=title, unit="epoch", disable=hidden, mininterval=0.5
    ) as bar:

        def advance(epoch: Epoch, _trainer: object) -> None:
            bar.set_postfix(loss=f"{epoch.loss:.4f}", refresh=False)
            bar.update()

        model.fit(graph, callback=advance)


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


def run_experiment(graph: Graph, config: NodeConfig, runs: int, evaluate: bool) -> Outcome:
    """Use the seeds from `config.seed` on. Each also draws the split, if the graph has none."""
    evaluate = evaluate and graph.labels is not None
    scores, seconds = defaultdict(list), []
    for run in range(runs):
        model = NodeEmbedder(**asdict(config) | {"seed": config.seed + run})
        _fit_with_progress(model, graph)
        seconds += [epoch.seconds for epoch in model.history]
        embeddings = model.transform(graph).cpu().numpy()
        if run == 0:
            losses, first_embeddings = [epoch.loss for epoch in model.history], embeddings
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
    return Outcome(metrics, first_embeddings)
