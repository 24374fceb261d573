"""Finds the edges in a table, which is either a list of them or a matrix."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from gclfast.data.kinds.dates import DATE
from gclfast.data.words import is_number
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList, from_matrix, numbered
from gclfast.files.ends import NUMBER, both_end_options, end_columns
from gclfast.files.ids import require_distinct
from gclfast.files.options import ReadOptions, text_option
from gclfast.files.tables.delimited import MAX_COLUMNS
from gclfast.files.tables.numbers import NotNumeric, NumberParser
from gclfast.files.tables.table import TEXT, Table, matches
from gclfast.files.vocabulary import describes_edges, end_positions, is_row_index

# These are the values, and then the ids of the rows and of the columns, or the first row's number.
NamedMatrix = tuple[np.ndarray, int | tuple[pa.Array, pa.Array]]


def edges_in_table(table: Table, options: ReadOptions) -> EdgeList:
    if len(table.names) < 2:
        raise InputError(
            f"{table.path} has one column, but an edge needs two ids. If the columns were not "
            f"recognised, name their separator with {text_option('separator')}."
        )
    if (found := _matrix_in(table, options)) is not None:
        matrix, names = found
        return from_matrix(table.path, matrix, table.notes, names, options.bipartite)
    ends = end_columns(table, options)
    table.note(f"edges from {table.title(ends[0])} to {table.title(ends[1])}")
    ids, places = numbered([table.ids(position) for position in ends])
    edges = EdgeList(ids, places.reshape(2, -1), table, ends, is_inferred=not options.source_column)
    return edges._replace(relation_column=_middle_of_triple(table, ends))


def _middle_of_triple(table: Table, ends: tuple[int, int]) -> int | None:
    """Return the column between the ends, if it holds words that repeat."""
    middle = ends[0] + 1
    if ends[1] != middle + 1 or pa.types.is_nested(table.columns[middle].type):
        return None
    if len(table.names) > 3 and table.named and not describes_edges(table.names[middle]):
        return None
    words = table.text(middle).unique()
    are_words = matches(words, r"\pL|^$").all() and not matches(words, DATE).any()
    return middle if are_words and len(words) <= max(len(table) // 2, 1) else None


def _as_matrix(table: Table) -> NamedMatrix:
    rows, width, first = len(table), len(table.names), table.text(0)
    has_row_names = (
        is_row_index(table.names[0])
        or width == rows + 1
        or not all(is_number(cell) for cell in first[:9].to_pylist() if cell)
    )
    start = 1 if has_row_names else 0
    numbers = NumberParser(table, list(range(start, width)))
    matrix = np.nan_to_num(np.stack([numbers.column(k) for k in range(start, width)], 1))
    if not (has_row_names or table.named):
        return matrix, 0
    column_ids = pa.array(table.names[start:], TEXT) if table.named else first
    row_ids = table.ids(0) if has_row_names else column_ids
    if matrix.shape != (len(row_ids), len(column_ids)):
        raise InputError(f"{table.path}: the matrix is not square, so name its rows and columns.")
    for ids in (row_ids, column_ids):
        require_distinct(ids, lambda _: str(table.path))
    return matrix, (row_ids, column_ids)


def _looks_like_entries(table: Table) -> bool:
    """Return whether the columns hold only 0 and 1, or only numbers beside distinct names."""

    def all_match(positions: Sequence[int], pattern: str) -> bool:
        flat = (k for k in positions if not pa.types.is_nested(table.columns[k].type))
        return all(matches(table.text(k)[:9999], pattern).all() for k in flat)

    rest, binary = range(1, len(table.names)), r"^([01](\.0*(e\+00)?)?)?$"
    if all_match([0, 1], binary):
        return True
    numbers = f"^$|{NUMBER}" if all_match([0], r"\pL") else binary
    return len(rest) > 2 and all_match(rest, numbers) and len(table.text(0).unique()) == len(table)


def _names_its_rows(table: Table) -> bool:
    """Return whether most columns are named after a row, as in a matrix of one kind of node."""
    if not table.named or len(table) > MAX_COLUMNS or pa.types.is_nested(table.columns[0].type):
        return False
    rows = set(table.text(0).to_pylist())
    shared = rows.intersection(table.names[1:])
    # pandas numbers both the rows and the columns of any table that has no names.
    if all(name.isdecimal() for name in shared) and not 4 < len(table.names) > len(table) / 2:
        return False
    return len(rows) == len(table) and len(shared) > max(len(table.names) // 2 - 1, 1)


def _matrix_in(table: Table, options: ReadOptions) -> NamedMatrix | None:
    """Return None unless the table is an adjacency or an incidence matrix."""
    rows, width = len(table), len(table.names)
    if options.edge_format == "matrix":
        return _as_matrix(table)
    if options.edge_format or options.source_column or options.target_column or width < 3:
        return None
    if _names_its_rows(table):
        with suppress(NotNumeric):
            return _as_matrix(table)
    if table.named and end_positions(table.names):
        return None
    square = width - rows in (0, 1)
    doubtful = (square and rows > 4) or (rows > 2 and _looks_like_entries(table))
    if square:
        with suppress(NotNumeric):
            matrix, names = _as_matrix(table)
            symmetric = matrix.shape == (rows, rows) and (matrix == matrix.T).all()
            if symmetric and not matrix.trace() and not (table.named and width > rows):
                if doubtful:
                    return matrix, names
                doubtful = True  # A short list of edges may be symmetric by chance.
    if doubtful:
        raise InputError(
            f"{table.path} has {rows:,} rows of {width:,} columns, like an adjacency matrix or an "
            f"incidence matrix. Pass {option('edge_format', 'matrix')}, or "
            f"{option('edge_format', 'list')} if each row is an edge."
        )
    if rows <= 3 and width > 8 and (not table.named or table.names[-1].isdecimal()):
        raise InputError(
            f"{table.path} has {rows} rows of {width:,} columns, like a transposed edge list. "
            f"Write one edge in each row, or pass {both_end_options()} if it is so already."
        )
    return None
