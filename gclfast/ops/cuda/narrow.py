"""These sweeps take rows that fit in a thread's registers; see csrc/cuda/narrow.cu."""

import torch
from torch import Tensor

from gclfast.ops.arguments import Gradients, InfoNceState, PairState
from gclfast.ops.kernels import Kernels
from gclfast.ops.native import constants

# A sweep splits its work until it has about this many threads.
_THREADS = 1 << 17
_SHORTEST_SPLIT = 64


def fits(kernels: Kernels, x: Tensor) -> bool:
    return x.shape[1] * x.element_size() <= kernels.module.narrow_bytes


def fits_pairs(kernels: Kernels, state: PairState) -> bool:
    of_distance = state.options.kernel != constants.kLinear and state.masses is None
    return of_distance and fits(kernels, state.x.x) and fits(kernels, state.y.x)


def _results(like: Tensor, block_rows: int, others: int) -> Tensor:
    """Return zeros of shape (splits, block_rows, n); see csrc/cuda/jobs.h."""
    n = len(like)
    splits = max(min(_THREADS // n, others // _SHORTEST_SPLIT), 1)
    return like.new_zeros((splits, block_rows, n), dtype=torch.float64)


def _sweep_pairs(kernels: Kernels, state: PairState, weights: Tensor | None, rows: int) -> Tensor:
    parts, ranks = _results(state.x.x, rows, len(state.x.x)), state.options.ranks
    out = parts.flatten(0, 1)
    kernels.run.narrow_pairs(*state.operands(), weights=weights, out=out, ranks=ranks)
    return parts.sum(0)


def sum_pairs(kernels: Kernels, state: PairState) -> Tensor:
    return _sweep_pairs(kernels, state, None, constants.kPairSums)


def add_pair_gradients(kernels: Kernels, state: PairState, gradients: Gradients) -> None:
    widths = [state.x.x.shape[1], state.y.x.shape[1]]
    both = _sweep_pairs(kernels, state, state.weights, sum(widths)).split(widths)
    for gradient, found in zip(gradients, both, strict=True):
        if gradient is not None:
            gradient.add_(found.T)


def _sweep_info_nce(
    kernels: Kernels,
    state: InfoNceState,
    sides: tuple[int, int],
    backward: bool,
    weights: Tensor | None,
) -> Tensor:
    own, others = ((state.x, state.y)[side] for side in sides)
    parts = _results(own, 1 + own.shape[1] * backward, len(others))
    kernels.run.narrow_info_nce(
        state.arrays, sides, backward, weights, parts.flatten(0, 1), ranks=state.options.ranks
    )
    return parts


def sum_info_nce(kernels: Kernels, state: InfoNceState, sides: tuple[int, int]) -> None:
    both_ways = state.options.contrast == constants.kSoftmaxBothWays
    for turned in dict.fromkeys((sides, sides[::-1]) if both_ways else (sides,)):
        logs = _sweep_info_nce(kernels, state, turned, False, None)[:, 0].logsumexp(0)
        rows = state.rows[:, state.span(turned[0])]
        # The earlier sweeps have left their logarithm there, which starts below any logit.
        torch.logaddexp(rows[constants.kMaxLogit], logs, out=rows[constants.kMaxLogit])
        rows[constants.kExpSum].fill_(1)


def add_info_nce_gradients(
    kernels: Kernels,
    state: InfoNceState,
    sides: tuple[int, int],
    weights: Tensor | None,
    sums: Tensor,
    gradients: Gradients,
) -> None:
    for turned in dict.fromkeys((sides, sides[::-1])):
        if (gradient := gradients[turned[0]]) is not None:
            totals = _sweep_info_nce(kernels, state, turned, True, weights).sum(0)
            gradient.add_(totals[:-1].T)
            sums[0, state.span(turned[0])].add_(totals[-1])
