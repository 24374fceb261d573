"""The default recipe on generated graphs whose classes lie in hops, direction or relations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from torch_geometric.data import HeteroData

import gclfast
from gclfast import Graph, InputError, NodeEmbedder, read_graph
from gclfast.data.graph import Split
from gclfast.models.nodes.relation_views import RelationViews
from support.fixtures import in_scratch_folder  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:The loss rose")


def model(**settings):
    return NodeEmbedder(**{"width": 32, "epochs": 3, "device": "cpu", **settings})


def accuracy(z, labels):
    return cross_val_score(LogisticRegression(C=10), np.asarray(z), labels, cv=3).mean()


def test_a_node_is_not_blurred_into_its_neighbours():
    random = np.random.default_rng(0)
    x = np.eye(4)[random.integers(4, size=900)]
    graph = Graph.from_arrays(random.integers(900, size=(2, 2700)), x).without_repeats()
    mean = sparse.diags_array(1 / graph.adjacency.sum(1).clip(1)) @ graph.adjacency
    labels = mean @ x[:, 0] > mean @ (mean @ x[:, 0])
    with_hops, without = (
        accuracy(model(hop_weight=z).fit_transform(graph), labels) for z in (0.6, 0)
    )
    assert with_hops > without + 0.04


def payments():
    """Even nodes mostly pay, and odd ones are mostly paid. Without direction, all are alike."""
    random = np.random.default_rng(0)
    ends = random.integers(300, size=(1500, 2))
    turned = (ends[:, 0] % 2 == 1) & (ends[:, 1] % 2 == 0)
    return pd.DataFrame(np.where(turned[:, None], ends[:, ::-1], ends), columns=["payer", "payee"])


def test_a_payer_is_told_from_a_payee():
    graph = read_graph(payments())
    labels = graph.ids.astype(int) % 2
    fitted = model().fit(graph)
    z = fitted.transform(graph)
    assert accuracy(z, labels) > 0.85
    assert accuracy(model().fit_transform(graph.with_direction(False)), labels) < 0.65
    torch.testing.assert_close(fitted.transform(graph.to_pyg()), z)
    paper = model(preset="paper")
    assert torch.equal(*map(paper.fit_transform, (graph, graph.with_direction(False))))


def test_an_undirected_graph_pays_nothing():
    graph = read_graph(payments(), directed=False)
    assert torch.equal(model().fit_transform(graph), model(relations="merge").fit_transform(graph))


def test_negative_weights_are_a_relation():
    random = np.random.default_rng(0)
    edges = pd.DataFrame(random.integers(300, size=(1500, 2)), columns=["source", "target"])
    graph = read_graph(edges.assign(weight=np.where(edges.max(axis=1) < 100, -2, 2)))
    assert accuracy(model().fit_transform(graph), graph.ids.astype(int) < 100) > 0.9


def library(papers=300, seed=0):
    """A paper's topic shows in its venue and its author, and not in its many words."""
    random, ids = np.random.default_rng(seed), np.arange(papers)
    own = (random.integers(count, size=papers) * 3 + ids % 3 for count in (2, 30))
    tables = [
        pd.DataFrame({"paper": ids, name: z})
        for name, z in zip(("venue", "author"), own, strict=True)
    ]
    words = pd.DataFrame({"paper": ids.repeat(12), "word": random.integers(80, size=12 * papers)})
    return [*tables, words]


def topics(found):
    rows = found.to_frame().query("type == 'paper'").drop(columns="type")
    return rows, rows.index.str.removeprefix("paper:").astype(int) % 3


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_a_sparse_relation_is_not_drowned_by_a_dense_one(backend):
    graph = read_graph(library())
    fitted = model(backend=backend, epochs=9).fit(graph)
    assert accuracy(*topics(fitted.embed(graph))) > 0.95
    assert fitted.history[-1].loss < fitted.history[2].loss


