import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.svm import SVC

import gclfast
from gclfast.data.graph import Split
from gclfast.errors import InputError
from gclfast.features.collection import Encoding
from gclfast.scores import ridge
from gclfast.scores.folds import labelled_folds
from gclfast.scores.task import Scoring
from gclfast.scores.whole_graphs import finetuning as finetune
from gclfast.scores.whole_graphs import svm
from gclfast.scores.whole_graphs.classes import GraphClasses
from gclfast.scores.whole_graphs.ranking import split_scores
from support.collections import rings


def noisy_classes(count, classes=2):
    random, labels = np.random.default_rng(0), np.arange(count) % classes
    return 3 * (random.normal(size=(count, 4)) + labels[:, None] / 2), labels


def test_the_svm_protocol_is_scikit_learns_nested_search(monkeypatch):
    monkeypatch.setattr(svm, "PENALTIES", (1e-3, 1.0, 1e3))
    inputs, labels = noisy_classes(60, classes=3)
    search = GridSearchCV(SVC(), {"C": svm.PENALTIES}, cv=5)
    folds = StratifiedKFold(10, shuffle=True, random_state=4).split(inputs, labels)
    scores = [search.fit(inputs[a], labels[a]).score(inputs[b], labels[b]) for a, b in folds]
    assert svm.svm_accuracy(inputs, labels, 4) == pytest.approx(100 * np.mean(scores))
    monkeypatch.setattr(svm, "_NATIVE_FROM_GRAPHS", 10)
    monkeypatch.setattr(SVC, "fit", None)
    assert svm.svm_accuracy(inputs, labels, 4, native=True) == pytest.approx(100 * np.mean(scores))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_native_solver_predicts_as_libsvm_does(isa, classes):
    inputs, labels = noisy_classes(301, classes)
    inputs[5] = inputs[4]  # Equal rows with different labels have no curvature between them.
    fold, machines = labelled_folds(labels, 0)[0], svm._Machines(inputs, labels, native=True)
    found = machines._native_predictions(fold, svm.PENALTIES)
    fitted = (SVC(C=c).fit(inputs[fold[0]], labels[fold[0]]) for c in svm.PENALTIES)
    expected = np.array([machine.predict(inputs[fold[1]]) for machine in fitted])
    assert (found != expected).sum() <= 1
    assert len(np.unique(found[-1])) == classes


def test_large_collections_get_a_scorer_that_is_as_good_and_says_so(monkeypatch):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(200, 2))
    labels = (np.linalg.norm(inputs, axis=1) > 1.2).astype(int)  # No line separates these.
    assert ridge.kernel_ridge_accuracy(inputs, labels, 0) > 92
    assert ridge.kernel_ridge_accuracy(inputs, random.permutation(labels), 0) < 62
    monkeypatch.setattr("gclfast.scores.whole_graphs.classes.MOST_GRAPHS", 20)
    monkeypatch.setattr(SVC, "fit", None)
    model = gclfast.GraphEmbedder(width=8, epochs=0)
    task = GraphClasses(model.config, model.backend, Scoring())
    task.prepare(rings(), 0)
    assert task.score(np.eye(2)[rings().labels])[0].value == 100
    assert "kernel ridge" in task.remarks()[0]


def test_regression_scores_held_out_rows_and_skips_missing_labels():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(400, 5))
    targets = inputs[:, 0] + 0.5 * random.normal(size=400)
    targets[::7] = np.nan
    assert ridge.ridge_r2(1e6 * inputs, targets, 0) == pytest.approx(80, abs=5)
    assert ridge.ridge_r2(random.normal(size=(400, 500)), targets, 0) < 3


def test_a_test_folds_labels_do_not_choose_c():
    """If they choose nothing, flipping them turns each hit into a miss."""
    inputs, labels = noisy_classes(80)
    for fold in labelled_folds(labels, 0)[:3]:
        flipped = np.where(np.isin(np.arange(80), fold[1]), 1 - labels, labels)
        scores = [svm._Machines(inputs, y).tuned_accuracy(fold) for y in (labels, flipped)]
        assert sum(scores) == pytest.approx(1)


