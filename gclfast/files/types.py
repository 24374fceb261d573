"""Finds the types of node that the headers of several tables of edges name."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gclfast.data.words import name_key
from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList, numbered
from gclfast.files.ids import on_side
from gclfast.files.sides import may_collide
from gclfast.files.tables.stacking import stacked
from gclfast.files.tables.table import TEXT, Table, matches, positions_in
from gclfast.files.vocabulary import are_roles, is_relative, named_ends, type_name
from gclfast.runtime.wording import listed

_ANY, _RELATION = "node", "(relation)"
# These tell two ends apart, as in `citing_paper` or `paper2`, and are no part of a type.
_END_MARK = (
    r"^(source|target|src|dst|from|to|citing|cited|followed|related|parent|child|other)[_ ]"
    r"|[_ ]?[12]$|[_ ][ab]$"
)


class TypedEdges(NamedTuple):
    edges: EdgeList
    types: tuple[str, str]
    name: str = ""  # Within one type, the header tells the relations apart.

    def ids_at(self, end: int) -> pa.Array:
        return self.edges.ids.take(np.unique(self.edges.pairs[end]))


def end_names(edges: EdgeList) -> tuple[str, ...]:
    """Return nothing for a file without a header."""
    return tuple(edges.values.names[k] for k in edges.ends) if edges.values.named else ()


def header_of(edges: EdgeList) -> str:
    return "-".join(map(type_name, end_names(edges)))


def _noun(name: str) -> str:
    # Neo4j writes `:START_ID(Person)`.
    name = re.sub(r"^:?(?:START|END)_ID\((\w+)\)$", r"\1", name)
    return type_name(re.sub(_END_MARK, "", type_name(name)))


def _key(noun: str) -> str:
    """Return one key for `user`, `users` and `userid`."""
    return re.sub(r"(?<=\w{3})(id|s)$", "", name_key(noun))


def _named_types(edges: EdgeList, elsewhere: Collection[str]) -> tuple[str, str] | None:
    """Return None if the names, such as `source,target`, do not say what the nodes are.

    The keys of the names in other headers are `elsewhere`.
    """
    names, shared = end_names(edges), edges.ids_at_both_ends()
    first, second = nouns = _noun(names[0]), _noun(names[1])
    if _key(first) == _key(second):
        return None if first in (_ANY, "id", "") else (first, first)
    known = [noun for noun in nouns if _key(noun) in elsewhere]
    if named_ends(nouns) or are_roles(nouns):
        return None
    if len(shared) == 0 or len(known) == 2:
        return nouns
    # Numbers collide by chance, and words do not.
    are_words = not matches(shared, r"^\d+$").all()
    fewer = min(len(np.unique(ends)) for ends in edges.pairs)
    if not known:
        return nouns if may_collide(edges) else None
    if is_relative(second) or (are_words and 2 * len(shared) > fewer):
        return known[0], known[0]
    return nouns


def as_one_table(lists: Sequence[EdgeList], directed: bool) -> EdgeList | None:
    """Return None unless all the tables have one header, or none."""
    if len(lists) == 1:
        return lists[0]
    headers = [tuple(map(type_name, end_names(edges))) for edges in lists]
    may_turn = not (directed and two_types(lists[0]))
    if len({frozenset(header) if may_turn else header for header in headers}) > 1:
        return None
    turned = (
        edges
        if header == headers[0]
        else edges._replace(ends=edges.ends[::-1], pairs=edges.pairs[::-1])
        for edges, header in zip(lists, headers, strict=True)
    )
    return all_edges([TypedEdges(edges, (_ANY, _ANY)) for edges in turned])


def typed_lists(lists: Sequence[EdgeList], saved: Mapping[str, Sequence[str]]) -> list[TypedEdges]:
    """A model has `saved` the types that each header of its training tables stood for."""
    for edges in (edges for edges in lists if not end_names(edges)):
        raise InputError(
            f"{edges.values.path} lacks a header, or the rows below it. Name its two columns after "
            "the types of their nodes, as in `paper,author`, or leave out a table without rows."
        )
    spellings = {_key(name): name for types in saved.values() for name in types}
    found: list[tuple[str, str] | None] = []
    for edges in lists:
        others = (
            z for other in lists if header_of(other) != header_of(edges) for z in end_names(other)
        )
        elsewhere = {_key(name) for name in chain(map(_noun, others), *saved.values())}
        if types := saved.get(header_of(edges)) or _named_types(edges, elsewhere):
            first, second = (spellings.setdefault(_key(name), name) for name in types)
        found.append((first, second) if types else None)
    known = [TypedEdges(edges, types) for edges, types in zip(lists, found, strict=True) if types]
    result = []
    for edges, types in zip(lists, found, strict=True):
        types = types or _types_by_ids(edges, ids_by_type(known))
        result.append(TypedEdges(edges, types, header_of(edges) if types[0] == types[1] else ""))
    return result


def two_types(edges: EdgeList) -> bool:
    """Return whether a single table's header may name two types."""
    if not (names := end_names(edges)):
        return False
    types = _named_types(edges, [_key(_noun(names[0]))])
    return types is not None and types[0] != types[1]


