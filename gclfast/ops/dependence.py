"""Each dependence statistic goes to the cheapest of the pairs, the covariance and a sort."""

import torch
from torch import Tensor

from gclfast.ops.arguments import MomentOptions, PairOptions
from gclfast.ops.columns import column_sums
from gclfast.ops.cuda import masked
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.grouped import GROUPED_PAIRS
from gclfast.ops.moments import sum_moment_terms
from gclfast.ops.native import constants
from gclfast.ops.operator import is_transformed
from gclfast.ops.pairwise import pair_statistic, ran_out_of_digits
from gclfast.ops.unbiased import unbiased_linear
from gclfast.ops.weighted import weighted_pairs
from gclfast.runtime.ranks import Ranks

# From this many rows on, sorting two scalars beats visiting their pairs.
SORTED_FROM_ROWS = 2048
_CHEAP_COLUMNS = 256


def _by_moments(x: Tensor, y: Tensor, options: PairOptions, center: bool = True) -> Tensor:
    form = MomentOptions(
        trace=1.0,
        center=center,
        normalized=options.normalized,
        root=options.root,
        unbiased=options.unbiased,
        factor=options.factor,
        lost_rows=options.lost_rows,
        half=options.half,
    )
    return sum_moment_terms(x, y, form)


def _unbiased(x: Tensor, y: Tensor, options: PairOptions) -> Tensor:
    # The moments are several times faster than the blocks, but an outlier can cancel their digits.
    # Looking at the value to find that out would break a compiled graph, or wait for a GPU.
    kernels = kernels_for(x.device)
    if kernels.reads_results and not (torch.compiler.is_compiling() or is_transformed()):
        value = _by_moments(x, y, options)
        if not ran_out_of_digits(value, x, y):
            return value
    elif kernels.stored_rows(x, y):
        return pair_statistic(x, y, options)
    return unbiased_linear(x, y, options)


def _linear(x: Tensor, y: Tensor, options: PairOptions) -> Tensor:
    # With few rows, the covariance is larger than the matrix of pairs.
    columns = x.shape[1] + y.shape[1]
    # Of a minibatch, the products between x and y alone cost less than preparing the pairs.
    only_between = not (options.normalized or options.unbiased) and columns <= _CHEAP_COLUMNS
    if x.shape[0] < columns and not only_between:
        return pair_statistic(x, y, options)
    if options.unbiased:
        return _unbiased(x.double(), y.double(), options).to(x.dtype)
    return _by_moments(x, y, options)


def _by_shape(
    x: Tensor, y: Tensor, options: PairOptions, masses: Tensor | None, groups: Tensor | None
) -> Tensor:
    if options.classes and options.kernel == constants.kLinear:
        # Only distances have a cap. Centred, their squares are -2 times the inner products.
        options = options._replace(kernel=constants.kPower, factor=options.factor / 4)
    if (
        groups is not None
        and not kernels_for(x.device).reads_results
        and x.shape[0] <= masked.MOST_ROWS
    ):
        return masked.grouped_statistic(x, y, groups, masses, options)
    if groups is not None:
        return GROUPED_PAIRS((x, y, groups, masses), options)
    n, linear = x.shape[0], options.kernel == constants.kLinear
    if sorts(x, y) and options.kernel == constants.kEuclidean and not options.classes:
        sums = column_sums(x, y, unbiased=options.unbiased, masses=masses)
        pairs = n * (n - 3 * options.unbiased)
        return sums.statistic(pairs, options.normalized, not options.root)[0, 0].to(x.dtype)
    if masses is None:
        return _linear(x, y, options) if linear else pair_statistic(x, y, options)
    if not linear or n < x.shape[1] + y.shape[1]:
        return weighted_pairs(x, y, masses, options)
    # Subtracting the heaviest row first makes a constant exactly 0.
    shifted = (z.double() - z.detach().index_select(0, masses.argmax()[None]) for z in (x, y))
    a, b = (((z - masses @ z / n) * masses.sqrt()[:, None]).to(x.dtype) for z in shifted)
    return _by_moments(a, b, options, center=False)


def sorts(x: Tensor, y: Tensor) -> bool:
    return x.shape[1] == 1 and y.shape[1] == 1 and x.shape[0] >= SORTED_FROM_ROWS


def rv_coefficient(x: Tensor, y: Tensor, *, center: bool = True, half: bool = False) -> Tensor:
    options = PairOptions(constants.kLinear, half=half)
    if center:
        return _linear(x, y, options)
    if 2 * x.shape[0] < x.shape[1] + y.shape[1]:
        # Rows and their negatives have mean 0, and twice the same uncentred moments.
        return pair_statistic(torch.cat([x, -x]), torch.cat([y, -y]), options)
    return sum_moment_terms(x, y, MomentOptions(trace=1.0, center=False))


def distance_statistic(
    x: Tensor,
    y: Tensor,
    *,
    exponent: float,
    normalized: bool,
    squared: bool,
    unbiased: bool,
    masses: Tensor | None = None,
    classes: bool = False,
    groups: Tensor | None = None,
    ranks: Ranks | None = None,
    half: bool = False,
) -> Tensor:
    # A centred squared distance is -2 times the centred inner product.
    factor = 4.0 if exponent == 2 else 1.0
    power = constants.kEuclidean if exponent == 1 else constants.kPower
    options = PairOptions(
        constants.kLinear if exponent == 2 else power,
        exponent,
        normalized=normalized,
        root=not squared,
        unbiased=unbiased,
        factor=factor,
        classes=classes,
        half=half,
        ranks=ranks,
    )
    return _by_shape(x, y, options, masses, groups)


def hsic(
    x: Tensor,
    y: Tensor,
    *,
    kernel: str = "linear",
    bandwidths: tuple[float | None, float | None] = (None, None),
    normalized: bool = False,
    unbiased: bool = False,
    masses: Tensor | None = None,
    classes: bool = False,
    groups: Tensor | None = None,
    mixture: Tensor | None = None,
    ranks: Ranks | None = None,
    half: bool = False,
) -> Tensor:
    options = PairOptions(
        {"linear": constants.kLinear, "gaussian": constants.kGaussian}[kernel],
        x_bandwidth=bandwidths[0] or 0.0,
        y_bandwidth=bandwidths[1] or 0.0,
        normalized=normalized,
        unbiased=unbiased,
        lost_rows=1,
        half=half,
        classes=classes,
        ranks=ranks,
    )
    if mixture is not None:
        return pair_statistic(x, y, options, mixture)
    return _by_shape(x, y, options, masses, groups)
