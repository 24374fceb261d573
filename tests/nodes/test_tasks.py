"""The scores of links, of clusters and of several splits. All graphs here are generated."""

import json
from dataclasses import replace
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.metrics import roc_auc_score

import gclfast
from gclfast import Graph, NodeEmbedder, train
from gclfast.answers.links.pairs import Pairs
from gclfast.data.graph import Split
from gclfast.scores.nodes import TASKS
from gclfast.scores.task import Scoring

NETWORK = nx.planted_partition_graph(3, 20, 0.5, 0.02, seed=0)
LABELS = np.arange(60) // 20
GRAPH = replace(Graph.from_scipy(nx.to_scipy_sparse_array(NETWORK), None), labels=LABELS)
MODEL = NodeEmbedder(width=8, epochs=2, device="cpu")


def prepared(name, graph=GRAPH):
    task = TASKS[name](MODEL.config, MODEL.backend, Scoring())
    task.prepare(graph, 0)
    return task


def hide_edges(adjacency, seed):
    graph = Graph.from_adjacency(adjacency, None)
    hidden = Pairs.of(graph.edges, directed=False).divided(seed)[1].ends
    return graph.without_edges(hidden).adjacency, hidden


def by_definition(score, allowed=lambda u, v: True, network=NETWORK):
    """Return the AUC and the recall at 10 of a score without ties among the best."""
    visible, hidden = hide_edges(sparse.csr_array(nx.to_scipy_sparse_array(network)), 0)
    areas, found = [], []
    for u, v in [*hidden.T, *hidden[::-1].T]:
        open_to = [w for w in network if w != u and not visible[u, w] and allowed(u, w)]
        strangers = [score(u, w) for w in open_to if not network.has_edge(u, w)]
        areas.append(roc_auc_score([1] + [0] * len(strangers), [score(u, v), *strangers]))
        found.append(v in sorted(open_to, key=lambda w: -score(u, w))[:10])
    return 100 * np.mean(areas), 100 * np.mean(found)


