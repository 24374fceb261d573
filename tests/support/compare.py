"""Compares the native kernels with the float64 reference, at the documented tolerances."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

import gclfast
from support.inputs import noise

VALUE_TOLERANCE = {torch.float32: 2e-6, torch.float64: 1e-12}
GRADIENT_TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-9}
# Where the gradient vanishes, its error is bounded relative to the input instead.
VANISHING_TOLERANCE = {torch.float32: 5e-6, torch.float64: 1e-12}


class Statistic(NamedTuple):
    function: object
    equal_widths: bool = False
    unbiased: bool = False
    normalized: bool = True
    outlier_digits: int = 12  # Beside a larger outlier, the statistic itself loses digits.
    temperature: float = 1  # A cold one magnifies the rounding of float32 logits.


def _cold(temperature, wrap=lambda function: function, **options):
    function = wrap(partial(gclfast.info_nce, temperature=temperature, **options))
    return Statistic(function, equal_widths=True, temperature=temperature)


def _masked(x, y, backend):
    mask = noise(len(x[0]), len(x[0]), seed=9).abs()
    return gclfast.channel_decorrelation(x, y, mask=mask, backend=backend)


def _each_view_alone(x, y, backend):
    dcd, sr = gclfast.channel_decorrelation, gclfast.spectral_regularization
    return dcd(x, backend=backend) + sr(y, backend=backend)


def weighted(function, skew=1):
    def statistic(x, y, backend):
        weights = noise(len(x), seed=4).abs() ** (skew if len(x) > 8 else 1)
        weights[2::5] = 0
        return function(x, y, weights=weights, backend=backend)

    return statistic


def contracted(function, alone=False):
    """Turn a matrix into a number that depends on each entry in its own way."""

    def statistic(x, y, backend):
        matrix = function(*[torch.hstack([x, y])] if alone else (x, y), backend=backend)
        weights, values = 1 + noise(*matrix.shape, seed=6).abs(), torch.as_tensor(matrix).double()
        total = (values.square() * (weights / weights.sum()).to(values)).sum()
        return total.to(matrix.dtype) if torch.is_tensor(matrix) else total.item()

    return statistic


def _partial(x, y, backend):
    return gclfast.partial_distance_correlation(
        x, y, np.random.default_rng(8).standard_normal((len(x), 2), np.float32), backend=backend
    )


def two_view(*terms):
    def loss(x, y, backend):
        return gclfast.TwoViewLoss(*terms, 0.7, 0.4, backend=backend)(x, y)

    return Statistic(loss, equal_widths=True)


_dcor = partial(gclfast.distance_correlation, squared=True)
_cka = partial(gclfast.hsic, normalized=True)
_gaussian = partial(gclfast.hsic, kernel="gaussian")


def _with_classes(function, keyword, **options):
    """Give a statistic classes of several sizes, down to one row, in place of y or beside it."""

    def statistic(x, y, backend):
        classes = 7 * torch.arange(len(x)) % 11 % 5 * 10**9
        classes[-1] = -3
        if keyword != "categorical":
            return function(x, y, **{keyword: classes}, **options, backend=backend)
        return sum(
            function(z, classes, categorical=True, **options, backend=backend) for z in (x, y)
        )

    return statistic


def _weighed(losses):
    """Give each row's loss a weight of its own, and some a negative one."""
    weights = 0.5 + noise(math.prod(np.shape(losses)), seed=3)
    weights /= weights.abs().sum()
    if torch.is_tensor(losses):
        return (losses * weights.to(losses)).sum()
    return float((losses * weights.numpy()).sum())


