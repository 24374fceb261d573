"""Known answers, invariances, and what the public functions accept and refuse."""

import json
import math
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gclfast
from gclfast.errors import InputError
from gclfast.runtime.counter_rng import bandwidth_rows
from support.compare import STATISTICS, evaluate
from support.inputs import HARD, dependent, noise
from support.processes import run_python

each_backend = pytest.mark.parametrize("backend", ["native", "torch"])
DEPENDENCE = ["rv", "cka-unbiased", "dcor", "dcor-unbiased", "dcor-0.5", "gaussian-cka"]
samples = st.builds(
    dependent, st.integers(6, 90), st.integers(1, 30), st.integers(1, 30), seed=st.integers(0, 99)
)


@given(st.sampled_from(DEPENDENCE), samples, st.floats(-1e3, 1e3), st.integers(-30, 30))
def test_invariances(name, pair, shift, magnitude):
    (x, y), function = pair, partial(STATISTICS[name].function, backend="native")
    expected = pytest.approx(function(x, y).item(), abs=1e-9)
    rotation, order = torch.linalg.qr(noise(x.shape[1], x.shape[1])).Q, noise(len(x)).argsort()
    assert function(y, x).item() == expected
    assert function(x + shift, y).item() == expected
    assert function(x @ rotation, y).item() == expected
    assert function(x * 10.0**magnitude, -y).item() == expected
    assert function(x[order], y[order]).item() == expected


@given(st.sampled_from(DEPENDENCE), samples)
def test_range(name, pair):
    x, y = (z.float() for z in pair)
    function = partial(STATISTICS[name].function, backend="native")
    assert (-1 if STATISTICS[name].unbiased else 0) < function(x, y) < 1
    assert 1 - 2e-6 <= function(x, x) <= 1


@given(samples)
def test_exponent_two_is_rv_is_linear_cka(pair):
    expected = pytest.approx(
        gclfast.distance_correlation(*pair, exponent=2, squared=True, backend="torch").item(),
        abs=1e-12,
    )
    assert gclfast.distance_correlation(*pair, exponent=2, squared=True).item() == expected
    assert gclfast.rv_coefficient(*pair).item() == expected
    assert gclfast.hsic(*pair, normalized=True).item() == expected


