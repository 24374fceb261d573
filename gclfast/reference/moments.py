"""These statistics depend on the data only through its covariance."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from gclfast.runtime.arithmetic import (
    centered,
    diagonal_and_rest,
    power,
    product,
    ratio,
    rescaled,
    typical_row,
)
from gclfast.runtime.ranks import Shards


def _norm(matrix: Tensor) -> Tensor:
    return power(matrix.square().sum(), 0.5)


def standardize(x: Tensor, *, about_median: bool = False, epsilon: float = 0.0) -> Tensor:
    shifted = x - typical_row(x)
    # In these units, neither the squares nor epsilon can overflow.
    units = shifted.detach().abs().amax(0).clamp_min(epsilon**0.5)
    shifted, floor = ratio(shifted, units), ratio(torch.full_like(units, epsilon**0.5), units)
    z = shifted - shifted.mean(0)
    squares = z.square().sum(0) + len(x) * floor.square()
    return (shifted if about_median else z) * power(squares / max(len(x) - 1, 1), -0.5)


def covariance(x: Tensor, y: Tensor | None = None) -> Tensor:
    return product(centered(x).T, centered(x if y is None else y)) / max(len(x) - 1, 1)


def covariance_parts(x: Tensor, y: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return diagonal_and_rest(covariance(x, y))


def row_products(x: Tensor, origin: Tensor | None = None) -> Tensor:
    z = x.double() if origin is None else x.double() - origin.detach()
    return product(z, z.T)


def rv_coefficient(x: Tensor, y: Tensor, *, center: bool = True) -> Tensor:
    x, y = (rescaled(centered(z) if center else z) for z in (x, y))
    if len(x) < x.shape[1] + y.shape[1]:
        # The n x n products give the same number, and are the smaller ones here.
        return matrix_correlation(product(x, x.T), product(y, y.T))
    return ratio(product(x.T, y).square().sum(), _norm(product(x.T, x)) * _norm(product(y.T, y)))


def matrix_correlation(x: Tensor, y: Tensor) -> Tensor:
    x, y = rescaled(x), rescaled(y)
    return ratio((x * y).sum(), _norm(x) * _norm(y))


def channel_decorrelation(
    x: Tensor, y: Tensor | None = None, *, mask: Tensor | None = None
) -> Tensor:
    n, width = x.shape
    if mask is None:
        mask = 1 - torch.eye(width, dtype=x.dtype, device=x.device)
    weights = mask.to(x.dtype)
    a = standardize(x)
    pairs = [(a, a)]
    if y is not None:
        b = standardize(y)
        pairs += [(b, b), (a, b)]
    squares = torch.stack([(weights * (product(u.T, v) / n).square()).sum() for u, v in pairs])
    return ratio(squares.sum(), weights.sum())


def spectral_regularization(x: Tensor, y: Tensor | None = None) -> Tensor:
    n, width = x.shape
    z = standardize(x)
    covariance = product(z.T, z) / n
    # This equals the deviation of the eigenvalues, and is differentiable where they repeat.
    identity = torch.eye(width, dtype=x.dtype, device=x.device)
    spread = _norm(covariance - covariance.diagonal().mean() * identity) / max(width - 1, 1) ** 0.5
    return spread if y is None else spread + spectral_regularization(y)


TERMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "rv": lambda x, y: rv_coefficient(standardize(x), standardize(y)),
    "mc": lambda x, y: matrix_correlation(standardize(x), standardize(y)),
    "dcd": channel_decorrelation,
    "sr": spectral_regularization,
}


def moment_terms(
    x: Tensor,
    y: Tensor,
    weights: Mapping[str, float],
    *,
    projection: Tensor | None,
    shards: Shards | None,
    overwrite: bool,
    penalties: list[Tensor] | None,
) -> Tensor:
    assert projection is None and shards is None
    parts = [weight * TERMS[name](x, y) for name, weight in weights.items()]
    if penalties is not None:
        penalties += [z.detach() for k, z in zip(weights, parts, strict=True) if k in ("dcd", "sr")]
    return sum(parts[1:], parts[0])
