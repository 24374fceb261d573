"""Reads networkx's graphs, without importing it. The nodes keep their order."""

import numbers
import sys
import zlib
from types import SimpleNamespace
from typing import Any

import numpy as np

from gclfast.data.labels import UNLABELLED
from gclfast.data.matrices import as_array, dense
from gclfast.errors import InputError
from gclfast.runtime.alerts import warn_caller


def is_networkx(value: object) -> bool:
    library = sys.modules.get("networkx")
    return library is not None and isinstance(value, library.Graph)


def ids_of(graph: Any) -> np.ndarray:
    named: dict[str, object] = {}
    for node in graph:
        if named.setdefault(str(node), node) is not node:
            raise InputError(
                f"The nodes {named[str(node)]!r} and {node!r} have the same id as text. Rename one."
            )
    return np.array([*named], dtype=object)


def pairs_of(graph: Any) -> np.ndarray:
    places = {node: index for index, node in enumerate(graph)}
    ends = (places[end] for edge in graph.edges() for end in edge)
    return np.fromiter(ends, np.int64).reshape(-1, 2).T


def weights_of(graph: Any) -> np.ndarray | None:
    """Return the attribute `weight`, if any edge has it. As in files, a gap gets the median."""
    weights = []
    for source, target, weight in graph.edges(data="weight"):
        if weight is not None and not (isinstance(weight, numbers.Real) and not weight < 0):
            raise InputError(
                f"The edge from {source!r} to {target!r} has the weight {weight!r}, and needs a "
                "number of at least 0."
            )
        weights.append(weight)
    values = np.array(weights, np.float64)
    if (gaps := np.isnan(values)).all():
        return None
    values[gaps] = np.median(values[values > 0]) if (values > 0).any() else 1
    return values


def edge_columns(graph: Any) -> dict[str, np.ndarray]:
    """Return the edges' other attributes, with None where an edge lacks one."""
    edges = [values for _, _, values in graph.edges(data=True)]
    names = dict.fromkeys(name for values in edges for name in values if name != "weight")
    return {str(k): np.fromiter((values.get(k) for values in edges), object) for k in names}


def _attribute(graph: Any, name: str, owner: str) -> list[Any] | None:
    """Return an attribute that all nodes have, or None if none has it."""
    values = dict(graph.nodes(data=name))
    lacking = [node for node, value in values.items() if value is None]
    if 0 < len(lacking) < len(values):
        raise InputError(
            f"Node {lacking[0]!r} of {owner} lacks the attribute {name!r}, which others have."
        )
    return None if lacking or not values else [*values.values()]


def features_of(graph: Any, owner: str) -> np.ndarray | None:
    """Return the attribute `x` if it holds vectors. A single number there is a drawing's place."""
    if all(np.isscalar(x) for _, x in graph.nodes(data="x", default=0)):
        return None
    name = f"The attribute x of {owner}"
    rows = [np.atleast_1d(dense(as_array(name, x))) for x in _attribute(graph, "x", owner) or ()]
    if len(shapes := {row.shape for row in rows}) > 1:
        raise InputError(f"{name} must have one shape for all nodes, got {sorted(shapes)[:3]}.")
    return np.stack(rows)


def warn_of_unused_vectors(graph: Any) -> None:
    """Name an attribute that looks like features, in a graph that is taken to have none."""
    for name, value in next(iter(graph.nodes.values())).items():
        if name != "pos" and (isinstance(value, (list, tuple)) or getattr(value, "ndim", 0)):
            warn_caller(
                f"The nodes' vector {name!r} is not used, so the features come from the edges. "
                "To use it, name it x."
            )
            return


def in_node_order(graph: Any, frame: Any) -> Any:
    """Return the row of each node from a data frame whose index has the ids."""
    index = frame.index.to_flat_index().map(str)
    if not index.is_unique:
        raise InputError(f"The features' index repeats {index[index.duplicated()][0]!r}.")
    rows = index.get_indexer(ids := ids_of(graph))
    if (rows < 0).any():
        raise InputError(
            f"The features' index lacks the node {ids[rows < 0][0]!r}. Index them by the nodes, "
            "pass an array in the order of the nodes, or let read_graph join them."
        )
    for name, column in frame.items() if frame.ndim == 2 and not any(frame.index.names) else ():
        whole = column.dtype.kind in "iu" and column.is_unique
        if whole and {*ids} <= {*(cells := column.map(str))} and (cells != index).any():
            raise InputError(
                f"The features' column {name!r} has the nodes, in another order than their index. "
                f'Call set_index({name!r}), or rename_axis("id") if the index is right.'
            )
    return frame.iloc[rows].set_axis(ids)


def sides_of(graph: Any) -> np.ndarray | None:
    """Return the attribute `bipartite`, if it is 0 or 1 on every node and all edges cross."""
    sides = dict(graph.nodes(data="bipartite"))
    marked = all(np.isscalar(side) for side in sides.values()) and {*sides.values()} == {0, 1}
    if not marked or any(sides[u] == sides[v] for u, v in graph.edges()):
        return None
    return np.array([*sides.values()], np.int8)


def classes_of(graph: Any) -> tuple[np.ndarray | None, tuple[str, ...] | None]:
    """Return the attribute `y` if it holds classes, and their names if those are words."""
    values = [getattr(y, "tolist", lambda y=y: y)() for _, y in graph.nodes(data="y")]
    values = [y if y == y else None for y in values]  # NaN is a gap.
    known = [y for y in values if y is not None]
    if known and all(isinstance(y, int) for y in known):
        return np.array([UNLABELLED if y is None else y for y in values], np.int64), None
    if not (known and all(isinstance(y, str) for y in known)):
        return None, None
    codes = {name: code for code, name in enumerate(sorted(set(known)))}
    return np.array([codes.get(y, UNLABELLED) for y in values], np.int64), tuple(codes)


def as_record(graph: Any, owner: str) -> SimpleNamespace:
    """Return one graph of a collection with the attributes of a PyG `Data`."""
    x = features_of(graph, owner)
    if x is None and (labels := _attribute(graph, "label", owner)) is not None:
        # A checksum gives a word the same number in every collection.
        codes = (
            k if isinstance(k, numbers.Integral) else zlib.crc32(str(k).encode()) for k in labels
        )
        x = np.fromiter(codes, np.int64)
    names = (
        () if x is not None else (name for _, values in graph.nodes(data=True) for name in values)
    )
    return SimpleNamespace(
        edge_index=pairs_of(graph),
        edge_weight=weights_of(graph),
        x=x,
        y=graph.graph.get("y"),
        num_nodes=len(graph),
        unused_attribute=next(iter(names), None),
    )