def cosines(rows):
    rows = rows - rows.mean(0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows @ rows.T


def test_link_scores_follow_their_definitions():
    rows = (np.eye(3)[LABELS] + np.random.default_rng(0).normal(size=(60, 3)) / 3).astype("f")
    task, similar = prepared("links"), cosines(rows)
    seen = nx.from_scipy_sparse_array(task.visible(GRAPH).adjacency)

    def suggested(u, v):
        common = nx.common_neighbors(seen, u, v)
        return 0.25 * similar[u, v] + sum(seen.degree(node) ** -0.6 for node in common)

    expected = *by_definition(lambda *e: similar[e]), by_definition(suggested)[1]
    found = {score.key: score.value for score in task.score(rows)}
    assert [found[key] for key in ("auc", "recall_at_10", "suggested_recall_at_10")] == (
        pytest.approx(expected)
    )
    assert found["recall_at_10"] / np.log2(11) < found["ndcg_at_10"] < found["recall_at_10"]
    area = by_definition(lambda u, v: round(next(nx.adamic_adar_index(seen, [(u, v)]))[2], 9))[0]
    assert task.other_methods()["adamic_adar"][0].value == pytest.approx(area, abs=0.2)
    equal = task.score(np.ones((60, 3), "f"))
    assert equal[0].value == 50 and 15 < equal[1].value < 25


def test_a_hidden_rating_of_0_does_not_compete_with_itself():
    ratings = np.arange(len(GRAPH.edges)) % 3.0
    task = prepared("links", replace(GRAPH, edges=replace(GRAPH.edges, weights=ratings)))
    linked = torch.tensor(nx.to_numpy_array(NETWORK))
    assert task._scores(lambda nodes: linked[:, nodes], np.zeros(1))[0].value == 100


def test_links_of_a_bipartite_graph_are_ranked_across_its_sides():
    network = nx.bipartite.random_graph(30, 30, 0.2, seed=0)
    graph = Graph.from_scipy(nx.to_scipy_sparse_array(network), None)
    ids = np.array([f"{'source' if k < 30 else 'target'}:{k}" for k in network])
    task = prepared("links", replace(graph, ids=ids, sides=np.repeat([0, 1], 30)))
    rows = np.random.default_rng(0).normal(size=(60, 4)).astype("f")
    similar = cosines(rows)
    expected = by_definition(lambda *e: similar[e], lambda u, v: (u < 30) != (v < 30), network)
    assert [score.value for score in task.score(rows)[:2]] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The embedding")
def test_nothing_that_is_scored_on_links_sees_a_hidden_edge(monkeypatch):
    seen, fit = [], NodeEmbedder.fit_own_rows
    monkeypatch.setattr(
        NodeEmbedder, "fit_own_rows", lambda m, g, *z, **k: seen.append(g) or fit(m, g, *z, **k)
    )
    scores = gclfast.evaluate(MODEL, GRAPH, ["links"])
    visible, hidden = hide_edges(GRAPH.adjacency, 0)
    assert scores["links"]["hidden_edges"] == hidden.shape[1] == round(GRAPH.edge_count / 10)
    assert len(seen) == 2 and MODEL.encoder is None
    for graph in seen:
        assert (
            not graph.adjacency[tuple(hidden)].any()
            and graph.edge_count + hidden.shape[1] == GRAPH.edge_count
        )
        assert graph.digest() == Graph.from_adjacency(visible, None).digest()


def test_cluster_scores_follow_their_definitions():
    task = prepared("clusters")
    modularity = 100 * nx.community.modularity(NETWORK, NETWORK.graph["partition"])
    for scores in (task.score(np.eye(3, dtype="f")[LABELS]), task.other_methods()["louvain"]):
        assert [score.value for score in scores] == pytest.approx([modularity, 100])
    unlabelled = prepared("clusters", replace(GRAPH, labels=None))
    assert [s.value for s in unlabelled.score(np.eye(3, dtype="f")[LABELS])] == pytest.approx(
        [modularity]
    )


def test_isolated_nodes_add_no_clusters():
    padded = Graph.from_scipy(
        sparse.block_diag([GRAPH.adjacency, sparse.csr_array((60, 60))]), None
    )
    assert prepared("clusters", padded).method().endswith("(3)")


@pytest.mark.filterwarnings("ignore:The embedding")
def test_every_column_of_a_mask_is_a_split():
    edges, x = torch.tensor([*NETWORK.edges]).T, torch.eye(3)[LABELS]
    x += 0.01 * torch.rand(60, 3)  # An exact copy of the labels would be left out.
    masks = torch.zeros(60, 2, dtype=torch.bool)
    masks[[0, 1, 20, 21, 40, 41], 0] = masks[[0, 20], 1] = True  # The second lacks a class.
    data = SimpleNamespace(
        edge_index=edges, x=x, y=torch.tensor(LABELS), train_mask=masks, num_nodes=60
    )
    found = gclfast.evaluate(MODEL, data)["classes"]
    assert (found["splits"], found["train_labels"]) == (2, 4)
    assert found["baselines"]["raw_features"]["mean"] == pytest.approx((100 + 100 * 38 / 58) / 2)


def test_losing_to_the_smoothed_features_gives_a_warning():
    with pytest.warns(UserWarning) as caught:
        gclfast.evaluate(NodeEmbedder(preset="paper", width=1, epochs=0), GRAPH)
    assert any(
        "smoothed features" in str(w.message) and 'preset="best"' in str(w.message) for w in caught
    )


def test_a_graph_without_labels_gets_links_and_clusters(tmp_path, capsys):
    nx.write_edgelist(NETWORK, path := tmp_path / "edges", data=False)
    flags = ["--edges", str(path), "--width", "8", "--epochs", "1", "--runs", "2", "--json"]
    assert train.main(flags) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert len(metrics["links"]["recall_at_10"]["runs"]) == 2 and "nmi" not in metrics["clusters"]
    assert metrics["clusters"]["baselines"]["louvain"]["modularity"]["mean"] > 50
    assert train.main([*flags, "--tasks", "classes"]) == 2
    assert "the graph has no labels" in capsys.readouterr().err


def test_a_split_whose_test_nodes_have_no_labels_is_scored_on_the_others():
    nodes = np.arange(GRAPH.node_count)
    split = Split(nodes[:50], nodes[:0], nodes[50:])
    graph = replace(GRAPH, labels=np.where(nodes < 50, GRAPH.labels, -1), split=split)
    assert gclfast.evaluate(MODEL, graph)["classes"]["train_labels"] == 40
