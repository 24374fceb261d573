"""Builds features from the edges. Models of format 1 recompute the first two kinds."""

from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from gclfast.backend.native import NativeBackend
from gclfast.data.edges import Edges
from gclfast.data.matrices import checked_features
from gclfast.features.known_nodes import spread_
from gclfast.features.prepared import WIDEST, neighbor_means, total, without_leaves
from gclfast.ops.buffers import BufferPool, by_slices_
from gclfast.ops.cpu import HOST
from gclfast.runtime.autocast import without_autocast
from gclfast.runtime.counter_rng import derive_key, draws
from gclfast.runtime.typing import Matrix, SparseMatrix

_SIGNALS, _SNAPSHOTS = 32, (4, 8, 16, 32)
# On a large graph each step is bound by memory bandwidth, so fewer steps are taken.
_LARGE_EDGES, _LARGE_SNAPSHOTS = 2_000_000, (4, 8, 12, 16)
_VANISHED = 1e-9
_SPECTRAL_STEPS, _RIDGE = (4, 4, 4, 4), 1e-6
# The signals of a graph with types add up these steps of a walk, each with its weight.
TYPED_COLUMNS, _TYPED_STEPS, _LOOP = 256, {4: 0.3, 16: 1.0, 32: 1.0, 64: 1.0}, 0.1
_FEWEST_FEATURES, _REACHED_SHARE, _LEAST_COSINE = 64, 0.9, 0.05
# A run fits and embeds one graph several times, so its features are kept as long as its edges live.
_KEPT: WeakKeyDictionary[Edges, dict[tuple[object, ...], Matrix]] = WeakKeyDictionary()


def random_signs(rows: int, columns: int, seed: int) -> Tensor:
    """Return values of 1 and -1 that are the same on every machine."""
    signs, indices = np.empty((rows, columns), np.float32), torch.arange(rows, device="cpu")
    for first in range(0, columns, _SIGNALS):
        bits = draws(derive_key(seed, *[first] * (first > 0)), indices).numpy()
        octets, part = (
            bits.astype("<i8").view(np.uint8).reshape(rows, 8),
            signs[:, first : first + _SIGNALS],
        )
        part[:] = np.unpackbits(octets, axis=1, count=part.shape[1], bitorder="little")
    return torch.from_numpy(signs).mul_(2).sub_(1)


def _steady_state(adjacency: SparseMatrix) -> Tensor:
    """Return the unit vector to which diffusion converges on the largest component."""
    from scipy.sparse.csgraph import connected_components  # This loads scipy.linalg.

    degrees = (adjacency @ np.ones(adjacency.shape[0], np.float32)).astype(np.float64) + 1
    # On a symmetric matrix the strong components are the components, and need no transpose.
    components = connected_components(adjacency, connection="strong")[1]
    sizes = np.bincount(components)[components]
    degrees[components != components[sizes.argmax()]] = 0
    return torch.from_numpy(np.sqrt(degrees / degrees.sum())).float()


def structural_features(adjacency: SparseMatrix) -> np.ndarray:
    """Return random signals as they diffuse over the graph, and even out within a community.

    Early steps show small communities and late steps large ones. Unlike eigenvectors, the signals
    have no arbitrary signs or rotations, and cost a fixed number of sparse products.
    """
    nodes, cpu = adjacency.shape[0], torch.device("cpu")
    steady = _steady_state(adjacency)
    diffusion = NativeBackend(cpu).adjacency(adjacency).normalized()
    signals = random_signs(nodes, _SIGNALS, 0)
    snapshots = _LARGE_SNAPSHOTS if adjacency.nnz > 2 * _LARGE_EDGES else _SNAPSHOTS
    features = signals.new_empty(nodes, len(snapshots), _SIGNALS)
    with without_autocast(cpu), BufferPool().active():
        for step in range(1, snapshots[-1] + 1):
            signals = diffusion.propagate(signals)
            # The steady state tells nothing about communities, and would drown the rest.
            signals.addr_(steady, steady @ signals, alpha=-1)
            if step in snapshots:
                lengths = torch.linalg.vector_norm(signals, dim=1, keepdim=True) / _SIGNALS**0.5
                # In a clique only rounding noise is left, which must not be magnified.
                signals *= lengths > _VANISHED**2
                torch.div(signals, lengths + _VANISHED, out=features[:, snapshots.index(step)])
    return features.flatten(1).numpy()


