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


def graph_checksum(adjacency: SparseMatrix, features: "Matrix | None") -> str:
    edges = adjacency_checksum(adjacency)
    if features is None:
        return edges
    if isinstance(features, np.ndarray):
        return edges + array_checksum(features)
    indices = features.indptr.astype("<i8"), features.indices.astype("<i4", copy=False)
    return edges + array_checksum(*indices, features.data)
