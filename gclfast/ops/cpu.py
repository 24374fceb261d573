"""These are the CPU's kernels and policies."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gclfast.ops import native
from gclfast.ops.arguments import (
    Best,
    Blocks,
    Coefficients,
    DependenceForm,
    Gradients,
    InfoNceState,
    MomentTerms,
    PairState,
    Scaled,
    Side,
)
from gclfast.ops.buffers import buffer, real_type, row_major
from gclfast.ops.clusters import by_clusters, may_be_ordered
from gclfast.ops.csr import Csr, Epilogue, Transpose
from gclfast.ops.kernels import Kernels
from gclfast.ops.native import Argument, constants
from gclfast.runtime.counter_rng import BANDWIDTH_ROWS, bandwidth_rows
from gclfast.runtime.ranks import Ranks

# Folding a projection costs about as much as applying it to this many rows per channel.
_FOLD_ROWS_PER_CHANNEL = 6
_MOST_COLUMNS_IN_CACHE = 16384
_SORTED_SAMPLES = 1 << 18
# Longer lists of the best are faster to select from than to insert into.
_MOST_INSERTED = 256
# A matrix is multiplied as a sparse one if at most one in so many values is not 0.
_SPARSE_FROM, _FEWEST_COMPRESSED = 6, 1 << 16
# A minibatch has at most so many rows and columns.
_MOST_ROWS, _MOST_COLUMNS = 1024, 512


def _is_one_call(state: PairState) -> bool:
    return state.masses is None and state.options.ranks is None and not may_be_ordered(state)


class CpuKernels(Kernels):
    reads_results = shares_rows = slices_for_speed = multiplies_in_place = True
    tile_values = 1 << 20
    # A smaller graph's activations stay in the cache in any order.
    ordered_from_nodes = 4096

    def folds(self, rows: int, width: int) -> bool:
        return rows > _FOLD_ROWS_PER_CHANNEL * width

    def stores_transpose(self, columns: int) -> bool:
        # It does without one while the rows of the transposed product stay in the cache.
        return columns > _MOST_COLUMNS_IN_CACHE

    def stored_rows(self, x: Tensor, y: Tensor) -> int:
        return 0

    @property
    def module(self) -> ModuleType:
        return native.cpu_module()

    def call(
        self, name: str, *args: Argument, ranks: Ranks | None = None, **named: Argument
    ) -> Any:
        context = native.active_isa_code(), torch.get_num_threads(), 0
        return native.call(getattr(self.module, name), context, ranks, args, named)

    def product(self, left: Tensor, right: Tensor, out: Tensor) -> Tensor:
        right = row_major(right.to(real_type(left)))
        self.run.product(row_major(left), y=None, shift_scale=None, right=right, out=out, rest=None)
        return out

    def cross_product(self, left: Tensor, right: Tensor) -> Tensor:
        out = buffer(left, (left.shape[1], right.shape[1]), torch.float64)
        self.run.cross_product(left, right, out=out)
        return out

    def column_sums(self, x: Tensor) -> Tensor:
        if x.dtype != torch.bfloat16:
            return x.sum(0)
        # torch would first copy the matrix to float32.
        rows = x.new_empty((constants.kShiftScaleRows, x.shape[1]), dtype=torch.float64)
        self.find_shift_scale(Scaled(x, None, rows))
        means = rows[constants.kShift] + rows[constants.kResidual] * rows[constants.kUnit]
        return (len(x) * means).float()

    def transpose(self, x: Tensor, origin: Tensor | None, out: Tensor) -> None:
        self.run.transpose(x, origin=origin, out=out)

    def gram_matrix(self, z: Scaled, blocks: Blocks) -> Tensor:
        out = buffer(z.shift_scale, (z.shift_scale.shape[1],) * 2)
        self.run.gram(*z, within=blocks.within, between=blocks.between, out=out)
        return out

    def scaled_product(self, z: Scaled, right: Tensor, outs: Sequence[Tensor]) -> None:
        self.run.product(*z, right=right, out=outs[0], rest=outs[1] if outs[1:] else None)

    def is_minibatch(self, x: Tensor, y: Tensor | None) -> bool:
        rows, columns = x.shape
        columns += 0 if y is None else y.shape[1]
        return rows <= _MOST_ROWS and columns <= _MOST_COLUMNS and x.dtype != torch.bfloat16

    def moments(self, z: Scaled, center: bool, terms: MomentTerms) -> None:
        if not self.is_minibatch(z.x, z.y):
            return super().moments(z, center, terms)
        arrays = terms.arrays(z.shift_scale.shape[1])
        self.call("whole_moments", z.x, z.y, center, z.shift_scale, terms.settings, arrays)

    def moment_gradients(
        self, z: Scaled, coefficients: Coefficients, upstream: Tensor, gradients: Gradients
    ) -> None:
        matrix, scales, blocks, diagonal = coefficients
        if scales is not None or not self.is_minibatch(z.x, z.y):
            return super().moment_gradients(z, coefficients, upstream, gradients)
        self.call("whole_moment_gradients", *z, matrix, blocks, diagonal, upstream, gradients)

    def pair_statistic(self, state: PairState, value: Tensor) -> None:
        options = state.options
        bandwidths = options.x_bandwidth, options.y_bandwidth
        measures_first = options.kernel == constants.kGaussian and (
            options.unbiased or 0 in bandwidths
        )
        if measures_first or not _is_one_call(state):
            return super().pair_statistic(state, value)
        form = DependenceForm.of(options, state.x.x.shape[0])
        kernel = options.exponent, bandwidths, options.y_cap, state.mixture
        estimator = options.unbiased, options.strict, form
        self.call("whole_pairs", *state.operands(), *kernel, *estimator, state.weights, value)

    def pair_gradients(self, state: PairState, upstream: Tensor, gradients: Gradients) -> None:
        if not _is_one_call(state):
            return super().pair_gradients(state, upstream, gradients)
        self.call("whole_pair_gradients", *state.operands(), state.weights, upstream, gradients)

    def median_square(self, side: Side, masses: Tensor | None) -> Tensor:
        # Rows without a mass have been left out.
        sample, count = side, min(len(side.x), BANDWIDTH_ROWS)
        if count < len(side.x):
            sample = side.at(bandwidth_rows(len(side.x), side.x.device))
        squares = buffer(side.x, (count, count))
        self.run.kernel_panel(
            sample, kernel=constants.kEuclidean, squares=True, first_row=0, out=squares
        )
        # The matrix holds each pair twice, above the zeros of its diagonal.
        upper = min(count + count * (count - 1) // 2, count * count - 1)
        values = squares.view(-1).numpy()
        values.partition(upper)  # This is many times faster than torch's selection.
        median = squares.new_full((1,), float(values[:upper].max(initial=0) + values[upper]) / 2)
        self.run.repair_median(side, squares=squares, median=median)
        return median

    def smallest_square(self, side: Side) -> Tensor:
        smallest = side.x.new_full((side.x.shape[0],), math.inf)
        self.run.smallest_squares(side, smallest=smallest)
        return smallest.amin(0, keepdim=True)

    def sum_pairs(self, state: PairState) -> Tensor:
        sums = state.weights.new_zeros((constants.kPairSums, state.x.x.shape[0]))
        state, order = by_clusters(state)
        self.run.sum_pairs(
            *state.operands(), sums=sums, masses=state.masses, ranks=state.options.ranks
        )
        return sums if order is None else torch.empty_like(sums).index_copy_(1, order, sums)

    def add_pair_gradients(self, state: PairState, gradients: Gradients) -> None:
        (state, order), ranks = by_clusters(state), state.options.ranks
        dx, dy = (z if z is None or order is None else z[order] for z in gradients)
        self.run.pair_gradients(
            *state.operands(),
            weights=state.weights,
            x_gradient=dx,
            y_gradient=dy,
            masses=state.masses,
            ranks=ranks,
        )
        for gradient, found in zip(gradients, (dx, dy), strict=True):
            if gradient is not None and found is not None and order is not None:
                gradient.index_copy_(0, order, found)

    def sorted_at_once(self, samples: int) -> int:
        return max(_SORTED_SAMPLES // samples, torch.get_num_threads())

    def sorted_sums(
        self, x: Tensor, y: Tensor, masses: Tensor | None, unbiased: bool, differentiate: bool
    ) -> tuple[Tensor, Tensor]:
        totals, gradients = (
            x.new_empty((len(x), 3)),
            buffer(x, (4 * len(x) * differentiate, x.shape[1])),
        )
        self.run.sorted_sums(
            x,
            y,
            orders=y.numpy().argsort(),  # This is several times faster than torch's.
            masses=masses,
            unbiased=unbiased,
            totals=totals,
            gradients=gradients if differentiate else None,
        )
        return totals, gradients.view(-1, 4, x.shape[1])

    def sum_info_nce(self, state: InfoNceState, sides: tuple[int, int]) -> None:
        self.call("sum_info_nce", state.arrays, sides, ranks=state.options.ranks)

    def add_info_nce_gradients(
        self,
        state: InfoNceState,
        sides: tuple[int, int],
        weights: Tensor | None,
        sums: Tensor,
        gradients: Gradients,
    ) -> None:
        ranks = state.options.ranks
        self.call("info_nce_gradients", state.arrays, sides, weights, sums, gradients, ranks=ranks)

    def sparse_product(self, left: Csr, right: Tensor, epilogue: Epilogue, out: Tensor) -> None:
        self.run.sparse_product(left, right, partials=None, out=out, **epilogue._asdict())

    def compressed(self, x: Tensor) -> Csr | None:
        (n, width), per_row = x.shape, x.shape[1] // _SPARSE_FROM
        if x.numel() < _FEWEST_COMPRESSED or not per_row:
            return None
        starts, ends = x.new_empty((2, n), dtype=torch.int64)
        entries = (buffer(x, (n * per_row + width,), kind) for kind in (torch.int32, x.dtype))
        arrays = starts, ends, next(entries), next(entries)
        has_room = self.run.compress(row_major(x), per_row=per_row, out=arrays)
        return Csr(*arrays, width) if has_room else None

    def keep_best(self, scores: Tensor, rows: Tensor, names: Tensor, best: Best) -> None:
        if best.scores.shape[1] > _MOST_INSERTED:
            return super().keep_best(scores, rows, names, best)
        by_columns = scores.stride(1) != 1
        lines = row_major(scores.T if by_columns else scores)
        self.run.keep_best(lines, by_columns, best.distinct, rows, names, best.scores, best.others)

    def pair_products(self, x: Tensor, rows: Tensor, others: Tensor) -> Tensor:
        out = x.new_empty(others.shape)
        if others.numel():
            self.run.pair_products(x, rows=rows.contiguous(), others=row_major(others), out=out)
        return out

    def transposed_product(
        self, left: Csr, transpose: Transpose, right: Tensor, out: Tensor
    ) -> None:
        if self.stores_transpose(left.width):
            self.sparse_product(transpose(), right, Epilogue(), out)
        else:
            self.run.transposed_product(left, right, out=out)

    def relu_gradients(self, result: Tensor, upstream: Tensor) -> tuple[Tensor, Tensor]:
        gated, of_bias = buffer(result, result.shape), result.new_empty(result.shape[1])
        self.run.relu_gradients(result, upstream=upstream, of_values=gated, of_bias=of_bias)
        return gated, of_bias


# This serves the work that stays on the host, such as colour refinement and permutation tests.
HOST = CpuKernels(torch.device("cpu"))
