"""What a model learns of one graph's columns and weights, and applies to every later graph."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from gclfast.data.checksums import adjacency_checksum
from gclfast.data.columns import Column, NodeTable, require_usable
from gclfast.data.edges import Edges
from gclfast.data.graph import STRUCTURAL_COLUMNS, Graph
from gclfast.data.matrices import checked_features, side_by_side
from gclfast.data.scaling import Scaling, fitted_scaling
from gclfast.data.schema import Schema
from gclfast.errors import InputError, option
from gclfast.features import structure, units
from gclfast.features.kinds import KINDS, ColumnKind
from gclfast.features.kinds.numbers import Numbers
from gclfast.features.prepared import PreparedGraph
from gclfast.files.matching import array_columns, model_columns
from gclfast.files.vocabulary import counted, listed
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import Matrix, SparseMatrix

_WIDEST_RANGE = 1e30


@dataclass(frozen=True, repr=False)
class Features(Schema):
    """The fitted steps from a graph to an encoder's input. A model has this as its `schema`.

    Attributes:
        feature_count: The number of features that the encoder reads.
        kinds: How each of the columns in `names` becomes features.
        center: A feature is (value - center) * scale, or 0 where the value is missing. This is
            None if the model takes arrays as they are.
        weight_unit: The number by which the edges' weights are divided.
        graph_digest: The checksum of the edges, if the features are built from them.
    """

    feature_count: int = STRUCTURAL_COLUMNS
    kinds: tuple[ColumnKind, ...] = ()
    center: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    weight_unit: float | None = None
    graph_digest: str | None = None

    @classmethod
    def fit(cls, graph: Graph, *, scale_arrays: bool = False, any_unit: bool = False) -> "Features":
        """Learn from the training graph. Tables are always scaled, and arrays with `scale_arrays`.

        Otherwise arrays are only multiplied by a constant if they are very small, unless the
        encoder takes features in `any_unit`.
        """
        scales = scale_arrays or graph.schema is not None
        unit = graph.edges.median_weight() if scales else units.weight_unit(graph.edges)
        read, table = graph.schema or Schema(), graph.table
        fitted = cls(**{name: getattr(read, name) for name in vars(Schema())}, weight_unit=unit)
        if table is None or (table.columns and all(column.is_empty for column in table.columns)):
            digest = adjacency_checksum(fitted._adjacency(graph.edges))
            return replace(fitted, names=(), graph_digest=digest)
        if table.columns:
            return fitted._fit_columns(table.columns)
        matrix = table.values
        assert not isinstance(matrix, tuple)
        fitted = replace(fitted, feature_count=table.width)
        if scales:
            return fitted._fit_scaling(matrix, refuse_constant=graph.schema is not None)
        size = 1.0 if any_unit else units.feature_unit(matrix)
        return fitted if size == 1 else replace(fitted, scale=(1 / size,) * table.width)

    def _fit_columns(self, columns: tuple[Column, ...]) -> "Features":
        used = [column for column in columns if not column.is_empty]
        empty = [column.position for column in columns if column.is_empty]
        found = [(column, _kind_of(column)) for column in used]
        require_usable([column for column, kind in found if kind is None])
        kinds = tuple(kind for _, kind in found if kind is not None)
        fitted = replace(
            self,
            names=tuple(column.name for column in used),
            unused_positions=tuple(sorted([*self.unused_positions, *empty])),
            kinds=kinds,
            feature_count=sum(kind.width for kind in kinds),
        )
        return fitted._fit_scaling(_encoded(kinds, used), refuse_constant=True)

    def _fit_scaling(self, matrix: Matrix, refuse_constant: bool) -> "Features":
        scaling = fitted_scaling(matrix)
        if refuse_constant and not any(scaling.scale):
            raise InputError(
                f"Every feature has the same value for all nodes. Leave out {option('features')}, "
                "and they will be built from the edges."
            )
        return replace(self, center=scaling.center, scale=scaling.scale)

    @property
    def notes(self) -> list[str]:
        """These lines say what the scaling does."""
        if self.center is None:
            return []
        centers, scales, notes = np.array(self.center), np.array(self.scale), []
        if rescaled := int((((centers != 0) | (scales != 1)) & (scales != 0)).sum()):
            notes.append(f"brought {counted(rescaled, 'feature')} to a common scale")
        if constant := int((scales == 0).sum()):
            notes.append(f"ignored {counted(constant, 'feature')} with one value for all nodes")
        return notes

    def prepare(self, graph: Graph, spectral_seed: int | None = None) -> PreparedGraph:
        """Treat a graph as the training graph was treated, or refuse it.

        Features that come from the edges are structural ones, or spectral ones if there is a seed.
        """
        adjacency, count = self._adjacency(graph.edges), self.feature_count
        if self.graph_digest is None:
            matrix = self._matrix(graph)
            return PreparedGraph(adjacency, count, True, lambda: matrix)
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

    def _adjacency(self, edges: Edges) -> SparseMatrix:
        if edges.weights is None:
            if (name := self.read_with.get("weight_column")) in edges.columns:
                raise InputError(
                    f"The model was trained with the weights in the column {name!r}, and this "
                    f"graph was read without them. Pass {option('weight_column', name)}."
                )
            return edges.adjacency
        unit = self.weight_unit
        if unit is None and self.center is not None:
            # The training graph had no weights, so each of its edges was a typical one.
            unit = edges.median_weight()
        if unit and np.nanmax(edges.weights, initial=0) / _WIDEST_RANGE > unit:
            raise InputError("The edges' weights span over 30 orders of magnitude. Use logarithms.")
        return edges.adjacency_in(unit or 1)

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
        count = self.feature_count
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
            return _encoded(self.kinds or (Numbers(),) * len(columns), columns)
        matrix = table.values
        if table.open_ended:
            listed_width = self.table_width if self.names is None else None
            matrix = _with_width(matrix, listed_width or self.feature_count)
        kept = array_columns(self, matrix.shape[1])
        return matrix if len(kept) == matrix.shape[1] else matrix[:, kept]


def _kind_of(column: Column) -> ColumnKind | None:
    return next(filter(None, (kind.fit(column) for kind in KINDS.values())), None)


def _encoded(kinds: tuple[ColumnKind, ...], columns: list[Column]) -> Matrix:
    return side_by_side([kind.encode(column) for kind, column in zip(kinds, columns, strict=True)])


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


def prepared(graph: Graph) -> PreparedGraph:
    """Prepare a graph by its own statistics, as the preset `paper` would."""
    return Features.fit(graph, any_unit=True).prepare(graph)
