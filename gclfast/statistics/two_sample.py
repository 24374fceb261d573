"""Two samples differ as far as their pooled rows depend on the sample that each is from."""

import math

import torch
from torch import Tensor

from gclfast.backend.choice import choose_backend
from gclfast.backend.inputs import Pair, Samples, as_pair, statistic, with_bandwidth


def _pooled(caller: str, x: Samples, y: Samples) -> tuple[Pair, float]:
    """Return the pooled rows with their 0/1 label, and the label's variance."""
    pair = as_pair(caller, x, y, equal_widths=True, paired=False)
    n, m = pair.x.shape[0], pair.y.shape[0]
    labels = torch.cat([pair.x.new_zeros(n, 1), pair.x.new_ones(m, 1)])
    return Pair(torch.cat([pair.x, pair.y]), labels, pair.result_dtype), n * m / (n + m) ** 2


@statistic
def energy_distance(x: Samples, y: Samples, *, backend: str = "auto") -> Tensor | float:
    """Return 2 E|x - y| - E|x - x'| - E|y - y'|, which is 0 only for equal distributions.

    The means are over all pairs, in memory linear in the rows.

    Args:
        x: Shape (n, d) or (n,).
        y: Shape (m, d) or (m,). The rows are not paired.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float.

    Example:
        >>> round(gclfast.energy_distance([0, 1], [4]), 4)
        6.5
    """
    pair, variance = _pooled("energy_distance", x, y)
    value = choose_backend("energy_distance", backend, pair.x.device).distance_statistic(
        pair.x, pair.y, exponent=1.0, normalized=False, squared=True, unbiased=False
    )
    return pair.result(value.clamp_min(0) / (2 * variance**2))


@statistic
def mmd(
    x: Samples, y: Samples, *, bandwidth: float | Tensor | None = None, backend: str = "auto"
) -> Tensor | float:
    """Return the squared maximum mean discrepancy, E k(x, x') + E k(y, y') - 2 E k(x, y).

    The means are over all pairs, and k is exp(-squared distance / bandwidth).

    Args:
        x: Shape (n, d) or (n,).
        y: Shape (m, d) or (m,). The rows are not paired.
        bandwidth: By default the pooled rows' median squared distance, as in `hsic`.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float.

    Example:
        >>> round(gclfast.mmd([0], [1], bandwidth=1.0), 4)
        1.2642
    """
    pair, variance = _pooled("mmd", x, y)
    rows, chosen = with_bandwidth("mmd", pair.x, bandwidth)
    value = choose_backend("mmd", backend, rows.device).hsic(
        rows, pair.y, kernel="gaussian", bandwidths=(chosen, 1.0)
    )
    # Centred, the labels' kernel is 2 (1 - 1/e) times their product.
    size = variance * rows.shape[0] / (rows.shape[0] - 1)
    return pair.beside(bandwidth).result(value.clamp_min(0) / (2 * (1 - 1 / math.e) * size**2))
