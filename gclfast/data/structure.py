"""Features for a graph that has none. Saved models recompute them, so the recipe is fixed."""

import hashlib
import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.autocast import without_autocast
from gclfast.hashing import derive_key, draws

_SIGNALS, _SNAPSHOTS = 32, (4, 8, 16, 32)
_VANISHED = 1e-9


def array_digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def adjacency_digest(adjacency: Any) -> str:
    indices = adjacency.indptr.astype("<i8"), adjacency.indices.astype("<i4", copy=False)
    return array_digest(*indices, adjacency.data.astype("<f4", copy=False))


def _diffusion(adjacency: Any) -> tuple[Tensor, Tensor]:
    """D^-1/2 (A + I) D^-1/2, and the unit vector in which it ends on the largest component."""
    from scipy.sparse.csgraph import connected_components  # Loads scipy.linalg.

    looped = sparse.csr_array(adjacency + sparse.identity(adjacency.shape[0], np.float32, "csr"))
    degrees = np.add.reduceat(looped.data, looped.indptr[:-1], dtype=np.float64)
    inverse_root = (degrees**-0.5).astype(np.float32)
    looped.data *= np.repeat(inverse_root, np.diff(looped.indptr))
    looped.data *= inverse_root[looped.indices]
    # On a symmetric matrix the strong components are the components, and need no transpose.
    components = connected_components(looped, connection="strong")[1]
    sizes = np.bincount(components)[components]
    degrees[components != components[sizes.argmax()]] = 0
    offsets, columns, values = map(torch.from_numpy, (looped.indptr, looped.indices, looped.data))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        matrix = torch.sparse_csr_tensor(
            offsets, columns, values, looped.shape, check_invariants=False
        )
    return matrix, torch.from_numpy(np.sqrt(degrees / degrees.sum())).float()


def structural_features(adjacency: Any) -> np.ndarray:
    """Random signals as they diffuse over the graph, which evens them out within a community.

    Early steps show small communities and late steps large ones. Unlike eigenvectors, the signals
    have no arbitrary signs or rotations, and cost a fixed number of sparse products.
    """
    nodes, cpu = adjacency.shape[0], torch.device("cpu")
    matrix, steady = _diffusion(adjacency)
    bits = draws(derive_key(0), torch.arange(nodes, device=cpu)).numpy()
    signs = np.stack([(bits >> bit & 1).astype(np.float32) * 2 - 1 for bit in range(_SIGNALS)], 1)
    signals = torch.from_numpy(signs)
    features = np.zeros((nodes, len(_SNAPSHOTS), _SIGNALS), np.float32)
    with without_autocast(cpu):
        for step in range(1, _SNAPSHOTS[-1] + 1):
            signals = matrix @ signals
            # The steady state tells nothing about communities, and would drown the rest.
            signals.addr_(steady, steady @ signals, alpha=-1)
            if step in _SNAPSHOTS:
                lengths = torch.linalg.vector_norm(signals, dim=1, keepdim=True) / _SIGNALS**0.5
                # In a clique only rounding noise is left, which must not be magnified.
                signals *= lengths > _VANISHED**2
                features[:, _SNAPSHOTS.index(step)] = (signals / (lengths + _VANISHED)).numpy()
    return features.reshape(nodes, -1)
