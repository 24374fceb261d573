"""This sums each column's cosines and sines at equally spaced frequencies; see wave_jobs.h."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast.ops.buffers import buffer
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.native import constants
from gclfast.ops.operator import Operation, Operator, Tensors
from gclfast.reference import waves


class WaveOptions(NamedTuple):
    step: float
    waves: int


@dataclass
class _WaveSums(Operation[WaveOptions]):
    x: Tensor

    def _padded_waves(self) -> int:
        return -(-self.options.waves // constants.kWaveGroup) * constants.kWaveGroup

    def allocate(self, differentiate: bool) -> Tensor:
        return self.x.new_empty((self.options.waves, 2, self.x.shape[1]), dtype=torch.float64)

    def forward(self, result: Tensor) -> None:
        x, chunks = self.x, -(-len(self.x) // constants.kWaveRows)
        sums = buffer(x, (chunks, self._padded_waves(), 2, x.shape[1]))
        turns = self.options.step / math.tau
        kernels_for(x.device).run.sum_waves(x, turns=turns, sums=sums.flatten(0, 2))
        torch.sum(sums[:, : len(result)], 0, dtype=torch.float64, out=result)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        x, (step, count) = self.x, self.options
        frequencies = step * torch.arange(1, count + 1, dtype=torch.float64, device=x.device)
        # The cosine's derivative is minus the sine, and the sine's is the cosine.
        weights = x.new_zeros((self._padded_waves(), 2, x.shape[1]))
        weights[:count] = upstream.flip(1) * frequencies[:, None, None]
        weights[:, 1].neg_()
        kernels_for(x.device).run.wave_gradients(
            x, turns=step / math.tau, weights=weights.flatten(0, 1), gradient=gradients[0]
        )

    def plain(self) -> Tensor:
        return waves.wave_sums(self.x, *self.options)


WAVE_SUMS = Operator("wave_sums", _WaveSums, WaveOptions)


def wave_sums(x: Tensor, step: float, count: int) -> Tensor:
    return WAVE_SUMS((x,), WaveOptions(step, count))
