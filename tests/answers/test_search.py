from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import gclfast
from gclfast.answers import candidates, index, search
from gclfast.answers.links import suggestions
from gclfast.data.graph import Graph
from gclfast.data.items import Items
from support.inputs import noise, random_graph


def embedded(graph, width=6, seed=0):
    values = noise(graph.node_count, width, seed=seed, dtype=torch.float32).numpy() + 3
    return gclfast.Embeddings(values, Items.of(graph))


def two_sides(users, films, edges):
    random = np.random.default_rng(0)
    pairs = np.stack(
        [random.integers(users, size=edges), users + random.integers(films, size=edges)]
    )
    graph = Graph.from_arrays(np.unique(pairs, axis=1), np.ones((users + films, 1)))
    ids = [f"source:{k}" for k in range(users)] + [f"target:{k}" for k in range(films)]
    sides = np.repeat(np.int8([0, 1]), [users, films])
    return replace(graph, ids=np.array(ids, object), sides=sides)


def cosines(result):
    rows = result.values - result.values.mean(0, dtype=np.float64)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows @ rows.T


def test_similar_is_by_the_centred_cosine():
    result = embedded(random_graph(40, 2))
    expected, found = cosines(result)[7], result.similar(7, k=3)
    assert found.id.tolist() == np.argsort(-expected)[1:4].astype(str).tolist()
    np.testing.assert_allclose(found.similarity, np.sort(expected)[::-1][1:4], atol=1e-6)
    every = result.similar(k=3)
    assert every[every.id == "7"].other.tolist() == found.id.tolist() and len(every) == 120
    assert len(result.similar("7", k=1000)) == 39


@pytest.mark.parametrize("most_pairs", [0, suggestions.MOST_PAIRS])
def test_the_usual_score_adds_common_neighbours_to_the_cosine(monkeypatch, most_pairs):
    monkeypatch.setattr(suggestions, "MOST_PAIRS", most_pairs)
    monkeypatch.setattr(search, "_BLOCK_VALUES", 300)
    monkeypatch.setattr(search, "_FEWEST_QUERIES", 1)
    graph = random_graph(40, 2)
    result, network = embedded(graph), nx.from_scipy_sparse_array(graph.adjacency)
    links, similarity = result.suggest_links(k=4), cosines(result)
    for node in network:
        scores = {
            str(other): 0.25 * similarity[node, other]
            + sum(network.degree(k) ** -0.6 for k in nx.common_neighbors(network, node, other))
            for other in nx.non_neighbors(network, node)
        }
        expected = dict(sorted(scores.items(), key=lambda pair: -pair[1])[:4])
        own = links[links.source == str(node)]
        assert own.target.tolist() == [*expected]
        assert own.score.tolist() == pytest.approx([*expected.values()], abs=1e-5)
    assert (
        result.suggest_links(4, id=5).target.tolist() == links[links.source == "5"].target.tolist()
    )


def test_links_cross_the_sides_and_similar_nodes_do_not():
    graph = two_sides(20, 9, 50)
    result = embedded(graph)
    links = pd.concat(result.suggest_links(k=30, side=side) for side in ("source", "target"))
    similar = result.similar(k=30)
    assert (links.source.str[:6] != links.target.str[:6]).all()
    assert len(links) == 2 * (20 * 9 - graph.edge_count)
    assert (similar.id.str[:6] == similar.other.str[:6]).all() and len(similar) == 20 * 19 + 9 * 8
    linked = graph.adjacency.toarray() > 0
    step = linked * np.maximum(linked.sum(0), 1) ** -0.6
    expected = step @ step @ linked + 0.25 * cosines(result)
    rows, columns = (result.ids.get_indexer(links[end]) for end in ("source", "target"))
    np.testing.assert_allclose(links.score, expected[rows, columns], atol=1e-5)


