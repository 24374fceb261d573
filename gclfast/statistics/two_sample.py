"""Two samples differ as far as their pooled rows depend on the sample that each is from."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.choice import choose_backend
from gclfast.backend.inputs import Pair, Samples, as_draws, as_pair, statistic, with_bandwidth
from gclfast.errors import InputError, require_choice, require_number
from gclfast.ops.operator import is_scheduled
from gclfast.statistics.permutations import Permutations, TestResult, refuse_drowning_outliers

# The samples' labels are 0 and 2. With the bandwidth 2, their Gaussian kernel falls by this much.
_LABEL_GAP, _LABEL_BANDWIDTH, _MOST_BANDWIDTHS = 2.0, 2.0, 16
_KERNEL_GAP = 1 - math.exp(-(_LABEL_GAP**2) / _LABEL_BANDWIDTH)


class _Pooled(NamedTuple):
    pair: Pair  # It has all the rows, and their labels.
    n: int
    m: int

    @classmethod
    def of(cls, caller: str, x: Samples, y: Samples) -> "_Pooled":
        x, y, result_dtype, _ = as_pair(caller, x, y, equal_widths=True, paired=False)
        n, m = x.shape[0], y.shape[0]
        labels = x.new_zeros((n + m, 1))
        labels[n:] = _LABEL_GAP
        return cls(Pair(torch.cat([x, y]), labels, result_dtype), n, m)

    def too_short(self, caller: str, unbiased: bool) -> bool:
        """Return whether a loss has too few rows to add anything. A measurement raises instead."""
        short = unbiased and (self.n < 2 or self.m < 2)
        if short and self.pair.result_dtype is None:
            raise InputError(
                f"{caller}: the unbiased estimator needs 2 rows of each sample, got {self.n} and "
                f"{self.m}."
            )
        return short

    def discrepancy(self, unbiased: bool) -> float:
        """Return what turns the sum of the centred products into the two-sample statistic.

        That holds if the labels' kernel has a gap of 1. Centred, it is constant within each block,
        and so a multiple of the weights that the statistic gives the pairs.
        """
        n, m = self.n, self.m
        if unbiased:
            return (1 / (n * (n - 1)) + 1 / (m * (m - 1)) + 2 / (n * m)) / 2
        return (1 / n + 1 / m) ** 2 / 2

    def result(self, value: Tensor, factor: float, unbiased: bool) -> Tensor | float:
        value = value * (factor * self.discrepancy(unbiased))
        return self.pair.result(value if unbiased else value.clamp_min(0))


@statistic
def energy_distance(
    x: Samples,
    y: Samples,
    *,
    unbiased: bool = False,
    projections: int | None = None,
    seed: int | None = None,
    backend: str = "auto",
) -> Tensor | float:
    """Return 2 E|x - y| - E|x - x'| - E|y - y'|, which is 0 only for equal distributions.

    The means are over all pairs, in memory linear in the rows.

    Args:
        x: Shape (n, d) or (n,).
        y: Shape (m, d) or (m,). The rows are not paired.
        unbiased: Leave out each row's pair with itself. The result can then be negative. Below 2
            rows in a sample, floating-point tensors give 0 with zero gradient, and others raise.
        projections: Estimate it from so many random directions, each in O(n log n) time.
        seed: Fixes those directions. By default, each call draws from torch's generator.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float.

    Example:
        >>> round(gclfast.energy_distance([0, 1], [4]), 4)
        6.5
    """
    caller, unbiased = "energy_distance", bool(unbiased)
    pooled = _Pooled.of(caller, x, y)
    (rows, labels, *_), total = pooled.pair, pooled.n + pooled.m
    chosen, draws = (
        choose_backend(caller, backend, rows.device),
        as_draws(caller, projections, seed, pooled.pair),
    )
    if pooled.too_short(caller, unbiased):
        return pooled.pair.result(pooled.pair.zero())
    if draws is not None:
        sums = chosen.projected_sums(
            rows, labels, draws, unbiased=unbiased, normalized=False, masses=None
        )
        return pooled.result(sums[0], 1 / _LABEL_GAP, unbiased)
    value = chosen.distance_statistic(
        rows, labels, exponent=1.0, normalized=False, squared=True, unbiased=unbiased
    )
    return pooled.result(value, total * (total - 3 * unbiased) / _LABEL_GAP, unbiased)


def _listed(bandwidth: Any) -> list[Any]:
    several = isinstance(bandwidth, (list, tuple)) or (
        isinstance(bandwidth, (Tensor, np.ndarray)) and bandwidth.ndim == 1
    )
    if several and len(bandwidth) == 0:
        raise InputError("mmd: bandwidth is an empty list. Pass a number, or several.")
    return list(bandwidth) if several else [bandwidth]


def _passes(bandwidths: list[Any], like: Tensor) -> list[tuple[Any, Tensor | None, int]]:
    """Return each pass's narrowest bandwidth, the ratios to its others, and how many it has."""
    apart = [z is None or isinstance(z, Tensor) or is_scheduled(z) for z in bandwidths]
    if len(bandwidths) == 1 or any(apart):
        return [(z, None, 1) for z in bandwidths]
    for bandwidth in bandwidths:
        require_number("mmd: bandwidth", bandwidth, positive=True)
    ascending, passes = sorted([float(z) for z in bandwidths]), []
    for first in range(0, len(ascending), _MOST_BANDWIDTHS):
        narrowest, *others = ascending[first : first + _MOST_BANDWIDTHS]
        ratios = [like.new_full((1, 1), narrowest / z, dtype=torch.float64) for z in others]
        passes.append((narrowest, torch.cat(ratios, 1) if others else None, 1 + len(others)))
    return passes


