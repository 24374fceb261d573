"""Layers that stand in for PyTorch Geometric's, on the native kernels."""

from typing import Any, NamedTuple

import torch
import torch_geometric.nn
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from gclfast.backend.choice import choose_backend
from gclfast.errors import InputError
from gclfast.ops.csr import Csr
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.linear import linear
from gclfast.ops.operator import is_transformed
from gclfast.ops.sparse import Propagation

__all__ = ["GCNConv"]
_OPTIONS = "improved", "cached", "add_self_loops", "normalize", "aggr", "flow"
_STEPS = "_propagate_", "_message_", "_aggregate_"
_HOOKS = "forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks"


class _Seen(NamedTuple):
    """This tells whether a tensor is still the one from which an adjacency was built."""

    tensor: Tensor | None
    version: int

    @classmethod
    def of(cls, tensor: Tensor | None) -> "_Seen":
        if tensor is None or tensor.is_cpu or tensor.is_inference():
            # A change through NumPy leaves no trace in the version, so a copy is compared.
            return cls(None if tensor is None else tensor.clone(), -1)
        return cls(tensor, tensor._version)

    def is_still(self, tensor: Tensor | None) -> bool:
        if tensor is None or self.tensor is None:
            return tensor is self.tensor
        if self.version >= 0:  # Comparing the values would wait for the GPU.
            return tensor is self.tensor and tensor._version == self.version
        return tensor.device == self.tensor.device and torch.equal(tensor, self.tensor)


class _Built(NamedTuple):
    edges: _Seen
    weights: _Seen
    key: tuple[object, ...]
    matrix: Csr
    transpose: Csr


class GCNConv(torch_geometric.nn.GCNConv):
    """PyG's `GCNConv`, with the same arguments, results and `state_dict`.

    It keeps its normalised adjacency for as long as `edge_index` and `edge_weight` are unchanged,
    so it needs no `cached=True`. PyG's own code runs for what the kernels do not take: sparse
    inputs, weights that need a gradient, half precision, other aggregations, explanations,
    hooks, `torch.func` and `torch.compile`.

    Example:
        >>> layer, edges = gclfast.nn.GCNConv(3, 8), torch.tensor([[0, 1], [1, 2]])
        >>> layer(torch.randn(4, 3), edges).shape
        torch.Size([4, 8])
    """

    _built: _Built | None = None
    _cached_edge_index: Any

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._built = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_built"}

    def __prepare_scriptable__(self) -> torch_geometric.nn.GCNConv:
        """TorchScript gets PyG's layer, with these parameters."""
        options = {name: getattr(self, name) for name in _OPTIONS}
        plain = torch_geometric.nn.GCNConv(self.in_channels, self.out_channels, **options)
        plain.lin, plain.bias = self.lin, self.bias
        return plain

    def _has_hooks(self) -> bool:
        """The kernels call neither `lin` nor the steps of message passing."""
        own = (z for name, z in vars(self).items() if name.startswith(_STEPS) and "hooks" in name)
        return any(own) or any(z for name, z in vars(self.lin).items() if name.endswith(_HOOKS))

    def _suits_kernels(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> bool:
        if torch.compiler.is_compiling() or is_transformed() or torch.jit.is_tracing():
            return False
        given = (x, edge_index) if edge_weight is None else (x, edge_index, edge_weight)
        if not all(isinstance(z, Tensor) and z.layout == torch.strided for z in given):
            return False
        return (
            x.dim() == 2
            and x.numel() > 0
            and x.shape[1] == self.lin.in_channels
            and x.dtype == self.lin.weight.dtype
            and x.dtype in (torch.float32, torch.float64)
            and x.device.type in ("cpu", "cuda")
            and not torch.is_autocast_enabled(x.device.type)
            and (edge_weight is None or not edge_weight.requires_grad)
            and self.aggr in ("add", "sum")
            and not (self.explain or self._has_hooks())
            and type(self).message is torch_geometric.nn.GCNConv.message
            and choose_backend("GCNConv", "auto", x.device).native
        )

    def _adjacency(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> _Built:
        n, built = len(x), self._built
        key = n, x.dtype, x.device, self.normalize, self.improved, self.add_self_loops, self.flow
        if built is not None and built.key == key:
            # With `cached`, PyG keeps the first graph whatever comes later.
            kept = self.cached and self.normalize
            if kept or (built.edges.is_still(edge_index) and built.weights.is_still(edge_weight)):
                return built
        if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
            raise InputError(
                f"GCNConv: edge_index must hold integers in shape (2, edges), got "
                f"{edge_index.dtype} in shape {tuple(edge_index.shape)}."
            )
        ends, values = edge_index.long(), edge_weight
        if ends.numel() and not 0 <= int(ends.min()) <= int(ends.max()) < n:
            raise InputError(
                f"GCNConv: edge_index must lie between 0 and {n - 1}, as x has {n} rows."
            )
        if self.normalize:
            ends, values = self._cached_edge_index or gcn_norm(
                ends, values, n, self.improved, self.add_self_loops, self.flow, x.dtype
            )
            if self.cached:  # PyG's own code must see the same graph.
                self._cached_edge_index = ends, values
        values = (
            x.new_ones(ends.shape[1]) if values is None else values.to(x.dtype).view(ends.shape[1])
        )
        sources, targets = ends if self.flow == "source_to_target" else ends.flip(0)
        matrices = (
            Csr.of_entries(targets, sources, values, n),
            Csr.of_entries(sources, targets, values, n),
        )
        self._built = _Built(_Seen.of(edge_index), _Seen.of(edge_weight), key, *matrices)
        return self._built

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        # PyG reads the next line, to generate the method that its own forward calls.
        # propagate_type: (x: Tensor, edge_weight: Optional[Tensor])
        if not self._suits_kernels(x, edge_index, edge_weight):
            return super().forward(x, edge_index, edge_weight)
        built, weight = self._adjacency(x, edge_index, edge_weight), self.lin.weight.T
        # Bags of words are mostly zeros, which takes less time to find than to multiply.
        words = None if x.requires_grad else kernels_for(x.device).compressed(x)
        if words is not None:
            out = Propagation.apply(weight, words, words.transposed)
            out = Propagation.apply(out, built.matrix, built.transpose)
        # The narrower side is propagated. An input without a gradient saves the way back.
        elif x.shape[1] < weight.shape[1] * (1 if x.requires_grad else 2):
            out = linear(Propagation.apply(x, built.matrix, built.transpose), weight)
        else:
            out = Propagation.apply(linear(x, weight), built.matrix, built.transpose)
        return out if self.bias is None else out.add_(self.bias)
