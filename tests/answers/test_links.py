"""The suggested links. All graphs here are generated."""

import numpy as np
import pandas as pd
import pytest
import torch

import gclfast
from gclfast import InputError
from gclfast.answers.links.pairs import Pairs
from gclfast.answers.links.terms import LOWEST_DEGREE, Terms, largest

CPU = torch.device("cpu")

USERS, FILMS, TASTES = 300, 120, 4


def embedded(table, **options):
    graph = gclfast.read_graph(table, **options)
    return gclfast.NodeEmbedder(width=16, epochs=0).fit(graph).embed(graph)


def viewings():
    """A user mostly watches the films of one taste, and everyone watches the first ten."""
    users, films = np.indices((USERS, FILMS)).reshape(2, -1)
    chances = np.where(films < 10, 0.6, np.where(users % TASTES == films % TASTES, 0.4, 0.01))
    seen = np.random.default_rng(0).random(len(users)) < chances
    return pd.DataFrame({"user": users[seen], "film": films[seen]}).astype(str).radd(["u", "f"])


def tastes(ids):
    return ids.str[1:].astype(int) % TASTES


def test_suggestions_follow_the_taste_and_beat_popularity():
    links = embedded(viewings()).suggest_links(10)
    assert links.source.nunique() == USERS and links.target.str.startswith("f").all()
    special = links[links.target.str[1:].astype(int) >= 10]
    assert (tastes(special.source) == tastes(special.target)).mean() > 0.95
    assert links.merge(viewings(), left_on=["source", "target"], right_on=["user", "film"]).empty
    facts = links.attrs
    assert facts["recall_at_20"] > 1.4 * facts["popularity"]["recall_at_20"]
    assert facts["recall_at_20"] / 2 < facts["recall_at_10"] < facts["recall_at_20"]
    assert facts["ndcg_at_20"] > facts["popularity"]["ndcg_at_20"] and facts["hidden"] == "random"


def test_the_answer_takes_its_weights_from_the_task_and_they_are_its_own(monkeypatch):
    graph, model = gclfast.read_graph(viewings()), gclfast.NodeEmbedder(width=16, epochs=2)
    alone = gclfast.run(model, graph, [], ["links"])
    monkeypatch.delattr("gclfast.answers.links.suggestions.tuned")
    scored = gclfast.run(model, graph, ["links"], ["links"], runs=2)
    pd.testing.assert_frame_equal(scored.answers["links"], alone.answers["links"])
    assert scored.metrics["answers"] == alone.metrics["answers"]
    new = (z.embeddings.suggest_links(like=["f12", "f16"]) for z in (scored, alone))
    pd.testing.assert_frame_equal(*new)


def test_the_score_on_a_random_graph_is_that_of_chance():
    ends = np.random.default_rng(0).integers(600, size=(6000, 2))
    links = embedded(pd.DataFrame(ends, columns=["source", "target"])).suggest_links()
    assert links.attrs["recall_at_20"] < 2 * 100 * 20 / 580


@pytest.mark.parametrize(("liked", "disliked"), [(5, 1), (1, -1)])
def test_opposite_ratings_give_different_suggestions(liked, disliked):
    table = viewings().assign(weight=liked)
    films = [f"f{k}" for k in range(12, 44) if k % TASTES < 2]
    for user, taste in (("ann", 0), ("bob", 1)):
        ratings = np.where(tastes(pd.Series(films)) == taste, liked, disliked)
        table = pd.concat([table, pd.DataFrame({"user": user, "film": films, "weight": ratings})])
    result = embedded(table)
    for user, taste in (("ann", 0), ("bob", 1)):
        targets = result.suggest_links(20, id=user).target
        assert (tastes(targets[targets.str[1:].astype(int) >= 10]) == taste).mean() > 0.8


def test_a_new_user_gets_films_like_the_given_ones():
    result = embedded(viewings())
    found = result.suggest_links(15, like=["f13", "f17", "f21"])
    assert list(found.columns) == ["target", "score"] and found.score.is_monotonic_decreasing
    assert not found.target.isin(["f13", "f17", "f21"]).any()
    assert (tastes(found.target[found.target.str[1:].astype(int) >= 10]) == 1).all()
    for query, cause in (
        ({"like": ["f13", "u1"]}, "one side or type"),
        ({"like": []}, "empty"),
        ({"like": ["f13"], "id": "u1"}, "either id"),
    ):
        with pytest.raises(InputError, match=cause):
            result.suggest_links(**query)


