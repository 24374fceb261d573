"""These are the GPU's kernels and policies."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gclfast.ops import native
from gclfast.ops.arguments import Blocks, Gradients, InfoNceState, PairState, Scaled, Side
from gclfast.ops.buffers import real_type
from gclfast.ops.csr import Csr, Epilogue, Transpose
from gclfast.ops.cuda import dense, masked, minibatch, narrow, panels, sorted, tensor_cores
from gclfast.ops.native import Argument, constants
from gclfast.runtime.counter_rng import BANDWIDTH_ROWS
from gclfast.runtime.ranks import Ranks


class CudaKernels(minibatch.MinibatchKernels):
    reads_results = multiplies_in_place = False
    tile_values = 1 << 26
    # A GPU computes repeated rows faster than the host finds them, and slices cost it launches.
    shares_rows = slices_for_speed = False
    # No order is tuned for a GPU.
    ordered_from_nodes = math.inf

    def folds(self, rows: int, width: int) -> bool:
        # A GPU applies a projection faster than it does the fold's float64 products.
        return False

    def stores_transpose(self, columns: int) -> bool:
        # Without one, the product would need atomics.
        return True

    def stored_rows(self, x: Tensor, y: Tensor) -> int:
        return x.shape[0] if minibatch.fits_pairs(x, y) else 0

    @property
    def module(self) -> ModuleType:
        return native.cuda_module(self.device.index)

    def call(
        self, name: str, *args: Argument, ranks: Ranks | None = None, **named: Argument
    ) -> Any:
        function = getattr(self.module, name)
        with torch.cuda.device(self.device):
            context = 0, 1, torch.cuda.current_stream(self.device).cuda_stream
            return native.call(function, context, ranks, args, named)

    def product(self, left: Tensor, right: Tensor, out: Tensor) -> Tensor:
        return dense.product(left, right, out)

    def cross_product(self, left: Tensor, right: Tensor) -> Tensor:
        return tensor_cores.multiplied(left.T, right)

    def row_products(self, x: Tensor, origin: Tensor | None) -> Tensor | None:
        total = None
        for columns in range(0, x.shape[1], step := max(self.tile_values // len(x), 1)):
            z = x[:, columns : columns + step].to(torch.float64, copy=True)
            z = z if origin is None else z.sub_(origin[:, columns : columns + step])
            total = z @ z.T if total is None else total.addmm_(z, z.T)
        return total

    def column_sums(self, x: Tensor) -> Tensor:
        return x.sum(0, dtype=real_type(x))

    def gram_matrix(self, z: Scaled, blocks: Blocks) -> Tensor:
        return dense.gram_matrix(self, z, blocks)

    def scaled_product(self, z: Scaled, right: Tensor, outs: Sequence[Tensor]) -> None:
        dense.scaled_product(self, z, right, outs)

    def median_square(self, side: Side, masses: Tensor | None) -> Tensor:
        if masses is not None:
            return masked.median_square(side, masses)
        count, median = min(len(side.x), BANDWIDTH_ROWS), side.x.new_empty(1)
        scratch = side.ids.new_empty(self.module.median_scratch)
        squares = side.x.new_empty((count, count))
        self.run.median_square(side, squares=squares, scratch=scratch, median=median)
        return median

    def smallest_square(self, side: Side) -> Tensor:
        return panels.smallest_square(self, side)

    def sum_pairs(self, state: PairState) -> Tensor:
        sweeps = narrow if narrow.fits_pairs(self, state) else panels
        return sweeps.sum_pairs(self, state)

    def add_pair_gradients(self, state: PairState, gradients: Gradients) -> None:
        sweeps = narrow if narrow.fits_pairs(self, state) else panels
        sweeps.add_pair_gradients(self, state, gradients)

    def sorted_at_once(self, samples: int) -> int:
        return max(sorted.MOST_ENTRIES // (samples * samples.bit_length()), 1)

    def sorted_sums(
        self, x: Tensor, y: Tensor, masses: Tensor | None, unbiased: bool, differentiate: bool
    ) -> tuple[Tensor, Tensor]:
        return sorted.sorted_sums(x, y, masses, unbiased)

    def sum_info_nce(self, state: InfoNceState, sides: tuple[int, int]) -> None:
        sweeps = narrow if narrow.fits(self, state.x) else panels
        sweeps.sum_info_nce(self, state, sides)

    def add_info_nce_gradients(
        self,
        state: InfoNceState,
        sides: tuple[int, int],
        weights: Tensor | None,
        sums: Tensor,
        gradients: Gradients,
    ) -> None:
        is_narrow = narrow.fits(self, state.x) and state.options.contrast != constants.kSigmoid
        sweeps = narrow if is_narrow else panels
        sweeps.add_info_nce_gradients(self, state, sides, weights, sums, gradients)

    def sparse_product(self, left: Csr, right: Tensor, epilogue: Epilogue, out: Tensor) -> None:
        chunks = len(left.columns) // self.module.sparse_chunk
        partials = left.values.new_empty((chunks, right.shape[1])) if chunks else None
        self.run.sparse_product(left, right, partials=partials, out=out, **epilogue._asdict())

    def transposed_product(
        self, left: Csr, transpose: Transpose, right: Tensor, out: Tensor
    ) -> None:
        self.sparse_product(transpose(), right, Epilogue(), out)

    def relu_gradients(self, result: Tensor, upstream: Tensor) -> tuple[Tensor, Tensor]:
        gated = torch.ops.aten.threshold_backward(upstream, result, 0)
        return gated, gated.sum(0)
