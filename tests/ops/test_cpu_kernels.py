import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gclfast.backend.native import NativeBackend
from gclfast.backend.torch_backend import TorchBackend
from gclfast.ops.buffers import BufferPool, buffer
from support.compare import STATISTICS, assert_matches_reference, evaluate
from support.inputs import dependent, hard, noise, random_graph
from support.suites import GraphSuite, StatisticSuite


@pytest.fixture
def device(isa):
    return "cpu"


class TestStatistics(StatisticSuite):
    pass


class TestGraphs(GraphSuite):
    pass


@given(
    name=st.sampled_from(sorted(STATISTICS)),
    n=st.integers(9, 300),
    p=st.integers(1, 140),
    q=st.integers(1, 140),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    seed=st.integers(0, 1000),
)
def test_random_shapes(device, name, n, p, q, dtype, seed):
    statistic = STATISTICS[name]
    assert_matches_reference(
        statistic, *dependent(n, p, p if statistic.equal_widths else q, dtype, seed)
    )


@pytest.mark.parametrize(
    ("name", "n", "width"),
    [
        ("mc-dcd", 1300, 531),
        ("rv", 140_001, 2),
        ("dcor", 2100, 10),
        ("gaussian-cka", 1100, 3),
        ("infonce", 1100, 140),
    ],
)
def test_inputs_that_span_several_blocks(device, name, n, width):
    assert_matches_reference(STATISTICS[name], *dependent(n, width, width, torch.float32))


@pytest.mark.parametrize(
    "name", ["dcor", "dcor-unbiased", "dcor-0.5", "gaussian-unbiased", "cka-unbiased"]
)
def test_wide_independent_data_does_not_cancel(name):
    x, y = (noise(600, 512, seed=seed, dtype=torch.float32) for seed in range(2))
    assert_matches_reference(STATISTICS[name], x, y)


@pytest.mark.parametrize("name", ["rv", "dcd", "sr", "mc-dcd"])
@pytest.mark.parametrize("width", [2, 130])
def test_long_sums_of_two_values_do_not_drift(name, width):
    assert_matches_reference(STATISTICS[name], *hard("binary", 30_000, width))


@pytest.mark.parametrize("name", ["mc-dcd", "dcor", "infonce"])
@pytest.mark.parametrize("threads", [1, 3, 8])
def test_results_repeat_exactly_at_any_thread_count(restore_threads, name, threads):
    torch.set_num_threads(threads)
    x, y = dependent(1100, 70, 70, torch.float32)
    assert_matches_reference(STATISTICS[name], x, y)
    first, *others = (evaluate(STATISTICS[name].function, x, y, backend="native") for _ in range(4))
    for value, gradients in others:
        assert value == first[0]
        assert all(map(torch.equal, gradients, first[1]))


def test_a_sparse_product_larger_than_the_cache(device):
    graph, values = random_graph(9000, 2), noise(9000, 272, dtype=torch.float32)
    result, expected = (
        (NativeBackend if native else TorchBackend)(torch.device("cpu"))
        .adjacency(graph.adjacency)
        .normalized(1, 0.5)
        .propagate_twice_(values.clone(), values[0])
        for native in (True, False)
    )
    torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("nodes", "hubs"), [(5000, 1), (4100, 4100)])
def test_hubs_are_kept_out_of_the_search_for_an_order(nodes, hubs):
    joined = np.zeros((nodes, nodes), bool)
    joined[-hubs:] = joined[:, -hubs:] = True
    np.fill_diagonal(joined, False)
    matrix = sparse.csr_array(joined, dtype=np.float32)
    order = NativeBackend(torch.device("cpu")).adjacency(matrix, reused=True)._matrix.order
    assert order[:hubs].tolist() == list(range(nodes - hubs, nodes))
    assert sorted(order.tolist()) == list(range(nodes))


def test_the_pool_reuses_a_buffer_only_after_its_last_view_is_gone():
    like, shape = torch.empty(0), (1024, 1024)
    with BufferPool().active():
        first = buffer(like, shape)
        address, view = first.data_ptr(), first[5:].detach()
        del first
        second = buffer(like, shape)
        assert second.data_ptr() != address
        del view
        assert buffer(like, shape).data_ptr() == address


def test_the_pool_lets_go_of_sizes_that_are_no_longer_used():
    pool = BufferPool()
    for rows in range(1024, 1030):
        with pool.active():
            buffer(torch.empty(0), (rows, 1024))
    assert sum(map(len, pool._idle.values())) == 1
