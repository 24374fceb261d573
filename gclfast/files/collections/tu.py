"""Reads the TU format (Morris et al. 2020), which numbers nodes from 1 across all graphs."""

from pathlib import Path, PurePosixPath

import numpy as np

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, offsets_of
from gclfast.errors import InputError, option
from gclfast.files.tables.archive import Archive
from gclfast.runtime.wording import listed

URL = "https://www.chrsmrrs.com/graphkerneldatasets"
_EDGES, _INDICATOR = "_A.txt", "_graph_indicator.txt"
_UNUSED, _TARGETS = ("_edge_labels.txt", "_edge_attributes.txt"), "_graph_attributes.txt"


def _prefix(archive: Archive) -> str:
    found = [name.removesuffix(_EDGES) for name in archive.names if name.endswith(_EDGES)]
    if not found:
        raise InputError(
            f"{archive.path} has no file named like NAME{_EDGES}. A TU data set is a folder or a "
            f"zip with NAME{_EDGES} and NAME{_INDICATOR}. For a table, pass its file."
        )
    if len(found) > 1:
        raise InputError(f"{archive.path} holds {len(found)} data sets: {listed(found)}. Pass one.")
    return found[0]


def _owners(archive: Archive, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the graphs' ids, and each node's graph from 0."""
    ids, owners = np.unique(archive.table(name, np.int64, 1)[:, 0], return_inverse=True)
    if len(ids) == 0:
        raise InputError(f"{archive.path / name} is empty. It must name the graph of each node.")
    expected = np.arange(len(ids)) + (ids[0] != 0)
    if (gaps := np.flatnonzero(ids != expected)).size:
        raise InputError(
            f"{archive.path / name} gives graph {expected[gaps[0]]} no nodes, but has graph "
            f"{ids[gaps[0]]}. Number the graphs from 1, without gaps."
        )
    return ids, owners.astype(np.int32)


def _edges(archive: Archive, prefix: str, ids: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return the edges in shape (2, edges), with the nodes numbered from 0."""
    name, indicator = prefix + _EDGES, PurePosixPath(prefix + _INDICATOR).name
    edges = archive.table(name, np.int32, 2).T
    if edges.size == 0:
        raise InputError(f"{archive.path / name} is empty. Check that it was saved in full.")
    if not 1 <= edges.min() <= edges.max() <= len(owners):
        stray = edges.min() if edges.min() < 1 else edges.max()
        remedy = "The TU format counts from 1" if stray < 1 else "That file may be cut short"
        raise InputError(
            f"{archive.place(name, (edges == stray).any(0).argmax())} names node {stray}, but "
            f"{indicator} lists the nodes 1 to {len(owners):,}. {remedy}."
        )
    edges -= 1
    if (crossing := np.flatnonzero(owners[edges[0]] != owners[edges[1]])).size:
        ends = (f"node {node + 1} of graph {ids[owners[node]]}" for node in edges[:, crossing[0]])
        raise InputError(
            f"{archive.place(name, crossing[0])} is an edge between two graphs: "
            f"{' and '.join(ends)}. Remove the edge, or correct {indicator}."
        )
    return edges


def _target(attributes: np.ndarray | None, column: str | None, stem: str) -> np.ndarray | None:
    """Return the named column of the graphs' attributes, or else the only one."""
    width = 0 if attributes is None else attributes.shape[1]
    number = str(width) if column == "last" else column or "1"
    if column is not None and not (number.isdecimal() and 1 <= int(number) <= width):
        raise InputError(
            f"{option('label_column')} names a column of {stem}{_TARGETS} by its position, and "
            f"there are {width}. Correct it, or leave it out."
        )
    if attributes is None or (column is None and width > 1):
        return None
    return attributes[:, int(number) - 1]


def read_tu(path: Path, label_kind: str | None = None, column: str | None = None) -> Collection:
    """Read a folder, or a zip in place. `column` makes one of the graphs' attributes the labels."""
    archive = Archive(path)
    prefix = _prefix(archive)
    stem = PurePosixPath(prefix).name
    ids, owners = _owners(archive, prefix + _INDICATOR)

    def optional(suffix: str, dtype: type[np.number], noun: str, count: int) -> np.ndarray | None:
        if prefix + suffix not in archive.names:
            return None
        values = archive.table(prefix + suffix, dtype, 1 if suffix == "_graph_labels.txt" else None)
        reason = f"{stem}{_INDICATOR} has {count:,} {noun}"
        archive.require_rows(prefix + suffix, len(values), count, reason)
        return values

    node_labels = optional("_node_labels.txt", np.int64, "nodes", len(owners))
    attributes = optional("_node_attributes.txt", np.float64, "nodes", len(owners))
    graph_labels = optional("_graph_labels.txt", np.float64, "graphs", len(ids))
    wanted = column is not None or graph_labels is None
    given = optional(_TARGETS, np.float64, "graphs", len(ids)) if wanted else None
    if (targets := _target(given, column, stem)) is not None:
        graph_labels, label_kind = targets[:, None], label_kind or "numbers"
    unused = _UNUSED if targets is not None else (*_UNUSED, _TARGETS)
    edges = _edges(archive, prefix, ids, owners)
    # These are not used, but only their length can show that the list of edges is cut short.
    for name in sorted({prefix + suffix for suffix in _UNUSED} & set(archive.names)):
        rows, count = sum(len(block.lines) for block in archive.blocks(name)), edges.shape[1]
        archive.require_rows(name, rows, count, f"{stem}{_EDGES} has {count:,} edges")

    if (np.diff(owners) < 0).any():
        order = np.argsort(owners, kind="stable")
        edges = np.argsort(order).astype(np.int32)[edges]
        node_labels, attributes = (x if x is None else x[order] for x in (node_labels, attributes))
    labels, class_names, targets = None, None, None
    if graph_labels is not None and (label_kind == "numbers" or (graph_labels % 1).any()):
        if label_kind == "classes":
            raise InputError(f"{stem}_graph_labels.txt has fractions. Classes are whole numbers.")
        targets = graph_labels[:, 0]
    elif graph_labels is not None:
        classes, labels = np.unique(graph_labels[:, 0], return_inverse=True)
        class_names = tuple(str(int(value)) for value in classes)
    found = {
        "node labels": node_labels is not None,
        "node attributes": attributes is not None,
        f"graph labels in {len(class_names or ())} classes": labels is not None,
        "graph labels that are real numbers": targets is not None,
    }
    parts = ", ".join(name for name in found if found[name]) or "edges alone"
    notes = [f"{stem}: {len(ids):,} graphs, with {parts}"]
    notes += [f"{stem}{suffix}: not used" for suffix in unused if prefix + suffix in archive.names]
    if given is not None and targets is None and labels is None:
        notes.append(
            f"{option('label_column')} makes one of its {given.shape[1]} columns the labels"
        )
    sizes = np.bincount(owners)
    offsets = offsets_of(sizes)
    if (bare := sizes[np.searchsorted(offsets, edges.max(), side="right") :]).max(initial=0) > 1:
        first = ids[-len(bare)]
        notes.append(f"{stem}{_EDGES}: no edges from graph {first} on, so it may be cut short")
    adjacency, names = undirected_adjacency(edges, None, len(owners)), ids.astype(str)
    arrays = adjacency, offsets, node_labels, attributes, labels
    return Collection(
        *arrays, ids=names, class_names=class_names, notes=tuple(notes), targets=targets
    )
