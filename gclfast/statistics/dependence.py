"""These statistics measure the dependence between paired rows."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.choice import choose_backend
from gclfast.backend.classes import as_codes, pair_with_classes
from gclfast.backend.inputs import (
    UNBIASED_ROWS,
    Pair,
    Samples,
    as_draws,
    as_masses,
    as_pair,
    statistic,
    with_bandwidth,
)
from gclfast.backend.labels import aligned
from gclfast.errors import InputError, require_choice, require_number
from gclfast.ops.arguments import CLASS_CAP
from gclfast.runtime.arithmetic import ColumnSums, power

Bandwidth = float | Tensor | None
# Within this much of 1, a squared correlation is 1 but for rounding.
_ROUNDING = {torch.float32: 4e-6, torch.float64: 1e-13}


class _Rows(NamedTuple):
    pair: Pair
    classes: bool
    masses: Tensor | None
    groups: Tensor | None

    @classmethod
    def of(
        cls,
        caller: str,
        x: Samples,
        y: Samples,
        weights: Samples | None,
        categorical: bool | None,
        groups: Any,
        unbiased: bool,
    ) -> "_Rows":
        if weights is not None or groups is not None or not isinstance(x, Tensor):
            named = {"x": x, "y": y, "weights": weights, "groups": groups}
            x, y, weights, groups = aligned(caller, named)
        pair, classes = pair_with_classes(caller, x, y, categorical)
        if groups is not None:
            groups = as_codes(caller, "groups", groups, pair.x.shape[0], pair.x.device)
        return cls(pair, classes, as_masses(caller, weights, pair.x, unbiased), groups)


def _distance_statistic(
    x: Samples,
    y: Samples,
    exponent: float,
    squared: bool,
    unbiased: bool,
    weights: Samples | None,
    categorical: bool | None,
    groups: Any,
    projections: int | None,
    seed: int | None,
    backend: str,
    normalized: bool,
) -> Tensor | float:
    caller = "distance_correlation" if normalized else "distance_covariance"
    require_number(f"{caller}: exponent", exponent, positive=True, highest=2)
    pair, classes, masses, groups = _Rows.of(caller, x, y, weights, categorical, groups, unbiased)
    chosen, squared, unbiased = (
        choose_backend(caller, backend, pair.x.device, pair.half),
        bool(squared),
        bool(unbiased),
    )
    draws = as_draws(caller, projections, seed, pair)
    if draws is not None and (classes or groups is not None or exponent != 1):
        raise InputError(
            f"{caller}: projections take neither classes, nor groups, nor another exponent. Leave "
            "them out, or pass one-hot rows for the classes."
        )
    if unbiased and pair.too_short(caller, UNBIASED_ROWS):
        return pair.result(pair.zero())
    if draws is not None:
        found = chosen.projected_sums(
            pair.x, pair.y, draws, unbiased=unbiased, normalized=normalized, masses=masses
        )
        one, n = found.new_ones(()), pair.x.shape[0]
        sums = ColumnSums(found[0], *((found[1], found[2]) if normalized else (one, one)), one, one)
        return pair.result(sums.statistic(n * (n - 3 * unbiased), normalized, squared))
    value = chosen.distance_statistic(
        pair.x,
        pair.y,
        exponent=float(exponent),
        normalized=normalized,
        squared=squared,
        unbiased=unbiased,
        masses=masses,
        classes=classes,
        groups=groups,
    )
    return pair.result(value)


@statistic
def distance_correlation(
    x: Samples,
    y: Samples,
    *,
    exponent: float = 1.0,
    squared: bool = False,
    unbiased: bool = False,
    weights: Samples | None = None,
    categorical: bool | None = None,
    groups: Any = None,
    projections: int | None = None,
    seed: int | None = None,
    backend: str = "auto",
) -> Tensor | float:
    """Measure any kind of dependence between paired rows, from 0 to 1.

    The estimator of Szekely, Rizzo and Bakirov (2007), in O(n^2 (p + q)) time and O(n) memory.
    Two scalars take O(n log n).
    On wide data it is far above 0 even for independent inputs; `unbiased` corrects that.

    Args:
        x: Shape (n, p) or (n,), one sample per row.
        y: Shape (n, q) or (n,).
        exponent: The power of each distance, in (0, 2]. At 2 only linear dependence counts, and
            the time is linear in n.
        squared: Return the square, which is smooth at 0 and so the better loss.
        unbiased: Use U-centring. The square can then be negative, in which case the root is 0.
            Below 4 rows, floating-point tensors give 0 with zero gradient, and other inputs raise.
        weights: A number of at least 0 for each row. Whole numbers count as repeated rows.
        categorical: y holds a class for each row. The result is that of its one-hot rows, which are
            never formed. Strings and pandas categories are classes without this.
        groups: A group for each row. The statistic is taken within each, and averaged by their
            sizes or weights. A group of one row, or if `unbiased` of under 4, does not count.
        projections: Estimate it from so many random directions, each in O(n log n) time.
        seed: Fixes those directions. By default, each call draws from torch's generator.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float; 0 if x or y is
        constant.

    Raises:
        ValueError: The row counts differ, there are too few rows, or the exponent is out of range.

    Example:
        >>> round(gclfast.distance_correlation([1, 2, 3], [10, 20, 5]), 4)
        0.7622
    """
    return _distance_statistic(
        x,
        y,
        exponent,
        squared,
        unbiased,
        weights,
        categorical,
        groups,
        projections,
        seed,
        backend,
        normalized=True,
    )


@statistic
def distance_covariance(
    x: Samples,
    y: Samples,
    *,
    exponent: float = 1.0,
    squared: bool = False,
    unbiased: bool = False,
    weights: Samples | None = None,
    categorical: bool | None = None,
    groups: Any = None,
    projections: int | None = None,
    seed: int | None = None,
    backend: str = "auto",
) -> Tensor | float:
    """Return the distance correlation's numerator, which grows with the scale of x and y.

    The arguments, the result's type and the errors are those of `distance_correlation`.

    Example:
        >>> gclfast.distance_covariance([0, 2], [0, 8])
        2.0
    """
    return _distance_statistic(
        x,
        y,
        exponent,
        squared,
        unbiased,
        weights,
        categorical,
        groups,
        projections,
        seed,
        backend,
        normalized=False,
    )


def distance_correlation_matrix(
    x: Samples,
    y: Samples | None = None,
    *,
    squared: bool = False,
    unbiased: bool = False,
    backend: str = "auto",
) -> Tensor | np.ndarray:
    """Return the distance correlation of each column of x with each column of y.

    It takes memory linear in the rows, and does each column's work once.

    Args:
        x: Shape (n, p) or (n,).
        y: Shape (n, q) or (n,); by default x.
        squared: As in `distance_correlation`.
        unbiased: As in `distance_correlation`.
        backend: "auto", "native" or "torch".

    Returns:
        Shape (p, q): a differentiable tensor for floating-point tensors, otherwise an array.

    Example:
        >>> gclfast.distance_correlation_matrix([[1, 10], [2, 20], [3, 5]]).round(4).tolist()
        [[1.0, 0.7622], [0.7622, 1.0]]
    """
    caller = "distance_correlation_matrix"
    pair = as_pair(caller, x, x if y is None else y)
    chosen = choose_backend(caller, backend, pair.x.device, pair.half)
    if unbiased and pair.too_short(caller, UNBIASED_ROWS):
        return pair.matrix(pair.zero().repeat(pair.x.shape[1], pair.y.shape[1]))
    sums = chosen.column_sums(pair.x, None if y is None else pair.y, unbiased=bool(unbiased))
    return pair.matrix(sums.statistic(1, normalized=True, squared=bool(squared)))


def partial_distance_correlation(
    x: Samples, y: Samples, z: Samples, *, backend: str = "auto"
) -> Tensor | float:
    """Return the distance correlation of x and y without what z accounts for, from -1 to 1.

    It follows Szekely and Rizzo (2014). It is 0 where z accounts for all of x or of y. It is no
    measure of conditional independence: where x and y are independent given z, it can be far from
    0. For a discrete z, use `distance_correlation` with `groups`. Below 4 rows, floating-point
    tensors give 0 with zero gradient, and other inputs raise.

    Args:
        x: Shape (n, p) or (n,).
        y: Shape (n, q) or (n,).
        z: Shape (n, r) or (n,).
        backend: "auto", "native" or "torch".

    Example:
        >>> x, z = torch.tensor([1.0, 2, 4, 8, 9]), torch.tensor([3.0, 1, 4, 1, 5])
        >>> round(gclfast.partial_distance_correlation(x, 2 * x, z).item(), 4)
        1.0
    """
    caller = "partial_distance_correlation"
    x, y, z = aligned(caller, {"x": x, "y": y, "z": z})
    pairs = [as_pair(caller, x, y)]
    pairs += [as_pair(caller, x, z, names=("x", "z")), as_pair(caller, y, z, names=("y", "z"))]
    # The compiler of torch 2.6 cannot trace `next` with a default.
    leading = [*(pair for pair in pairs if pair.result_dtype is not None), pairs[0]][0]
    if leading.too_short(caller, UNBIASED_ROWS):
        zeros = [pair.zero().to(leading.x.device, torch.float64) for pair in pairs]
        return leading.result(torch.stack(zeros).sum())
    xy, xz, yz = (
        choose_backend(caller, backend, a.device)
        .distance_statistic(a, b, exponent=1.0, normalized=True, squared=True, unbiased=True)
        .to(leading.x.device, torch.float64)
        for a, b, *_ in pairs
    )
    x_rest, y_rest = (
        (1 - r * r) * ~(1 - r * r <= _ROUNDING[pair.x.dtype])
        for r, pair in ((xz, pairs[1]), (yz, pairs[2]))
    )
    return leading.result((xy - xz * yz) * power(x_rest * y_rest, -0.5))


@statistic
def hsic(
    x: Samples,
    y: Samples,
    *,
    kernel: str = "linear",
    bandwidth: Bandwidth | tuple[Bandwidth, Bandwidth] = None,
    normalized: bool = False,
    unbiased: bool = False,
    weights: Samples | None = None,
    categorical: bool | None = None,
    groups: Any = None,
    backend: str = "auto",
) -> Tensor | float:
    """Return the Hilbert-Schmidt independence criterion, tr(K J L J) / (n - 1)^2.

    Args:
        x: Shape (n, p) or (n,), one sample per row.
        y: Shape (n, q) or (n,).
        kernel: "linear", or "gaussian" for exp(-squared distance / bandwidth).
        bandwidth: One number, or a pair for x and y. By default each input's median squared
            distance, over a fixed sample of at most 1,024 rows and without a gradient.
            A tensor of one element gets its gradient.
        normalized: Divide by sqrt(hsic(x, x) hsic(y, y)), which gives CKA, from 0 to 1.
        unbiased: Use U-centring, which can give a negative result. Below 4 rows, floating-point
            tensors give 0 with zero gradient, and other inputs raise.
        weights: A number of at least 0 for each row. With `normalized` and a `bandwidth`,
            whole numbers count as repeated rows. The default bandwidth ignores their sizes.
        categorical: As in `distance_correlation`. Only a pair of bandwidths changes that of the
            classes, which is 2.
        groups: As in `distance_correlation`. With either of these two, the time is quadratic.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float; 0 if x or y is
        constant.

    Raises:
        ValueError: The row counts differ, there are too few rows, or an option is out of range.

    Example:
        >>> x = torch.linspace(-1, 1, 50)
        >>> [round(gclfast.hsic(x, x**2, kernel=name, normalized=True).item(), 2)
        ...  for name in ("linear", "gaussian")]
        [0.0, 0.42]
    """
    require_choice("hsic: kernel", kernel, ("linear", "gaussian"))
    caller = "hsic"
    if bandwidth is not None and kernel != "gaussian":
        raise InputError(f'hsic: only kernel="gaussian" has a bandwidth, got kernel={kernel!r}.')
    pair, classes, masses, groups = _Rows.of(caller, x, y, weights, categorical, groups, unbiased)
    is_pair = isinstance(bandwidth, (tuple, list)) and len(bandwidth) == 2
    given: Any = bandwidth if is_pair else (bandwidth, bandwidth)
    if classes and (given[1] is None or not is_pair):
        given = given[0], CLASS_CAP
    if classes and isinstance(given[1], Tensor):
        raise InputError("hsic: the classes' bandwidth cannot be learned. Pass a number, or None.")
    pair = pair.beside(*given)
    first, x_bandwidth = with_bandwidth(caller, pair.x, given[0])
    second, y_bandwidth = with_bandwidth(caller, pair.y, given[1])
    chosen = choose_backend(caller, backend, pair.x.device, pair.half)
    if unbiased and pair.too_short(caller, UNBIASED_ROWS):
        # These rows carry the gradient of a learned bandwidth.
        return pair.result(pair._replace(x=first, y=second).zero())
    value = chosen.hsic(
        first,
        second,
        kernel=kernel,
        bandwidths=(x_bandwidth, y_bandwidth),
        normalized=bool(normalized),
        unbiased=bool(unbiased),
        masses=masses,
        classes=classes,
        groups=groups,
    )
    return pair.result(value)


@statistic
def rv_coefficient(
    x: Samples, y: Samples, *, center: bool = True, unbiased: bool = False, backend: str = "auto"
) -> Tensor | float:
    """Measure linear dependence between paired rows, from 0 to 1.

    Follows Robert and Escoufier (1976); O(n (p + q)^2) time.

    Args:
        x: Shape (n, p) or (n,), one sample per row.
        y: Shape (n, q) or (n,).
        center: Subtract each column's mean first.
        unbiased: Use U-centring, as `hsic` does. The result can then be negative.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float; 0 if x or y is
        constant.

    Raises:
        ValueError: The row counts differ, or an input is empty.

    Example:
        >>> round(gclfast.rv_coefficient([1, 2, 3, 4], [1, 3, 2, 4]), 4)
        0.64
    """
    pair = as_pair("rv_coefficient", x, y)
    chosen = choose_backend("rv_coefficient", backend, pair.x.device, pair.half)
    if unbiased and not center:
        raise InputError("rv_coefficient: the unbiased estimator always centres. Leave out center.")
    if unbiased and pair.too_short("rv_coefficient", UNBIASED_ROWS):
        return pair.result(pair.zero())
    if unbiased:
        return pair.result(chosen.hsic(pair.x, pair.y, normalized=True, unbiased=True))
    return pair.result(chosen.rv_coefficient(pair.x, pair.y, center=bool(center)))


@statistic
def matrix_correlation(x: Samples, y: Samples, *, backend: str = "auto") -> Tensor | float:
    """Return tr(x'y) / (|x| |y|): the signed cosine of two matrices, without centring.

    Args:
        x: Shape (n, d) or (n,).
        y: The same shape as x.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float; 0 if x or y is all
        zero.

    Raises:
        ValueError: The shapes differ, or an input is empty.

    Example:
        >>> round(gclfast.matrix_correlation([3, 4], [-6, -8]), 4)
        -1.0
    """
    pair = as_pair("matrix_correlation", x, y, equal_widths=True)
    chosen = choose_backend("matrix_correlation", backend, pair.x.device, pair.half)
    return pair.result(chosen.matrix_correlation(pair.x, pair.y))
