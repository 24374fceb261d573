"""A given split is used as given, and equal graphs share a fold."""

from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

import gclfast
from gclfast import InputError
from gclfast.data.collection import Collection
from gclfast.data.graph import Split
from gclfast.data.items import Items
from gclfast.scores import ridge
from gclfast.scores.folds import labelled_folds
from gclfast.scores.task import Scoring
from gclfast.scores.whole_graphs import TASKS, finetuning, svm
from support.collections import rings

HERE = Path(__file__).parent
MODEL = gclfast.GraphEmbedder(preset="best", width=8, epochs=0)
NONE = np.arange(0)


def prepared(name, collection, **scoring):
    task = TASKS[name](MODEL.config, MODEL.backend, Scoring(**scoring))
    assert task.why_unscorable(collection) is None
    task.check(collection)
    task.prepare(collection, 0)
    return task


def own_rings(count):
    return replace(rings(count), plain_folds=False)


def test_graphs_are_equal_whatever_the_order_of_their_nodes():
    def path(*values, order=(0, 1, 2)):
        graph = nx.Graph()
        graph.add_nodes_from((k, {"x": [values[k]]}) for k in order)
        graph.add_edges_from([(0, 1), (1, 2)])
        return graph

    paths = [path(0.0, 0.5, 2.0), path(0.5, 0.0, 2.0), path(2.0, 0.5, -0.0, order=(1, 2, 0))]
    assert Collection.from_pyg(paths).fold_groups.tolist() == [0, 1, 0]
    triangles = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    shapes = [nx.cycle_graph(6), triangles, nx.path_graph(6), nx.cycle_graph([0, 2, 4, 1, 5, 3])]
    assert Collection.from_pyg(shapes).fold_groups.tolist() == [0, 1, 2, 0]


def test_molecules_are_equal_however_they_are_spelled():
    pytest.importorskip("rdkit")
    Path("m.csv").write_text("smiles\nCc1ccccc1\nCCO\nC1=CC=CC=C1C\nOCC\nCOC\n")
    assert gclfast.read_collection("m.csv").fold_groups.tolist() == [0, 1, 0, 1, 4]


def test_a_named_collection_keeps_plain_folds():
    assert rings()[[0, 0, 1]].fold_groups.tolist() == [0, 1, 2]
    assert own_rings(24)[[0, 0, 1]].fold_groups.tolist() == [0, 0, 2]


@pytest.mark.parametrize("most_for_the_svm", [6000, 10])
def test_coin_flips_on_repeated_molecules_score_as_chance(most_for_the_svm, monkeypatch):
    pytest.importorskip("rdkit")
    monkeypatch.setattr("gclfast.scores.whole_graphs.classes.MOST_GRAPHS", most_for_the_svm)
    molecules = gclfast.read_collection(HERE / "thrice.csv")
    result = MODEL.fit(molecules).embed(molecules)
    assert 30 < prepared("classes", molecules).score(result.values)[0].value < 65
    plain = replace(molecules, plain_folds=True)
    assert prepared("classes", plain).score(result.values)[0].value > 85
    with pytest.warns(UserWarning, match="none is predicted"):
        assert 30 < result.predict_labels().attrs["accuracy"] < 65


def test_copies_change_neither_a_regression_nor_its_penalty():
    random, copies = np.random.default_rng(0), np.arange(180) % 60
    rows, targets = random.normal(size=(60, 80)), random.normal(size=60)
    thrice = replace(own_rings(60), labels=None, targets=targets)[copies]
    (score,) = prepared("regression", thrice).score(rows[copies])
    assert score.value == pytest.approx(ridge.ridge_r2(rows, targets, 0)) and score.value < 10
    with pytest.warns(UserWarning, match="none is predicted"):
        found = gclfast.Embeddings(np.float32(rows[copies]), Items.of(thrice)).predict_labels()
    assert found.attrs["r2"] < 0.1


def test_no_fold_of_the_svm_or_of_fine_tuning_divides_equal_graphs(monkeypatch):
    copies, folds = np.arange(48) % 24, []
    twice = own_rings(24)[copies]
    monkeypatch.setattr(
        svm._Machines,
        "accuracies",
        lambda _, fold, tried: folds.append(fold) or np.ones(len(tried)),
    )
    monkeypatch.setattr(
        finetuning, "_logits", lambda *a: folds.append(a[3]) or np.ones((len(a[3][1]), 2))
    )
    rows = MODEL.fit_transform(twice).numpy()
    prepared("classes", twice).score(rows)
    prepared("finetuning", twice, label_rates=[1.0]).score(rows, MODEL)
    assert len(folds) == 10 * 6 + 10
    assert not any(np.isin(copies[test], copies[train]).any() for train, test in folds)


