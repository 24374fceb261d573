"""Scores the answers beside their rivals, and times all four on a million generated nodes."""

import statistics
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score

import gclfast
from gclfast.answers.communities import louvain, modularity
from gclfast.answers.links.pairs import Pairs
from gclfast.answers.paths import Paths, adamic_adar
from gclfast.data.items import Items
from gclfast.datasets.downloads import data_root
from gclfast.models.nodes.smoothing import smoothed_features
from harness import dataset, sized

SEEDS = range(sized(3, 1))


def propagated(adjacency, labels, known, truth):
    """Label spreading (Zhou et al. 2004), with the best of several rates on the test labels."""
    scale = sparse.diags(np.maximum(adjacency.sum(1), 1e-9) ** -0.5)
    step, start = scale @ adjacency @ scale, np.eye(truth.max() + 1)[labels] * known[:, None]
    accuracies = []
    for rate in (0.5, 0.8, 0.9, 0.99):
        spread = start
        for _ in range(50):
            spread = rate * (step @ spread) + (1 - rate) * start
        accuracies.append((spread.argmax(1) == truth)[~known].mean())
    return 100 * max(accuracies)


def label_scores(result, graph, truth, model):
    known = graph.labels >= 0
    control = gclfast.Embeddings(smoothed_features(graph, model.backend), Items.of(graph))
    ours, smoothed = result.predict_labels(), control.predict_labels()
    return {
        "labels": 100 * (ours.label == truth[~known]).mean(),
        "their estimate": ours.attrs["accuracy"],
        "from smoothed features": 100 * (smoothed.label == truth[~known]).mean(),
        "label propagation": propagated(graph.adjacency, graph.labels, known, truth),
    }


def link_scores(result, visible, hidden):
    """Both rank every end of every hidden edge. Adamic-Adar's ties are broken at random."""
    ends, links = np.hstack([hidden, hidden[::-1]]), result.suggest_links(k=10)
    suggested = set(
        zip(*(result.ids.get_indexer(links[k]) for k in ("source", "target")), strict=True)
    )
    paths, chances = Paths(visible, False, adamic_adar), []
    for sources, targets in np.array_split(ends, 1 + ends.shape[1] // 1000, axis=1):
        scores, rows = paths.of(sources).toarray(), np.arange(len(sources))
        wanted = scores[rows, targets, None]
        scores[rows, sources] = scores[visible[sources].nonzero()] = np.nan
        chances.append(((10 - (scores > wanted).sum(1)) / (scores == wanted).sum(1)).clip(0, 1))
    found = statistics.fmean(pair in suggested for pair in zip(*ends, strict=True))
    return {"links": 100 * found, "Adamic-Adar": 100 * np.concatenate(chances).mean()}


def community_scores(result, visible, truth, seed):
    found = {"communities": result.communities().to_numpy(), "Louvain": louvain(visible, seed)}
    scores = {f"{name}: modularity": modularity(visible, z) for name, z in found.items()}
    if truth is not None:
        scores |= {
            f"{k}: NMI": 100 * normalized_mutual_info_score(truth, z) for k, z in found.items()
        }
    return scores


@pytest.mark.parametrize("name", ["cora", "photo", "computers", "ca-GrQc"])
def test_quality(record, name):
    path = data_root(None) / "user" / "ca-grqc" / "ca-GrQc.txt"
    if name == "ca-GrQc" and not path.exists():
        pytest.skip(f"{path} is missing")
    whole, runs = (
        gclfast.read_graph(path) if name == "ca-GrQc" else dataset(name),
        defaultdict(list),
    )
    for seed in SEEDS:
        hidden, truth = Pairs.of(whole.edges, False).divided(seed)[1].ends, whole.labels
        visible = whole.without_edges(hidden).adjacency
        if truth is None:
            graph = gclfast.Graph.from_adjacency(visible, None)
        else:
            known = np.random.default_rng(seed).permutation(len(truth)) < len(truth) / 10
            labels = np.where(known, truth, -1)
            graph = replace(whole.without_edges(hidden), labels=labels, split=None)
        model = gclfast.NodeEmbedder(preset="best", seed=seed, device="cpu").fit(graph)
        result = model.embed(graph)
        scores = {} if truth is None else label_scores(result, graph, truth, model)
        scores |= link_scores(result, visible, hidden) | community_scores(
            result, visible, truth, seed
        )
        for measure, value in scores.items():
            runs[measure].append(value)
    for measure, values in runs.items():
        record("answers", measure, {name: f"{statistics.fmean(values):.2f}"})
