import math

import numpy as np
import pytest

import gclfast
from gclfast import independence
from gclfast.ops import permutation
from support.inputs import dependent, noise

pytestmark = pytest.mark.parametrize("statistic", ["dcor", "hsic"])


def test_identical_samples_get_the_smallest_p_value(statistic):
    x = np.arange(25)
    result = gclfast.independence_test(x, x, statistic=statistic, permutations=100, seed=0)
    assert result.statistic == pytest.approx(1)
    assert result.pvalue == 1 / 101


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_constant_and_non_finite_input(statistic, backend):
    options = {"statistic": statistic, "backend": backend}
    assert gclfast.independence_test(np.full(20, 0.1), noise(20, 3), **options) == (0, 1)
    assert all(map(math.isnan, gclfast.independence_test([1, math.nan, 3], [1, 2, 3], **options)))


@pytest.mark.parametrize("panel_rows", [None, 17, 1])
def test_it_counts_what_recomputing_the_statistic_would(statistic, panel_rows, monkeypatch):
    if panel_rows:
        monkeypatch.setattr(permutation, "_PANEL_ELEMENTS", 1)
        monkeypatch.setattr(permutation, "_LOWEST_PANEL", panel_rows)
        monkeypatch.setattr(independence, "_BATCH_INDICES", 1)
    x, y = noise(70, 12).numpy(), noise(70, 2, seed=1).numpy()

    def score(z):
        if statistic == "dcor":
            return gclfast.distance_correlation(x, z)
        return gclfast.hsic(x, z, kernel="gaussian", normalized=True)

    orders = np.random.default_rng(4).permuted(np.tile(np.arange(70), (150, 1)), axis=1)
    exceedances = sum(score(y[order]) >= score(y) for order in orders)
    assert 0 < exceedances < 150
    for backend in ("native", "torch"):
        result = gclfast.independence_test(
            x, y, statistic=statistic, permutations=150, seed=4, backend=backend
        )
        assert result == (pytest.approx(score(y)), (1 + exceedances) / 151)


def test_ties_count_as_exceedances(statistic):
    # Any permutation leaves the statistic unchanged, but sums it in another order.
    assert (
        gclfast.independence_test(0.3 * np.eye(9), noise(9, 2), statistic=statistic, seed=0).pvalue
        == 1
    )


def test_size_and_power(statistic):
    def pvalue(x, y, seed):
        return gclfast.independence_test(
            x, y, statistic=statistic, permutations=99, seed=seed
        ).pvalue

    null = [
        pvalue(noise(30, 2, seed=seed), noise(30, 2, seed=seed + 500), seed) for seed in range(200)
    ]
    assert 0.04 <= np.mean(np.array(null) <= 0.1) <= 0.17
    assert pvalue(*dependent(60, 2, 2), 0) == 0.01
