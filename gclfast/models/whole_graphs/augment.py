"""The four augmentations. Each changes every graph of a batch at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import offsets_of, owners_of
from gclfast.models.whole_graphs.batches import Batch

# This keeps 0.29 * 100 from being rounded down to 28.
_SLACK = 1e-9


class Rates(NamedTuple):
    node_drop: float
    edge_drop: float
    edge_add: float
    feature_mask: float
    subgraph_share: float


def _lowest(batch: Batch, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mark the counts[g] nodes with the lowest scores in each graph g."""
    owners, marked = owners_of(batch.offsets), np.empty(len(scores), bool)
    ranks = np.arange(len(scores)) - batch.offsets[owners]
    marked[np.lexsort((scores, owners))] = ranks < counts[owners]
    return marked


def drop_nodes(batch: Batch, rates: Rates, random: Generator) -> Batch:
    """Drop a share of each graph's nodes, rounded down, but never all of them."""
    counts = np.minimum(np.floor(rates.node_drop * batch.sizes + _SLACK), batch.sizes - 1)
    return batch.induced(~_lowest(batch, random.random(len(batch.nodes)), counts))


def perturb_edges(batch: Batch, rates: Rates, random: Generator) -> Batch:
    """Cut each edge by chance, and for each, by chance, join a random pair of its graph."""
    entries = batch.adjacency.tocoo(copy=False)
    upper = np.flatnonzero(entries.row < entries.col)
    kept = upper[random.random(len(upper)) >= rates.edge_drop]
    graphs = owners_of(batch.offsets)[
        entries.row[upper[random.random(len(upper)) < rates.edge_add]]
    ]
    sizes = batch.sizes[graphs]
    first = random.integers(sizes)
    added = np.stack([first, (first + random.integers(1, sizes)) % sizes]) + batch.offsets[graphs]
    edges = np.hstack([np.stack([entries.row[kept], entries.col[kept]]), added.astype(np.int32)])
    return batch._replace(adjacency=undirected_adjacency(edges, None, len(batch.nodes)))


def mask_features(batch: Batch, rates: Rates, random: Generator) -> Batch:
    """Mark a share of each graph's nodes, rounded down, to get noise for features."""
    counts = np.floor(rates.feature_mask * batch.sizes + _SLACK)
    return batch._replace(masked=_lowest(batch, random.random(len(batch.nodes)), counts))


def walk_subgraph(batch: Batch, rates: Rates, random: Generator) -> Batch:
    """From a random node, keep stepping to a random new neighbour of the nodes visited.

    The walk ends at a share of the graph's nodes, rounded up, or when its component is used up.
    If entering a node takes an exponential time, each node of the frontier is equally likely to be
    entered next. So one search for shortest paths takes all the steps of all the walks.
    """
    from scipy.sparse.csgraph import dijkstra

    matrix, delays = batch.adjacency, random.exponential(size=len(batch.nodes))
    costs = sparse.csr_array((delays[matrix.indices], matrix.indices, matrix.indptr), matrix.shape)
    roots = batch.offsets[:-1] + random.integers(batch.sizes)
    arrivals = dijkstra(costs, indices=roots, min_only=True)
    counts = np.maximum(np.ceil(rates.subgraph_share * batch.sizes - _SLACK), 1)
    return batch.induced(_lowest(batch, arrivals, counts) & np.isfinite(arrivals))


AUGMENTATIONS: dict[str, Callable[[Batch, Rates, Generator], Batch]] = {
    "nodes": drop_nodes,
    "edges": perturb_edges,
    "features": mask_features,
    "subgraph": walk_subgraph,
}


def augmented(batch: Batch, names: Sequence[str], rates: Rates, random: Generator) -> Batch:
    """Apply one augmentation to each graph, and keep their order.

    The batch must be shuffled. Giving each augmentation a run of random length is then the same
    as drawing one for each graph.
    """
    bounds = offsets_of(random.multinomial(len(batch.sizes), np.ones(len(names)) / len(names)))
    runs = zip(names, bounds[:-1], bounds[1:], strict=True)
    return Batch.joined(
        [AUGMENTATIONS[name](batch.part(a, b), rates, random) for name, a, b in runs if a < b]
    )
