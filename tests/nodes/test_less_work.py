"""The default recipe's shortcuts give what the long way does. All data here is generated."""

import numpy as np
import pytest
import torch

import gclfast
from gclfast.data.checksums import adjacency_checksum
from gclfast.data.edges import Edges
from gclfast.data.graph import Graph
from gclfast.features import nodes
from gclfast.models.nodes import blocks
from gclfast.runtime.counter_rng import draws, sample
from support.inputs import random_graph

pytestmark = pytest.mark.filterwarnings("ignore:The loss rose")
SETTINGS = {"width": 24, "epochs": 3, "batch_nodes": 60, "device": "cpu"}


@pytest.mark.parametrize("density", [0.05, 1.0], ids=["sparse", "dense"])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_epoch_on_the_batchs_rows_equals_one_on_all(density, weighted):
    graph, states = random_graph(400, 50, density, weighted=weighted), []
    for backend in ("native", "torch"):
        model = gclfast.NodeEmbedder(**SETTINGS, backend=backend).fit(graph)
        states.append(([epoch.loss for epoch in model.history], model.encoder.weights[0]))
    torch.testing.assert_close(*states, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kept_up_to", [0, 1000])
@pytest.mark.parametrize("features", [True, False])
def test_the_rows_of_a_fit_are_those_of_a_later_transform(monkeypatch, kept_up_to, features):
    graph = random_graph(400, 90)
    graph = graph if features else Graph.from_scipy(graph.adjacency)
    usual = gclfast.NodeEmbedder(**SETTINGS).fit(graph).transform(graph)
    monkeypatch.setattr(blocks, "KEPT_UP_TO_NODES", kept_up_to)
    found = (model := gclfast.NodeEmbedder(**SETTINGS)).fit_transform(graph)
    assert torch.equal(found, model.transform(graph))
    assert (found - usual).norm() <= 1e-3 * usual.norm()


def test_a_huge_graph_gets_narrower_blocks_which_its_file_remembers(monkeypatch, tmp_path):
    monkeypatch.setattr(nodes, "_MOST_VALUES", 400 * 100)
    graph = Graph.from_scipy(random_graph(400, 1).adjacency)
    found = (model := gclfast.NodeEmbedder(**SETTINGS)).fit_transform(graph)
    assert model.known_nodes.rows.shape == (400, 64) and len(model.encoder.blend.landmarks) == 64
    model.save(tmp_path)
    assert torch.equal(gclfast.NodeEmbedder.load(tmp_path, device="cpu").transform(graph), found)


def test_a_small_sample_has_the_lowest_draws_in_order():
    expected = np.argsort(draws(5, torch.arange(100_000)).numpy())[:99]
    assert sample(5, 100_000, 99, torch.device("cpu")).tolist() == expected.tolist()


@pytest.mark.parametrize("both_ways", [False, True])
def test_repeats_are_counted_as_weights_of_1_would_be(both_ways):
    ends = np.random.default_rng(0).integers(12, size=(2, 150), dtype=np.int32)
    ends = np.hstack([ends, ends[::-1]]) if both_ways else ends
    counted, weighted = Edges(12, ends), Edges(12, ends, np.ones(ends.shape[1], np.float32))
    for unit, power in ((1, 1), (2, 0.4)):
        found, expected = (z.adjacency_in(unit, power) for z in (counted, weighted))
        assert adjacency_checksum(found) == adjacency_checksum(expected)
    assert sorted(counted.pair_weights()) == sorted(weighted.pair_weights())
