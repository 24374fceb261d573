"""Random directions, along which scalars stand in for the rows (Huang and Huo 2022).

A distance is a constant times the mean of its projections' lengths. So a sum of products of two
distances is estimated without bias if their directions are independent, even for x with itself.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Term(NamedTuple):
    sides: tuple[int, int]  # A side is 0 for x and 1 for y.
    directions: tuple[Tensor, Tensor]
    factor: float  # This turns the sum over the directions into the estimate.


def _seeded_draws(rows: int, count: int, seed: int) -> Tensor:
    # Unlike torch's generator, NumPy's is allowed under `vmap`.
    return torch.from_numpy(np.random.default_rng(seed).standard_normal((rows, count)))


# The compiler cannot trace a generator.
_draws_op = torch.library.custom_op("gclfast::seeded_draws", _seeded_draws, mutates_args=())
_draws_op.register_fake(
    lambda rows, count, seed: torch.empty((rows, count), dtype=torch.float64, device="cpu")
)


def normal_draws(width: int, count: int, seed: int | None, device: torch.device) -> Tensor:
    """Return two independent blocks of `width` rows. With a seed, they are on the host."""
    if seed is None:
        return torch.randn((2 * width, count), dtype=torch.float64, device=device)
    return (_draws_op if torch.compiler.is_compiling() else _seeded_draws)(2 * width, count, seed)


def unit_directions(draws: Tensor, width: int) -> tuple[Tensor, float]:
    """Return the directions, and the ratio of a distance to its projections' mean length."""
    ratio = math.sqrt(math.pi) * math.exp(math.lgamma((width + 1) / 2) - math.lgamma(width / 2))
    return draws[:width] / draws[:width].norm(dim=0), ratio


def projected_terms(draws: Tensor, widths: tuple[int, int], normalized: bool) -> Iterator[Term]:
    """Yield the terms xy, xx and yy. They share the draws, so that equal inputs give exactly 1."""
    for sides in ((0, 1), (0, 0), (1, 1)) if normalized else ((0, 1),):
        own = [widths[side] for side in sides]
        blocks = (draws[:, :1] if max(own) == 1 else draws).chunk(2)
        (a, a_ratio), (b, b_ratio) = map(unit_directions, blocks, own)
        yield Term(sides, (a, b), a_ratio * b_ratio / a.shape[1])
