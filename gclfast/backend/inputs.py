"""These functions check a statistic's samples, and bring them to one type and device."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeAlias, cast, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gclfast.backend.labels import aligned, in_order_of, is_labelled
from gclfast.errors import InputError, require_integer, require_number
from gclfast.ops.operator import in_device_memory, is_transformed
from gclfast.runtime.arithmetic import typical_row
from gclfast.runtime.arrays import as_dense
from gclfast.runtime.projections import normal_draws
from gclfast.runtime.transfer import upload

Samples: TypeAlias = Tensor | ArrayLike
Options = ParamSpec("Options")

# U-centring divides by n (n - 3).
UNBIASED_ROWS = 4
_REAL_TYPES, _HALF_TYPES = (torch.float32, torch.float64), (torch.float16, torch.bfloat16)
# Below this, the rounding of a float32 logit is no longer small beside 1.
_LOWEST_TEMPERATURE = 1e-5


class Statistic(Protocol[Options]):
    """This tells type checkers that a tensor gives a tensor, and that arrays give a float."""

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, x: Tensor, y: Samples | None = ..., *_: Options.args, **options: Options.kwargs
    ) -> Tensor: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, x: Samples, y: Tensor, *_: Options.args, **options: Options.kwargs
    ) -> Tensor: ...
    @overload
    def __call__(
        self, x: Samples, y: Samples | None = ..., *_: Options.args, **options: Options.kwargs
    ) -> float: ...


def statistic(
    function: Callable[Concatenate[Samples, Samples, Options], object],
) -> Statistic[Options]:
    return cast(Statistic[Options], function)


class Pair(NamedTuple):
    """A pair is two matrices of one type. `y` is `x` again where the caller gave none."""

    x: Tensor
    y: Tensor
    result_dtype: torch.dtype | None  # It is None where the caller gets a Python float.
    half: bool = False  # Both were given in half precision.

    def beside(self, *options: object) -> "Pair":
        """An option that is a tensor makes the result one, so that it gets its gradient."""
        learned = self.result_dtype is None and any(isinstance(z, Tensor) for z in options)
        return Pair(self.x, self.y, torch.float64, self.half) if learned else self

    def too_short(self, caller: str, fewest: int) -> bool:
        """Return whether a loss has too few rows to add anything. A measurement raises instead.

        The last batch of an epoch may have any size, and must not end the training.
        """
        if self.result_dtype is None:
            require_rows(caller, self.x, fewest)
        return self.x.shape[0] < fewest

    def zero(self) -> Tensor:
        """Return 0, tied to both inputs so that `backward` works and NaN still shows."""
        return (0 * self.x).sum() + (0 * self.y).sum()

    def matrix(self, values: Tensor) -> Tensor | np.ndarray:
        return values.cpu().numpy() if self.result_dtype is None else values.to(self.result_dtype)

    def result(self, value: Tensor) -> Tensor | float:
        if self.result_dtype is None:
            return value.item()
        return value if value.dtype == self.result_dtype else value.to(self.result_dtype)


def require_rows(caller: str, x: Tensor, fewest: int) -> None:
    if (rows := x.shape[0]) < fewest:
        subject = "the unbiased estimator" if fewest == UNBIASED_ROWS else "a variance"
        raise InputError(f"{caller}: {subject} needs at least {fewest} rows, got {rows}.")


def as_tensor(caller: str, name: str, values: Samples, copy: bool) -> Tensor:
    """Convert an input. Autograd cannot see an array change, so a backward pass needs a `copy`."""
    if isinstance(values, Tensor):
        if values.is_complex():
            raise InputError(f"{caller}: {name} must be real, got {values.dtype}.")
        if isinstance(values, torch.masked.MaskedTensor):
            raise InputError(f"{caller}: {name} is a masked tensor. Pass {name}.to_tensor(value).")
        if values.layout != torch.strided:
            raise InputError(f"{caller}: {name} must be dense. Pass {name}.to_dense().")
        return values
    array = as_dense(f"{caller}: {name}", values)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{caller}: {name} must be a dense array of real numbers, got "
            f"{type(values).__name__} of {array.dtype}."
        )
    if copy:
        return torch.from_numpy(np.array(array, np.float64, order="C"))
    return torch.from_numpy(np.require(array, np.float64, ["C", "W", "A"]))


def _as_matrix(caller: str, name: str, values: Samples, copy: bool) -> Tensor:
    matrix = as_tensor(caller, name, values, copy)
    if matrix.dim() == 1:
        matrix = matrix[:, None]
    if matrix.dim() != 2:
        remedy = f" Pass {name}.reshape(len({name}), -1)." if matrix.dim() > 2 else ""
        raise InputError(
            f"{caller}: {name} must have shape (n,) or (n, width), got "
            f"{tuple(matrix.shape)}.{remedy}"
        )
    if matrix.numel() == 0:
        raise InputError(f"{caller}: {name} is empty, with shape {tuple(matrix.shape)}.")
    if matrix.dtype in _REAL_TYPES:
        return matrix
    return matrix.float() if matrix.is_floating_point() else matrix.double()


def _are_ready(x: Samples, y: Samples, equal_widths: bool, paired: bool) -> bool:
    """A training loop's two matrices need no conversion, which would cost as much as a kernel."""
    if type(x) is not Tensor or type(y) is not Tensor:
        return False
    a, b = x.shape, y.shape
    return (
        len(a) == len(b) == 2
        and x.dtype == y.dtype
        and x.dtype in _REAL_TYPES
        and x.layout == y.layout == torch.strided
        and x.device == y.device
        and a[0] * a[1] * b[0] * b[1] > 0
        and (a[0] == b[0] or not paired)
        and (a[1] == b[1] or not equal_widths)
    )


