"""This evaluates a pairwise statistic under permutations of y, with both matrices in memory."""

from collections.abc import Callable

import torch
from torch import Tensor

from gclfast.reference.pairwise import distance_matrix, kernel_matrix, one_hot
from gclfast.runtime.arithmetic import double_centered
from gclfast.runtime.projections import projected_terms


def _centered(x: Tensor, gaussian: bool, unbiased: bool = False, classes: int = 0) -> Tensor:
    rows = one_hot(x.double()) if classes else x.double()
    if not gaussian:
        return double_centered(distance_matrix(rows, 1.0), unbiased)
    return double_centered(kernel_matrix(rows, "gaussian", 2.0 if classes else None), unbiased)


def row_squares(x: Tensor, y: Tensor, gaussian: bool, classes: int = 0) -> list[Tensor]:
    return [_centered(z, gaussian, True, k).square().sum(1) for z, k in ((x, 0), (y, classes))]


class PermutedStatistic:
    def __init__(
        self, x: Tensor, y: Tensor, gaussian: bool, classes: int = 0, draws: Tensor | None = None
    ) -> None:
        xs, ys = [x], [y]
        if draws is not None:
            _, (u, v), factor = next(projected_terms(draws, (x.shape[1], y.shape[1]), False))
            xs, ys = [*(factor * x.double() @ u).split(1, 1)], [*(y.double() @ v).split(1, 1)]
        self._a = torch.stack([_centered(z, gaussian) for z in xs])
        self._b = torch.stack([_centered(z, gaussian, classes=classes) for z in ys])

    def products(self, permutations: Tensor, advance: Callable[[float], object]) -> Tensor:
        sums = []
        for order in permutations:
            sums.append((self._a * self._b[:, order][..., order]).sum())
            advance(1 / len(permutations))
        return torch.stack(sums)
