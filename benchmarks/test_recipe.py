"""The default recipe on graphs as they are: unlike neighbours, direction, types and new nodes."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
import torch

import gclfast
from gclfast.scores.nodes.classes import NodeClasses
from gclfast.scores.task import Scoring
from harness import TINY, dataset, in_fresh_process, published, sized

SEEDS = range(sized(3, 1))
pytestmark = pytest.mark.filterwarnings("ignore")


def graph_named(case):
    if case in ("acm", "dblp", "aminer") and not TINY:
        folder = published(f"typed/{case}")
        edges, features = (sorted(folder.glob(pattern)) for pattern in ("paper_*", "*s.csv.gz"))
        return gclfast.read_graph(edges, features or None, folder / "labels.csv")
    if case == "bitcoin-otc":
        # The label says whether a user's mean rating is negative, so the ratings are left out.
        ratings = pd.read_csv(published("user/bitcoin-otc") / "ratings.csv.gz")
        labels = (ratings.groupby("target").rating.mean() < 0).rename_axis("id").rename("label")
        return gclfast.read_graph(ratings[["source", "target"]], None, labels)
    return dataset(case)


def probed(graph, seed, **settings):
    """The ROC-AUC where there are two classes, and otherwise the accuracy."""
    model = gclfast.NodeEmbedder(seed=seed, **settings)
    task = NodeClasses(model.config, model.backend, Scoring())
    task.prepare(graph, seed)
    return task.score(model.fit_transform(graph).numpy(), model)[-1].value


@pytest.mark.parametrize(
    "case", ["minesweeper", "tolokers", "acm", "dblp", "aminer", "bitcoin-otc"]
)
def test_quality(record, case):
    graph, columns = graph_named(case), {"best": {}, "untrained": {"epochs": 0}}
    if graph.types is not None or graph.is_directed:
        columns["without types or direction"] = {"relations": "merge"}
    for name, settings in columns.items():
        scores = [probed(graph, seed, **settings) for seed in SEEDS]
        record("The default recipe", case, {name: f"{fmean(scores):.1f} ± {np.std(scores):.1f}"})


def test_cora_on_unseen_seeds(record):
    for name, settings in {"best": {}, "untrained": {"epochs": 0}}.items():
        scores = [probed(dataset("cora"), 1000 + seed, **settings) for seed in SEEDS]
        row = "cora, seeds from 1000"
        record("The default recipe", row, {name: f"{fmean(scores):.1f} ± {np.std(scores):.1f}"})


def a_week_earlier(graph, seed, with_features):
    """Return the graph, and that without the last eleventh of its nodes, in a random order."""
    order = np.random.default_rng(seed).permutation(graph.node_count)

    def among(nodes):
        features = graph.features[nodes] if with_features else None
        part = gclfast.Graph.from_scipy(graph.adjacency[nodes][:, nodes], features)
        return replace(part, labels=graph.labels[nodes])

    return among(order[: len(order) * 10 // 11]), among(order)


def test_new_nodes_without_features(record):
    scores = {"old nodes": [], "new nodes": []}
    for seed in SEEDS:
        old, new = a_week_earlier(dataset("photo"), seed, with_features=False)
        found = gclfast.NodeEmbedder(seed=seed).fit(old).embed(new)
        given = old.node_count // 10
        said = found.predict_labels(pd.Series(new.labels[:given], found.ids[:given]))
        right = said["label"].to_numpy() == new.labels[given:]
        for name, part in zip(scores, np.split(right, [old.node_count - given]), strict=True):
            scores[name].append(100 * part.mean())
    record("New nodes", "photo, accuracy", {k: f"{fmean(z):.1f}" for k, z in scores.items()})


@pytest.mark.parametrize("with_features", [True, False])
@pytest.mark.parametrize("case", ["cora", "photo"])
def test_alignment(record, case, with_features):
    old, new = a_week_earlier(dataset(case), 0, with_features)
    earlier = gclfast.NodeEmbedder().fit(old).embed(old)
    # Only half of the old nodes fix the rotation, so that the others can judge it.
    half = old.node_count // 2
    anchors = gclfast.Embeddings(
        earlier.values[:half], earlier.items._replace(ids=old.node_ids[:half])
    )
    row = f"{case}, {'with' if with_features else 'without'} features"
    for name, target in {
        "not aligned": None,
        "aligned": earlier,
        "by other nodes": anchors,
    }.items():
        z = gclfast.NodeEmbedder().fit_transform(new, align_to=target)[: old.node_count]
        cosines = torch.cosine_similarity(z, torch.from_numpy(earlier.values))[half:]
        record("Cosine after 10% more nodes", row, {name: f"{cosines.mean():.3f}"})


_FIT = """
import sys, time, numpy as np, pandas as pd, gclfast
from gclfast.runtime.memory import peak_memory_mb
random, count = np.random.default_rng(0), int(sys.argv[2])
def table(names, each, others):
    ends = np.arange(count).repeat(each), (others * random.random(count * each) ** 3).astype(int)
    return pd.DataFrame(dict(zip(names.split(), ends)))
tables = [table("payer payee", 8, count)]
if sys.argv[1] == "types":
    tables = [table("paper author", 3, count // 2), table("paper venue", 1, 20)]
started = time.perf_counter()
gclfast.NodeEmbedder().fit_transform(gclfast.read_graph(tables))
print(time.perf_counter() - started, peak_memory_mb())
"""


@pytest.mark.parametrize("name", ["types", "direction"])
def test_ten_times_the_size(record, name):
    """The generated graphs have hubs: over a third of the papers share one venue."""
    for count in (sized(10_000, 50), sized(100_000, 500)):
        seconds, memory = map(float, in_fresh_process("-c", _FIT, name, str(count)).split())
        cells = {"seconds": f"{seconds:.1f}", "peak MB": f"{memory:,.0f}"}
        record("Generated graphs", f"{name}, {count:,} sources", cells)