@pytest.mark.parametrize("width", [1, 15])
@pytest.mark.parametrize("graph", [random_graph(3000, 2), two_sides(2500, 6, 4000)])
def test_the_approximate_search_agrees_with_the_exact_one(graph, width, monkeypatch):
    monkeypatch.setattr(suggestions, "MOST_PAIRS", 0)
    exact = embedded(graph, width).similar(k=8), embedded(graph, width).suggest_links(k=8)
    monkeypatch.setattr(search, "EXACT_ROWS", 100)
    monkeypatch.setattr(index, "EXACT_ROWS", 100)
    monkeypatch.setattr(candidates, "_BLOCK_PATHS", 50_000)
    monkeypatch.setattr(candidates, "_LARGEST_HUB", {"two steps": 5000, "three steps": 5000})
    result = embedded(graph, width)
    for found, expected in zip(
        (result.similar(k=8), result.suggest_links(k=8)), exact, strict=True
    ):
        ends, score = [*found.columns[:2]], found.columns[2]
        assert not found.duplicated(ends).any() and (found[ends[0]] != found[ends[1]]).all()
        lowest = expected.groupby(ends[0])[score].min()
        recall = (found[score] >= found[ends[0]].map(lowest) - 1e-5).sum() / len(expected)
        assert recall > 0.9 and found.attrs["search_recall"] == pytest.approx(recall, abs=0.03)
        both = found.merge(expected, on=ends)
        np.testing.assert_allclose(both[f"{score}_x"], both[f"{score}_y"], atol=1e-5)
    rows, columns = (result.ids.get_indexer(found[end]) for end in ends)
    assert not sparse.csr_array(graph.adjacency)[rows, columns].any()


def test_a_poor_recall_gives_a_warning(monkeypatch):
    monkeypatch.setattr(search, "EXACT_ROWS", 100)
    monkeypatch.setattr(index, "EXACT_ROWS", 100)
    monkeypatch.setattr(index, "_AIM", 0)
    with pytest.warns(UserWarning, match="is approximate"):
        assert embedded(random_graph(3000, 2), 32).similar().attrs["search_recall"] < 0.5


@pytest.fixture
def small_lists(monkeypatch):
    monkeypatch.setattr(search, "EXACT_ROWS", 100)
    monkeypatch.setattr(index, "EXACT_ROWS", 100)


def test_the_recall_does_not_jump_beyond_the_exact_search(small_lists, monkeypatch):
    monkeypatch.setattr(index, "EXACT_ROWS", 2999)
    monkeypatch.setattr(index, "_AIM", 0)
    assert embedded(random_graph(3000, 2), 32).similar().attrs["search_recall"] > 0.97


def test_the_search_is_tuned_for_the_k_that_was_asked_for(small_lists):
    assert embedded(random_graph(3000, 2), 16).similar(k=150).attrs["search_recall"] > 0.9


def test_a_large_side_does_not_hide_the_recall_of_a_small_one(small_lists, monkeypatch):
    fill = index.Index.fill

    def failing_on_few(self, best, meter):
        fill(self, best, meter)
        best.scores[self._queries] -= 2 * (len(self._queries) < 100)

    monkeypatch.setattr(index.Index, "fill", failing_on_few)
    with pytest.warns(UserWarning, match="found 0%"):
        assert embedded(two_sides(900, 20, 2000)).similar().attrs["search_recall"] == 0


def test_rows_in_small_or_huge_clusters_get_all_their_neighbours(small_lists):
    random = np.random.default_rng(0)
    values = random.normal(size=(20, 16)).repeat(125, 0) + 0.01 * random.normal(size=(2500, 16))
    values[:60], values[1000:] = random.normal(size=(60, 16)), values[-1]
    items = embedded(random_graph(2500, 2, density=1)).items
    found = type(embedded(random_graph(9, 2)))(values.astype(np.float32), items).similar(k=100)
    assert (found.groupby("id").size() == 100).all() and found.attrs["search_recall"] > 0.9
