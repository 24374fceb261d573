"""Finds the types of node that the headers of several tables of edges name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList, numbered
from gclfast.files.ids import on_side
from gclfast.files.tables.stacking import stacked
from gclfast.files.tables.table import TEXT, Table, matches, positions_in
from gclfast.files.vocabulary import are_roles, is_relative, named_ends, type_name
from gclfast.runtime.wording import listed

_ANY, _RELATION = "node", "(relation)"
# These tell two ends of one type apart, as in `citing_paper` or `paper2`.
_END_MARK = r"^(source|target|src|dst|from|to|citing|cited)[_ ]|[_ ]?[12]$|[_ ][ab]$"


class TypedEdges(NamedTuple):
    edges: EdgeList
    types: tuple[str, str]
    name: str = ""  # Within one type, the header tells the relations apart.

    def ids_at(self, end: int) -> pa.Array:
        return self.edges.ids.take(np.unique(self.edges.pairs[end]))


def end_names(edges: EdgeList) -> tuple[str, ...]:
    """Return nothing for a file without a header."""
    return tuple(edges.values.names[k] for k in edges.ends) if edges.values.named else ()


def _named_types(names: Sequence[str]) -> tuple[str, str] | None:
    """Return None if the names, such as `source,target`, say only that there is one type."""
    first, second = map(type_name, names)
    stems = [re.sub(_END_MARK, "", z) for z in (first, second)]
    if stems[0] == stems[1]:
        return stems[0], stems[0]
    if named_ends(names) or are_roles(names):
        return None
    return (first, first) if is_relative(second) else (first, second)


def as_one_table(lists: Sequence[EdgeList]) -> EdgeList | None:
    """Return None unless all the tables have one header, or none."""
    if len(lists) == 1:
        return lists[0]
    headers = [tuple(map(type_name, end_names(edges))) for edges in lists]
    if len({frozenset(header) for header in headers}) > 1:
        return None
    turned = (
        edges
        if header == headers[0]
        else edges._replace(ends=edges.ends[::-1], pairs=edges.pairs[::-1])
        for edges, header in zip(lists, headers, strict=True)
    )
    return all_edges([TypedEdges(edges, (_ANY, _ANY)) for edges in turned])


def typed_lists(lists: Sequence[EdgeList]) -> list[TypedEdges]:
    headers = [tuple(map(type_name, end_names(edges))) for edges in lists]
    for edges in (edges for edges in lists if not end_names(edges)):
        raise InputError(
            f"{edges.values.path} has no header to give the types. Name its two "
            "columns after the types of their nodes, as in `paper,author`."
        )
    found = [_named_types(end_names(edges)) for edges in lists]
    known = [TypedEdges(edges, types) for edges, types in zip(lists, found, strict=True) if types]
    result = []
    for edges, header, types in zip(lists, headers, found, strict=True):
        types = types or (_type_by_ids(edges, known),) * 2
        result.append(TypedEdges(edges, types, "-".join(header) if types[0] == types[1] else ""))
    return result


def two_types(edges: EdgeList) -> tuple[str, str] | None:
    """Return the types that a single table names, unless its ends are of one kind."""
    types = _named_types(names) if (names := end_names(edges)) else None
    return types if types and types[0] != types[1] else None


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


def _type_by_ids(edges: EdgeList, others: Sequence[TypedEdges]) -> str:
    if len(found := _holding(edges.ids, ids_by_type(others))) > 1:
        raise InputError(
            f"{edges.values.path}: {listed(end_names(edges))} could be nodes of any of the types "
            f"{listed(found)}. Name the type in the header, as in `{found[0]}1,{found[0]}2`."
        )
    edges.values.note(f"both ends are of the type {(found or [_ANY])[0]!r}")
    return (found or [_ANY])[0]


def described_type(table: Table, known: dict[str, pa.Array], wanted: str | None) -> tuple[str, int]:
    """Return the type that a table of nodes describes, and its column of ids."""
    first = int(table.starts_with_row_numbers() and len(table.names) > 1)
    given = None if wanted is None else table.find(wanted)
    for position in range(first, len(table.names)) if given is None else [given]:
        named = table.named and (name := type_name(table.names[position])) in known
        # A later column may only refer to another type, as a paper's `venue` does.
        if named and (
            position in (first, given) or len(table.text(position).unique()) == len(table)
        ):
            return name, position
    position = first if given is None else given
    ids, stem = table.ids(position).unique(), table.path.name.partition(".")[0].lower()
    found = [name for name in known if matches(ids, f"^{re.escape(name)}:").all()]
    found = found or [name for name in known if stem in (name, f"{name}s", f"{name}es")]
    if len(found := found or _holding(ids, known)) != 1:
        raise InputError(
            f"{table.path}: it is not clear which type {table.title(position)} describes. Name "
            f"the column of ids after one of {listed([*known])}."
        )
    return found[0], position


def all_edges(lists: Sequence[TypedEdges]) -> EdgeList:
    """Put the tables below each other. If there are several types, each id starts with its own."""
    first, several = lists[0].edges, len({name for each in lists for name in each.types}) > 1
    own_names = len({each.name for each in lists}) > 1 or several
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
                on_side(name, each.edges.ids.take(used)) if several else each.edges.ids.take(used)
            )
    values, (distinct, places) = stacked(tables), numbered(ids)
    directed = any(each.edges.directed for each in lists) or first.directed
    return first._replace(
        ids=distinct,
        pairs=places[np.stack([np.hstack(pairs[end::2]) for end in (0, 1)])],
        values=values,
        directed=directed,
        relation_column=values.by_name(_RELATION),
    )
