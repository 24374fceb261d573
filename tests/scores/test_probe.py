import numpy as np
import pytest
import torch
from scipy import sparse

from gclfast.backend.native import NativeBackend
from gclfast.data.graph import Split
from gclfast.scores.nodes.probe import linear_probe
from gclfast.scores.nodes.splits import labelled_split

BACKEND = NativeBackend(torch.device("cpu"))
LABELS = np.arange(1000) % 3 * 7
INPUTS = (np.random.default_rng(0).normal(size=(1000, 3)) + 2 * np.eye(3)[LABELS // 7]).astype("f4")
SPLIT = labelled_split(LABELS, None, 0)


def test_a_random_split_is_10_10_80_of_the_labelled_nodes():
    labels = np.concatenate([np.full(200, -1), LABELS])
    split = labelled_split(labels, None, 1)
    assert [len(part) for part in split] == [100, 100, 800]
    assert sorted(np.concatenate(split)) == list(range(200, 1200))


def test_a_given_split_is_kept():
    given = Split(np.arange(30), np.arange(30, 50), np.arange(900, 1000))
    assert all(map(np.array_equal, labelled_split(LABELS, given, 5), given))


@pytest.mark.parametrize("inputs", [INPUTS, INPUTS * 1e-6, INPUTS + 100, sparse.csr_array(INPUTS)])
def test_the_probe_nears_the_best_possible_accuracy_at_any_scale(inputs):
    before = inputs.copy()
    best = 100 * np.mean((INPUTS.argmax(1) * 7 == LABELS)[SPLIT.test])
    assert linear_probe(inputs, LABELS, SPLIT, BACKEND).test == pytest.approx(best, abs=3)
    assert (inputs != before).sum() == 0


def test_test_labels_choose_nothing():
    """Over all relabellings of the test nodes, one fixed prediction is right exactly once."""
    results = []
    for turn in range(3):
        labels = LABELS.copy()
        labels[SPLIT.test] = (labels[SPLIT.test] + 7 * turn) % 21
        results.append(linear_probe(INPUTS, labels, SPLIT, BACKEND))
    assert len({result.validation for result in results}) == 1
    assert sum(result.test for result in results) == pytest.approx(100)
