"""Counts the Weisfeiler-Leman patterns of each graph. A pattern's hash is the same in any batch.

A colour that occurs c times in a graph gives c distinct tokens. The number of tokens that two
graphs share is then their optimal-assignment kernel (Kriege, Giscard and Wilson 2016).
"""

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


def tokens_of(collection: Collection, labels: np.ndarray | None, native: bool) -> Tokens:
    """Start from the nodes' `labels`, or else from their degrees."""
    columns = np.diff(collection.adjacency.indptr)[None] if labels is None else labels.T
    owners = torch.from_numpy(owners_of(collection.offsets)).long()
    hashes, tokens = torch.zeros_like(owners), []
    for column in columns:
        hashes = draws(2, draws(3, hashes) ^ torch.from_numpy(column.astype(np.int64)))
    for done in range(ROUNDS + 1):
        hashes = _refined(collection.adjacency, hashes, native) if done else hashes
        tokens.append(draws(4, hashes + _occurrences(hashes, owners)))
    return Tokens(torch.stack(tokens, 1).numpy(), collection.offsets)