def test_large_inputs_have_known_answers_in_little_memory():
    report = run_python("""
        import json, numpy as np, torch, gclfast
        from gclfast.runtime.memory import peak_memory_mb
        start = peak_memory_mb()
        x, y = np.tile([1, 2, 3], 10_000), np.tile([10, 20, 5], 10_000)
        values = [gclfast.distance_correlation(x, y, exponent=e) for e in (1, 0.5)]
        values.append(gclfast.distance_correlation(torch.Tensor(x), torch.Tensor(y)).item())
        wide = torch.randn(100, 50_000, generator=torch.Generator().manual_seed(0))
        values.append(gclfast.hsic(wide, 2 * wide, normalized=True).item())
        values.append(gclfast.rv_coefficient(wide, 2 * wide, center=False).item())
        print(json.dumps([values, peak_memory_mb() - start]))
    """)
    values, megabytes = json.loads(report)
    assert values[:2] == pytest.approx([0.7621991222, 0.9310031264], abs=1e-10)
    assert values[2:] == pytest.approx([0.7621991222, 1, 1], abs=2e-6)
    assert megabytes < 300


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_large_offset_costs_no_digits(dtype):
    x = (10**9 + np.arange(1000)).astype(dtype)
    assert gclfast.distance_correlation(x, 3 * x) == pytest.approx(1, abs=1e-12)
    assert gclfast.distance_correlation(
        torch.from_numpy(x), torch.from_numpy(3 * x)
    ) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("n", [70_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_many_independent_rows_are_near_zero(n):
    x, y = (noise(n, 2, seed=seed, dtype=torch.float32) for seed in range(2))
    assert abs(gclfast.distance_correlation(x, y, squared=True, unbiased=True)) < 1e-3


@each_backend
@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_normalised_hsic_ignores_scale(backend, kernel, factor):
    x = noise(60, 7, dtype=torch.float32)
    value = gclfast.hsic(x, factor * x, kernel=kernel, normalized=True, backend=backend)
    assert value.item() == pytest.approx(1, abs=2e-6)


@pytest.mark.parametrize("name", [*DEPENDENCE, "mc", "dcd", "sr", "infonce"])
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_float64_at_the_ends_of_its_range(name, factor):
    (x, y), function = dependent(40, 11, 11), partial(STATISTICS[name].function, backend="native")
    expected, (exact, _) = evaluate(function, x, y)
    value, (gradient, _) = evaluate(function, x * factor, y)
    assert value == pytest.approx(expected, abs=1e-12)
    torch.testing.assert_close(gradient * factor, exact)


@pytest.mark.parametrize("factor", [1e-20, 1e18])
def test_distance_covariance_keeps_the_scale(factor):
    x, y = dependent(50, 12, 3, torch.float32)
    expected = factor * gclfast.distance_covariance(x, y).item()
    assert gclfast.distance_covariance(x * factor, y * factor).item() == pytest.approx(
        expected, rel=1e-5, abs=0
    )


@each_backend
def test_gaussian_hsic_where_the_median_distance_is_zero(backend):
    x, y = dependent(100, 12, 2, torch.float32)
    value, gradients = evaluate(
        gclfast.hsic, HARD["collapsed"](x), y, kernel="gaussian", backend=backend
    )
    assert 0 < value < 1
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert gclfast.hsic(torch.ones(100), y, kernel="gaussian", backend=backend) == 0


def test_the_bias_on_wide_data():
    x, y = noise(64, 512), noise(64, 512, seed=1)
    assert gclfast.hsic(x, y, normalized=True) == pytest.approx(0.89, abs=0.01)
    assert abs(gclfast.hsic(x, y, normalized=True, unbiased=True)) < 0.1


@each_backend
def test_a_negative_unbiased_estimate_has_the_root_zero(backend):
    x, y = torch.tensor([0.0, 1, 2, 3]), torch.tensor([0.0, 3, 1, 2])
    assert gclfast.distance_correlation(x, y, squared=True, unbiased=True, backend=backend) < 0
    value, gradients = evaluate(gclfast.distance_correlation, x, y, unbiased=True, backend=backend)
    assert value == 0
    assert not gradients[0].any()


@pytest.mark.parametrize("name", ["rv", "mc", "mc-dcd", "dcor", "gaussian-cka", "infonce"])
def test_half_precision_is_promoted(name):
    x, y = (z.half() * 20 for z in dependent(30_000, 2, 2))
    function = partial(STATISTICS[name].function, backend="native")
    expected, (exact, _) = evaluate(function, x.float(), y.float())
    with torch.autocast("cpu", dtype=torch.float16):
        value = function(x.requires_grad_(), y)
    (gradient,) = torch.autograd.grad(value * 1024, x)
    assert (value.item(), value.dtype, gradient.dtype) == (expected, torch.float32, torch.float16)
    assert (gradient.double() / 1024 - exact).norm() < 1e-2 * exact.norm()


@each_backend
@pytest.mark.parametrize("kind", ["whitened", "zero", "rank-3"])
def test_spectral_regularization_has_finite_gradients(backend, kind):
    z = noise(64, 8)
    x = {"whitened": torch.linalg.qr(z - z.mean(0)).Q, "zero": 0 * z, "rank-3": z[:, :3] @ z[:3]}[
        kind
    ]
    value, (gradient,) = evaluate(gclfast.spectral_regularization, x.float(), backend=backend)
    assert gradient.isfinite().all()
    assert (value > 0.1) == (kind == "rank-3")
    if backend == "native" and kind != "rank-3":
        assert not gradient.any()


@each_backend
@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_non_finite_numpy_input_gives_nan(backend, name, poison):
    for width in (1, 3):
        x, y = (z.numpy() for z in dependent(12, width, width))
        x[5, 0] = poison
        assert math.isnan(STATISTICS[name].function(x, y, backend=backend))


@pytest.mark.parametrize("name", STATISTICS)
def test_arrays_lists_and_integers_give_a_float(name):
    function = partial(STATISTICS[name].function, backend="auto")
    x, y = (z.mul(9).round() for z in dependent(12, 2, 2))
    expected = function(x, y).item()
    frozen = x.numpy().astype(">f8")
    frozen.flags.writeable = False
    backwards = y.flip(0).numpy()[::-1]
    for pair in (
        (x.numpy(), y.numpy()),
        (x.tolist(), y.tolist()),
        (x.long(), y.int()),
        (frozen, backwards),
    ):
        value = function(*pair)
        assert type(value) is float
        assert value == pytest.approx(expected, rel=1e-15)


def test_a_tensor_beside_labels_stays_differentiable():
    x, labels = noise(20, 3, dtype=torch.float32), np.arange(20) % 2
    value, (gradient,) = evaluate(lambda z: gclfast.distance_correlation(z, labels), x)
    assert value == pytest.approx(gclfast.distance_correlation(x.numpy(), labels))
    assert gradient.any()


ONES = torch.ones(5, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gclfast.distance_correlation(ONES, ONES.T), r"\(5, 2\) and \(2, 5\).*y\.T"),
        (lambda: gclfast.matrix_correlation(ONES, ONES[:, 0]), "equal widths"),
        (lambda: gclfast.info_nce(ONES, ONES[:, 0]), "equal widths"),
        (lambda: gclfast.rv_coefficient(ONES[:0], ONES[:0]), "x is empty"),
        (lambda: gclfast.spectral_regularization(ONES[:, :0]), "x is empty"),
        (lambda: gclfast.hsic(ONES[None], ONES), r"\(1, 5, 2\)"),
        (lambda: gclfast.distance_correlation(ONES, ONES, exponent=0), "above 0 and at most 2"),
        (lambda: gclfast.distance_correlation(ONES, ONES, exponent=math.nan), "exponent"),
        (lambda: gclfast.hsic(ONES, ONES, kernel="rbf"), "linear, gaussian"),
        (lambda: gclfast.hsic(ONES, ONES, bandwidth=1.0), 'kernel="gaussian"'),
        (lambda: gclfast.hsic(ONES, ONES, kernel="gaussian", bandwidth=0), "bandwidth"),
        (lambda: gclfast.info_nce(ONES, ONES, temperature=-1), "temperature"),
        (lambda: gclfast.channel_decorrelation(ONES, mask=ONES), r"shape \(2, 2\)"),
        (lambda: gclfast.channel_decorrelation(ONES, mask=torch.eye(2).requires_grad_()), "torch"),
        (lambda: gclfast.rv_coefficient(ONES, ONES, backend="cuda"), "auto, native, torch"),
        (lambda: gclfast.rv_coefficient(["a", "b"], [1, 2]), "real numbers"),
        (lambda: gclfast.rv_coefficient([[1], [1, 2]], [1, 2]), "not an array"),
        (lambda: gclfast.rv_coefficient(ONES * 1j, ONES), "must be real"),
        (lambda: gclfast.rv_coefficient(ONES.to_sparse(), ONES), "to_dense"),
        (lambda: gclfast.rv_coefficient(np.ma.masked_equal([1, 2], 1), [1, 2]), "masked"),
        (lambda: gclfast.rv_coefficient(ONES, ONES.to("meta")), "one device"),
        (lambda: gclfast.TwoViewLoss("nce"), "Did you mean"),
        (lambda: gclfast.TwoViewLoss("none", "none"), "no loss is left"),
        (lambda: gclfast.TwoViewLoss(beta=-1), "beta"),
        (lambda: gclfast.TwoViewLoss("dc", subset=1), "subset"),
        (lambda: gclfast.TwoViewLoss()(ONES, ONES, projection=ONES), r"weight\.T"),
        (lambda: gclfast.TwoViewLoss()(ONES.numpy(), ONES.numpy(), projection=ONES.T), "tensors"),
        (lambda: gclfast.TwoViewLoss("dc")(ONES, ONES, rows=ONES[:, 0] > 0), "nonzero"),
        (lambda: gclfast.independence_test(ONES, ONES, permutations=0), "permutations"),
        (lambda: gclfast.independence_test(ONES, ONES, statistic="rv"), "dcor, hsic"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_subset_samples_rows_for_the_pairwise_term_alone():
    x, y = dependent(200, 4, 4)
    torch.manual_seed(0)
    rows = torch.randperm(200)[:50]
    torch.manual_seed(0)
    expected = gclfast.TwoViewLoss("dc", "none")(
        x[rows], y[rows]
    ) + 2 * gclfast.channel_decorrelation(x, y)
    torch.testing.assert_close(gclfast.TwoViewLoss("dc", beta=2, subset=50)(x, y), expected)
    assert gclfast.TwoViewLoss("dc", subset=500)(x, y) == gclfast.TwoViewLoss("dc")(x, y)
    assert gclfast.TwoViewLoss("mc", subset=50)(x, y) == gclfast.TwoViewLoss("mc")(x, y)


@pytest.mark.parametrize(
    "call",
    [
        "distance_correlation(x, x)",
        "info_nce(x, x)",
        "independence_test(x[:6000], x[:6000], permutations=10**6)",
    ],
)
def test_ctrl_c_ends_a_call_that_would_take_many_minutes(call):
    code = (
        "import signal, torch, gclfast; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"x = torch.randn(1_500_000, 9); print(flush=True); gclfast.{call}"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(timeout=2)
            child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=60)[1].decode()
        finally:
            child.kill()
    assert "KeyboardInterrupt" in errors


@pytest.mark.parametrize("kind", ["interleaved groups", "one point in the whole sample"])
def test_the_median_heuristic_on_more_rows_than_it_samples(kind):
    x = noise(2048, 3)
    if kind == "interleaved groups":
        x[1::2] += 5
    else:
        x[bandwidth_rows(2048, x.device)] = 0
    y, order = x + noise(2048, 3, seed=1), noise(2048, seed=2).argsort()
    cka = partial(gclfast.hsic, kernel="gaussian", normalized=True)
    value = cka(1e-3 * x, y).item()
    assert value == pytest.approx(cka(x, y, backend="torch").item(), abs=1e-12)
    assert value == pytest.approx(cka(x[order], y[order]).item(), abs=0.06)


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        *(("dcor-unbiased", entry) for entry in (1e4, 999999.0, 1e8)),
        *(("gaussian-cka", entry) for entry in (1e12, 1e20, 9.97e36)),
        ("dcor", 1e20),
    ],
)
def test_one_wild_entry_in_float32_is_never_a_wrong_number(name, entry):
    x, y = dependent(200, 20, 20, torch.float32)
    x[7, 0] = entry
    function = partial(STATISTICS[name].function, backend="native")
    expected = function(x.double(), y.double(), backend="torch").item()
    assert function(x, y).item() == pytest.approx(expected, abs=2e-6)
    torch.compiler.reset()
    compiled = torch.compile(function, backend="eager")(x, y).item()
    assert compiled == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("condition", [1e1, 1e2, 1e3, 1e4])
def test_a_whitening_projection_keeps_float32_accurate(condition):
    rotation, spread = (
        torch.linalg.qr(noise(32, 32)).Q,
        torch.logspace(0, -math.log10(condition), 32),
    )
    a, b = (((z * spread) @ rotation).float() for z in dependent(2000, 32, 32))
    inputs = a, b, (rotation.T / spread).float()
    loss = gclfast.TwoViewLoss()
    value, gradients = evaluate(lambda a, b, w: loss(a, b, projection=w), *inputs)
    expected, exact = evaluate(lambda a, b, w: loss(a @ w, b @ w), *(z.double() for z in inputs))
    assert value == pytest.approx(expected, abs=2e-6)
    assert (gradients[2] - exact[2]).norm() <= 1e-4 * exact[2].norm()


@pytest.mark.parametrize("row", [-1, 20])
def test_rows_outside_the_views_are_refused(row):
    x = torch.randn(20, 3)
    with pytest.raises(ValueError, match="rows must index the 20 rows"):
        gclfast.TwoViewLoss("dc")(x, x, rows=torch.tensor([0, 1, row]))
