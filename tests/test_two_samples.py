"""Two-sample statistics and tests, and the estimates from projections."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import gclfast
from gclfast import InputError
from gclfast.runtime import progress
from support.inputs import dependent, noise

each_backend = pytest.mark.parametrize("backend", ["native", "torch"])
X, Y = noise(13, 3).numpy(), 0.4 + noise(8, 3, seed=1).numpy()


def discrepancy(kernel, x, y, unbiased):
    def within(z):
        values = kernel(cdist(z, z))
        return values[~np.eye(len(z), dtype=bool)].mean() if unbiased else values.mean()

    return within(x) + within(y) - 2 * kernel(cdist(x, y)).mean()


@each_backend
@pytest.mark.parametrize("unbiased", [False, True])
def test_the_statistics_follow_their_definitions(backend, unbiased):
    options = {"unbiased": unbiased, "backend": backend}
    expected = discrepancy(np.negative, X, Y, unbiased)
    assert gclfast.energy_distance(X, Y, **options) == pytest.approx(expected, rel=1e-11)
    for widths in ([3.0], [8, 0.5, 2], np.geomspace(0.1, 50, 20)):
        kernels = (lambda d, k=k: np.exp(-d * d / k) for k in widths)
        expected = np.mean([discrepancy(kernel, X, Y, unbiased) for kernel in kernels])
        for given in (widths, torch.tensor(widths, dtype=torch.float64)):
            assert float(gclfast.mmd(X, Y, bandwidth=given, **options)) == pytest.approx(expected)


def test_the_unbiased_rv_is_near_0_on_independent_wide_data():
    x, y = noise(200, 100), noise(200, 100, seed=1)
    assert (
        abs(gclfast.rv_coefficient(x, y, unbiased=True)) < 0.03 < 0.3 < gclfast.rv_coefficient(x, y)
    )
    assert gclfast.rv_coefficient(x, 3 * x, unbiased=True).item() == pytest.approx(1)


@pytest.mark.parametrize("function", [gclfast.energy_distance, gclfast.mmd])
def test_a_sample_of_one_row_adds_nothing_to_an_unbiased_loss(function):
    x = noise(1, 3).requires_grad_()
    (value := function(x, noise(9, 3), unbiased=True)).backward()
    assert value == 0 and not x.grad.any()
    with pytest.raises(InputError, match="2 rows of each sample, got 1 and 8"):
        function(X[:1], Y, unbiased=True)


@each_backend
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("statistic", "width", "options"),
    [
        ("energy", 1, {}),
        ("energy", 20, {}),
        ("mmd", 1, {}),
        ("mmd", 20, {}),
        ("energy", 5, {"projections": 3}),
    ],
)
def test_the_p_value_counts_the_permutations(statistic, width, options, dtype, backend):
    rows, n = noise(300, width, dtype=dtype), 110
    function = (
        gclfast.mmd if statistic == "mmd" else partial(gclfast.energy_distance, seed=4, **options)
    )
    orders = np.random.default_rng(4).permuted(np.tile(np.arange(300), (39, 1)), axis=1)
    value, *others = (
        function(rows[z < n].double(), rows[z >= n].double()) for z in (np.arange(300), *orders)
    )
    found = gclfast.two_sample_test(
        rows[:n], rows[n:], statistic=statistic, permutations=39, seed=4, backend=backend, **options
    )
    assert found.statistic == pytest.approx(value.item(), rel=1e-4)
    assert found.pvalue == (1 + sum(z >= value for z in others).item()) / 40


@pytest.mark.parametrize("statistic", ["energy", "mmd"])
def test_equal_rows_nan_and_outliers(statistic):
    test = partial(gclfast.two_sample_test, statistic=statistic, seed=0, permutations=99)
    assert test(np.ones((9, 2)), np.ones((5, 2))) == (0, 1)
    assert np.isnan(test(X * [1, np.nan, 1], Y)).all()
    x, y = noise(60, 12, dtype=torch.float32), 1 + noise(60, 12, seed=1, dtype=torch.float32)
    x[3, 0] = 1e7
    assert test(x, y).pvalue == 0.01


@each_backend
@pytest.mark.parametrize("statistic", ["dcor", "hsic"])
@pytest.mark.parametrize(("classes", "width"), [(2, 1), (5, 1), (5, 12), (30, 12)])
def test_a_test_of_classes_is_that_of_their_one_hot_rows(classes, width, statistic, backend):
    x, codes = noise(290, width).numpy(), np.random.default_rng(0).integers(classes, size=290)
    test = partial(gclfast.independence_test, x, statistic=statistic, seed=1, backend=backend)
    for options in ({"permutations": 60}, {"method": "chi2"}):
        expected = test(np.eye(classes)[codes], **options)
        assert test(codes.astype(str), **options) == pytest.approx(expected)


@pytest.mark.parametrize("unbiased", [False, True])
def test_projections_approach_the_exact_value(unbiased):
    x, y = dependent(300, 5, 2)
    options = {"unbiased": unbiased, "projections": 3000, "seed": 0}
    for function in (gclfast.distance_correlation, gclfast.distance_covariance):
        exact = function(x, y, unbiased=unbiased).item()
        assert function(x, y, **options).item() == pytest.approx(exact, rel=0.03)
    exact = gclfast.energy_distance(x, 1 + x[:99], unbiased=unbiased).item()
    assert gclfast.energy_distance(x, 1 + x[:99], **options).item() == pytest.approx(
        exact, rel=0.05
    )


def test_projections_are_exact_for_scalars_and_for_equal_inputs():
    x, y = dependent(50, 1, 1)
    estimate = partial(gclfast.distance_correlation, projections=5)
    torch.testing.assert_close(estimate(x, y), gclfast.distance_correlation(x, y))
    wide = noise(50, 7)
    assert estimate(wide, 2 * wide).item() == pytest.approx(1)
    assert estimate(wide, y, seed=3) == estimate(wide, y, seed=3) != estimate(wide, y)


def test_a_test_by_projections_finds_a_dependence_and_no_other():
    x, y = dependent(400, 4, 3)
    test = partial(gclfast.independence_test, projections=8, permutations=49, seed=0)
    assert test(x, y) == (gclfast.distance_correlation(x, y, projections=8, seed=0).item(), 0.02)
    independent = x, noise(400, 3, seed=9)
    assert test(*independent) == pytest.approx(test(*independent, backend="torch"))
    assert test(*independent).pvalue > 0.05


def test_only_a_long_test_shows_its_progress(capsys, monkeypatch):
    gclfast.two_sample_test(X, Y)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_LINE_SECONDS", 1e-9)
    gclfast.two_sample_test(X, Y)
    assert "permutations: 100%" in capsys.readouterr().err
