"""Starts a backward pass from a given gradient.

torch's own argument for that imports SymPy, which takes about as long as a small graph's run.
"""

from typing import Any

import torch
from torch import Tensor


class _Start(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        return output.new_zeros(())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0], None


def backward_from(output: Tensor, gradient: Tensor) -> None:
    """Do as `output.backward(gradient)` does. Gradients must be enabled."""
    _Start.apply(output, gradient).backward()
