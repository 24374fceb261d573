"""Projects two masked copies of dense features, and multiplies the columns in both only once."""

import torch
from torch import Tensor

from gclfast.ops.buffers import buffer, row_major
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.linear import product
from gclfast.ops.operator import Context, FirstOrderFunction, Tensors, final_gradients

_State = Context[tuple[Tensor, Tensor, list[Tensor]]]


def _columns(x: Tensor, chosen: Tensor) -> Tensor:
    return torch.gather(x, 1, chosen.expand(len(x), -1), out=buffer(x, (len(x), len(chosen))))


class TwoProjections(FirstOrderFunction):
    """Return (x * first) @ weight and (x * second) @ weight, for boolean masks of the columns."""

    @staticmethod
    def forward(
        ctx: _State, weight: Tensor, x: Tensor, first: Tensor, second: Tensor
    ) -> tuple[Tensor, Tensor]:
        both = first & second
        own = [(keep & ~both).nonzero()[:, 0] for keep in (first, second)]
        ctx.kept = x, both, own
        common = product(x, weight * both[:, None])

        def completed(chosen: Tensor) -> Tensor:
            if not len(chosen):
                return buffer(common, common.shape).copy_(common)
            return product(_columns(x, chosen), weight[chosen]).add_(common)

        return completed(own[0]), completed(own[1])

    @staticmethod
    def backward(ctx: _State, *upstream: Tensor) -> Tensors:
        (x, both, own), kernels = ctx.kept, kernels_for(upstream[0].device)
        total = torch.add(*upstream, out=buffer(x, upstream[0].shape))
        gradient = kernels.cross_product(x, total).float().mul_(both[:, None])
        del total
        for chosen, of_view in zip(own, map(row_major, upstream), strict=True):
            if len(chosen):
                gradient[chosen] = kernels.cross_product(_columns(x, chosen), of_view).float()
        return *final_gradients([gradient], *upstream), None, None, None
