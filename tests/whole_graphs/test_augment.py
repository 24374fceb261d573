from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, offsets_of, owners_of
from gclfast.models.whole_graphs.augment import AUGMENTATIONS, Rates, augmented
from gclfast.models.whole_graphs.batches import Batch, shuffled_batches
from gclfast.models.whole_graphs.views import batch_features
from support.collections import rings

RINGS = rings(600)
BATCH = Batch.of(RINGS, np.random.default_rng(0).permutation(len(RINGS)))
USUAL = Rates(*[0.2] * 5)


def changed(name, batch=BATCH, rates=USUAL):
    return AUGMENTATIONS[name](batch, rates, np.random.default_rng(1))


def copies(edges, sizes, count):
    """A batch that repeats some small graphs."""
    shifts = sum(sizes) * np.arange(count)
    pairs = (np.array(edges).T[:, None] + shifts[:, None]).reshape(2, -1)
    adjacency = undirected_adjacency(pairs, None, sum(sizes) * count)
    collection = Collection(adjacency, offsets_of(np.tile(sizes, count)))
    return Batch.of(collection, np.arange(len(collection)))


def assert_sound(view, batch):
    owners, (rows, columns) = owners_of(view.offsets), view.adjacency.nonzero()
    assert len(view.sizes) == len(batch.sizes) and view.sizes.min() >= 1
    assert (owners[rows] == owners[columns]).all() and (rows != columns).all()
    assert (view.adjacency != view.adjacency.T).nnz == 0 and (view.adjacency.data == 1).all()
    graph_of = dict(zip(batch.nodes, owners_of(batch.offsets), strict=True))
    assert [graph_of[node] for node in view.nodes] == owners.tolist()
    assert len(set(view.nodes)) == len(view.nodes) == len(view.masked) == view.adjacency.shape[0]


def is_induced(view):
    return (view.adjacency != RINGS.adjacency[view.nodes][:, view.nodes]).nnz == 0


@pytest.mark.parametrize("name", AUGMENTATIONS)
@pytest.mark.parametrize("rate", [0.0, 0.2, 1.0])
def test_no_graph_becomes_empty_and_no_edge_joins_two(name, rate):
    awkward = copies([(1, 2), (6, 7)], [1, 2, 3, 4], 20)
    for batch in (BATCH.part(0, 50), awkward, awkward.part(0, 1)):
        before = batch.adjacency.copy()
        assert_sound(changed(name, batch, Rates(*[rate] * 5)), batch)
        assert (before != batch.adjacency).nnz == 0 and not batch.masked.any()


def test_a_fifth_of_each_graphs_nodes_is_dropped_at_random():
    view = changed("nodes")
    assert (view.sizes == BATCH.sizes - BATCH.sizes // 5).all() and is_induced(view)
    kept = changed("nodes", copies([(0, 1)], [5], 2000)).nodes % 5
    assert np.bincount(kept) / 2000 == pytest.approx([0.8] * 5, abs=0.03)


def test_edges_are_cut_and_added_at_their_own_rates():
    batch = copies([(k, k + 1) for k in range(299)], [300], 40)
    view = changed("edges", batch, USUAL._replace(edge_add=0.4))
    kept = view.adjacency.multiply(batch.adjacency).nnz
    assert kept / batch.adjacency.nnz == pytest.approx(0.8, abs=0.015)
    assert (view.adjacency.nnz - kept) / batch.adjacency.nnz == pytest.approx(0.4, abs=0.015)
    assert (view.nodes == batch.nodes).all()


@pytest.mark.parametrize("dense", [False, True])
def test_a_fifth_of_each_graphs_nodes_gets_gaussian_features(dense):
    view, features = changed("features"), np.eye(8, dtype=np.float32)[RINGS.node_labels[:, 0]]
    assert (np.add.reduceat(view.masked, view.offsets[:-1]) == BATCH.sizes // 5).all()
    assert is_induced(view)
    given = features.copy() if dense else sparse.csr_array(features)
    rows = sparse.csr_array(batch_features(given, view, np.random.default_rng(0))).toarray()
    assert (rows[~view.masked] == features[view.nodes[~view.masked]]).all()
    noise = rows[view.masked]
    assert (noise.mean(), noise.std()) == pytest.approx((0.5, 0.5), abs=0.015)
    assert (given == features).all() and rows.dtype == np.float32


@pytest.mark.parametrize("fifths", [1, 4])
def test_a_subgraph_is_connected_and_has_its_share(fifths):
    view = changed("subgraph", rates=USUAL._replace(subgraph_share=fifths / 5))
    assert (view.sizes == -(-fifths * BATCH.sizes // 5)).all() and is_induced(view)
    assert connected_components(view.adjacency)[0] == len(RINGS)


def test_a_walk_stays_in_its_component():
    view = changed("subgraph", copies([(0, 1), (1, 2)], [4], 50), Rates(*[1.0] * 5))
    assert set(view.sizes) == {1, 3}


def test_subgraphs_are_as_likely_as_in_a_walk_of_single_steps():
    edges, trials = [(0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (1, 5)], 8000
    chances = Counter({frozenset([node]): 1 / 6 for node in range(6)})
    for _ in range(2):
        before, chances = chances, Counter()
        for visited, chance in before.items():
            frontier = {node for edge in edges if visited & {*edge} for node in edge} - visited
            for node in frontier:
                chances[visited | {node}] += chance / len(frontier)
    view = changed("subgraph", copies(edges, [6], trials), USUAL._replace(subgraph_share=0.5))
    found = Counter(map(frozenset, view.nodes.reshape(-1, 3) % 6))
    assert {nodes: n / trials for nodes, n in found.items()} == pytest.approx(chances, abs=0.015)


def test_each_graph_gets_one_augmentation_with_equal_chances():
    view = augmented(BATCH, list(AUGMENTATIONS), USUAL, np.random.default_rng(2))
    assert_sound(view, BATCH)
    whole, masked = view.sizes == BATCH.sizes, np.add.reduceat(view.masked, view.offsets[:-1]) > 0
    differences = (view.adjacency != RINGS.adjacency[view.nodes][:, view.nodes]).sum(1)
    rewired = np.add.reduceat(differences, view.offsets[:-1]) > 0
    kinds = np.stack([~whole & (2 * view.sizes > BATCH.sizes), 2 * view.sizes < BATCH.sizes])
    kinds = np.vstack([kinds, masked, rewired])
    assert kinds.sum(0).max() == 1
    assert kinds.mean(1) == pytest.approx([0.25] * 4, abs=0.05)


@pytest.mark.parametrize(
    ("graphs", "most", "sizes"), [(129, 128, [65, 64]), (5, 2, [3, 2]), (3, 9, [3])]
)
def test_no_batch_is_left_with_one_graph(graphs, most, sizes):
    batches = shuffled_batches(np.arange(graphs), most, np.random.default_rng(0))
    assert [len(batch) for batch in batches] == sizes
    assert sorted(np.concatenate(batches)) == list(range(graphs))
