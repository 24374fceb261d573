"""InfoNCE with a streaming softmax; see csrc/common/contrast_jobs.h."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast import native
from gclfast.ops.buffers import buffer
from gclfast.ops.cuda import contrast as cuda
from gclfast.ops.operator import Operator, Tensors
from gclfast.ranks import Ranks

_CONTRAST_ROWS = 4


class ContrastOptions(NamedTuple):
    temperature: float
    ranks: Ranks | None = None  # They all have the same inputs, and share the pairs.


def _views(inputs: Tensors, state: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    return [inputs[0], *state[:3]], [inputs[1], *state[3:]]


def _merge_masses(table: Tensor, ranks: Ranks) -> None:
    peaks, masses = table[cuda.PEAK], table[cuda.MASS]
    highest = ranks.max_(peaks.clone())
    ranks.sum_(masses.mul_((peaks - highest).exp_()))
    peaks.copy_(highest)


class _InfoNce(Operator[ContrastOptions]):
    name, input_names, options_type = "info_nce", ("x", "y"), ContrastOptions

    def allocate(
        self, inputs: Tensors, options: ContrastOptions, differentiate: bool
    ) -> list[Tensor]:
        outputs = [inputs[0].new_empty(())]
        for x in inputs:
            center = x.new_empty(x.shape[1], dtype=torch.float64)
            outputs += [buffer(x, x.shape), center, center.new_empty((_CONTRAST_ROWS, x.shape[0]))]
        return outputs

    def forward(self, inputs: Tensors, options: ContrastOptions, outputs: Sequence[Tensor]) -> None:
        value, (x, y) = outputs[0], _views(inputs, outputs[1:])
        kernels = native.kernels_for(value.device).shared_by(options.ranks)
        kernels.run("prepare_contrast", x, y, options.temperature)
        if kernels.is_cuda:
            cuda.sum_contrast(kernels, x, y, options.temperature)
        else:
            kernels.run("sum_contrast", x, y, options.temperature)
        if options.ranks is not None:
            for view in (x, y):
                _merge_masses(view[cuda.TABLE], options.ranks)
        losses = value.new_empty(x[0].shape[0], dtype=torch.float64)
        kernels.run("finish_contrast", x, y, options.temperature, losses, value)

    def backward(
        self,
        inputs: Tensors,
        options: ContrastOptions,
        state: Sequence[Tensor],
        upstream: Tensor,
        gradients: Tensors,
    ) -> None:
        kernels = native.kernels_for(upstream.device).shared_by(options.ranks)
        views = _views(inputs, state)
        wanted = {side: g.zero_() for side, g in enumerate(gradients) if g is not None}
        sums = upstream.new_zeros((2, inputs[0].shape[0]), dtype=torch.float64)
        if kernels.is_cuda:
            cuda.add_gradients(kernels, *views, options.temperature, sums, gradients)
        else:
            kernels.run("contrast_gradients", *views, options.temperature, sums, *gradients)
        if options.ranks is not None:
            for partial in (sums, *wanted.values()):
                options.ranks.sum_(partial)
        for side, gradient in wanted.items():
            ordered = views[side], views[1 - side], options.temperature
            kernels.run("finish_contrast_gradient", *ordered, sums[side], upstream, gradient)


INFO_NCE = _InfoNce()


def info_nce(x: Tensor, y: Tensor, *, temperature: float, ranks: Ranks | None = None) -> Tensor:
    return INFO_NCE((x, y), ContrastOptions(temperature, ranks))
