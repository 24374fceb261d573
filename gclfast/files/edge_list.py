"""Holds what any edge file becomes, and builds it from columns of ids or from a matrix."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from scipy import sparse

from gclfast.data.limits import require_node_count
from gclfast.errors import InputError, python_or_command
from gclfast.files.ids import numbered_ids, on_side
from gclfast.files.tables.table import TEXT, Table, matches
from gclfast.runtime.typing import Matrix


class EdgeList(NamedTuple):
    ids: pa.Array  # Each id stands once.
    pairs: np.ndarray  # These are positions in `ids`, in shape (2, edges).
    values: Table  # It has a row for each edge, and may hold the weights.
    ends: tuple[int, ...] = ()  # These columns of `values` hold the ids.
    attributes: Table | None = None  # It has a row for each of `ids`.
    first_id: int | None = None  # This is set if the format numbers the nodes itself.
    bipartite: bool = False  # The ids then start with their side.
    directed: bool | None = None  # This is set if the format says so itself.
    directed_rows: np.ndarray | None = None  # Of several tables, only some may say so.
    sides: np.ndarray | None = None  # Each of `ids` has 0 as a source, and 1 as a target.
    weights_column: int | None = None  # The format keeps its weights in this column of `values`.
    relation_column: int | None = None  # This column of `values` names each edge's relation.
    numbered_apart: bool = False  # The format usually numbers sources and targets each from 1.
    is_inferred: bool = False  # Neither the format nor the user has said where the edges are.

    def ids_at_both_ends(self) -> pa.Array:
        sources, targets = (np.bincount(ends, minlength=len(self.ids)) > 0 for ends in self.pairs)
        return self.ids.filter(sources & targets)


def ask_for_sides() -> str:
    return python_or_command(
        python="Pass bipartite=True if they are different nodes, or else bipartite=False.",
        command="Pass --bipartite if they are different nodes, or else --no-bipartite.",
    )


def numbered(columns: list[pa.Array]) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct ids, and the position among them of each cell of all the columns."""
    # Integers hash several times faster than text, and without leading zeros they are the same ids.
    if all(matches(column, r"^(0|[1-9][0-9]{0,17})$").all() for column in columns):
        columns = [column.cast(pa.int64()) for column in columns]
    coded = pc.dictionary_encode(pa.concat_arrays(columns))
    return coded.dictionary.cast(TEXT), coded.indices.to_numpy()


def with_sides(edges: EdgeList) -> EdgeList:
    """Make the sources and the targets different nodes. A node without edges is a source."""
    count = len(edges.ids)
    pairs, used = edges.pairs + np.array([[0], [count]], np.int32), np.zeros(2 * count, bool)
    used[pairs] = True
    used[:count] |= ~used[count:]
    ids = pa.concat_arrays([on_side("source", edges.ids), on_side("target", edges.ids)])
    places = np.cumsum(used, dtype=np.int32) - 1
    return edges._replace(ids=ids.filter(used), pairs=places[pairs], bipartite=True)


def _as_r_names(names: pa.Array) -> pa.Array:
    dotted = pc.replace_substring_regex(names, r"[^\pL\d._]", ".")
    return pc.replace_substring_regex(dotted, r"^([\d_])", r"X\1")


def from_matrix(
    path: Path,
    matrix: Matrix,
    notes: list[str],
    names: int | tuple[pa.Array, pa.Array],
    bipartite: bool | None,
) -> EdgeList:
    """Each entry but 0 is an edge. `names` are the rows' and columns' ids, or the first number."""
    require_node_count(max(matrix.shape), f"{path} declares")
    entries, first = sparse.coo_array(matrix), names if isinstance(names, int) else None
    rows, columns = (
        names if isinstance(names, tuple) else (numbered_ids(names, n) for n in matrix.shape)
    )
    same = len(rows) == len(columns) and pc.all(pc.is_in(columns, rows)).as_py()
    shared = pc.sum(pc.is_in(columns, rows)).as_py() or 0
    if len(rows) == len(columns) and not same and not bipartite:
        # R changes the names of columns, and leaves those of rows.
        renamed = not shared or _as_r_names(rows).equals(columns)
        if renamed and (bipartite is False or (entries != entries.T).nnz == 0):
            columns, same = rows, True
    if shared and not same and bipartite is None and first is None:
        # A cross table of one kind of node lacks the rows and columns that would be empty.
        many = 2 * shared >= min(len(rows), len(columns))
        same = many and not matches(rows, r"^\d+$").all()
        if not same and (many or len(rows) == len(columns)):
            raise InputError(
                f"{path}: only some of the rows and columns have the same names. {ask_for_sides()}"
            )
    apart = not same if bipartite is None else bipartite
    if apart:
        rows, columns = on_side("source", rows), on_side("target", columns)
    ids, places = numbered([rows, columns])
    filled = entries.data != 0
    pairs = np.stack([places[entries.row[filled]], places[len(rows) + entries.col[filled]]])
    values = Table(path, ["weight"], [pa.array(entries.data[filled].astype(np.float64))], notes)
    counting = "" if first is None else f", whose rows and columns count from {first}"
    values.note(f"a matrix of {len(rows):,} x {len(columns):,}{counting}")
    return EdgeList(ids, pairs, values, first_id=first, bipartite=apart)
