"""The columns that trees read, beside the first ones of the embedding."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gclfast.data.items import Items
from gclfast.data.matrices import dense
from gclfast.data.relations import arrows
from gclfast.features.prepared import neighbor_means
from gclfast.runtime.typing import Matrix, SparseMatrix

EMBEDDING_COLUMNS, _MOST_COUNTS = 32, 512


class Columns(NamedTuple):
    """What a model knows of each item apart from its embedding, such as a table's numbers."""

    measures: np.ndarray  # A value outside the training range makes an item unfamiliar.
    counts: "SparseMatrix | None" = None  # These are a whole graph's patterns.

    def frequent_counts(self) -> np.ndarray:
        if self.counts is None:
            return np.empty(0, np.int64)
        uses = np.bincount(self.counts.indices, minlength=self.counts.shape[1])
        return np.sort(np.argsort(-uses, kind="stable")[: min(_MOST_COUNTS, (uses > 1).sum())])


def _channels(items: Items, directed: bool) -> list[SparseMatrix]:
    """Return 0/1 matrices of all the neighbours, and in a directed graph also of each kind."""
    if items.adjacency is None or items.edges is None:
        return []
    found = [items.adjacency > 0]
    if directed:
        outwards = arrows(items.edges)
        found += [outwards, outwards.T, outwards.multiply(outwards.T)]
    return [sparse.csr_array(matrix, dtype=np.float32) for matrix in found]


def own_inputs(
    rows: np.ndarray, items: Items, columns: Columns, counted: np.ndarray, directed: bool
) -> np.ndarray:
    """Return the embedding's `rows`, the columns, and for nodes their separate hops."""
    if columns.counts is not None:
        return np.hstack(
            [rows, items.sizes[:, None], dense(columns.counts[:, counted])], dtype=np.float32
        )
    parts: list[Matrix] = [rows, columns.measures]
    if channels := _channels(items, directed):
        degrees = np.stack([matrix.sum(1) for matrix in channels], 1)
        shares = degrees[:, 1:] / degrees[:, :1].clip(1)
        own, means = (
            np.hstack([columns.measures, np.log1p(degrees), shares]),
            [*map(neighbor_means, channels[:3])],
        )
        near = [mean @ own for mean in means]
        parts += [degrees, shares, *near, means[0] @ near[0]]
    return np.hstack(parts, dtype=np.float32)


def label_inputs(
    items: Items, rows: np.ndarray, y: np.ndarray, classes: int, directed: bool
) -> np.ndarray:
    """Return the mean of these known labels among each node's neighbours, and over two hops.

    A node's own label is in none of its columns. Where no label is near, the mean is NaN.
    """
    known = np.zeros((len(items.ids), 1 + (classes or 1)))
    # Whole numbers make the sums exact, so that taking a node's own label out leaves no trace.
    scaled = np.eye(classes)[y] if classes else (1e6 * (y - y.mean()) / (y.std() or 1)).round()
    known[rows] = np.column_stack([np.ones(len(rows)), scaled])
    channels = _channels(items, directed)[:3]
    sums = [matrix @ known for matrix in channels]
    sums.append(channels[0] @ sums[0] - np.diff(channels[0].indptr)[:, None] * known)
    with np.errstate(invalid="ignore"):
        return np.hstack([z[:, 1 + (classes == 2) :] / z[:, :1] for z in sums], dtype=np.float32)
