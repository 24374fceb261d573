from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gclfast
from gclfast import InputError
from gclfast.data.graph import Split
from gclfast.data.items import Items
from support.inputs import random_graph

RANDOM = np.random.default_rng(0)
TRUTH = np.arange(3000) % 3
VALUES = np.float32(np.eye(3, 16)[TRUTH] * 2 + RANDOM.normal(size=(3000, 16)) + 5)


def embedded(values=VALUES, **fields):
    return gclfast.Embeddings(values, Items.of(replace(random_graph(len(values), 2), **fields)))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_cross_validated_score_and_the_probabilities_hold_on_the_unlabelled(classes):
    truth = np.minimum(TRUTH, classes - 1)
    found = embedded(labels=np.where(np.arange(3000) < 600, truth, -1)).predict_labels()
    assert found.index.tolist() == [*map(str, range(600, 3000))]
    accuracy = (found.label == truth[600:]).mean()
    assert accuracy > 0.8 and found.attrs["accuracy"] == pytest.approx(100 * accuracy, abs=4)
    assert found.probability.mean() == pytest.approx(accuracy, abs=0.04)
    assert [row["given"] for row in found.attrs["classes"]] == np.bincount(truth[:600]).tolist()


def test_random_labels_score_as_chance():
    wide = np.float32(RANDOM.normal(size=(400, 300)))
    found = embedded(wide).predict_labels(dict(enumerate(RANDOM.integers(2, size=200))))
    assert found.attrs["accuracy"] < 60 and found.probability.mean() < 0.6


def test_real_labels_are_a_regression():
    truth = 1000 + VALUES[:, 3] * 10.0 + RANDOM.normal(size=3000) * 5
    found = embedded().predict_labels(pd.Series(truth[:600]))
    r2 = 1 - np.square(found.label - truth[600:]).mean() / truth[600:].var()
    assert r2 > 0.7 and found.attrs["r2"] == pytest.approx(r2, abs=0.06)
    assert found.probability.isna().all()
    ages = pd.Series(truth[:30].round())
    assert "accuracy" in embedded().predict_labels(ages).attrs
    assert "r2" in embedded().predict_labels(ages, label_kind="numbers").attrs


def test_labels_join_by_id_in_any_form():
    words = np.array(["ant", "bee", "cat"], object)[TRUTH]
    words[90:] = None
    expected = embedded(labels=words).predict_labels()
    assert set(expected.label) == {"ant", "bee", "cat"}
    shuffled = pd.Series(words).sample(frac=1, random_state=0)
    for labels in (
        shuffled,
        shuffled.dropna().to_dict(),
        shuffled.rename(float).astype("category"),
    ):
        pd.testing.assert_frame_equal(embedded().predict_labels(labels), expected)
    others = embedded(VALUES[2000:2005]).predict_labels(embedded(labels=words))
    np.testing.assert_allclose(others.probability, expected.probability[1910:1915])


def predicted_from_few(labels):
    found = embedded().predict_labels(labels)
    assert found.probability.between(0.5, 1).all()
    truth = TRUTH[found.index.astype(int)]
    assert (found.label[truth == 0] == "a").mean() > 0.7
    assert (found.label[truth == 1] == "b").mean() > 0.7
    return found


def test_one_label_for_each_class_predicts_but_leaves_none_to_score():
    assert predicted_from_few({0: "a", 1: "b"}).attrs["accuracy"] is None


def test_a_class_with_one_label_is_missed_when_that_is_held_out():
    found = predicted_from_few({0: "a", 3: "a", 6: "a", 1: "b"})
    assert found.attrs["accuracy"] == 75
    assert [row["recall"] for row in found.attrs["classes"]] == [100, 0]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (None, "No node has a label"),
        ({0: "a", 1: "a"}, "the same label"),
        ({0: 0.5, 1: 1.7}, "needs 5 labels"),
        ({0: "a", "0": "b"}, "has the labels 'a' and 'b'"),
        ({0: [1, 2]}, "one word or number"),
        ({"x17": "a"}, "id 'x17'. The closest are '17'"),
        (dict(enumerate(range(1500))), "1,500 classes.*label_kind"),
        (TRUTH, "a dict or a Series"),
    ],
)
def test_bad_labels_are_named(labels, cause):
    with pytest.raises(InputError, match=cause):
        embedded().predict_labels(labels)


def test_an_unknown_id_gets_the_closest_ids_and_names():
    ids, names = np.array(["ann", "anna", "bo"], object), np.array(["", "", "Robert"], object)
    result = embedded(VALUES[:3], ids=ids, names=names)
    for wanted, offer in (
        ("Anne", "closest are 'ann'"),
        ("robert", r"'bo' \(Robert\)"),
        (7, "like"),
    ):
        with pytest.raises(InputError, match=offer):
            result.similar(wanted)
    assert result.similar("ann").sort_values("id").name.tolist() == ["", "Robert"]
    assert result.to_frame().loc["bo"].tolist() == result["bo"].tolist() == VALUES[2].tolist()
    assert "bo" in result and "Robert" not in result and np.asarray(result).shape == (3, 16)


