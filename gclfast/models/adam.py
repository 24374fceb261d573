"""torch's fused Adam, without the optimizer class, whose first use imports torch's compiler."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float = 0.0
    ) -> None:
        self._parameters = list(parameters)
        self._learning_rate, self._weight_decay = learning_rate, weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = [p.new_zeros((), dtype=torch.float32) for p in self._parameters]

    def state(self) -> dict[str, Tensor]:
        """Return the live tensors. Copying into them restores a state."""
        groups = {"means": self._means, "squares": self._squares, "steps": self._steps}
        return {f"{name}.{k}": tensor for name in groups for k, tensor in enumerate(groups[name])}

    @property
    def step_count(self) -> int:
        return max(map(int, self._steps), default=0)

    def moments_of(self, parameter: Tensor) -> tuple[Tensor, Tensor]:
        index = next(k for k, known in enumerate(self._parameters) if known is parameter)
        return self._means[index], self._squares[index]

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them. As in torch, a parameter without one stays."""
        gradients = {k: p.grad for k, p in enumerate(self._parameters) if p.grad is not None}
        parameters, means, squares, steps = (
            [tensors[k] for k in gradients]
            for tensors in (self._parameters, self._means, self._squares, self._steps)
        )
        adam(
            parameters,
            [gradient.to_dense() for gradient in gradients.values()],
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in self._parameters:
            parameter.grad = None
