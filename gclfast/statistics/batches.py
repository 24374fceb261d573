"""Makes one batch of the rows of all the ranks in a process group."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from gclfast.backend.inputs import Pair
from gclfast.ops.gather import gathered
from gclfast.runtime.ranks import LocalWork, Ranks, Shards, require_group

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


class Batch(NamedTuple):
    own: Pair
    shards: Shards  # These count the rows of x.

    def whole(self) -> Pair:
        """Return all ranks' rows. Those of y that have no partner in x come last."""
        (x, y, result_dtype, half), (ranks, lengths) = self.own, self.shards
        partners, others = y.tensor_split([len(x)])
        whole = gathered(partners, self.shards)
        counts = ranks.stacked(torch.tensor(len(others), device=x.device)).tolist()
        if any(counts):
            whole = torch.cat([whole, gathered(others, Shards(ranks, counts))])
        return Pair(gathered(x, Shards(ranks, lengths)), whole, result_dtype, half)


def batch_of(
    caller: str, group: "ProcessGroup", x: object, check: Callable[[], Pair], *settings: Any
) -> Batch:
    """`check` gives this rank's inputs. If it fails on any rank, or they differ, all raise."""
    require_group(caller, group)

    def describe() -> LocalWork[Pair]:
        pair = check()
        needs = [torch.is_grad_enabled() and z.requires_grad for z in (pair.x, pair.y)]
        common = {"width": pair.x.shape[1], "dtype": pair.x.dtype, "need of gradients": needs}
        # The ranks' copies of a learned setting may differ by rounding.
        fixed = [None if isinstance(z, Tensor) else z for z in settings]
        return LocalWork(pair, common | {"settings": fixed}, pair.x.shape[0])

    ranks, device = Ranks(group), x.device if isinstance(x, Tensor) else None
    pair, lengths = ranks.compared(f"{caller}: the ranks", describe, device)
    return Batch(pair, Shards(ranks, lengths))


def eagerly(function: Callable[..., Any]) -> Callable[..., Any]:
    """The compiler cannot trace the ranks' agreement, so it must leave such a function alone."""
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function