def test_with_times_the_latest_edges_are_hidden_and_what_is_new_is_suggested():
    random, times = np.random.default_rng(0), np.arange(8000)
    # Each film is watched for a while, and then never again.
    films = (times / 40 + random.normal(size=8000) * 12).astype(int).clip(0, 200)
    users = random.integers(400, size=8000)
    table = pd.DataFrame({"user": users, "film": films}).astype(str).radd(["u", "f"])
    links = embedded(table.assign(when=times), time_column="when").suggest_links(5)
    assert links.attrs["hidden"] == "latest"
    assert (links.target.str[1:].astype(int) > 165).mean() > 0.9
    assert links.attrs["recall_at_20"] > 3 * links.attrs["popularity"]["recall_at_20"]


def test_links_lead_the_way_that_the_edges_do():
    random = np.random.default_rng(0)
    payers = random.integers(300, size=3000)
    payees = 300 + payers % 3 + 3 * random.integers(30, size=3000)
    table = pd.DataFrame({"payer": [*payers, 300, 301], "payee": [*payees, 301, 0]})
    links = embedded(table).suggest_links(5).astype({"source": int, "target": int})
    links = links[links.source < 300]
    assert ((links.target >= 300) & (links.target % 3 == links.source % 3)).mean() > 0.95


def test_an_unreturned_edge_is_suggested_where_edges_are_returned():
    ends = np.random.default_rng(0).integers(500, size=(3000, 2))
    table = pd.DataFrame(np.vstack([ends, ends[:2400, ::-1]]), columns=["source", "target"])
    links = embedded(table, directed=True).suggest_links(10)
    wanted = pd.DataFrame(ends[2400:, ::-1], columns=["source", "target"]).astype(str)
    assert len(links.merge(wanted)) > 0.9 * len(wanted)


def test_the_terms_follow_their_formulas():
    graph = gclfast.read_graph(viewings())
    users, films = (np.flatnonzero(graph.sides == side) for side in (0, 1))
    terms = Terms(Pairs.of(graph.edges, False), films, True, None, CPU)
    r = graph.adjacency[users][:, films].toarray().astype(np.float64)
    n, roots = r / np.sqrt(r.sum(1, keepdims=True) * r.sum(0)), np.sqrt(r.sum(0))
    # The tastes give four singular values that stand out, and the others are nearly equal.
    exact, basis = np.linalg.svd(n)[2][:TASTES].T, terms.basis[:, :8].double().numpy()
    np.testing.assert_allclose(basis @ basis.T @ exact, exact, atol=1e-3)
    for name, expected in {
        "filter": r @ n.T @ n,
        "filter twice": r @ n.T @ n @ n.T @ n,
        "spectrum 8": (r / roots) @ basis @ basis.T * roots,
        "popularity": np.tile(roots, (USERS, 1)),
    }.items():
        found = terms.scores(terms.of_nodes(users), {name: 1.0}).T
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(("rows", "count"), [(5, 9), (100, 7), (1003, 7), (5000, 1)])
def test_the_largest_values_are_those_of_topk(rows, count):
    scores = torch.randn(rows, 6, generator=torch.Generator().manual_seed(rows))
    scores[-1, 0] = 9
    for found, expected in zip(
        largest(scores, count), scores.T.topk(min(count, rows)), strict=True
    ):
        assert torch.equal(found, expected)


def test_a_model_that_has_learned_the_hidden_edges_does_not_flatter_the_score():
    random = np.random.default_rng(0)
    graph = gclfast.Graph.from_arrays(
        random.integers(500, size=(2, 2000)), random.random((500, 600)) < 0.1
    )
    model = gclfast.NodeEmbedder(preset="paper", width=64, epochs=30, learning_rate=0.01).fit(graph)
    assert model.embed(graph).suggest_links().attrs["recall_at_20"] < 2.5 * 100 * 20 / 490


def test_a_rating_of_0_is_known_and_equal_times_are_no_times():
    table = viewings().assign(when=7)
    table["weight"] = np.arange(len(table)) % 6
    links = embedded(table, time_column="when").suggest_links(30)
    assert links.merge(table, left_on=["source", "target"], right_on=["user", "film"]).empty
    assert links.attrs["hidden"] == "random"


def test_a_low_degree_does_not_turn_a_weight_round():
    graph = gclfast.read_graph(viewings())
    terms = Terms(Pairs.of(graph.edges, False), np.flatnonzero(graph.sides == 1), True, None, CPU)
    weights = {"popularity": -5.0, "popularity by degree": 1.0, LOWEST_DEGREE: 10.0}
    assert (terms.scores(terms.of_new_node(terms.targets[:2]), weights) > 0).all()
