import math
from functools import partial

import numpy as np
import pytest
import torch
from scipy.stats import chi2, hypergeom

import gclfast
from gclfast.ops import permutation
from gclfast.reference.permutation import row_squares
from gclfast.statistics import permutations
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
        monkeypatch.setattr(permutations, "_BATCH_INDICES", 1)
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


def rare_ones(n, ones, shared):
    x = np.arange(n) < ones
    return x, np.roll(x, ones - shared)


def few_dominant_rows(kind):
    x, y = noise(300, 3).numpy(), noise(300, 3, seed=1).numpy()
    if kind == "outliers":
        x[:2] = y[:2] = 1e4
    elif kind == "heavy tails":
        x[:, 0], y[:, 0] = x[:, 0] / x[:, 1], y[:, 0] / y[:, 1]
        x[:2, 0] = y[:2, 0] = 3000, 5000
    else:
        # Nearly all labels are unique, and one of the three repeats is shared.
        x, y = np.eye(300), np.eye(300)
        x[[1, 3, 5]], y[[1, 7, 9]] = x[[0, 2, 4]], y[[0, 6, 8]]
    return x, y


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize(("ones", "shared"), [(3, 2), (3, 3), (10, 2), (30, 8), (100, 27)])
def test_chi2_refuses_rare_values(statistic, backend, ones, shared):
    with pytest.raises(gclfast.InputError, match=r'rare values.*method="permutation"'):
        gclfast.independence_test(
            *rare_ones(1000, ones, shared), statistic=statistic, method="chi2", backend=backend
        )


@pytest.mark.parametrize("kind", ["outliers", "heavy tails", "repeats"])
def test_chi2_claims_no_more_than_two_rows_can_show(statistic, kind):
    test = partial(gclfast.independence_test, *few_dominant_rows(kind), statistic=statistic)
    if statistic == "hsic" and kind != "repeats":
        # The Gaussian kernel is bounded, so these rows do not dominate it.
        assert test(method="chi2").pvalue > 1e-3
    else:
        with pytest.raises(gclfast.InputError, match="a few rows dominate"):
            test(method="chi2")


@pytest.mark.parametrize(("ones", "shared"), [(10, 10), (30, 20), (100, 40), (300, 130), (30, 4)])
def test_chi2_is_near_fishers_exact_test_where_it_answers(statistic, ones, shared):
    inputs = rare_ones(1000, ones, shared)
    found = gclfast.independence_test(*inputs, statistic=statistic, method="chi2").pvalue
    exact = hypergeom.logsf(shared - 1, 1000, ones, ones)
    assert math.log(found) == pytest.approx(exact, rel=0.15, abs=1.5)


@pytest.mark.parametrize("kind", ["normal", "uniform", "exponential", "poisson"])
@pytest.mark.parametrize(("n", "width"), [(12, 1), (60, 3), (60, 40), (500, 1)])
def test_chi2_keeps_its_formula_on_ordinary_data(statistic, kind, n, width):
    draw = partial(getattr(np.random.default_rng(0), kind), size=(n, width))
    for strength in (0.1, 0.3, 1, 100):
        x = draw()
        value, p = gclfast.independence_test(
            x, strength * x + draw(), statistic=statistic, method="chi2"
        )
        assert p == pytest.approx(chi2.sf(n * value + 1, 1), rel=1e-9, abs=0)


@pytest.mark.parametrize("width", [1, 3])
def test_the_rows_shares_equal_the_references(statistic, width):
    x, y = dependent(700, width, width)
    x[5], y = 1e6, y.round()
    found, expected = (f(x, y, statistic == "hsic") for f in (permutation.row_squares, row_squares))
    for a, b in zip(found, expected, strict=True):
        torch.testing.assert_close(a / a.sum(), b / b.sum(), rtol=1e-6, atol=0)


@pytest.mark.parametrize(("method", "outlier"), [("permutation", 1e15), ("chi2", 1e20)])
def test_an_outlier_that_drowns_the_other_rows_is_named(statistic, method, outlier):
    x = noise(100, 2).numpy()
    test = partial(gclfast.independence_test, x, x[:, 0] > 0, statistic=statistic, method=method)
    x[3, 0] = 1e6
    expected = test(seed=0).pvalue
    x[3, 0] = 1e9
    assert test(seed=0).pvalue == pytest.approx(expected, rel=0.05)
    x[3, 0] = outlier
    if statistic == "hsic":
        assert test(seed=0).pvalue == pytest.approx(expected)
    else:
        with pytest.raises(gclfast.InputError, match=r'row 3 of x .* statistic="hsic"'):
            test(seed=0)


@pytest.mark.parametrize("outlier", [10, 20, 30, 50, 100])
def test_chi2_claims_no_more_than_one_pair_of_rows_can_show(statistic, outlier):
    # Two outliers that meet have a chance of 1 in 3,160, and the other rows are independent.
    x, y = noise(80, 1).numpy(), noise(80, 1, seed=1).numpy()
    x[:2], y[:2] = outlier, 1000
    try:
        found = gclfast.independence_test(x, y, statistic=statistic, method="chi2")
    except gclfast.InputError as error:
        assert "a few rows dominate" in str(error)
    else:
        assert found.pvalue > 1e-5
