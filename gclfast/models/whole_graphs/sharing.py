"""Finds the nodes that a GIN cannot tell apart, so that it computes one row for all of them.

Nodes with equal features have one colour. After a layer, nodes have one colour if the colours in
their closed neighbourhoods were the same multiset: this is Weisfeiler-Leman refinement.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gclfast.ops.batched import HostCsr
from gclfast.ops.cpu import HOST
from gclfast.runtime.typing import Matrix, SparseMatrix

# With more distinct features than this share of the nodes, the search costs more than it saves.
_MOST_DISTINCT = 0.5


class Coloring(NamedTuple):
    examples: np.ndarray  # It has one node of each colour.
    colors: np.ndarray  # It has the colour of each node.
    counts: np.ndarray  # It counts the nodes of each colour.

    @classmethod
    def empty(cls, nodes: int) -> "Coloring":
        return cls(np.empty(nodes, np.int64), np.empty(nodes, np.int32), np.empty(nodes, np.int64))

    def first(self, count: int) -> "Coloring":
        """Keep the `count` colours that a kernel has found."""
        return Coloring(self.examples[:count], self.colors, self.counts[:count])


def feature_coloring(rows: Matrix) -> Coloring | None:
    """Give equal rows one colour, or return None if few rows repeat."""
    matrix = HostCsr.of(rows if sparse.issparse(rows) else sparse.csr_array(rows))
    filled = Coloring.empty(matrix.shape[0])
    count = HOST.run.color_rows(matrix=matrix[:3], out=filled)
    return filled.first(count) if count <= _MOST_DISTINCT * matrix.shape[0] else None


def by_color(matrix: SparseMatrix, coloring: Coloring) -> HostCsr:
    """Replace each node's column by its colour's. Entries of a row may then repeat."""
    shape = matrix.shape[0], len(coloring.counts)
    return HostCsr.of(matrix)._replace(indices=coloring.colors[matrix.indices], shape=shape)


def refinements(
    closed: SparseMatrix, coloring: Coloring, layers: int
) -> Iterator[tuple[HostCsr, Coloring]]:
    """Yield for each layer the matrix that sums old colours into new ones, and the new colouring.

    `closed` is the unweighted adjacency with self-loops.
    """
    graph = HostCsr.of(closed)
    for _ in range(layers):
        filled = Coloring.empty(graph.shape[0])
        offsets, columns = np.empty_like(graph.indptr), np.empty_like(graph.indices)
        old = graph.indptr, graph.indices, coloring.colors
        count = HOST.run.refine_colors(*old, out=filled, out_offsets=offsets, out_columns=columns)
        entries, shape = offsets[count], (count, len(coloring.counts))
        coloring = filled.first(count)
        yield (
            HostCsr(offsets[: count + 1], columns[:entries], graph.data[:entries], shape),
            coloring,
        )
