"""The features file and the labels file, each as rows with ids."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from scipy import sparse

from gclfast.data.schema import Schema
from gclfast.errors import InputError
from gclfast.files import features, matrices
from gclfast.files.content import as_utf8, read_bytes
from gclfast.files.edges import EdgeList
from gclfast.files.header import Context
from gclfast.files.ids import distinct_rows, id_column, require_overlap, require_same_numbering
from gclfast.files.labels import LabelSource, label_source
from gclfast.files.options import ColumnChoices, TextFormat
from gclfast.files.table import PARQUET, Table, read_table, text_table
from gclfast.files.vocabulary import counted, listed


class FeatureRows(NamedTuple):
    ids: Any  # Each once.
    matrix: Any  # Unscaled. None if the file has only ids and labels.
    schema: Schema  # What is known before scaling.
    labels: LabelSource | None = None


class NodeFiles:
    """Reads the files that describe the nodes of `edges`, for training or for a saved `schema`."""

    def __init__(
        self, edges: EdgeList, choices: ColumnChoices, schema: Schema | None, notes: list[str]
    ) -> None:
        self._edges, self._choices, self._schema, self._notes = edges, choices, schema, notes
        self.tables: list[Table] = [edges.attributes] if edges.attributes is not None else []

    def _context(self, role: str) -> Context:
        choices, schema = self._choices, self._schema
        names = [choices.id_column, choices.label_column, choices.split_column]
        if schema is not None and schema.named and role == "features":
            names += [column.name for column in schema.columns or ()]
        return Context(role, self._edges.ids, [name for name in names if name is not None])

    def _ids(self, table: Table, nodes: Any) -> tuple[int, Any]:
        if len(table) == 0:
            raise InputError(f"{table.path} has column names, but no rows.")
        self.tables.append(table)
        position = id_column(table, self._choices.id_column, nodes)
        ids = table.ids(position).combine_chunks()
        what = f"{table.path}: {table.title(position)}"
        require_overlap(what, ids, nodes, self._edges.attributes)
        if self._choices.id_column is None:
            require_same_numbering(what, ids, nodes)
        self._notes.append(f"{table.path.name}: ids from {table.title(position)}")
        return position, ids

    def labels(self, path: Path, form: TextFormat, nodes: Any) -> LabelSource:
        context = self._context("labels")._replace(ids=nodes)
        table = read_table(path, read_bytes(path), form, context, self._notes)
        position, ids = self._ids(table, nodes)
        return label_source(table, ids, position, self._choices)

    def features(self, path: Path, form: TextFormat, labels: LabelSource | None) -> FeatureRows:
        content, notes, context = read_bytes(path), self._notes, self._context("features")
        if matrices.is_array_file(content):
            ids, matrix = matrices.read_array(
                path, content, self._edges, self._choices.row_ids, notes
            )
            return self._from_matrix(path, ids, matrix)
        if content.startswith(PARQUET):
            return self._from_table(read_table(path, content, form, context, notes), labels)
        content = as_utf8(path, content, form.encoding, notes)
        if matrices.is_json(path, content):
            if self._choices.row_ids is not None:
                raise InputError(f"{path} has its own ids. Leave out --row-ids.")
            ids, matrix = matrices.read_index_lists(path, content, notes)
            return self._from_matrix(path, ids, self._as_wide_as_the_model(path, matrix))
        return self._from_table(text_table(path, content, form, context, notes), labels)

    def _as_wide_as_the_model(self, path: Path, matrix: Any) -> Any:
        """Lists of indices do not say how many features there are."""
        if self._schema is None:
            return matrix
        width = self._schema.feature_count
        if beyond := int((matrix.indices >= width).sum()):
            self._notes.append(
                f"{path.name}: ignored {beyond:,} uses of indices beyond the model's {width - 1:,}"
            )
        matrix = sparse.csr_array(matrix)
        matrix.resize((matrix.shape[0], width))
        return matrix

    def _from_matrix(self, path: Path, ids: Any, matrix: Any) -> FeatureRows:
        if self._choices.categorical or self._choices.drop_columns:
            raise InputError(f"--categorical and --drop-columns need a table; {path} is not one.")
        require_overlap(str(path), ids, self._edges.ids, self._edges.attributes)
        rows, width = matrix.shape
        self._notes.append(f"{path.name}: {counted(rows, 'row')} of {counted(width, 'feature')}")
        if self._schema is not None and self._schema.named:
            self._notes.append(f"{path.name}: columns are matched to the model's by order")
        return FeatureRows(ids, matrix, Schema(width))

    def _from_table(self, table: Table, labels: LabelSource | None) -> FeatureRows:
        choices, schema, notes = self._choices, self._schema, self._notes
        position: int | None = None
        if choices.row_ids is None:
            position, ids = self._ids(table, self._edges.ids)
        else:
            ids = matrices.ids_of_rows(table.path, len(table), self._edges, choices.row_ids, notes)
            require_overlap(f"--row-ids {choices.row_ids}", ids, self._edges.ids, None)
        taken: set[int | None] = {position}
        wanted = choices.label_column
        if labels is not None:
            taken |= _copies_of_labels(table, labels)
        elif wanted is not None and (table.find(wanted) is not None or not self._edges.attributes):
            labels = label_source(table, ids, position, choices)
            taken |= {labels.label, labels.split}
        others = {place for place in taken if place is not None}
        if schema is None:
            plan = features.plan_for_training(table, others, choices, notes)
        elif schema.graph_digest is None:
            plan = features.plan_for_model(table, others, choices, schema, notes)
        else:
            plan = []
        plan, matrix = features.table_matrix(table, plan, schema is None, notes)
        used = [place for place, _ in plan]
        rows = distinct_rows(table, ids, used, notes)
        if len(rows) < len(ids):
            ids, matrix = ids.take(rows), None if matrix is None else matrix[rows]
        unused = sorted(set(range(len(table.names))) - {position, *used})
        for title, places in (("features from", used), ("no features from", unused)):
            if places:
                names = listed([table.names[place] for place in places])
                noun = "column" if len(places) == 1 else "columns"
                notes.append(f"{table.path.name}: {title} the {noun} {names}")
        if matrix is None:
            return FeatureRows(ids, None, Schema(1), labels)
        described = replace(
            Schema(matrix.shape[1], tuple(column for _, column in plan), table.named),
            table_width=len(table.names),
            unused_positions=tuple(unused),
        )
        return FeatureRows(ids, matrix, described, labels)


def _copies_of_labels(table: Table, labels: LabelSource) -> set[int | None]:
    """The labels and the split must not reach the encoder through the features."""
    positions = [place for place in (labels.label, labels.split) if place is not None]
    if table.path.resolve() == labels.table.path.resolve():
        return set(positions)
    if not (table.named and labels.table.named):
        return set()
    return {table.by_name(labels.table.names[place]) for place in positions}
