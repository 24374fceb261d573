"""Decides whether the two ends of the edges are two kinds of node."""

import re

import numpy as np
from pyarrow import compute as pc

from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList, ask_for_sides, with_sides
from gclfast.files.tables.table import matches
from gclfast.files.vocabulary import are_two_kinds, named_ends

# Two kinds of node that are numbered apart differ in their counts by at least this factor.
_UNEQUAL, _FEWEST_NODES = 1.2, 20


def may_collide(edges: EdgeList) -> bool:
    """Return whether the ids at both ends may be two numberings, like those of users and items."""
    table, names = edges.values, [edges.values.names[position] for position in edges.ends]
    if edges.numbered_apart or are_two_kinds(names):
        return True
    if not edges.ends or (table.named and named_ends(names)):
        return False
    if len(edges.ids) < _FEWEST_NODES or not matches(edges.ids, r"^\d{1,15}$").all():
        return False
    numbers = np.asarray(edges.ids.cast("int64"))
    fewer, more = sorted(numbers[ends].max() for ends in edges.pairs)
    # Colliding numbers meet in a row by chance, and a node is seldom linked to itself.
    return bool(more > _UNEQUAL * fewer and (edges.pairs[0] == edges.pairs[1]).any())


def sided(edges: EdgeList, bipartite: bool | None, may_be_sided: bool) -> EdgeList:
    """Follow the user, then the format, and then the ids, unless a model has one kind of node."""
    table = edges.values
    if bipartite and edges.attributes is not None and edges.sides is None:
        raise InputError(
            f"Each node in {table.path} has its own id. Leave out {option('bipartite')}."
        )
    if bipartite is False and not edges.bipartite:
        return edges._replace(sides=None)
    if edges.sides is None and edges.attributes is None and not edges.bipartite:
        shared = edges.ids_at_both_ends()
        # Neo4j names an id space for each end, as in `:START_ID(Person)`.
        spaces = {z for k in edges.ends for z in re.findall(r"_ID\((\w+)\)$", table.names[k])}
        if bipartite or (len(spaces) == 2 and len(shared)):
            edges = with_sides(edges)
        elif len(shared) and may_be_sided and may_collide(edges):
            raise InputError(
                f"{table.path}: {table.listed(edges.ends)} seem to be two kinds of node, but both "
                f"have the id {shared[0].as_py()!r}. {ask_for_sides()}"
            )
        elif not len(shared) and edges.ends and may_be_sided:
            is_target = np.bincount(edges.pairs[1], minlength=len(edges.ids)) > 0
            edges = edges._replace(sides=is_target.astype(np.int8))
    if edges.bipartite:
        table.note("bipartite, so the ids start with 'source:' or 'target:'")
        return edges._replace(sides=np.asarray(pc.starts_with(edges.ids, "target:"), np.int8))
    if edges.sides is not None:
        targets = int(edges.sides.sum())
        table.note(f"two sides, of {len(edges.ids) - targets:,} sources and {targets:,} targets")
    return edges