def as_pair(
    caller: str,
    x: Samples,
    y: Samples,
    *,
    equal_widths: bool = False,
    paired: bool = True,
    names: tuple[str, str] = ("x", "y"),
) -> Pair:
    if _are_ready(x, y, equal_widths, paired):
        return Pair(cast(Tensor, x), cast(Tensor, y), cast(Tensor, x).dtype)
    a, b = names
    has_tensor = isinstance(x, Tensor) or isinstance(y, Tensor)
    if paired and not has_tensor:
        x, y = aligned(caller, {a: x, b: y})
    if equal_widths and not has_tensor:
        x, y = aligned(caller, {a: x, b: y}, "columns")
    first = _as_matrix(caller, a, x, copy=has_tensor)
    second = first if y is x else _as_matrix(caller, b, y, copy=has_tensor)
    rows = first.shape[0]
    if paired and rows != second.shape[0]:
        hint = f" If {b} holds samples in columns, pass {b}.T." if second.shape[1] == rows else ""
        raise InputError(
            f"{caller}: {a} and {b} need equal row counts, {_got(first, second)}.{hint}"
        )
    if equal_widths and first.shape[1] != second.shape[1]:
        raise InputError(f"{caller}: x and y need equal widths, {_got(first, second)}.")

    x_leads = isinstance(x, Tensor) and x.is_floating_point()
    y_leads = isinstance(y, Tensor) and y.is_floating_point()
    if first.device != second.device:
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            raise InputError(
                f"{caller}: {a} is on {x.device} and {b} is on {y.device}. Move them to one device."
            )
        device = first.device if isinstance(x, Tensor) else second.device
        first, second = upload(first, device), upload(second, device)
    result_dtype = first.dtype if x_leads else second.dtype if y_leads else None
    if first.dtype != second.dtype:
        first, second = first.double(), second.double()
        if x_leads and y_leads:
            result_dtype = torch.float64
    half = all(isinstance(z, Tensor) and z.dtype in _HALF_TYPES for z in (x, y))
    return Pair(first, second, result_dtype, half)


def _got(x: Tensor, y: Tensor) -> str:
    return f"got shapes {tuple(x.shape)} and {tuple(y.shape)}"


def require_temperature(name: str, temperature: float) -> None:
    if isinstance(temperature, Tensor):
        raise InputError(f"{name} must be a Python number here. Only info_nce learns a tensor.")
    require_number(name, temperature, positive=True)
    if temperature < _LOWEST_TEMPERATURE:
        raise InputError(f"{name} must be at least {_LOWEST_TEMPERATURE:g}, got {temperature!r}.")


def is_readable(values: Tensor) -> bool:
    """Looking at a tensor would wait for a GPU, and break a compiled graph or a transform."""
    return values.is_cpu and not (torch.compiler.is_compiling() or is_transformed())


def _required(values: Tensor, sound: Tensor, message: str) -> Tensor:
    """Return the values. If they are not `sound`, raise, or give NaN where none can be read."""
    if not is_readable(sound):
        return values.where(sound, torch.nan)
    if not sound:
        raise InputError(message)
    return values