def test_few_different_graphs_get_a_reason_or_a_result():
    two = own_rings(2)[np.arange(40) % 2]
    with pytest.raises(InputError, match="10 different labelled graphs, and there are 2"):
        gclfast.evaluate(MODEL, two)
    result = MODEL.fit(two).embed(replace(two, labels=np.append(two.labels[:-2], [-1, -1])))
    found = result.predict_labels()
    assert found.label.tolist() == ["3", "4"] and found.attrs["accuracy"] is None
    # All of class 1 is one graph, so that one fold has no such class to learn.
    lopsided = own_rings(24)[[*range(0, 24, 2), *[1] * 12]]
    assert len(labelled_folds(lopsided.labels, 0, lopsided.fold_groups)) == 10
    assert prepared("classes", lopsided).score(np.eye(2)[lopsided.labels])[0].value < 95


@pytest.mark.parametrize("validation", [NONE, np.arange(60, 90)])
@pytest.mark.parametrize("classes", [2, 3])
def test_classes_are_scored_on_the_given_split(classes, validation):
    truth = np.arange(120) % classes
    labels = np.where(np.arange(120) < 110, truth, (truth + 1) % classes)
    labels[[0, 90, 91, 92, 93, 94]] = -1
    split = Split(np.arange(60), validation, np.arange(90, 120))
    task = prepared("classes", replace(own_rings(120), labels=labels, split=split))
    accuracy, *others = task.score(np.eye(classes)[truth])
    assert accuracy.shown and accuracy.value == pytest.approx(100 * 15 / 25)
    assert [score.key for score in others] == (["roc_auc"] if classes == 2 else [])


def test_a_rare_class_is_scored_by_roc_auc(monkeypatch):
    monkeypatch.setattr(finetuning, "STEPS", 1)
    labels, split = (np.arange(60) % 10 == 0) * 1, Split(np.arange(40), NONE, np.arange(40, 60))
    graphs = replace(own_rings(60), labels=labels, split=split)
    scores = prepared("classes", graphs).score(np.eye(2)[labels])
    assert [(score.key, score.value) for score in scores if score.shown] == [("roc_auc", 100)]
    task = prepared("finetuning", graphs, label_rates=[1.0])
    opposite = replace(graphs, labels=np.where(np.arange(60) < 40, labels, 1 - labels))
    found, flipped = (
        finetuning.finetuned_score(*MODEL.fit(each).prepared(each), 1.0, 0)
        for each in (graphs, opposite)
    )
    assert "ROC-AUC on the given split" in task.method() and found + flipped == pytest.approx(100)


def test_fine_tuning_learns_from_the_splits_training_graphs(monkeypatch):
    folds, split = [], Split(*np.split(np.arange(24), [12, 18]))
    monkeypatch.setattr(finetuning, "_logits", lambda *a: folds.append(a[3]) or np.ones((6, 2)))
    graphs = replace(own_rings(24), split=split)
    prepared("finetuning", graphs, label_rates=[1.0]).score(None, MODEL.fit(graphs))
    assert [[*map(sorted, fold)] for fold in folds] == [[[*range(12)], [*range(18, 24)]]]


def test_a_regression_is_scored_on_the_given_split():
    pytest.importorskip("rdkit")
    table = pd.read_csv(HERE / "molecule-split.csv")
    split = Split(*(np.flatnonzero(table.split == part) for part in ("train", "val", "test")))
    molecules = replace(gclfast.read_collection(table[["smiles", "y"]]), split=split)
    result = gclfast.GraphEmbedder(preset="best", epochs=0).fit(molecules).embed(molecules)
    rows, y = ridge._scaled(result.values), molecules.targets
    fitted = RidgeCV(ridge._PENALTIES).fit(rows[split.train], y[split.train])
    (score,) = prepared("regression", molecules).score(result.values)
    assert score.value == pytest.approx(100 * fitted.score(rows[split.test], y[split.test]), 1e-3)
    assert score.value < 60 < 85 < ridge.ridge_r2(result.values, y, 0)
    found = result.predict_labels()
    assert len(found) == found.attrs["tested"] == 12 and found.attrs["r2"] < 0.6


def test_validation_graphs_choose_the_ridge_penalty():
    rows, split = np.random.default_rng(0).normal(size=(90, 3)), Split(*np.split(np.arange(90), 3))
    targets = rows[:, 0].copy()
    assert ridge.ridge_r2(rows, targets, 0, split=split) > 99
    targets[split.validation] *= -1
    assert ridge.ridge_r2(rows, targets, 0, split=split) < 10


def test_a_split_without_test_labels_is_named():
    graphs = replace(rings(), split=Split(np.arange(24), NONE, NONE))
    with pytest.raises(InputError, match="no test graph with a label"):
        gclfast.evaluate(MODEL, graphs)


def test_a_test_graph_that_equals_a_training_one_is_not_scored():
    table = pd.read_csv(Path(__file__).with_name("thrice.csv"))
    number = table.groupby("smiles").ngroup()
    # A quarter of the molecules are new to the test, and the others have one copy there.
    tested = (number % 4 == 0) | ~table.duplicated("smiles")
    graphs = gclfast.read_collection(table.assign(split=np.where(tested, "test", "train")))
    model = gclfast.GraphEmbedder(width=64, epochs=0)
    assert gclfast.evaluate(model, graphs)["classes"]["accuracy"]["mean"] < 75
    facts = model.fit(graphs).embed(graphs).predict_labels().attrs
    assert facts["tested"] == (number % 4 == 0).sum() and facts["accuracy"] < 75
