"""Keeps copies of the labels out of the features of a graph that was made in Python."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gclfast.data.graph import Graph
from gclfast.data.label_copies import RowLabels, label_copies
from gclfast.data.node_table import NodeTable
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.wording import listed


def _row_labels(graph: Graph, table: NodeTable) -> RowLabels | None:
    given = graph.targets
    if given is None and graph.labels is not None:
        given = np.where(graph.labels < 0, np.nan, graph.labels)
    if given is None:
        return None
    rows = np.arange(len(table)) if table.rows is None else table.rows
    values = np.full(len(table), np.nan)
    values[rows[rows >= 0]] = given[rows >= 0]
    return RowLabels(values, graph.targets is not None, np.arange(len(table)))


def without_label_copies(graph: Graph) -> Graph:
    """A copy becomes a constant, so that the model still takes data with all the columns."""
    if graph.table is None or graph.keeps_label_copies:
        return graph
    if (labels := _row_labels(graph, graph.table)) is None:
        return graph
    given = graph.table.values
    if isinstance(given, tuple):
        codes = [
            c.values if c.words is None else np.where(c.values < 0, np.nan, c.values) for c in given
        ]
        copies = label_copies(np.stack(codes, 1), labels)
        names = [given[place].name for place in copies]
        blank = {"values": np.full(len(graph.table), np.nan), "words": None}
        given = tuple(replace(c, **blank) if k in copies else c for k, c in enumerate(given))
    elif copies := label_copies(given, labels):
        names = [str(place) for place in copies]
        given = given * np.isin(np.arange(given.shape[1]), copies, invert=True)
        given = sparse.csr_array(given) if sparse.issparse(given) else given
    if not copies:
        return graph
    note = f"left out the features' column {listed(names)} as a copy of the labels"
    warn_caller(f"The run has {note}.")
    return replace(graph, table=replace(graph.table, values=given), notes=(*graph.notes, note))
