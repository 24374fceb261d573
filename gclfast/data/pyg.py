"""The forms in which PyG holds edges, labels, splits and batches. Only `as_data` imports it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from scipy import sparse
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler, SubsetRandomSampler

from gclfast.data.column import Column
from gclfast.data.kinds.categories import Categories
from gclfast.data.kinds.numbers import Numbers
from gclfast.data.labels import UNLABELLED
from gclfast.data.matrices import as_array, by_index, dense, summed
from gclfast.data.node_table import NodeTable
from gclfast.errors import InputError
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import column_names, is_pandas
from gclfast.runtime.typing import Matrix, SparseMatrix

_MASKS = ("train_mask", "val_mask", "test_mask")
EDGE_FORMS = ("edge_index", "adj_t", "adj")
_EDGE_COLUMNS = ("edge_type", "edge_time", "time", "edge_forward")
_WEIGHT_NAMES = ("edge_weight", "edge_attr", "weight", "weights", "edge_weights")


class EdgeArrays(NamedTuple):
    pairs: np.ndarray  # The shape should be (2, E), but is not yet checked.
    weights: np.ndarray | None = None  # None means that all weights are 1.
    nodes: int | None = None  # Only a matrix gives the number of nodes. Padding is not counted.
    padding: int = 0  # The matrix has this many rows after those of the nodes.


@dataclass(frozen=True, repr=False)
class Header:
    """Names the columns of an `x`. It is no tuple, which PyG would take apart in a batch."""

    names: tuple[str, ...]
    categories: tuple[tuple[str, ...] | None, ...]  # Each category is one 0/1 column of `x`.

    def __repr__(self) -> str:
        return f"[{len(self.names)}]"

    @classmethod
    def of(cls, table: NodeTable) -> "Header | None":
        """Return None unless the columns can be told from their features again."""
        used = [(c.name, k) for c, k in zip(table.columns, table.kinds, strict=True) if k.width]
        if not used or not all(isinstance(kind, (Numbers, Categories)) for _, kind in used):
            return None
        names, kinds = zip(*used, strict=True)
        return cls(names, tuple(getattr(kind, "categories", None) for kind in kinds))

    def table(self, x: NodeTable) -> NodeTable:
        """Return the table that `x` was made from, unless `x` now has another width."""
        widths = [1 if words is None else len(words) for words in self.categories]
        if sum(widths) != x.width:
            return x
        blocks, columns = np.split(dense(x.matrix), np.cumsum(widths)[:-1], axis=1), []
        for name, words, block in zip(self.names, self.categories, blocks, strict=True):
            if words is None:
                columns.append(Column(name, block[:, 0].astype(np.float64), declared="numbers"))
            else:
                # Each row has at most one 1, so this is its place, or else -1.
                codes = (block != 0) @ np.arange(1, len(words) + 1) - 1
                columns.append(Column(name, codes, words, "categories"))
        return NodeTable(tuple(columns))


def table_of(data: object, edges: EdgeArrays) -> NodeTable | None:
    """Return the nodes' `x`, with the columns of a data frame or of `to_pyg`'s header."""
    if (given := getattr(data, "x", None)) is None:
        return None
    if column_names(given) is not None:
        frame = in_node_order(data, "x", given)
        frame = frame.reset_index(drop=True) if is_pandas(frame) else frame
        return NodeTable.of(_unpadded(frame, edges, "x"))
    table, found = NodeTable.of(features_of(data, edges, "x")), getattr(data, "header", None)
    header, *others = found if isinstance(found, list) and found else [found]
    if not isinstance(header, Header):
        return table
    if any(other != header for other in others):
        raise InputError(
            "The graphs of this Batch differ in their columns or categories. Embed each alone."
        )
    return header.table(table)


def edge_columns(data: object, edges: EdgeArrays) -> dict[str, np.ndarray]:
    """Return copies of the edges' relations and times, under PyG's names for them."""
    found = {name: _optional(getattr(data, name, None)) for name in _EDGE_COLUMNS}
    shape = edges.pairs.shape[1:] if edges.nodes is None else None
    return {name: v.copy() for name, v in found.items() if v is not None and v.shape == shape}


def forward_mask(data: Any, arrows: SparseMatrix) -> torch.Tensor:
    sources, targets = data.edge_index.numpy().copy()
    return torch.from_numpy(np.ravel(arrows[sources, targets]))


def node_types_of(data: object, nodes: int) -> np.ndarray | None:
    types = _optional(getattr(data, "node_type", None))
    return types if types is not None and types.shape == (nodes,) else None


def is_heterogeneous(data: object) -> bool:
    return hasattr(type(data), "to_homogeneous")


def require_homogeneous(data: object, subject: str) -> None:
    if is_heterogeneous(data):
        raise InputError(
            f"{subject} is a HeteroData, and a collection has one kind of node and of edge. Pass "
            "data.to_homogeneous(), whose node_type says which rows are of which kind."
        )


def ids_of(data: object, nodes: int) -> np.ndarray | None:
    ids = getattr(data, "ids", None)
    if (
        isinstance(ids, list)
        and all(isinstance(k, str) for k in ids)
        and len({*ids}) == len(ids) == nodes
    ):
        return np.array(ids, dtype=object)
    return None


def as_tensor(values: np.ndarray) -> torch.Tensor:
    """Return a copy in the types that PyG's layers expect."""
    return torch.from_numpy(values.astype(np.float32 if values.dtype.kind == "f" else np.int64))


