"""What a model learns of one table of nodes, and applies to every later table."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from gclfast.data.graph import STRUCTURAL_COLUMNS
from gclfast.data.kinds.base import ColumnKind, feature_weights
from gclfast.data.kinds.numbers import Numbers
from gclfast.data.matching import array_columns, model_columns
from gclfast.data.matrices import checked_features
from gclfast.data.node_table import NodeTable, encoded
from gclfast.data.scaling import Scaling
from gclfast.data.schema import Schema
from gclfast.data.tails import Tail, tamed
from gclfast.errors import InputError, option
from gclfast.features import units
from gclfast.features.preprocessing import Preprocessing, fitted_steps
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import Json, Matrix, SparseMatrix
from gclfast.runtime.wording import counted, listed

Fitted = TypeVar("Fitted", bound="TableFeatures")


@dataclass(frozen=True, repr=False)
class TableFeatures(Schema):
    """The fitted steps from a table's columns to features.

    Attributes:
        feature_count: The number of features that the encoder reads.
        kinds: How each of the columns in `names` becomes features.
        tails: The features whose long tails or wild values are tamed before they are scaled.
        center: A feature is (value - center) * scale, or 0 where the value is missing. This is
            None if the model takes arrays as they are.
    """

    feature_count: int = STRUCTURAL_COLUMNS
    kinds: tuple[ColumnKind, ...] = ()
    tails: tuple[Tail, ...] = ()
    center: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None

    @classmethod
    def as_read(cls: type[Fitted], schema: Schema | None) -> Fitted:
        read: Json = {name: getattr(schema or Schema(), name) for name in vars(Schema())}
        return replace(cls(**read), tables=())

    def fit_table(
        self: Fitted,
        table: NodeTable | None,
        from_tables: bool,
        steps: Preprocessing,
        any_unit: bool,
    ) -> Fitted:
        """A table that gives no features leaves a `feature_count` of 0."""
        kinds = steps.kinds(table)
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
        filled = _filled_columns(table.values)
        scale = None if size == 1 and filled.all() else tuple((filled / size).tolist())
        return replace(self, feature_count=table.width, scale=scale)

    def _fit_scaling(
        self: Fitted, matrix: Matrix, steps: Preprocessing, from_tables: bool
    ) -> Fitted:
        tails, (center, scale) = fitted_steps(matrix, self.kinds, steps.is_thorough(from_tables))
        if from_tables and not any(scale) and self.of_type is None:
            raise InputError(
                f"Every feature has the same value for all nodes. Leave out {option('features')}, "
                "and they will be built from the edges."
            )
        count = len(scale) if any(scale) or self.of_type is None else 0
        return replace(self, feature_count=count, tails=tails, center=center, scale=scale)

    @property
    def column_notes(self) -> list[str]:
        notes, widths = [], [kind.width for kind in self.kinds]
        names = np.repeat(self.names or (), widths) if widths else 1 + np.arange(self.feature_count)
        for verb, bends in (("took the logarithm of", True), ("clipped the wild values of", False)):
            if columns := [names[column] for column, knee, *_ in self.tails if bool(knee) == bends]:
                notes.append(f"{verb} the features {listed(columns)}")
        if self.center is not None and (constant := (self.scale or ()).count(0)):
            notes.append(f"ignored {counted(constant, 'feature')} with one value for all nodes")
        return notes if self.of_type is None else [f"{self.of_type}: {note}" for note in notes]

    @property
    def is_weighed(self) -> np.ndarray:
        """This marks the features whose kind has given them their final size."""
        if not self.kinds:
            return np.zeros(self.feature_count, bool)
        return ~np.isnan(feature_weights(self.kinds))

    def matrix(self, table: NodeTable | None, given: Schema | None) -> Matrix:
        """Return a row for each node. `given` says how the table was read, if it was."""
        if table is None:
            names = f" ({listed(self.names or ())})" if self.named else ""
            names += f" of the type {self.of_type!r}" if self.of_type else ""
            raise InputError(
                f"The model was trained on {counted(self.feature_count, 'feature')}{names}, but "
                f"this graph has none. Pass them with {option('features')}."
            )
        matrix = self._unscaled(table, given or Schema())
        if matrix.shape[1] != self.feature_count:
            raise InputError(
                f"The model was trained on {self.feature_count} features, but this graph has "
                f"{matrix.shape[1]}."
            )
        count, matrix = self.feature_count, tamed(matrix, self.tails)
        scaling = Scaling(self.center or (0.0,) * count, self.scale or (1.0,) * count)
        # A caller's array has been checked already, and a large one should not be copied in vain.
        if given is None and table.rows is None and not any(scaling.center):
            changed = np.array(scaling.scale) != 1
            if not (changed.any() and (_filled_columns(matrix) & changed).any()):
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


def _filled_columns(matrix: Matrix) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix.any(axis=0))
    return np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1]) > 0


def _with_width(matrix: SparseMatrix, width: int) -> SparseMatrix:
    if beyond := int((matrix.indices >= width).sum()):
        warn_caller(f"Ignored {beyond:,} uses of feature indices beyond the model's {width - 1:,}.")
    resized = sparse.csr_array(matrix, copy=True)
    resized.resize((matrix.shape[0], width))
    return resized
