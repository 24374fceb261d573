"""Reads the features file and the labels file, each as rows with ids."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from scipy import sparse

from gclfast.data.edges import SIDES
from gclfast.data.label_copies import RowLabels, label_copies
from gclfast.data.limits import require_feature_count, require_node_count
from gclfast.data.node_table import NodeTable
from gclfast.data.schema import Schema
from gclfast.data.words import name_key
from gclfast.errors import InputError, option, python_or_command
from gclfast.files import features
from gclfast.files import ids as joining
from gclfast.files.edge_list import EdgeList
from gclfast.files.features import FeatureRows
from gclfast.files.labels import LabelSource, label_source, row_labels
from gclfast.files.options import FEATURE_OPTIONS, ReadOptions, TextFormat, text_option
from gclfast.files.splits import SplitSource, split_position
from gclfast.files.tables import index_lists
from gclfast.files.tables.arrays import Array, array_table, read_array
from gclfast.files.tables.arrow import parquet_table
from gclfast.files.tables.content import as_utf8, read_bytes
from gclfast.files.tables.context import Context
from gclfast.files.tables.sources import TableSource, frame_table, read_table, table_from
from gclfast.files.tables.stacking import beside, stacked
from gclfast.files.tables.table import TEXT, Table, matches, positions_in
from gclfast.files.tables.text import read_text, text_table
from gclfast.runtime.wording import counted, listed


class NodeFiles:
    """Reads the files that describe the nodes of `edges`, for training or for a saved `schema`."""

    def __init__(self, edges: EdgeList, choices: ReadOptions, schema: Schema | None) -> None:
        self._edges, self._choices, self._schema = edges, choices, schema
        self._notes = edges.values.notes
        self.tables: list[Table] = [edges.attributes] if edges.attributes is not None else []
        # For the column of names and that of types: the ids and the cells of each table with it.
        self._cells: dict[str, list[tuple[pa.Array, pa.Array]]] = {"name": [], "type": []}
        self.columns = {"name_column": choices.name_column, "type_column": choices.type_column}
        self.label_source: LabelSource | None = None  # The table of features may give one.
        self.split: SplitSource | None = None  # The first table that has a split gives it.
        self.sides: dict[str, str] = {}  # These are the sides that whole files were found to have.
        # A file may name the nodes of a bipartite graph with their side or without.
        self._bare = pc.utf8_slice_codeunits(edges.ids, 7) if edges.bipartite else edges.ids
        self._known = (
            pa.concat_arrays([edges.ids, self._bare]).unique() if edges.bipartite else edges.ids
        )

    def _context(self, role: str, form: TextFormat) -> Context:
        choices, schema, edges = self._choices, self._schema, self._edges
        names = [
            choices.id_column,
            choices.label_column,
            choices.split_column,
            *self.columns.values(),
        ]
        if schema is not None and schema.named and role == "features":
            names += schema.names or ()
        if edges.bipartite and edges.values.named:
            names += [edges.values.names[position] for position in edges.ends]
        return Context(role, form, self._notes, names, self._known)

    def _on_sides(self, what: str, ids: pa.Array, context: Context, name: str = "") -> pa.Array:
        """Give each id its side: the one that is named, or else the one that has this id."""
        edges = self._edges
        if not edges.bipartite or matches(ids, "^(source|target):").all():
            return ids
        ends = {name_key(edges.values.names[k]): s for k, s in zip(edges.ends, SIDES, strict=False)}
        named = ends.get(name_key(name)) if edges.values.named else None
        if (side := context.form.side or named) != (named or side):
            own = python_or_command(
                python="each file its own side", command=f"--side {context.role}={named}"
            )
            raise InputError(f"{what} is named like the {named}s, and not the {side}s. Pass {own}.")
        if side is None and self._schema is not None and context.role == "features":
            side = self._schema.feature_side
        source, target = (joining.on_side(each, ids) for each in SIDES)
        if side is not None:
            self.sides[context.role] = side
            self._notes.append(f"the {context.role} describe the {side}s")
            return source if side == "source" else target
        is_source, is_target = (positions_in(each, edges.ids) >= 0 for each in (source, target))
        if len(both := ids.filter(is_source & is_target)):
            raise InputError(
                f"{what} has ids such as {joining.examples(both)}, which both sides of the graph "
                f"use. Pass {text_option('side', 'source')} or {text_option('side', 'target')}."
            )
        return pc.if_else(
            is_source | (~is_target & (is_source.sum() >= is_target.sum())), source, target
        )

    def _joinable(self, what: str, ids: pa.Array, context: Context, name: str = "") -> pa.Array:
        edges, asked = self._edges, self._choices.id_column is not None
        ids = joining.as_kind(ids, self._choices.id_kind)
        if edges.attributes is not None:
            joining.require_sure_names(what, ids, edges.ids, edges.attributes, asked)
        ids = self._on_sides(what, ids, context, name)
        joining.require_overlap(what, ids, edges.ids)
        if self._choices.id_kind is None:
            joining.require_one_spelling(what, ids, edges.ids)
        return ids

    def _id_column(self, table: Table, context: Context) -> tuple[int, pa.Array]:
        if len(table) == 0:
            raise InputError(f"{table.path} has column names, but no rows.")
        self.tables.append(table)
        given, attributes = self._choices.id_column, self._edges.attributes
        of_edges = attributes is not None and attributes.by_name(given or "") is not None
        position = joining.id_column(table, given, self._known, of_edges)
        what = f"{table.path}: {table.title(position)}"
        ids = self._joinable(
            what, table.ids(position), context, table.names[position] if table.named else ""
        )
        if given is None:
            joining.require_same_numbering(what, ids, self._edges.ids)
        table.note(f"ids from {table.title(position)}")
        return position, ids

    def _row_ids(self, path: Path, rows: int, context: Context) -> pa.Array:
        """Name the rows of a file that has no ids of its own."""
        given, flag, first_id = self._choices.row_ids, option("row_ids"), self._edges.first_id
        side = context.form.side or (self._schema and self._schema.feature_side) or ""
        nodes = self._bare.filter(matches(self._edges.ids, f"^{side}")).unique()
        if given not in (None, "0", "1"):
            if given == "sorted":
                ids = nodes.take(pc.sort_indices(nodes))
            else:
                text = as_utf8(Path(given), read_bytes(Path(given)), None, self._notes).decode()
                ids = pa.array([line.strip() for line in text.split("\n") if line.strip()], TEXT)
            if len(ids) != rows:
                counts = f"{counted(len(ids), 'id')}, but {path} has {counted(rows, 'row')}"
                raise InputError(f"{option('row_ids', given)} gives {counts}.")
            joining.require_distinct(ids, lambda row: f"{given}, id {row + 1}")
            return self._joinable(str(path), ids, context)
        fitting = (
            [int(given)]
            if given
            else [
                first
                for first in ([0, 1] if first_id is None else [first_id])
                if (positions_in(nodes, joining.numbered_ids(first, rows)) >= 0).all()
            ]
        )
        if len(fitting) != 1:
            doubt = "could be numbered from 0 or from 1" if fitting else "do not fit these ids"
            raise InputError(
                f"{path} has {counted(rows, 'row')} and no ids. The edges name "
                f"{counted(len(nodes), 'node')}, such as {joining.examples(nodes)}, and the rows "
                f"{doubt}. Pass {flag} with 0, 1, sorted, or a file with each row's id on a line."
            )
        self._notes.append(
            f"{path.name}: its rows are the nodes {fitting[0]} to {fitting[0] + rows - 1}"
        )
        return self._joinable(str(path), joining.numbered_ids(fitting[0], rows), context)

    def require_column(self, keyword: str, wanted: str, *others: Table) -> None:
        tables = [*self.tables, *others]
        if all(table.find(wanted) is None for table in tables):
            names = [*dict.fromkeys(name for table in tables for name in table.names)]
            offer = f"They have {listed(names, 12)}." if names else "Leave it out."
            raise InputError(
                f"{option(keyword)}: no table of nodes has a column {wanted!r}. {offer}"
            )

    def _take(self, noun: str, table: Table, ids: pa.Array) -> int | None:
        """Keep the table's names or types, and return their column if it has one."""
        wanted = getattr(self._choices, f"{noun}_column")
        if (position := None if wanted is None else table.find(wanted)) is not None:
            self._cells[noun].append((ids, table.text(position)))
            if table.named:  # A later file may have its columns in another order.
                self.columns[f"{noun}_column"] = table.names[position]
            table.note(f"{noun}s from {table.title(position)}")
        return position

    def cells(self, noun: str, node_ids: pa.Array) -> np.ndarray | None:
        """Return each node's "name" or "type", from the last table that gives it one."""
        if not self._cells[noun] and self._edges.attributes is not None:
            self._take(noun, self._edges.attributes, self._edges.ids)
        if not self._cells[noun]:
            return None
        ids, cells = (pa.concat_arrays(z[::-1]) for z in zip(*self._cells[noun], strict=True))
        given = pc.not_equal(cells, "")
        found = cells.filter(given).take(pc.index_in(node_ids, value_set=ids.filter(given)))
        return np.array(found.fill_null("").to_pylist(), dtype=object)

    def _labels_file(self, path: Path, context: Context) -> tuple[Table, Array | None]:
        content = read_bytes(path)
        if (array := read_array(path, content, context)) is None:
            return read_table(path, content, context), None
        if array.matrix.shape[1] != 1 or not isinstance(array.matrix, np.ndarray):
            raise InputError(f"{path} holds shape {array.matrix.shape}. Give one label to a row.")
        return array_table(path, array.matrix, self._notes), array

    def labels(self, source: TableSource, form: TextFormat) -> LabelSource:
        context, array = self._context("labels", form), None
        if (table := frame_table(source, "labels", self._notes)) is None:
            table, array = self._labels_file(Path(source), context)
        path, alone = table.path, len(table.names) - table.index_columns == 1
        if alone and (array is not None or self._choices.row_ids is not None):
            ids = (
                self._array_ids(path, array, context)
                if array
                else self._row_ids(path, len(table), context)
            )
            return self._label_source(table, ids, None)
        position, ids = self._id_column(table, context)
        self._take("name", table, ids)
        self._take("type", table, ids)
        return self._label_source(table, ids, position)

    def _label_source(self, table: Table, ids: pa.Array, id_position: int | None) -> LabelSource:
        source = label_source(table, ids, id_position, self._choices)
        if self.split is None and source.split is not None:
            self.split = SplitSource(table, ids, source.split)
        return source

    def attribute_labels(self) -> LabelSource | None:
        """Return the node attribute that `label_column` names."""
        if self._choices.label_column is None:
            return None
        if (attributes := self._edges.attributes) is None:
            raise InputError(
                f"{option('label_column')} names a column of {option('labels')} or of a table of "
                f"{option('features')}, or an attribute of the nodes, and there is none of these."
            )
        return self._label_source(attributes, self._edges.ids, attributes.names.index("id"))

    def take_split(self, table: Table, ids: pa.Array, labels: LabelSource | None) -> int | None:
        """Return the table's column of a split, which counts unless an earlier table has one."""
        position = split_position(table, None if self.split else self._choices.split_column)
        if position is None or (labels and labels.table is table and labels.label == position):
            return None
        self.split = self.split or SplitSource(table, ids, position)
        return position

    def _row_labels(self, labels: LabelSource | None, ids: pa.Array) -> RowLabels | None:
        """A saved model has its columns already, so only training looks for copies of labels."""
        if self._schema is not None:
            return None
        return row_labels(labels or self.attribute_labels(), ids, self._choices)

    def features(
        self, source: TableSource, form: TextFormat, labels: LabelSource | None
    ) -> FeatureRows:
        context = self._context("features", form)
        if (table := frame_table(source, "features", self._notes)) is not None:
            return self._from_table(table, labels, context)
        content = read_bytes(path := Path(source))
        if (array := read_array(path, content, context)) is not None:
            return self._from_array(path, array, labels, context)
        if (table := parquet_table(path, content, self._notes)) is None:
            content = read_text(path, content, context)
            if index_lists.is_json(path, content):
                if self._choices.row_ids is not None:
                    raise InputError(f"{path} has its own ids. Leave out {option('row_ids')}.")
                array = index_lists.read_index_lists(path, content, self._notes)
                return self._from_array(path, array, labels, context, open_ended=True)
            table = text_table(path, content, context)
        del content
        return self._from_table(table, labels, context)

    def one_table(self, sources: Sequence[TableSource], form: TextFormat) -> Table:
        """Join several tables of features by their ids."""
        tables, name = [], self._choices.id_column or "id"
        for table in (table_from(source, self._context("features", form)) for source in sources):
            position = joining.id_column(table, self._choices.id_column, self._known, False)
            tables.append(table.with_ids_first(position, name, table.ids(position)))
        return joined_tables(tables)

    def _array_ids(self, path: Path, array: Array, context: Context) -> pa.Array:
        require_node_count(array.matrix.shape[0], f"{path} has rows for")
        if array.ids is None or self._choices.row_ids is not None:
            return self._row_ids(path, array.matrix.shape[0], context)
        joining.require_distinct(array.ids, lambda row: f"{path}, row {row + 1}")
        return self._joinable(str(path), array.ids, context)

    def _from_array(
        self,
        path: Path,
        array: Array,
        labels: LabelSource | None,
        context: Context,
        open_ended: bool = False,
    ) -> FeatureRows:
        matrix, (rows, width) = array.matrix, array.matrix.shape
        for name in (name for name in FEATURE_OPTIONS if getattr(self._choices, name)):
            raise InputError(f"{option(name)} needs a table, and {path} is not one.")
        require_feature_count(width, f"{path} has")
        ids = self._array_ids(path, array, context)
        if sparse.issparse(matrix):
            matrix = sparse.csr_array(matrix, dtype=np.float64)
            matrix.sum_duplicates()
        if np.isinf(matrix.data if sparse.issparse(matrix) else matrix).any():
            raise InputError(
                f"{path} holds an infinite value. Replace it with a number, or with NaN."
            )
        self._notes.append(f"{path.name}: {counted(rows, 'row')} of {counted(width, 'feature')}")
        if self._schema is not None and self._schema.named:
            self._notes.append(f"{path.name}: columns are matched to the model's by order")
        known = self._row_labels(labels, ids)
        if not (known and (copies := label_copies(matrix, known))):
            return FeatureRows(ids, NodeTable(matrix, open_ended=open_ended), Schema())
        shown = listed([position + 1 for position in copies])
        self._notes.append(f"{path.name}: left out column {shown} as a copy of the labels")
        if len(copies) == width:
            return FeatureRows(ids, None, Schema(()))
        table = NodeTable(matrix[:, np.delete(np.arange(width), copies)])
        return FeatureRows(ids, table, Schema(table_width=width, unused_positions=tuple(copies)))

    def _from_table(
        self, table: Table, labels: LabelSource | None, context: Context
    ) -> FeatureRows:
        choices, position = self._choices, None
        if choices.row_ids is None:
            position, ids = self._id_column(table, context)
        else:
            ids = self._row_ids(table.path, len(table), context)
        taken = {self._take("type", table, ids)}
        named, saved = self._take("name", table, ids), self._schema and self._schema.names
        if self._schema is None and choices.name_column is not None:
            # A mistyped name would otherwise be reported as text among the features.
            self.require_column("name_column", choices.name_column, table)
        # A column that the user has also made a feature stays one.
        wanted_too = [*choices.categorical, *choices.text_columns, *(saved or ())]
        if named is not None and table.names[named] not in wanted_too:
            taken.add(named)
        wanted = choices.label_column
        if labels is not None:
            taken |= _namesakes_of_labels(table, labels)
        elif wanted is not None and (table.find(wanted) is not None or not self._edges.attributes):
            labels = self.label_source = self._label_source(table, ids, position)
            taken |= {labels.label, labels.split}
        dropped = features.named_positions(table, choices.drop_columns, "drop_columns")
        # A dropped column is no split either, unless it is named as one or stands with the labels.
        is_dropped = table.by_name("split") in dropped and choices.split_column is None
        beside_labels = labels is not None and labels.table is table
        split = None if is_dropped and not beside_labels else self.take_split(table, ids, labels)
        if split not in features.named_positions(table, choices.categorical, "categorical"):
            taken.add(split)
        known = self._row_labels(labels, ids)
        keys, excluded = ({k for k in part if k is not None} for part in ([position], taken))
        return features.feature_rows(table, ids, keys, excluded, choices, self._schema, known)


def joined_tables(tables: Sequence[Table]) -> Table:
    """Tables with the same columns add rows, and others add columns. The ids come first."""
    groups: dict[frozenset[str], list[Table]] = {}
    for table in tables:
        groups.setdefault(frozenset(map(name_key, table.names)), []).append(table)
    if len(parts := [*map(stacked, groups.values())]) == 1:
        return parts[0]
    parts = [z.take(joining.distinct_rows(z, z.ids(0), [*range(1, len(z.names))])) for z in parts]
    return beside(parts, [part.ids(0) for part in parts])


def _namesakes_of_labels(table: Table, labels: LabelSource) -> set[int | None]:
    """The labels and the split must not reach the encoder through the features."""
    positions = [place for place in (labels.label, labels.split) if place is not None]
    same = (
        table.path.resolve() == labels.table.path.resolve() or table.columns == labels.table.columns
    )
    if same and table.names == labels.table.names:
        return set(positions)
    if not (table.named and labels.table.named):
        return set()
    # pandas numbers a frame's columns that have no names, and such numbers say nothing.
    names = (labels.table.names[place] for place in positions)
    return {
        table.by_name(name)
        for name in names
        if not (name.isdecimal() and labels.table.index_columns)
    }
