"""Keeps copies of the labels out of the features of a graph that no reader has made."""

from dataclasses import replace

import numpy as np

from gclfast.data.graph import Graph
from gclfast.data.items import Items
from gclfast.data.label_copies import RowLabels, label_copies
from gclfast.data.matrices import checked_features
from gclfast.data.node_table import NodeTable
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.wording import listed


def _row_labels(graph: Graph) -> RowLabels | None:
    items, rows = Items.of(graph), np.arange(graph.node_count)
    if items.targets is not None:
        return RowLabels(items.targets, True, rows)
    if items.labels is None:
        return None
    return RowLabels(np.where(items.labels < 0, np.nan, items.labels), False, rows)


def without_label_copies(graph: Graph) -> Graph:
    """A copy becomes a constant, so that the model still takes data with all the columns."""
    if graph.table is None or (labels := _row_labels(graph)) is None:
        return graph
    given = graph.table.values
    if isinstance(given, tuple):
        codes = [
            c.values if c.words is None else np.where(c.values < 0, np.nan, c.values) for c in given
        ]
        copies = label_copies(np.stack(codes, 1), labels)
        names = [given[place].name for place in copies]
        blank = {"values": np.full(graph.node_count, np.nan), "words": None}
        given = tuple(replace(c, **blank) if k in copies else c for k, c in enumerate(given))
    elif copies := label_copies(given, labels):
        names = [str(place) for place in copies]
        given = given * np.isin(np.arange(given.shape[1]), copies, invert=True)
        given = checked_features(given)
    if not copies:
        return graph
    note = f"left out the features' column {listed(names)} as a copy of the labels"
    warn_caller(f"The run has {note}.")
    return replace(graph, table=NodeTable(given), notes=(note,))
