"""Puts a graph's matrices on a device, behind one interface for both backends."""

from typing import Any, Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.ops import sparse as native_sparse
from gclfast.reference import sparse as reference_sparse


class Features(Protocol):
    def project(self, weight: Tensor, keep: Tensor | None = None) -> Tensor: ...


class Adjacency(Protocol):
    def normalized(self, key: int = 0, drop_rate: float = 0.0) -> "Adjacency": ...
    def propagate(self, values: Tensor) -> Tensor: ...
    def propagate_twice(self, values: Tensor, bias: Tensor) -> Tensor: ...


class Operands:
    """Makes operands for the native kernels, or for their plain-PyTorch twins."""

    def __init__(self, device: torch.device, native: bool) -> None:
        self.device = device
        self.backend = "native" if native else "torch"
        self._module = native_sparse if native else reference_sparse

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        return self._module.linear(x, weight)

    def features(self, matrix: Any) -> Features:
        if sparse.issparse(matrix):
            return self._module.SparseFeatures.from_scipy(matrix, self.device)
        return _DenseFeatures(self, torch.from_numpy(matrix).to(self.device))

    def adjacency(self, matrix: Any) -> Adjacency:
        loops = sparse.dia_array((np.ones(matrix.shape[0], matrix.dtype), 0), shape=matrix.shape)
        return self._module.Adjacency.from_scipy(sparse.csr_array(matrix + loops), self.device)


class _DenseFeatures:
    def __init__(self, operands: Operands, values: Tensor) -> None:
        self._operands, self._values = operands, values

    def project(self, weight: Tensor, keep: Tensor | None = None) -> Tensor:
        # Masking the weight's rows is masking the feature columns, and is far less data.
        return self._operands.linear(
            self._values, weight if keep is None else weight * keep[:, None]
        )
