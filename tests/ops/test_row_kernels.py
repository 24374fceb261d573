"""The CPU's kernels that pick entries out of dense rows, and its order for tight clusters."""

import pytest
import torch
from sklearn.linear_model import LogisticRegression

from gclfast.answers.logistic import logistic_path
from gclfast.ops import clusters
from gclfast.ops.arguments import Best
from gclfast.ops.cpu import HOST
from gclfast.ops.kernels import Kernels
from gclfast.ops.sparse import times
from support.compare import STATISTICS, assert_matches_reference
from support.inputs import noise


@pytest.mark.parametrize("merge", [HOST.keep_best, Kernels.keep_best.__get__(HOST)])
@pytest.mark.parametrize("count", [1, 7])
def test_the_best_of_overlapping_blocks_are_those_of_the_whole(isa, merge, count):
    scores, rows = noise(150, 150, dtype=torch.float32), torch.arange(150)
    best = Best.empty(scores, 150, count, distinct=True)
    for names in (rows[:70], rows[33:].flip(0)):
        merge(scores[:, names], rows, names, best)
        merge(scores.T[names].contiguous().T, rows, names, best)
    torch.testing.assert_close(best[:2], tuple(scores.fill_diagonal_(-torch.inf).topk(count)))


@pytest.mark.parametrize("width", [1, 37])
def test_products_of_listed_pairs(isa, width):
    x, rows = noise(50, width, dtype=torch.float32), torch.arange(49, 9, -1)
    others = (rows[:, None] * torch.arange(5)) % 51 - 1
    expected = (x @ x.T)[rows[:, None], others].masked_fill(others < 0, -torch.inf)
    torch.testing.assert_close(HOST.pair_products(x, rows, others), expected)
    torch.testing.assert_close(Kernels.pair_products(HOST, x, rows, others), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_matrix_is_compressed_if_it_is_mostly_zeros(isa, dtype):
    values = noise(1030, 131, dtype=dtype)
    words = values * (values > 1.5)
    words[1029], words[5] = values[1029], 0
    found = times(HOST.compressed(words), torch.eye(131, dtype=dtype))
    assert torch.equal(found, words) and HOST.compressed(values.relu()) is None


@pytest.mark.parametrize("name", ["dcor", "dcor-unbiased", "gaussian-cka", "dcor-0.5"])
def test_tight_clusters_are_measured_from_within(name):
    kinds = torch.arange(1100) % 3
    x = (noise(3, 24)[kinds] + 1e-3 * noise(1100, 24, seed=1)).float()
    y = (noise(3, 24, seed=2)[torch.arange(1100) // 7 % 3] + 1e-3 * noise(1100, 24, seed=3)).float()
    found, cluster = [], clusters._clusters
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clusters, "_clusters", lambda z: found.append(cluster(z)) or found[-1])
        assert_matches_reference(STATISTICS[name], x, y, "cpu")
    assert [len(z.unique()) for z in found[:2]] == [3, 3]


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logistic_regression_is_scikit_learns(classes):
    x = (noise(300, 9) * torch.logspace(0, -2, 9)).float().numpy()
    y = (x[:, :classes] + noise(300, classes, seed=1).numpy()).argmax(1)
    masses = 1.0 + y
    *_, (weight, bias) = logistic_path(x, y, [1.0, 0.1], masses, None)
    expected = LogisticRegression(C=10, tol=1e-8, max_iter=999).fit(x, y, masses).predict_proba(x)
    found = torch.from_numpy(x @ weight + bias).softmax(1)
    torch.testing.assert_close(found, torch.from_numpy(expected).double(), atol=3e-3, rtol=0)
