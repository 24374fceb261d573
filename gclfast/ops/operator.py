"""An `Operator` gives an `Operation` autograd and `torch.compile`.

Compiled code goes through `torch.library` custom ops. Eager code runs the same operation through
`torch.autograd.Function`, because a custom op's dispatch costs more than a minibatch's kernels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields
from itertools import takewhile
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import FunctionCtx

from gclfast.errors import BackendError, option
from gclfast.ops.buffers import buffer, real_type, row_major
from gclfast.ops.dispatch import kernels_for
from gclfast.runtime.autocast import without_autocast

Options = TypeVar("Options", bound=tuple[object, ...])
Kept = TypeVar("Kept")
Tensors = Sequence[Tensor | None]  # None stands for an absent input or an unwanted gradient.
SAVED = cast(Tensor, None)  # This default marks the fields that `Operation.allocate` sets.
_PLAIN_TYPES = (bool, int, float, str)


class NoOptions(NamedTuple):
    pass


def _refuse(feature: str) -> NoReturn:
    remedy = option("backend", "torch")
    raise BackendError(f"gclfast's native kernels do not support {feature}. Use {remedy}.")


class Context(FunctionCtx, Generic[Kept]):
    """This is the type of autograd's `ctx`. A forward pass leaves its non-tensors in `kept`."""

    kept: Kept
    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    next_functions: tuple[tuple[torch.autograd.graph.Node | None, int], ...]


class FirstOrderFunction(torch.autograd.Function):
    """This autograd function refuses forward mode with a message that names the remedy."""

    @staticmethod
    def jvp(ctx: FunctionCtx, *tangents: Tensor) -> NoReturn:
        _refuse("forward-mode derivatives")


class _FinalGradient(FirstOrderFunction):
    @staticmethod
    def forward(ctx: FunctionCtx, gradient: Tensor, *sources: Tensor | None) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: FunctionCtx, *gradients: Tensor) -> NoReturn:
        _refuse("second derivatives")


def final_gradients(gradients: Tensors, *sources: Tensor | None) -> tuple[Tensor | None, ...]:
    """Under `create_graph`, tie the gradients to their sources so that differentiating raises."""
    if not torch.is_grad_enabled():
        return tuple(gradients)
    return tuple(None if g is None else _FinalGradient.apply(g, *sources) for g in gradients)


def is_transformed() -> bool:
    """Return whether `torch.func` or forward mode is at work, which the kernels cannot serve."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_scheduled(value: float) -> bool:
    """Return whether the compiler has seen this number change. torch 2.6 cannot say."""
    if not torch.compiler.is_compiling():
        return False
    from torch.fx.experimental import symbolic_shapes

    return hasattr(symbolic_shapes, "has_static_value") and not symbolic_shapes.has_static_value(
        value
    )


def in_device_memory(value: float | Tensor, like: Tensor) -> float | Tensor:
    """Return a scheduled number as a tensor on a GPU, where a CUDA graph would record a number."""
    if (
        not isinstance(value, Tensor)
        and is_scheduled(value)
        and not kernels_for(like.device).reads_results
    ):
        return (like.new_ones((), dtype=torch.float64) * value).to(real_type(like))
    return value


def scale_found(found: Tensors, upstream: Tensor, gradients: Tensors) -> None:
    """This is the backward pass of an operation that found its gradients with its value."""
    for gradient, values in zip(gradients, found, strict=False):
        if gradient is not None and values is not None:
            torch.mul(values, upstream, out=gradient)


def _matrices(inputs: Tensors) -> list[Tensor | None]:
    return [None if matrix is None else row_major(matrix) for matrix in inputs]


def _gradient_buffers(inputs: Tensors, wanted: Sequence[bool]) -> list[Tensor | None]:
    pairs = zip(inputs, wanted, strict=True)
    return [buffer(x, x.shape) if want and x is not None else None for x, want in pairs]


@dataclass
class Operation(ABC, Generic[Options]):
    """An operation is one call of a function of matrices, with its forward and backward passes.

    A subclass is a dataclass. Its fields are the inputs, and then the tensors that `backward`
    needs, whose default is `SAVED`. Only the last ones may stay unset. The result is not saved,
    so that it can be changed in place or freed, unless the first such field is `result`.
    """

    options: Options

    @abstractmethod
    def allocate(self, differentiate: bool) -> Tensor:
        """Allocate the saved fields and return the empty result, without reading any data."""

    @abstractmethod
    def forward(self, result: Tensor, /) -> None:
        """Fill the result and the saved fields."""

    @abstractmethod
    def backward(self, upstream: Tensor, gradients: Tensors) -> None:
        """Fill the inputs' gradients that are not None."""

    @abstractmethod
    def plain(self) -> Tensor:
        """Return the result from the inputs alone, by operations that torch can transform."""

    def gradient_buffers(self, inputs: Tensors, wanted: Sequence[bool]) -> list[Tensor | None]:
        return _gradient_buffers(inputs, wanted)


