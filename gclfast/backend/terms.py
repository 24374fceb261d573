"""These are the unweighted terms of Barlow Twins, VICReg, CCA-SSG and LeJEPA, on any backend.

The public functions add them up, and the trainer also shows each to a callback.
"""

import torch
from torch import Tensor

from gclfast.backend.protocol import Backend

# Barlow Twins normalises each view with torch's BatchNorm, which has this default.
BATCH_NORM_EPSILON = 1e-5
# These are LeJEPA's numbers of directions and of knots, and its last knot.
SLICES, KNOTS, _LAST_KNOT = 1024, 17, 3.0


def barlow_twins_terms(backend: Backend, x: Tensor, y: Tensor) -> dict[str, Tensor]:
    # The divisors n - 1 of these two steps cancel, which leaves BatchNorm's formula.
    a, b = (backend.standardize(z, epsilon=BATCH_NORM_EPSILON) for z in (x, y))
    diagonal, rest = backend.covariance_parts(a, b)
    return {"invariance": (1 - diagonal).square().sum(), "decorrelation": rest}


def vicreg_terms(backend: Backend, x: Tensor, y: Tensor) -> dict[str, Tensor]:
    (x_variances, x_rest), (y_variances, y_rest) = map(backend.covariance_parts, (x, y))
    spreads = [(1 - (z + 1e-4).sqrt()).relu().mean() for z in (x_variances, y_variances)]
    return {
        "invariance": (x - y).square().mean(),
        "variance": (spreads[0] + spreads[1]) / 2,
        "decorrelation": (x_rest + y_rest) / x.shape[1],
    }


def cca_ssg_terms(backend: Backend, x: Tensor, y: Tensor) -> dict[str, Tensor]:
    a, b, (n, d) = backend.standardize(x), backend.standardize(y), x.shape

    def from_identity(view: Tensor, standardized: Tensor) -> Tensor:
        # A channel's own entry is (n - 1) / n, or 0 if it is constant.
        diagonal = standardized.any(0).double() * (n - 1) / n
        rest = backend.channel_decorrelation(view).double() * d * (d - 1)
        return (diagonal - 1).square().sum() + rest

    return {
        "invariance": -(a * b).sum(0).double().sum() / n,
        "decorrelation": from_identity(x, a) + from_identity(y, b),
    }


def projected_waves(backend: Backend, x: Tensor, directions: Tensor, knots: int) -> Tensor:
    """Return the sums that `sigreg_of_waves` takes. The knot at 0 has no error, and is left out."""
    return backend.wave_sums(backend.linear(x, directions), _LAST_KNOT / (knots - 1), knots - 1)


def sigreg_of_waves(sums: Tensor, rows: int) -> Tensor:
    step = _LAST_KNOT / (count := sums.shape[0])
    places = torch.arange(1, count + 1, dtype=torch.float64, device=sums.device)
    gaussian = (-((step * places) ** 2) / 2).exp()
    # The integrand is even, so this is twice the trapezoid rule from 0 on.
    weights = step * gaussian * (1 + (places < count))
    targets = torch.stack([rows * gaussian, torch.zeros_like(gaussian)], 1)[..., None]
    return ((sums - targets).square().sum((1, 2)) * weights).sum() / (rows * sums.shape[2])
