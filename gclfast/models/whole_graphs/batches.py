"""Minibatches of graphs, on the host. Nothing here loops over the graphs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gclfast.data.collection import Collection, offsets_of
from gclfast.runtime.typing import SparseMatrix


def _square(columns: np.ndarray, row_offsets: np.ndarray) -> SparseMatrix:
    size, index = len(row_offsets) - 1, np.int32 if len(columns) < 2**31 else np.int64
    arrays = np.ones(len(columns), np.float32), columns.astype(index, copy=False)
    return sparse.csr_array((*arrays, row_offsets.astype(index, copy=False)), shape=(size, size))


class Batch(NamedTuple):
    """Graphs side by side, as in a `Collection`."""

    adjacency: SparseMatrix
    offsets: np.ndarray
    nodes: np.ndarray  # These are the nodes' rows in the collection.
    masked: np.ndarray  # Noise replaces the features of these nodes.

    @classmethod
    def of(cls, collection: Collection, graphs: np.ndarray) -> "Batch":
        starts = collection.offsets[graphs]
        sizes = collection.offsets[graphs + 1] - starts
        offsets = offsets_of(sizes)
        shifts = (starts - offsets[:-1]).astype(np.int32)
        nodes = np.arange(offsets[-1]) + np.repeat(shifts, sizes)
        rows = collection.adjacency[nodes]
        columns = rows.indices - np.repeat(shifts, np.diff(rows.indptr[offsets]))
        return cls(_square(columns, rows.indptr), offsets, nodes, np.zeros(len(nodes), bool))

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        firsts = offsets_of(np.array([len(part.nodes) for part in parts])).tolist()
        columns = [part.adjacency.indices + n for part, n in zip(parts, firsts, strict=False)]
        degrees = np.concatenate([np.diff(part.adjacency.indptr) for part in parts])
        return cls(
            _square(np.concatenate(columns), offsets_of(degrees)),
            offsets_of(np.concatenate([part.sizes for part in parts])),
            np.concatenate([part.nodes for part in parts]),
            np.concatenate([part.masked for part in parts]),
        )

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def part(self, begin: int, end: int) -> "Batch":
        """Return the graphs from `begin` up to `end`."""
        first, last = int(self.offsets[begin]), int(self.offsets[end])
        rows = self.adjacency.indptr[first : last + 1]
        adjacency = _square(self.adjacency.indices[rows[0] : rows[-1]] - first, rows - rows[0])
        offsets = self.offsets[begin : end + 1] - first
        return Batch(adjacency, offsets, self.nodes[first:last], self.masked[first:last])

    def induced(self, keep: np.ndarray) -> "Batch":
        """Keep the nodes in a boolean mask, and the edges among them."""
        kept = np.flatnonzero(keep)
        offsets = np.searchsorted(kept, self.offsets)
        return Batch(self.adjacency[kept][:, kept], offsets, self.nodes[kept], self.masked[kept])


def shuffled_batches(
    graphs: np.ndarray, most: int, random: np.random.Generator
) -> list[np.ndarray]:
    """Draw batches of equal size and at least two graphs, so that no small one adds noise."""
    count = max(min(-(-len(graphs) // most), len(graphs) // 2), 1)
    return np.array_split(random.permutation(graphs), count)
