"""A pass over a minibatch takes one native call; see csrc/cuda/minibatch_jobs.h."""

import threading

import torch
from torch import Tensor

from gclfast.ops.arguments import (
    Blocks,
    Coefficients,
    DependenceForm,
    Gradients,
    InfoNceState,
    MomentOptions,
    MomentTerms,
    PairState,
    Scaled,
)
from gclfast.ops.kernels import Kernels
from gclfast.ops.native import constants

MOST_ROWS = 1024
# The check on first use lists its thread here, so that small inputs reach the other paths.
skipping_threads: set[int] = set()
# Beyond this many multiply-adds in the forward pass, cuBLAS should repay the launches around it.
_MOST_WORK = 1 << 31
# A block walks the whole depth of its product, so few rows of very many columns would leave most of
# the GPU idle.
_MOST_COLUMNS = 8192


def _has_few_rows(x: Tensor) -> bool:
    skips = not torch.compiler.is_dynamo_compiling() and threading.get_ident() in skipping_threads
    return x.shape[0] <= MOST_ROWS and not skips


def fits_pairs(x: Tensor, y: Tensor) -> bool:
    n, columns = x.shape[0], x.shape[1] + y.shape[1]
    return _has_few_rows(x) and columns <= _MOST_COLUMNS and n * n * columns <= _MOST_WORK


class MinibatchKernels(Kernels):
    """This does each pass over a minibatch in one call, and leaves larger inputs to `Kernels`.

    Each rank does the whole of a minibatch, which costs less than adding up their shares would.
    """

    def is_minibatch(self, x: Tensor, y: Tensor | None) -> bool:
        n, columns = x.shape[0], x.shape[1] + (0 if y is None else y.shape[1])
        return (
            _has_few_rows(x) and n * columns * columns <= _MOST_WORK and x.dtype != torch.bfloat16
        )

    def blocks_for(self, options: MomentOptions) -> Blocks:
        # A view loss reads the variances, which come only with their whole blocks.
        return options.blocks()._replace(within=True) if options.loss else options.blocks()

    def moments(self, z: Scaled, center: bool, terms: MomentTerms) -> None:
        if not self.is_minibatch(z.x, z.y):
            return super().moments(z, center, terms)
        size = z.shift_scale.shape[1]
        scratch = z.shift_scale.new_empty((constants.kColumnPartials + size, size))
        self.run.minibatch_moments(
            z.x,
            z.y,
            center=center,
            shift_scale=z.shift_scale,
            scratch=scratch,
            settings=terms.settings,
            arrays=terms.arrays(size),
        )

    def moment_gradients(
        self, z: Scaled, coefficients: Coefficients, upstream: Tensor, gradients: Gradients
    ) -> None:
        in_place = gradients[0] is not None and gradients[0].data_ptr() == z.x.data_ptr()
        if in_place or not self.is_minibatch(z.x, z.y):
            return super().moment_gradients(z, coefficients, upstream, gradients)
        matrix, scales, blocks, _ = coefficients
        scales = z.shift_scale[constants.kScale] if scales is None else scales
        self.run.minibatch_moment_gradients(
            *z, matrix, scales, blocks, upstream=upstream, gradients=gradients
        )

    def pair_statistic(self, state: PairState, value: Tensor) -> None:
        if not state.stored_pairs.numel():
            return super().pair_statistic(state, value)
        n, weights, options = len(state.x.x), state.weights, state.options
        scratch = [
            weights.new_empty((constants.kPairSums + 2, n)),
            weights.new_empty((2 * (constants.kPilotRows + 1), constants.kPilotRows)),
        ]
        if options.kernel == constants.kGaussian:
            scratch += [value.new_empty(2), state.x.ids.new_empty((2, self.module.median_scratch))]
        self.run.minibatch_pairs(
            *state.operands(),
            exponent=options.exponent,
            bandwidths=(options.x_bandwidth, options.y_bandwidth),
            y_cap=options.y_cap,
            mixture=state.mixture,
            unbiased=options.unbiased,
            form=DependenceForm.of(options, n),
            scratch=scratch,
            measures=state.stored_pairs,
            weights=weights,
            value=value,
        )

    def pair_gradients(self, state: PairState, upstream: Tensor, gradients: Gradients) -> None:
        if not state.stored_pairs.numel():
            return super().pair_gradients(state, upstream, gradients)
        self.run.minibatch_pair_gradients(
            *state.operands(),
            measures=state.stored_pairs,
            weights=state.weights,
            upstream=upstream,
            gradients=gradients,
        )

    def info_nce(self, state: InfoNceState, logits: Tensor | None, value: Tensor) -> None:
        if logits is None:
            return super().info_nce(state, logits, value)
        self.run.minibatch_info_nce(state.arrays, state.settings, logits=logits, value=value)

    def _of_views(
        self, state: InfoNceState, logits: Tensor | None, upstream: Tensor, gradients: Gradients
    ) -> Tensor:
        if logits is None:
            return super()._of_views(state, logits, upstream, gradients)
        sums = state.rows.new_empty((2, state.rows.shape[1]))
        self.run.minibatch_info_nce_gradients(
            state.arrays, logits=logits, upstream=upstream, sums=sums, gradients=gradients
        )
        return sums
