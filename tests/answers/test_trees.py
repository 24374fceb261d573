"""The choice between the linear model and boosted trees. All data here is generated."""

from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.metrics import average_precision_score, roc_auc_score

import gclfast
from gclfast.answers import trees
from gclfast.answers.tree_inputs import label_inputs
from gclfast.data.graph import Split
from gclfast.data.items import Items

NODES = 1500
EDGES = pd.DataFrame(nx.gnm_random_graph(NODES, 4 * NODES, seed=0).edges, columns=["from", "to"])
COLUMNS = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (NODES, 3)), columns=[*"abc"])
CHECKERED = ((COLUMNS.a > 0) ^ (COLUMNS.b > 0)).to_numpy().astype(int)


def graph_with(labels, columns=COLUMNS, edges=EDGES):
    labels = None if labels is None else pd.Series(labels).rename_axis("id").rename("label")
    return gclfast.read_graph(edges, columns.rename_axis("id"), labels, directed=False)


def embedded(graph):
    return gclfast.NodeEmbedder(width=16, epochs=0).fit(graph).embed(graph)


def share_right(found, truth):
    return (found.label.astype(int) == truth[found.index.astype(int)]).mean()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_arrays_predict_what_scikit_learn_does(classes):
    x = COLUMNS.to_numpy(np.float32, copy=True)
    y = CHECKERED + (classes == 3) * (x[:, 2] > 0.5) if classes else CHECKERED + x[:, 2]
    x[::7, 0] = np.nan
    kind = "Classifier" if classes else "Regressor"
    model = getattr(ensemble, f"HistGradientBoosting{kind}")(
        random_state=0, max_iter=20, early_stopping=False, **trees._SETTINGS
    ).fit(x, y)
    x[::5, 1] = np.nan
    expected = model.decision_function(x) if classes else model.predict(x)
    found = trees.Trees.grown(np.where(x == x, x, COLUMNS * [np.nan, 1, 1]), y, classes, 0, 20)
    found = found.predict(x)
    np.testing.assert_allclose(found if classes == 3 else found[:, -1], expected, atol=1e-5)


def test_the_arrays_of_a_forest_give_scikit_learns_probabilities():
    x = np.random.default_rng(0).poisson(0.4, (NODES, 12)).astype(np.float32)
    y = np.r_[1, 2 * (x[1:, 0] > x[1:, 1])]
    model = ensemble.RandomForestClassifier(random_state=0, **trees._FOREST)
    expected = model.fit(sparse.csc_array(x[1:]), y[1:]).predict_proba(x)
    found = trees.Trees.forest(x, y, 3, 0).predict(x)
    np.testing.assert_allclose(np.exp(found[:, ::2]) - trees._LEAST_SHARE, expected, atol=1e-5)
    assert (found[:, 1] < found[:, ::2].min(1)).all()


@pytest.mark.parametrize(
    ("name", "value"), [("column", 3), ("children", 0), ("missing_child", 2), ("roots", -1)]
)
def test_damaged_trees_are_refused(name, value):
    x = COLUMNS.to_numpy(np.float32)
    found = trees.Trees.grown(x, CHECKERED, 2, 0, 3)
    getattr(found, name)[-1] = value
    with pytest.raises(ValueError, match="trees are damaged"):
        found.predict(x)


def test_trees_learn_what_no_line_divides_and_are_saved_without_pickle():
    result = gclfast.run(
        gclfast.NodeEmbedder(width=16, epochs=0), graph_with(CHECKERED[:900]), [], ["labels"]
    )
    found = result.embeddings.predict_labels()
    assert "trees" in found.attrs["method"] and share_right(found, CHECKERED) > 0.95
    np.testing.assert_allclose(found[["p_0", "p_1"]].max(axis=1), found.probability)
    np.testing.assert_allclose(found.p_0 + found.p_1, 1)
    result.save("run")
    again = gclfast.NodeEmbedder.load("run").embed(graph_with(None)).predict_labels()
    assert len(again) == NODES and share_right(again, CHECKERED) > 0.95
    pd.testing.assert_frame_equal(gclfast.Embeddings.load("run").predict_labels(), found)


def test_the_linear_model_stays_where_it_is_as_good():
    values = np.random.default_rng(1).normal(size=(NODES, 16)).astype(np.float32)
    found = gclfast.Embeddings(values, Items.of(graph_with(None)))
    labels = pd.Series(values.sum(1) > 0, found.ids)[:600]
    assert found.predict_labels(labels).attrs["method"] == "linear"


