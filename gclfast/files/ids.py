"""Joins a table's rows to the graph's nodes by their ids, which are text."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.data.words import name_key
from gclfast.errors import InputError, option
from gclfast.files.tables.table import TEXT, Table, matches, positions_in
from gclfast.files.vocabulary import id_position
from gclfast.runtime.wording import counted, listed

# In a collection, this joins the ids of a graph and of its node. It sorts before any other text.
WITHIN = "\0"


def on_side(side: str, ids: pa.Array) -> pa.Array:
    """Return the ids that a bipartite graph gives to these nodes of one side."""
    return pc.binary_replace_slice(ids, 0, 0, f"{side}:")


def numbered_ids(first: int, count: int) -> pa.Array:
    return pa.array(np.arange(first, first + count)).cast(TEXT)


def examples(ids: pa.Array) -> str:
    return listed([shown_id(id) for id in ids.slice(0, 3).to_pylist()])


def shown_id(id: str) -> str:
    return id.replace(WITHIN, " / ")


def _as_numbers(ids: pa.Array) -> pa.Array:
    """Write the ids that are whole numbers in plain digits. R writes 100000 as 1e+05."""
    ids = pc.replace_substring_regex(ids, r"^((?:source|target):)?0*(\d+)(?:\.0*)?$", r"\1\2")
    if (powers := matches(ids, r"^[1-9]e\+(0\d|1[0-5])$")).any():
        plain = ids.filter(powers).cast(pa.float64()).cast(pa.int64()).cast(TEXT)
        return pc.replace_with_mask(ids, powers, plain)
    return ids


def as_kind(ids: pa.Array, kind: str | None) -> pa.Array:
    return _as_numbers(ids) if kind == "numbers" else ids


def _ask_for_kind(subject: str, pair: Sequence[str]) -> InputError:
    return InputError(
        f"{subject} {pair[0]!r} and {pair[1]!r}, which may be one node or two. Pass "
        f"{option('id_kind', 'numbers')} for one, or {option('id_kind', 'text')} for two."
    )


def require_one_notation(what: object, ids: pa.Array) -> None:
    """Ask if several numbers are each written in two ways. One or two only get a note."""
    if not (numbers := _as_numbers(ids)).equals(ids):
        first = positions_in(numbers, numbers)
        later = np.flatnonzero(first != np.arange(len(ids)))
        if len(np.unique(first[later])) > 2:
            pair = ids.take([first[later[0]], later[0]]).to_pylist()
            raise _ask_for_kind(f"{what} has the ids", pair)


def require_one_spelling(what: str, ids: pa.Array, nodes: pa.Array) -> None:
    """Ask if a row names no node, but nearly names one that has no row."""
    strays = ids.filter(positions_in(ids, nodes) < 0)
    lacking = nodes.filter(positions_in(nodes, ids) < 0)
    for alike in (_as_numbers, _loosely) if len(strays) and len(lacking) else ():
        if ((found := positions_in(alike(strays), alike(lacking))) >= 0).any():
            place = int((found >= 0).argmax())
            pair = strays[place].as_py(), lacking[found[place]].as_py()
            if alike is _as_numbers:
                raise _ask_for_kind(f"{what} and the edges have the ids", pair)
            raise InputError(
                f"{what} has the id {pair[0]!r}, and the edges have {pair[1]!r}. Write them alike, "
                f"or pass {option('id_kind', 'text')} if they are two nodes."
            )


def require_distinct(ids: pa.Array, place: Callable[[int], str], noun: str = "node") -> None:
    repeats = np.flatnonzero(positions_in(ids, ids) != np.arange(len(ids)))
    if len(repeats):
        row = int(repeats[0])
        raise InputError(
            f"{place(row)} repeats the id {ids[row].as_py()!r}. List each {noun} once."
        )


def _matching(ids: pa.Array, nodes: pa.Array) -> int:
    return int((positions_in(pc.unique(ids), nodes) >= 0).sum())


def _loosely(ids: pa.Array) -> pa.Array:
    """Remove the differences that a spreadsheet or a hand introduces."""
    text = pc.utf8_lower(pc.utf8_normalize(pc.utf8_trim_whitespace(ids), "NFKC"))
    return pc.replace_substring_regex(text, r"^'?0*(.+?)([.,]0*)?$", r"\1")


def near_misses(strays: pa.Array, nodes: pa.Array) -> str:
    """Remark on ids that name no node, but would if they were spelled a little differently."""
    near = strays.filter(pc.is_in(_loosely(strays), _loosely(nodes)))
    return f" (a node is spelled almost like {examples(near)})" if len(near) else ""


def doubts_about(ids: pa.Array) -> list[str]:
    """Ids are never changed, so say which ones look like slips."""
    doubts, loose = [], _loosely(ids)
    first = positions_in(loose, loose)
    if len(later := np.flatnonzero(first != np.arange(len(ids)))):
        pair = listed(ids.take([first[later[0]], later[0]]).to_pylist())
        doubts.append(
            f"kept apart ids that differ only in letter case, accents' encoding, zeros or a point, "
            f"such as {pair} ({len(later):,} in all)"
        )
    words = ids.filter(pc.invert(pc.match_substring_regex(ids, r"^-?\d+$")))
    if 0 < len(words) <= len(ids) / 10:
        doubts.append(f"most ids are whole numbers, but not {examples(words)}")
    elif len(words) < len(ids):
        floats = words.filter(pc.match_substring_regex(words, r"^\d(\.\d+)?[eE]\+\d+$"))
        if len(floats):
            doubts.append(f"ids such as {examples(floats)} look reformatted by a spreadsheet")
    return doubts


def require_sure_names(
    what: str, ids: pa.Array, nodes: pa.Array, attributes: Table, asked: bool
) -> None:
    """Ask if the ids could as well be an attribute of the nodes, unless the user was `asked`."""
    matching = _matching(ids, nodes)
    for position, name in enumerate(attributes.names):
        values = attributes.text(position)
        fit, is_name = _matching(ids, values), name_key(name) in ("id", "label", "name")
        better = fit > max(2 * matching, 1) and 2 * matching < min(len(ids), len(nodes))
        as_good = is_name and fit >= matching > 0 and not asked
        if better or (as_good and (positions_in(ids, values) != positions_in(ids, nodes)).any()):
            other = "" if better else f", or {option('id_column', 'id')} if the ids are meant"
            raise InputError(
                f"{what} matches {counted(matching, 'node')} by id, and {fit:,} by the node "
                f"attribute {name!r} of {attributes.path}. Pass {option('id_column', name)}{other}."
            )


def require_overlap(what: str, ids: pa.Array, nodes: pa.Array, noun: str = "node") -> None:
    """Refuse ids that name no node, or that would name far more if they were spelled alike."""
    matching = _matching(ids, nodes)
    if 2 * matching >= min(len(ids), len(nodes)):
        return
    alike = _matching(_loosely(ids), _loosely(nodes)) > 2 * matching + 1
    if matching == 0 or alike:
        others, unnamed = "edges", f" Rows without any ids need {option('row_ids')}."
        if noun != "node":
            others, unnamed = f"{noun}s", ""
        cause = " They differ in letter case, leading zeros or a decimal point." if alike else ""
        if noun == "node" and _matching(_as_numbers(ids), _as_numbers(nodes)) > matching:
            unnamed = f" To compare them as numbers, pass {option('id_kind', 'numbers')}."
        raise InputError(
            f"{what} matches {counted(matching, noun) if matching else f'no {noun}'}: it has ids "
            f"such as {examples(ids)}, and the {others} have {examples(nodes)}.{cause} Ids are "
            f"compared as text, so write them alike, or name another column with "
            f"{option('id_column')}.{unnamed}"
        )


def require_same_numbering(
    what: str, ids: pa.Array, nodes: pa.Array, noun: str = "node", remedy: str = ""
) -> None:
    """Ids from 0 on one side and from 1 on the other nearly all match, each to the wrong node."""
    if len(ids) != len(nodes) or len(ids) < 3 or _matching(ids, nodes) != len(ids) - 1:
        return
    for first in (0, 1):
        own, theirs = numbered_ids(first, len(ids)), numbered_ids(1 - first, len(ids))
        if _matching(ids, own) == _matching(nodes, theirs) == len(ids):
            remedy = remedy or f"pass {option('id_column')}"
            raise InputError(
                f"{what} counts from {first}, but the {noun}s are numbered from {1 - first}. "
                f"Renumber one of them, or {remedy} if the ids are right."
            )


def _likely_id_column(table: Table, nodes: pa.Array) -> int:
    if not table.named:
        return 0
    first = int(table.starts_with_row_numbers() and len(table.names) > 1)
    if (named := id_position(table.names[first:])) is not None:
        return first + named
    # A data frame's row numbers are the ids only if the column after them is not.
    return first if first and _fit(table, 1, nodes) * 2 >= min(len(table), len(nodes)) else 0


def _fit(table: Table, position: int, nodes: pa.Array) -> int:
    """Count the nodes that a column names. That is 0 if it repeats itself too much to hold ids."""
    column = table.columns[position]
    if pa.types.is_nested(column.type) or len(pc.unique(column)) < 0.9 * len(table):
        return 0
    return _matching(table.text(position), nodes)


def _require_sure_index(table: Table, position: int, nodes: pa.Array) -> None:
    """A frame's unnamed index may hold the ids or count the rows. Ask if a column fits as well."""
    if (fit := _fit(table, 0, nodes)) == 0 or id_position(table.names[1:]) is not None:
        return
    for other in range(1, len(table.names)):
        whole = not pa.types.is_floating(table.columns[other].type) or other == position
        if whole and _fit(table, other, nodes) >= fit and table.text(other) != table.text(0):
            raise InputError(
                f"{table.path}: both the index and {table.title(other)} match the nodes of the "
                f"edges, in different ways. Pass {option('id_column', table.names[other])}, or "
                'name the index with rename_axis("id").'
            )


