"""The checks of every statistic beside outliers. A subclass supplies `device`."""

import math
from functools import partial

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gclfast
from support.compare import (
    GRADIENT_TOLERANCE,
    STATISTICS,
    VALUE_TOLERANCE,
    VANISHING_TOLERANCE,
    Statistic,
    evaluate,
    two_view,
)
from support.inputs import dependent, noise

_UNBIASED = partial(gclfast.distance_correlation, squared=True, unbiased=True)
BESIDE_OUTLIERS = STATISTICS | {
    "dcor-2-unbiased": Statistic(partial(_UNBIASED, exponent=2)),
    "dc-alone": two_view("dc", "none"),
    "gaussian-alone": two_view("hsic-gaussian", "none"),
    "infonce-dcd": two_view("infonce", "dcd"),
}
# Each puts outliers into x and y in place. An index of `...` stands for the whole row.
PLACES = {
    "an entry of x": [(0, 7, 1)],
    "an entry of both": [(0, 7, 1), (1, 7, 1)],
    "entries of different rows": [(0, 7, 1), (1, 9, 0)],
    "a row of y": [(1, 7, ...)],
    "the first row of both": [(0, 0, ...), (1, 0, ...)],
    "an entry of each of many rows": [(side, k, k) for side in (0, 1) for k in range(4)],
}


def with_outliers(n, width, dtype, place, size, seed=0):
    pair = dependent(n, width, width, dtype, seed)
    for side, row, column in PLACES[place]:
        pair[side][row, column] = size * (pair[side][row] if column is ... else 1)
    return pair


def assert_exact_beside_outliers(name, x, y, size, device):
    statistic = BESIDE_OUTLIERS[name]
    value, gradients = evaluate(statistic.function, x, y, device=device, backend="native")
    expected, exact = evaluate(statistic.function, x.double(), y.double(), backend="torch")
    value_limit, gradient_limit = VALUE_TOLERANCE[x.dtype], GRADIENT_TOLERANCE[x.dtype]
    if name in ("dcor-unbiased", "dcor-partial"):
        # U-centring removes an outlier's distances, but not their rounding to float64.
        value_limit += 1e-15 * size
        gradient_limit += 1e-14 * size
    if abs(expected) > torch.finfo(x.dtype).max:
        assert value == math.copysign(math.inf, expected)
        return
    scale = max(abs(expected), 1) if statistic.normalized else 10 * abs(expected)
    if name == "energy":
        scale += size / len(x)  # It is a difference of mean distances, which the outliers set.
    if name in ("energy", "gaussian-mixture"):
        gradient_limit += 1e-14 * size  # The reference rounds two outliers' own difference.
    assert abs(value - expected) <= value_limit * scale
    for z, gradient, wanted in zip((x, y), gradients, exact, strict=True):
        # Where the gradient vanishes, ask how far its error moves the value as each row moves by
        # its own distance from the others.
        reach = (z.double() - z.double().median(0).values).norm(dim=1)
        drift = (gradient - wanted).norm(dim=1) @ reach.clamp_min(reach.median())
        close = (gradient - wanted).norm() <= gradient_limit * wanted.norm()
        assert close or drift <= 10 * VANISHING_TOLERANCE[x.dtype] * scale


class OutlierSuite:
    examples = 25

    @pytest.mark.parametrize("name", BESIDE_OUTLIERS)
    def test_every_statistic_is_exact_beside_outliers(self, device, name):
        @settings(max_examples=self.examples)
        @example((120, 4), torch.float32, "the first row of both", 12, 0)
        @example((70, 20), torch.float64, "an entry of both", 9, 0)
        @given(
            st.sampled_from([(120, 4), (70, 20), (20, 30)]),
            st.sampled_from([torch.float32, torch.float64]),
            st.sampled_from(list(PLACES)),
            st.integers(2, 12),
            st.integers(0, 99),
        )
        def check(shape, dtype, place, digits, seed):
            size = 10.0 ** min(digits, BESIDE_OUTLIERS[name].outlier_digits)
            x, y = with_outliers(*shape, dtype, place, size, seed)
            assert_exact_beside_outliers(name, x, y, size, device)

        check()

    @pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
    @pytest.mark.parametrize("name", ["cka-unbiased", "hsic-unbiased", "dcor-2-unbiased"])
    def test_a_code_for_missing_values_among_many_rows(self, device, name, dtype):
        x = noise(1100, 5, dtype=dtype)
        y = x + 0.5 * noise(1100, 5, seed=1, dtype=dtype)
        x[3, 2] = y[3, 2] = 999_999_999
        assert_exact_beside_outliers(name, x, y, 1e9, device)

    @pytest.mark.parametrize(("n", "period"), [(630, 10), (631, 10), (189, 3), (256, 4)])
    def test_outliers_at_regular_places(self, device, n, period):
        x, y = dependent(n, 4, 4, torch.float32)
        x[::period] = y[::period] = 999_999_999
        loss = gclfast.TwoViewLoss("hsic-gaussian", "none")
        value, expected = loss(x.to(device), y.to(device)), loss(x.double(), y.double())
        assert value.item() == pytest.approx(expected.item(), abs=2e-6)

    @pytest.mark.parametrize("code", [999_999_999, math.nan])
    @pytest.mark.parametrize("width", [4, 40], ids=["folded", "applied"])
    def test_rows_that_are_left_out_change_nothing(self, device, code, width):
        x, y = dependent(150, width, width, torch.float32)
        x[50:] = y[50:] = code
        loss, weight = gclfast.TwoViewLoss("dc", "none"), noise(width, 3, dtype=torch.float32)
        rows = torch.arange(50)
        chosen = evaluate(
            lambda *z: loss(*z[:2], projection=z[2], rows=rows), x, y, weight, device=device
        )
        alone = evaluate(
            lambda *z: loss(*z[:2], projection=z[2]), x[:50], y[:50], weight, device=device
        )
        torch.testing.assert_close(
            (chosen[0], chosen[1][2]), (alone[0], alone[1][2]), atol=0, rtol=0
        )

    @pytest.mark.parametrize("backend", ["native", "torch"])
    @pytest.mark.parametrize(
        ("consistency", "n"), [("mc", 64), ("mc", 300), ("dc", 64), ("dc", 300), ("infonce", 64)]
    )
    def test_a_projection_of_offset_rows(self, device, consistency, n, backend):
        inputs = [z + 1e4 for z in dependent(n, 32, 32, torch.float32)]
        inputs.append(noise(32, 16, dtype=torch.float32))
        rows = torch.arange(0, n, 2) if n > 64 else None
        ours, plain = (gclfast.TwoViewLoss(consistency, backend=b) for b in (backend, "torch"))
        value, gradients = evaluate(
            lambda a, b, w: ours(a, b, projection=w, rows=rows), *inputs, device=device
        )
        expected, exact = evaluate(
            lambda a, b, w: plain(a @ w, b @ w, rows=rows), *(z.double() for z in inputs)
        )
        assert value == pytest.approx(expected, abs=2e-6)
        for gradient, wanted in zip(gradients, exact, strict=True):
            assert (gradient - wanted).norm() <= 1e-4 * wanted.norm()