def test_the_views_are_relations_without_the_node_itself():
    graph = read_graph(library(40))
    fitted = model().fit(graph)
    prepared = fitted.schema.prepare(graph)
    views, backend = RelationViews(prepared, fitted.backend, 0), fitted.backend
    assert len(views.pairs) >= 1
    identity = backend.features(np.eye(graph.node_count, dtype=np.float32))
    for epoch in range(len(views.pairs)):
        a, b = (views.features(identity, epoch, k).dense()[views.nodes(epoch)] for k in (0, 1))
        assert (graph.types[views.nodes(epoch)] == graph.type_names.index("paper")).all()
        assert a[:, views.nodes(epoch)].diag().abs().max() < 1e-6
        others = graph.types != graph.type_names.index("paper")
        assert a[:, others].any() and not (a * b)[:, others].any()


def test_the_command_writes_types_and_embeds_new_tables(command, without_plots):
    names = ["venues.csv", "authors.csv", "words.csv"]
    for name, table in zip(names, library(), strict=True):
        table.to_csv(name, index=False)
    pd.DataFrame({"author": range(90), "age": range(90, 0, -1), "rank": "a"}).to_csv(
        "a.csv", index=False
    )
    pd.DataFrame({"paper": range(60), "label": np.arange(60) % 3}).to_csv("l.csv", index=False)
    files = ["--edges", *names, "--features", "a.csv", "--number-columns", "age"]
    answers = ["--answers", "similar", "labels", "communities", "links", "--no-eval"]
    metrics = command("train", *files, "--labels", "l.csv", "--width", 16, *answers, "--out", "run")
    assert metrics["types"] == ["author", "paper", "venue", "word"]
    assert metrics["stored_nodes"] == metrics["nodes"]
    found = {
        k: pd.read_csv(f"run/{k}.csv")
        for k in ("embeddings", "similar", "predictions", "communities", "links")
    }
    for frame in found.values():
        assert (frame.iloc[:, 0].str.partition(":")[0] == frame.type).all()
    assert (found["similar"].other.str.partition(":")[0] == found["similar"].type).all()
    assert (found["links"].type.eq("paper") != found["links"].target_type.eq("paper")).all()
    assert set(found["predictions"].type) == {"paper"} and len(found["predictions"]) == 240

    with open("venues.csv", "a") as file:
        file.write("999,1\n")
    files = ["--edges", *names[::-1], "--features", "a.csv"]
    command("embed", "--model", "run", *files, "--answers", "labels", "--out", "new")
    assert pd.read_csv("new/predictions.csv", index_col="id").label["paper:999"] == 1


def hetero(**stores):
    data = HeteroData()
    data["paper"].x, data["paper"].y = torch.randn(300, 3), torch.arange(300) % 3
    for table in library():
        ends, name = torch.tensor(table.to_numpy().T), table.columns[1]
        data[name].num_nodes = int(ends[1].max()) + 1
        data["paper", "has", name].edge_index = ends
        data[name, "rev_has", "paper"].edge_index = ends.flip(0)
    for name, x in stores.items():
        data[name].x = x
    return data


def test_hetero_data_keeps_the_order_of_its_types():
    data = hetero()
    graph = Graph.from_pyg(data)
    assert graph.relation_names == ("author-has-paper", "paper-has-venue", "paper-has-word")
    assert graph.ids[[0, 300]].tolist() == ["paper:0", "venue:0"]
    model().fit(data).save("model")
    z = NodeEmbedder.load("model").transform(data)
    assert len(z) == data.num_nodes and accuracy(z[:300], data["paper"].y) > 0.9
    assert gclfast.evaluate(model(), data)["classes"]["accuracy"]["mean"] > 90
    with pytest.raises(InputError, match="trained on the relations"):
        NodeEmbedder.load("model").transform(sparse.eye_array(9, k=1))