@pytest.mark.parametrize("seed", range(3))
def test_coin_flips_score_as_chance(seed):
    flips = np.random.default_rng(seed).integers(2, size=NODES)
    found = embedded(graph_with(flips[:1200])).predict_labels()
    assert abs(found.attrs["accuracy"] - 50) < 5 and abs(found.attrs["roc_auc"] - 50) < 6
    assert found.probability.mean() < 0.57


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("classes", [0, 2])
def test_a_label_reaches_its_neighbours_inputs_and_never_its_own(classes, directed):
    items, rows = Items.of(graph_with(None)), np.arange(1000)
    # Swapping two labels keeps their mean and their deviation.
    y = np.r_[0, 1, CHECKERED[2:1000]]
    before, after = (
        label_inputs(items, rows, z, classes, directed) for z in (y, np.r_[1, 0, y[2:]])
    )
    near = items.adjacency[[0]].indices
    assert not (items.adjacency @ items.adjacency + items.adjacency)[0, 1]
    np.testing.assert_array_equal(before[0], after[0])
    assert (before[near, 0] < after[near, 0]).all()


def test_the_neighbours_known_labels_are_read_where_only_they_tell():
    edges = pd.DataFrame(nx.connected_caveman_graph(NODES // 6, 6).edges, columns=["from", "to"])
    truth = np.random.default_rng(0).integers(2, size=NODES // 6).repeat(6)
    found = embedded(graph_with(pd.Series(truth).sample(900, random_state=0), edges=edges))
    found = found.predict_labels()
    assert found.attrs["reads_labels"] and share_right(found, truth) > 0.93
    assert found.attrs["accuracy"] == pytest.approx(100 * share_right(found, truth), abs=5)


def test_two_classes_get_the_scores_of_their_ranking():
    truth = (COLUMNS.a + np.random.default_rng(1).normal(size=NODES) / 2 > 0.8).astype(int)
    graph, rows = graph_with(truth), np.arange(NODES)
    found = embedded(replace(graph, split=Split(rows[:200], rows[:0], rows[200:]))).predict_labels()
    truth, facts = truth[found.index.astype(int)], found.attrs
    assert facts["roc_auc"] == pytest.approx(100 * roc_auc_score(truth, found.p_1))
    assert facts["average_precision"] == pytest.approx(
        100 * average_precision_score(truth, found.p_1)
    )
    assert np.sum(facts["confusion"], 1).tolist() == np.bincount(truth).tolist()


def test_rows_unlike_the_training_data_are_marked():
    model = gclfast.NodeEmbedder(width=16, epochs=0)
    model = gclfast.run(model, graph_with(CHECKERED[:200]), [], ["labels"]).model
    changed = COLUMNS.copy()
    changed.loc[[5, 9], "c"] = 40, -1000
    assert not model.embed(graph_with(None)).predict_labels().unfamiliar.any()
    found = model.embed(graph_with(None, changed)).predict_labels()
    assert sorted(found.index[found.unfamiliar]) == ["5", "9"] and found.attrs["unfamiliar"] == 2


@pytest.mark.filterwarnings("ignore:The embedding")
def test_real_valued_labels_of_nodes_are_scored():
    model = gclfast.NodeEmbedder(width=16, epochs=0)
    noise = np.random.default_rng(1).normal(size=NODES)
    for targets, low, high in ((COLUMNS.a + noise / 10, 70, 98), (noise, -5, 2)):
        assert low < gclfast.evaluate(model, graph_with(targets))["regression"]["r2"]["mean"] < high


def test_unlabelled_rows_unlike_the_labelled_ones_are_marked():
    changed = COLUMNS.copy()
    changed.loc[1400:, "c"] += 5
    found = embedded(graph_with(CHECKERED[:200], changed)).predict_labels()
    assert sorted(found.index[found.unfamiliar].astype(int)) == [*range(1400, NODES)]


def test_a_mistyped_label_leaves_the_trees_at_work():
    found = embedded(graph_with(np.r_[7, CHECKERED[1:900]])).predict_labels()
    assert share_right(found, CHECKERED) > 0.95


def test_a_folder_without_labels_can_learn_some():
    model = gclfast.NodeEmbedder(width=16, epochs=0)
    gclfast.run(model, graph_with(None), []).save("run")
    found = gclfast.Embeddings.load("run").predict_labels(pd.Series(CHECKERED[:900]))
    assert share_right(found, CHECKERED) > 0.95


def test_rare_words_do_not_make_a_row_unfamiliar():
    folder = Path(__file__).parents[2] / "examples" / "data"
    graph = gclfast.read_graph(
        folder / "edges.csv", folder / "nodes.csv", label_column="topic", name_column="title"
    )
    assert not embedded(graph).predict_labels().unfamiliar.any()
