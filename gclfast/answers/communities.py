"""Finds communities by Louvain's method, on edges that count more where their ends are alike."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.answers.index import cosines_with
from gclfast.answers.search import Search
from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.items import Items
from gclfast.runtime.progress import progress
from gclfast.runtime.typing import SparseMatrix

# An edge's weight is multiplied by exp(sharpness (cos - 1)). That splits communities, which the
# lower resolution makes up for.
_SHARPNESS, _RESOLUTION = 3.0, 0.8
_NEIGHBORS, _FEWEST_MEMBERS, _BLOCK_ROWS = 10, 10, 2048


def louvain(adjacency: SparseMatrix, seed: int, resolution: float = 1.0) -> np.ndarray:
    from sknetwork.clustering import Louvain  # Runs that cluster nothing do not pay for it.

    method = Louvain(
        resolution=resolution,
        shuffle_nodes=True,
        random_state=seed % 2**32,
        return_probs=False,
        return_aggregate=False,
    )
    return method.fit_predict(sparse.csr_matrix(adjacency, dtype=np.float64))


def modularity(adjacency: SparseMatrix, communities: np.ndarray) -> float:
    """Return it in percent."""
    from sknetwork.clustering import get_modularity

    return 100 * float(get_modularity(sparse.csr_matrix(adjacency, dtype=np.float64), communities))


def _nearest_graph(search: Search) -> SparseMatrix:
    others, scores, _ = search.for_all(_NEIGHBORS, links=False)
    found = scores.isfinite()
    edges = torch.stack([found.nonzero()[:, 0], others[found]])
    return undirected_adjacency(edges.numpy(), None, len(others))


def _reweighted(adjacency: SparseMatrix, rows: Tensor) -> SparseMatrix:
    upper = sparse.triu(adjacency, format="coo")
    sources, targets = (torch.from_numpy(z).long() for z in (upper.row, upper.col))
    cosines = cosines_with(rows, sources, targets[:, None])[:, 0]
    upper.data = upper.data * np.exp(_SHARPNESS * (cosines.numpy() - 1))
    return sparse.csr_array(upper + upper.T)


def _without_fragments(communities: np.ndarray, rows: Tensor) -> np.ndarray:
    """Add each tiny community, such as a node without edges, to the large one that it is like."""
    sizes = np.bincount(communities)
    large = sizes >= min(_FEWEST_MEMBERS, len(communities) / 100)
    # A graph that is mostly fragments has no communities that could stand for them.
    if large.all() or 2 * sizes[large].sum() < len(communities):
        return communities
    centers, kept = rows.new_zeros(len(sizes), rows.shape[1]), torch.from_numpy(large)
    centers.index_add_(0, torch.from_numpy(communities).long(), rows)
    targets, merged = torch.nn.functional.normalize(centers[kept]), np.arange(len(sizes))
    nearest = [(block @ targets.T).argmax(1) for block in centers[~kept].split(_BLOCK_ROWS)]
    merged[~large] = np.flatnonzero(large)[torch.cat(nearest).numpy()]
    return merged[communities]


def find_communities(search: Search, items: Items, seed: int, verbose: bool = False) -> np.ndarray:
    """Number the communities by their size. Without edges, each row is tied to its nearest."""
    adjacency = items.adjacency
    if adjacency is None or adjacency.nnz == 0:
        adjacency = _nearest_graph(search)
    if adjacency.nnz == 0:
        return np.arange(len(items.ids))
    with progress("communities", shown=verbose):
        communities = louvain(_reweighted(adjacency, search.rows), seed, _RESOLUTION)
        # Features that come from the edges say nothing about nodes that no path joins.
        if items.has_features:
            communities = _without_fragments(communities, search.rows)
    return np.argsort(np.argsort(-np.bincount(communities), kind="stable"))[communities]