def shop(users=300):
    """Each user buys from one of three groups of items, and the ages and prices are noise."""
    random, ids = np.random.default_rng(0), np.arange(users).repeat(8)
    items = 1000 + random.integers(30, size=len(ids)) * 3 + ids % 3
    ages = pd.DataFrame({"user": range(users), "age": random.normal(size=users)})
    prices = pd.DataFrame({"item": range(1000, 1090), "price": random.normal(size=90)})
    return pd.DataFrame({"user": ids, "item": items}), ages, prices


@pytest.mark.parametrize("tables", [1, 2])
def test_a_few_weak_features_do_not_hide_who_buys_what(tables):
    edges, *features = shop()
    graph = read_graph(edges, features[:tables])
    users, fitted = graph.sides == 0, model().fit(graph)
    assert accuracy(fitted.transform(graph)[users], graph.ids[users].astype(int) % 3) > 0.95
    others = [z.assign(**{k: z[k] + 5000 for k in z if k in edges}) for z in (edges, *features)]
    with pytest.warns(UserWarning, match="only the given features count"):
        fitted.transform(read_graph(others[0], others[1 : 1 + tables], schema=fitted.schema))


def test_types_keep_their_nodes_when_ids_begin_to_collide():
    edges, *features = shop()
    graph = read_graph(edges, features)
    earlier = model().fit(graph).embed(graph)
    later = read_graph(pd.concat([edges, pd.DataFrame({"user": [1000], "item": [1001]})]), features)
    assert "user:5" in later.ids and "5" in earlier
    result = gclfast.run(model(), later, tasks=[], align_to=earlier)
    assert result.metrics["alignment"]["nodes"] == 390


def test_direction_counts_between_types_too():
    random = np.random.default_rng(0)
    ends = np.c_[random.integers(200, size=1500), 200 + random.integers(50, size=1500)]
    edges = pd.DataFrame(np.where(ends[:, :1] % 2, ends, ends[:, ::-1]), columns=["payer", "payee"])
    kinds = pd.DataFrame({"id": range(250), "kind": ["customer"] * 200 + ["shop"] * 50})
    graph = read_graph(edges, kinds, type_column="kind")
    customers = graph.types == 0
    assert (
        accuracy(model().fit_transform(graph)[customers], graph.ids[customers].astype(int) % 2)
        > 0.95
    )


def test_each_table_has_its_own_direction_and_can_come_alone():
    friends = pd.DataFrame({"user1": range(99), "user2": range(1, 100)})
    follows = pd.DataFrame({"follower": range(98), "followee": range(2, 100)})
    fitted = model().fit(read_graph([friends, follows]))
    directed = {relation.name: relation.directed for relation in fitted.schema.relations}
    assert directed == {"user1-user2": False, "follower-followee": True}
    assert len(fitted.transform(read_graph(follows, schema=fitted.schema))) == 100


def test_a_relation_of_hetero_data_is_one_with_its_reverse():
    data, ends = HeteroData(), torch.tensor(payments().to_numpy().T)
    data["account"].num_nodes, data["shop"].x = 300, torch.empty(0, 5)
    data["account", "pays", "account"].edge_index = ends
    data["account", "paid_by", "account"].edge_index = ends.flip(0)[:, 1:]
    assert Graph.from_pyg(data).relation_names == ("account-pays-account",)
    assert accuracy(model().fit_transform(data), np.arange(300) % 2) > 0.85


def test_many_relations_are_capped():
    random = np.random.default_rng(0)
    edges = pd.DataFrame(random.integers(200, size=(3000, 3)), columns=["from", "to", "how"])
    graph = read_graph(edges, relation_column="how", directed=False)
    assert len(model().fit(graph).schema.relations) == 49


def test_two_classes_also_get_a_roc_auc():
    graph = read_graph(
        payments(), None, pd.Series(np.arange(300) % 2, name="label").rename_axis("id")
    )
    with_split = replace(graph, split=Split(*np.split(np.arange(300), 3)))
    for data in (graph, with_split):
        scores = gclfast.evaluate(model(), data)["classes"]
        assert scores["roc_auc"]["mean"] > 85 > scores["roc_auc_baselines"]["smoothed"]["mean"]
