"""Sparse features and adjacency matrices multiply through the native kernels here."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from gclfast.ops.buffers import buffer, row_major
from gclfast.ops.csr import Csr, Epilogue, Transpose
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.operator import Context, FirstOrderFunction, Tensors, final_gradients
from gclfast.runtime.typing import SparseMatrix

_HUB_DEGREE = 2048
_Pair = Context[tuple[Csr, Csr | Transpose]]
ProductContext = Context[tuple[Csr, Transpose | None, torch.dtype]]


def times(
    left: Csr,
    right: Tensor,
    bias: Tensor | None = None,
    active: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return left @ right, followed by an epilogue of csrc/common/sparse_jobs.h."""
    if out is None:
        out = buffer(right, (len(left.starts), right.shape[1]))
    kernels_for(right.device).sparse_product(left, row_major(right), Epilogue(bias, active), out)
    return out


def transposed_times(
    left: Csr, right: Tensor, transpose: Transpose | None, dtype: torch.dtype | None = None
) -> Tensor:
    """Return left.T @ right. A symmetric matrix has None for its `transpose`."""
    out = buffer(right, (left.width, right.shape[1]), dtype)
    if transpose is None:
        return times(left, right, out=out)
    kernels_for(right.device).transposed_product(left, transpose, row_major(right), out)
    return out