def as_data(adjacency: SparseMatrix, x: np.ndarray | None) -> Any:
    from torch_geometric.data import Data

    entries = adjacency.tocoo()
    return Data(
        x=None if x is None else as_tensor(x),
        edge_index=as_tensor(np.stack([entries.row, entries.col])),
        edge_weight=None if (entries.data == 1).all() else as_tensor(entries.data),
        num_nodes=adjacency.shape[0] if x is None else None,
    )


def set_masks(data: Any, splits: Sequence[Any]) -> None:
    """Give each mask a column for each split, or one dimension if there is one."""
    for name, *parts in zip(_MASKS, *splits, strict=True):
        masks = np.stack([np.isin(np.arange(data.num_nodes), part) for part in parts], 1)
        data[name] = torch.from_numpy(masks).squeeze(1)


def edges_of(data: object, owner: str) -> EdgeArrays | None:
    """Read `edge_index` with `edge_weight`, or else the matrix `adj_t` or `adj`."""
    form = next((name for name in EDGE_FORMS if getattr(data, name, None) is not None), None)
    if form is None:
        return None
    if form == "edge_index":
        weights = getattr(data, "edge_weight", None)
        pairs = as_array(f"The edge_index of {owner}", getattr(data, form))
        return EdgeArrays(pairs, None if weights is None else as_array("edge_weight", weights))
    entries = _entries(f"The {form} of {owner}", getattr(data, form))
    pairs = np.stack([entries.col, entries.row] if form == "adj_t" else [entries.row, entries.col])
    size = entries.shape[0]
    nodes = _unpadded_count(data, pairs, size) if form == "adj" else size
    return EdgeArrays(
        pairs, None if (entries.data == 1).all() else entries.data, nodes, size - nodes
    )


def _entries(name: str, matrix: Any) -> sparse.coo_array:
    if isinstance(matrix, Mapping):
        raise InputError(f"{name} is a mapping, as in networkx. Use Graph.from_networkx.")
    # The matrices of torch_sparse are not tensors.
    matrix = matrix.to_scipy(layout="coo") if hasattr(matrix, "to_scipy") else matrix
    if isinstance(matrix, torch.Tensor) and matrix.is_sparse and matrix.dense_dim():
        # Each entry is a vector of edge features, which says only that the edge exists.
        pairs = matrix.detach().cpu().coalesce().indices().numpy()
        matrix = sparse.coo_array((np.ones(pairs.shape[1]), pairs), matrix.shape[:2])
    matrix = as_array(name, matrix)
    square = matrix.ndim in (2, 3) and matrix.shape[0] == matrix.shape[1]
    if not square or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold real numbers in shape (nodes, nodes), got {matrix.dtype} in shape "
            f"{matrix.shape}."
        )
    if isinstance(matrix, np.ndarray) and matrix.ndim == 3:
        if matrix.dtype.kind in "iu":
            warn_caller(
                "A dense adj holds integer edge features, so an edge whose features are all 0 "
                "cannot be told from no edge. Delete edge_attr before ToDense."
            )
        matrix = matrix.any(axis=2)
    entries = summed(matrix)
    entries.eliminate_zeros()
    return entries.tocoo()