def id_column(table: Table, given: str | None, nodes: pa.Array, of_edges: bool) -> int:
    """Return the column of ids. Refuse it if another fits the graph far better, or is as likely.

    If the `given` name is also an attribute in the file `of_edges`, it need not be meant here.
    """
    position = None if given is None else table.find(given)
    if position is not None and of_edges and not _fit(table, position, nodes):
        position = None
    chosen = position is not None
    position = _likely_id_column(table, nodes) if position is None else position
    matching, enough = _matching(table.text(position), nodes), min(len(table), len(nodes))
    if chosen and matching:
        return position
    if table.index_columns == 1 and table.starts_with_row_numbers():
        _require_sure_index(table, position, nodes)
    for other, name in enumerate(table.names):
        called_id = name_key(name).endswith("id") or id_position([name]) is not None
        if other == position or not (called_id or 2 * matching < enough):
            continue
        fit = _fit(table, other, nodes)
        if fit > 2 * matching and 2 * fit >= enough:
            if table.noun == "graph":
                raise InputError(
                    f"{table.path}: {table.title(position)} matches {matching:,} of the graphs, "
                    f"and {table.title(other)} {fit:,}. Name the column of ids `graph`."
                )
            raise InputError(
                f"{table.path}: {table.title(position)} matches "
                f"{counted(matching, 'node') if matching else 'no node'} of the edges, but "
                f"{table.title(other)} matches {fit:,}. Pass "
                f"{option('id_column', name or other + 1)}."
            )
        if called_id and fit >= matching > 0 and not table.text(other).equals(table.text(position)):
            raise InputError(
                f"{table.path}: both {table.title(position)} and {table.title(other)} match the "
                f"nodes of the edges, in different ways. Name one with {option('id_column')}."
            )
    return position


def distinct_rows(table: Table, ids: pa.Array, used: list[int]) -> np.ndarray:
    """Return each id's first row. A later one must agree with it in the columns that are `used`."""
    first = positions_in(ids, ids)
    repeats = np.flatnonzero(first != np.arange(len(ids)))
    if len(repeats) == 0:
        return first
    for position in used:
        if pa.types.is_nested(table.columns[position].type):
            cells = pa.array(map(str, table.columns[position].to_pylist()), TEXT)
        else:
            cells = table.text(position)
        differs = pc.not_equal(cells.take(repeats), cells.take(first[repeats]))
        if (index := pc.index(differs, True).as_py()) >= 0:
            row = int(repeats[index])
            raise InputError(
                f"{table.place(row)} repeats the id {shown_id(ids[row].as_py())!r} with another "
                f"value in {table.title(position)}. Keep one row for each {table.noun}, or check "
                f"{option('id_column')}."
            )
    table.note(f"merged {counted(len(repeats), 'repeated row')}")
    return np.unique(first)
