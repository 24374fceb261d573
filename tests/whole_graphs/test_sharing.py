from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy import sparse

from gclfast.models.whole_graphs.sharing import Coloring, feature_coloring, refinements
from support.collections import rings


def assert_partitions_like(coloring, keys):
    pairs = set(zip(coloring.colors, keys, strict=True))
    assert len(pairs) == len(set(keys)) == len(coloring.counts)
    assert coloring.colors[coloring.examples].tolist() == list(range(len(pairs)))
    assert coloring.counts.tolist() == np.bincount(coloring.colors).tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_only_equal_features_share_a_colour(form):
    nearly = np.nextafter(np.float32(1), np.float32(2))
    rows = np.float32([[0, 0], [1, 2], [2, 1], [1, 0], [0, 1], [nearly, 0], [-1, 0], [-1, -2]] * 3)
    assert_partitions_like(feature_coloring(form(rows)), list(map(tuple, rows)))
    assert feature_coloring(form(rows[:8])) is None


def test_refinement_is_that_of_explicit_multisets():
    collection = rings(60)
    closed = sparse.csr_array(collection.adjacency + sparse.eye(collection.node_count))
    old = feature_coloring(np.ones((collection.node_count, 1), np.float32))
    for rows, new in refinements(closed, old, 4):
        matrix = sparse.csr_array((rows.data, rows.indices, rows.indptr), rows.shape)
        neighbors = np.split(old.colors[closed.indices], closed.indptr[1:-1])
        assert_partitions_like(new, [tuple(sorted(colors)) for colors in neighbors])
        values = np.sin(np.arange(len(old.counts)))
        assert (matrix @ values)[new.colors] == pytest.approx(closed @ values[old.colors])
        assert len(old.counts) < len(new.counts) < collection.node_count
        old = new


def test_no_two_multisets_of_up_to_two_colours_are_confused():
    """With a weak hash, that of one colour was twice that of another."""
    count = 600
    rows = [*([a] for a in range(count)), *combinations_with_replacement(range(count), 2)]
    offsets, nodes = np.cumsum([0, *map(len, rows)]), np.arange(len(rows))
    columns = np.concatenate(rows)
    closed = sparse.csr_array((np.ones(len(columns), "f4"), columns, offsets), (len(rows),) * 2)
    old = Coloring(nodes, nodes.astype(np.int32), np.ones_like(nodes))
    ((_, new),) = refinements(closed, old, 1)
    assert len(new.counts) == len(rows)