def test_ctrl_c_ends_a_running_fold_with_its_current_fit(monkeypatch):
    fit, workers, interrupted = SVC.fit, [], threading.Event()

    def interrupting(machine, *data):
        workers.append(threading.current_thread())
        if len(workers) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait()
        return fit(machine, *data)

    monkeypatch.setattr(SVC, "fit", interrupting)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    # A job that a script starts in the background ignores SIGINT.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            svm.svm_accuracy(*noisy_classes(60), 0)
    finally:
        signal.signal(signal.SIGINT, handler)
        interrupted.set()
    workers[0].join()
    assert len(workers) == 2


def test_the_test_splits_labels_do_not_choose_the_ranking():
    inputs, labels = noisy_classes(300)
    split = Split(*np.split(np.arange(300), [30, 60]))
    flipped = np.where(np.arange(300) >= 60, 1 - labels, labels)
    found, opposite = (split_scores(inputs, y, split) for y in (labels, flipped))
    assert found["roc_auc"] > 65
    assert {name: 100 - value for name, value in opposite.items()} == pytest.approx(found)


def test_each_labelled_graph_is_tested_once_and_no_other_is_used():
    labels = np.array([0] * 12 + [-1] * 5 + [1] * 10 + [2])
    folds, labelled = labelled_folds(labels, 0), np.flatnonzero(labels >= 0).tolist()
    assert sorted(np.concatenate([test for _, test in folds])) == labelled
    assert all(sorted([*train, *test]) == labelled for train, test in folds)
    with pytest.raises(InputError, match="the two largest have 11 and 9"):
        labelled_folds(labels[1:-2], 0)
    with pytest.raises(InputError, match="only one class"):
        labelled_folds(labels[:12], 0)


def test_the_raw_control_counts_each_graphs_labels():
    collection = rings(3)
    sums = Encoding.fitted(collection, "auto").summed_features(collection)
    parts = np.split(collection.node_labels[:, 0], collection.offsets[1:-1])
    assert sums.tolist() == [np.bincount(part, minlength=4).tolist() for part in parts]


@pytest.mark.parametrize(("rate", "counts"), [(0.01, [2, 1]), (0.1, [20, 3]), (1, [200, 30])])
def test_fine_tuning_gets_its_share_of_each_class(rate, counts):
    labels, train = np.repeat([0, 1], [250, 30]), np.arange(50, 280)
    taught = finetune.labelled_share(labels, train, rate, np.random.default_rng(0))
    assert np.bincount(labels[taught]).tolist() == counts and set(taught) <= set(train)


def test_fine_tuning_learns_from_the_taught_labels_alone(monkeypatch):
    collection = rings(80)
    collection = replace(collection, labels=(np.diff(collection.offsets) > 20).astype(np.int64))
    fold = labelled_folds(collection.labels, 0)[0]
    monkeypatch.setattr(finetune, "labelled_folds", lambda *_: [fold])
    monkeypatch.setattr(finetune, "STEPS", 20)
    model = gclfast.GraphEmbedder(
        preset="paper", width=16, layers=1, epochs=0, node_features="constant"
    )
    before = model.fit(collection).transform(collection)
    flipped = collection.labels.copy()
    flipped[fold[1]] ^= 1
    found, opposite = (
        finetune.finetuned_score(*model.prepared(replace(collection, labels=y)), 1.0, 0)
        for y in (collection.labels, flipped)
    )
    assert found >= 75 and found + opposite == pytest.approx(100)
    assert torch.equal(model.transform(collection), before)


@pytest.mark.parametrize(("count", "width"), [(300, 20), (60, 58), (40, 200)])
def test_ridge_agrees_with_scikit_learn(count, width):
    random = np.random.default_rng(0)
    rows = random.normal(size=(count, width)) * np.geomspace(1, 0.01, width) + 5
    values = rows[:, :3].sum(1) + random.normal(size=count) / 2
    folds = KFold(10, shuffle=True, random_state=3)
    expected = cross_val_predict(RidgeCV(ridge._PENALTIES), ridge._scaled(rows), values, cv=folds)
    assert ridge.ridge_r2(rows, values, 3) == pytest.approx(100 * r2_score(values, expected))

    labels = 2 * np.digitize(values, np.quantile(values, [0.33, 0.66]))
    features = Nystroem(gamma=1 / (width * rows.var()), n_components=count, random_state=3)
    classifier, folds = RidgeClassifierCV(ridge._PENALTIES), labelled_folds(labels, 3)
    scores = cross_val_score(classifier, features.fit_transform(rows), labels, cv=folds)
    assert ridge.kernel_ridge_accuracy(rows, labels, 3) == pytest.approx(100 * scores.mean())
