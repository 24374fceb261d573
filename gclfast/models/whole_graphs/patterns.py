"""Counts the Weisfeiler-Leman patterns of each graph. A pattern's hash is the same in any batch.

A colour that occurs c times in a graph gives c distinct tokens. The number of tokens that two
graphs share is then their optimal-assignment kernel (Kriege, Giscard and Wilson 2016).
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.data.collection import Collection, owners_of
from gclfast.ops.batched import HostCsr
from gclfast.ops.cpu import HOST
from gclfast.reference.coloring import refine_hashes
from gclfast.runtime.counter_rng import derive_key, draws
from gclfast.runtime.typing import SparseMatrix

ROUNDS, COLUMNS = 4, 2048
_COUNTED_ROUNDS, _COUNTED_COLUMNS, _KINDS = 2, 1 << 14, 256


class Tokens(NamedTuple):
    values: np.ndarray  # A graph has no token twice. The shape is (nodes, ROUNDS + 1).
    offsets: np.ndarray

    def shared(self) -> np.ndarray:
        """Return the sorted tokens that at least two graphs have. The others are only noise."""
        values, counts = np.unique(self.values, return_counts=True)
        return values[counts > 1]

    def hashed(self, vocabulary: np.ndarray, seed: int) -> SparseMatrix:
        """Return a row for each graph. Its known tokens have length 1 before they are hashed."""
        known = np.isin(self.values, vocabulary)
        offsets = np.concatenate([[0], np.cumsum(known.sum(1))])[self.offsets]
        bits = draws(derive_key(seed), torch.from_numpy(self.values[known])).numpy()
        sizes = np.diff(offsets)
        values = np.where(bits & COLUMNS, 1.0, -1.0) / np.repeat(np.sqrt(sizes), sizes)
        return sparse.csr_array((values, bits % COLUMNS, offsets), (len(sizes), COLUMNS))


def _refined(adjacency: SparseMatrix, hashes: Tensor, native: bool) -> Tensor:
    if not native:
        return refine_hashes(adjacency, hashes)
    graph, out = HostCsr.of(adjacency), torch.empty_like(hashes)
    HOST.run.refine_hashes(graph.indptr, graph.indices, hashes, out=out)
    return out


def _occurrences(hashes: Tensor, owners: Tensor) -> Tensor:
    """Number the nodes of each colour from 0, within each graph."""
    keys = (hashes ^ draws(1, owners)).numpy()
    order, places = keys.argsort(), np.arange(len(keys))
    starts = np.concatenate([[True], np.diff(keys[order]) != 0])
    places[order] = places - np.maximum.accumulate(places * starts)
    return torch.from_numpy(places)


def _colors(collection: Collection, labels: np.ndarray | None, native: bool) -> Iterator[Tensor]:
    """Yield the nodes' colours after each round, starting from their `labels` or their degrees."""
    columns = np.diff(collection.adjacency.indptr)[None] if labels is None else labels.T
    hashes = torch.zeros(collection.node_count, dtype=torch.int64, device="cpu")
    for column in columns:
        hashes = draws(2, draws(3, hashes) ^ torch.from_numpy(column.astype(np.int64)))
    while True:
        yield hashes
        hashes = _refined(collection.adjacency, hashes, native)


def tokens_of(collection: Collection, labels: np.ndarray | None, native: bool) -> Tokens:
    owners = torch.from_numpy(owners_of(collection.offsets)).long()
    rounds = islice(_colors(collection, labels, native), ROUNDS + 1)
    tokens = [draws(4, hashes + _occurrences(hashes, owners)) for hashes in rounds]
    return Tokens(torch.stack(tokens, 1).numpy(), collection.offsets)


def pattern_counts(
    collection: Collection, labels: np.ndarray | None, native: bool
) -> tuple[np.ndarray, SparseMatrix]:
    """Return the share of each kind of node in each graph, and the counts of its small patterns.

    Both are hashed into a fixed number of columns. Without `labels`, there are no shares.
    """
    owners, shape = owners_of(collection.offsets), len(collection)

    def counted(hashes: Tensor, columns: int) -> SparseMatrix:
        entries = np.ones(len(owners), np.float32), (owners, hashes.numpy() % columns)
        return sparse.csr_array(entries, (shape, columns))

    rounds = [*islice(_colors(collection, labels, native), _COUNTED_ROUNDS + 1)]
    shares = counted(rounds[0], _KINDS).toarray() / np.diff(collection.offsets)[:, None]
    counts = sparse.hstack([counted(hashes, _COUNTED_COLUMNS) for hashes in rounds], format="csr")
    return shares[:, : 0 if labels is None else None].astype(np.float32), counts
