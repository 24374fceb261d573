"""InfoNCE uses a streaming softmax, and the sigmoid loss its logits; see info_nce_jobs.h."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gclfast.ops import plain
from gclfast.ops.arguments import InfoNceOptions, InfoNceState
from gclfast.ops.buffers import buffer
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.native import constants
from gclfast.ops.operator import SAVED, Operation, Operator, Tensors, in_device_memory, scale_found
from gclfast.runtime.ranks import Ranks


@dataclass
class _OfLogits(Operation[InfoNceOptions]):
    """The settings are tensors if they are learned, and otherwise are among the options."""

    x: Tensor
    y: Tensor
    learned_sharpness: Tensor | None
    learned_bias: Tensor | None
    codes: Tensor | None
    order: Tensor | None

    def _arrays(self) -> tuple[Tensor, Tensor, Tensor]:
        x, rows, width = self.x, self.x.shape[0] + self.y.shape[0], self.x.shape[1]
        parameters = x.new_empty(2 * width + constants.kInfoNceParameters, dtype=torch.float64)
        return (
            buffer(x, (rows, width)),
            parameters.new_empty((constants.kInfoNceRows, rows)),
            parameters,
        )

    def _state(self, offsets: Tensor, rows: Tensor, parameters: Tensor) -> InfoNceState:
        x, y, options = self.x, self.y, self.options
        arrays = x, y, offsets, rows, parameters, options.contrast
        settings = (
            options.sharpness,
            self.learned_sharpness,
            options.bias,
            self.learned_bias,
            options.both or self.codes is not None,
        )
        labels = None if self.codes is None or self.order is None else (self.codes, self.order)
        return InfoNceState(x, y, offsets, rows, arrays, settings, options, labels)

    def _plain_settings(self) -> tuple[float | Tensor, float | Tensor]:
        return (
            self.options.sharpness if self.learned_sharpness is None else self.learned_sharpness,
            self.options.bias if self.learned_bias is None else self.learned_bias,
        )


@dataclass
class InfoNce(_OfLogits):
    offsets: Tensor = SAVED
    rows: Tensor = SAVED
    parameters: Tensor = SAVED
    logits: Tensor = SAVED  # Only a minibatch on a GPU keeps them.

    def state(self) -> InfoNceState:
        return self._state(self.offsets, self.rows, self.parameters)

    def allocate(self, differentiate: bool) -> Tensor:
        x, options = self.x, self.options
        self.offsets, self.rows, self.parameters = self._arrays()
        usual = options.contrast == constants.kSoftmaxBothWays and not (
            options.both or options.each
        )
        if (
            usual
            and self.codes is None
            and (stored := kernels_for(x.device).stored_rows(x, self.y))
        ):
            self.logits = x.new_empty((2 * stored, stored))
        return x.new_empty((x.shape[0],) if options.each else ())

    def forward(self, value: Tensor) -> None:
        kernels_for(value.device).info_nce(self.state(), self.logits, value)

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        kernels = kernels_for(upstream.device)
        kernels.info_nce_gradients(self.state(), self.logits, upstream.contiguous(), gradients)

    def plain(self) -> Tensor:
        options, temperature = self.options, self._plain_settings()[0]
        symmetric = options.contrast == constants.kSoftmaxBothWays
        losses = plain.info_nce(self.x, self.y, temperature, symmetric, options.both, self.codes)
        return losses if options.each else losses.mean()


@dataclass
class _Sigmoid(_OfLogits):
    """A pair's derivative needs no other pair, so one sweep gives the value and the gradients."""

    of_x: Tensor = SAVED
    of_y: Tensor = SAVED
    of_settings: Tensor = SAVED

    def allocate(self, differentiate: bool) -> Tensor:
        if differentiate:
            self.of_x, self.of_y = (buffer(z, z.shape) for z in (self.x, self.y))
            self.of_settings = self.x.new_empty(2)
        return self.x.new_empty(())

    def _found(self) -> Tensors:
        return [None] * 4 if self.of_x is None else [self.of_x, self.of_y, *self.of_settings]

    def forward(self, value: Tensor) -> None:
        kernels_for(value.device).sigmoid(self._state(*self._arrays()), value, self._found())

    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        scale_found(self._found(), upstream, gradients)

    def plain(self) -> Tensor:
        return plain.sigmoid_contrastive(self.x, self.y, *self._plain_settings())


INFO_NCE = Operator("info_nce", InfoNce, InfoNceOptions)
SIGMOID = Operator("sigmoid_contrastive", _Sigmoid, InfoNceOptions)


def _setting(value: float | Tensor, like: Tensor) -> tuple[float, Tensor | None]:
    value = in_device_memory(value, like)
    return (0.0, value) if isinstance(value, Tensor) else (value, None)


def info_nce(
    x: Tensor,
    y: Tensor,
    *,
    temperature: float | Tensor,
    both: bool = False,
    symmetric: bool = True,
    each: bool = False,
    codes: Tensor | None = None,
    ranks: Ranks | None = None,
    half: bool = False,
) -> Tensor:
    contrast = constants.kSoftmaxBothWays if symmetric else constants.kSoftmaxOfRows
    number, learned = _setting(temperature, x)
    order = None if codes is None else codes.argsort(stable=True)
    return INFO_NCE(
        (x, y, learned, None, codes, order),
        InfoNceOptions(contrast, number, 0.0, both, each, half, ranks),
    )


def sigmoid_contrastive(
    x: Tensor,
    y: Tensor,
    *,
    scale: float | Tensor,
    bias: float | Tensor,
    ranks: Ranks | None = None,
    half: bool = False,
) -> Tensor:
    (sharpness, learned_scale), (shift, learned_bias) = _setting(scale, x), _setting(bias, x)
    options = InfoNceOptions(constants.kSigmoid, sharpness, shift, half=half, ranks=ranks)
    return SIGMOID((x, y, learned_scale, learned_bias, None, None), options)
