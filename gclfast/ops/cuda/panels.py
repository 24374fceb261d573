"""For wide rows, cuBLAS fills a square panel with inner products, and an epilogue does the rest.

csrc/cuda/panel_jobs.h describes the arrays.
"""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gclfast.ops.arguments import Gradients, InfoNceState, PairState, Side
from gclfast.ops.cuda import tensor_cores
from gclfast.ops.cuda.precision import full_precision
from gclfast.ops.kernels import Kernels
from gclfast.ops.native import constants
from gclfast.runtime.ranks import Ranks

LARGEST_EDGE = 4096
# Tiles shrink until a panel has this many, so that a small one still occupies the whole GPU.
FEWEST_TILES = 2048
_SHORTEST_TILE, _LARGEST_SPLIT_SCALE = 8, 10


class _Panel(NamedTuple):
    edge: int
    tile_rows: int
    top: int
    left: int

    def transposed(self) -> "_Panel":
        return self._replace(top=self.left, left=self.top)


class _Sweep:
    """A sweep divides the pairs of a matrix's rows into panels, and allocates their arrays."""

    def __init__(self, kernels: Kernels, like: Tensor, ranks: Ranks | None) -> None:
        self._kernels, self._like, self._ranks = kernels, like, ranks or Ranks()
        n, columns = len(like), kernels.module.tile_columns
        # Several ranks need enough panels for their shares to be about equal.
        blocks = max(math.ceil(n / LARGEST_EDGE), 2 * self._ranks.count if ranks else 1)
        self._edge = math.ceil(n / blocks / columns) * columns
        self._padded_rows = math.ceil(n / columns) * columns
        self._across, self._tile_rows = self._edge // columns, kernels.module.tallest_tile
        while self.tiles < FEWEST_TILES and self._tile_rows > _SHORTEST_TILE:
            self._tile_rows //= 2

    @property
    def _down(self) -> int:
        return self._edge // self._tile_rows

    @property
    def tiles(self) -> int:
        return self._down * self._across

    def panels(self, symmetric: bool, rows: int | None = None) -> list[_Panel]:
        """Return this rank's share of one triangle, or of all panels that have the first `rows`."""
        tops, lefts = (range(0, z or len(self._like), self._edge) for z in (rows, None))
        pairs = combinations_with_replacement(tops, 2) if symmetric else product(tops, lefts)
        panels = [_Panel(self._edge, self._tile_rows, top, left) for top, left in pairs]
        return panels[self._ranks.index :: self._ranks.count]

    def partials(self, count: int) -> Tensor:
        return self._like.new_empty((count * (self._across + self._down), self._edge))

    def near_masks(self) -> list[Tensor]:
        module, edge = self._kernels.module, self._edge
        steps = edge // module.step_rows[self._like.dtype == torch.float64]
        shapes = (self._down, self._across), (steps, edge // module.lane_columns)
        return [self._like.new_empty(shape, dtype=torch.int32) for shape in shapes]

    def products(self, count: int) -> Tensor:
        return self._like.new_empty((count, self._edge, self._edge))

    def padded(self, rows: Tensor) -> Tensor:
        missing = -len(rows) % self._kernels.module.tile_columns
        return functional.pad(rows, (0, 0, 0, missing)) if missing else rows

    def centered(self, sides: list[Side]) -> Tensor:
        """Stack the centred and padded rows of inputs that have one width."""
        stack = self._like.new_empty((len(sides), self._padded_rows, sides[0].x.shape[1]))
        for side, out in zip(sides, stack, strict=True):
            self._kernels.run.center_rows(side, out=out)
        return stack


def _block(rows: Tensor, first: int, panel: _Panel) -> Tensor:
    return rows[..., first : first + panel.edge, :]


class _Factors:
    """Two stacks of rows, whose inner products fill a stack of panels."""

    def __init__(
        self, tops: Tensor, lefts: Tensor, products: Tensor, count: int, are_units: bool = False
    ) -> None:
        """With a `count` of pieces, the tensor cores multiply them."""
        # Rows of length 1 need no range, so a single piece of them can have more digits.
        dtype = torch.float16 if are_units and count == 1 else torch.bfloat16
        self._products, self._runs = products, [(tops, lefts)]
        if count:
            sides = (
                tensor_cores.spread(z, count, side, dtype) for side, z in enumerate((tops, lefts))
            )
            self._runs = [*zip(*sides, strict=True)]

    def multiply(self, panel: _Panel) -> Tensor:
        blocks = [
            (_block(a, panel.top, panel), _block(b, panel.left, panel).mT) for a, b in self._runs
        ]
        (a, b), *others = blocks
        place = self._products[:, : a.shape[1], : b.shape[2]]
        if a.dtype == place.dtype:
            torch.bmm(a, b, out=place)
            return self._products
        found = tensor_cores.multiplied(a, b)
        for run in others:
            found += tensor_cores.multiplied(*run)
        if found.shape == self._products.shape:
            return found
        place.copy_(found)
        return self._products


class _Partners:
    """The rows whose weighted sums are added to a gradient."""

    def __init__(self, rows: Tensor, count: int) -> None:
        self._count = min(count, tensor_cores.FOR_GRADIENTS)
        self._rows = torch.cat(tensor_cores.pieces(rows, self._count), 1) if self._count else rows

    def split(self, weights: Tensor) -> list[Tensor]:
        return tensor_cores.pieces(weights, self._count) if self._count else [weights]

    def add_to(self, gradient: Tensor, weights: list[Tensor], panel: _Panel, sign: int) -> None:
        """Add the gradient weights times the panel's left rows to the gradient of its top rows."""
        target, factor = _block(gradient, panel.top, panel), _block(self._rows, panel.left, panel)
        weights = [piece[: len(target), : len(factor)] for piece in weights]
        if self._count:
            tensor_cores.add_product(target, weights, factor, sign)
        else:
            target.addmm_(weights[0], factor, alpha=sign)


class _InnerProducts:
    """This holds the centred rows and the panel of each input that takes no direct differences."""

    def __init__(self, kernels: Kernels, state: PairState) -> None:
        self.sweep = _Sweep(kernels, state.x.x, state.options.ranks)
        self.direct_columns = kernels.module.direct_bytes // state.x.x.element_size()
        sides, by_width = (state.x, state.y), dict[int, list[int]]()
        for index, side in enumerate(sides):
            is_direct = state.options.kernel != constants.kLinear and state.masses is None
            if not is_direct or side.x.shape[1] > self.direct_columns:
                by_width.setdefault(side.x.shape[1], []).append(index)
        # Inputs of one width share a batched product.
        self._stacks: list[tuple[list[int], _Factors]] = []
        self.rows: dict[int, Tensor] = {}
        self.pieces: dict[int, int] = {}
        for indices in by_width.values():
            rows = self.sweep.centered([sides[index] for index in indices])
            products = self.sweep.products(len(indices))
            count = tensor_cores.piece_count(rows, state.options.half)
            self._stacks.append((indices, _Factors(rows, rows, products, count)))
            self.pieces.update(dict.fromkeys(indices, count))
            self.rows.update(zip(indices, rows, strict=True))

    def __iter__(self) -> Iterator[tuple[_Panel, dict[int, Tensor]]]:
        for panel in self.sweep.panels(symmetric=True):
            stacks = (zip(sides, z.multiply(panel), strict=True) for sides, z in self._stacks)
            yield panel, {side: products for stack in stacks for side, products in stack}


@full_precision()
def smallest_square(kernels: Kernels, side: Side) -> Tensor:
    sweep = _Sweep(kernels, side.x, None)
    factors = _Factors(rows := sweep.centered([side]), rows, sweep.products(1), count=0)
    smallest = side.x.new_full((sweep.tiles,), math.inf)
    for panel in sweep.panels(symmetric=True):
        kernels.run.panel_smallest(
            panel, side, products=factors.multiply(panel)[0], smallest=smallest
        )
    return smallest.amin(0, keepdim=True)


@full_precision()
def sum_pairs(kernels: Kernels, state: PairState) -> Tensor:
    inner, sides = _InnerProducts(kernels, state), state.operands()
    partials = [inner.sweep.partials(1) for _ in range(2)]
    sums = state.weights.new_zeros((constants.kPairSums, len(state.x.x)))
    tile_sums = sums.new_empty(3 * inner.sweep.tiles)
    for panel, products in inner:
        x, y = ([products.get(side), partials[side]] for side in range(2))
        kernels.run.panel_sums(
            panel,
            *sides,
            x_arrays=x,
            y_arrays=y,
            tile_sums=tile_sums,
            sums=sums,
            masses=state.masses,
        )
    return sums


@full_precision()
def add_pair_gradients(kernels: Kernels, state: PairState, gradients: Gradients) -> None:
    inner, sides = _InnerProducts(kernels, state), state.operands()
    sweep, direct = inner.sweep, inner.direct_columns
    arrays = [
        [sweep.partials(1), *sweep.near_masks(), gradient]
        if side in inner.rows
        else [sweep.partials(direct), None, None, gradient]
        for side, gradient in enumerate(gradients)
    ]
    wanted = {
        side: (gradient, _Partners(inner.rows[side][: len(gradient)], inner.pieces[side]))
        for side, gradient in enumerate(gradients)
        if gradient is not None and side in inner.rows
    }
    for panel, products in inner:
        x, y = ([products.get(side), *arrays[side]] for side in range(2))
        kernels.run.panel_gradients(
            panel, *sides, weights=state.weights, x_arrays=x, y_arrays=y, masses=state.masses
        )
        for side, (gradient, partners) in wanted.items():
            partners.add_to(gradient, weights := partners.split(products[side]), panel, -1)
            # A panel on the diagonal holds both orders of its pairs.
            if panel.top != panel.left:
                partners.add_to(gradient, [z.T for z in weights], panel.transposed(), -1)


def _logit_pieces(state: InfoNceState) -> int:
    """The logits' scale magnifies the truncation of split products. A learned one is not known."""
    options, count = state.options, tensor_cores.piece_count(state.x, state.options.half)
    is_sigmoid = options.contrast == constants.kSigmoid
    scale = options.sharpness if is_sigmoid or not options.sharpness else 1 / options.sharpness
    return count if options.half or 0 < scale <= _LARGEST_SPLIT_SCALE else 0


def _info_nce_panels(
    kernels: Kernels,
    state: InfoNceState,
    sides: tuple[int, int],
    weights: Tensor | None,
    sums: Tensor | None,
) -> Iterator[tuple[_Panel, Tensor]]:
    """Run the forward epilogue on each panel, or with `sums` the backward one."""
    x, y = (state.offsets[state.span(side)] for side in sides)
    sweep = _Sweep(kernels, y, state.options.ranks)
    tops, lefts = (sweep.padded(z)[None] for z in (x, y))
    factors, partials = (
        _Factors(tops, lefts, sweep.products(1), _logit_pieces(state), True),
        sweep.partials(2),
    )
    for panel in sweep.panels(symmetric=False, rows=len(x)):
        products = factors.multiply(panel)
        kernels.run.panel_info_nce(panel, state.arrays, sides, products[0], partials, weights, sums)
        yield panel, products[0]


@full_precision()
def sum_info_nce(kernels: Kernels, state: InfoNceState, sides: tuple[int, int]) -> None:
    for _ in _info_nce_panels(kernels, state, sides, None, None):
        pass


@full_precision()
def add_info_nce_gradients(
    kernels: Kernels,
    state: InfoNceState,
    sides: tuple[int, int],
    weights: Tensor | None,
    sums: Tensor,
    gradients: Gradients,
) -> None:
    (x, y), (of_x, of_y) = (
        (_Partners(state.offsets[state.span(k)], _logit_pieces(state)) for k in sides),
        (gradients[k] for k in sides),
    )
    for panel, values in _info_nce_panels(kernels, state, sides, weights, sums):
        split = x.split(values)
        if of_x is not None:
            y.add_to(of_x, split, panel, 1)
        if of_y is not None and sides[0] != sides[1]:
            x.add_to(of_y, [z.T for z in split], panel.transposed(), 1)
