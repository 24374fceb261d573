"""Statistics of some of the rows, where listing those rows would make the host wait.

They are plain float64 operations on all pairs, with masks.
"""

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.arguments import PairOptions, Side
from gclfast.ops.native import constants
from gclfast.runtime.arithmetic import power, ratio, typical_row
from gclfast.runtime.counter_rng import BANDWIDTH_ROWS, draws

# The groups of this many rows are masked, in memory that is quadratic in them.
MOST_ROWS = BANDWIDTH_ROWS


def _medians(squares: Tensor, groups: Tensor, count: int) -> Tensor:
    """Return the bandwidth of each of `count` groups. A pair that is in none has that number."""
    ascending, order = squares.flatten().sort()
    groups, order = groups.flatten()[order].sort(stable=True)
    ascending = torch.cat([ascending[order], ascending.new_zeros(1)])
    bounds = torch.searchsorted(groups, torch.arange(count + 1, device=groups.device))
    first, end = bounds[:-1], bounds[1:]
    medians = (ascending[(first + end - 1).clamp_min(0) // 2] + ascending[(first + end) // 2]) / 2
    totals = (
        torch.stack([ascending, (ascending > 0).double()]).roll(1, 1).cumsum(1)[:, bounds].diff()
    )
    medians = torch.where(medians > 0, medians, ratio(*totals))
    return medians.masked_fill((medians <= 0) | (first == end), 1)


def median_square(side: Side, masses: Tensor) -> Tensor:
    """Return the default bandwidth among the rows that have a mass, in the side's scale."""
    kept, most = (masses > 0).sum(), min(len(masses), BANDWIDTH_ROWS)
    places, count = torch.arange(most + 1, device=masses.device), kept.clamp(1, most)
    bounds = places * kept // count
    chosen = bounds[:-1] + draws(1, bounds[:-1]) % bounds.diff().clamp_min(1)
    rows = (masses <= 0).argsort(stable=True)[chosen.clamp_max(len(masses) - 1)]
    z = (side.x[rows] - side.center) * side.parameters[constants.kSideScale]
    squares = torch.cdist(z, z, compute_mode="donot_use_mm_for_euclid_dist").square_()
    is_pair = (places[:-1, None] < places[:-1]) & (places[:-1] < count)
    return _medians(squares, (~is_pair).long(), 1)


def grouped_statistic(
    x: Tensor, y: Tensor, groups: Tensor, masses: Tensor | None, options: PairOptions
) -> Tensor:
    """Return the mean of the groups' statistics, weighted by their masses."""
    n, unbiased = len(x), options.unbiased
    masses = torch.ones_like(groups, dtype=torch.float64) if masses is None else masses.flatten()
    same = (groups[:, None] == groups) & (masses[:, None] > 0) & (masses > 0)
    others = same & ~torch.eye(n, dtype=torch.bool, device=x.device)
    # Each row has the figures of its own group, whose masses then have mean 1.
    sizes, totals = same.sum(1).clamp_min(1).double(), (same * masses).sum(1)
    shares, own = masses * (sizes >= (4 if unbiased else 2)), ratio(masses * sizes, totals)
    first = same.byte().argmax(1)

    def centered(values: Tensor, side: int) -> Tensor:
        z = values.double() - typical_row(values)
        # Each group is measured from its row of middling length, which is no outlier.
        lengths = z.detach().square().sum(1)
        below = (same & (lengths < lengths[:, None])).sum(1)
        middle = (below.where(same & (2 * below < sizes), -1)).argmax(1)
        z = (z if options.classes and side else z - z.detach()[middle]).where(
            masses[:, None] > 0, 0
        )
        medians = None
        if (
            options.kernel == constants.kGaussian
            and not (options.x_bandwidth, options.y_bandwidth)[side]
        ):
            squares = plain.squared_distances(z.detach(), options.classes and side == 1).clamp_min(
                0
            )
            medians = _medians(squares, first.expand(n, n).where(others.triu(), n), n)[first]
        matrix = plain.kernel_matrix(z, options, side, medians)
        if unbiased:
            sums, m = (matrix * others).sum(1), sizes.clamp_min(4)
            means = sums / (m - 2) - (same * sums).sum(1) / (2 * (m - 1) * (m - 2))
            found = (matrix - means[:, None] - means) * others
        else:
            means = (matrix * same * own).sum(1) / sizes
            means = means - (same * own * means).sum(1) / (2 * sizes)
            found = (matrix - means[:, None] - means) * same * (own[:, None] * own).sqrt()
        # Of a constant, centring leaves only rounding noise.
        return found * (summed(found, found) > 1e-26 * summed(matrix * same, matrix))[:, None]

    def summed(a: Tensor, b: Tensor) -> Tensor:
        return (same * (a * b).sum(1)).sum(1)

    a, b = centered(x, 0), centered(y, 1)
    if options.normalized:
        values = summed(a, b) * power(summed(a, a), -0.5) * power(summed(b, b), -0.5)
    else:
        pairs = sizes * (sizes - 3) if unbiased else (sizes - options.lost_rows) ** 2
        values = options.factor * summed(a, b) / pairs.clamp_min(1)
    mean = ratio(((power(values, 0.5) if options.root else values) * shares).sum(), shares.sum())
    return (mean + (0 * x).sum() + (0 * y).sum()).to(x.dtype)
