"""Sparse features and adjacency on the native kernels. `gclfast.reference.sparse` is the twin."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast import native
from gclfast.ops.buffers import buffer, row_major
from gclfast.ops.dense import linear
from gclfast.ops.operator import FirstOrderFunction, final_gradients

__all__ = ["Adjacency", "SparseFeatures", "linear"]


class _Csr(NamedTuple):
    """Row i holds the entries from starts[i] to ends[i]; see csrc/common/sparse_jobs.h."""

    starts: Tensor
    ends: Tensor
    columns: Tensor
    values: Tensor
    width: int

    @classmethod
    def from_scipy(cls, matrix: Any, device: torch.device) -> "_Csr":
        # The kernels trust the indices.
        matrix.check_format(full_check=True)
        offsets = torch.from_numpy(matrix.indptr.astype(np.int64)).to(device)
        columns = torch.from_numpy(matrix.indices.astype(np.int32, copy=False)).to(device)
        values = torch.from_numpy(matrix.data).to(device)
        return cls(offsets[:-1], offsets[1:], columns, values, matrix.shape[1])

    def arrays(self) -> list[Tensor]:
        return [self.starts, self.ends, self.columns, self.values]

    def blank(self) -> "_Csr":
        ends, columns, values = (buffer(array, array.shape) for array in self.arrays()[1:])
        return _Csr(self.starts, ends, columns, values, self.width)

    def times(
        self, right: Tensor, bias: Tensor | None = None, active: Tensor | None = None
    ) -> Tensor:
        out = buffer(right, (len(self.starts), right.shape[1]))
        kernels = native.kernels_for(right.device)
        chunks = len(self.columns) // kernels.module.sparse_chunk if kernels.is_cuda else 0
        partials = right.new_empty((chunks, right.shape[1])) if chunks else None
        operands = self.arrays(), self.width, row_major(right)
        kernels.run("sparse_product", *operands, bias, active, partials, out)
        return out


class _Product(FirstOrderFunction):
    @staticmethod
    def forward(ctx: Any, right: Tensor, matrix: _Csr, transpose: _Csr) -> Tensor:
        ctx.transpose = transpose
        return matrix.times(right)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        return *final_gradients([ctx.transpose.times(upstream[0])], *upstream), None, None


class _PropagateTwice(FirstOrderFunction):
    """Keeps one byte per hidden value for the backward pass, not the hidden layer itself."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bias: Tensor, matrix: _Csr) -> Tensor:
        active = buffer(values, values.shape, torch.uint8)
        ctx.matrix = matrix
        ctx.save_for_backward(active)
        return matrix.times(matrix.times(values, bias.contiguous(), active))

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        hidden = ctx.matrix.times(upstream[0], None, *ctx.saved_tensors)
        return *final_gradients([ctx.matrix.times(hidden), hidden.sum(0)], *upstream), None


class SparseFeatures:
    """A CSR matrix of features, with its transpose for the backward pass."""

    def __init__(self, matrix: _Csr, transpose: _Csr) -> None:
        self._matrix, self._transpose = matrix, transpose

    @classmethod
    def from_scipy(cls, matrix: Any, device: torch.device) -> "SparseFeatures":
        return cls(_Csr.from_scipy(matrix, device), _Csr.from_scipy(matrix.T.tocsr(), device))

    def project(self, weight: Tensor, keep: Tensor | None = None) -> Tensor:
        """features @ weight, with only the feature columns in the boolean mask `keep`."""
        matrix, transpose = self._matrix, self._transpose
        if keep is not None:
            matrix = matrix.blank()
            native.kernels_for(weight.device).run(
                "keep_columns",
                self._matrix.arrays(),
                matrix.width,
                keep.view(torch.uint8),
                matrix.arrays(),
            )
            transpose = transpose._replace(ends=torch.where(keep, transpose.ends, transpose.starts))
        return _Product.apply(weight, matrix, transpose)


class Adjacency:
    """A symmetric adjacency that includes its self-loops."""

    def __init__(self, matrix: _Csr) -> None:
        self._matrix = matrix

    @classmethod
    def from_scipy(cls, matrix: Any, device: torch.device) -> "Adjacency":
        return cls(_Csr.from_scipy(matrix, device))

    def normalized(self, key: int = 0, drop_rate: float = 0.0) -> "Adjacency":
        """Drop the edges that `key` draws, then return D^-1/2 A D^-1/2."""
        source, result = self._matrix, self._matrix.blank()
        native.kernels_for(source.values.device).run(
            "drop_edges",
            source.arrays(),
            key,
            int(drop_rate * 2**53),
            buffer(source.values, source.starts.shape, torch.float64),
            result.arrays(),
        )
        return Adjacency(result)

    def propagate(self, values: Tensor) -> Tensor:
        """A @ values."""
        return _Product.apply(values, self._matrix, self._matrix)

    def propagate_twice(self, values: Tensor, bias: Tensor) -> Tensor:
        """A @ relu(A @ values + bias)."""
        return _PropagateTwice.apply(values, bias, self._matrix)
