"""Converts tensors, data frames and matrices to NumPy arrays or scipy matrices."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from gclfast.data.limits import MAX_NODES
from gclfast.errors import InputError
from gclfast.runtime.arrays import as_dense, is_pandas
from gclfast.runtime.typing import Matrix, SparseMatrix

# Above this share of non-zeros the dense product is the faster one.
DENSE_ABOVE = 0.2


def as_array(name: str, values: object) -> Matrix:
    """Return a NumPy array, or a scipy matrix for a sparse matrix. Either may share memory."""
    if not isinstance(values, torch.Tensor):
        return values if sparse.issparse(values) else as_dense(name, values)
    if isinstance(values, torch.masked.MaskedTensor):
        raise InputError(f"{name} is a masked tensor. Fill it first, with to_tensor(value).")
    values = values.detach().cpu()
    if values.dtype in (torch.float16, torch.bfloat16):
        values = values.float()
    if values.layout == torch.strided or values.dim() != 2:
        return values.to_dense().numpy()
    entries = values.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), entries.indices().numpy()), entries.shape)


def by_index(name: str, values: Any, ids: np.ndarray | None = None) -> Any:
    """Put the rows of a pandas object in the order of the nodes. Return anything else as it is.

    The index may hold the node numbers or the `ids`. Any other index must be in ascending order,
    as it is after filtering, since its rows may otherwise have moved.
    """
    if not is_pandas(values):
        return values
    index, numbers = values.index, np.arange(len(values))
    if index.is_unique:
        if index.dtype.kind in "iuf" and (rows := index.get_indexer(numbers)).min(initial=0) >= 0:
            return values if (rows == numbers).all() else values.iloc[rows]
        texts = index.to_flat_index().map(str)
        wanted = numbers.astype(str) if ids is None else ids
        if len(wanted) == len(texts) and set(wanted) == set(texts):
            return values.iloc[texts.get_indexer(wanted)]
        if index.is_monotonic_increasing:
            return values
    raise InputError(
        f"{name}: the index starts with {index[:3].tolist()}, and cannot be matched to the nodes 0 "
        f"to {len(index) - 1:,}. Index the rows by those numbers, or call reset_index(drop=True) "
        "if row i is node i. For other ids, use read_graph."
    )


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def summed(matrix: Matrix) -> SparseMatrix:
    """Return a CSR copy in which repeated entries are added up, as scipy means them."""
    result = sparse.csr_array(matrix, copy=True)
    result.sum_duplicates()
    return result


def require_above_underflow(name: str, values: np.ndarray) -> None:
    """Refuse numbers that float32 would turn into zeros, or nearly so."""
    if values.dtype.kind == "f" and values.size:
        largest = max(values.max(), -values.min())
        if 0 < largest < np.finfo(np.float32).tiny:
            raise InputError(
                f"{name} are at most {largest:.1e}, which is too small for float32. Multiply "
                "them by a constant."
            )


def checked_features(features: Matrix) -> Matrix:
    """Return finite float32 features, as a CSR matrix if they are mostly zero."""
    if features.ndim != 2 or 0 in features.shape:
        raise InputError(
            f"Node features must have shape (nodes, features), with at least one of each; got "
            f"{features.shape}."
        )
    if features.dtype.kind not in "biuf":
        raise InputError(f"Node features must be real numbers, got {features.dtype}.")
    if max(features.shape) > MAX_NODES:
        raise InputError(f"At most {MAX_NODES:,} nodes or features fit, got {features.shape}.")
    if isinstance(features, np.ndarray):
        values, filled = features, np.count_nonzero(features)
    else:
        features = summed(features)
        values, filled = features.data, features.nnz
    require_above_underflow("The node features", values)
    with np.errstate(over="ignore"):
        if filled > DENSE_ABOVE * features.shape[0] * features.shape[1]:
            result = np.require(dense(features), np.float32, ["C", "W", "A"])
            rows = np.flatnonzero(~np.isfinite(result).all(axis=1))
        else:
            result = sparse.csr_array(features, dtype=np.float32)
            entries = np.flatnonzero(~np.isfinite(result.data))
            rows = np.searchsorted(result.indptr, entries, side="right") - 1
    if len(rows):
        raise InputError(
            f"The features of node {rows[0]} hold NaN, infinity or a number beyond float32. "
            "Replace or rescale such values."
        )
    return result


def one_hot(codes: np.ndarray, count: int) -> SparseMatrix:
    """Return a row for each code, with a 1 in that column. A negative code gives only zeros."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), count))


def side_by_side(blocks: list[Matrix]) -> Matrix:
    if any(map(sparse.issparse, blocks)):
        return sparse.csr_array(sparse.hstack([sparse.csc_array(block) for block in blocks]))
    # Stacking the transposes writes each column in one piece.
    return np.vstack([block.T for block in blocks]).T