def ids_by_type(lists: Sequence[TypedEdges]) -> dict[str, pa.Array]:
    parts: dict[str, list[pa.Array]] = {}
    for each in lists:
        for end, name in enumerate(each.types):
            parts.setdefault(name, []).append(each.ids_at(end))
    return {name: pa.concat_arrays(parts[name]).unique() for name in sorted(parts)}


def _holding(ids: pa.Array, known: dict[str, pa.Array]) -> list[str]:
    """Return the types that have most of these ids, or most of whose ids are among them."""
    shared = {name: (positions_in(ids, own) >= 0).sum() for name, own in known.items()}
    return [name for name, own in known.items() if 2 * shared[name] > min(len(ids), len(own))]


def _types_by_ids(edges: EdgeList, known: dict[str, pa.Array]) -> tuple[str, str]:
    """The ends are of one type, unless they share no id and only one of them has a known type."""
    ends, nouns = TypedEdges(edges, (_ANY, _ANY)), [*map(_noun, end_names(edges))]
    apart = len(edges.ids_at_both_ends()) == 0
    found = [_holding(ends.ids_at(end) if apart else edges.ids, known) for end in (0, 1)]
    if named := [noun for noun in nouns if noun in known]:
        found = [
            [noun] if noun in known else z if apart else named
            for noun, z in zip(nouns, found, strict=True)
        ]
    for names in (names for names in found if len(names) > 1):
        raise InputError(
            f"{edges.values.path}: {listed(end_names(edges))} could be nodes of any of the types "
            f"{listed(names)}. Name the type in the header, as in `{names[0]}1,{names[0]}2`."
        )
    first, second = (
        z[0] if z else noun if any(found) else _ANY for noun, z in zip(nouns, found, strict=True)
    )
    edges.values.note(f"its ends have the types {first!r} and {second!r}")
    return first, second


def described_type(table: Table, known: dict[str, pa.Array], wanted: str | None) -> tuple[str, int]:
    """Return the type that a table of nodes describes, and its column of ids."""
    first = int(table.starts_with_row_numbers() and len(table.names) > 1)
    keys = {_key(name): name for name in known}
    given = None if wanted is None else table.find(wanted)
    for position in range(first, len(table.names)) if given is None else [given]:
        name = keys.get(_key(_noun(table.names[position]))) if table.named else None
        # A later column may only refer to another type, as a paper's `venue` does.
        if name and (
            position in (first, given) or len(table.text(position).unique()) == len(table)
        ):
            return name, position
    position = first if given is None else given
    ids, stem = table.ids(position).unique(), table.path.name.partition(".")[0].lower()
    found = [name for name in known if matches(ids, f"^{re.escape(name)}:").all()]
    found = found or [name for name in known if _key(stem) == _key(name)]
    if len(found := found or _holding(ids, known)) != 1:
        raise InputError(
            f"{table.path}: it is not clear which type {table.title(position)} describes. Name "
            f"the column of ids after one of {listed([*known])}."
        )
    return found[0], position


def all_edges(
    lists: Sequence[TypedEdges], own_names: bool = False, prefixed: bool = False
) -> EdgeList:
    """Put the tables below each other. If they are `prefixed`, the ids start with their types.

    With `own_names`, a table without a column of relations is a relation itself.
    """
    first = lists[0].edges
    tables, ids, pairs = [], list[pa.Array](), []
    for each in lists:
        table, (source, target) = each.edges.values, each.edges.ends
        names, columns = [*table.names], [*table.columns]
        names[source], names[target] = (first.values.names[k] for k in first.ends)
        if (position := each.edges.relation_column) is not None:
            names[position] = _RELATION
        elif own_names:
            names.append(_RELATION)
            columns.append(pa.repeat(pa.scalar(each.name, TEXT), len(table)))
        tables.append(replace(table, names=names, columns=columns))
        for end, name in enumerate(each.types):
            used, places = np.unique(each.edges.pairs[end], return_inverse=True)
            pairs.append(places + sum(map(len, ids)))
            ids.append(
                on_side(name, each.edges.ids.take(used)) if prefixed else each.edges.ids.take(used)
            )
    values, (distinct, places) = stacked(tables), numbered(ids)
    declared = [each.edges.directed for each in lists]
    arrows = np.repeat([*map(bool, declared)], [*map(len, tables)])
    return first._replace(
        ids=distinct,
        pairs=places[np.stack([np.hstack(pairs[end::2]) for end in (0, 1)])],
        values=values,
        directed=first.directed if len({*declared}) == 1 else None,
        directed_rows=arrows,
        relation_column=values.by_name(_RELATION),
    )
