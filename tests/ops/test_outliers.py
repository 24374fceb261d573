"""Outliers on the CPU, and the reference that they are checked against."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import torch

import gclfast
from support.compare import STATISTICS, evaluate
from support.inputs import dependent, noise
from support.outliers import PLACES, OutlierSuite, with_outliers


@pytest.fixture
def device():
    return "cpu"


class TestOutliers(OutlierSuite):
    pass


def _exact_unbiased_hsic(x, y):
    """By the definition, in rational numbers."""
    n, centered = len(x), []
    for z in (x, y):
        rows = np.vectorize(Fraction)(z.numpy())
        kernel = rows @ rows.T
        np.fill_diagonal(kernel, 0)
        means = kernel.sum(1) / (n - 2) - kernel.sum() / (2 * (n - 1) * (n - 2))
        centered.append(kernel - means[:, None] - means)
        np.fill_diagonal(centered[-1], 0)
    return float((centered[0] * centered[1]).sum() / (n * (n - 3)))


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("place", PLACES)
def test_unbiased_linear_hsic_equals_exact_arithmetic(place, backend):
    x, y = with_outliers(37, 4, torch.float64, place, 1e12)
    value = gclfast.hsic(x, y, unbiased=True, backend=backend).item()
    assert value == pytest.approx(_exact_unbiased_hsic(x, y), rel=1e-11)


def test_compiled_code_is_exact_beside_an_outlier_too():
    inputs = with_outliers(120, 4, torch.float32, "an entry of both", 1e9)
    function = STATISTICS["cka-unbiased"].function
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(evaluate(compiled, *inputs), evaluate(function, *inputs))


_PENALTY = partial(gclfast.distance_correlation, squared=True, unbiased=True)
_GAUSSIAN = partial(gclfast.hsic, kernel="gaussian", normalized=True)


@pytest.mark.parametrize(
    ("function", "width", "entry", "compiler"),
    [
        (_PENALTY, 16, 999_999, "inductor"),
        (_PENALTY, 16, 2e3, "aot_eager"),
        (partial(gclfast.hsic, normalized=True, unbiased=True), 200, 1e9, "aot_eager"),
        (lambda x, y: gclfast.partial_distance_correlation(x, x**2, y), 16, 999_999, "aot_eager"),
        (_GAUSSIAN, 16, 1e20, "aot_eager"),
        (partial(_GAUSSIAN, weights=torch.arange(100.0)), 16, 1e20, "aot_eager"),
        (lambda x, y: gclfast.mmd(x[:, :3], y), 16, 1e20, "aot_eager"),
    ],
)
def test_compiled_code_is_redone_in_float64_like_eager_code(function, width, entry, compiler):
    x, y = dependent(100, width, 3, torch.float32)
    torch.compiler.reset()
    compiled = torch.compile(function, backend=compiler, fullgraph=True)
    for cell in (entry, 1.0):
        y[7, 1] = cell
        value, (gradient, _) = found = evaluate(compiled, x, y)
        torch.testing.assert_close(found, evaluate(function, x, y), atol=1e-7, rtol=1e-5)
        expected, (exact, _) = evaluate(function, x.double(), y.double())
        assert value == pytest.approx(expected, abs=2e-6)
        assert (gradient - exact).norm() <= 1e-4 * exact.norm()


def test_standardising_keeps_the_rows_beside_an_outlier_apart():
    a = noise(200, 4, dtype=torch.float32)
    b = a + 0.5 * noise(200, 4, seed=1, dtype=torch.float32)
    loss = gclfast.TwoViewLoss("hsic-gaussian", "none")
    a[5] = b[5] = 1e3
    # The kernel is already 0 at this distance, and its bandwidth is a median.
    expected = loss(a.double(), b.double()).item()
    a[5] = b[5] = 1e10
    assert loss(a, b).item() == pytest.approx(expected, abs=1e-3)
    assert expected > -0.9


@pytest.mark.parametrize("bandwidth", [0.1, 0.01])
def test_the_reference_survives_a_kernel_that_underflows_float64(bandwidth):
    x = noise(40, 16)
    options = {"kernel": "gaussian", "bandwidth": bandwidth, "normalized": True, "unbiased": True}
    native, plain = (
        gclfast.hsic(x, x + 0.05 * noise(40, 16, seed=1), **options, backend=backend).item()
        for backend in ("native", "torch")
    )
    assert native > 0.5 and plain == pytest.approx(native, abs=1e-11)
