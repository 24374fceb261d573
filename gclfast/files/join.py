"""Joins edges with the rows of features, for one graph or for a whole collection."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from scipy import sparse

from gclfast.data.edges import Edges
from gclfast.data.graph import Graph
from gclfast.data.limits import require_node_count
from gclfast.data.node_table import NodeTable
from gclfast.files.edge_list import EdgeList
from gclfast.files.features import FeatureRows
from gclfast.files.ids import examples
from gclfast.files.tables.table import positions_in
from gclfast.runtime.wording import counted


def describe_edges(edges: Edges, ids: pa.Array, notes: list[str]) -> None:
    adjacency, weights, loops = edges.adjacency, edges.weights, edges.ends[0] == edges.ends[1]
    weightless = 0 if weights is None else int(((weights == 0) & ~loops).sum())
    repeats = len(loops) - int(loops.sum()) - weightless - adjacency.nnz // 2
    notes.append(f"{counted(len(ids), 'node')}, {counted(adjacency.nnz // 2, 'undirected edge')}")
    if repeats:
        rule = ", of which the repeats add up" if edges.adds_repeats and edges.has_repeats else ""
        notes.append(f"merged {counted(repeats, 'repeated or reversed edge')}{rule}")
    if weights is not None and (negative := int((weights < 0).sum())):
        notes.append(f"{counted(negative, 'edge')} with a negative weight: a relation of their own")
    if loops.any():
        notes.append(f"ignored {counted(int(loops.sum()), 'self-loop')}")
    if weightless:
        notes.append(f"ignored {counted(weightless, 'edge')} of weight 0")
    if weights is not None and (gaps := int(np.isnan(weights).sum())):
        notes.append(f"gave the median weight to {counted(gaps, 'edge')} without one")
    if len(alone := np.flatnonzero(np.diff(adjacency.indptr) == 0)):
        notes.append(
            f"kept {counted(len(alone), 'node')} without edges, such as {examples(ids.take(alone))}"
        )


def describe_gaps(table: NodeTable, ids: pa.Array, notes: list[str]) -> None:
    if isinstance(given := table.values, tuple):
        numbers = [column.values for column in given if column.words is None]
        numbers = [values for values in numbers if not np.isnan(values).all()]
    else:
        numbers = [given.data if sparse.issparse(given) else given]
    if gaps := sum(int(np.isnan(values).sum()) for values in numbers):
        notes.append(
            f"filled in {counted(gaps, 'missing value')} with the column's mean, or with 0 if it "
            "is mostly 0 or only 0 and 1"
        )
    if table.rows is not None and len(absent := np.flatnonzero(table.rows < 0)):
        notes.append(
            f"{counted(len(absent), 'node')} without a row of features, such as "
            f"{examples(ids.take(absent))}: all their values count as missing"
        )


def _sides(given: EdgeList, ids: pa.Array, rows: FeatureRows | None) -> np.ndarray | None:
    """A node that only the features name is on the side that they mostly describe."""
    if given.sides is None:
        return None
    if given.bipartite:
        return np.asarray(pc.starts_with(ids, "target:"), np.int8)
    described = positions_in(given.ids if rows is None else rows.ids, given.ids)
    usual = np.bincount(given.sides[described[described >= 0]], minlength=1).argmax()
    return np.append(given.sides, usual).astype(np.int8)[positions_in(ids, given.ids)]


def joined(given: EdgeList, edges: Edges, rows: FeatureRows | None) -> Graph:
    """Return the graph of all the ids, in sorted order. The ends of `edges` are `given.pairs`."""
    path, notes = given.values.path, given.values.notes
    ids = given.ids if rows is None else pc.unique(pa.concat_arrays([given.ids, rows.ids]))
    require_node_count(len(ids), f"{path} and its features name")
    ids = ids.take(pc.sort_indices(ids))
    edges = replace(edges, node_count=len(ids), ends=positions_in(given.ids, ids)[given.pairs])
    describe_edges(edges, ids, notes)
    table = None
    if rows is not None and rows.table is not None:
        table = rows.table.for_nodes(positions_in(ids, rows.ids))
        describe_gaps(table, ids, notes)
    names = np.array(ids.to_pylist(), dtype=object)
    return Graph(edges, table, ids=names, sides=_sides(given, ids, rows))
