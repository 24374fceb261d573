"""Keeps copies of the labels out of the features of data that was made in Python."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.data.label_copies import RowLabels, label_copies, label_values
from gclfast.data.node_table import NodeTable
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.wording import listed


def _row_labels(graph: Graph, table: NodeTable) -> RowLabels | None:
    if (given := label_values(graph.labels, graph.targets)) is None:
        return None
    rows = np.arange(len(table)) if table.rows is None else table.rows
    values = np.full(len(table), np.nan)
    values[rows[rows >= 0]] = given[rows >= 0]
    return RowLabels(values, graph.targets is not None, np.arange(len(table)))


def _blanked(table: NodeTable, labels: RowLabels) -> tuple[NodeTable, list[str]]:
    """A copy becomes a constant, so that the model still takes data with all the columns."""
    if isinstance(given := table.values, tuple):
        codes = [
            c.values if c.words is None else np.where(c.values < 0, np.nan, c.values) for c in given
        ]
        copies = label_copies(np.stack(codes, 1), labels)
        names = [given[place].name for place in copies]
        blank = {"values": np.full(len(table), np.nan), "words": None}
        given = tuple(replace(c, **blank) if k in copies else c for k, c in enumerate(given))
    elif names := [*map(str, copies := label_copies(given, labels))]:
        given = given * np.isin(np.arange(given.shape[1]), copies, invert=True)
        given = sparse.csr_array(given) if sparse.issparse(given) else given
    return replace(table, values=given) if names else table, names


def _blanked_graph(graph: Graph) -> Graph:
    tables, names = dict[str, NodeTable](), list[str]()
    for key, table in ({"": graph.table} if graph.table is not None else graph.tables).items():
        if graph.keeps_label_copies or (labels := _row_labels(graph, table)) is None:
            return graph
        tables[key], found = _blanked(table, labels)
        names += found
    if not names:
        return graph
    note = f"left out the features' column {listed(names)} as a copy of the labels"
    graph = replace(graph, notes=(*graph.notes, note))
    return replace(graph, tables=tables) if graph.tables else replace(graph, table=tables[""])


def without_label_copies(data: Graph | Collection) -> Graph | Collection:
    found = _blanked_graph(data) if isinstance(data, Graph) else data.without_label_copies()
    if found is not data:
        warn_caller(f"The run has {found.notes[-1]}.")
    return found
