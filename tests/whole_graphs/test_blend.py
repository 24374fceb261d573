from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse

import gclfast
from gclfast.data.collection import Collection, offsets_of, owners_of
from gclfast.errors import InputError
from gclfast.models.history import CollapseWarning
from gclfast.models.whole_graphs import blend, patterns, structure
from gclfast.models.whole_graphs.batches import Batch
from support.collections import rings

SMALL = {"preset": "best", "encoder_width": 8, "width": 32, "epochs": 1, "device": "cpu"}


def collection_of(graphs):
    blocks = [nx.to_scipy_sparse_array(graph, weight=None) for graph in graphs]
    adjacency = sparse.csr_array(sparse.block_diag(blocks), dtype=np.float32)
    return Collection(adjacency, offsets_of(np.array([*map(len, graphs)])))


def varied():
    graphs = [nx.gnp_random_graph(5 + seed % 7, 0.35, seed) for seed in range(20)]
    graphs += [nx.empty_graph(1), nx.empty_graph(3), nx.cycle_graph(6), nx.complete_graph(4)]
    collection, random = collection_of(graphs), np.random.default_rng(0)
    labels = random.integers(2, size=(collection.node_count, 1))
    attributes = random.normal(size=(collection.node_count, 3)).astype(np.float32)
    return replace(collection, node_labels=labels, node_attributes=attributes)


def reordered(collection, graphs):
    """Take these graphs, and shuffle the nodes of each."""
    batch = Batch.of(collection, np.array(graphs))
    offsets = offsets_of(batch.sizes)
    order = np.lexsort((np.random.default_rng(1).random(offsets[-1]), owners_of(offsets)))
    nodes, adjacency = batch.nodes[order], batch.adjacency[order][:, order].sorted_indices()
    features = collection.node_labels[nodes], collection.node_attributes[nodes]
    return Collection(adjacency, offsets, *features)


@pytest.mark.parametrize("native", [True, False])
def test_shared_tokens_are_the_optimal_assignment_kernel(native):
    collection = varied()
    rows = collection.adjacency.tolil().rows
    colors, counts = collection.node_labels[:, 0].tolist(), [Counter() for _ in range(24)]
    for done in range(patterns.ROUNDS + 1):
        for owner, color in zip(owners_of(collection.offsets), colors, strict=True):
            counts[owner][done, color] += 1
        known = {}
        around = [(colors[k], *sorted(colors[j] for j in row)) for k, row in enumerate(rows)]
        colors = [known.setdefault(key, len(known)) for key in around]
    tokens = patterns.tokens_of(collection, collection.node_labels, native)
    sets = [set(part.flat) for part in np.split(tokens.values, collection.offsets[1:-1])]
    expected = [[(a & b).total() for a in counts] for b in counts]
    assert [[len(a & b) for a in sets] for b in sets] == expected


def test_the_patterns_hashes_never_change_since_saved_models_hold_them():
    graphs = collection_of([nx.path_graph(3)])
    for native in (True, False):
        assert (
            np.bitwise_xor.reduce(patterns.tokens_of(graphs, None, native).values.flat)
            == 8929110905558860
        )


def walks(graph):
    matrix = nx.to_numpy_array(graph, weight=None)
    matrix /= np.maximum(matrix.sum(1, keepdims=True), 1)
    return np.array([np.linalg.matrix_power(matrix, step).diagonal() for step in range(2, 9)])


def test_the_statistics_are_those_of_the_degrees_and_the_walks():
    graph = nx.karate_club_graph()
    found = structure.node_statistics(collection_of([nx.path_graph(2), graph]))[:, 2:]
    around = [[graph.degree[other] for other in graph[node]] for node in graph]
    profile = [[reduce(row) for row in around] for reduce in (len, min, max, np.mean, np.std)]
    assert found == pytest.approx(np.vstack([np.log1p(profile), walks(graph)]), abs=1e-12)