def _one_way(function, **options):
    """Half of the rows of x are queries."""

    def statistic(x, y, backend, **more):
        return _weighed(function(x[: len(x) // 2 + 1], y, **options, **more, backend=backend))

    return statistic


def _each_row(x, y, backend):
    return _weighed(gclfast.info_nce(x, y, negatives="both", reduction="none", backend=backend))


def _projected(x, y, backend):
    # So few directions could take a strong dependence beyond 1, where the value is cut off.
    mixed = y - 2 * y.roll(1, 0) if torch.is_tensor(y) else np.array(y) - 2 * np.roll(y, 1, 0)
    return _dcor(
        x, mixed, projections=4, seed=1, unbiased=True, backend=backend
    ) + gclfast.distance_covariance(x, y, projections=3, seed=2, backend=backend)


def _sigreg(x, y, backend):
    def of(z, slices, knots):
        directions = np.random.default_rng(2).standard_normal((len(z[0]), slices), np.float32)
        return gclfast.sigreg(z, knots=knots, directions=directions, backend=backend)

    return of(x, 37, 17) + of(y, 3, 20)


_ranking = partial(gclfast.info_nce, symmetric=False, reduction="none")
MOMENTS = {
    "rv": Statistic(gclfast.rv_coefficient),
    "rv-uncentred": Statistic(partial(gclfast.rv_coefficient, center=False)),
    "hsic": Statistic(gclfast.hsic, normalized=False),
    "hsic-unbiased": Statistic(partial(gclfast.hsic, unbiased=True), False, True, False),
    "cka-unbiased": Statistic(partial(_cka, unbiased=True), unbiased=True),
    "mc": Statistic(gclfast.matrix_correlation, equal_widths=True),
    "dcd": Statistic(gclfast.channel_decorrelation, equal_widths=True),
    "dcd-masked": Statistic(_masked, equal_widths=True),
    "sr": Statistic(gclfast.spectral_regularization),
    "one-view": Statistic(_each_view_alone),
    "mc-dcd": two_view("mc", "dcd"),
    "rv-sr": two_view("rv", "sr"),
    "covariance": Statistic(contracted(gclfast.covariance), normalized=False),
    "barlow-twins": Statistic(gclfast.barlow_twins, equal_widths=True),
    "vicreg": Statistic(gclfast.vicreg, equal_widths=True, normalized=False),
    "cca-ssg": Statistic(partial(gclfast.cca_ssg, decorrelation=0.1), equal_widths=True),
    "cka-weighted": Statistic(weighted(_cka)),
}
PAIRWISE = {
    "dcor": Statistic(_dcor),
    "dcor-root": Statistic(gclfast.distance_correlation),
    "dcor-unbiased": Statistic(partial(_dcor, unbiased=True), unbiased=True),
    "dcor-0.5": Statistic(partial(_dcor, exponent=0.5)),
    "dcor-1.7": Statistic(partial(_dcor, exponent=1.7)),
    "dcov": Statistic(gclfast.distance_covariance, normalized=False),
    "dcov-2": Statistic(partial(gclfast.distance_covariance, exponent=2), normalized=False),
    "gaussian": Statistic(_gaussian, normalized=False),
    "gaussian-cka": Statistic(partial(_gaussian, normalized=True)),
    "gaussian-unbiased": Statistic(partial(_gaussian, normalized=True, unbiased=True), False, True),
    "infonce": Statistic(gclfast.info_nce, equal_widths=True),
    "infonce-cold": _cold(0.02),
    "dc-dcd": two_view("dc", "dcd"),
    "dcor-weighted": Statistic(weighted(_dcor)),
    "gaussian-weighted": Statistic(weighted(_gaussian, skew=4), normalized=False),
    "dcor-partial": Statistic(_partial, unbiased=True),
    "energy": Statistic(gclfast.energy_distance, equal_widths=True, normalized=False),
    "gaussian-mmd": Statistic(gclfast.mmd, equal_widths=True),
    "infonce-both": Statistic(partial(gclfast.info_nce, negatives="both"), equal_widths=True),
    "infonce-each": Statistic(_each_row, equal_widths=True),
    "infonce-one-way": _cold(0.05, _one_way, **_ranking.keywords),
    "infonce-one-way-both": _cold(0.04, _one_way, **_ranking.keywords, negatives="both"),
    "supcon": Statistic(_with_classes(gclfast.info_nce, "labels", negatives="both"), True),
    "infonce-labels": Statistic(_with_classes(gclfast.info_nce, "labels"), True),
    "infonce-one-way-labels": Statistic(_with_classes(_one_way(_ranking), "labels"), True),
    "sigmoid": Statistic(gclfast.sigmoid_contrastive, equal_widths=True),
    "sigmoid-one-way": Statistic(_one_way(gclfast.sigmoid_contrastive, scale=3, bias=0.5), True),
    "sigreg": Statistic(_sigreg, normalized=False, outlier_digits=2),
    "gaussian-mixture": Statistic(partial(gclfast.mmd, bandwidth=[40, 2, 0.5]), equal_widths=True),
    "dcor-classes": Statistic(_with_classes(_dcor, "categorical")),
    "cka-classes": Statistic(
        _with_classes(_cka, "categorical", unbiased=True), unbiased=True, outlier_digits=2
    ),
    "dcor-groups": Statistic(_with_classes(_dcor, "groups")),
    "dcor-projected": Statistic(_projected, unbiased=True, normalized=False, outlier_digits=4),
}
STATISTICS = MOMENTS | PAIRWISE


def evaluate(function, *inputs, device="cpu", **options):
    """The value and the gradients, in float64 on the CPU."""
    leaves = [z.detach().to(device).requires_grad_() for z in inputs]
    value = function(*leaves, **options)
    assert value.shape == ()
    assert value.dtype == inputs[0].dtype
    # An upstream gradient other than 1 shows whether the backward pass applies it.
    gradients = torch.autograd.grad(value * 0.5, leaves)
    return value.item(), [2 * gradient.cpu().double() for gradient in gradients]


def assert_matches_reference(statistic, x, y, device="cpu", slack=1):
    value, gradients = evaluate(statistic.function, x, y, device=device, backend="native")
    expected, exact = evaluate(statistic.function, x.double(), y.double(), backend="torch")
    if statistic.unbiased and len(x) <= 8:
        slack *= 10
    scale = max(abs(expected), 1) if statistic.normalized else 10 * abs(expected)
    assert abs(value - expected) <= slack * VALUE_TOLERANCE[x.dtype] * scale
    if x.dtype == torch.float32:
        scale *= max(0.1 / statistic.temperature, 1) ** 2
    for z, gradient, wanted in zip((x, y), gradients, exact, strict=True):
        error = (gradient - wanted).norm()
        spread = (z.double() - z.double().mean(0)).norm() or z.double().norm()
        vanishing = wanted.norm() * spread < 0.05 * scale
        assert error <= slack * GRADIENT_TOLERANCE[x.dtype] * wanted.norm() or (
            vanishing and error * spread <= slack * VANISHING_TOLERANCE[x.dtype] * scale
        ), f"gradient error {error:.2e}, norm {wanted.norm():.2e}"
