"""These are tests of independence: by permutations, or by a chi-squared bound."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.choice import choose_backend
from gclfast.backend.inputs import UNBIASED_ROWS, Samples, as_pair, require_rows
from gclfast.backend.protocol import Backend
from gclfast.errors import InputError, require_choice, require_integer
from gclfast.runtime.arithmetic import typical_row

# Permutations are drawn and used in batches of about this many indices.
_BATCH_INDICES = 1 << 25
# A permuted statistic this close to the observed one is a tie that rounding has broken.
_TIE = 1e-11
# The chi-squared formula is checked below this p-value. Above it, nothing is claimed to be found.
_CHECKED_BELOW = 0.05
# It fails where the estimate of -log p is below this share of its own, less the slack. Normal,
# uniform, exponential and Poisson samples stay above that.
_LOWEST_SHARE, _SLACK = 0.85, 1.5
# No number of permutations resolves a p-value below this, so an estimate serves better there.
_BEYOND_PERMUTATIONS = 1e-9
_BINS = 32
# From this ratio of an outlier to the other rows on, their differences can pass for ties.
_DROWNING_RATIO = 1e8


class IndependenceResult(NamedTuple):
    """`independence_test` returns this pair."""

    statistic: float
    pvalue: float


def _refuse_drowning_outliers(x: Tensor, y: Tensor) -> None:
    for name, z in (("x", x), ("y", y)):
        sizes = (z - typical_row(z)).abs().amax(1)
        if sizes.isfinite().all() and sizes.max() > _DROWNING_RATIO * sizes[sizes > 0].median():
            raise InputError(
                f"independence_test: row {int(sizes.argmax())} of {name} lies so far out that "
                "rounding drowns the other rows. Drop it if it holds a code for missing values, "
                'or use statistic="hsic".'
            )


def _binned_scores(squares: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the histogram of the most skewed standardised scores that have these squares."""
    sizes = np.sort(squares.sqrt().numpy())
    # The scores must add up to 0, so the smallest ones are negative.
    scores = np.where(sizes.cumsum() - sizes / 2 < sizes.sum() / 2, -sizes, sizes)
    counts, _ = np.histogram(scores, _BINS)
    sums, _ = np.histogram(scores, _BINS, weights=scores)
    values, shares = sums[counts > 0] / counts[counts > 0], counts[counts > 0] / len(scores)
    values -= shares @ values
    return values / math.sqrt(shares @ values**2), shares


def _tail_exponent(x_squares: Tensor, y_squares: Tensor, z: float) -> float:
    """Estimate -log p from the rows' shares of the two centred matrices.

    The chi-squared formula describes matrices of rank one, uu' and vv'. Then n R + 1 is the square
    of z = sum(u_i v_i) / sqrt(n), and the formula takes that sum to be normal, with the exponent
    z^2 / 2. This is Chernoff's exponent for the sum itself, which is far smaller if a few rows
    carry both matrices. One side's scores are drawn with replacement, which only adds to the tail.
    """
    n = len(x_squares)
    (u, u_shares), (v, v_shares) = _binned_scores(x_squares), _binned_scores(y_squares)
    tilts = z * np.geomspace(1e-3, 4, 40)
    terms = tilts[:, None, None] * np.outer(u, v) / math.sqrt(n)
    cumulants = np.minimum(
        np.logaddexp.reduce(terms + np.log(v_shares), axis=2) @ u_shares,
        np.logaddexp.reduce(terms + np.log(u_shares)[:, None], axis=1) @ v_shares,
    )
    return float((tilts * z - n * cumulants).max())


def _matching_exponent(x_squares: Tensor, y_squares: Tensor, value: float) -> float:
    """Return -log of the chance that the fewest rows which could give the statistic all meet.

    This covers matrices that a few entries dominate, which are far from rank one. By the
    Cauchy-Schwarz inequality, two rows add at most the geometric mean of their shares to R.
    """
    x_shares, y_shares = (np.sort((z / z.sum()).numpy())[::-1] for z in (x_squares, y_squares))
    # The other rows can add a little by chance, and U-centring leaves nothing of a single row.
    rows = max(int(np.sqrt(x_shares * y_shares).cumsum().searchsorted(0.9 * value)) + 1, 2)
    n = len(x_shares)
    return math.lgamma(n + 1) - math.lgamma(max(n - rows, 0) + 1)


def _chi_squared(backend: Backend, x: Tensor, y: Tensor, statistic: str) -> IndependenceResult:
    if statistic == "hsic":
        found = backend.hsic(x, y, kernel="gaussian", normalized=True, unbiased=True)
    else:
        found = backend.distance_statistic(
            x, y, exponent=1.0, normalized=True, squared=True, unbiased=True
        )
        if found.isnan():
            _refuse_drowning_outliers(x, y)
    if (value := float(found)) == 0:
        return IndependenceResult(0.0, 1.0)  # One of the inputs is constant.
    exponent = max(len(x) * value + 1, 0) / 2
    pvalue = math.erfc(math.sqrt(exponent))
    if pvalue < _CHECKED_BELOW:
        x_squares, y_squares = backend.row_squares(x, y, gaussian=statistic == "hsic")
        estimate = min(
            _tail_exponent(x_squares, y_squares, math.sqrt(2 * exponent)),
            _matching_exponent(x_squares, y_squares, value),
        )
        if estimate < _LOWEST_SHARE * exponent - _SLACK:
            pvalue = math.exp(-estimate)
            if pvalue > _BEYOND_PERMUTATIONS:
                raise InputError(
                    'independence_test: method="chi2" would give far too small a p-value, because '
                    "a few rows dominate x and y, as with rare values, heavy tails or outliers. "
                    'Use method="permutation", which is exact.'
                )
    return IndependenceResult(value, pvalue)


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
            Vogelstein 2022). That errs on the safe side for p below about 0.05, unless a few rows
            dominate both inputs, as with rare values, heavy tails or outliers. It then raises, or
            returns an estimate of the tail if even that is below 1e-9.
        permutations: How many to draw. The smallest p-value is 1 / (1 + permutations).
        seed: Makes the p-value repeatable.
        backend: "auto", "native" or "torch".

    Returns:
        The statistic, and p = (1 + exceedances) / (1 + permutations), in which ties count as
        exceedances. Constant input gives p = 1; NaN or infinity gives NaN.

    Raises:
        ValueError: The row counts differ, an option is out of range, or the method cannot give a
            sound p-value for this data.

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
    batch, exceedances, ties = max(_BATCH_INDICES // len(first), 64), 0, 0
    for done in range(0, permutations, batch):
        orders = np.tile(identity, (1 + min(batch, permutations - done), 1))
        random.permuted(orders[1:], axis=1, out=orders[1:])
        sums = permuted.products(torch.from_numpy(orders))
        excess = sums[1:] / sums[0] * value - value
        exceedances += int((excess >= -_TIE).sum())
        ties += int((excess.abs() <= _TIE).sum())
    # Ties are sound in discrete data. Those that an outlier causes would inflate the p-value.
    if statistic == "dcor" and ties > exceedances / 20:
        _refuse_drowning_outliers(first, second)
    reported = math.sqrt(value) if statistic == "dcor" else value
    return IndependenceResult(reported, (1 + exceedances) / (1 + permutations))
