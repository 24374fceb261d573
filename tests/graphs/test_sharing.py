import numpy as np
import pytest
import torch
from scipy import sparse

from gclfast.graphs.normalization import Normalization
from gclfast.graphs.sharing import feature_coloring, refinements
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
    for matrix, new in refinements(closed, old, 4):
        neighbors = np.split(old.colors[closed.indices], closed.indptr[1:-1])
        assert_partitions_like(new, [tuple(sorted(colors)) for colors in neighbors])
        values = np.sin(np.arange(len(old.counts)))
        assert (matrix @ values)[new.colors] == pytest.approx(closed @ values[old.colors])
        assert len(old.counts) < len(new.counts) < collection.node_count
        old = new


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (4, 3), (300, 37)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_fused_normalization_is_torchs_of_repeated_rows(isa, rows, width, dtype):
    generator = torch.Generator().manual_seed(0)
    counts = torch.randint(1, 8, (rows,), generator=generator)
    values, upstream = torch.randn(2, rows, width, generator=generator)
    parameters = torch.randn(3, width, generator=generator)
    parameters[0, 1:2], parameters[0, 2:3] = -99, 30  # A dead column, and one far from 0.
    results = []
    for fused in (True, False):
        real = dtype if fused else torch.float64
        layer = Normalization(width).to(real)
        x, bias = (t.to(real, copy=True).requires_grad_() for t in (values, parameters[0]))
        layer.scale.data, layer.shift.data = parameters[1:].to(real)
        layer.measured_share = 0.5
        if fused:
            y = layer.after_relu(x, bias, counts)
        else:
            y = layer((x + bias).relu().repeat_interleave(counts, 0))[counts.cumsum(0) - 1]
        gradients = torch.autograd.grad(y, [x, bias, *layer.parameters()], upstream.to(real))
        results.append([t.double() for t in (y, *gradients, layer.mean, layer.variance)])
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)