def as_setting(
    name: str, value: float | Tensor, like: Tensor, lowest: float = -math.inf
) -> float | Tensor:
    """Return a finite number above `lowest`, or a scalar of the type and device of `like`."""
    rule = "" if lowest < 0 else f" of at least {lowest:g}" if lowest else " above 0"
    # The slack admits the limit itself after it has been rounded to float32.
    bound, message = lowest * (1 - 1e-6), f"{name} must be a finite number{rule}"
    if not isinstance(value, Tensor):
        if isinstance(value, bool) or not (
            isinstance(value, (int, float, numbers.Real)) and bound < value < math.inf
        ):
            raise InputError(f"{message}, got {value!r}.")
        return float(value)
    if value.numel() != 1 or value.is_complex():
        raise InputError(
            f"{name} must be one real number, got {value.dtype} of shape {tuple(value.shape)}."
        )
    value = value.reshape(()) if value.dim() else value
    if not is_readable(value):
        value = value.where((value > bound) & (value < math.inf), torch.nan)
    elif not bound < value.item() < math.inf:
        raise InputError(f"{message}.")
    return upload(value, like.device).to(like.dtype)


def as_temperature(caller: str, temperature: float | Tensor, like: Tensor) -> float | Tensor:
    if isinstance(temperature, Tensor):
        return as_setting(f"{caller}: temperature", temperature, like, _LOWEST_TEMPERATURE)
    require_temperature(f"{caller}: temperature", temperature)
    return float(temperature)


def as_draws(caller: str, projections: int | None, seed: int | None, pair: Pair) -> Tensor | None:
    """Return the random numbers from which the projections' directions are made."""
    if seed is not None:
        require_integer(f"{caller}: seed", seed, 0)
    if projections is None:
        return None
    require_integer(f"{caller}: projections", projections, 1)
    width, device = max(pair.x.shape[1], pair.y.shape[1]), pair.x.device
    return upload(normal_draws(width, int(projections), seed and int(seed), device), device)


def with_bandwidth(
    caller: str, x: Tensor, bandwidth: float | Tensor | None
) -> tuple[Tensor, float | None]:
    """Return the rows and their bandwidth. A tensor scales the rows, and so gets its gradient."""
    if isinstance(bandwidth, float):
        bandwidth = in_device_memory(bandwidth, x)
    if isinstance(bandwidth, Tensor):
        rows = x.double() - typical_row(x)
        return (rows * as_setting(f"{caller}: bandwidth", bandwidth, rows, 0) ** -0.5).to(
            x.dtype
        ), 1.0
    if bandwidth is not None:
        require_number(f"{caller}: bandwidth", bandwidth, positive=True)
    return x, bandwidth and float(bandwidth)


def as_masses(caller: str, weights: Samples | None, like: Tensor, unbiased: bool) -> Tensor | None:
    """Return the rows' weights in float64 with mean 1, on the device of `like`."""
    if weights is None:
        return None
    if unbiased:
        raise InputError(
            f"{caller}: the unbiased estimator takes no weights. Leave one of them out."
        )
    values, n = as_tensor(caller, "weights", weights, copy=True), like.shape[0]
    if values.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{caller}: weights must have shape ({n},), one for a row, got {tuple(values.shape)}."
        )
    if values.requires_grad and torch.is_grad_enabled():
        raise InputError(f"{caller}: weights get no gradient. Pass weights.detach().")
    values = values.reshape(-1).double()
    largest = values.amax()
    sound = (values.amin() >= 0) & (largest > 0) & largest.isfinite()
    values = _required(
        values, sound, f"{caller}: weights must be finite and at least 0, and not all 0."
    )
    values = values / largest
    others = values.masked_fill(values == 1, 0).sum() + ((values == 1).sum() - 1)
    rule = "one weight is over 1e10 times the sum of the others, which rounding would drown"
    values = _required(
        values, (others == 0) | (others > 1e-10), f"{caller}: {rule}. Cap the weights."
    )
    return upload(values / values.mean(), like.device)


def as_mask(caller: str, mask: Samples, views: Sequence[Any], like: Tensor) -> Tensor:
    """Return a d x d matrix of weights in float64, on the device of `like`."""
    if is_labelled(mask, "columns"):
        # The channels have the names of the first frame, or else those of the mask's columns.
        frames: list[Any] = [z for z in (*views, mask) if is_labelled(z, "columns")]
        channels = frames[0].columns
        for axis in ("index", "columns"):
            mask = in_order_of(caller, "mask", mask, axis, channels, "the channels")
    weights = as_tensor(caller, "mask", mask, copy=True)
    width = like.shape[1]
    if weights.shape != (width, width):
        raise InputError(
            f"{caller}: mask must have shape ({width}, {width}), one entry for each pair of "
            f"channels, got {tuple(weights.shape)}."
        )
    return upload(weights, like.device).double()