@statistic
def mmd(
    x: Samples,
    y: Samples,
    *,
    bandwidth: float | Tensor | Sequence[float | Tensor] | None = None,
    unbiased: bool = False,
    backend: str = "auto",
) -> Tensor | float:
    """Return the squared maximum mean discrepancy, E k(x, x') + E k(y, y') - 2 E k(x, y).

    The means are over all pairs, and k is exp(-squared distance / bandwidth).

    Args:
        x: Shape (n, d) or (n,).
        y: Shape (m, d) or (m,). The rows are not paired.
        bandwidth: By default the pooled rows' median squared distance, as in `hsic`. A list gives
            the mean over its kernels: in one pass for numbers, and in one each for tensors.
        unbiased: As in `energy_distance`.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float.

    Example:
        >>> round(gclfast.mmd([0], [1], bandwidth=1.0), 4)
        1.2642
    """
    pooled, bandwidths, unbiased = _Pooled.of("mmd", x, y), _listed(bandwidth), bool(unbiased)
    pooled = pooled._replace(pair=pooled.pair.beside(*bandwidths))
    pair, total, values = pooled.pair, pooled.n + pooled.m, []
    chosen = choose_backend("mmd", backend, pair.x.device)
    for given, mixture, count in _passes(bandwidths, pair.x):
        rows, narrowest = with_bandwidth("mmd", pair.x, given)
        if pooled.too_short("mmd", unbiased):
            return pair.result(pair._replace(x=rows).zero())
        both = narrowest, _LABEL_BANDWIDTH
        value = chosen.hsic(
            rows, pair.y, kernel="gaussian", bandwidths=both, unbiased=unbiased, mixture=mixture
        )
        values.append(value if count == 1 else count * value)
    pairs = total * (total - 3) if unbiased else (total - 1) ** 2
    return pooled.result(
        sum(values[1:], values[0]), pairs / _KERNEL_GAP / len(bandwidths), unbiased
    )


def two_sample_test(
    x: Samples,
    y: Samples,
    *,
    statistic: str = "energy",
    permutations: int = 999,
    projections: int | None = None,
    seed: int | None = None,
    backend: str = "auto",
) -> TestResult:
    """Test whether two samples come from one distribution, by permuting which row is in which.

    All permutations share one pass over the pairs, in memory linear in the rows. For "energy",
    scalars need no pairs.

    Args:
        x: Shape (n, d) or (n,).
        y: Shape (m, d) or (m,). The rows are not paired.
        statistic: "energy" is `energy_distance`, and "mmd" is `mmd` with its default bandwidth.
        permutations: How many to draw. The smallest p-value is 1 / (1 + permutations).
        projections: Estimate "energy" from so many random directions. The p-value stays exact.
        seed: Makes the p-value repeatable.
        backend: "auto", "native" or "torch".

    Returns:
        The statistic and the p-value, as in `independence_test`.

    Example:
        >>> x = torch.linspace(-1, 1, 50)
        >>> gclfast.two_sample_test(x, 4 * x, permutations=99, seed=0).pvalue
        0.01
    """
    caller, gaussian = "two_sample_test", statistic == "mmd"
    require_choice(f"{caller}: statistic", statistic, ("energy", "mmd"))
    if gaussian and projections is not None:
        raise InputError(f'{caller}: only statistic="energy" has projections.')
    count, seed = Permutations.checked(caller, permutations, seed)
    pooled = _Pooled.of(caller, x, y)
    rows, labels = pooled.pair.x.detach(), pooled.pair.y
    chosen, draws = (
        choose_backend(caller, backend, rows.device),
        as_draws(caller, projections, seed, pooled.pair),
    )
    found = Permutations(chosen, count, seed, gaussian, 2, draws).outcome(rows, labels)
    if found.has_many_ties and not gaussian:
        refuse_drowning_outliers(caller, {"x and y together": rows}, "mmd")
    # Here the labels stand for one-hot rows.
    gap = 1 - 1 / math.e if gaussian else math.sqrt(2)
    return TestResult(max(found.observed, 0) * pooled.discrepancy(False) / gap, found.pvalue)