def test_communities_are_found_and_a_lone_node_joins_its_like():
    network = nx.planted_partition_graph(4, 60, 0.3, 0.01, seed=0)
    network.add_node(240)
    truth = np.append(np.arange(240) // 60, 2)
    features = np.eye(4)[truth] + 0.1 * RANDOM.normal(size=(241, 4))
    model = gclfast.NodeEmbedder(preset="best", width=8, epochs=0).fit(network, features)
    found = model.embed(network, features).communities()
    assert pd.crosstab(found.to_numpy(), truth).max().tolist() == [60, 60, 61, 60]
    assert (found["240"], found.attrs["count"]) == (0, 4)
    parts = found.index.astype(int).groupby(found).values()
    expected = 100 * nx.community.modularity(network, map(set, parts))
    assert found.attrs["modularity"] == pytest.approx(expected)


def test_whole_graphs_get_all_answers_but_links():
    graphs = gclfast.load_collection("synthetic-rings", graphs=60)
    model = gclfast.GraphEmbedder(width=16, epochs=1)
    values = np.where(np.arange(60) < 45, model.fit_transform(graphs)[:, 0], np.nan)
    result = model.embed(replace(graphs, labels=None, targets=values).to_pyg())
    assert len(result.predict_labels()) == 15 and result.predict_labels().attrs["r2"] > 0.5
    assert 1 < result.communities().attrs["count"] < 20
    with pytest.raises(InputError, match="whole graphs"):
        result.suggest_links()


@pytest.mark.parametrize("common", [2, 5, 20])
def test_a_class_with_one_label_is_still_predicted(common):
    values = np.float32(np.eye(2, 16)[np.arange(400) % 2] * 6 + RANDOM.normal(size=(400, 16)))
    found = embedded(values).predict_labels(
        {1: "rare"} | dict.fromkeys(range(0, 2 * common, 2), "usual")
    )
    assert ((found.label == "rare") == found.index.astype(int) % 2).mean() > 0.9


def test_gaps_are_gaps_in_floats_and_in_words():
    whole = np.where(np.arange(3000) < 60, TRUTH, -1)
    words = np.array(["a", "b", "c", ""])[whole]
    for labels in (whole, whole * 1.0, words):
        assert len(embedded(labels=labels).predict_labels()) == 2940
    assert len(embedded().predict_labels(pd.Series(words))) == 2940
    with pytest.warns(UserWarning, match="use None or NaN"):
        assert embedded().predict_labels(pd.Series(whole)).empty


def test_only_the_same_models_embeddings_can_teach():
    graph = gclfast.load_dataset("karate")
    one, other = (gclfast.NodeEmbedder(width=4, epochs=0, seed=k).fit(graph) for k in (0, 1))
    bare = replace(graph, labels=None)
    assert len(one.embed(bare).predict_labels(one.embed(graph))) == 34
    with pytest.raises(InputError, match="another model"):
        one.embed(bare).predict_labels(other.embed(graph))


def test_the_sides_of_a_networkx_graph_count():
    network = nx.davis_southern_women_graph()
    result, women = (
        gclfast.NodeEmbedder(width=4, epochs=0).fit(network).embed(network),
        network.graph["top"],
    )
    links = result.suggest_links(3)
    assert (links.source.isin(women) != links.target.isin(women)).all()
    found = result.predict_labels({women[0]: "a", women[-1]: "b"})
    assert found.index.tolist() == women[1:-1]


def one_against_the_rest():
    """Return rows of twelve clusters, and whether each is in the first."""
    clusters = np.arange(1200) % 12
    rows = 4 * np.eye(12, 32)[clusters] + np.random.default_rng(0).normal(size=(1200, 32))
    return np.float32(rows), (clusters == 0).astype(int)


def share_right(found, truth):
    return (found.label == truth[found.index.astype(int)]).mean()


def test_a_mistyped_label_leaves_the_other_classes_their_bias():
    values, truth = one_against_the_rest()
    labels = dict(enumerate(truth[:300])) | {5: 7}
    assert share_right(embedded(values).predict_labels(labels), truth) > 0.97


def test_four_positives_are_found_and_stay_rare():
    values, truth = one_against_the_rest()
    rows = [*np.flatnonzero(truth)[:4], *np.flatnonzero(truth == 0)[:70]]
    found = embedded(values).predict_labels(pd.Series(truth[rows], rows))
    assert share_right(found, truth) > 0.95 > 1 - truth.mean()


@pytest.mark.parametrize("shots", [1, 2])
def test_one_or_two_labels_for_each_class_are_enough(shots):
    values, clusters = one_against_the_rest()[0], np.arange(1200) % 12
    found = embedded(values).predict_labels(dict(enumerate(clusters[: 12 * shots])))
    assert share_right(found, clusters) > 0.6


SPLIT = Split(np.arange(300), np.arange(300, 400), np.arange(400, 900))


@pytest.mark.parametrize("given", [{"split": SPLIT}, {"splits": (SPLIT, Split(*SPLIT[::-1]))}])
@pytest.mark.thorough
def test_the_test_rows_of_a_split_are_predicted_and_never_learned(given):
    labels = np.where(np.arange(3000) < 1000, TRUTH, -1)
    found = embedded(labels=labels, **given).predict_labels()
    assert found.index.astype(int).tolist() == [*range(400, 900), *range(1000, 3000)]
    assert (found.attrs["given"], found.attrs["tested"]) == (500, 500)
    assert found.attrs["accuracy"] == pytest.approx(100 * share_right(found[:500], TRUTH))
    labels[SPLIT.test] = 3
    other = embedded(labels=labels, **given).predict_labels()
    assert other.equals(found) and other.attrs["accuracy"] == 0


def test_labels_that_are_all_for_testing_teach_nothing():
    labels = np.where(np.isin(np.arange(3000), SPLIT.test), TRUTH, -1)
    with pytest.raises(InputError, match="in the split's test part"):
        embedded(labels=labels, split=SPLIT).predict_labels()
