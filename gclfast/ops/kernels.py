"""This is the interface of a device's kernels, with the passes that all devices share.

`CpuKernels` and `CudaKernels` supply the sweeps, the products and the policies. Nothing else in the
package asks which device it is on in order to choose an algorithm.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, ClassVar

import torch
from torch import Tensor

from gclfast.ops.arguments import (
    Best,
    Blocks,
    Coefficients,
    DependenceForm,
    Gradients,
    InfoNceState,
    MomentOptions,
    MomentTerms,
    PairState,
    Scaled,
    Side,
)
from gclfast.ops.buffers import buffer
from gclfast.ops.csr import Csr, Epilogue, Transpose
from gclfast.ops.native import Argument, constants
from gclfast.runtime.ranks import Ranks


class _Calls:
    def __init__(self, kernels: "Kernels") -> None:
        self._kernels = kernels

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._kernels.call, name)


class Kernels(ABC):
    """The caller allocates results, and passes matrices whose columns are adjacent."""

    # Looking at a result is free. On a GPU it would wait for the queued work.
    reads_results: ClassVar[bool]
    # DGCL computes one row for the nodes that it cannot tell apart.
    shares_rows: ClassVar[bool]
    # Slices of an activation's columns are faster than the whole, and not only smaller.
    slices_for_speed: ClassVar[bool]
    # `product` may write over its left factor.
    multiplies_in_place: ClassVar[bool]
    # Work that torch does in tiles takes about so many values at a time.
    tile_values: ClassVar[int]
    # From this many nodes on, training visits a graph's rows in a cache-friendly order.
    ordered_from_nodes: ClassVar[float]

    def __init__(self, device: torch.device, half: bool = False) -> None:
        """With `half`, the moments' products may round their factors to half precision."""
        self.device, self.half = device, half

    @abstractmethod
    def folds(self, rows: int, width: int) -> bool:
        """Return whether to fold a last linear layer into the covariance, rather than apply it."""

    @abstractmethod
    def stores_transpose(self, columns: int) -> bool:
        """Return whether `transposed_product` makes the transpose of a sparse matrix this wide."""

    @abstractmethod
    def stored_rows(self, x: Tensor, y: Tensor) -> int:
        """Return n if the forward pass keeps the n x n pairs of these inputs, and otherwise 0."""

    @property
    @abstractmethod
    def module(self) -> ModuleType:
        """Return the native module, or raise `BackendError` if it cannot run here."""

    @abstractmethod
    def call(
        self, name: str, *args: Argument, ranks: Ranks | None = None, **named: Argument
    ) -> Any:
        """Serve `run` on this device. With `ranks`, a sweep visits only this rank's pairs."""

    @property
    def run(self) -> _Calls:
        """`run.gram(...)` calls the C++ function `gram` of csrc/bindings, with its keywords."""
        return _Calls(self)

    # Products.

    @abstractmethod
    def product(self, left: Tensor, right: Tensor, out: Tensor) -> Tensor:
        """Fill `out` with left @ right. `left` may be in bfloat16, and `out` then is too."""

    @abstractmethod
    def cross_product(self, left: Tensor, right: Tensor) -> Tensor:
        """Return left.T @ right, in float32 or better."""

    @abstractmethod
    def column_sums(self, x: Tensor) -> Tensor:
        """Return the sums of the columns, in float32 or better."""

    def transpose(self, x: Tensor, origin: Tensor | None, out: Tensor) -> None:
        """Fill `out` with the transpose of x, less the row `origin` if there is one."""
        out.copy_((x if origin is None else x - origin).T)

    # Searching.

    def keep_best(self, scores: Tensor, rows: Tensor, names: Tensor, best: Best) -> None:
        """Merge each row of scores into its own one of the best; see csrc/cpu/rows_jobs.h."""
        others = best.others[rows]
        if best.distinct:
            ascending, order = names.sort()
            known = torch.cat([others, rows[:, None]], 1)
            places = torch.searchsorted(ascending, known).clamp_max_(len(names) - 1)
            bounds = torch.where(ascending[places] == known, -torch.inf, torch.inf)
            scores = scores.scatter_reduce(1, order[places], bounds, "amin")
        count = others.shape[1]
        best.scores[rows], places = torch.cat([best.scores[rows], scores], 1).topk(count)
        kept, new = others.gather(1, places.clamp_max(count - 1)), places - count
        best.others[rows] = torch.where(new < 0, kept, names[new.clamp_min(0)])

    def pair_products(self, x: Tensor, rows: Tensor, others: Tensor) -> Tensor:
        """Return each row's product with its own row of `others`, where -1 gives -inf."""
        step = max(self.tile_values // max(others.shape[1] * x.shape[1], 1), 1)
        blocks = zip(rows.split(step), others.split(step), strict=True)
        found = torch.cat([(x[partners] * x[own, None]).sum(2) for own, partners in blocks])
        return found.masked_fill_(others < 0, -torch.inf)

    def row_products(self, x: Tensor, origin: Tensor | None) -> Tensor | None:
        """Return (x - origin) @ (x - origin).T in float64, if this device has a short way to it."""
        return None

    # Moments.

    def find_shift_scale(self, z: Scaled, center: bool = True) -> None:
        """Find the shift and the scale of each column of [x y]."""
        split = z.x.shape[1]
        for x, part in ((z.x, z.shift_scale[:, :split]), (z.y, z.shift_scale[:, split:])):
            if x is not None:
                groups = min(1 + x.shape[0] // 256, 1 + x.numel() // 65536, 128)
                partials = part.new_empty(constants.kColumnPartials * groups, x.shape[1])
                self.run.find_shift_scale(x, center=center, partials=partials, shift_scale=part)

    def apply_shift_scale(self, x: Tensor, shift_scale: Tensor, out: Tensor) -> Tensor:
        self.run.apply_shift_scale(x, shift_scale=shift_scale, out=out)
        return out

    @abstractmethod
    def gram_matrix(self, z: Scaled, blocks: Blocks) -> Tensor:
        """Return Z.T @ Z in float64 for Z = scaled([x y]). Other blocks are undefined."""

    @abstractmethod
    def scaled_product(self, z: Scaled, right: Tensor, outs: Sequence[Tensor]) -> None:
        """Fill one or two matrices side by side with scaled([x y]) @ right. They may be x and y."""

    def sum_moment_terms(self, gram: Tensor, units: Tensor, terms: MomentTerms) -> None:
        self.run.sum_moment_terms(
            gram, units, settings=terms.settings, arrays=terms.arrays(len(gram))
        )

    @abstractmethod
    def is_minibatch(self, x: Tensor, y: Tensor | None) -> bool:
        """Return whether each pass of the moments takes one call, and can take a view loss."""

    def blocks_for(self, options: MomentOptions) -> Blocks:
        return options.blocks()

    def moments(self, z: Scaled, center: bool, terms: MomentTerms) -> None:
        """Fill the shift and scale of [x y], and evaluate the terms on its covariance."""
        self.find_shift_scale(z, center)
        gram = self.gram_matrix(z, terms.settings.blocks)
        self.sum_moment_terms(gram, z.shift_scale[constants.kUnit], terms)

    def moment_gradients(
        self, z: Scaled, coefficients: Coefficients, upstream: Tensor, gradients: Gradients
    ) -> None:
        """Fill the gradients. If both blocks of the coefficients count, they may be x and y."""
        all_scales = coefficients.scales
        if all_scales is None:
            all_scales = z.shift_scale[constants.kScale]

        def right(rows: slice, columns: slice) -> Tensor:
            block, scales = coefficients.matrix[rows, columns], all_scales[columns]
            out = buffer(upstream, block.shape)
            self.run.scale_coefficients(block, scales=scales, upstream=upstream, out=out)
            return out

        parts, both = (slice(0, z.x.shape[1]), slice(z.x.shape[1], None)), slice(None)
        wanted = _wanted(gradients)
        if all(coefficients.blocks) and wanted:
            columns = both if len(wanted) == 2 else parts[min(wanted)]
            self.scaled_product(z, right(both, columns), [*wanted.values()])
            return
        # Where a block is unused, one view alone makes each gradient.
        for side, gradient in wanted.items():
            source = side if coefficients.blocks.within else 1 - side
            x, rows = z.y if source and z.y is not None else z.x, parts[source]
            view = Scaled(x, None, z.shift_scale[:, rows])
            self.scaled_product(view, right(rows, parts[side]), [gradient])

    # Distance and kernel statistics.

    @abstractmethod
    def median_square(self, side: Side, masses: Tensor | None) -> Tensor:
        """Return the reference's default bandwidth, in the side's scale and of shape (1,)."""

    @abstractmethod
    def smallest_square(self, side: Side) -> Tensor:
        """Return the least squared distance between two rows, of shape (1,)."""

    @abstractmethod
    def sum_pairs(self, state: PairState) -> Tensor:
        """Return the sums of this rank's share of the pairs; see `PairSum` in pairwise_jobs.h."""

    @abstractmethod
    def add_pair_gradients(self, state: PairState, gradients: Gradients) -> None:
        """Add the gradients of this rank's share of the pairs, without their scales."""

    @abstractmethod
    def sorted_at_once(self, samples: int) -> int:
        """Return how many variables `sorted_sums` should get."""

    @abstractmethod
    def sorted_sums(
        self, x: Tensor, y: Tensor, masses: Tensor | None, unbiased: bool, differentiate: bool
    ) -> tuple[Tensor, Tensor]:
        """Return `SortedSums`' totals and gradients for the rows of x, each with its row of y."""

    def _prepare_side(
        self, side: Side, state: PairState, bandwidth: float, cap: float, mixture: Tensor | None
    ) -> None:
        options = state.options
        self.run.prepare_side(side, scratch=side.parameters.new_empty(side.x.shape[0]))
        median = smallest = None
        if options.kernel == constants.kGaussian and not bandwidth:
            median = self.median_square(side, state.masses)
        elif options.kernel == constants.kGaussian and options.unbiased and mixture is None:
            # Without its diagonal, a narrow kernel can underflow everywhere.
            smallest = self.smallest_square(side)
        pilot = side.parameters.new_empty((constants.kPilotRows + 1, constants.kPilotRows))
        self.run.calibrate_side(
            side,
            kernel=options.kernel,
            exponent=options.exponent,
            bandwidth=bandwidth,
            cap=cap,
            mixture=mixture,
            median=median,
            smallest=smallest,
            pilot=pilot,
        )

    def sweep_pairs(self, state: PairState, value: Tensor) -> None:
        """Fill the value and the state's weights, from two sides that are already prepared."""
        sums = self.sum_pairs(state)
        if state.options.ranks is not None:
            state.options.ranks.sum_(sums)
        self.run.finish_pairs(
            *state.operands(),
            sums=sums,
            unbiased=state.options.unbiased,
            strict=state.options.strict,
            form=DependenceForm.of(state.options, len(state.x.x)),
            weights=state.weights,
            value=value,
            masses=state.masses,
        )

    def prepare_sides(self, state: PairState) -> None:
        options = state.options
        self._prepare_side(state.x, state, options.x_bandwidth, 0.0, state.mixture)
        self._prepare_side(state.y, state, options.y_bandwidth, options.y_cap, None)

    def pair_statistic(self, state: PairState, value: Tensor) -> None:
        self.prepare_sides(state)
        self.sweep_pairs(state, value)

    def pair_gradients(self, state: PairState, upstream: Tensor, gradients: Gradients) -> None:
        wanted = {side: gradient.zero_() for side, gradient in _wanted(gradients).items()}
        self.add_pair_gradients(state, gradients)
        for side, gradient in wanted.items():
            if state.options.ranks is not None:
                state.options.ranks.sum_(gradient)
            self.run.scale_gradient(state.weights, side=side, upstream=upstream, gradient=gradient)

    # InfoNCE.

    @abstractmethod
    def sum_info_nce(self, state: InfoNceState, sides: tuple[int, int]) -> None:
        """Add this rank's share of the negative pairs to the softmaxes' denominators."""

    @abstractmethod
    def add_info_nce_gradients(
        self,
        state: InfoNceState,
        sides: tuple[int, int],
        weights: Tensor | None,
        sums: Tensor,
        gradients: Gradients,
    ) -> None:
        """Add this rank's share of `InfoNceGradients` in info_nce_jobs.h."""

    def info_nce(self, state: InfoNceState, logits: Tensor | None, value: Tensor) -> None:
        """`logits` is there if `stored_rows` has asked for it."""
        self.call("prepare_info_nce", state.arrays, state.settings)
        for sides in state.options.sweeps():
            self.sum_info_nce(state, sides)
        if state.options.ranks is not None:
            _merge_exp_sums(state.rows, state.options.ranks)
        if state.labels is not None:
            self.call("add_positives", state.arrays, *state.labels, state.options.both, None, None)
        self.call("finish_info_nce", state.arrays, state.options.each, value)

    def _swept_gradients(
        self, state: InfoNceState, weights: Tensor | None, gradients: Gradients
    ) -> Tensor:
        """Fill the views' gradients as far as the sweeps do, and return their sums."""
        wanted = {side: gradient.zero_() for side, gradient in _wanted(gradients).items()}
        sums = state.rows.new_zeros((2, state.rows.shape[1]))
        for sides in state.options.sweeps():
            if sides[0] != sides[1] or sides[0] in wanted:
                self.add_info_nce_gradients(state, sides, weights, sums, gradients)
        if state.options.ranks is not None:
            for share in (sums, *wanted.values()):
                state.options.ranks.sum_(share)
        return sums

    def _of_views(
        self, state: InfoNceState, logits: Tensor | None, upstream: Tensor, gradients: Gradients
    ) -> Tensor:
        weights, of_mean = (upstream, None) if state.options.each else (None, upstream)
        sums = self._swept_gradients(state, weights, gradients)
        if state.labels is not None:
            self.call(
                "add_positives", state.arrays, *state.labels, state.options.both, weights, gradients
            )
        self.call("finish_info_nce_gradients", state.arrays, weights, of_mean, sums, gradients)
        return sums

    def info_nce_gradients(
        self, state: InfoNceState, logits: Tensor | None, upstream: Tensor, gradients: Gradients
    ) -> None:
        """The third gradient is the temperature's, which follows from those of the views."""
        (*of_views, of_temperature), both = gradients[:3], state.options.both
        for side, view in enumerate((state.x, state.y)[: 1 + both]):
            if of_temperature is not None and of_views[side] is None:
                of_views[side] = buffer(view, view.shape)
        sums = self._of_views(state, logits, upstream, of_views)
        if of_temperature is not None:
            self.call("setting_gradients", state.arrays, sums, both, of_temperature, None)

    def sigmoid(self, state: InfoNceState, value: Tensor, gradients: Gradients) -> None:
        """Fill the value, and all or none of the gradients: of x, y, the scale and the bias."""
        self.call("prepare_info_nce", state.arrays, state.settings)
        sums = self._swept_gradients(state, None, of_views := gradients[:2])
        if state.options.ranks is not None:
            state.options.ranks.sum_(state.rows[constants.kExpSum])
        self.call("finish_info_nce", state.arrays, False, value)
        if gradients[0] is not None:
            self.call(
                "finish_info_nce_gradients",
                state.arrays,
                None,
                torch.ones_like(value),
                sums,
                of_views,
            )
            self.call("setting_gradients", state.arrays, sums, False, *gradients[2:])

    # Sparse matrices.

    @abstractmethod
    def sparse_product(self, left: Csr, right: Tensor, epilogue: Epilogue, out: Tensor) -> None:
        """Fill `out` with left @ right, followed by the epilogue."""

    def compressed(self, x: Tensor) -> Csr | None:
        """Return a matrix that is mostly 0 as a sparse one, if that is faster on this device."""
        return None

    @abstractmethod
    def transposed_product(
        self, left: Csr, transpose: Transpose, right: Tensor, out: Tensor
    ) -> None:
        """Fill `out` with left.T @ right."""

    @abstractmethod
    def relu_gradients(self, result: Tensor, upstream: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients of a ReLU's pre-activation and of its bias."""

    def drop_edges(self, adjacency: Csr, key: int, rate: float) -> Csr:
        """Drop the edges that `key` draws, and return D^-1/2 A D^-1/2 of those that remain."""
        result = adjacency.empty_like()
        roots = buffer(adjacency.values, (adjacency.width,), torch.float64)
        threshold = int(rate * 2**53)
        self.run.drop_edges(
            adjacency, key=key, threshold=threshold, inverse_roots=roots, out=result
        )
        return result

    def choose_columns(self, key: int, hidden: int, keep: Tensor) -> None:
        """Mark in a boolean vector all columns but the `hidden` ones with the lowest draws."""
        self.run.choose_columns(key=key, hidden=hidden, keep=keep.view(torch.uint8))

    def keep_columns(self, matrix: Csr, keep: Tensor) -> Csr:
        result = matrix.empty_like()
        self.run.keep_columns(matrix, keep=keep.view(torch.uint8), out=result)
        return result


def _wanted(gradients: Gradients) -> dict[int, Tensor]:
    return {side: gradient for side, gradient in enumerate(gradients) if gradient is not None}


def _merge_exp_sums(rows: Tensor, ranks: Ranks) -> None:
    maxima, exp_sums = rows[constants.kMaxLogit], rows[constants.kExpSum]
    highest = ranks.max_(maxima.clone())
    ranks.sum_(exp_sums.mul_((maxima - highest).exp_()))
    maxima.copy_(highest)
