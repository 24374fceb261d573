"""Values beside dcor, hyppo and the formulas written out, and errors. The kernels have suites."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.nn import functional

import gclfast
from gclfast.ops import dependence
from support.compare import evaluate
from support.inputs import dependent, noise

X, Y = (z.numpy() for z in dependent(40, 3, 3))
Z = X[:, :2] ** 2 + noise(40, 2, seed=5).numpy()
near = partial(pytest.approx, abs=1e-9, rel=1e-9)


@pytest.fixture(params=["native", "torch"])
def backend(request):
    return request.param


def test_beside_dcor(backend, monkeypatch):
    dcor = pytest.importorskip("dcor")
    monkeypatch.setattr(dependence, "SORTED_FROM_ROWS", 1)
    assert gclfast.partial_distance_correlation(X, Y, Z, backend=backend) == near(
        dcor.partial_distance_correlation(X, Y, Z)
    )
    assert gclfast.energy_distance(X, Y[:7], backend=backend) == near(
        dcor.energy_distance(X, Y[:7])
    )
    tied = X.round()
    for unbiased, peer in (
        (False, dcor.distance_correlation_sqr),
        (True, dcor.u_distance_correlation_sqr),
    ):
        options = {"squared": True, "unbiased": unbiased, "backend": backend}
        expected = np.array([[peer(a, b, method="naive") for b in Z.T] for a in tied.T])
        assert gclfast.distance_correlation_matrix(tied, Z, **options) == near(expected)
        assert gclfast.distance_correlation(tied[:, 0], Z[:, 0], **options) == near(expected[0, 0])


def test_the_chi_squared_test_beside_hyppo(backend):
    peer = pytest.importorskip("hyppo.independence").Dcorr()
    for y in (Z, noise(40, 2, seed=9).numpy()):
        found = gclfast.independence_test(X, y, method="chi2", backend=backend)
        assert tuple(found) == near(tuple(peer.test(X, y, auto=True)))


@pytest.mark.parametrize("statistic", ["dcor", "hsic"])
def test_the_chi_squared_test_follows_its_formula(statistic):
    from scipy.stats import chi2

    test = partial(gclfast.independence_test, method="chi2", statistic=statistic)
    value, p = test(X, Z)
    gaussian = gclfast.hsic(X, Z, kernel="gaussian", normalized=True, unbiased=True)
    assert value == near(
        gaussian
        if statistic == "hsic"
        else gclfast.distance_correlation(X, Z, squared=True, unbiased=True)
    )
    assert p == near(chi2.sf(40 * value + 1, 1))
    assert test(X, np.ones(40)) == (0, 1)
    assert all(map(math.isnan, test(X, np.full(40, np.nan))))


def test_sorted_permutations_give_the_same_p_value(monkeypatch):
    x, y = X[:, 0].round(), noise(40, seed=3).numpy().round()
    expected = gclfast.independence_test(x, y, seed=0, backend="torch")
    monkeypatch.setattr(dependence, "SORTED_FROM_ROWS", 1)
    assert tuple(gclfast.independence_test(x, y, seed=0)) == near(tuple(expected))
    assert 0.05 < expected.pvalue < 1


def test_many_sorted_rows_agree_with_their_pairs(monkeypatch):
    x, y = (z.requires_grad_() for z in dependent(20_000, 1, 1))
    found = []
    for least in (1, math.inf):
        monkeypatch.setattr(dependence, "SORTED_FROM_ROWS", least)
        value = gclfast.distance_correlation(x, y, squared=True, unbiased=True)
        found.append((value, *torch.autograd.grad(value, (x, y))))
    torch.testing.assert_close(*found, atol=1e-12, rtol=0)


@pytest.mark.parametrize("side", [1, -1])
def test_an_outlier_costs_sorted_scalars_no_digits(side):
    x, y = (z[:, 0].numpy() for z in dependent(3000, 1, 1))
    values = []
    for outlier in (10, 1e15):
        x[5] = side * outlier
        values.append(gclfast.distance_covariance(x, y, unbiased=True))
    assert values[1] == pytest.approx(values[0], rel=1e-12)
    x[6] = math.nan
    assert math.isnan(gclfast.distance_covariance(x, y))


@pytest.mark.parametrize("width", [1, 3, 30])
@pytest.mark.parametrize(
    "function",
    [
        gclfast.distance_correlation,
        partial(gclfast.distance_covariance, exponent=0.7),
        partial(gclfast.distance_covariance, exponent=2),
        partial(gclfast.hsic, normalized=True),
        partial(gclfast.hsic, kernel="gaussian", bandwidth=9.0, normalized=True),
    ],
)
def test_whole_weights_are_repeated_rows(function, width, backend, monkeypatch):
    monkeypatch.setattr(dependence, "SORTED_FROM_ROWS", 1)
    (x, y), counts = (z.numpy() for z in dependent(40, width, width)), np.arange(40) % 4
    expected = function(x.repeat(counts, 0), y.repeat(counts, 0), backend=backend)
    x[0] = 1e6
    assert function(x, y, weights=counts, backend=backend) == near(expected)
    assert function(x, y, weights=1e-200 * counts, backend=backend) == near(expected)


@pytest.mark.parametrize(("n", "width", "ratio"), [(5, 1, 1e8), (100, 12, 1e9), (90, 1, 1e5)])
def test_one_dominant_weight(n, width, ratio, monkeypatch):
    monkeypatch.setattr(dependence, "SORTED_FROM_ROWS", 50)
    (x, y), weights = (z.numpy() for z in dependent(n, width, width)), np.ones(n)
    weights[2] = ratio
    for function in (
        gclfast.distance_correlation,
        partial(gclfast.hsic, kernel="gaussian", normalized=True),
    ):
        assert function(x, y, weights=weights) == near(
            function(x, y, weights=weights, backend="torch")
        )
    weights[2] = 1e13
    with pytest.raises(gclfast.InputError, match="Cap the weights"):
        gclfast.distance_correlation(x, y, weights=weights)


def test_a_tensor_bandwidth_is_learned_beside_arrays():
    bandwidth = torch.nn.Parameter(torch.tensor(2.0))
    for function in (gclfast.mmd, partial(gclfast.hsic, kernel="gaussian")):
        slope = (function(X, Y, bandwidth=2.001) - function(X, Y, bandwidth=1.999)) / 0.002
        (found,) = torch.autograd.grad(function(X, Y, bandwidth=bandwidth), bandwidth)
        assert found.item() == pytest.approx(slope, rel=1e-4)


def test_equal_weights_change_nothing(backend):
    for kernel in ("linear", "gaussian"):
        hsic = partial(gclfast.hsic, X, Y, kernel=kernel, backend=backend)
        assert hsic(weights=[3] * 40) == near(hsic())


def test_mmd_follows_its_formula(backend):
    def mean(a, b):
        return np.exp(-cdist(a, b, "sqeuclidean") / 5).mean()

    expected = mean(X, X) + mean(Y[:7], Y[:7]) - 2 * mean(X, Y[:7])
    assert gclfast.mmd(X, Y[:7], bandwidth=5, backend=backend) == near(expected)


@pytest.mark.parametrize("shape", [(40, 5), (7, 300)], ids=["tall", "wide"])
def test_the_losses_follow_their_formulas(shape, backend):
    n, d = shape
    x, y = (0.8 * z.numpy() for z in dependent(n, d, d))
    cov, pearson, off = np.cov(x.T, y.T), np.corrcoef(x.T, y.T), 1 - np.eye(d)
    assert gclfast.covariance(x, y, backend=backend) == near(cov[:d, d:])
    vicreg = 25 * ((x - y) ** 2).mean() + 25 * (1 - np.sqrt(cov.diagonal() + 1e-4)).clip(0).mean()
    vicreg += (off * (cov[:d, :d] ** 2 + cov[d:, d:] ** 2)).sum() / d
    assert gclfast.vicreg(x, y, backend=backend) == near(vicreg)
    excess = pearson * (n - 1) / n - np.eye(2 * d)
    cca = -excess[:d, d:].trace() + 1e-3 * (excess[:d, :d] ** 2 + excess[d:, d:] ** 2).sum()
    assert gclfast.cca_ssg(x, y, backend=backend) == near(cca)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("scale", [1, 3e-3, 1e-6, 1e-30, 0, 1e18])
@pytest.mark.parametrize("shape", [(40, 5), (7, 300)], ids=["tall", "wide"])
def test_barlow_twins_normalises_like_batch_norm(shape, scale, dtype, backend):
    def published(x, y):
        a, b = (functional.batch_norm(z, None, None, training=True) for z in (x, y))
        squares = (a.T @ b / len(x) - torch.eye(shape[1])).square()
        return squares.trace() + 0.005 * (squares.sum() - squares.trace())

    x, y = dependent(*shape, shape[1], dtype)
    x[:, 0] *= scale
    value, gradients = evaluate(gclfast.barlow_twins, x, y, backend=backend)
    expected, exact = evaluate(published, x.double(), y.double())
    tolerance = 1e-5 if dtype == torch.float32 else 1e-11
    assert value == pytest.approx(expected, rel=tolerance)
    for gradient, wanted in zip(gradients, exact, strict=True):
        assert (gradient - wanted).norm() <= tolerance * wanted.norm()


def test_both_negatives_give_nt_xent(backend):
    rows = functional.normalize(torch.tensor(np.vstack([X, Y])))
    logits = (rows @ rows.T / 0.2).fill_diagonal_(-math.inf)
    expected = functional.cross_entropy(logits, torch.arange(80).roll(40)).item()
    assert gclfast.info_nce(X, Y, temperature=0.2, negatives="both", backend=backend) == near(
        expected
    )


def test_cka_weighs_each_batchs_hsic_by_its_pairs(backend):
    cka, batches = gclfast.CKA(backend=backend), (slice(15), slice(15, None))
    for rows in batches:
        cka.update([X[rows, :, None], np.ones(40)[rows]], [Y[rows], Z[rows]])

    def total(a, b):
        first, second = (gclfast.hsic(a[rows], b[rows], unbiased=True) for rows in batches)
        return 15 * 12 * first + 25 * 22 * second

    expected = [total(X, z) / math.sqrt(total(X, X) * total(z, z)) for z in (Y, Z)]
    assert cka.compute().numpy() == near(np.array([expected, [0, 0]]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nothing_is_left_of_what_is_partialled_out(dtype):
    x, y = dependent(50, 3, 2, dtype)
    assert gclfast.partial_distance_correlation(x, y, 3 * x) == 0


def test_one_column_that_is_not_finite_spoils_only_its_own_entries():
    x = X.copy()
    x[3, 1] = np.inf
    for matrix in (
        gclfast.distance_correlation_matrix(x),
        gclfast.distance_correlation_matrix(x, x),
    ):
        assert np.isnan(matrix).tolist() == [[1 in (i, j) for j in range(3)] for i in range(3)]


def cka_of(*batches):
    cka = gclfast.CKA()
    for batch in batches:
        cka.update(*batch)
    return cka.compute()


@pytest.mark.parametrize("last", range(6))
def test_a_short_last_batch_barely_moves_cka(last):
    x, y = dependent(1024 + last, 16, 16)
    *full, short = (([x[k : k + 256]], [y[k : k + 256]]) for k in range(0, 1025, 256))
    tolerance = 0 if last < 4 else 1e-3
    torch.testing.assert_close(cka_of(*full, short), cka_of(*full), atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gclfast.hsic(X, Y, weights=np.ones(39)), r"shape \(40,\)"),
        (lambda: gclfast.hsic(X, Y, weights=np.zeros(40)), "not all 0"),
        (lambda: gclfast.distance_correlation(X, Y, weights=X[:, 0]), "at least 0"),
        (lambda: gclfast.distance_covariance(X, Y, weights=np.full(40, np.nan)), "finite"),
        (lambda: gclfast.hsic(X, Y, weights=np.ones(40), unbiased=True), "takes no weights"),
        (lambda: gclfast.hsic(X, Y, weights=torch.ones(40, requires_grad=True)), "detach"),
        (lambda: gclfast.info_nce(X, Y, temperature=torch.tensor(-1.0)), "at least 1e-05"),
        (lambda: gclfast.info_nce(X, Y, temperature=torch.ones(2)), "one real number"),
        (lambda: gclfast.info_nce(X, Y, negatives="all"), "other, both"),
        (lambda: gclfast.mmd(X, Y, bandwidth=torch.tensor(0.0)), "above 0"),
        (lambda: gclfast.energy_distance(X, Z), "equal widths"),
        (lambda: gclfast.partial_distance_correlation(X, Y, Z[:9]), "x and z need equal row"),
        (lambda: gclfast.vicreg(X, Y, variance=-1), "variance must be"),
        (lambda: gclfast.independence_test(X[:3], Y[:3], method="chi2"), "at least 4 rows"),
        (cka_of, "Call update first"),
        (lambda: cka_of(([X[:3]], [Y[:3]])), "no batch of 4 rows"),
        (lambda: cka_of((X, [Y])), "must be a list"),
        (lambda: cka_of(([X], [Y[:9]])), "equal row counts"),
        (lambda: cka_of(([X], [Y]), ([X, X], [Y])), r"had \(1, 1\) layers"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(gclfast.InputError, match=cause):
        call()
