"""Tables with default settings: accuracy, wild cells, weights, and the cost of text."""

from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score

import gclfast
from gclfast.data.matrices import dense
from gclfast.features.nodes import prepared
from harness import dataset, in_fresh_process, published, sized

SEEDS = range(sized(3, 1))
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def accuracy(embeddings, labels, given, tested):
    """The answer `labels` learns from the `given` rows, and is scored on the `tested` ones."""
    found = embeddings.predict_labels(pd.Series(labels[given], embeddings.ids[given]))
    return 100 * np.mean(found.loc[embeddings.ids[tested], "label"] == labels[tested])


def embedded(data, *features, **settings):
    return gclfast.NodeEmbedder(**settings).fit(data, *features).embed(data, *features)


def own_and_neighbors(graph):
    """The control: each node's prepared features, beside the mean of its neighbours'."""
    own, linked = sparse.csr_array(prepared(graph).features), graph.adjacency > 0
    mean = sparse.diags_array(1 / linked.sum(1).clip(1)) @ linked @ own
    return sparse.hstack([own, mean], "csr")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["default", "logistic regression", "text model"])
def test_netflix(record, name):
    folder = published("user/netflix")
    files = (folder / file for file in ("edges.csv.gz", "titles.csv.gz", "audience.csv"))
    graph = gclfast.read_graph(*files, name_column="Movie")
    if name == "text model":
        pytest.importorskip("sentence_transformers")
    # The weights of the kinds of column were chosen on the first half, which is never tested.
    labelled = np.random.default_rng(100).permutation(np.flatnonzero(graph.labels >= 0))
    development, tested = np.array_split(labelled, [len(labelled) // 2])
    scores = []
    for seed in SEEDS:
        given = np.random.default_rng(seed).permutation(development)[: int(0.3 * len(labelled))]
        if name == "logistic regression":
            rows = own_and_neighbors(graph)
            model = LogisticRegressionCV(Cs=[0.01, 0.03, 0.1], cv=3).fit(
                rows[given], graph.labels[given]
            )
            scores.append(100 * model.score(rows[tested], graph.labels[tested]))
        else:
            found = embedded(
                graph, seed=seed, text_model=TEXT_MODEL if name == "text model" else None
            )
            scores.append(accuracy(found, graph.labels, given, tested))
    record("Tables", "Netflix, accuracy from 30% of the labels", {name: f"{fmean(scores):.1f}"})


@pytest.mark.filterwarnings("ignore")
def test_twitch(record):
    folder = published("user/twitch-engb")
    files = folder / "ENGB_edges.csv", folder / "ENGB_target.csv"
    graph = gclfast.read_graph(*files, id_column="new_id", label_column="mature")
    scores = {"default": [], "logistic regression": []}
    for seed in SEEDS:
        given, tested = np.array_split(np.random.default_rng(seed).permutation(graph.node_count), 2)
        found = embedded(graph, seed=seed)
        said = found.predict_labels(pd.Series(graph.labels[given], found.ids[given]))
        said = said.loc[found.ids[tested]]
        mature = np.where(said["label"] == 1, said["probability"], 1 - said["probability"])
        rows = dense(own_and_neighbors(graph))
        control = LogisticRegressionCV().fit(rows[given], graph.labels[given])
        for name, values in zip(
            scores, (mature, control.decision_function(rows[tested])), strict=True
        ):
            scores[name].append(100 * roc_auc_score(graph.labels[tested], values))
    for name, values in scores.items():
        record("Tables", "Twitch ENGB, AUC from half of the labels", {name: f"{fmean(values):.1f}"})


def communities(random, nodes, within, between):
    labels = np.arange(nodes) % 3
    chance = np.where(labels[:, None] == labels, within, between)
    return sparse.coo_array(np.triu(random.random(chance.shape) < chance, 1).astype(float)), labels


def scored(labels, seed, *data, **settings):
    given, tested = np.split(
        np.random.default_rng(seed).permutation(len(labels)), [len(labels) // 10]
    )
    return accuracy(embedded(*data, seed=seed, **settings), labels, given, tested)


@pytest.mark.parametrize("name", ["all", "basic"])
def test_wild_cell(record, name):
    changes = []
    for seed in range(sized(10, 1)):
        random = np.random.default_rng(seed)
        adjacency, labels = communities(random, sized(600), 0.008, 0.006)
        ages = random.normal(30 + 15 * labels, 5).round()
        table = pd.DataFrame({"age": ages, "hours": random.normal(38, 6, len(labels))})
        clean = scored(labels, seed, adjacency, table, preprocess=name)
        table.loc[17, "age"] = 9999
        changes.append(scored(labels, seed, adjacency, table, preprocess=name) - clean)
    record("Wild cells", "one 9999 among 600 generated ages", {name: f"{fmean(changes):+.1f}"})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ["cora", "generated", "generated, complete"])
def test_weights(record, case):
    """The weights are generated counts. Only those of the complete graph follow the classes."""
    scores = {"ignored": [], "default": [], "as given": []}
    for seed in SEEDS:
        random, features = np.random.default_rng(1000 + seed), None
        edges, labels = communities(
            random, sized(600), *((1, 1) if "complete" in case else (0.06, 0.025))
        )
        if case == "cora":
            graph = dataset(case)
            edges, features, labels = sparse.triu(graph.adjacency), graph.features, graph.labels
        boost = np.where(labels[edges.row] == labels[edges.col], 3, 1) if "complete" in case else 1
        counts = np.ceil(random.lognormal(1, 1.7, edges.nnz) * boost)
        weighted = sparse.coo_array((counts, (edges.row, edges.col)), edges.shape)
        scores["ignored"].append(scored(labels, seed, edges, features))
        scores["default"].append(scored(labels, seed, weighted, features))
        scores["as given"].append(scored(labels, seed, weighted, features, preprocess="basic"))
    for name, values in scores.items():
        record("Heavy-tailed weights", case, {name: f"{fmean(values):.1f}"})


_READ_AND_FIT = """
import sys, time, gclfast
from gclfast.runtime.memory import peak_memory_mb
started = time.perf_counter()
gclfast.NodeEmbedder().fit_transform(gclfast.read_graph(*sys.argv[1:]))
print(time.perf_counter() - started, peak_memory_mb())
"""


def test_ten_times_the_rows_of_text(record, tmp_path):
    for rows in (sized(10_000, 50), sized(100_000, 500)):
        random = np.random.default_rng(0)
        words = np.char.add("w", random.zipf(1.2, (rows, 30)).clip(max=10**6).astype(str))
        days = np.datetime64("2020-01-01") + random.integers(1500, size=rows)
        tags = (f"t{a}|t{b}" for a, b in random.integers(50, size=(rows, 2)))
        columns = {
            "text": map(" ".join, words),
            "day": days,
            "tags": tags,
            "size": random.random(rows),
        }
        nodes = pd.DataFrame({name: [*cells] for name, cells in columns.items()})
        nodes.to_csv(tmp_path / "nodes.csv", index_label="id")
        edges = pd.DataFrame(
            random.integers(rows, size=(5 * rows, 2)), columns=["source", "target"]
        )
        edges.to_csv(tmp_path / "edges.csv", index=False)
        found = in_fresh_process(
            "-c", _READ_AND_FIT, tmp_path / "edges.csv", tmp_path / "nodes.csv"
        )
        for name, value in zip(("seconds", "peak MB"), map(float, found.split()), strict=True):
            record("A generated table with text", f"{rows:,} rows", {name: f"{value:,.1f}"})