def test_a_large_graphs_walks_are_exact_on_a_forest_and_else_a_lower_bound(monkeypatch):
    monkeypatch.setattr(structure, "MOST_EXACT_NODES", 4)
    forest = nx.disjoint_union(nx.barabasi_albert_graph(40, 1, 0), nx.empty_graph(1))
    assert structure.node_statistics(collection_of([forest]))[5:] == pytest.approx(walks(forest))
    found = structure.node_statistics(collection_of([nx.karate_club_graph()]))[5:]
    assert (found <= walks(nx.karate_club_graph()) + 1e-12).all()


@pytest.mark.parametrize("exact_nodes", [256, 6])
def test_an_embedding_depends_on_neither_the_batch_nor_the_order(monkeypatch, exact_nodes):
    monkeypatch.setattr(structure, "MOST_EXACT_NODES", exact_nodes)
    model = gclfast.GraphEmbedder(**SMALL)
    z = model.fit_transform(varied())
    assert z.square().sum(1).mean() > 1
    for graphs in ([7], [20], [23, 3, 3, 21], range(24)):
        torch.testing.assert_close(
            model.transform(reordered(varied(), graphs)), z[[*graphs]], atol=1e-4, rtol=0
        )


def test_a_saved_model_embeds_new_graphs_and_gives_their_factors():
    model = gclfast.GraphEmbedder(**SMALL).fit(rings())
    model.save("model")
    loaded = gclfast.GraphEmbedder.load("model")
    assert torch.equal(loaded.transform(rings(31)), model.transform(rings(31)))
    assert loaded.factor_probabilities(rings(5)).sum(1).tolist() == pytest.approx([1] * 5)
    with pytest.raises(InputError, match="Pass the graphs themselves"):
        loaded.factor_probabilities(loaded.transform(rings(5)))


@pytest.mark.parametrize(
    ("block", "weight"), [("pattern", 3), ("structure", 3), ("encoder", 3), ("attribute", 0.32476)]
)
def test_each_block_has_the_length_of_its_weight(block, weight):
    weights = {
        f"{name}_weight": 3.0 * (name == block)
        for name in gclfast.models.whole_graphs.config.BLOCKS
    }
    z = gclfast.GraphEmbedder(**SMALL, **weights).fit_transform(varied())
    assert z.square().sum(1).mean().sqrt().item() == pytest.approx(weight, rel=1e-4)
    assert z.mean(0).abs().max() < 1e-5


def test_the_axes_come_from_a_sample_of_a_large_collection(monkeypatch):
    monkeypatch.setattr(blend, "FITTED_GRAPHS", 10)
    z = gclfast.GraphEmbedder(**SMALL).fit_transform(varied())
    assert z.any(0).tolist() == [True] * 10 + [False] * 22
    assert z.mean(0).abs().max() < 1e-5


def test_equal_graphs_give_zeros_and_a_warning():
    with pytest.warns(CollapseWarning, match="collapsed"):
        z = gclfast.GraphEmbedder(**SMALL).fit_transform([nx.path_graph(4)] * 6)
    assert not z.any()


def test_the_pattern_contrast_trains_the_encoder_towards_the_counts():
    terms = []
    model = gclfast.GraphEmbedder(**SMALL | {"epochs": 12}, pattern_contrast=5, learning_rate=0.02)
    model.fit(rings(), callback=lambda _, trainer: terms.append(trainer.terms["pattern_contrast"]))
    assert terms[-1] < 0.9 * terms[0]


def test_settings_that_cannot_apply_are_refused():
    with pytest.raises(InputError, match="pattern_weight applies only with readout"):
        gclfast.GraphEmbedder(preset="paper", pattern_weight=2)
    unweighted = {"pattern_weight": 0, "structure_weight": 0, "encoder_weight": 0}
    with pytest.raises(InputError, match="Only the attributes have a weight"):
        gclfast.GraphEmbedder(**SMALL, **unweighted).fit(rings())
