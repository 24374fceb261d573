"""Node ids, which are text, and the join of a table's rows to the graph's nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.errors import InputError
from gclfast.files.table import Table
from gclfast.files.vocabulary import counted, id_position, listed


def as_ids(values: Any) -> Any:
    return pa.array(values, pa.large_string())


def numbered_ids(first: int, count: int) -> Any:
    return pa.array(np.arange(first, first + count)).cast(pa.large_string())


def positions_in(ids: Any, among: Any) -> np.ndarray:
    """Where each id stands in `among`, or -1."""
    return np.asarray(pc.fill_null(pc.index_in(ids, value_set=among), -1))


def examples(ids: Any) -> str:
    return listed(ids.slice(0, 3).to_pylist())


def require_distinct(ids: Any, place: Callable[[int], str]) -> None:
    repeats = np.flatnonzero(positions_in(ids, ids) != np.arange(len(ids)))
    if len(repeats):
        row = int(repeats[0])
        raise InputError(f"{place(row)} repeats the id {ids[row].as_py()!r}. List each node once.")


def _matching(ids: Any, nodes: Any) -> int:
    return int((positions_in(pc.unique(ids), nodes) >= 0).sum())


def _loosely(ids: Any) -> Any:
    """Without the differences that a spreadsheet or a hand introduces."""
    text = pc.utf8_lower(pc.utf8_normalize(pc.utf8_trim_whitespace(ids), "NFKC"))
    return pc.replace_substring_regex(text, r"^'?0*(\d+)([.,]0*)?$", r"\1")


def require_overlap(what: str, ids: Any, nodes: Any, attributes: Table | None) -> None:
    """Refuse ids that name no node, or that would name far more if they were spelled alike."""
    matching = _matching(ids, nodes)
    if 2 * matching >= min(len(ids), len(nodes)):
        return
    for position in range(len(attributes.names)) if attributes else ():
        assert attributes is not None
        if _matching(ids, attributes.text(position).combine_chunks()) > max(2 * matching, 1):
            name = attributes.names[position]
            raise InputError(
                f"{what} matches {counted(matching, 'node')} by id, but more by the node attribute "
                f"{name!r} of {attributes.path}. Pass --id-column {name}."
            )
    alike = _matching(_loosely(ids), _loosely(nodes)) > 2 * matching + 1
    if matching == 0 or alike:
        cause = " They differ in letter case, leading zeros or a decimal point." if alike else ""
        raise InputError(
            f"{what} matches {counted(matching, 'node') if matching else 'no node'}: it has ids "
            f"such as {examples(ids)}, and the edges have {examples(nodes)}.{cause} Ids are "
            "compared as text, so write them alike, or name another column with --id-column."
        )


def id_column(table: Table, given: str | None, nodes: Any) -> int:
    """The column of ids. Refuses it if another one fits the graph far better."""
    position = None if given is None else table.find(given)
    chosen = position is not None
    if position is None:
        position = (id_position(table.names) if table.named else None) or 0
    matching = _matching(table.text(position), nodes)
    enough = min(len(table), len(nodes))
    if (chosen and matching) or matching == enough:
        return position
    for other, column in enumerate(table.columns):
        if other == position or pa.types.is_nested(column.type):
            continue
        if len(pc.unique(column)) < 0.9 * len(table):
            continue
        better = _matching(table.text(other), nodes)
        if better > 2 * matching and 2 * better >= enough:
            raise InputError(
                f"{table.path}: {table.title(position)} matches "
                f"{counted(matching, 'node') if matching else 'no node'} of the edges, but "
                f"{table.title(other)} matches {better:,}. Pass --id-column "
                f"{table.names[other] or other + 1}."
            )
    return position


def distinct_rows(table: Table, ids: Any, used: list[int], notes: list[str]) -> np.ndarray:
    """Each id's first row. A later one must agree with it in the columns that are `used`."""
    first = positions_in(ids, ids)
    repeats = np.flatnonzero(first != np.arange(len(ids)))
    if len(repeats) == 0:
        return first
    for position in used:
        cells = table.text(position)
        differs = pc.not_equal(cells.take(repeats), cells.take(first[repeats]))
        if (index := pc.index(differs, True).as_py()) >= 0:
            row = int(repeats[index])
            raise InputError(
                f"{table.place(row)} repeats the id {ids[row].as_py()!r} with another value in "
                f"{table.title(position)}. Keep one row for each node, or check --id-column."
            )
    notes.append(f"{table.path.name}: merged {counted(len(repeats), 'repeated row')}")
    return np.unique(first)