def kept(edges: Edges, key: tuple[object, ...], build: Callable[[], np.ndarray]) -> Matrix:
    """Return what `build` does, unless the last features of these edges had the same `key`."""
    if key not in _KEPT.get(edges, {}):
        _KEPT.pop(edges, None)
        _KEPT[edges] = {key: checked_features(build())}
    return _KEPT[edges][key]


def whitening(gram: Tensor) -> Tensor:
    """Return the triangular factor that makes columns with these products nearly orthonormal."""
    gram, ridge = gram.double(), _RIDGE
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    # One signal outlives diffusion on a nearly complete graph, and rounding outweighs the ridge.
    while ridge < 1 and torch.linalg.cholesky_ex(gram + ridge * gram.trace() * identity).info:
        ridge *= 10
    factor = torch.linalg.cholesky(gram + ridge * gram.trace() * identity, upper=True)
    return torch.linalg.solve_triangular(factor, identity, upper=True).float().contiguous()


def spectral_features(adjacency: SparseMatrix, seed: int, columns: int = WIDEST) -> np.ndarray:
    """Return a wide basis of the graph's smoothest signals, in rows of length 1.

    Diffusion damps the rough signals, and whitening stops the smoothest from drowning the rest.
    A Cholesky factor whitens without choosing signs or rotations, so every machine agrees.
    """
    backend = NativeBackend(torch.device("cpu"))
    diffusion = backend.adjacency(adjacency).normalized()
    signals = random_signs(adjacency.shape[0], columns, seed)

    def diffused(steps: int, values: Tensor) -> Tensor:
        for _ in range(steps):
            values = diffusion.propagate(values)
        return values

    with without_autocast(backend.device), torch.no_grad():
        for steps in _SPECTRAL_STEPS[:-1]:
            by_slices_(partial(diffused, steps), signals)
            signals = backend.linear_(signals, whitening(HOST.cross_product(signals, signals)))
        by_slices_(
            partial(diffused, _SPECTRAL_STEPS[-1]), functional.normalize(signals, out=signals)
        )
        return functional.normalize(signals.sub_(signals.mean(0)), out=signals).numpy()


def typed_signals(relations: Sequence[SparseMatrix], seed: int, columns: int) -> np.ndarray:
    """Return random signals after short and long walks over all relations, in rows of length 1.

    They are not whitened, so the few large communities outweigh the many small ones. The walks
    leave out the nodes with one edge, which then take their neighbour's row.
    """
    whole, inner = total(relations), total(without_leaves(relations))
    if not len(core := np.flatnonzero(np.diff(inner.indptr))):
        inner, core = whole, np.arange(whole.shape[0])
    inner = inner[core][:, core] + _LOOP * sparse.eye_array(len(core), dtype=np.float32)
    step = NativeBackend(cpu := torch.device("cpu")).sparse_map(neighbor_means(inner.tocsr()))
    steady = torch.from_numpy(inner.sum(1) / inner.sum()).float()
    signals = random_signs(len(core), columns, seed).mul_(steady.rsqrt()[:, None])
    summed = torch.zeros_like(signals)
    with without_autocast(cpu), BufferPool().active():
        for number in range(max(_TYPED_STEPS) + 1):
            before, signals = signals, step(signals)
            # The steady state would drown the rest.
            signals.sub_(steady @ signals)
            if weight := _TYPED_STEPS.get(number):
                # Two steps together put the types, between which a walk alternates, in one space.
                summed.add_(functional.normalize(before + signals, eps=_VANISHED), alpha=weight)
    rows, known = (
        np.zeros((whole.shape[0], columns), np.float32),
        np.zeros(whole.shape[0], bool),
    )
    rows[core], known[core] = functional.normalize(summed).numpy(), True
    spread_(rows, known, whole)
    return rows


def features_suffice(
    features: Matrix, described: np.ndarray, relations: Sequence[SparseMatrix]
) -> bool:
    """Return whether the features are many, reach along the edges, and agree along a relation.

    The nodes of the types that have features are `described`.
    """
    ends = np.stack(total(relations).nonzero())
    if features.shape[1] < _FEWEST_FEATURES or described[ends].any(0).mean() < _REACHED_SHARE:
        return False
    rows = features @ random_signs(features.shape[1], _SIGNALS, 0).numpy()
    rows[described] -= rows[described].mean(0)
    for mean in map(neighbor_means, relations):
        others = mean @ (mean @ rows + rows) - mean.multiply(mean.T).sum(1)[:, None] * rows
        if (rows * others).sum() > _LEAST_COSINE * np.linalg.norm(rows) * np.linalg.norm(
            others[described]
        ):
            return True
    return False
