"""The terms of a link's score, for a block of queries and all the nodes that they may link to.

A block has a row for each target and a column for each query, so that every step is one product on
the native kernels. docs/answers.md has the definitions.
"""

import copy
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.answers.links.pairs import Pairs
from gclfast.answers.paths import COSINE_WEIGHT, by_degree
from gclfast.features.structure import random_signs
from gclfast.ops.batched import SparseMap
from gclfast.ops.buffers import BufferPool, buffer
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.linear import product
from gclfast.runtime.typing import SparseMatrix

Weights = Mapping[str, float]
# A link back to a node's own in-neighbour is suggested only if the hidden edges ask for that.
USUAL_WEIGHTS: Weights = {"paths": 1.0, "cosine": COSINE_WEIGHT, "unreturned": -100.0}
LOWEST_DEGREE, BY_DEGREE = "lowest degree", " by degree"
RANKS, _SPARE_RANK, _ITERATIONS = (8, 32, 64, 128, 256, 384), 16, 4
# An edge's recency halves over these shares of all the edges.
_HALF_LIVES = {"recency": 0.05, "latest": 0.01}
FEW_NEIGHBORS = 8
_BLOCK_VALUES = 1 << 22


class Queries(NamedTuple):
    """Each query has a row in the matrices, which have a column for each node."""

    own: SparseMatrix  # These are the values of the pairs that lead from it.
    back: SparseMatrix  # In a directed graph, these lead to it.
    recent: SparseMatrix
    vectors: Tensor | None
    nodes: np.ndarray  # A new node has -1.


def _nothing(like: SparseMatrix) -> SparseMatrix:
    return sparse.csr_array(like.shape, dtype=np.float32)


