"""With far fewer rows than channels, the n x n products of the rows replace the covariance.

The squares of a.T @ b add up to the inner product of a @ a.T and b @ b.T. The diagonal comes from
column sums. Subtracting it cancels few digits, since so few rows cannot make the channels white.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from gclfast.ops.covariance import covariance, row_products
from gclfast.ops.standardize import standardize
from gclfast.runtime.arithmetic import centered, diagonal_and_rest, power, ratio

# Below this width the covariance is so cheap that its single fused call wins.
FEWEST_CHANNELS = 256


def suits(x: Tensor, y: Tensor | None) -> bool:
    width = min(x.shape[1], (x if y is None else y).shape[1])
    return width >= FEWEST_CHANNELS and width >= 2 * x.shape[0] and x.dtype != torch.bfloat16


def covariance_parts(x: Tensor, y: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the covariance's diagonal, and the sum of its other entries' squares."""
    if not suits(x, y):
        return diagonal_and_rest(covariance(x, y))
    divisor, a = max(x.shape[0] - 1, 1), centered(x)
    b, first = a if y is None else centered(y), row_products(a)
    diagonal = (a * b).sum(0).double() / divisor
    squares = (first * (first if y is None else row_products(b))).sum() / divisor**2
    return diagonal, squares - diagonal.square().sum()


def moment_terms(
    x: Tensor, y: Tensor | None, weights: Mapping[str, float], penalties: list[Tensor] | None = None
) -> Tensor:
    """Return the weighted sum of the terms in `reference.moments.TERMS`."""
    views = [standardize(z) for z in (x, y) if z is not None]
    n, width = x.shape
    grams = [row_products(z) / n for z in views]
    # Torch 2.6 cannot compile `trace` for a number of rows that varies.
    traces, squares = [g.diagonal().sum() for g in grams], [g.square().sum() for g in grams]
    terms = {}
    if y is not None and ("mc" in weights or "dcd" in weights):
        diagonal = (views[0] * views[1]).sum(0).double() / n
        terms["mc"] = ratio(diagonal.sum(), power(traces[0] * traces[1], 0.5))
    if "rv" in weights:
        terms["rv"] = ratio((grams[0] * grams[1]).sum(), power(squares[0] * squares[1], 0.5))
    if "dcd" in weights:
        # Each entry of a view's own diagonal is (n - 1) / n, or else 0.
        rest = torch.stack(squares).sum() - torch.stack(traces).sum() * (n - 1) / n
        if y is not None:
            rest = rest + (grams[0] * grams[1]).sum() - diagonal.square().sum()
        terms["dcd"] = rest / (width * (width - 1))
    if "sr" in weights:
        spreads = zip(squares, traces, [z.shape[1] for z in views], strict=True)
        terms["sr"] = torch.stack(
            [power((s - t * t / d) / (d - 1), 0.5) for s, t, d in spreads]
        ).sum()
    if penalties is not None:
        penalties += [weights[name] * terms[name].detach() for name in {"dcd", "sr"} & {*weights}]
    return torch.stack([weights[name] * terms[name] for name in weights]).sum().to(x.dtype)
