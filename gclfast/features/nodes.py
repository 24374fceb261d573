"""What a model learns of one graph's columns and weights, and applies to every later graph."""

from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from gclfast.data.checksums import adjacency_checksum
from gclfast.data.edges import Edges
from gclfast.data.graph import STRUCTURAL_COLUMNS, Graph
from gclfast.data.kinds.base import ColumnKind, feature_weights
from gclfast.data.kinds.numbers import Numbers
from gclfast.data.matching import array_columns, model_columns
from gclfast.data.matrices import checked_features
from gclfast.data.node_table import NodeTable, encoded
from gclfast.data.scaling import Scaling
from gclfast.data.schema import Schema
from gclfast.data.tails import Tail, tamed
from gclfast.data.words import name_key
from gclfast.errors import InputError, option
from gclfast.features import structure, units
from gclfast.features.prepared import PreparedGraph
from gclfast.features.preprocessing import Preprocessing, fitted_steps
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

    @classmethod
    def fit(
        cls, graph: Graph, steps: Preprocessing | None = None, *, any_unit: bool = False
    ) -> "Features":
        """Learn from the training graph.

        Arrays that stay as they are, are still multiplied by a constant if they are very small,
        unless the encoder takes features in `any_unit`.
        """
        steps, kept = steps or Preprocessing(), _FITTED.setdefault(graph.edges, {})
        if (
            key := (graph.table, repr(vars(graph.schema or Schema())), steps, any_unit)
        ) not in kept:
            read = {name: getattr(graph.schema or Schema(), name) for name in vars(Schema())}
            fitted = cls(**read)._fit_edges(graph, steps)
            kept[key] = fitted._fit_table(graph, steps, any_unit)
        return kept[key]

    def _fit_edges(self, graph: Graph, steps: Preprocessing) -> "Features":
        thorough = steps.is_thorough(from_tables=graph.schema is not None)
        fitted = replace(self, adds_repeats=thorough, takes_assumed_weights=steps.level != "basic")
        weights = fitted._edges(graph.edges).pair_weights()
        if len(weights) == 0:
            return fitted
        unit = float(np.median(weights))
        if thorough:
            power = damping_power(fitted._edges(graph.edges).adjacency)
            return replace(fitted, weight_unit=unit, weight_power=power)
        scales = graph.schema is not None or units.is_odd_weight(unit)
        return replace(fitted, weight_unit=unit) if scales else fitted

    def _fit_table(self, graph: Graph, steps: Preprocessing, any_unit: bool) -> "Features":
        table, kinds, from_tables = graph.table, steps.kinds(graph.table), graph.schema is not None
        if table is None or (kinds and not any(kind.width for kind in kinds)):
            digest = adjacency_checksum(self._adjacency(graph.edges))
            return replace(self, names=(), categorical=(), graph_digest=digest)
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
        if self.weight_power != 1:
            notes.append(f"damped the edges' weights, by the power {self.weight_power:.2f}")
        return notes

    def prepare(self, graph: Graph, spectral_seed: int | None = None) -> PreparedGraph:
        """Treat a graph as the training graph was treated, or refuse it.

        Features that come from the edges are structural ones, or spectral ones if there is a seed.
        """
        adjacency, count = self._adjacency(graph.edges), self.feature_count
        if self.graph_digest is None:
            matrix = self._matrix(graph)
            weighed = ~np.isnan(feature_weights(self.kinds)) if self.kinds else None
            return PreparedGraph(adjacency, count, True, lambda: matrix, weighed)
        if adjacency_checksum(adjacency) != self.graph_digest:
            raise InputError(
                "The model was trained without features, so it uses structural ones that are tied "
                "to the training graph and mean nothing on this one. Train on the new graph, or "
                f"train with {option('features')} to get a model that embeds unseen nodes."
            )
        if spectral_seed is None:
            build = partial(structure.kept_features, graph.edges, adjacency, self.graph_digest)
            return PreparedGraph(adjacency, count, False, build)
        build = partial(structure.spectral_features, adjacency, spectral_seed)
        return PreparedGraph(adjacency, structure.SPECTRAL_COLUMNS, False, build)

    def _edges(self, edges: Edges) -> Edges:
        named = self.read_with.get("weight_column")
        takes = self.takes_assumed_weights if named is None else name_key(named) != "none"
        if edges.weights_assumed and not takes:
            edges = replace(edges, weights=None)
        if edges.adds_repeats and not self.adds_repeats and edges.has_repeats:
            edges = replace(edges, adds_repeats=False)
        return edges

    def _adjacency(self, edges: Edges) -> SparseMatrix:
        name = self.read_with.get("weight_column")
        if (edges.weights is None or edges.weights_assumed) and name in edges.columns:
            raise InputError(
                f"The model was trained with the weights in the column {name!r}, and this graph "
                f"was read without them. Pass {option('weight_column', name)}."
            )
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
        if graph.schema is None and not any(scaling.center) and _leaves(scaling.scale, matrix):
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
