"""The `best` preset's time beside the default's, and from the edges alone beside DeepWalk."""

import statistics

import pytest
import torch

import gclfast
from baselines.deepwalk import deepwalk
from gclfast.runtime.arithmetic import unit_rows_
from gclfast.scores.nodes.probe import linear_probe
from gclfast.scores.nodes.splits import labelled_split
from harness import dataset, timed


def embedded(graph, settings):
    return gclfast.NodeEmbedder(device="cpu", **settings).fit(graph).transform(graph).numpy()


@pytest.mark.parametrize(
    "name", ["cora", "citeseer", "pubmed", "computers", "photo", "cs", "physics"]
)
def test_time_beside_the_papers_model(record, name):
    embedded(gclfast.load_dataset("synthetic", nodes=300), {"preset": "best", "epochs": 1})
    graph = dataset(name)
    best, paper = (timed(embedded, graph, {"preset": preset})[1] for preset in ("best", "paper"))
    record("best", name, {"best": best, "paper": paper, "share": f"{best / paper:.0%}"})


@pytest.mark.parametrize("name", ["cora", "photo", "computers"])
def test_edges_alone_beside_deepwalk(record, name):
    pytest.importorskip("gensim")
    graph, backend = dataset(name), gclfast.NodeEmbedder(device="cpu").backend
    splits = [
        labelled_split(graph.labels, graph.split, seed) for seed in range(5 - 4 * bool(graph.split))
    ]

    def accuracy(rows):
        return statistics.fmean(linear_probe(rows, graph.labels, s, backend).test for s in splits)

    ours, seconds = timed(lambda: embedded(graph.adjacency, {"preset": "best"}))
    theirs, their_seconds = timed(deepwalk, graph.adjacency, 0)
    # DeepWalk gets the better of its rows as they are and at length 1.
    their_score = max(accuracy(theirs), accuracy(unit_rows_(torch.tensor(theirs)).numpy()))
    scores = {"accuracy": f"{accuracy(ours):.1f}", "DeepWalk's": f"{their_score:.1f}"}
    record("edges alone", name, scores | {"gclfast": seconds, "DeepWalk": their_seconds})
