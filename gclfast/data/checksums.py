"""Checksums tell whether two runs had the same data. Models store them, so they cannot change."""

import hashlib

import numpy as np

from gclfast.runtime.typing import Matrix, SparseMatrix


def array_checksum(*arrays: np.ndarray) -> str:
    checksum = hashlib.sha256()
    for array in arrays:
        checksum.update(f"{array.dtype.str}{array.shape}".encode())
        checksum.update(np.ascontiguousarray(array).data)
    return checksum.hexdigest()


def adjacency_checksum(adjacency: SparseMatrix) -> str:
    indices = adjacency.indptr.astype("<i8"), adjacency.indices.astype("<i4", copy=False)
    return array_checksum(*indices, adjacency.data.astype("<f4", copy=False))


def matrix_checksum(matrix: Matrix) -> str:
    if isinstance(matrix, np.ndarray):
        return array_checksum(matrix)
    indices = matrix.indptr.astype("<i8"), matrix.indices.astype("<i4", copy=False)
    return array_checksum(*indices, matrix.data)


def graph_checksum(adjacency: SparseMatrix, features: "Matrix | None") -> str:
    return adjacency_checksum(adjacency) + ("" if features is None else matrix_checksum(features))
