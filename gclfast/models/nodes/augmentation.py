"""Makes views with a user's function, and turns its tensors into the kernels' operands."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.backend.operands import Adjacency, DenseFeatures, FeatureMatrix
from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.matrices import DENSE_ABOVE
from gclfast.errors import DivergedError, InputError
from gclfast.features.prepared import PreparedGraph
from gclfast.models.nodes.parts import Augmentation, described, passes_gradient, titled
from gclfast.models.nodes.view import GraphTensors, View
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arithmetic import is_finite


class AugmentedView:
    """A user's encoder reads the tensors, so the operands are made only when they are asked for."""

    def __init__(self, source: View, tensors: GraphTensors, title: str) -> None:
        self.backend, self.layout = source.backend, source.layout
        self._tensors, self._title = tensors, title

    def tensors(self) -> GraphTensors:
        return self._tensors

    @cached_property
    def features(self) -> FeatureMatrix:
        x = self._tensors.x
        if x.requires_grad or not x.is_cpu:
            return DenseFeatures(x, self.backend.linear)
        values = x.numpy()
        filled = values != 0
        if np.count_nonzero(filled) > DENSE_ABOVE * filled.size:
            return self.backend.features(values)
        places = np.divmod(np.flatnonzero(filled), values.shape[1])
        return self.backend.features(sparse.csr_array((values[places], places), values.shape))

    @cached_property
    def adjacency(self) -> Adjacency:
        x, edge_index, edge_weight = self._tensors
        edges, nodes = edge_index.cpu().numpy(), len(x)
        weights = None if edge_weight is None else edge_weight.cpu().numpy()
        matrix = undirected_adjacency(edges, weights, nodes)
        given = sparse.csr_array((edges[0] != edges[1], tuple(edges)), (nodes, nodes))
        if given.count_nonzero() < matrix.nnz:
            warn_caller(
                f"{self._title} returned edges in one direction only. The built-in encoder takes "
                "them as undirected, so an edge stays unless both directions are dropped. In PyG, "
                "pass force_undirected=True."
            )
        return self.backend.adjacency(matrix).normalized()


def _checked(title: str, result: object, shape: torch.Size) -> tuple[Tensor, Tensor]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        found = f"{len(result)} values" if isinstance(result, tuple) else described(result)
        raise InputError(f"{title} must return the pair (x, edge_index), and returned {found}.")
    x, edges = result
    if not (isinstance(x, Tensor) and x.is_floating_point() and x.shape == shape):
        raise InputError(
            f"{title} must return an x of real numbers in shape {tuple(shape)}, and returned "
            f"{described(x)}. The views are compared row by row, so to drop a node, drop its edges."
        )
    integers = isinstance(edges, Tensor) and edges.dtype in (torch.int32, torch.int64)
    if not integers or edges.dim() != 2 or len(edges) != 2:
        raise InputError(
            f"{title} must return an edge_index of integers in shape (2, edges), and returned "
            f"{described(edges)}."
        )
    if edges.numel() and not 0 <= edges.min() <= edges.max() < len(x):
        raise InputError(f"{title} returned an edge to a node outside 0 to {len(x) - 1}.")
    if not is_finite(x := x.to_dense().float()):
        raise DivergedError(f"{title} returned an x with NaN or infinity.")
    return x, edges.long()


def _weights(graph: PreparedGraph, edge_index: Tensor) -> Tensor:
    """Return each edge's weight in the graph. A new edge gets the median one."""
    # scipy cannot index with an array that a tensor owns.
    rows, columns = edge_index.cpu().numpy().copy()
    weights = np.ravel(graph.adjacency[rows, columns]) if len(rows) else np.empty(0, np.float32)
    if not weights.all():
        weights[weights == 0] = np.median(graph.adjacency.data)
    return torch.from_numpy(weights).to(edge_index.device)


def augmented(view: View, function: Augmentation, graph: PreparedGraph) -> View:
    title, (x, edge_index, edge_weight) = titled("augment", function), view.tensors()
    # The scaling may have appended a column, which the function does not expect.
    x, appended = x[:, : graph.feature_count].contiguous(), x[:, graph.feature_count :]
    shape, device = x.shape, x.device
    x, edge_index = (z.to(device) for z in _checked(title, function(x, edge_index), shape))
    passes_gradient("augment", function, x, [])
    x = torch.cat([x, appended], 1) if appended.numel() else x.contiguous()
    ranks = view.layout.ranks
    if ranks.group is not None:
        sums = int(edge_index.prod(0).sum()), float(x.detach().sum(dtype=torch.float64))
        if not np.allclose(ranks.objects(sums), sums, rtol=1e-12, atol=0):
            raise InputError(
                f"{title} gave the ranks different views. Draw from torch's, NumPy's or Python's "
                "global generator, which is seeded alike on all of them."
            )
    weights = None if edge_weight is None else _weights(graph, edge_index)
    return AugmentedView(view, GraphTensors(x, edge_index, weights), title)
