"""The checks of the paths that `CudaKernels` chooses among by size."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch

import gclfast
from gclfast.ops.arguments import InfoNceOptions
from gclfast.ops.cuda import dense, minibatch, panels
from gclfast.ops.dispatch import kernels_for
from gclfast.ops.info_nce import InfoNce
from gclfast.ops.native import constants
from gclfast.runtime.counter_rng import bandwidth_rows
from support.compare import STATISTICS, assert_matches_reference, evaluate
from support.inputs import dependent, hard, noise

PATHS = ("minibatch", "sweeps")


def take_path(monkeypatch, path):
    """The sweeps get panels so small that there are several, with tiles of the full height."""
    if path == "sweeps":
        monkeypatch.setattr(minibatch, "MOST_ROWS", 0)
        monkeypatch.setattr(panels, "LARGEST_EDGE", 128)
        monkeypatch.setattr(panels, "FEWEST_TILES", 1)
        monkeypatch.setattr(dense, "PANEL_ELEMENTS", 7000)


class OnEachPath:
    """Runs a suite's small inputs as minibatches, and as large inputs would run."""

    @pytest.fixture(params=PATHS, autouse=True)
    def _path(self, request, monkeypatch):
        take_path(monkeypatch, request.param)


def _scattered_near_pairs(n, width, dtype):
    """Each row is near, or equal to, rows that lie in other tiles and panels."""
    x, y = dependent(n, width, width)
    partners = torch.arange(n) % 97
    return (x[partners] + 1e-4 * x).to(dtype), (
        y[partners] + 1e-4 * y * (partners % 2)[:, None]
    ).to(dtype)


class PathSuite:
    """A subclass supplies `device`."""

    @pytest.mark.parametrize(
        ("name", "n", "width"),
        [
            ("mc-dcd", 1024, 70),
            ("mc-dcd", 1100, 70),
            ("rv", 70_001, 1),
            ("dcor", 1024, 5),
            ("dcor", 1025, 16),
            ("gaussian-cka", 1030, 2),
            ("infonce", 1024, 5),
            ("infonce", 1025, 5),
            ("infonce-cold", 1025, 20),
        ],
    )
    def test_each_side_of_the_largest_minibatch(self, device, name, n, width):
        x, y = dependent(n, width, width, torch.float32)
        assert_matches_reference(STATISTICS[name], x, y, device)

    def test_the_moments_span_several_panels_and_chunks(self, device, monkeypatch):
        monkeypatch.setattr(dense, "PANEL_ELEMENTS", 2 * 540 * 540)
        x, y = dependent(1700, 270, 270, torch.float32)
        assert_matches_reference(STATISTICS["mc-dcd"], x, y, device)

    @pytest.mark.parametrize(
        ("dtype", "width", "edge", "tiles"),
        [(torch.float32, 37, 384, 2048), (torch.float32, 17, 256, 1), (torch.float64, 9, 256, 32)],
    )
    @pytest.mark.parametrize("name", ["dcor", "infonce"])
    def test_near_pairs_in_tiles_of_each_height(
        self, device, monkeypatch, name, dtype, width, edge, tiles
    ):
        take_path(monkeypatch, "sweeps")
        monkeypatch.setattr(panels, "LARGEST_EDGE", edge)
        monkeypatch.setattr(panels, "FEWEST_TILES", tiles)
        x, y = _scattered_near_pairs(edge + 131, width, dtype)
        assert_matches_reference(STATISTICS[name], x, y, device)

    @pytest.mark.parametrize("name", ["dcor", "dcor-0.5", "gaussian-unbiased"])
    @pytest.mark.parametrize(
        ("dtype", "width"),
        [(torch.float32, 1), (torch.float32, 4), (torch.float32, 5), (torch.float64, 2)],
    )
    def test_direct_differences_beside_a_panel(self, device, monkeypatch, name, dtype, width):
        take_path(monkeypatch, "sweeps")
        wide, narrow = dependent(150, 20, width, dtype)
        for x, y in ((wide, narrow + 1e3), (narrow.round(), wide)):
            assert_matches_reference(STATISTICS[name], x, y, device)
        function = partial(STATISTICS[name].function, backend="native")
        _, both = evaluate(function, narrow, wide, device=device)
        _, (of_narrow,) = evaluate(lambda z: function(z, wide.to(device)), narrow, device=device)
        _, (of_wide,) = evaluate(lambda z: function(narrow.to(device), z), wide, device=device)
        torch.testing.assert_close([of_narrow, of_wide], both, atol=0, rtol=0)

    @pytest.mark.parametrize("path", PATHS)
    def test_a_huge_constant_column_beside_tiny_ones(self, device, monkeypatch, path):
        take_path(monkeypatch, path)
        x, y = hard("tiny", 40, 3)
        for other in (y, y.repeat(1, 7)):
            constant = x.index_fill(1, torch.tensor(0), 1e30)
            assert_matches_reference(STATISTICS["dcor"], constant, other, device)

    def test_the_median_of_a_sample_that_is_one_point(self, device):
        x, y = torch.ones(2100, 1), noise(2100, 1, dtype=torch.float32)
        unsampled = ~torch.isin(torch.arange(2100), bandwidth_rows(2100, x.device))
        x[unsampled] = y[unsampled].square()
        function = partial(gclfast.hsic, kernel="gaussian", bandwidth=(None, 1.0), normalized=True)
        value = function(x.to(device), y.to(device), backend="native").item()
        expected = function(x.double(), y.double(), backend="torch").item()
        assert value == pytest.approx(expected, abs=2e-6)

    def test_a_rank_without_rows_adds_nothing_to_the_softmax(self, device, monkeypatch):
        take_path(monkeypatch, "sweeps")
        inputs = [z.to(device) for z in dependent(3, 2, 2, torch.float32)]
        options, kernels = (
            InfoNceOptions(constants.kSoftmaxBothWays, 0.5),
            kernels_for(inputs[0].device),
        )
        operation = InfoNce(options, *inputs, *[None] * 4)
        operation.allocate(differentiate=False)
        state = operation.state()

        def denominators(index, count):
            ranks = SimpleNamespace(index=index, count=count)
            kernels.run.prepare_info_nce(state.arrays, state.settings)
            kernels.sum_info_nce(state._replace(options=options._replace(ranks=ranks)), (0, 1))
            return state.rows[constants.kExpSum] * state.rows[constants.kMaxLogit].exp()

        torch.testing.assert_close(
            sum(denominators(index, 5) for index in range(5)), denominators(0, 1), rtol=1e-6, atol=0
        )
