"""What a model learns of a graph's relations, and the matrices that it makes of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gclfast.data.edges import Edges
from gclfast.data.graph import Graph
from gclfast.data.relations import PLAIN, are_directed, arrows, relations_of
from gclfast.errors import InputError
from gclfast.features.prepared import total
from gclfast.features.weights import damping_power
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import SparseMatrix
from gclfast.runtime.wording import listed

# Each relation costs a matrix and some columns, so the rarest of many are taken as one.
_MOST_RELATIONS, OTHERS = 48, "(others)"
# A relation's edges count at most so many times those of another, since a small table says little.
_MOST_FAVOURED, _FEW_EDGES = 6, 20


@dataclass(frozen=True)
class Relation:
    """A weight becomes (weight / unit) ** power, and then counts `share` times in the graph."""

    name: str
    unit: float
    power: float
    directed: bool
    share: float = 1.0

    def channels(self, edges: Edges, adjacency: SparseMatrix) -> Iterator[SparseMatrix]:
        """Yield the matrix, or else its parts for the out-, the in- and the mutual neighbours."""
        if not self.directed:
            yield adjacency
            return
        outwards = arrows(edges)
        for mask in (outwards, outwards.T, outwards.multiply(outwards.T)):
            yield sparse.csr_array(adjacency.multiply(mask))


def channel_count(relations: Sequence[Relation]) -> int:
    return sum(3 if relation.directed else 1 for relation in relations)


def _may_have_direction(graph: Graph, edges: Edges) -> bool:
    """If all edges lead from one type or side to another, the ends say all that there is."""
    groups = graph.sides if graph.types is None else graph.types
    return groups is None or bool(
        np.isin(np.unique(groups[edges.ends[0]]), groups[edges.ends[1]]).any()
    )


def _shares(matrices: list[SparseMatrix]) -> list[float]:
    """Return factors with which each relation weighs the same at a node that has several."""
    strengths = np.array([matrix.sum(1) for matrix in matrices])
    shared = (strengths > 0).sum(0) > 1
    means = [row[(row > 0) & shared].mean() if row[shared].any() else 1 for row in strengths]
    means = np.maximum(means, max(means) / _MOST_FAVOURED).tolist()
    return [float(f"{np.mean(means) / mean:.3g}") for mean in means]


def fitted_relations(graph: Graph, edges: Edges) -> tuple[Relation, ...]:
    """Return the largest first, or none for one undirected relation. `edges` replace its own."""
    if graph.types is None and edges.relations is None and not edges.has_negatives:
        parts = {PLAIN: edges}
    else:
        codes, names = relations_of(edges, graph.types, graph.type_names)
        order = np.lexsort((np.array(names), -np.bincount(codes)))
        kept = [names[code] for code in order[:_MOST_RELATIONS]]
        parts = _divided(edges, codes, names, kept + [OTHERS] * (len(names) > len(kept)))
    directed = [_may_have_direction(graph, part) and are_directed(part) for part in parts.values()]
    if len(parts) < 2 and not any(directed):
        return ()
    found, matrices = [], []
    for (name, part), is_directed in zip(parts.items(), directed, strict=True):
        weights = part.pair_weights()
        unit = float(np.median(weights)) if len(weights) else 1.0
        power = damping_power(part.adjacency) if len(weights) and part.adds_repeats else 1.0
        found.append((name, unit, power, is_directed))
        matrices.append(part.adjacency_in(unit, power))
    shares = _shares(matrices) if len(found) > 1 else [1.0]
    return tuple(Relation(*each, share) for each, share in zip(found, shares, strict=True))


def _divided(
    edges: Edges, codes: np.ndarray, names: list[str], wanted: list[str]
) -> dict[str, Edges]:
    places = np.array([wanted.index(k) if k in wanted else len(wanted) - 1 for k in names], int)
    return {name: edges.take(np.flatnonzero(places[codes] == k)) for k, name in enumerate(wanted)}


def _by_relation(graph: Graph, edges: Edges, relations: Sequence[Relation]) -> list[Edges]:
    """Return the edges of each of a model's relations, and then those of any that it never saw."""
    if len(relations) == 1:
        return [edges]
    codes, names = relations_of(edges, graph.types, graph.type_names)
    known = [relation.name for relation in relations]
    if names and not {*names} & {*known}:
        raise InputError(
            f"The model was trained on the relations {listed(known)}, and this graph has "
            f"{listed(names)}. Read it with the same tables or columns."
        )
    if OTHERS not in known and (unseen := [name for name in names if name not in known]):
        warn_caller(f"Training never saw the relation {listed(unseen)}, so it only links nodes.")
        known.append(OTHERS)
    return [*_divided(edges, codes, names, known).values()]


class Links(NamedTuple):
    """A graph's edges as a model reads them. `PreparedGraph` describes the fields."""

    adjacency: SparseMatrix
    relations: tuple[SparseMatrix, ...] = ()
    channels: Callable[[], Iterable[SparseMatrix]] = tuple


def links_of(graph: Graph, edges: Edges, relations: Sequence[Relation]) -> Links:
    parts, unseen = _by_relation(graph, edges, relations), Relation(OTHERS, 1, 0, False)
    found = [
        (relation, part, part.adjacency_in(relation.unit, relation.power))
        for relation, part in zip((*relations, unseen), parts, strict=False)
    ]

    for relation, part, matrix in found:
        if relation.directed and matrix.nnz > _FEW_EDGES and arrows(part).nnz >= matrix.nnz:
            warn_caller(
                "The model was trained on directed edges, and this graph has each edge both ways. "
                "Give the edges their direction, as in training."
            )

    def channels() -> Iterator[SparseMatrix]:
        for relation, part, matrix in found[: len(relations)]:
            yield from relation.channels(part, matrix)

    if len(found) == 1:
        return Links(found[0][2], (), channels)
    matrices = tuple(np.float32(relation.share) * matrix for relation, _, matrix in found)
    return Links(total(matrices), matrices, channels)
