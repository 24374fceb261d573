"""The `best` preset on every kind of input. All graphs here are generated."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn import functional

import gclfast
from gclfast import Graph, NodeEmbedder, train
from gclfast.features.structure import spectral_features
from gclfast.models.nodes import blend, blocks, own_rows
from gclfast.models.nodes.smoothing import smoothed_features
from gclfast.scores.nodes.probe import linear_probe
from gclfast.scores.nodes.splits import labelled_split

NODES, SMALL = 450, {"preset": "best", "width": 24, "epochs": 3, "device": "cpu"}
LABELS = np.arange(NODES) % 3


def planted(within, between, seed=0):
    chance = np.where(LABELS[:, None] == LABELS, within, between)
    return sparse.csr_array(np.triu(np.random.default_rng(seed).random(chance.shape) < chance, 1))


def features_of(kind, signal=1.0):
    random, classes = np.random.default_rng(1), np.eye(3)[LABELS]
    if kind == "counts":
        return sparse.csr_array(random.poisson(0.02 + 0.03 * signal * np.repeat(classes, 100, 1)))
    if kind == "table":
        values = random.normal(size=(NODES, 3)) + signal * classes
        return np.column_stack([values * [1e-4, 1, 1e5] + [0, 1e3, 0], random.random(NODES) < 0.1])
    if kind == "one column":
        return (LABELS * 2 * signal + random.normal(size=NODES))[:, None]
    if kind == "vectors":
        return 5 + random.normal(size=(NODES, 300)) + 0.1 * signal * np.repeat(classes, 100, 1)
    return None


def graph_of(kind):
    return Graph.from_scipy(planted(0.05, 0.004), features_of(kind))


def accuracy(model, rows):
    return linear_probe(
        np.asarray(rows), LABELS, labelled_split(LABELS, None, 0), model.backend
    ).test


KINDS = ["counts", "table", "one column", "vectors", "none"]


@pytest.mark.parametrize("kind", KINDS)
def test_it_finds_communities_and_survives_saving(kind, tmp_path):
    graph = graph_of(kind)
    model = NodeEmbedder(**SMALL).fit(graph)
    rows = model.transform(graph)
    assert rows.shape == (NODES, 24) and accuracy(model, rows) > 93
    model.save(tmp_path)
    assert torch.equal(NodeEmbedder.load(tmp_path, device="cpu").transform(graph), rows)
    plain = NodeEmbedder.load(tmp_path, device="cpu", backend="torch").transform(graph)
    torch.testing.assert_close(plain, rows, atol=2e-3, rtol=0)


def test_a_nodes_own_features_survive_random_edges():
    graph = Graph.from_scipy(planted(0.03, 0.03), features_of("table", 4))
    model = NodeEmbedder(**SMALL).fit(graph)
    default = NodeEmbedder(preset="paper", width=24, epochs=3, feature_scaling="standardize").fit(
        graph
    )
    assert (
        accuracy(model, model.transform(graph))
        > 90
        > 70
        > accuracy(default, default.transform(graph))
    )


def unit(rows):
    return functional.normalize(rows - rows.mean(0))


def pagerank(adjacency, rows):
    result = rows
    for _ in range(10):
        result = 0.85 * adjacency @ result + 0.15 * rows
    return result


def test_the_blend_has_the_products_of_its_definition():
    """With few nodes and columns, the components and the axes lose nothing."""
    counts, edges = features_of("counts", 9)[:60, ::5].toarray(), planted(0.2, 0.05)[:60, :60]
    graph = Graph.from_scipy(edges, sparse.csr_array(counts))
    model = NodeEmbedder(**SMALL | {"width": 64, "hop_weight": 0}).fit(graph)
    present = (counts > 0).sum(0)
    size = np.sqrt((counts**2).sum(0) / np.maximum(present, 1)).clip(1e-9)
    weighted = counts / size * np.sqrt(1 + np.log(61 / (1 + present)))
    inputs = functional.normalize(torch.tensor(np.column_stack([weighted, np.ones(60)])))
    loops = torch.tensor(graph.adjacency.toarray() + np.eye(60))
    adjacency = loops / (loops.sum(0) * loops.sum(1, keepdim=True)).sqrt()
    output = adjacency @ inputs @ model.encoder.weights[0].detach().double()
    smoothed = unit(pagerank(adjacency, inputs - inputs.mean(0)))
    hop = unit(adjacency @ unit(inputs))
    stored = model.encoder.blend
    landmarks = (stored.landmarks[:12] @ stored.components.T).double()
    values, vectors = torch.linalg.eigh(torch.exp(3 * (landmarks @ landmarks.T - 1)))
    kernel = unit(adjacency @ torch.exp(3 * (hop @ landmarks.T - 1)) @ (vectors * values.rsqrt()))
    trained = unit(pagerank(adjacency, unit(output)))
    joined = torch.cat([trained, 0.7 * smoothed, 0.5 * unit(inputs), 0.7 * kernel], 1)
    rows = model.transform(graph).double()
    distances = (torch.cdist(z, z) for z in (rows, joined))
    torch.testing.assert_close(*distances, atol=5e-3, rtol=0)
    control = torch.from_numpy(smoothed_features(graph, model.backend)).double()
    torch.testing.assert_close(control @ control.T, smoothed @ smoothed.T, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["counts", "table"])
def test_new_nodes_elsewhere_leave_the_old_ones_alone(kind, monkeypatch):
    graph = graph_of(kind)
    model = NodeEmbedder(**SMALL).fit(graph)
    before, features = model.transform(graph), sparse.csr_array(graph.features)
    edges = sparse.block_diag([graph.adjacency, sparse.eye(50, k=1)])
    for module in (blend, blocks, own_rows):
        monkeypatch.setattr(module, "BLOCK_ROWS", 77)
    after = model.transform(edges, sparse.vstack([features, 3 * features[:50]]))
    torch.testing.assert_close(after[:NODES], before, atol=1e-4, rtol=0)


def test_the_units_of_columns_make_no_difference():
    edges, table = planted(0.05, 0.004), features_of("vectors")[:, :5]
    graphs = [
        Graph.from_scipy(edges, x) for x in (table, table * [1e-6, 1e6, 3, 1, 1] + [0, 0, 0, 90, 0])
    ]
    first, second = (NodeEmbedder(**SMALL).fit(graph).transform(graph) for graph in graphs)
    torch.testing.assert_close(first @ first.T, second @ second.T, atol=0.02, rtol=0)


@pytest.mark.parametrize("kind", ["counts", "none"])
def test_resuming_and_embedding_on_the_way_change_nothing(kind):
    graph, kept, settings = graph_of(kind), [], SMALL | {"batch_nodes": 100}
    model = NodeEmbedder(**settings)

    def keep(epoch, trainer):
        kept.append((trainer.embed(), gclfast.Progress(model.history, trainer.state())))

    rows = model.fit(graph, callback=keep).transform(graph)
    assert torch.equal(kept[-1][0], rows)
    assert torch.equal(
        NodeEmbedder(**settings).fit(graph, resume=kept[0][1]).transform(graph), rows
    )


@pytest.mark.parametrize("settings", [{}, {"layers": 2}, {"consistency": "dc", "subset": 40}])
def test_a_batch_gives_the_loss_of_plain_torch_and_not_that_of_all_nodes(settings):
    def losses(**more):
        model = NodeEmbedder(**SMALL | settings | more).fit(graph_of("counts"))
        return [epoch.loss for epoch in model.history]

    batched = losses(batch_nodes=90)
    assert batched == pytest.approx(losses(batch_nodes=90, backend="torch"), abs=1e-4)
    assert batched != pytest.approx(losses(batch_nodes=0), abs=1e-3)


@pytest.mark.parametrize("features", [None, np.ones((2, 1)), np.eye(2)])
def test_the_smallest_graph(features):
    graph = Graph.from_scipy(sparse.eye(2, k=1), features)
    assert NodeEmbedder(**SMALL).fit(graph).transform(graph).isfinite().all()


def test_spectral_features_barely_depend_on_rounding():
    adjacency = graph_of("none").adjacency
    nudged = adjacency * np.float32(1 + 1e-6)
    np.testing.assert_allclose(
        spectral_features(nudged, 0), spectral_features(adjacency, 0), atol=2e-3
    )


def test_a_keyword_overrides_the_preset_and_mistakes_are_named():
    best = NodeEmbedder(preset="best").config
    assert NodeEmbedder(preset="best", width=8).config == replace(best, width=8)
    assert NodeEmbedder(preset="best").config == NodeEmbedder().config
    with pytest.raises(ValueError, match="Did you mean 'best'"):
        NodeEmbedder(preset="bset")
    with pytest.raises(ValueError, match="Give a block of the blend a weight"):
        NodeEmbedder(
            trained_weight=0, smoothed_weight=0, own_weight=0, kernel_weight=0, hop_weight=0
        )


def test_the_command_gives_any_graph_the_recipe(capsys):
    flags = "--dataset synthetic --nodes 200 --preset best --width 8 --epochs 1 --no-eval --json"
    assert train.main(flags.split()) == 0
    config = json.loads(capsys.readouterr().out)["config"]
    assert (config["readout"], config["layers"], config["width"]) == ("blend", 1, 8)
