"""The reference is the kernels' oracle, so it is checked against the definitions themselves."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from torch.nn import functional

import gclfast
from support.inputs import dependent

pytestmark = pytest.mark.parametrize("backend", ["native", "torch"])
X, Y = (z.numpy() + 0.5 for z in dependent(40, 5, 5))
N, D = X.shape
J = np.eye(N) - 1 / N


def standardized(z):
    return (z - z.mean(0)) / z.std(0, ddof=1)


def gaussian(z):
    squares = pdist(z, "sqeuclidean")
    return np.exp(-squareform(squares) / np.median(squares))


def close(value):
    return pytest.approx(value, rel=1e-10, abs=1e-12)


def test_rv_and_mc(backend):
    for center, (x, y) in ((True, (J @ X, J @ Y)), (False, (X, Y))):
        k, m = x @ x.T, y @ y.T
        expected = np.trace(k @ m) / np.sqrt(np.trace(k @ k) * np.trace(m @ m))
        assert gclfast.rv_coefficient(X, Y, center=center, backend=backend) == close(expected)
    expected = np.trace(X.T @ Y) / np.sqrt(np.trace(X.T @ X) * np.trace(Y.T @ Y))
    assert gclfast.matrix_correlation(X, -Y, backend=backend) == close(-expected)


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_hsic(backend, kernel):
    k, m = (z @ z.T if kernel == "linear" else gaussian(z) for z in (X, Y))
    expected = np.trace(k @ J @ m @ J) / (N - 1) ** 2
    assert gclfast.hsic(X, Y, kernel=kernel, backend=backend) == close(expected)
    k, m = (z - np.diag(np.diag(z)) for z in (k, m))
    terms = np.trace(k @ m) + k.sum() * m.sum() / ((N - 1) * (N - 2)) - 2 * (k @ m).sum() / (N - 2)
    assert gclfast.hsic(X, Y, kernel=kernel, unbiased=True, backend=backend) == close(
        terms / (N * (N - 3))
    )


@pytest.mark.parametrize(
    "mask", [None, np.triu(np.ones((D, D), dtype=bool)), np.arange(25.0).reshape(D, D)]
)
def test_channel_decorrelation(backend, mask):
    a, b = standardized(X), standardized(Y)
    weights = 1 - np.eye(D) if mask is None else mask
    terms = [
        (weights * (u.T @ v / N) ** 2).sum() / weights.sum() for u, v in ((a, a), (b, b), (a, b))
    ]
    assert gclfast.channel_decorrelation(X, mask=mask, backend=backend) == close(terms[0])
    assert gclfast.channel_decorrelation(X, Y, mask=mask, backend=backend) == close(sum(terms))


def test_spectral_regularization(backend):
    terms = [np.linalg.eigvalsh(z.T @ z / N).std(ddof=1) for z in map(standardized, (X, Y))]
    assert gclfast.spectral_regularization(X, backend=backend) == close(terms[0])
    assert gclfast.spectral_regularization(X, Y, backend=backend) == close(sum(terms))


def test_info_nce(backend):
    x, y = (functional.normalize(torch.from_numpy(z)) for z in (X, Y))
    losses = [functional.cross_entropy(u @ v.T / 0.2, torch.arange(N)) for u, v in ((x, y), (y, x))]
    assert gclfast.info_nce(X, Y, temperature=0.2, backend=backend) == close(float(sum(losses)) / 2)


@pytest.mark.parametrize("decorrelation", ["dcd", "sr", "none"])
@pytest.mark.parametrize("consistency", ["dc", "rv", "hsic", "hsic-gaussian", "mc", "infonce"])
def test_two_view_loss_is_the_weighted_sum_of_its_terms(backend, consistency, decorrelation):
    a, b = standardized(X), standardized(Y)
    first = {
        "dc": gclfast.distance_correlation(a, b, squared=True),
        "rv": gclfast.rv_coefficient(a, b),
        "hsic": gclfast.hsic(a, b, normalized=True),
        "hsic-gaussian": gclfast.hsic(a, b, kernel="gaussian", normalized=True),
        "mc": gclfast.matrix_correlation(a, b),
        "infonce": -gclfast.info_nce(a, b),
    }[consistency]
    second = {
        "dcd": gclfast.channel_decorrelation(a, b),
        "sr": gclfast.spectral_regularization(a, b),
        "none": 0,
    }
    loss = gclfast.TwoViewLoss(consistency, decorrelation, 2, 3, backend=backend)
    assert loss(X, Y) == close(3 * second[decorrelation] - 2 * first)


@pytest.mark.parametrize("exponent", [0.5, 1, 1.5, 2])
@pytest.mark.parametrize("shape", [(50, 1, 1), (300, 3, 20), (30, 40, 12)], ids=str)
@pytest.mark.thorough
def test_agreement_with_the_dcor_package(backend, exponent, shape):
    # Numba's cache outlives an uninstall, and its folder then imports as an empty package.
    pytest.importorskip("dcor.distances")
    import dcor

    x, y = (z.numpy() for z in dependent(*shape))
    for ours, options, theirs in (
        (gclfast.distance_correlation, {}, dcor.distance_correlation),
        (gclfast.distance_covariance, {}, dcor.distance_covariance),
        (gclfast.distance_covariance, {"squared": True}, dcor.distance_covariance_sqr),
        (
            gclfast.distance_correlation,
            {"squared": True, "unbiased": True},
            dcor.u_distance_correlation_sqr,
        ),
        (
            gclfast.distance_covariance,
            {"squared": True, "unbiased": True},
            dcor.u_distance_covariance_sqr,
        ),
    ):
        expected = theirs(x, y, exponent=exponent, method="naive")
        assert ours(x, y, exponent=exponent, backend=backend, **options) == pytest.approx(
            expected, abs=1e-9
        )
