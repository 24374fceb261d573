"""This gives the sums of csrc/cpu/sorted_jobs.h from torch's sorts and scans, without a wait.

csrc/cpu/sorted.cpp has the formulas. Here all levels of its merge sort are one batched sort, so the
number of operations does not grow with the rows.
"""

import torch
from torch import Tensor
from torch.nn import functional

# The levels of one batch have at most this many entries together.
MOST_ENTRIES = 1 << 25


def _sums_before(values: Tensor) -> Tensor:
    """Return one more entry along the last axis: the sum of the values before each place."""
    return functional.pad(values, (1, 0)).cumsum(-1)


def _at(values: Tensor, places: Tensor) -> Tensor:
    return values.gather(-1, places.expand(*values.shape[:-1], -1))


def _lower_sums(moments: Tensor, y_places: Tensor) -> Tensor:
    """Sum the moments of the samples that come earlier both in their given order and along y.

    At each level, a sample in the right half of a block takes the earlier ones of the left half.
    """
    n, total = y_places.shape[-1], torch.zeros_like(moments)
    places = torch.arange(n, device=moments.device)
    levels = torch.arange(max((n - 1).bit_length(), 1), device=moments.device)[:, None, None]
    for some in levels.split(max(MOST_ENTRIES // y_places.numel(), 1)):
        starts = places >> (some + 1) << (some + 1)
        order = (starts * n + y_places).argsort()
        is_right = (order >> some & 1).bool()
        sums = _sums_before(_at(moments[:, None].expand(-1, len(some), -1, -1), order) * ~is_right)
        found = (sums[..., :-1] - _at(sums, starts)) * is_right
        total += torch.empty_like(found).scatter_(-1, order.expand_as(found), found).sum(1)
    return total


def sorted_sums(
    x: Tensor, y: Tensor, masses: Tensor | None, unbiased: bool
) -> tuple[Tensor, Tensor]:
    n, values = x.shape[1], torch.stack(torch.broadcast_tensors(x, y))
    weights = torch.ones_like(x) if masses is None else masses.expand_as(x)
    # Ties ascend along the other axis. The first axis of these arrays says along which they ascend.
    ties = values.flip(0).argsort(stable=True)
    orders = ties.gather(2, values.gather(2, ties).argsort(stable=True))
    places = orders.argsort()
    moments = torch.cat([weights[None], weights * values])
    lower = _at(_lower_sums(_at(moments, orders[0]), places[1].gather(1, orders[0])), places[0])

    ascending = values.gather(2, orders)
    first, end = (torch.searchsorted(ascending, values, right=side) for side in (False, True))

    def around_ties(parts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the sums below each sample's ties, up to their end, and of all."""
        sums = _sums_before(_at(parts[:, None].expand(-1, 2, -1, -1), orders))
        return _at(sums, first), _at(sums, end), sums[..., -1:]

    # `signed` sums each moment over the other samples, with the sign of the gap along an axis.
    below, through, whole = around_ties(moments)
    signed, partners = below + through - whole, values.flip(0)
    own_moments = signed[1:].diagonal(dim1=0, dim2=1).permute(2, 0, 1)
    distances = values * signed[0] - own_moments
    # Ties ascend along the other axis, so what their order has added to `lower` is known.
    earlier = _at(_sums_before(_at(moments[:, None].expand(-1, 2, -1, -1), orders)), places)
    passed = 2 * earlier + through - below
    of_partners = passed[1:].flip(0).diagonal(dim1=0, dim2=1).permute(2, 0, 1)
    lower_gaps = partners * lower[0] - lower[1:].flip(0)
    cross = 4 * lower_gaps - (partners * passed[0] - of_partners) - distances.flip(0)
    gaps = values * n - moments[1:].sum(2, keepdim=True)

    m, total = n - 2 * unbiased, (weights * distances).sum(2, keepdim=True)
    shifts = distances / m - total / (2 * m * (n - unbiased))
    below, through, whole = around_ties(weights * shifts)
    centering = shifts[:, None] * signed[0] + (below + through - whole)
    of_cross = 2 * weights * (cross - centering.flip(0).diagonal(dim1=0, dim2=1).permute(2, 0, 1))
    of_own = 2 * weights * (gaps - centering.diagonal(dim1=0, dim2=1).permute(2, 0, 1))

    own, squares = (values * of_own).sum(2), 2 * (weights * values * gaps).sum(2)
    totals = torch.cat([(x * of_cross[0]).sum(1)[None], own * (own > 1e-13 * squares)])
    return totals.T, torch.stack([of_cross, 2 * of_own], 1).flatten(0, 1).transpose(0, 1)
