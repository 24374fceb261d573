"""Decides which columns of a list of edges hold their ends, and if those are two kinds of node."""

import re
from functools import cache
from typing import NoReturn

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList, ask_for_sides
from gclfast.files.options import ReadOptions
from gclfast.files.tables.table import Table, matches
from gclfast.files.vocabulary import (
    are_two_kinds,
    end_positions,
    listed,
    name_key,
)

_NOT_ENDS = "id|edge|edgeid|index|row|date|time|timestamp|weight|type"
_RELATIONS = "rel(ation(ship)?)?|predicate|property|verb|interaction(type)?|edgetype"
_MEASURES = "weight|w|n|count|score|rating|value|amount|strength|time(stamp)?|date|year"
# The evidence comes from this many rows, which are spread over the file.
_SAMPLE_ROWS = 200_000
NUMBER = r"^[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?$"
# More digits before the point may well be an id, as on arXiv.
_FRACTION = r"^[-+]?\d{1,3}[.,]\d*[1-9]"


def both_end_options() -> str:
    return f"{option('source_column')} and {option('target_column')}"


def _by_evidence(table: Table, free: list[int]) -> tuple[int, int]:
    """Take the first two free columns, unless their values speak against that."""
    sample = np.arange(0, len(table), 1 + len(table) // _SAMPLE_ROWS)
    distinct = cache(lambda position: table.text(position).take(sample).unique())

    def shared(one: int, other: int) -> float:
        common = pc.sum(pc.is_in(distinct(one), distinct(other))).as_py() or 0
        return common / max(len(distinct(one)) + len(distinct(other)) - common, 1)

    def ask(doubt: str) -> NoReturn:
        raise InputError(
            f"{table.path}: {doubt}, so it is not clear which of {listed(table.names, 12)} hold "
            f"the ends of an edge. If this is an edge list, pass {both_end_options()}."
        )

    def is_called(position: int, words: str) -> bool:
        return re.fullmatch(words, name_key(table.names[position])) is not None

    def is_real(position: int, pattern: str = _FRACTION) -> bool:
        cells = distinct(position)
        return bool(matches(cells, pattern).any() and matches(cells, NUMBER).all())

    first, second, *rest = free
    linked = shared(first, second)
    # With only two columns, a number such as 250.01 may well be a code.
    for position in (first, second):
        if not linked and is_real(position, _FRACTION if rest else r"^-?0[.,]\d*[1-9]|^-\d+[.,]\d"):
            ask(f"{table.title(position)} holds real numbers")
    if doubtful := [k for k in (first, second) if rest and is_called(k, _NOT_ENDS)]:
        ask(f"{table.title(doubtful[0])} seems to describe the edges")
    if not rest or pa.types.is_nested(table.columns[third := rest[0]].type):
        return first, second
    if is_called(third, _MEASURES) or is_real(third):
        return first, second
    if shared(second, third) > max(linked, 0.4) and len(distinct(third)) > 2:
        whole = matches(distinct(first), r"^\d{1,18}$").all()
        if not linked or (
            whole and (np.diff(np.asarray(table.text(first).cast(pa.int64()))) > 0).all()
        ):
            ask(f"{table.title(first)} looks like a row number or a time")

    few = 2 * len(distinct(second)) <= min(len(distinct(first)), len(distinct(third))) > 2
    words = not linked and matches(distinct(second), r"\pL").all()
    relation = words and (
        is_called(second, _RELATIONS)
        or (
            2 * len(distinct(second)) <= len(table)
            and matches(distinct(second), r"^\pL+(_\pL+)+$").all()
        )
    )
    if (relation or (few and words)) and shared(first, third) > 0.25:
        table.note(f"{table.title(second)} counts as the relation between the ends")
        return first, third
    names = (
        matches(distinct(third), r"\pL").all() and not matches(distinct(third), r"\d[-/:]\d").any()
    )
    numbered = linked and shared(first, third) > max(2 * linked, 0.5)
    if (few and numbered) or (names and (relation or (few and words and not table.named))):
        ask(f"{table.title(second)} has few values, like the relation of a triple")
    return first, second


def end_columns(table: Table, options: ReadOptions) -> tuple[int, int]:
    source, target = options.source_column, options.target_column
    if source is not None and target is not None:
        ends = table.require(source, "source_column"), table.require(target, "target_column")
        if ends[0] == ends[1]:
            raise InputError(f"{both_end_options()} name the same column.")
        return ends
    if source is not None or target is not None:
        raise InputError(f"Pass {both_end_options()} together.")
    if table.named and (named := end_positions(table.names)):
        return named
    free = list(range(len(table.names)))
    if len(free) > 2 and table.starts_with_row_numbers():
        free.remove(0)
    if len(free) > 2 and options.weight_column is not None:
        free = [position for position in free if position != table.find(options.weight_column)]
    return _by_evidence(table, free)


def ids_at_both_ends(edges: EdgeList) -> pa.Array:
    sources, targets = (np.bincount(ends, minlength=len(edges.ids)) > 0 for ends in edges.pairs)
    return edges.ids.filter(sources & targets)


def needs_sides(edges: EdgeList) -> bool:
    """Go by the header's own word, and ask if its names only suggest two kinds of node."""
    names = [edges.values.names[position] for position in edges.ends]
    # Neo4j names an id space for each end, as in `:START_ID(Person)`.
    spaces = {found[1] for name in names if (found := re.search(r"_ID\((\w+)\)$", name))}
    if len(spaces) == 2:
        # Sides that share no id are apart already, and keep their ids.
        return len(ids_at_both_ends(edges)) > 0
    if are_two_kinds(names) and len(both := ids_at_both_ends(edges)):
        raise InputError(
            f"{edges.values.path}: {edges.values.listed(edges.ends)} seem to be two kinds of "
            f"node, but both have the id {both[0].as_py()!r}. {ask_for_sides()}"
        )
    return False