class Terms:
    """`rows` are the nodes' embeddings of length 1. Without them, the cosine is no term."""

    def __init__(
        self,
        pairs: Pairs,
        targets: np.ndarray,
        crosses: bool,
        rows: Tensor | None,
        device: torch.device,
    ) -> None:
        """If the links are all `crosses` between two groups, paths take three steps and not two."""
        self.device = device
        self.targets, self._pairs, self._crosses, self._rows = targets, pairs, crosses, rows
        self._own = pairs.matrix(pairs.values)
        self._back = sparse.csr_array(self._own.T) if pairs.directed else _nothing(self._own)
        liked = self._own.maximum(0)[:, targets]
        self._liked = sparse.csr_array(liked[np.flatnonzero(np.diff(liked.indptr))])
        self._degrees = self._liked.sum(0)
        self._roots = self._tensor(np.sqrt(self._degrees.clip(1e-3)))[:, None]
        self._by_target = {"popularity": self._degrees}
        self._recent = self._own
        if pairs.last is not None:
            for name, half_life in _HALF_LIVES.items():
                fading = 0.5 ** ((1 - pairs.last) / half_life)
                self._by_target[name] = pairs.matrix(fading * (pairs.values > 0)).sum(0)[targets]
            self._recent = pairs.matrix(
                pairs.values * 0.5 ** ((1 - pairs.last) / _HALF_LIVES["recency"])
            )

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32, copy=False)).to(self.device)

    def _map(self, matrix: SparseMatrix) -> SparseMap:
        return SparseMap(sparse.csr_array(matrix, dtype=np.float32), self.device)

    def _columns(self, rows: SparseMatrix) -> Tensor:
        entries = rows.tocoo()
        values = self._tensor(entries.data)
        places = self._places(entries.col, entries.row)
        return buffer(values, rows.shape[::-1]).zero_().index_put_(places, values)

    def _places(self, *indices: np.ndarray) -> tuple[Tensor, ...]:
        return tuple(torch.from_numpy(z.astype(np.int64)).to(self.device) for z in indices)

    @property
    def names(self) -> list[str]:
        most = min(self._liked.shape) // 4
        names = ["paths", "rare paths", "filter", "filter twice"]
        names += [f"spectrum {rank}" for rank in RANKS if rank <= most]
        for name in (*self._by_target, *["cosine"] * (self._rows is not None)):
            names += [name, name + BY_DEGREE]
        names += ["recent filter"] if self._pairs.last is not None else []
        return [*names, "unreturned", "forward paths"] if self._pairs.directed else names

    def with_rows(self, rows: Tensor | None) -> "Terms":
        """Return the terms for other embeddings, with all that has been found of the graph."""
        other = copy.copy(self)
        other._rows = rows
        vars(other).pop("_target_rows", None)
        return other

    def of_nodes(self, nodes: np.ndarray) -> Queries:
        vectors = None if self._rows is None else self._rows[nodes]
        return Queries(self._own[nodes], self._back[nodes], self._recent[nodes], vectors, nodes)

    def degrees(self, queries: Queries) -> np.ndarray:
        return abs(queries.own[:, self.targets]).sum(1, dtype=np.float32)

    def in_blocks(self, nodes: np.ndarray, as_new: bool = False) -> Iterator[Queries]:
        """Yield the nodes a few at a time, so that the memory stays bounded."""
        size = int(np.clip(_BLOCK_VALUES // self._pairs.node_count, 16, 256)) // 16 * 16
        with BufferPool().active():
            for first in range(0, len(nodes), size):
                yield (self._as_new if as_new else self.of_nodes)(nodes[first : first + size])

    def _of_neighbors(self, neighbors: list[np.ndarray], nodes: np.ndarray) -> Queries:
        starts = np.cumsum([0, *map(len, neighbors)])
        entries = np.ones(starts[-1], np.float32), np.concatenate(neighbors), starts
        own, vectors = sparse.csr_array(entries, (len(nodes), self._pairs.node_count)), None
        if self._rows is not None:
            vectors = torch.nn.functional.normalize(torch.from_numpy(own @ self._rows.numpy()))
        return Queries(own, _nothing(own), own, vectors, nodes)

    def of_new_node(self, neighbors: np.ndarray) -> Queries:
        return self._of_neighbors([neighbors], np.array([-1]))

    def _as_new(self, nodes: np.ndarray) -> Queries:
        """Show only a few of each node's neighbours, as a new node would."""
        liked = self._own[nodes] > 0
        rows = zip(nodes, np.split(liked.indices, liked.indptr[1:-1]), strict=True)
        some = [np.random.default_rng(k).permutation(z)[: 1 + k % FEW_NEIGHBORS] for k, z in rows]
        return self._of_neighbors(some, nodes)

    @cached_property
    def _steps(self) -> tuple[SparseMap, SparseMap]:
        """These multiply by N and by its transpose, where both sides' degrees have scaled N."""
        left, right = (sparse.diags_array(self._liked.sum(k).clip(1e-3) ** -0.5) for k in (1, 0))
        scaled = left @ self._liked @ right
        return self._map(scaled), self._map(scaled.T)

    def _filtered(self, columns: Tensor) -> Tensor:
        return self._steps[1](self._steps[0](columns))

    @cached_property
    def _path_steps(self) -> list[SparseMap]:
        either = self._own.maximum(self._back).maximum(0)
        step = either @ sparse.diags_array(by_degree(np.diff(either.indptr)))
        if not self._crosses:
            return [self._map(step[self.targets])]
        inner = np.unique(either[self.targets].indices)
        return [self._map(step[inner][:, self.targets]), self._map(step[self.targets][:, inner])]

    def _paths(self, queries: Queries) -> Tensor:
        start = queries.own + queries.back - queries.back.multiply(queries.own != 0)
        values = self._columns(start[:, self.targets] if self._crosses else start)
        for step in self._path_steps:
            values = step(values)
        return values

    @cached_property
    def _forward_step(self) -> SparseMap:
        inward = self._back.maximum(0)
        return self._map(
            inward[self.targets] @ sparse.diags_array(by_degree(np.diff(self._own.indptr)))
        )

    @cached_property
    def basis(self) -> Tensor:
        """These are N's leading right singular vectors, found by subspace iteration."""
        rank = max((z for z in RANKS if f"spectrum {z}" in self.names), default=0)
        basis = random_signs(len(self.targets), rank + _SPARE_RANK, 0).to(self.device)
        multiply = kernels_for(self.device).cross_product
        for _ in range(_ITERATIONS):
            basis = self._filtered(self._filtered(basis))
            sizes, axes = torch.linalg.eigh(multiply(basis, basis).double())
            # A graph of a lower rank leaves directions that are only rounding noise.
            scales = torch.where(sizes > 1e-10 * sizes[-1], sizes.rsqrt(), 0)
            basis = product(basis, (axes * scales).float())
        axes = torch.linalg.eigh(multiply(basis, self._filtered(basis)).double())[1]
        return product(basis, axes.flip(1)[:, :rank].float().contiguous())

    @cached_property
    def _target_rows(self) -> Tensor:
        assert self._rows is not None
        is_all = len(self.targets) == len(self._rows)
        return (self._rows if is_all else self._rows[self.targets]).to(self.device)

    def scores(self, queries: Queries, weights: Weights) -> Tensor:
        """Return the weighted sum of the terms. Those with no weight are not computed."""
        used = {name: weights.get(name, 0.0) for name in self.names}
        own = queries.own[:, self.targets]
        degrees = self._tensor(abs(own).sum(1))
        # The weights say nothing of lower degrees than they were learned on, so those are scaled.
        lowest = weights.get(LOWEST_DEGREE, 0.0)
        shares = (degrees / lowest).clamp(1e-3, 1) if lowest else 1

        def by_query(name: str) -> Tensor:
            return (used[name] + used[name + BY_DEGREE] * degrees.clamp(min=lowest)) * shares

        statistics = np.sqrt(np.stack([*self._by_target.values()], 1), dtype=np.float32)
        total = product(self._tensor(statistics), torch.stack([*map(by_query, self._by_target)]))
        if used["paths"] or used["rare paths"]:
            total.addcmul_(self._paths(queries), used["paths"] + used["rare paths"] / self._roots)
        if used["filter"] or used["filter twice"] or used.get("recent filter"):
            start = (
                used["filter"] * own
                + used.get("recent filter", 0) * queries.recent[:, self.targets]
            )
            columns = self._columns(start)
            if used["filter twice"]:
                columns.add_(self._filtered(self._columns(own)), alpha=used["filter twice"])
            total += self._filtered(columns)
        if bands := {z: weight for z in RANKS if (weight := used.get(f"spectrum {z}"))}:
            basis = self.basis[:, : max(bands)]
            gains = sum(
                weight * (torch.arange(max(bands), device=self.device) < z)
                for z, weight in bands.items()
            )
            parts = self._map(own.multiply(self._degrees.clip(1e-3)[None] ** -0.5))(basis).mul_(
                gains
            )
            total.addcmul_(product(basis, parts.T.contiguous()), self._roots)
        if queries.vectors is not None and (used["cosine"] or used["cosine" + BY_DEGREE]):
            total += product(
                self._target_rows,
                (queries.vectors.to(self.device).T * by_query("cosine")).contiguous(),
            )
        if used.get("forward paths"):
            total.add_(self._forward_step(self._columns(queries.own)), alpha=used["forward paths"])
        if used.get("unreturned"):
            columns, rows = (queries.back[:, self.targets] > 0).nonzero()
            total[self._places(rows, columns)] += used["unreturned"]
        return total

    def known(self, queries: Queries) -> tuple[Tensor, ...]:
        """Return the places in a block of each query itself, and of the nodes that it links to."""
        known = queries.own if queries.nodes[0] < 0 else self._own[queries.nodes]
        columns, rows = known[:, self.targets].nonzero()
        own = np.flatnonzero(np.isin(queries.nodes, self.targets))
        rows = np.r_[rows, np.searchsorted(self.targets, queries.nodes[own])]
        return self._places(rows, np.r_[columns, own])

    def best(self, queries: Queries, weights: Weights, count: int) -> tuple[Tensor, Tensor]:
        """Return each query's best scores, and their places among the targets."""
        scores = self.scores(queries, weights)
        scores[self.known(queries)] = -np.inf
        return largest(scores, count)


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return a row for each column, with its largest values and their rows, on the host.

    They lie in the runs of rows that have the largest maxima, which one fast pass finds.
    """
    total, count = len(scores), min(count, len(scores))
    if (length := int((total / count) ** 0.5)) < 4:
        values, rows = scores.T.topk(count)
        return values.cpu(), rows.cpu()
    runs = total // length
    chosen = scores[: runs * length].view(runs, length, -1).amax(1).T.topk(count, sorted=False)[1]
    rows = (chosen[:, :, None] * length + torch.arange(length, device=scores.device)).flatten(1)
    rows = torch.cat(
        [rows, torch.arange(runs * length, total, device=scores.device).expand(len(rows), -1)], 1
    )
    values, places = scores.T.gather(1, rows).topk(count)
    return values.cpu(), rows.gather(1, places).cpu()
