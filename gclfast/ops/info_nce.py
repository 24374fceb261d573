"""InfoNCE uses a streaming softmax; see csrc/common/info_nce_jobs.h."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast.ops.arguments import InfoNceOptions, InfoNceState, InfoNceView
from gclfast.ops.buffers import buffer
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, Operation, Operator, Tensors
from gclfast.runtime.ranks import Ranks


def _view_buffers(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    center = x.new_empty(x.shape[1], dtype=torch.float64)
    return buffer(x, x.shape), center, center.new_empty((constants.kInfoNceRows, x.shape[0]))


@dataclass
class InfoNce(Operation[InfoNceOptions]):
    x: Tensor
    y: Tensor
    stored_pairs: Tensor = SAVED
    x_offsets: Tensor = SAVED
    x_center: Tensor = SAVED
    x_rows: Tensor = SAVED
    y_offsets: Tensor = SAVED
    y_center: Tensor = SAVED
    y_rows: Tensor = SAVED

    def state(self) -> InfoNceState:
        x = InfoNceView(self.x, self.x_offsets, self.x_center, self.x_rows)
        y = InfoNceView(self.y, self.y_offsets, self.y_center, self.y_rows)
        return InfoNceState(x, y, self.stored_pairs, self.options)

    def allocate(self, differentiate: bool) -> Tensor:
        stored = kernels_for(self.x.device).stored_rows(self.x, self.y)
        self.stored_pairs = self.x.new_empty((2 * stored, stored))
        self.x_offsets, self.x_center, self.x_rows = _view_buffers(self.x)
        self.y_offsets, self.y_center, self.y_rows = _view_buffers(self.y)
        return self.x.new_empty(())

    def forward(self, value: Tensor) -> None:
        kernels_for(value.device).info_nce(self.state(), value)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        kernels_for(upstream.device).info_nce_gradients(self.state(), upstream, gradients)


INFO_NCE = Operator("info_nce", InfoNce, InfoNceOptions)


class ContrastOptions(NamedTuple):
    both: bool


@dataclass
class _Contrast(Operation[ContrastOptions]):
    """This InfoNCE can take a view's own rows as negatives, and has a gradient for its temperature.

    It runs the same sweeps between the views and within each. Both views then share one centre, so
    that all their logits differ from the true ones by the same constant.
    """

    x: Tensor
    y: Tensor
    temperature: Tensor
    offsets: Tensor = SAVED  # These have the rows of x, and then those of y.
    centers: Tensor = SAVED
    rows: Tensor = SAVED

    def allocate(self, differentiate: bool) -> Tensor:
        n, width = self.x.shape
        self.offsets = buffer(self.x, (2 * n, width))
        self.centers = self.x.new_empty((2, width), dtype=torch.float64)
        self.rows = self.centers.new_empty((constants.kInfoNceRows, 2 * n))
        return self.x.new_empty(())

    def _state(self) -> InfoNceState:
        parts = (self.x, self.y), self.offsets.chunk(2), self.centers, self.rows.chunk(2, 1)
        x, y = map(InfoNceView, *parts)
        return InfoNceState(x, y, self.x.new_empty(0), InfoNceOptions(self.temperature.item()))

    def _within(self, state: InfoNceState) -> Iterator[InfoNceState]:
        """Yield each view against itself, with copies of its rows for the sweep to change."""
        for view in (state.x, state.y) if self.options.both else ():
            x, y = (view._replace(rows=view.rows.clone()) for _ in range(2))
            yield state._replace(x=x, y=y)

    def forward(self, value: Tensor) -> None:
        kernels, state = kernels_for(value.device), self._state()
        if self.options.both:
            pooled = InfoNceView(
                torch.cat([self.x, self.y]), self.offsets, self.centers[0], self.rows
            )
            twin = InfoNceView(
                pooled.x, torch.empty_like(self.offsets), self.centers[1], self.rows.clone()
            )
            kernels.run.prepare_info_nce(*state._replace(x=pooled, y=twin).operands())
        else:
            kernels.run.prepare_info_nce(*state.operands())
        within = [*self._within(state)]
        for sweep in (state, *within):
            kernels.sum_info_nce(sweep)
        for view, sweep in zip((state.x, state.y), within, strict=False):
            logs = (
                z.rows[constants.kMaxLogit] + z.rows[constants.kExpSum].log()
                for z in (view, sweep.x)
            )
            view.rows[constants.kMaxLogit] = torch.logaddexp(*logs)
            view.rows[constants.kExpSum] = 1
        losses = self.rows.new_empty(len(self.x))
        kernels.run.finish_info_nce(*state.operands(), losses=losses, value=value)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        kernels, state, n = kernels_for(upstream.device), self._state(), len(self.x)
        found = [(buffer(self.x, self.x.shape) if z is None else z).zero_() for z in gradients[:2]]
        sums = self.rows.new_zeros((2, n))
        kernels.add_info_nce_gradients(state, sums, found)
        for side, sweep in enumerate(self._within(state)):
            own = torch.zeros_like(sums)
            kernels.add_info_nce_gradients(sweep, own, [found[side], None])
            sums[side] += own[0]
        if gradients[2] is not None:
            # This is the sum of each logit times its weight, which `found` and `sums` still hold.
            temperature, (u, v) = state.options.temperature, self.offsets.chunk(2)
            positives = -self.rows[constants.kExpSum].view(2, n).sum(0)
            products = (
                sum((a * b).sum(dtype=torch.float64) for a, b in zip((u, v), found, strict=True))
                / 2
            )
            products += positives @ (u * v).sum(1, dtype=torch.float64)
            terms = self.rows[constants.kTerm] @ (sums + positives).flatten()
            gradients[2].copy_(-upstream * (products / temperature + terms) / (2 * n * temperature))
        for side, gradient in enumerate(found):
            kernels.run.finish_info_nce_gradient(
                *state.operands(side), sums=sums[side], upstream=upstream, gradient=gradient
            )


CONTRAST = Operator("contrast", _Contrast, ContrastOptions)


def info_nce(
    x: Tensor,
    y: Tensor,
    *,
    temperature: float | Tensor,
    both: bool = False,
    ranks: Ranks | None = None,
) -> Tensor:
    if not isinstance(temperature, Tensor):
        if not both:
            return INFO_NCE((x, y), InfoNceOptions(temperature, ranks))
        temperature = torch.ones((), dtype=torch.float64, device="cpu") * temperature
    return CONTRAST((x, y, temperature.reshape(1, 1)), ContrastOptions(both))
