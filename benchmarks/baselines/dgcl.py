"""DGCL as it is usually written with PyG: a layer for each channel, and a view for each graph."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GINConv, global_add_pool, global_mean_pool
from torch_geometric.utils import subgraph


def _linear(weight, bias):
    layer = nn.Linear(*weight.shape)
    layer.load_state_dict({"weight": weight.T, "bias": bias})
    return layer


def _mlp(first, second, columns, group):
    """Channel `group` of two of gclfast's layers."""
    weight = first.weight[0, :, columns] if len(first.weight) == 1 else first.weight[group]
    return nn.Sequential(
        _linear(weight, first.bias[columns]),
        nn.ReLU(inplace=True),
        _linear(second.weight[group], second.bias[columns]),
    )


class _Layer(nn.Module):
    def __init__(self, source, columns=slice(None), group=0):
        super().__init__()
        self.convolution = GINConv(nn.Identity())
        # Assigned afterwards, because GINConv resets the weights that it is given.
        self.convolution.nn = _mlp(source.first, source.second, columns, group)
        state = source.normalization.state_dict()
        names = {
            "weight": "scale",
            "bias": "shift",
            "running_mean": "mean",
            "running_var": "variance",
        }
        self.normalization = nn.BatchNorm1d(len(state["mean"][columns]))
        self.normalization.load_state_dict(
            {name: state[ours][columns] for name, ours in names.items()}
        )

    def forward(self, x, edge_index):
        return self.normalization(self.convolution(x, edge_index).relu())


class TextbookEncoder(nn.Module):
    """Starts from the weights of one of gclfast's encoders."""

    def __init__(self, source, pooling="sum"):
        super().__init__()
        factors, width = source.prototypes.shape
        parts = [(slice(k * width, (k + 1) * width), k) for k in range(factors)]
        self.shared = nn.ModuleList(_Layer(layer) for layer in source.layers[:-1])
        self.channels = nn.ModuleList(_Layer(source.layers[-1], *part) for part in parts)
        self.heads = nn.ModuleList(_mlp(source.hidden, source.output, *part) for part in parts)
        self.prototypes = nn.Parameter(source.prototypes.detach().clone())
        self.pool = global_add_pool if pooling == "sum" else global_mean_pool

    def forward(self, batch):
        x = batch.x
        for layer in self.shared:
            x = layer(x, batch.edge_index)
        nodes = (channel(x, batch.edge_index) for channel in self.channels)
        pooled = (self.pool(values, batch.batch, batch.num_graphs) for values in nodes)
        return torch.cat([head(values) for head, values in zip(self.heads, pooled, strict=True)], 1)


def _induced(graph, nodes):
    edges, _ = subgraph(nodes, graph.edge_index, relabel_nodes=True, num_nodes=len(graph.x))
    return Data(graph.x[nodes], edges)


class TextbookDgcl:
    def __init__(self, collection, features, encoder, config, device):
        self.config, self.device, self.random = config, device, np.random.default_rng(0)
        self.encoder = TextbookEncoder(encoder).to(device)
        self.optimizer = torch.optim.Adam(
            self.encoder.parameters(), config.learning_rate, fused=True
        )
        self.graphs, self.neighbors = [], []
        for first, last in zip(collection.offsets, collection.offsets[1:], strict=False):
            matrix = collection.adjacency[first:last, first:last]
            edges = torch.from_numpy(np.array(matrix.nonzero(), np.int64))
            self.graphs.append(Data(torch.from_numpy(features[first:last]), edges))
            self.neighbors.append(matrix.tolil().rows)

    def _drop_nodes(self, graph, _):
        count = len(graph.x)
        return _induced(graph, torch.randperm(count)[int(count * self.config.node_drop) :])

    def _perturb_edges(self, graph, _):
        pairs = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]
        count = self.random.binomial(pairs.shape[1], self.config.edge_add)
        kept = pairs[:, torch.rand(pairs.shape[1]) >= self.config.edge_drop]
        pairs = torch.cat([kept, torch.randint(len(graph.x), (2, count))], 1)
        return Data(graph.x, torch.cat([pairs, pairs.flip(0)], 1))

    def _mask_features(self, graph, _):
        x = graph.x.clone()
        nodes = torch.randperm(len(x))[: int(len(x) * self.config.feature_mask)]
        x[nodes] = torch.normal(0.5, 0.5, (len(nodes), x.shape[1]))
        return Data(x, graph.edge_index)

    def _walk(self, graph, neighbors):
        visited, frontier = set(), {int(self.random.integers(len(graph.x)))}
        while frontier and len(visited) < max(self.config.subgraph_share * len(graph.x), 1):
            visited.add(node := list(frontier)[self.random.integers(len(frontier))])
            frontier = frontier.union(neighbors[node]) - visited
        return _induced(graph, torch.tensor(sorted(visited)))

    def _view(self, index):
        choices = self._drop_nodes, self._perturb_edges, self._mask_features, self._walk
        return choices[self.random.integers(4)](self.graphs[index], self.neighbors[index])

    def loss(self, indices):
        prototypes, temperature = self.encoder.prototypes, self.config.temperature
        lists = [self.graphs[index] for index in indices], [self._view(index) for index in indices]
        outputs = (self.encoder(Batch.from_data_list(graphs).to(self.device)) for graphs in lists)
        z, other = (functional.normalize(v.view(-1, *prototypes.shape), dim=2) for v in outputs)
        prior = ((z * functional.normalize(prototypes)).sum(2) / temperature).log_softmax(1)
        scores = torch.einsum("ikd,jkd->kij", z, other) / temperature
        own = torch.eye(len(z), dtype=torch.bool, device=self.device)
        contrast = scores.diagonal(dim1=1, dim2=2) - scores.masked_fill(own, -math.inf).logsumexp(2)
        return -(prior + contrast.T).logsumexp(1).mean()

    def epoch(self):
        count, losses = len(self.graphs), []
        steps = math.ceil(count / self.config.batch_size)
        for indices in np.array_split(self.random.permutation(count), steps):
            self.optimizer.zero_grad()
            loss = self.loss(indices)
            loss.backward()
            self.optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()
