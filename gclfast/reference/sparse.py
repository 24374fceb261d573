"""Sparse features and adjacency matrices multiply in plain PyTorch here."""

import numpy as np
import torch
from torch import Tensor

from gclfast.runtime.arithmetic import power
from gclfast.runtime.counter_rng import draws, sample
from gclfast.runtime.typing import SparseMatrix


def kept_columns(key: int, columns: int, hidden: int, device: torch.device) -> Tensor:
    """Return a boolean mask that is false for the `hidden` columns with the lowest draws."""
    keep = torch.ones(columns, dtype=torch.bool, device=device)
    return keep.index_fill_(0, sample(key, columns, hidden, device), False)


def _coo(indices: Tensor, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=False).coalesce()


def _from_scipy(matrix: SparseMatrix, device: torch.device) -> Tensor:
    entries = matrix.tocoo()
    indices = torch.from_numpy(np.stack([entries.row, entries.col]).astype(np.int64))
    return _coo(indices, torch.from_numpy(entries.data), matrix.shape).to(device)


class SparseFeatures:
    def __init__(self, matrix: Tensor) -> None:
        self._matrix = matrix

    @classmethod
    def from_scipy(cls, matrix: SparseMatrix, device: torch.device) -> "SparseFeatures":
        return cls(_from_scipy(matrix, device))

    def project(self, weight: Tensor) -> Tensor:
        return torch.sparse.mm(self._matrix, weight)

    def dense(self) -> Tensor:
        return self._matrix.to_dense()


class Adjacency:
    def __init__(self, matrix: Tensor) -> None:
        self._matrix = matrix

    @classmethod
    def from_scipy(cls, matrix: SparseMatrix, device: torch.device) -> "Adjacency":
        return cls(_from_scipy(matrix, device))

    def normalized(self, key: int = 0, drop_rate: float = 0.0) -> "Adjacency":
        indices, values = self._matrix.indices(), self._matrix.values()
        low, high = indices.aminmax(dim=0)
        kept = (low == high) | (draws(key, (low << 32) | high) >= int(drop_rate * 2**53))
        indices, weights = indices[:, kept], values[kept].double()
        degrees = weights.new_zeros(self._matrix.shape[0]).index_add_(0, indices[0], weights)
        weights = weights * power(degrees, -0.5)[indices].prod(0)
        return Adjacency(_coo(indices, weights.to(values.dtype), self._matrix.shape))

    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        rows, columns = self._matrix.indices()
        return rows, columns, self._matrix.values()

    def propagate(self, values: Tensor) -> Tensor:
        return torch.sparse.mm(self._matrix, values)

    def walk(self, values: Tensor, restart: Tensor, teleport: float) -> Tensor:
        return self.propagate(values).lerp_(restart, teleport)

    def propagate_twice_(self, values: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
        return self.propagate(torch.relu(self.propagate(values) + bias))
