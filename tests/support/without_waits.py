"""What a GPU does without reading anything back. A subclass supplies `device` and `no_reads`."""

import math
from functools import partial

import pytest
import torch

import gclfast
from support.compare import evaluate
from support.cuda_paths import PATHS, take_path
from support.inputs import dependent, noise

ROWS = 60
CODES = torch.arange(ROWS) ** 2 % 7 + 9 * (torch.arange(ROWS) > 56)
MASSES = noise(ROWS, 1)[:, 0].relu()
GAUSSIAN = partial(gclfast.hsic, kernel="gaussian")
UNBIASED = partial(gclfast.distance_correlation, squared=True, unbiased=True)
# Each gets x, y, the rows' classes, their weights, and a learned number.
LOSSES = {
    "unbiased": lambda x, y, c, w, s, **k: UNBIASED(x, y, **k),
    "weights": lambda x, y, c, w, s, **k: gclfast.distance_correlation(x, y, weights=w, **k),
    "weighted median": lambda x, y, c, w, s, **k: GAUSSIAN(x, y, weights=w, **k),
    "groups": lambda x, y, c, w, s, **k: gclfast.distance_covariance(x, y, groups=c, **k),
    "unbiased groups": lambda x, y, c, w, s, **k: UNBIASED(x, y, groups=c, **k),
    "weighted groups": lambda x, y, c, w, s, **k: GAUSSIAN(x, y, groups=c, weights=w, **k),
    "linear groups": lambda x, y, c, w, s, **k: gclfast.hsic(x, y, groups=c, unbiased=True, **k),
    "classes": lambda x, y, c, w, s, **k: UNBIASED(x + y, c, categorical=True, **k),
    "classes in groups": lambda x, y, c, w, s, **k: GAUSSIAN(
        x + y, c, categorical=True, groups=c % 2, **k
    ),
    "bandwidth": lambda x, y, c, w, s, **k: GAUSSIAN(x, y, bandwidth=50 * s, **k),
    "mmd": lambda x, y, c, w, s, **k: gclfast.mmd(x, y, bandwidth=[9, 20], unbiased=True, **k),
    "temperature": lambda x, y, c, w, s, **k: gclfast.info_nce(x, y, temperature=s, labels=c, **k),
    "sigmoid": lambda x, y, c, w, s, **k: gclfast.sigmoid_contrastive(x, y, scale=s, bias=-s, **k),
    "projections": lambda x, y, c, w, s, **k: UNBIASED(x, y, projections=4, seed=0, **k),
}
SCHEDULED = {
    "temperature": lambda x, y, value: gclfast.info_nce(x, y, temperature=value),
    "bandwidth": lambda x, y, value: GAUSSIAN(x, y, bandwidth=20 * value, normalized=True),
    "scale": lambda x, y, value: gclfast.sigmoid_contrastive(x, y, scale=value),
    "vicreg": lambda x, y, value: gclfast.vicreg(x, y, invariance=value, covariance=value),
    "barlow": lambda x, y, value: gclfast.barlow_twins(x, y, off_diagonal=value),
}


class WithoutWaitsSuite:
    @pytest.mark.parametrize("path", PATHS)
    @pytest.mark.parametrize("name", LOSSES)
    def test_a_loss_is_right_and_reads_nothing_back(
        self, device, no_reads, monkeypatch, name, path
    ):
        take_path(monkeypatch, path)
        x, y = dependent(ROWS, 18, 18, torch.float32)
        given = CODES, MASSES, torch.tensor(0.4)
        exact = partial(LOSSES[name], **dict(zip("cws", given, strict=True)), backend="torch")
        expected, gradients = evaluate(exact, x.double(), y.double())
        leaves = [z.to(device).requires_grad_() for z in (x, y)]
        run = partial(LOSSES[name], *leaves, *(z.to(device) for z in given), backend="native")
        run()
        with no_reads():
            found = torch.autograd.grad(value := run(), leaves)
        assert value.item() == pytest.approx(expected, rel=1e-5, abs=2e-6)
        for gradient, wanted in zip(found, gradients, strict=True):
            assert (gradient.cpu() - wanted).norm() <= 1e-4 * wanted.norm()

    @pytest.mark.parametrize("size", [1e3, 1e9, 1e30])
    def test_an_outlier_gives_a_number(self, device, size):
        x, y = dependent(ROWS, 18, 18, torch.float32)
        x[0, 2] = size
        grouped = partial(UNBIASED, groups=torch.arange(ROWS) % 2)
        for function in (UNBIASED, grouped, GAUSSIAN) if size < 1e12 else (GAUSSIAN,):
            value = function(x.to(device), y.to(device), backend="native").item()
            assert math.isclose(
                value, function(x.double(), y.double(), backend="torch"), abs_tol=3e-6
            )
