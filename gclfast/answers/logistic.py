"""Fits logistic regressions on the native products, with scikit-learn's objective."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from scipy import sparse

from gclfast.ops.batched import SparseMap
from gclfast.ops.cpu import HOST
from gclfast.ops.linear import product
from gclfast.runtime.typing import Matrix

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
_ITERATIONS, _TOLERANCE = 300, 1e-6
_CURVATURE = 0.1  # This is a typical p (1 - p).


def minimized(objective: Objective, start: np.ndarray, **options: float) -> np.ndarray:
    """Run L-BFGS on a function that returns its value and its gradient."""
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    # SciPy's own threads would spin while the kernels need the cores.
    with threadpool_limits(1, "blas"):
        return minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x


class _Inputs:
    """Multiplies by the rows and by their transpose. A last, constant input carries the bias."""

    def __init__(self, x: Matrix, constant: float) -> None:
        self._constant, self._rows = constant, None
        if not isinstance(x, np.ndarray):
            self._maps = [
                SparseMap(sparse.csr_array(z, dtype=np.float32), HOST.device) for z in (x, x.T)
            ]
            squares = x.multiply(x).sum(0)
        else:
            self._rows = torch.from_numpy(np.ascontiguousarray(x, np.float32))
            squares = np.einsum("ij,ij->j", x, x)
        self.squares = np.append(squares, constant**2 * x.shape[0])[:, None]

    def times(self, weight: np.ndarray) -> torch.Tensor:
        last, right = (torch.from_numpy(z).float() for z in (weight[-1], weight[:-1]))
        found = self._maps[0](right) if self._rows is None else product(self._rows, right)
        return found.add_(last, alpha=self._constant)

    def transposed_times(self, right: torch.Tensor) -> np.ndarray:
        found = (
            self._maps[1](right) if self._rows is None else HOST.cross_product(self._rows, right)
        )
        return np.vstack([found.numpy(), self._constant * right.sum(0).numpy()])


def logistic_path(
    x: Matrix,
    y: np.ndarray,
    penalties: Sequence[float],
    masses: np.ndarray,
    bias_input: float | None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the weight and the bias for each penalty. Of two classes, the first has zeros.

    `y` counts from 0, and `masses` weigh the rows. With a `bias_input`, the bias is penalised as
    the weight of a constant input of that size.
    """
    inputs, count = _Inputs(x, bias_input or 1), int(y.max()) + 1
    labels, weights = torch.from_numpy(y), torch.from_numpy(masses).float()
    weight, free = np.zeros((x.shape[1] + 1, count)), slice(int(count == 2), None)
    for penalty in penalties:
        rates = np.append(np.full(x.shape[1], penalty), penalty * bool(bias_input))[:, None]
        # The columns are mostly principal components, so their scales undo most of the curvature.
        scales = (_CURVATURE * inputs.squares + rates) ** -0.5

        def objective(
            point: np.ndarray, rates: np.ndarray = rates, scales: np.ndarray = scales
        ) -> tuple[float, np.ndarray]:
            weight[:, free] = scales * point.reshape(len(weight), -1)
            # A softmax of few classes vectorises along the rows.
            logs = inputs.times(weight).T.contiguous().log_softmax(0)
            value = -(logs.gather(0, labels[None]) * weights).sum(dtype=torch.float64).item()
            errors = logs.exp_().mul_(weights).scatter_add_(0, labels[None], -weights[None])
            gradient = inputs.transposed_times(errors.T.contiguous()) + rates * weight
            return value + (rates * weight**2).sum() / 2, (scales * gradient[:, free]).ravel()

        start = (weight[:, free] / scales).ravel()
        best = minimized(objective, start, maxiter=_ITERATIONS, ftol=_TOLERANCE)
        weight[:, free] = scales * best.reshape(len(weight), -1)
        yield weight[:-1].copy(), (bias_input or 1) * weight[-1]
