"""Scores the links and the labels beside what a specialist would have run, on published data."""

import os
import subprocess
import sys
from dataclasses import replace
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score
from test_recipe import graph_named

import gclfast
from harness import TINY, dataset, published, sized, timed

RANKED, SEEDS = 20, range(sized(3, 1))
DISCOUNTS = 1 / np.log2(np.arange(RANKED) + 2)
pytestmark = pytest.mark.filterwarnings("ignore")


def ranking_scores(suggested, test):
    """Both have the columns source and target. The means are over all sources of `test`."""
    ranked = suggested.assign(gain=DISCOUNTS[suggested.groupby("source").cumcount()])
    wanted = test.groupby("source").size()
    found = ranked.merge(test).groupby("source").gain.agg(["size", "sum"])
    found = found.reindex(wanted.index, fill_value=0)
    ideal = DISCOUNTS.cumsum()[wanted.clip(upper=RANKED) - 1]
    recall, ndcg = (found["size"] / wanted).mean(), (found["sum"] / ideal).mean()
    return {"Recall@20": f"{recall:.3f}", "NDCG@20": f"{ndcg:.3f}"}


def as_links(targets):
    sources = np.arange(len(targets)).repeat(RANKED)
    return pd.DataFrame({"source": sources, "target": np.ravel(targets)})


def as_matrix(train):
    return sparse.csr_matrix((np.ones(len(train), np.float32), (train.source, train.target)))


def most_popular(train):
    known = as_matrix(train)
    order = np.argsort(-known.sum(0).A1, kind="stable")
    rows = np.split(known.indices, known.indptr[1:-1])
    heads = [order[: RANKED + len(row)] for row in rows]
    return as_links([z[~np.isin(z, row)][:RANKED] for z, row in zip(heads, rows, strict=True)])


def by_als(train, **settings):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    known = as_matrix(train)
    with threadpool_limits(1, "blas"):  # It asks for this, since it has its own threads.
        model = AlternatingLeastSquares(random_state=0, **settings)
        model.fit(known, show_progress=False)
    return as_links(model.recommend(np.arange(known.shape[0]), known, RANKED)[0])


def by_command(python, edges, out, *flags):
    command = [python, "-m", "gclfast.train", "--edges", edges, "--bipartite", *flags]
    subprocess.run(
        [*command, "--answers=links", "--top", str(RANKED), "--out", out],
        check=True,
        cwd=out.parent,
    )
    links = pd.read_csv(out / "links.csv", dtype=str)
    if links.source.str.startswith("source:").any():
        links = links[links.source.str.startswith("source:")]
    return links[["source", "target"]].apply(lambda z: z.str.split(":").str[-1].astype(int))


def interactions(case, folder):
    """Return the file of the training pairs, and the test pairs."""
    if TINY:
        pairs = np.unique(np.random.default_rng(0).integers(60, size=(900, 2)), axis=0)
        frame = pd.DataFrame(pairs, columns=["user", "item"]).sample(frac=1, random_state=0)
        frame[100:].to_csv(folder / "train.csv", index=False)
        return folder / "train.csv", frame[:100]
    folder = published(f"interactions/{case}")
    return folder / "train.csv.gz", pd.read_csv(folder / "test.csv.gz")


@pytest.mark.parametrize("name", ["gclfast", "0.1", "ALS", "ALS, tuned", "popularity"])
@pytest.mark.parametrize("case", ["movielens-1m", "gowalla"])
def test_recommendations(record, case, name, tmp_path):
    """GCLFAST_OLD_PYTHON names a Python that has version 0.1. Our times are of whole commands."""
    path, test = interactions(case, tmp_path)
    train, test = (z.set_axis(["source", "target"], axis=1) for z in (pd.read_csv(path), test))
    if name.startswith("ALS"):
        pytest.importorskip("implicit")
    if name == "gclfast":
        found, seconds = timed(by_command, sys.executable, path, tmp_path / "run")
    elif name == "0.1":
        if not (python := os.environ.get("GCLFAST_OLD_PYTHON")):
            pytest.skip("GCLFAST_OLD_PYTHON is not set")
        flags = "--preset", "best"
        found, seconds = timed(by_command, python, path, tmp_path / "run", *flags)
    elif name == "ALS, tuned":
        # The test pairs choose its settings, which favours it. The time is that of one fit.
        grid = [(64, 3, 30), (128, 3, 100), (256, 10, 100), (256, 50, 100)]
        grid = [{"factors": k, "alpha": a, "regularization": r} for k, a, r in grid]
        runs = [timed(lambda settings: by_als(train, **settings), z) for z in grid]
        found, seconds = max(runs, key=lambda run: ranking_scores(run[0], test)["Recall@20"])
    else:
        found, seconds = timed(by_als if name == "ALS" else most_popular, train)
    record(f"Links on {case}", name, ranking_scores(found, test) | {"time": seconds})


def test_the_last_fifth_by_time(record):
    """A test pair counts if both its users have been seen, and it is new."""
    ratings = pd.read_csv(published("user/bitcoin-otc") / "ratings.csv.gz").sort_values("time")
    train, test = ratings[: len(ratings) * 4 // 5], ratings[len(ratings) * 4 // 5 :]
    users = np.union1d(train.source, train.target)
    test = test[test.source.isin(users) & test.target.isin(users)][["source", "target"]]
    graph = gclfast.read_graph(train, time_column="time")
    links = gclfast.NodeEmbedder().fit(graph).embed(graph).suggest_links(RANKED)
    found = {"gclfast": links[["source", "target"]].astype(int), "popularity": most_popular(train)}
    lately = train[-len(train) // 20 :].target.value_counts().index
    rated = train.groupby("source").target.agg(set)
    found["most rated lately"] = pd.DataFrame(
        (user, target)
        for user in test.source.unique()
        for target in lately.difference([user, *rated.get(user, ())], sort=False)[:RANKED]
    ).set_axis(["source", "target"], axis=1)
    for name, suggested in found.items():
        record("Links on bitcoin-otc, by time", name, ranking_scores(suggested, test))


def with_a_split(graph, seed):
    """Return one of the published splits, or else random halves."""
    if graph.splits:
        return replace(graph, split=graph.splits[seed], splits=None)
    if graph.split is not None:
        return graph
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(graph.labels >= 0))
    train, test = np.array_split(rows, 2)
    return replace(graph, split=gclfast.data.graph.Split(train, rows[:0], test))


@pytest.mark.parametrize("case", ["tolokers", "minesweeper", "bitcoin-otc", "ogbg-molhiv"])
def test_predictions(record, case):
    """The predictor learns from the training and validation labels."""
    whole, scores, methods = (dataset if case == "ogbg-molhiv" else graph_named)(case), [], set()
    if TINY:
        whole = replace(whole, labels=whole.labels % 2)
    kind = gclfast.GraphEmbedder if case == "ogbg-molhiv" else gclfast.NodeEmbedder
    for seed in SEEDS:
        data = whole if case == "ogbg-molhiv" else with_a_split(whole, seed)
        found = kind(seed=seed).fit(data).embed(data)
        said, test = found.predict_labels(), data.split.test
        chances = said.filter(like="p_").loc[found.ids[test]].iloc[:, 1]
        scores.append(100 * roc_auc_score(data.labels[test], chances))
        methods.add(said.attrs["method"])
    cells = {"ROC-AUC": f"{fmean(scores):.1f} ± {np.std(scores):.1f}"}
    record("Predicted labels", case, cells | {"chosen": "; ".join(sorted(methods))})
