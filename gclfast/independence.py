"""These are tests of independence: by permutations, or by a chi-squared bound."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.choice import choose_backend
from gclfast.backend.inputs import UNBIASED_ROWS, Samples, as_pair, require_rows
from gclfast.backend.protocol import Backend
from gclfast.errors import require_choice, require_integer

# Permutations are drawn and used in batches of about this many indices.
_BATCH_INDICES = 1 << 25
# A permuted statistic this close to the observed one is a tie that rounding has broken.
_TIE = 1e-11


class IndependenceResult(NamedTuple):
    """`independence_test` returns this pair."""

    statistic: float
    pvalue: float


def _chi_squared(backend: Backend, x: Tensor, y: Tensor, statistic: str) -> IndependenceResult:
    if statistic == "hsic":
        found = backend.hsic(x, y, kernel="gaussian", normalized=True, unbiased=True)
    else:
        found = backend.distance_statistic(
            x, y, exponent=1.0, normalized=True, squared=True, unbiased=True
        )
    if (value := float(found)) == 0:
        return IndependenceResult(0.0, 1.0)  # One of the inputs is constant.
    return IndependenceResult(value, math.erfc(math.sqrt(max(len(x) * value + 1, 0) / 2)))


def independence_test(
    x: Samples,
    y: Samples,
    *,
    statistic: str = "dcor",
    method: str = "permutation",
    permutations: int = 999,
    seed: int | None = None,
    backend: str = "auto",
) -> IndependenceResult:
    """Test whether paired rows are independent.

    It runs on the CPU in float64, in O(n) memory. A permutation takes O(n^2) time, or O(n log n)
    for the distance correlation of two scalars.

    Args:
        x: Shape (n, p) or (n,), one sample per row.
        y: Shape (n, q) or (n,).
        statistic: "dcor" is the distance correlation; "hsic" is the normalised Gaussian HSIC
            with the median heuristic.
        method: "permutation" permutes the rows of y. "chi2" needs only the unbiased statistic R,
            squared for "dcor", and returns it with p = P(chi^2_1 > n R + 1) (Shen, Panda and
            Vogelstein 2022). That errs on the safe side for p below about 0.05.
        permutations: How many to draw. The smallest p-value is 1 / (1 + permutations).
        seed: Makes the p-value repeatable.
        backend: "auto", "native" or "torch".

    Returns:
        The statistic, and p = (1 + exceedances) / (1 + permutations), in which ties count as
        exceedances. Constant input gives p = 1; NaN or infinity gives NaN.

    Raises:
        ValueError: The row counts differ, or an option is out of range.

    Example:
        >>> x = torch.linspace(-1, 1, 50)
        >>> gclfast.independence_test(x, x**2, permutations=99, seed=0).pvalue
        0.01
    """
    caller = "independence_test"
    require_choice(f"{caller}: statistic", statistic, ("dcor", "hsic"))
    require_choice(f"{caller}: method", method, ("permutation", "chi2"))
    require_integer(f"{caller}: permutations", permutations, 1)
    permutations = int(permutations)  # A small NumPy integer would overflow.
    if seed is not None:
        require_integer(f"{caller}: seed", seed, 0)
    pair = as_pair(caller, x, y)
    first, second = (z.detach().cpu().double().contiguous() for z in pair[:2])
    chosen = choose_backend(caller, backend, first.device)
    if method == "chi2":
        require_rows(caller, first, UNBIASED_ROWS)
        return _chi_squared(chosen, first, second, statistic)
    permuted = chosen.permuted_statistic(first, second, gaussian=statistic == "hsic")
    value = permuted.value
    if math.isnan(value):
        return IndependenceResult(math.nan, math.nan)
    if value <= _TIE:
        # The statistic is never negative, so every permutation reaches it.
        return IndependenceResult(0.0, 1.0)

    random, identity = np.random.default_rng(seed), np.arange(len(first), dtype=np.int32)
    batch, exceedances = max(_BATCH_INDICES // len(first), 64), 0
    for done in range(0, permutations, batch):
        orders = np.tile(identity, (1 + min(batch, permutations - done), 1))
        random.permuted(orders[1:], axis=1, out=orders[1:])
        sums = permuted.products(torch.from_numpy(orders))
        exceedances += int((sums[1:] / sums[0] * value >= value - _TIE).sum())
    reported = math.sqrt(value) if statistic == "dcor" else value
    return IndependenceResult(reported, (1 + exceedances) / (1 + permutations))
