"""SIGReg pulls the rows' distribution towards a standard Gaussian."""

from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gclfast.backend.choice import choose_backend
from gclfast.backend.inputs import Samples, as_pair, as_tensor
from gclfast.backend.terms import KNOTS, SLICES, projected_waves, sigreg_of_waves
from gclfast.errors import InputError, require_integer
from gclfast.ops.gather import gathered
from gclfast.runtime.arithmetic import unit_rows
from gclfast.runtime.ranks import Shards
from gclfast.runtime.transfer import upload
from gclfast.statistics.batches import batch_of, eagerly

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


def _directions(given: Samples | None, slices: int, like: Tensor) -> Tensor:
    if given is None:
        drawn = torch.randn((like.shape[1], slices), dtype=like.dtype, device=like.device)
        return drawn * (drawn * drawn).sum(0).clamp_min(1e-30).rsqrt()
    directions = as_tensor("sigreg", "directions", given, copy=True)
    if directions.dim() != 2 or directions.shape[0] != like.shape[1] or directions.shape[1] == 0:
        raise InputError(
            f"sigreg: directions must have shape ({like.shape[1]}, slices), got "
            f"{tuple(directions.shape)}."
        )
    return unit_rows(upload(directions, like.device).to(like.dtype), dim=0)


def _sigreg(
    x: Samples,
    slices: int,
    knots: int,
    directions: Samples | None,
    group: "ProcessGroup | None",
    backend: str,
) -> Tensor | float:
    checked = partial(as_pair, "sigreg", x, x)
    batch = (
        None
        if group is None
        else batch_of("sigreg", group, x, checked, slices, knots, directions is None)
    )
    pair = checked() if batch is None else batch.own
    axes = _directions(directions, slices, pair.x)
    if batch is not None and directions is None:
        axes = batch.shards.ranks.stacked(axes)[0]
    waves = projected_waves(choose_backend("sigreg", backend, pair.x.device), pair.x, axes, knots)
    if batch is None:
        return pair.beside(directions).result(sigreg_of_waves(waves, pair.x.shape[0]))
    ranks = batch.shards.ranks
    waves = gathered(waves[None], Shards(ranks, [1] * ranks.count)).sum(0)
    return pair.beside(directions).result(sigreg_of_waves(waves, batch.shards.total))


def sigreg(
    x: Samples,
    *,
    slices: int = SLICES,
    knots: int = KNOTS,
    directions: Samples | None = None,
    group: "ProcessGroup | None" = None,
    backend: str = "auto",
) -> Tensor | float:
    """Return LeJEPA's regulariser (Balestriero and LeCun 2025), about 1 for standard Gaussian rows.

    It is the mean Epps-Pulley statistic of the rows' projections: n times the squared gap between
    their characteristic function and the Gaussian's, integrated with the weight exp(-t^2 / 2).

    Args:
        x: Shape (n, d) or (n,).
        slices: How many directions to draw, anew on each call and from torch's generator.
        knots: The points of the trapezoid rule, from 0 to 3.
        directions: Shape (d, slices), in place of random ones. Each is scaled to length 1.
        group: As in `info_nce`. The ranks share the first one's random directions, and only sums.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float.

    Example:
        >>> x = torch.randn(500, 8)
        >>> bool(gclfast.sigreg(x) < 5 < gclfast.sigreg(3 * x))
        True
    """
    require_integer("sigreg: slices", slices, 1)
    require_integer("sigreg: knots", knots, 2)
    function = _sigreg if group is None else eagerly(_sigreg)
    return function(x, int(slices), int(knots), directions, group, backend)
