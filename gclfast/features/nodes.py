"""What a model learns of one graph's tables and edges, and applies to every later graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from gclfast.data.checksums import adjacency_checksum, array_checksum
from gclfast.data.edges import Edges
from gclfast.data.graph import STRUCTURAL_COLUMNS, Graph
from gclfast.data.kinds.text import Text
from gclfast.data.matrices import checked_features, side_by_side
from gclfast.data.schema import Schema
from gclfast.data.words import name_key
from gclfast.errors import InputError, option
from gclfast.features import structure, units
from gclfast.features.known_nodes import KnownNodes
from gclfast.features.prepared import WIDEST, Extras, PreparedGraph
from gclfast.features.preprocessing import Preprocessing
from gclfast.features.relations import (
    OTHERS,
    Links,
    Relation,
    channel_count,
    fitted_relations,
    links_of,
)
from gclfast.features.table import TableFeatures
from gclfast.features.weights import damping_power
from gclfast.runtime.typing import Matrix, SparseMatrix
from gclfast.runtime.wording import listed

_WIDEST_RANGE, _MOST_VALUES, _NARROWEST = 1e30, 1 << 30, 64
# A run fits one graph's features several times, so the result is kept as long as its edges live.
_FITTED: "WeakKeyDictionary[Edges, dict[object, Features]]" = WeakKeyDictionary()


@dataclass(frozen=True, repr=False)
class Features(TableFeatures):
    """The fitted steps from a graph to an encoder's input. A model has this as its `schema`.

    Attributes:
        tables: If each type has its own table, the steps of each, in the order of their features.
        weight_unit: The number by which the edges' weights are divided.
        weight_power: The power to which they are then raised.
        adds_repeats: Whether the repeats of an edge add up. Otherwise the largest counts.
        takes_assumed_weights: Whether weights count that a reader took without being told to.
        graph_digest: The checksum of the edges, if the features are built from them.
        relations: The relations that it tells apart. One undirected relation has no entry.
        types: The types of node that it tells apart.
        signal_count: The number of columns that are built from the edges beside the features,
            in a graph with types or sides.
        relies_on_edges: Whether the relations say more than the features do.
        widest: The most columns of what is built for all nodes, which halves on huge graphs.
    """

    tables: tuple[TableFeatures, ...] = ()
    weight_unit: float | None = None
    weight_power: float = 1.0
    adds_repeats: bool = False
    takes_assumed_weights: bool = False
    graph_digest: str | None = None
    relations: tuple[Relation, ...] = ()
    types: tuple[str, ...] = ()
    signal_count: int = 0
    relies_on_edges: bool = False
    widest: int = WIDEST

    @classmethod
    def fit(
        cls, graph: Graph, steps: Preprocessing | None = None, *, any_unit: bool = False
    ) -> "Features":
        """Learn from the training graph.

        Arrays that stay as they are, are still multiplied by a constant if they are very small,
        unless the encoder takes features in `any_unit`.
        """
        steps, kept = steps or Preprocessing(), _FITTED.setdefault(graph.edges, {})
        groups = [array_checksum(z) for z in (graph.types, graph.sides) if z is not None]
        read = [vars(each) for each in (graph.schema or Schema(), *_schemas(graph).values())]
        key = (
            graph.table,
            *graph.tables.items(),
            *groups,
            graph.type_names,
            repr(read),
            steps,
            any_unit,
        )
        if key not in kept:
            fitted = cls.as_read(graph.schema)._fit_edges(graph, steps)
            if graph.tables:
                fitted = fitted._fit_tables(graph, steps, any_unit)
            else:
                fitted = fitted.fit_table(graph.table, graph.schema is not None, steps, any_unit)
            fitting = 1 << (_MOST_VALUES // max(graph.node_count, 1)).bit_length() >> 1
            fitted = replace(fitted, widest=min(max(fitting, _NARROWEST), WIDEST))
            kept[key] = fitted._fit_signals(graph, steps)
        return kept[key]

    def _fit_edges(self, graph: Graph, steps: Preprocessing) -> "Features":
        thorough = steps.is_thorough(from_tables=graph.schema is not None)
        fitted = replace(self, adds_repeats=thorough, takes_assumed_weights=steps.level != "basic")
        edges = fitted._edges(graph.edges)
        if steps.separates:
            types = tuple(sorted(graph.type_names)) if len(graph.type_names) > 1 else ()
            fitted = replace(fitted, relations=fitted_relations(graph, edges), types=types)
        if fitted.relations or len(weights := edges.pair_weights()) == 0:
            return fitted
        unit = float(np.median(weights))
        if thorough:
            return replace(fitted, weight_unit=unit, weight_power=damping_power(edges.adjacency))
        scales = graph.schema is not None or units.is_odd_weight(unit)
        return replace(fitted, weight_unit=unit) if scales else fitted

    def _fit_tables(self, graph: Graph, steps: Preprocessing, any_unit: bool) -> "Features":
        """Each type's columns are fitted on its own rows, and stand beside those of the others."""
        with_text = {k for k, table in graph.tables.items() if Text in map(type, table.kinds)}
        tables = []
        for name, table in sorted(graph.tables.items()):
            own = steps._replace(text_model=None) if with_text and name not in with_text else steps
            read = replace(TableFeatures.as_read(_schemas(graph).get(name)), of_type=name)
            tables.append(read.fit_table(table, graph.schema is not None, own, any_unit))
        used = tuple(table for table in tables if table.feature_count)
        return replace(self, tables=used, feature_count=sum(z.feature_count for z in used))

    def _fit_signals(self, graph: Graph, steps: Preprocessing) -> "Features":
        """Decide what is built from the edges, and whether each relation then weighs the same."""
        if self.feature_count == 0:
            count = self._typed_columns if self._has_typed_signals else STRUCTURAL_COLUMNS
            digest = adjacency_checksum(self._links(graph).adjacency)
            built = replace(self, names=(), categorical=(), graph_digest=digest)
            return replace(built, feature_count=count, relies_on_edges=len(self.relations) > 1)
        fitted = self
        groups = graph.types if self.types else graph.sides
        if steps.separates and groups is not None and graph.edge_count:
            matrix, links = self._matrix(graph), self._links(graph)
            described = np.bincount(groups, abs(matrix).sum(1))[groups] > 0
            suffice = structure.features_suffice(
                matrix, described, links.relations or [links.adjacency]
            )
            needless = suffice and (described.all() or len(self.relations) < 2)
            count = 0 if needless else self._typed_columns
            fitted = replace(self, signal_count=count, relies_on_edges=not suffice)
        if fitted.relies_on_edges:
            return fitted
        return replace(fitted, relations=tuple(replace(z, share=1.0) for z in self.relations))

    @property
    def _typed_columns(self) -> int:
        return min(structure.TYPED_COLUMNS, self.widest)

    @property
    def _has_typed_signals(self) -> bool:
        return len(self.types) > 1 and len(self.relations) > 1

    @property
    def extras(self) -> Extras:
        channels = channel_count(self.relations)
        return Extras(
            len(self.types) or 1, channels, self.signal_count, self.relies_on_edges, self.widest
        )

    @property
    def notes(self) -> list[str]:
        """These lines say what the model does to the numbers and to the edges."""
        notes = [note for table in self.tables or [self] for note in table.column_notes]
        powers = {"the edges' weights": self.weight_power}
        if len(self.relations) > 1:
            notes.append(f"told the relations {listed([z.name for z in self.relations], 12)} apart")
            powers = {f"the weights of {each.name!r}": each.power for each in self.relations}
        elif self.relations:
            powers = dict.fromkeys(powers, self.relations[0].power)
        if self.relations and self.relations[-1].name == OTHERS:
            notes.append(f"took all but the {len(self.relations) - 1} largest relations as one")
        notes += [f"damped {k}, by the power {z:.2f}" for k, z in powers.items() if z != 1]
        if directed := [each.name for each in self.relations if each.directed]:
            which = f" in {listed(directed)}" if len(self.relations) > 1 else ""
            notes.append(f"directed, so in- and out-neighbours are told apart{which}")
        return notes

    def prepare(
        self, graph: Graph, seed: int = 0, spectral: bool = False, known: KnownNodes | None = None
    ) -> PreparedGraph:
        """Treat a graph as the training graph was treated, or refuse it.

        What comes from the edges is taken from the `known` nodes, or else is built with the
        `seed`. In a graph without types, that is structural features, or `spectral` ones.
        """
        links, count = self._links(graph), self.feature_count
        common = partial(
            PreparedGraph,
            links.adjacency,
            extras=self.extras,
            types=self._types(graph),
            relations=links.relations,
            channels=links.channels,
        )
        if known is None:
            signals = self._from_edges(graph, links, seed, spectral)
        else:
            optional = self.graph_digest is None
            signals = cache(
                lambda: checked_features(known.rows_for(graph, links.adjacency, optional))
            )
        if self.graph_digest is not None:
            is_wide = spectral and not self._has_typed_signals
            return common(self.widest if is_wide else count, False, signals)
        matrix, weighed = (
            self._matrix(graph),
            np.hstack([z.is_weighed for z in self.tables or [self]]),
        )
        beside = signals if self.signal_count else None
        return common(count, True, lambda: matrix, weighed, build_signals=beside)

    def _from_edges(
        self, graph: Graph, links: Links, seed: int, spectral: bool
    ) -> Callable[[], Matrix]:
        digest = cache(partial(adjacency_checksum, links.adjacency))
        if self.graph_digest is not None and self.graph_digest != digest():
            raise InputError(
                "The model was trained without features by gclfast 0.1, which tied it to its "
                "training graph. Train it again, and it will take new nodes and edges."
            )
        build = partial(structure.structural_features, links.adjacency)
        if self._has_typed_signals or self.signal_count:
            build = partial(
                structure.typed_signals,
                links.relations or [links.adjacency],
                seed,
                self._typed_columns,
            )
        elif spectral:
            build = partial(structure.spectral_features, links.adjacency, seed, self.widest)
        return lambda: structure.kept(graph.edges, (digest(), build.func, build.args[1:]), build)

    def _types(self, graph: Graph) -> np.ndarray | None:
        if not self.types:
            return None
        if graph.types is None or not {*graph.type_names} <= {*self.types}:
            raise InputError(
                f"The model was trained on the types {listed(self.types)}, and this graph has "
                f"{listed(graph.type_names) or 'none'}. Read it with the same tables or columns."
            )
        return np.array([*map(self.types.index, graph.type_names)])[graph.types]

    def _matrix(self, graph: Graph) -> Matrix:
        if not self.tables:
            return self.matrix(graph.table, graph.schema)
        blocks = []
        for table in self.tables:
            if graph.type_names and table.of_type not in graph.type_names:
                blocks.append(sparse.csr_array((graph.node_count, table.feature_count)))
            else:
                name = table.of_type or ""
                blocks.append(table.matrix(graph.tables.get(name), _schemas(graph).get(name)))
        return checked_features(side_by_side(blocks))

    def _links(self, graph: Graph) -> Links:
        name, edges = self.read_with.get("weight_column"), graph.edges
        if (edges.weights is None or edges.weights_assumed) and name in edges.columns:
            raise InputError(
                f"The model was trained with the weights in the column {name!r}, and this graph "
                f"was read without them. Pass {option('weight_column', name)}."
            )
        if self.relations:
            return links_of(graph, self._edges(edges), self.relations)
        return Links(self._adjacency(self._edges(edges)))

    def _edges(self, edges: Edges) -> Edges:
        named = self.read_with.get("weight_column")
        takes = self.takes_assumed_weights if named is None else name_key(named) != "none"
        if edges.weights_assumed and not takes:
            edges = replace(edges, weights=None)
        if edges.adds_repeats and not self.adds_repeats and edges.has_repeats:
            edges = replace(edges, adds_repeats=False)
        return edges

    def _adjacency(self, edges: Edges) -> SparseMatrix:
        unit, power = self.weight_unit, self.weight_power
        if edges.are_alike:
            return edges.adjacency
        if unit is None and self.center is not None and len(weights := edges.pair_weights()):
            # The training graph had no weights, so each of its edges was a typical one.
            unit = float(np.median(weights))
            power = damping_power(edges.adjacency) if self.adds_repeats else 1.0
        largest = 1 if edges.weights is None else np.nanmax(np.abs(edges.weights), initial=0)
        if unit and largest / _WIDEST_RANGE > unit:
            raise InputError("The edges' weights span over 30 orders of magnitude. Use logarithms.")
        return edges.adjacency_in(unit or 1, power)


def _schemas(graph: Graph) -> dict[str | None, Schema]:
    return {each.of_type: each for each in (graph.schema or Schema()).tables}


def prepared(graph: Graph, steps: Preprocessing | None = None) -> PreparedGraph:
    """Prepare a graph by its own statistics."""
    return Features.fit(graph, steps, any_unit=True).prepare(graph)
