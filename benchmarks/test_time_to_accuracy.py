"""The time from a loaded graph to embeddings of a given test accuracy. Scoring is not timed."""

from dataclasses import asdict, replace

import pytest
import torch

import gclfast
from baselines.training import ExpertTorch, TextbookPyg
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.gcn import Gcn
from gclfast.models.nodes.presets import preset_config
from gclfast.models.nodes.smoothing import smoothed_features
from gclfast.scores.nodes.probe import linear_probe
from gclfast.scores.nodes.splits import labelled_split
from harness import dataset, sized, timed
from page import duration

# Each is a round figure a little below the mean of MC-DCD in docs/results.md.
TARGETS = {"cora": 82.0, "pubmed": 80.0, "physics": 95.0}
EPOCHS, MOST_SECONDS = (0, 1, 2, 4, 8, 16, 32, 64), sized(100, 0)


def ours(graph, config):
    for epochs in EPOCHS:
        model = gclfast.NodeEmbedder(**asdict(replace(config, epochs=epochs)))
        yield epochs, *timed(model.fit_transform, graph)


def peer(kind, graph, config):
    torch.manual_seed(config.seed)
    baseline = kind(graph, config, Gcn(graph.feature_count, config).weights, "cpu")
    done = seconds = 0
    for epochs in EPOCHS:
        seconds += sum(timed(baseline.step)[1] for _ in range(done, epochs))
        rows, embedding = timed(baseline.embed)
        yield (done := epochs), rows, seconds + embedding


def smoothed(graph, backend):
    yield None, *timed(smoothed_features, graph, backend)


@pytest.mark.parametrize("name", TARGETS)
def test_time_to_accuracy(record, name):
    graph, settings = dataset(name), {"device": "cpu"}
    paper = preset_config(name, "paper", settings | {"beta": NodeConfig().loss().beta})
    best, backend = preset_config(name, "best", settings), gclfast.NodeEmbedder(**settings).backend
    split = labelled_split(graph.labels, graph.split, 0)
    gclfast.NodeEmbedder(preset="best", epochs=1).fit(gclfast.load_dataset("synthetic", nodes=300))
    contenders = {
        "MC-DCD": ours(graph, paper),
        "`best`": ours(graph, best),
        "smoothed features": smoothed(graph, backend),
        "MC-DCD in expert torch": peer(ExpertTorch, graph, paper),
        "MC-DCD in textbook PyG": peer(TextbookPyg, graph, paper),
    }
    for contender, attempts in contenders.items():
        for epochs, rows, seconds in attempts:
            accuracy = linear_probe(
                torch.as_tensor(rows).numpy(), graph.labels, split, backend
            ).test
            cell = duration(seconds) + f", {epochs} epoch{'s' * (epochs != 1)}" * (
                epochs is not None
            )
            if accuracy >= TARGETS[name] or seconds > MOST_SECONDS:
                break
        cell = cell if accuracy >= TARGETS[name] else f"stopped at {accuracy:.1f}% after {cell}"
        record("time to accuracy", f"{name}, {TARGETS[name]:.0f}%", {contender: cell})
