"""Puts the rows of each tight cluster together, so that a CPU tile can measure them from within.

Inner products lose the distance of two rows that are far nearer to each other than to the centre,
and such a pair is then computed on its own; see csrc/cpu/side_tile.h.
"""

from torch import Tensor

from gclfast.ops.arguments import PairState, Side
from gclfast.ops.native import constants

_FEWEST_ROWS, _FEWEST_COLUMNS, _SAMPLED_ROWS = 1024, 9, 96
# A pair is near below this share of its norms. A cluster matters from this many sampled rows on.
_NEAR, _FEWEST_MEMBERS = 1 / 32, 3


def may_be_ordered(state: PairState) -> bool:
    widest = max(state.x.x.shape[1], state.y.x.shape[1])
    is_large = len(state.x.x) >= _FEWEST_ROWS and widest >= _FEWEST_COLUMNS
    return is_large and state.options.kernel != constants.kLinear


def _clusters(side: Side) -> Tensor:
    """Return each row's nearest cluster among those of a sample, which may have none."""
    n, scale = len(side.x), float(side.parameters[constants.kSideScale])
    sample = (side.x[:: n // _SAMPLED_ROWS] - side.center) * scale
    norms = (products := sample @ sample.T).diagonal()
    near = 2 * products > (1 - _NEAR) * (norms[:, None] + norms)
    firsts = (near.sum(1) >= _FEWEST_MEMBERS) & ~near.tril(-1).any(1)
    if side.x.shape[1] < _FEWEST_COLUMNS or not firsts.any():
        return side.ids.new_zeros(n)
    centers = sample[firsts].T * scale
    return (side.x @ centers - (side.center @ centers + norms[firsts] / 2)).argmax(1)


def by_clusters(state: PairState) -> tuple[PairState, Tensor | None]:
    """Return the state with its rows in a new order, and that order, if there are clusters."""
    # Ranks must agree on the order, and their processors may round differently.
    if not may_be_ordered(state) or state.options.ranks is not None:
        return state, None
    keys = _clusters(state.x) * len(state.x.x) + _clusters(state.y)
    if not keys.any():
        return state, None
    order = keys.argsort(stable=True)
    masses = None if state.masses is None else state.masses[order]
    return state._replace(x=state.x.at(order), y=state.y.at(order), masses=masses), order
