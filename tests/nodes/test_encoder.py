import numpy as np
import pytest
import torch
from scipy import sparse
from torch_geometric.nn import GCNConv

import gclfast
from gclfast.backend.native import NativeBackend
from gclfast.backend.operands import hidden_columns, without_columns
from gclfast.data.graph import Graph
from gclfast.features.nodes import prepared
from gclfast.features.prepared import PreparedGraph
from gclfast.models.checkpoints import training_digest
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.gcn import Gcn
from gclfast.models.nodes.scaling import FeatureScaling
from support.inputs import noise, random_graph

CPU = torch.device("cpu")


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize(("density", "weighted"), [(0.1, False), (1.0, True)])
def test_values_and_gradients_equal_pygs_gcn(isa, layers, density, weighted):
    graph = random_graph(61, 23, density, weighted=weighted)
    encoder = Gcn(23, NodeConfig(width=19, layers=layers))
    for bias in encoder.biases:
        bias.data = 0.1 * noise(19, dtype=torch.float32)
    output = encoder(encoder.whole_view(NativeBackend(CPU), prepared(graph)))

    entries = graph.adjacency.tocoo()
    edges = torch.from_numpy(np.stack([entries.row, entries.col])).long()
    expected = torch.from_numpy(sparse.csr_array(graph.features).toarray())
    for index, weight in enumerate(encoder.weights):
        hidden = index < layers - 1
        parameters = {"lin.weight": weight.T} | ({"bias": encoder.biases[index]} if hidden else {})
        inputs = expected, edges, torch.from_numpy(entries.data)
        expected = torch.func.functional_call(
            GCNConv(*weight.shape, bias=hidden), parameters, inputs
        )
        expected = expected.relu() if hidden else expected

    torch.testing.assert_close(output, expected)
    direction, parameters = noise(61, 19, dtype=torch.float32), list(encoder.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(z, parameters, direction) for z in (output, expected))
    )


def test_a_feature_mask_hides_an_exact_share_of_random_columns():
    backend = NativeBackend(CPU)
    masks = torch.stack(
        [~backend.kept_columns(key, 100, hidden_columns(100, 0.29)) for key in range(300)]
    )
    assert (masks.sum(1) == 29).all()
    assert (masks.float().mean(0) - 0.29).abs().max() < 0.1


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_scaling_standardises_sparse_and_dense_features_alike(storage):
    values = random_graph(80, 6, 0.15).features.toarray() * np.float32([1, 10, 100, 1e-3, 1, 1])
    values[:, 4:] = 0, 0.1
    scaling = FeatureScaling(6)
    scaling.fit(PreparedGraph(sparse.eye_array(80), 6, True, lambda: storage(values)))
    features = scaling.features(NativeBackend(CPU), storage(values))
    seen = without_columns(features, torch.arange(6) != 1, 1).project(torch.eye(6))
    np.testing.assert_allclose(seen.mean(0), 0, atol=1e-6)
    np.testing.assert_allclose(seen.std(0, correction=0), [1, 0, 1, 1, 0, 0], atol=1e-6)


def test_a_joined_readout_centres_new_graphs_as_it_did_the_training_graph():
    graph, backend = random_graph(50, 7, 1.0), NativeBackend(CPU)
    encoder = Gcn(7, NodeConfig(width=5, readout="output+hidden+own"))
    view = encoder.whole_view(backend, prepared(graph))
    encoder.calibrate(lambda: view)
    blocks = encoder.embed(view).split(5, 1)
    own = torch.from_numpy(graph.features) @ encoder.weights[0]
    for block, raw in ((blocks[0], encoder(view)), (blocks[2], own)):
        torch.testing.assert_close(block, torch.nn.functional.normalize(raw - raw.mean(0)))
    isolated = Graph.from_arrays(np.empty((2, 0), dtype=int), graph.features[-1:])
    torch.testing.assert_close(
        encoder.embed(encoder.whole_view(backend, prepared(isolated))), torch.cat(blocks, 1)[-1:]
    )


def test_scaling_in_blocks_changes_no_embedding_and_no_checksum(monkeypatch):
    graph = gclfast.load_dataset("synthetic", nodes=300)
    features = graph.features * np.random.default_rng(0).uniform(1, 9, graph.features.shape[1])
    graph, found = Graph.from_scipy(graph.adjacency, sparse.csr_array(features)), []
    for values in (1 << 22, 500):
        monkeypatch.setattr("gclfast.data.scaling._BLOCK_VALUES", values)
        model = gclfast.NodeEmbedder(width=8, epochs=1, preprocess="all")
        found.append((training_digest(graph, model.config), model.fit_transform(graph)))
    assert found[0][0] == found[1][0] and torch.equal(found[0][1], found[1][1])
