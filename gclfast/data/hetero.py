"""Reads PyG's HeteroData. The nodes stand in the order of its types, as in `to_homogeneous`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gclfast.data import pyg
from gclfast.data.adjacency import checked_edges
from gclfast.data.edges import Edges
from gclfast.data.limits import require_node_count
from gclfast.data.node_table import NodeTable
from gclfast.errors import InputError

_STRAY_SHARE = 0.1


class TypedNodes(NamedTuple):
    names: tuple[str, ...]
    starts: np.ndarray  # Each type has its first row here, and the total follows.

    @classmethod
    def of(cls, data: Any) -> "TypedNodes":
        counts = {name: data[name].num_nodes or 0 for name in data.node_types}
        given = dict(counts)
        for (source, _, target), ends in _edge_indices(data).items():
            for name, nodes in zip((source, target), ends, strict=True):
                needed = int(nodes.max(initial=-1)) + 1
                if nodes.min(initial=0) < 0 or needed > given.get(name, 0) > 0:
                    stray = nodes.min() if nodes.min() < 0 else needed - 1
                    raise InputError(f"An edge names the {name} {stray}, which has no row.")
                counts[name] = max(counts.get(name, 0), needed)
        if not sum(counts.values()):
            raise InputError("The HeteroData has no nodes.")
        require_node_count(sum(counts.values()), "The graph has")
        return cls(tuple(counts), np.cumsum([0, *counts.values()]))

    @property
    def total(self) -> int:
        return int(self.starts[-1])

    @property
    def codes(self) -> np.ndarray:
        return np.arange(len(self.names), dtype=np.int32).repeat(np.diff(self.starts))

    @property
    def ids(self) -> np.ndarray:
        sizes = zip(self.names, np.diff(self.starts), strict=True)
        return np.array([f"{name}:{k}" for name, size in sizes for k in range(size)], dtype=object)

    def rows(self, name: str) -> np.ndarray:
        return np.arange(*self.starts[self.names.index(name) :][:2])


def _edge_indices(data: Any) -> dict[tuple[str, str, str], np.ndarray]:
    found = {}
    for key in data.edge_types:
        if getattr(data[key], "edge_index", None) is None:
            raise InputError(f"The relation {key} has no edge_index. Give it one.")
        ends = pyg.as_array(f"The edge_index of {key}", data[key].edge_index)
        if ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu":
            raise InputError(f"The edge_index of {key} must hold integers in shape (2, edges).")
        found[key] = ends.astype(np.int64)
    return found


def edges_of(data: Any, nodes: TypedNodes) -> Edges:
    """PyG stores a relation once more for its reverse. Only its new edges are kept."""
    given, parts = _edge_indices(data), list[tuple[tuple[str, str, str], np.ndarray, np.ndarray]]()
    for key in sorted(given, key=lambda key: key[1].startswith("rev_")):
        starts = nodes.starts[[nodes.names.index(key[0]), nodes.names.index(key[2])]]
        ends, weights = given[key] + starts[:, None], getattr(data[key], "edge_weight", None)
        weights = None if weights is None else pyg.as_array("edge_weight", weights)
        weights = checked_edges(ends, weights, nodes.total)[1]
        weights = np.ones(ends.shape[1], np.float32) if weights is None else weights
        for other, earlier, _ in (part for part in parts if part[0][::-2] == key[::2]):
            is_new = ~np.isin(
                ends[1] * nodes.total + ends[0], earlier[0] * nodes.total + earlier[1]
            )
            if is_new.sum() <= _STRAY_SHARE * len(is_new):
                key, ends, weights = other, ends[::-1, is_new], weights[is_new]
                break
        parts.append((key, ends, weights))
    if not parts:
        return Edges(nodes.total, np.empty((2, 0), np.int32))
    keys, all_ends, all_weights = zip(*parts, strict=True)
    counts = [*map(len, all_weights)]
    edges = Edges.checked(np.hstack(all_ends), np.hstack(all_weights), nodes.total)
    names, codes = np.unique([key[1] for key in keys], return_inverse=True)
    return replace(
        edges,
        relations=codes.repeat(counts),
        relation_names=tuple(names.tolist()),
        directed_rows=np.repeat([source == target for source, _, target in keys], counts),
    )


def tables_of(data: Any, nodes: TypedNodes) -> dict[str, NodeTable]:
    tables = {}
    for name in (name for name in data.node_types if getattr(data[name], "x", None) is not None):
        if len(own := nodes.rows(name)) == 0:
            continue
        try:
            table, rows = NodeTable.of(data[name].x), np.full(nodes.total, -1)
        except InputError as error:
            raise InputError(f"The x of the type {name!r}: {error}") from error
        if len(table) != len(own):
            raise InputError(f"The type {name!r} has {len(own)} nodes, and {len(table)} rows in x.")
        rows[own] = np.arange(len(own))
        tables[name] = table.for_nodes(rows)
    return tables


def labels_of(data: Any, nodes: TypedNodes) -> tuple[np.ndarray | None, list[list[np.ndarray]]]:
    """Return the labels and the splits of the first type that has a `y`."""
    for name in data.node_types:
        own, classes = nodes.rows(name), pyg.classes_of(data[name])
        given = pyg.numbers_of(data[name]) if classes is None else classes
        if given is not None and len(given) == len(own):
            labels = np.full(nodes.total, np.nan if classes is None else -1)
            labels[own] = given
            splits = pyg.splits_of(data[name], len(own))
            return labels, [[own[part] for part in split] for split in splits]
    return None, []
