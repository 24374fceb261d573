"""Tells a graph's edges apart, by their relation and by their direction."""

import numpy as np
from scipy import sparse

from gclfast.data.edges import Edges
from gclfast.runtime.typing import SparseMatrix

PLAIN, NEGATIVE = "edges", "negative "
# A few pairs that are listed both ways, or that are not, decide nothing.
_FAIR_SHARE, _FAIR_COUNT, _SHARE_OF_FEW, _FEWEST = 0.02, 10, 0.2, 3


def relations_of(
    edges: Edges, types: np.ndarray | None, type_names: tuple[str, ...]
) -> tuple[np.ndarray, list[str]]:
    """Return each edge's relation, and the relations' names.

    A name is made of the types of the two ends, the edge's own relation, and its weight's sign.
    """
    zeros = np.zeros(edges.ends.shape[1], np.int8)
    parts = [
        zeros if edges.relations is None else edges.relations,
        zeros if edges.weights is None else edges.weights < 0,
        *((zeros, zeros) if types is None else np.sort(types[edges.ends], axis=0)),
    ]
    shape = max(len(edges.relation_names), 1), 2, *[max(len(type_names), 1)] * 2
    keys, codes = np.unique(np.ravel_multi_index(parts, shape), return_inverse=True)
    names = []
    for own, is_negative, *ends in zip(*np.unravel_index(keys, shape), strict=True):
        first, last = ("", "") if types is None else sorted(type_names[end] for end in ends)
        words = (first, edges.relation_names[own] if edges.relation_names else "", last)
        name = "-".join(filter(None, words)) or PLAIN
        names.append(NEGATIVE + name if is_negative else name)
    return codes, names


def arrows(edges: Edges) -> SparseMatrix:
    """Return the boolean matrix of the pairs, in the directions in which they are listed."""
    ends = edges.ends[:, edges.ends[0] != edges.ends[1]]
    ends = np.hstack([ends, ends[::-1]]) if edges.directed is False else ends
    return sparse.csr_array((np.ones(ends.shape[1], bool), ends), (edges.node_count,) * 2)


def are_directed(edges: Edges) -> bool:
    """Unless it is declared, a fair share of the pairs must occur both ways, and one way."""
    if edges.directed is False:
        return False
    given = arrows(edges)
    mutual = given.multiply(given.T).nnz // 2
    single = given.nnz - 2 * mutual
    if edges.directed or (edges.directed_rows is not None and edges.directed_rows.any()):
        return single > 0
    fewer, pairs = min(mutual, single), mutual + single
    enough = min(_FAIR_COUNT, max(_SHARE_OF_FEW * pairs, _FEWEST))
    return fewer >= max(enough, _FAIR_SHARE * pairs)
