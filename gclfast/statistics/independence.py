"""These are tests of independence: by permutations, or by a chi-squared bound."""

import math

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.choice import choose_backend
from gclfast.backend.classes import pair_with_classes
from gclfast.backend.inputs import UNBIASED_ROWS, Samples, as_draws, require_rows
from gclfast.backend.labels import aligned
from gclfast.backend.protocol import Backend
from gclfast.errors import InputError, require_choice
from gclfast.ops.arguments import CLASS_CAP
from gclfast.runtime.arithmetic import ColumnSums
from gclfast.statistics.permutations import Permutations, TestResult, refuse_drowning_outliers

# Below this, a normalised statistic is rounding noise.
_NOISE = 1e-11
# The chi-squared formula is checked below this p-value. Above it, nothing is claimed to be found.
_CHECKED_BELOW = 0.05
# It fails where the estimate of -log p is below this share of its own, less the slack. Normal,
# uniform, exponential and Poisson samples stay above that.
_LOWEST_SHARE, _SLACK = 0.85, 1.5
# No number of permutations resolves a p-value below this, so an estimate serves better there.
_BEYOND_PERMUTATIONS = 1e-9
_BINS = 32


def _binned_scores(squares: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the histogram of the most skewed standardised scores that have these squares."""
    sizes = np.sort(squares.sqrt().cpu().numpy())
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
    x_shares, y_shares = (
        np.sort((z / z.sum()).cpu().numpy())[::-1] for z in (x_squares, y_squares)
    )
    # The other rows can add a little by chance, and U-centring leaves nothing of a single row.
    rows = max(int(np.sqrt(x_shares * y_shares).cumsum().searchsorted(0.9 * value)) + 1, 2)
    n = len(x_shares)
    return math.lgamma(n + 1) - math.lgamma(max(n - rows, 0) + 1)


def _normalized(
    backend: Backend, x: Tensor, y: Tensor, gaussian: bool, classes: int, unbiased: bool
) -> float:
    """Return the HSIC, or the squared distance correlation."""
    if gaussian:
        bandwidths = None, CLASS_CAP if classes else None
        return float(
            backend.hsic(
                x,
                y,
                kernel="gaussian",
                bandwidths=bandwidths,
                normalized=True,
                unbiased=unbiased,
                classes=classes > 0,
            )
        )
    # Two classes are a scalar, which may be sorted.
    return float(
        backend.distance_statistic(
            x,
            y,
            exponent=1.0,
            normalized=True,
            squared=True,
            unbiased=unbiased,
            classes=classes > 2,
        )
    )


def _chi_squared(
    backend: Backend, x: Tensor, y: Tensor, gaussian: bool, classes: int
) -> TestResult:
    value = _normalized(backend, x, y, gaussian, classes, unbiased=True)
    if math.isnan(value) and not gaussian:
        refuse_drowning_outliers("independence_test", {"x": x, "y": y}, "hsic")
    if value == 0:
        return TestResult(0.0, 1.0)  # One of the inputs is constant.
    exponent = max(len(x) * value + 1, 0) / 2
    pvalue = math.erfc(math.sqrt(exponent))
    if pvalue < _CHECKED_BELOW:
        x_squares, y_squares = backend.row_squares(x, y, gaussian, classes)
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
    return TestResult(value, pvalue)


def independence_test(
    x: Samples,
    y: Samples,
    *,
    statistic: str = "dcor",
    method: str = "permutation",
    permutations: int = 999,
    categorical: bool | None = None,
    projections: int | None = None,
    seed: int | None = None,
    backend: str = "auto",
) -> TestResult:
    """Test whether paired rows are independent.

    It works in float64, in O(n) memory. A permutation takes O(n^2) time, or O(n log n) for the
    distance correlation of two scalars. With up to 24 classes, all share one pass over the pairs.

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
        categorical: As in `distance_correlation`.
        projections: Estimate "dcor" from so many random directions. The p-value stays exact.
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
    (count, seed), gaussian = Permutations.checked(caller, permutations, seed), statistic == "hsic"
    if projections is not None and (gaussian or method == "chi2"):
        raise InputError(f'{caller}: only statistic="dcor" with permutations has projections.')
    x, y = aligned(caller, {"x": x, "y": y})
    pair, has_classes = pair_with_classes(caller, x, y, categorical)
    # Not every accelerator has float64.
    device = pair.x.device if pair.x.is_cuda else torch.device("cpu")
    first, second = (z.detach().to(device).double().contiguous() for z in pair[:2])
    chosen = choose_backend(caller, backend, device)
    classes = int(second.nan_to_num().max()) // 2 + 1 if has_classes else 0
    if method == "chi2":
        require_rows(caller, first, UNBIASED_ROWS)
        return _chi_squared(chosen, first, second, gaussian, classes)
    if (draws := as_draws(caller, projections, seed, pair._replace(x=first))) is None:
        value = _normalized(chosen, first, second, gaussian, classes, unbiased=False)
    elif classes > 2:
        raise InputError(f"{caller}: projections take at most two classes. Pass one-hot rows.")
    else:
        sums = chosen.projected_sums(
            first, second, draws, unbiased=False, normalized=True, masses=None
        )
        value = float(ColumnSums(*sums, *sums.new_ones(2)).statistic(1, True, True))
    if math.isnan(value):
        return TestResult(math.nan, math.nan)
    if value <= _NOISE:
        # The statistic is never negative, so every permutation reaches it.
        return TestResult(0.0, 1.0)
    found = Permutations(chosen, count, seed, gaussian, classes, draws).outcome(
        first, second, value
    )
    if found.has_many_ties and not gaussian:
        refuse_drowning_outliers(caller, {"x": first, "y": second}, "hsic")
    return TestResult(value if gaussian else math.sqrt(value), found.pvalue)