def _unpadded_count(data: object, pairs: np.ndarray, size: int) -> int:
    """`ToDense` appends nodes without edges, and gives the real ones in `mask`."""
    mask = _optional(getattr(data, "mask", None))
    if mask is None or mask.dtype != bool or mask.shape != (size,):
        return size
    count = int(mask.sum())
    return count if mask[:count].all() and pairs.max(initial=-1) < count else size


def in_node_order(data: object, name: str, values: Any) -> Any:
    """Order the rows of a pandas object in a `Data`, whose nodes may have `ids`."""
    return by_index(name, values, ids_of(data, len(values))) if is_pandas(values) else values


def features_of(data: object, edges: EdgeArrays, name: str) -> "Matrix | None":
    """Return `x` without the rows that pad it, or None."""
    if (given := getattr(data, "x", None)) is None:
        return None
    return _unpadded(as_array(name, in_node_order(data, name, given)), edges, name)


def _unpadded(x: Any, edges: EdgeArrays, name: str) -> Any:
    if edges.nodes is None or not x.shape or x.shape[0] == edges.nodes:
        return x
    if x.shape[0] != edges.nodes + edges.padding:
        raise InputError(f"{name} has {x.shape[0]} rows, but there are {edges.nodes} nodes.")
    return x[: edges.nodes]


def _optional(values: object) -> np.ndarray | None:
    """Convert what training does not need, and return None if it is no array."""
    try:
        array = None if values is None else as_array("", values)
    except (InputError, TypeError, RuntimeError):
        return None
    return array if isinstance(array, np.ndarray) else None


def weights_name(data: object, edges: EdgeArrays) -> str | None:
    """Return the name of an attribute that has one number for each edge, unless all are 1."""
    count = edges.pairs.shape[-1]
    for name in _WEIGHT_NAMES:
        values = _optional(getattr(data, name, None))
        if values is None or values.dtype.kind not in "iuf":
            continue
        if values.shape in ((count,), (count, 1)) and (values != 1).any():
            return name
    return None


def classes_of(data: object) -> np.ndarray | None:
    """Return `y` if it is a column of classes. Training reads no labels, so any other is fine."""
    y = in_node_order(data, "y", getattr(data, "y", None))
    labels = _optional(y.data if isinstance(y, np.ma.MaskedArray) else y)
    if labels is None or labels.dtype.kind not in "biu" or set(labels.shape[1:]) - {1}:
        return None
    labels = labels.astype(np.int64)
    if isinstance(y, np.ma.MaskedArray):
        labels[np.ma.getmaskarray(y)] = UNLABELLED
    return labels.reshape(-1)


def numbers_of(data: object) -> np.ndarray | None:
    """Return `y` if it is a column of real numbers, where NaN stands for a gap."""
    y = _optional(in_node_order(data, "y", getattr(data, "y", None)))
    if y is None or y.dtype.kind != "f" or set(y.shape[1:]) - {1} or np.isinf(y).any():
        return None
    return y.astype(np.float64).reshape(-1)


def _as_mask(values: np.ndarray, nodes: int) -> np.ndarray | None:
    """Return a mask from a value for each node, or from the indices of some nodes."""
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        return None
    integers = values.dtype.kind in "iu"
    if len(values) == nodes and not (integers and values.max() > 1):
        return values.astype(bool)
    if len(values) and not (integers and -nodes <= values.min() <= values.max() < nodes):
        return None
    mask = np.zeros(nodes, bool)
    mask[values.astype(np.int64)] = True
    return mask