def relu_bits(left: Csr, right: Tensor) -> Tensor:
    """Allocate one bit for each value of left @ right, in which the ReLU marks what it passes."""
    return buffer(right, (len(left.starts), -(-right.shape[1] // 32)), torch.int32)


class SparseProduct(FirstOrderFunction):
    """The product is stored as `storage`, and the gradient as `right` is."""

    @staticmethod
    def forward(
        ctx: ProductContext,
        right: Tensor,
        matrix: Csr,
        transpose: Transpose | None,
        storage: torch.dtype,
    ) -> Tensor:
        ctx.kept = matrix, transpose, right.dtype
        if right.dtype != storage or not right.is_contiguous():
            right = buffer(right, right.shape, storage).copy_(right)
        return times(matrix, right)

    @staticmethod
    def backward(ctx: ProductContext, *upstream: Tensor) -> Tensors:
        matrix, transpose, dtype = ctx.kept
        gradient = transposed_times(matrix, upstream[0], transpose, dtype)
        return *final_gradients([gradient], *upstream), None, None, None


class Propagation(torch.autograd.Function):
    """Given a matrix's transpose, or a maker of it, a product has derivatives of any order."""

    @staticmethod
    def forward(ctx: _Pair, values: Tensor, matrix: Csr, transpose: Csr | Transpose) -> Tensor:
        ctx.kept = matrix, transpose
        return times(matrix, values)

    @staticmethod
    def backward(ctx: _Pair, *upstream: Tensor) -> Tensors:
        matrix, transpose = ctx.kept
        if isinstance(transpose, Csr):
            return Propagation.apply(upstream[0], transpose, matrix), None, None
        if torch.is_grad_enabled():
            return Propagation.apply(upstream[0], transpose(), matrix), None, None
        return transposed_times(matrix, upstream[0], transpose), None, None


class _PropagateTwice(FirstOrderFunction):
    """The backward pass needs one bit per hidden value, and not the hidden layer itself."""

    @staticmethod
    def forward(
        ctx: Context[Csr], values: Tensor, bias: Tensor, matrix: Csr, out: Tensor | None
    ) -> Tensor:
        active = relu_bits(matrix, values)
        ctx.kept = matrix
        ctx.save_for_backward(active)
        out = values if out is None else out
        ctx.mark_dirty(out)
        return times(matrix, times(matrix, values, bias.contiguous(), active), out=out)

    @staticmethod
    def backward(ctx: Context[Csr], *upstream: Tensor) -> Tensors:
        matrix, (active,) = ctx.kept, ctx.saved_tensors
        hidden = times(matrix, upstream[0], active=active)
        out = upstream[0].detach() if upstream[0].is_contiguous() else None
        gradients = times(matrix, hidden, out=out), kernels_for(hidden.device).column_sums(hidden)
        return *final_gradients(gradients, *upstream), None, None


def kept_columns(key: int, columns: int, hidden: int, device: torch.device) -> Tensor:
    """Return a boolean mask that is false for the `hidden` columns with the lowest draws."""
    keep = torch.empty(columns, dtype=torch.bool, device=device)
    kernels_for(keep.device).choose_columns(key, hidden, keep)
    return keep


class SparseFeatures:
    """This is a CSR matrix of features. Its transpose is made if a backward pass needs it."""

    def __init__(self, matrix: Csr, transpose: Transpose, storage: torch.dtype | None) -> None:
        self._matrix, self._transpose, self._storage = matrix, transpose, storage

    @classmethod
    def from_scipy(
        cls, matrix: SparseMatrix, device: torch.device, storage: torch.dtype | None = None
    ) -> "SparseFeatures":
        transpose = cache(lambda: Csr.from_scipy(matrix.T.tocsr(), device))
        return cls(Csr.from_scipy(matrix, device), transpose, storage)

    def thins(self, hidden: int) -> bool:
        """Return whether a copy without the hidden columns beats masking the weight.

        A few hidden columns do not save enough time to be worth a large copy's memory.
        """
        entries, columns = len(self._matrix.columns), self._matrix.width
        return 4 * hidden >= columns or entries < 1000 * columns

    def only(self, keep: Tensor) -> "SparseFeatures":
        """Return a copy with zeros in the columns that the boolean mask leaves out."""
        matrix = kernels_for(keep.device).keep_columns(self._matrix, keep)
        whole_transpose = self._transpose

        @cache
        def transpose() -> Csr:
            whole = whole_transpose()
            return whole._replace(ends=torch.where(keep, whole.ends, whole.starts))

        return SparseFeatures(matrix, transpose, self._storage)

    def at(self, rows: Tensor) -> "SparseFeatures":
        matrix = self._matrix.at(rows)
        return SparseFeatures(matrix, cache(matrix.transposed), self._storage)

    def project(self, weight: Tensor) -> Tensor:
        return SparseProduct.apply(
            weight, self._matrix, self._transpose, self._storage or weight.dtype
        )

    def dense(self) -> Tensor:
        rows, columns, values = self._matrix.entries()
        result = buffer(values, (len(self._matrix.starts), self._matrix.width)).zero_()
        return result.index_put_((rows, columns), values)


def distinct(indices: Tensor, size: int) -> Tensor:
    """Return those of the numbers below `size` that occur, ascending."""
    return (
        indices.new_zeros(size, dtype=torch.bool)
        .index_fill_(0, indices.long(), True)
        .nonzero()[:, 0]
    )


def _local_order(matrix: SparseMatrix) -> np.ndarray:
    """Return an order of the nodes that keeps neighbours together."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    # A hub says nothing about nearness, and scipy sorts its neighbours in quadratic time.
    is_hub = np.diff(matrix.indptr) > _HUB_DEGREE
    hubs, others = np.flatnonzero(is_hub), np.flatnonzero(~is_hub)
    if len(others) > 0:
        among_others = matrix[others][:, others] if len(hubs) > 0 else matrix
        others = others[reverse_cuthill_mckee(among_others, symmetric_mode=True)]
    return np.concatenate([hubs, others]).astype(np.int32)


class Adjacency:
    """This implements `backend.operands.Adjacency` for a symmetric matrix with self-loops."""

    def __init__(self, matrix: Csr) -> None:
        self._matrix = matrix

    @classmethod
    def from_scipy(
        cls, matrix: SparseMatrix, device: torch.device, reused: bool = False
    ) -> "Adjacency":
        """A matrix that is `reused` for many products first finds a good order for its rows."""
        if not reused or matrix.shape[0] < kernels_for(device).ordered_from_nodes:
            return cls(Csr.from_scipy(matrix, device))
        order = _local_order(matrix)
        ordered = Csr.from_scipy(matrix[order], device)
        return cls(ordered._replace(order=torch.from_numpy(order).to(device)))

    def normalized(self, key: int = 0, drop_rate: float = 0.0) -> "Adjacency":
        kernels = kernels_for(self._matrix.values.device)
        return Adjacency(kernels.drop_edges(self._matrix, key, drop_rate))

    def normalized_rows(self, rows: Tensor, key: int, drop_rate: float) -> Csr:
        """Return these rows of `normalized`, for which only their neighbours' edges are drawn."""
        whole, near = self._matrix, distinct(self._matrix.at(rows).entries()[1], self._matrix.width)
        assert whole.order is None
        kernels = kernels_for(rows.device)
        drawn = kernels.drop_edges(whole.at(near)._replace(order=near.int()), key, drop_rate)
        entries = drawn.at(torch.searchsorted(near, rows)).entries()
        return Csr.of_entries(*entries, len(rows), whole.width)

    def walk(self, values: Tensor, restart: Tensor, teleport: float) -> Tensor:
        out, epilogue = buffer(values, values.shape), Epilogue(restart=restart, teleport=teleport)
        kernels_for(values.device).sparse_product(self._matrix, values, epilogue, out)
        return out

    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        return self._matrix.entries()

    def propagate(self, values: Tensor) -> Tensor:
        return SparseProduct.apply(values, self._matrix, None, values.dtype)

    def propagate_twice_(self, values: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
        """Overwrite `out`, or else `values`. The backward pass likewise overwrites its gradient."""
        return _PropagateTwice.apply(values, bias, self._matrix, out)
