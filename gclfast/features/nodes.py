"""What a model learns of one graph's columns and weights, and applies to every later graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from gclfast.data.checksums import adjacency_checksum, array_checksum
from gclfast.data.edges import Edges
from gclfast.data.graph import STRUCTURAL_COLUMNS, Graph
from gclfast.data.kinds.base import ColumnKind, feature_weights
from gclfast.data.kinds.numbers import Numbers
from gclfast.data.kinds.sentences import Sentences
from gclfast.data.kinds.text import Text
from gclfast.data.matching import array_columns, model_columns
from gclfast.data.matrices import checked_features, side_by_side
from gclfast.data.node_table import NodeTable, encoded
from gclfast.data.scaling import Scaling
from gclfast.data.schema import Schema
from gclfast.data.tails import Tail, tamed
from gclfast.data.words import name_key
from gclfast.errors import InputError, option
from gclfast.features import structure, units
from gclfast.features.known_nodes import KnownNodes
from gclfast.features.prepared import Extras, PreparedGraph
from gclfast.features.preprocessing import Preprocessing, fitted_steps
from gclfast.features.relations import Links, Relation, channel_count, fitted_relations, links_of
from gclfast.features.weights import damping_power
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import Matrix, SparseMatrix
from gclfast.runtime.wording import counted, listed

_WIDEST_RANGE = 1e30
# A run fits one graph's features several times, so the result is kept as long as its edges live.
_FITTED: "WeakKeyDictionary[Edges, dict[object, Features]]" = WeakKeyDictionary()


@dataclass(frozen=True, repr=False)
class Features(Schema):
    """The fitted steps from a graph to an encoder's input. A model has this as its `schema`.

    Attributes:
        feature_count: The number of features that the encoder reads.
        kinds: How each of the columns in `names` becomes features.
        tails: The features whose long tails or wild values are tamed before they are scaled.
        center: A feature is (value - center) * scale, or 0 where the value is missing. This is
            None if the model takes arrays as they are.
        weight_unit: The number by which the edges' weights are divided.
        weight_power: The power to which they are then raised.
        adds_repeats: Whether the repeats of an edge add up. Otherwise the largest counts.
        takes_assumed_weights: Whether weights count that a reader took without being told to.
        relations: The relations that it tells apart. One undirected relation has no entry.
        types: The types of node that it tells apart.
        signal_count: The number of columns from the edges that follow the features, for the sake
            of types that have none.
        graph_digest: The checksum of the edges, if the features are built from them.
    """

    feature_count: int = STRUCTURAL_COLUMNS
    kinds: tuple[ColumnKind, ...] = ()
    tails: tuple[Tail, ...] = ()
    center: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    weight_unit: float | None = None
    weight_power: float = 1.0
    adds_repeats: bool = False
    takes_assumed_weights: bool = False
    graph_digest: str | None = None
    relations: tuple[Relation, ...] = ()
    types: tuple[str, ...] = ()
    signal_count: int = 0
    tables: tuple["Features", ...] = ()

    @classmethod
    def fit(
        cls, graph: Graph, steps: Preprocessing | None = None, *, any_unit: bool = False
    ) -> "Features":
        """Learn from the training graph.

        Arrays that stay as they are, are still multiplied by a constant if they are very small,
        unless the encoder takes features in `any_unit`.
        """
        steps, kept = steps or Preprocessing(), _FITTED.setdefault(graph.edges, {})
        types = None if graph.types is None else array_checksum(graph.types)
        read = repr(vars(graph.schema or Schema())), graph.sides is None
        key = graph.table, *graph.tables.items(), types, graph.type_names, read, steps, any_unit
        if key not in kept:
            fitted = cls._as_read(graph.schema)._fit_edges(graph, steps)
            fit_tables = fitted._fit_tables if graph.tables else fitted._fit_table
            kept[key] = fit_tables(graph, steps, any_unit)._fit_signals(graph)
        return kept[key]

    @classmethod
    def _as_read(cls, schema: Schema | None) -> "Features":
        read = {name: getattr(schema or Schema(), name) for name in vars(Schema())}
        return cls(**read | {"tables": ()})

    def _fit_edges(self, graph: Graph, steps: Preprocessing) -> "Features":
        thorough = steps.is_thorough(from_tables=graph.schema is not None)
        fitted = replace(self, adds_repeats=thorough, takes_assumed_weights=steps.level != "basic")
        if steps.separates:
            relations = fitted_relations(graph, fitted._edges(graph.edges))
            types = tuple(sorted(graph.type_names)) if len(graph.type_names) > 1 else ()
            fitted = replace(fitted, relations=relations, types=types)
        weights = () if fitted.relations else fitted._edges(graph.edges).pair_weights()
        if len(weights) == 0:
            return fitted
        unit = float(np.median(weights))
        if thorough:
            power = damping_power(fitted._edges(graph.edges).adjacency)
            return replace(fitted, weight_unit=unit, weight_power=power)
        scales = graph.schema is not None or units.is_odd_weight(unit)
        return replace(fitted, weight_unit=unit) if scales else fitted

    def _fit_tables(self, graph: Graph, steps: Preprocessing, any_unit: bool) -> "Features":
        """Each type's columns are fitted on its own rows, and stand beside those of the others."""
        tables = []
        for name in sorted(graph.tables):
            part = _with_table_of(name, graph)
            own = steps if any(isinstance(z, Text) for z in graph.tables[name].kinds) else None
            own = own or steps._replace(text_model=None)
            fitted = self._as_read(part.schema)._fit_table(part, own, any_unit)
            tables += [replace(fitted, of_type=name)] if fitted.feature_count else []
        if steps.text_model and not any(Sentences in map(type, z.kinds) for z in tables):
            steps.kinds(None)  # This says that there is no text.
        count = sum(table.feature_count for table in tables)
        return replace(self, tables=tuple(tables), feature_count=count)

    def _fit_signals(self, graph: Graph) -> "Features":
        """Decide what is built from the edges."""
        if self.feature_count == 0:
            count = structure.TYPED_COLUMNS if self.has_typed_signals else STRUCTURAL_COLUMNS
            digest = adjacency_checksum(self._links(graph).adjacency)
            return replace(self, names=(), categorical=(), graph_digest=digest, feature_count=count)
        described = {table.of_type for table in self.tables}
        if graph.table is not None and graph.types is not None:
            rows = graph.table.rows
            codes = np.unique(graph.types if rows is None else graph.types[rows >= 0])
            described = {graph.type_names[code] for code in codes}
        lacks = self.has_typed_signals and not described >= {*self.types}
        return replace(self, signal_count=structure.TYPED_COLUMNS) if lacks else self

    @property
    def has_typed_signals(self) -> bool:
        return len(self.types) > 1 and len(self.relations) > 1

    @property
    def extras(self) -> Extras:
        return Extras(len(self.types) or 1, channel_count(self.relations), self.signal_count)

    def _fit_table(self, graph: Graph, steps: Preprocessing, any_unit: bool) -> "Features":
        table, kinds, from_tables = graph.table, steps.kinds(graph.table), graph.schema is not None
        if table is None or (kinds and not any(kind.width for kind in kinds)):
            return replace(self, feature_count=0)
        if isinstance(table.values, tuple):
            used = [column for column, kind in zip(table.values, kinds, strict=True) if kind.width]
            unused = {column.position for column in table.values if column not in used}
            kinds = tuple(kind for kind in kinds if kind.width)
            fitted = replace(
                self,
                names=tuple(column.name for column in used),
                categorical=tuple(column.name for column in used if column.words is not None),
                unused_positions=tuple(sorted({*self.unused_positions, *unused})),
                kinds=kinds,
            )
            return fitted._fit_scaling(encoded(kinds, used), steps, from_tables)
        if from_tables or steps.level == "all":
            return self._fit_scaling(table.values, steps, from_tables)
        size = 1.0 if any_unit else units.feature_unit(table.values)
        # Training learns nothing of a column of zeros, so later values there must not count.
        used = np.asarray((table.values != 0).sum(0)) > 0
        scale = None if size == 1 and used.all() else tuple((used / size).tolist())
        return replace(self, feature_count=table.width, scale=scale)

    def _fit_scaling(self, matrix: Matrix, steps: Preprocessing, from_tables: bool) -> "Features":
        tails, (center, scale) = fitted_steps(matrix, self.kinds, steps.is_thorough(from_tables))
        if from_tables and not any(scale):
            raise InputError(
                f"Every feature has the same value for all nodes. Leave out {option('features')}, "
                "and they will be built from the edges."
            )
        return replace(self, feature_count=len(scale), tails=tails, center=center, scale=scale)

    @property
    def notes(self) -> list[str]:
        """These lines say what the model does to the numbers."""
        notes, widths = [], [kind.width for kind in self.kinds]
        names = np.repeat(self.names or (), widths) if widths else 1 + np.arange(self.feature_count)
        for verb, bends in (("took the logarithm of", True), ("clipped the wild values of", False)):
            if columns := [names[column] for column, knee, *_ in self.tails if bool(knee) == bends]:
                notes.append(f"{verb} the features {listed(columns)}")
        if self.center is not None and (constant := (self.scale or ()).count(0)):
            notes.append(f"ignored {counted(constant, 'feature')} with one value for all nodes")
        notes += [f"{table.of_type}: {note}" for table in self.tables for note in table.notes]
        powers = {"the edges' weights": self.weight_power}
        powers |= {f"the weights of {each.name!r}": each.power for each in self.relations}
        notes += [f"damped {k}, by the power {z:.2f}" for k, z in powers.items() if z != 1]
        if len(self.relations) > 1:
            notes.append(f"told the relations {listed([z.name for z in self.relations], 12)} apart")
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
        more = {
            "extras": self.extras,
            "types": self._types(graph),
            "relations": links.relations,
            "channels": links.channels,
        }
        if self.graph_digest is None and not self.signal_count:
            signals = None
        elif known is None:
            signals = self._from_edges(graph, links, seed, spectral)
        else:
            signals = cache(lambda: checked_features(known.rows_for(graph, links.adjacency)))
        if self.graph_digest is not None and signals is not None:
            count = structure.SPECTRAL_COLUMNS if spectral and not self.has_typed_signals else count
            return PreparedGraph(links.adjacency, count, False, signals, **more)
        matrix, weighed = (
            self._typed_matrix(graph) if self.tables else self._matrix(graph),
            self._weighed,
        )
        return PreparedGraph(
            links.adjacency, count, True, lambda: matrix, weighed, build_signals=signals, **more
        )

    def _from_edges(
        self, graph: Graph, links: Links, seed: int, spectral: bool
    ) -> Callable[[], Matrix]:
        digest = adjacency_checksum(links.adjacency)
        if self.graph_digest not in (None, digest):
            raise InputError(
                "The model was trained without features by gclfast 0.1, which tied it to its "
                "training graph. Train it again, and it will take new nodes and edges."
            )
        build = partial(structure.structural_features, links.adjacency)
        if self.has_typed_signals:
            build = partial(structure.typed_signals, links.relations, seed)
        elif spectral:
            build = partial(structure.spectral_features, links.adjacency, seed)
        return partial(structure.kept, graph.edges, (digest, build.func, build.args[1:]), build)

    @property
    def _weighed(self) -> np.ndarray | None:
        """This marks the features whose kind has given them their final size."""
        tables = self.tables or (self,)
        if not any(table.kinds for table in tables):
            return None
        weights = (
            feature_weights(z.kinds) if z.kinds else np.full(z.feature_count, np.nan)
            for z in tables
        )
        return ~np.isnan(np.hstack([*weights]))

    def _types(self, graph: Graph) -> np.ndarray | None:
        if not self.types:
            return None
        if graph.types is None or not {*graph.type_names} <= {*self.types}:
            raise InputError(
                f"The model was trained on the types {listed(self.types)}, and this graph has "
                f"{listed(graph.type_names) or 'none'}. Read it with the same tables or columns."
            )
        return np.array([*map(self.types.index, graph.type_names)])[graph.types]

    def _links(self, graph: Graph) -> Links:
        name, edges = self.read_with.get("weight_column"), graph.edges
        if (edges.weights is None or edges.weights_assumed) and name in edges.columns:
            raise InputError(
                f"The model was trained with the weights in the column {name!r}, and this graph "
                f"was read without them. Pass {option('weight_column', name)}."
            )
        if self.relations:
            return links_of(graph, self._edges(edges), self.relations)
        return Links(self._adjacency(edges))

    def _typed_matrix(self, graph: Graph) -> Matrix:
        blocks = []
        for table in self.tables:
            if table.of_type in graph.tables or table.of_type in graph.type_names:
                blocks.append(table._matrix(_with_table_of(table.of_type, graph)))
            else:
                blocks.append(sparse.csr_array((graph.node_count, table.feature_count)))
        if not graph.tables and not graph.type_names:
            names = listed([table.of_type for table in self.tables])
            raise InputError(f"The model was trained on a table for each of the types {names}.")
        return checked_features(side_by_side(blocks))

    def _edges(self, edges: Edges) -> Edges:
        named = self.read_with.get("weight_column")
        takes = self.takes_assumed_weights if named is None else name_key(named) != "none"
        if edges.weights_assumed and not takes:
            edges = replace(edges, weights=None)
        if edges.adds_repeats and not self.adds_repeats and edges.has_repeats:
            edges = replace(edges, adds_repeats=False)
        return edges

    def _adjacency(self, edges: Edges) -> SparseMatrix:
        edges, unit, power = self._edges(edges), self.weight_unit, self.weight_power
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

    def _matrix(self, graph: Graph) -> Matrix:
        if (table := graph.table) is None:
            names = f" ({listed(self.names or ())})" if self.named else ""
            names += f" of the type {self.of_type!r}" if self.of_type else ""
            raise InputError(
                f"The model was trained on {counted(self.feature_count, 'feature')}{names}, but "
                f"this graph has none. Pass them with {option('features')}."
            )
        matrix = self._unscaled(table, graph.schema or Schema())
        if matrix.shape[1] != self.feature_count:
            raise InputError(
                f"The model was trained on {self.feature_count} features, but this graph has "
                f"{matrix.shape[1]}."
            )
        count, matrix = self.feature_count, tamed(matrix, self.tails)
        scaling = Scaling(self.center or (0.0,) * count, self.scale or (1.0,) * count)
        # A caller's array has been checked already, and a large one should not be copied in vain.
        as_given = graph.schema is None and table.rows is None
        if as_given and not any(scaling.center) and _leaves(scaling.scale, matrix):
            return matrix
        return checked_features(table.by_node(scaling.apply(matrix)))

    def _unscaled(self, table: NodeTable, given: Schema) -> Matrix:
        """Return the model's features for each row of the table."""
        if isinstance(table.values, tuple):
            positions = [column.position for column in table.values]
            places = model_columns(self, given, positions, "The table of features")
            columns = [table.values[place] for place in places]
            return encoded(self.kinds or (Numbers(),) * len(columns), columns)
        matrix = table.values
        if table.open_ended:
            listed_width = self.table_width if self.names is None else None
            matrix = _with_width(matrix, listed_width or self.feature_count)
        kept = array_columns(self, matrix.shape[1])
        return matrix if len(kept) == matrix.shape[1] else matrix[:, kept]


def _with_table_of(name: str, graph: Graph) -> Graph:
    schemas = () if graph.schema is None else graph.schema.tables
    schema = next((each for each in schemas if each.of_type == name), None)
    return replace(graph, table=graph.tables.get(name), tables={}, schema=schema)


def _leaves(scale: tuple[float, ...], matrix: Matrix) -> bool:
    """Return whether each column has the scale 1, or holds only zeros."""
    changed = np.array(scale) != 1
    if isinstance(matrix, np.ndarray):
        return not (matrix.any(axis=0) & changed).any()
    return not changed[matrix.indices].any()


def _with_width(matrix: SparseMatrix, width: int) -> SparseMatrix:
    if beyond := int((matrix.indices >= width).sum()):
        warn_caller(f"Ignored {beyond:,} uses of feature indices beyond the model's {width - 1:,}.")
    resized = sparse.csr_array(matrix, copy=True)
    resized.resize((matrix.shape[0], width))
    return resized


def prepared(graph: Graph, steps: Preprocessing | None = None) -> PreparedGraph:
    """Prepare a graph by its own statistics."""
    return Features.fit(graph, steps, any_unit=True).prepare(graph)