def splits_of(data: object, nodes: int) -> list[list[np.ndarray]]:
    """Return the training, validation and test nodes of each split.

    A mask with a column for each split may stand beside one that all splits share.
    """
    if getattr(data, "train_mask", None) is None:
        return []
    masks = {}
    for name in _MASKS:
        if (given := getattr(data, name, None)) is None:
            continue
        if is_pandas(given) and len(given) == nodes:
            given = in_node_order(data, name, given)
        values = _optional(given)
        several = values is not None and values.ndim == 2 and len(values) == nodes
        columns = [] if values is None else [*values.T] if several else [values]
        found = [mask for column in columns if (mask := _as_mask(column, nodes)) is not None]
        if not found or len(found) < len(columns):
            raise InputError(
                f"{name} has neither a row for each of the {nodes:,} nodes nor indices of them. "
                "Correct it, or delete the masks."
            )
        masks[name] = np.array(found)
    if len({len(mask) for mask in masks.values()} - {1}) > 1:
        raise InputError("The masks differ in their numbers of columns. Give each split one.")
    train, validation = masks["train_mask"], masks.get("val_mask", np.zeros(nodes, bool))
    parts = np.broadcast_arrays(train, validation, masks.get("test_mask", ~(train | validation)))
    return [[np.flatnonzero(mask) for mask in split] for split in zip(*parts, strict=True)]


def _unshuffled(loader: DataLoader) -> DataLoader:
    """Undo `shuffle` and `drop_last`, so that row i of the embeddings is the data set's graph i."""
    sampler, order = loader.sampler, None
    if loader.batch_size is None:
        return loader
    if isinstance(sampler, SubsetRandomSampler):
        order = [int(index) for index in sampler.indices]
    elif not isinstance(sampler, (RandomSampler, SequentialSampler)):
        return loader
    # With its own generator, the loader leaves torch's global one alone.
    return DataLoader(
        loader.dataset,
        loader.batch_size,
        sampler=order,
        collate_fn=loader.collate_fn,
        generator=torch.Generator(),
    )


def _diagonal_blocks(batch: Any) -> Iterator[object]:
    matrix = _entries("The adj_t of a Batch", batch.adj_t).tocsr()
    x = None if batch.x is None else as_array("The x of a Batch", batch.x)
    bounds, y = batch.ptr.tolist(), _optional(batch.y)
    labels = y if y is not None and y.shape[:1] == (len(bounds) - 1,) else None
    for number, (first, end) in enumerate(pairwise(bounds)):
        yield SimpleNamespace(
            adj_t=matrix[first:end, first:end],
            x=None if x is None else x[first:end],
            y=None if labels is None else labels[number],
        )


def _unbatched(batch: Any) -> Iterable[object]:
    """PyG itself takes apart neither stacked dense graphs nor torch's sparse matrices."""
    if not hasattr(batch, "ptr") and getattr(getattr(batch, "adj", None), "ndim", 0) > 2:
        stacked = batch.to_dict()
        return (
            SimpleNamespace(**{name: values[number] for name, values in stacked.items()})
            for number in range(len(batch.adj))
        )
    if hasattr(batch, "ptr") and isinstance(getattr(batch, "adj_t", None), torch.Tensor):
        return _diagonal_blocks(batch)
    if not hasattr(batch, "num_graphs"):
        return [batch]  # It was built by hand, as one graph.
    try:
        return batch.to_data_list()
    except (AttributeError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The graphs of this Batch cannot be told apart ({error}). Pass a list of them."
        ) from error


def single_graphs(graphs: Iterable[object]) -> Iterator[object]:
    """Yield each graph of a list, a data set, a batch, or a loader of batches or of lists."""
    loads = isinstance(graphs, DataLoader)
    if hasattr(graphs, "to_data_list"):
        graphs = [graphs]
    for item in _unshuffled(graphs) if isinstance(graphs, DataLoader) else graphs:
        if hasattr(item, "to_data_list"):
            yield from _unbatched(item)
        elif hasattr(item, "graph_ids"):  # Iterating over a `Collection` gives collections of one.
            yield from cast(Any, item).to_pyg()
        elif loads and isinstance(item, list):
            yield from item
        else:
            yield item
