"""These are the unweighted terms of Barlow Twins, VICReg and CCA-SSG, on any backend.

The public functions add them up, and the trainer also shows each to a callback.
"""

from torch import Tensor

from gclfast.backend.protocol import Backend

# Barlow Twins normalises each view with torch's BatchNorm, which has this default.
BATCH_NORM_EPSILON = 1e-5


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
