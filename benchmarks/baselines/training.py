"""Two-layer MC-DCD training, as a PyG tutorial has it and as an expert would write it."""

import numpy as np
import torch
from scipy import sparse

from baselines.losses import mc_dcd


class _Baseline:
    """Starts from copies of a gclfast encoder's weights, so that the losses can be compared."""

    def step(self):
        self.optimizer.zero_grad()
        loss = mc_dcd(self.view(), self.view())
        loss.backward()
        self.optimizer.step()
        return loss.item()


class TextbookPyg(_Baseline):
    def __init__(self, graph, config, weights, device):
        from torch_geometric.nn import GCNConv

        self.config = config
        self.x = torch.from_numpy(sparse.csr_array(graph.features).toarray()).to(device)
        self.edges = torch.from_numpy(np.stack(graph.adjacency.nonzero())).long().to(device)
        self.layers = torch.nn.ModuleList(
            GCNConv(*weight.shape, bias=index == 0) for index, weight in enumerate(weights)
        ).to(device)
        for layer, weight in zip(self.layers, weights, strict=True):
            layer.lin.weight.data.copy_(weight.T)
        self.optimizer = torch.optim.Adam(self.layers.parameters(), config.learning_rate)

    def view(self):
        from torch_geometric.utils import dropout_edge, mask_feature

        edges, _ = dropout_edge(self.edges, self.config.edge_drop, force_undirected=True)
        x, _ = mask_feature(self.x, self.config.feature_mask)
        return self.encode(x, edges)

    @torch.no_grad()
    def embed(self):
        return self.encode(self.x, self.edges)

    def encode(self, x, edges):
        return self.layers[1](self.layers[0](x, edges).relu(), edges)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, matrix, transpose, dense):
        ctx.transpose = transpose
        return matrix @ dense

    @staticmethod
    def backward(ctx, gradient):
        return None, None, ctx.transpose @ gradient


def _csr(matrix, device):
    arrays = (torch.from_numpy(array) for array in (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*arrays, matrix.shape, check_invariants=False).to(device)


class ExpertTorch(_Baseline):
    """CSR adjacency, CSR features if sparse, a cached transpose, masked weights and fused Adam."""

    def __init__(self, graph, config, weights, device):
        self.config, self.nodes, self.device = config, graph.node_count, device
        if sparse.issparse(graph.features):
            self.x, self.x_t = (_csr(x.tocsr(), device) for x in (graph.features, graph.features.T))
        else:
            self.x = torch.from_numpy(graph.features).to(device)
            self.x_t = self.x.T
        entries = (graph.adjacency + sparse.identity(self.nodes, format="csr")).tocoo()
        self.rows, self.columns = (
            torch.from_numpy(index).long().to(device) for index in (entries.row, entries.col)
        )
        low, high = torch.minimum(self.rows, self.columns), torch.maximum(self.rows, self.columns)
        pairs, self.pair_of_entry = (low * self.nodes + high).unique(return_inverse=True)
        self.pair_count, self.loops = len(pairs), low == high
        self.first, self.second = (w.detach().clone().to(device).requires_grad_() for w in weights)
        self.bias = torch.zeros(config.width, device=device, requires_grad=True)
        parameters = [self.first, self.second, self.bias]
        self.optimizer = torch.optim.Adam(parameters, config.learning_rate, fused=True)

    def adjacency(self, edge_drop):
        survivors = torch.rand(self.pair_count, device=self.device) >= edge_drop
        kept = survivors[self.pair_of_entry] | self.loops
        rows, columns = self.rows[kept], self.columns[kept]
        degrees = rows.bincount(minlength=self.nodes)
        scales, offsets = degrees.rsqrt(), torch.cat([degrees.new_zeros(1), degrees.cumsum(0)])
        values, shape = scales[rows] * scales[columns], (self.nodes, self.nodes)
        return torch.sparse_csr_tensor(
            offsets.int(), columns.int(), values, shape, check_invariants=False
        )

    def view(self):
        return self.encode(self.config.edge_drop, self.config.feature_mask)

    @torch.no_grad()
    def embed(self):
        return self.encode(0, 0)

    def encode(self, edge_drop, feature_mask):
        adjacency = self.adjacency(edge_drop)
        keep = torch.rand(len(self.first), 1, device=self.device) >= feature_mask
        values = _SparseProduct.apply(self.x, self.x_t, self.first * keep)
        hidden = (_SparseProduct.apply(adjacency, adjacency, values) + self.bias).relu_()
        return _SparseProduct.apply(adjacency, adjacency, hidden @ self.second)
