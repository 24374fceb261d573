"""Generated inputs, including those on which a naive float32 formula fails."""

import numpy as np
import torch

from gclfast.data.graph import Graph


def noise(*shape, seed=0, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(*shape, generator=generator, dtype=torch.float64).to(dtype)


def dependent(n, p, q, dtype=torch.float64, seed=0):
    x = noise(n, p, seed=seed)
    y = (x @ noise(p, q, seed=seed + 1) / p**0.5).tanh() + 0.5 * noise(n, q, seed=seed + 2)
    if p == q:
        y += 0.5 * x
    return x.to(dtype), y.to(dtype)


def _mostly_first_row(z):
    return torch.where((torch.arange(len(z)) % 10 < 9)[:, None], z[:1], z)


def _with_outlier(z):
    return torch.cat([100 * z[:1], z[1:]])


HARD = {
    "offset": lambda z: z + 1e4,
    "tiny": lambda z: z * 1e-20,
    "huge": lambda z: z * 1e18,
    "clustered": lambda z: z[torch.arange(len(z)) % 3] * 5 + 1e-2 * z,
    "duplicated": lambda z: z[torch.arange(len(z)) // 2],
    "near-duplicates": lambda z: z[torch.arange(len(z)) // 2] + 1e-4 * z,
    "collapsed": _mostly_first_row,
    "binary": lambda z: (z > 0.3) * 0.7,
    "outlier": _with_outlier,
    "uneven-columns": lambda z: z * torch.logspace(-6, 6, z.shape[1], dtype=z.dtype),
    "constant-column": lambda z: torch.cat([torch.full_like(z[:, :1], 0.1), z[:, 1:]], 1),
}


def hard(kind, n, width):
    return tuple(HARD[kind](z).float() for z in dependent(n, width, width))


def random_graph(nodes, features, density=0.1, seed=0, weighted=False):
    """With one hub, and with the last node isolated."""
    random = np.random.default_rng(seed)
    hub = np.stack([np.zeros(nodes - 1, dtype=np.int64), np.arange(nodes - 1)])
    edges = np.concatenate([hub, random.integers(nodes - 1, size=(2, 3 * nodes))], axis=1)
    values = random.normal(size=(nodes, features)) * (random.random((nodes, features)) < density)
    weights = random.uniform(0.1, 2, edges.shape[1]) if weighted else None
    return Graph.from_arrays(edges, values, weights=weights).without_repeats()