class Operator(Generic[Options]):
    """An operator runs an operation, whose options are a NamedTuple, as a differentiable function.

    Compiled code passes on the options of type bool, int, float and str. From the first of
    any other type on, they have defaults and take effect only in eager code.
    """

    def __init__(
        self,
        name: str,
        operation: type[Operation[Options]],
        options: type[Options],
        *,
        waits: bool = False,
    ) -> None:
        """An operation that `waits` reads values on the host, so no CUDA graph may record it."""
        self._waits = waits
        self._operation: Callable[..., Operation[Options]] = operation
        self._options_type: Callable[..., Options] = options
        self._inputs = [field.name for field in fields(operation)[1:] if field.default is MISSING]
        self._saved = [field.name for field in fields(operation) if field.default is SAVED]
        self._saves_result = "result" in self._saved
        kinds = options.__annotations__.items()
        self._plain_options = dict(takewhile(lambda entry: entry[1] in _PLAIN_TYPES, kinds))
        plain_kinds = enumerate(self._plain_options.values())
        self._float_options = [index for index, kind in plain_kinds if kind is float]
        self.custom_op = self._register(name)

    def arguments(self, options: Options) -> tuple[object, ...]:
        """Return the custom op's last arguments, for options that do not change between calls."""
        # The compiler of torch 2.6 cannot slice a NamedTuple.
        return None, *[options[index] for index in range(len(self._plain_options))]

    def _traced(self, options: Options, device: torch.device) -> tuple[object, ...]:
        """Move the floats into a tensor once one of them has changed, as under a schedule.

        The compiler would otherwise make a graph for each value, and give up after eight. A CUDA
        graph would not see the host's tensor change, so a GPU relies on `in_device_memory`.
        """
        arguments = [*self.arguments(options)]
        floats = [cast(float, options[index]) for index in self._float_options]
        if not kernels_for(device).reads_results or not any(is_scheduled(z) for z in floats):
            return (*arguments,)
        one = torch.ones((), dtype=torch.float64, device="cpu")
        arguments[0] = torch.stack([one * value for value in floats])
        for index in self._float_options:
            arguments[1 + index] = 0.0
        return (*arguments,)

    def _options(self, floats: Tensor | None, *plain: object) -> Options:
        """Rebuild the options from what `_traced` made of them."""
        values = [*plain]
        if floats is not None:
            for index, value in zip(self._float_options, floats.tolist(), strict=True):
                values[index] = value
        return self._options_type(*values)

    def __call__(self, inputs: Tensors, options: Options) -> Tensor:
        differentiate = False
        for matrix in inputs if torch.is_grad_enabled() else ():
            differentiate = differentiate or (matrix is not None and matrix.requires_grad)
        if is_transformed():
            return self._plain_result(inputs, options)
        if torch.compiler.is_compiling():
            assert inputs[0] is not None
            return self.custom_op(*inputs, differentiate, *self._traced(options, inputs[0].device))[
                0
            ]
        return _EagerCall.apply((self, options, differentiate), *_matrices(inputs))

    def _plain_result(self, inputs: Tensors, options: Options) -> Tensor:
        assert inputs[0] is not None
        with without_autocast(inputs[0].device):
            return self._operation(options, *inputs).plain()

    def differentiable_gradients(
        self, inputs: Tensors, options: Options, upstream: Tensor, wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        """Run the backward pass of the plain formula, whose gradients have gradients again."""
        # One input may be another, or be made from it. A view of each keeps their paths apart.
        with torch.enable_grad():
            inputs = [None if z is None else z.view_as(z) for z in inputs]
            sources = [z for z, want in zip(inputs, wanted, strict=True) if want and z is not None]
            result = self._plain_result(inputs, options)
            found = iter(
                torch.autograd.grad(result, sources, upstream, create_graph=True, allow_unused=True)
            )
        return [next(found) if want else None for want in wanted]

    def _outputs(self, operation: Operation[Options], differentiate: bool) -> list[Tensor]:
        result = operation.allocate(differentiate)
        saved = [z for name in self._saved if (z := getattr(operation, name)) is not None]
        return saved if self._saves_result else [result, *saved]

    def evaluate(self, inputs: Tensors, options: Options, differentiate: bool) -> list[Tensor]:
        """Run the forward pass, and return the result followed by the other saved tensors."""
        operation = self._operation(options, *inputs)
        outputs = self._outputs(operation, differentiate)
        if torch._C._is_any_autocast_enabled():
            with without_autocast(outputs[0].device):
                operation.forward(outputs[0])
        else:
            operation.forward(outputs[0])
        return outputs

    def saved(self, outputs: list[Tensor]) -> list[Tensor]:
        return outputs if self._saves_result else outputs[1:]

    def gradients(
        self, fields: Tensors, options: Options, upstream: Tensor, wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        """Run the backward pass. `fields` are the inputs followed by the saved tensors."""
        operation = self._operation(options, *fields)
        gradients = operation.gradient_buffers(fields[: len(wanted)], wanted)
        # Entering these contexts takes as long as a small kernel, and is seldom needed.
        if torch.is_grad_enabled() or torch._C._is_any_autocast_enabled() or upstream.is_neg():
            with torch.no_grad(), without_autocast(upstream.device):
                operation.backward(upstream.resolve_neg(), gradients)
        else:
            operation.backward(upstream, gradients)
        return gradients

    def _register(self, name: str) -> torch.library.CustomOpDef:
        """Define the custom ops. Their arguments are the inputs, a flag, and those of `_traced`."""
        count = len(self._inputs)
        tensors = ", ".join(f"Tensor? {field}" for field in self._inputs)
        settings = ", Tensor? floats" + "".join(
            f", {kind.__name__} {field}" for field, kind in self._plain_options.items()
        )

        def forward(*arguments: Any) -> list[Tensor]:
            options = self._options(*arguments[count + 1 :])
            return self.evaluate(_matrices(arguments[:count]), options, arguments[count])

        def forward_shapes(*arguments: Any) -> list[Tensor]:
            # No shape depends on a float.
            options = self._options_type(*arguments[count + 2 :])
            return self._outputs(self._operation(options, *arguments[:count]), arguments[count])

        def backward(
            saved: Tensors, upstream: Tensor, wanted: list[bool], *arguments: Any
        ) -> list[Tensor]:
            inputs, options = _matrices(arguments[:count]), self._options(*arguments[count:])
            gradients = self.gradients([*inputs, *saved], options, upstream, wanted)
            return [gradient for gradient in gradients if gradient is not None]

        def backward_shapes(*arguments: Any) -> list[Tensor]:
            _, _, wanted, *rest = arguments
            return [g for g in _gradient_buffers(rest[:count], wanted) if g is not None]

        def define(
            suffix: str,
            schema: str,
            function: Callable[..., list[Tensor]],
            shapes: Callable[..., list[Tensor]],
        ) -> torch.library.CustomOpDef:
            full = f"({schema}{settings}) -> Tensor[]"
            # Before torch 2.8 there is no such tag.
            unsafe = getattr(torch.Tag, "cudagraph_unsafe", None) if self._waits else None
            tags: dict[str, Any] = {} if unsafe is None else {"tags": (unsafe,)}
            op = torch.library.custom_op(
                f"gclfast::{name}{suffix}", function, mutates_args=(), schema=full, **tags
            )
            op.register_fake(shapes)
            return op

        forward_op = define("", f"{tensors}, bool differentiate", forward, forward_shapes)
        backward_schema = f"Tensor[] saved, Tensor upstream, bool[] wanted, {tensors}"
        backward_op = define("_backward", backward_schema, backward, backward_shapes)

        def save(ctx: Context[list[object]], inputs: Sequence[Any], output: list[Tensor]) -> None:
            floats, *ctx.kept = inputs[count + 1 :]
            ctx.save_for_backward(floats, *inputs[:count], *self.saved(output))
            ctx.mark_non_differentiable(*output[1:])

        def differentiate(ctx: Context[list[object]], upstream: list[Tensor]) -> Tensors:
            (floats, *saved), wanted = ctx.saved_tensors, list(ctx.needs_input_grad[:count])
            arguments = *saved[:count], floats, *ctx.kept
            found = iter(backward_op(saved[count:], upstream[0], wanted, *arguments))
            gradients = [next(found) if want else None for want in wanted]
            return *gradients, *[None] * (2 + len(ctx.kept))

        forward_op.register_autograd(differentiate, setup_context=save)
        backward_op.register_autograd(lambda *_: _refuse("second derivatives"))
        return forward_op


_Call = tuple[Operator[Options], Options, bool]


def _is_asked_for(node: torch.autograd.graph.Node | None) -> bool:
    """`autograd.grad` may want only some inputs' gradients, which `needs_input_grad` ignores."""
    try:
        return node is not None and torch._C._will_engine_execute_node(node)
    except RuntimeError:  # torch refuses the question for a leaf that was asked for.
        return True


class _EagerCall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context[_Call[Options]], call: _Call[Options], *inputs: Tensor) -> Tensor:
        operator, options, differentiate = ctx.kept = call
        outputs = operator.evaluate(inputs, options, differentiate)
        ctx.save_for_backward(*inputs, *operator.saved(outputs))
        return outputs[0]

    @staticmethod
    def backward(ctx: Context[_Call[Options]], *upstream: Tensor) -> Tensors:
        operator, options, _ = ctx.kept
        wanted, saved = ctx.needs_input_grad[1:], ctx.saved_tensors
        # A vectorised Jacobian batches the upstream gradient without `torch.func`.
        is_batched = torch._C._functorch.is_legacy_batchedtensor(upstream[0])
        if torch.is_grad_enabled() or is_transformed() or is_batched:
            inputs, nodes = saved[: len(wanted)], iter(ctx.next_functions)
            wanted = tuple(z is not None and _is_asked_for(next(nodes)[0]) for z in inputs)
            return None, *operator.differentiable_gradients(inputs, options, upstream[0], wanted)
        return None, *operator.gradients(saved, options, upstream[0], wanted)
