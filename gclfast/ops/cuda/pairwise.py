"""The sweeps of the distance and kernel statistics. Panels cover one triangle of the pairs."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from gclfast.native import Kernels
from gclfast.ops.cuda.panels import (
    Partials,
    is_narrow,
    narrow_results,
    panel_height,
    panel_of,
    panel_starts,
)
from gclfast.ops.operator import Tensors
from gclfast.ops.sides import LINEAR, PAIR_SUMS, SIDE_SCALE, Side


def _is_narrow(kernels: Kernels, x: Side, y: Side, kernel: int) -> bool:
    return kernel != LINEAR and is_narrow(kernels, x.x, y.x)


def _centered(side: Side) -> Tensor:
    return (side.x - side.center).mul_(side.parameters[SIDE_SCALE].to(side.x.dtype))


def _triangle(
    kernels: Kernels, inputs: Sequence[Tensor]
) -> Iterator[tuple[int, int, list[Tensor]]]:
    """For each range of rows, every input's inner products with the rows from that range on."""
    n = len(inputs[0])
    height = panel_height(-(-n // kernels.share[1]), n)
    rooms = [z.new_empty(height * n) for z in inputs]
    for first in panel_starts(kernels, n, height):
        end = min(first + height, n)
        products = [
            panel_of(room, z[first:end], z[first:]) for room, z in zip(rooms, inputs, strict=True)
        ]
        yield first, end, products


def _add_row_sums(sums: Tensor, partials: Partials, first: int, end: int) -> None:
    # The panel's first square holds both orders of its pairs, so its columns add nothing new.
    rows, columns = partials.totals()
    sums[:, first:end] += rows
    sums[:, end:] += columns[:, end - first :]


def all_squares(kernels: Kernels, side: Side) -> Tensor:
    """The whole matrix of squared distances, for a small sample of rows."""
    rows = _centered(side)
    squares = rows @ rows.T
    kernels.run("panel_squares", [*side], 0, squares)
    return squares


def smallest_square(kernels: Kernels, side: Side) -> Tensor:
    smallest = side.x.new_full((1,), math.inf)
    for first, _, (panel,) in _triangle(kernels, [_centered(side)]):
        kernels.run("panel_squares", [*side], first, panel)
        panel.diagonal().fill_(math.inf)
        smallest = torch.minimum(smallest, panel.amin())
    return smallest


def sum_pairs(kernels: Kernels, x: Side, y: Side, kernel: int) -> Tensor:
    if _is_narrow(kernels, x, y, kernel):
        parts = narrow_results(x.x, PAIR_SUMS)
        kernels.run("narrow_pairs", [*x], [*y], kernel, None, parts.flatten(0, 1))
        return parts.sum(0)
    sums = x.parameters.new_zeros((PAIR_SUMS, len(x.x)))
    for first, end, panels in _triangle(kernels, [_centered(x), _centered(y)]):
        partials = Partials(kernels, panels[0], 2)
        products = sums.new_empty((partials.tiles, 3))
        kernels.run("panel_sums", [*x], [*y], kernel, first, panels, partials.arrays, products)
        _add_row_sums(sums[:2], partials, first, end)
        sums[2:, first] = products.sum(0)
    return sums


def add_gradients(
    kernels: Kernels, x: Side, y: Side, kernel: int, weights: Tensor, gradients: Tensors
) -> None:
    wanted = [(side, gradient) for side, gradient in enumerate(gradients) if gradient is not None]
    if _is_narrow(kernels, x, y, kernel):
        widths = [x.x.shape[1], y.x.shape[1]]
        parts = narrow_results(x.x, sum(widths))
        kernels.run("narrow_pairs", [*x], [*y], kernel, weights, parts.flatten(0, 1))
        both = parts.sum(0).split(widths)
        for side, gradient in wanted:
            gradient.add_(both[side].T)
        return
    inputs, sums = [_centered(x), _centered(y)], weights.new_zeros((2, len(x.x)))
    for first, end, panels in _triangle(kernels, inputs):
        height, width = panels[0].shape
        partials = Partials(kernels, panels[0], 2)
        near = weights.new_empty((2 * height, -(-width // 32)), dtype=torch.int32)
        kernels.run(
            "panel_pulls", [*x], [*y], kernel, weights, first, panels, partials.arrays, near
        )
        _add_row_sums(sums, partials, first, end)
        for side, gradient in wanted:
            pulls, rows = panels[side], inputs[side]
            kernels.run("near_pulls", [*(x, y)[side]], first, pulls, near.chunk(2)[side], gradient)
            gradient[first:end].addmm_(pulls, rows[first:], alpha=-1)
            gradient[end:].addmm_(pulls[:, height:].T, rows[first:end], alpha=-1)
    for side, gradient in wanted:
        gradient.addcmul_(sums[side, :, None].to(gradient.dtype), inputs[side])
