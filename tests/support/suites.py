"""The checks that every build of the kernels must pass. A subclass supplies `device`."""

import math
from functools import partial

import numpy as np
import pytest
import torch

import gclfast
from gclfast.backend.native import NativeBackend
from gclfast.backend.operands import without_columns
from gclfast.backend.torch_backend import TorchBackend
from gclfast.models.nodes import sharding as layout
from gclfast.ops import dependence, few_rows
from gclfast.ops.dispatch import kernels_for
from support.compare import STATISTICS, Statistic, assert_matches_reference, contracted, evaluate
from support.inputs import HARD, dependent, hard, noise, random_graph

each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["f32", "f64"])
each_statistic = pytest.mark.parametrize("name", STATISTICS)


class StatisticSuite:
    # Ones, primes, fewer rows than columns, and one past a vector, a panel and a tile.
    shapes = (
        (1, 1, 1),
        (2, 3, 1),
        (5, 1, 1),
        (31, 7, 9),
        (65, 17, 8),
        (23, 131, 67),
        (257, 65, 33),
    )
    hard_shapes = ((150, 3), (140, 40))

    @each_dtype
    @each_statistic
    def test_awkward_shapes(self, device, name, dtype):
        statistic = STATISTICS[name]
        for n, p, q in self.shapes:
            if n >= 4 or not statistic.unbiased:
                x, y = dependent(n, p, p if statistic.equal_widths else q, dtype)
                assert_matches_reference(statistic, x, y, device)

    @pytest.mark.parametrize("kind", HARD)
    @pytest.mark.parametrize("name", [name for name in STATISTICS if STATISTICS[name].normalized])
    def test_hard_float32_inputs(self, device, name, kind):
        for n, width in self.hard_shapes:
            assert_matches_reference(STATISTICS[name], *hard(kind, n, width), device)

    @each_statistic
    @pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf])
    def test_non_finite_input_gives_nan(self, device, name, poison):
        for side, width, other_is_constant in (
            (0, 1, False),
            (1, 1, True),
            (1, 20, False),
            (0, 3, True),
        ):
            pair = list(dependent(9, width, width, torch.float32))
            pair[side][4, -1] = poison
            if other_is_constant:
                pair[1 - side].zero_()
            value = STATISTICS[name].function(*(z.to(device) for z in pair), backend="native")
            assert value.isnan()

    @pytest.mark.parametrize(
        "name", ["rv", "hsic", "cka-unbiased", "dcor-root", "dcov", "gaussian-cka"]
    )
    @pytest.mark.parametrize("width", [2, 40])
    def test_constant_input_gives_zero_and_no_gradient(self, device, name, width):
        x, y = torch.full((33, width), 0.1), noise(33, width, dtype=torch.float32)
        value, gradients = evaluate(
            STATISTICS[name].function, x, y, device=device, backend="native"
        )
        assert value == 0
        assert not any(gradient.any() for gradient in gradients)

    @each_dtype
    @pytest.mark.parametrize("name", ["dcor-unbiased", "cka-unbiased", "gaussian-unbiased"])
    def test_u_centring_that_leaves_nothing_gives_zero(self, device, name, dtype):
        one_differs = torch.zeros(30, 3, dtype=dtype).index_fill(0, torch.tensor(7), 0.3)
        for x in (one_differs, 0.3 * torch.eye(30, dtype=dtype)):
            y = noise(30, 2, dtype=dtype)
            assert STATISTICS[name].function(x.to(device), y.to(device), backend="native") == 0

    @pytest.mark.parametrize("name", ["rv", "mc-dcd", "mc", "dcor", "gaussian-cka", "infonce"])
    def test_identical_views(self, device, name):
        x = noise(70, 20, dtype=torch.float32)
        assert_matches_reference(STATISTICS[name], x, x.clone(), device)

    def test_one_narrow_input_beside_a_wide_one(self, device):
        assert_matches_reference(STATISTICS["dcor"], *dependent(150, 40, 1, torch.float32), device)

    @pytest.mark.parametrize("unbiased", [False, True])
    @pytest.mark.parametrize("bandwidth", [0.5, 30.0, 1e8, 1e30, (3.0, None)])
    def test_narrow_and_wide_gaussian_kernels(self, device, bandwidth, unbiased):
        options = {"kernel": "gaussian", "bandwidth": bandwidth, "unbiased": unbiased}
        statistic = Statistic(partial(gclfast.hsic, normalized=True, **options))
        assert_matches_reference(statistic, *dependent(70, 20, 5, torch.float32), device)

    def test_gaussian_kernel_that_underflows_float32(self, device):
        x = noise(40, 200, dtype=torch.float32)
        options = {"kernel": "gaussian", "bandwidth": 2.0, "unbiased": True, "normalized": True}
        # The exponents are near -150, so their own rounding is 1e-5 of each kernel value.
        statistic = Statistic(partial(gclfast.hsic, **options))
        assert_matches_reference(statistic, x, x + 0.1 * x.flip(0), device, slack=10)

    @pytest.mark.parametrize("temperature", [0.049, 0.05])
    @pytest.mark.parametrize("kind", ["opposite", "noise"])
    def test_info_nce_on_each_side_of_needing_a_peak(self, device, temperature, kind):
        x, y = noise(300, 3, dtype=torch.float32), noise(300, 3, seed=1, dtype=torch.float32)
        if kind == "opposite":
            x, y = 1 + 0.1 * x, -1 + 0.1 * y
            x[::50] *= -1
        statistic = Statistic(partial(gclfast.info_nce, temperature=temperature))
        assert_matches_reference(statistic, x, y, device)

    @each_dtype
    @pytest.mark.parametrize("terms", [("mc", "dcd"), ("rv", "sr"), ("dc", "dcd")], ids="-".join)
    def test_folded_projection_equals_the_applied_one(self, device, terms, dtype):
        a, b = (z.relu() * torch.logspace(-1, 1, 9) for z in dependent(101, 9, 9))
        a[:, 2] = 0
        weight, rows = noise(9, 7, seed=5), torch.arange(0, 101, 3)
        folded, applied = (
            gclfast.TwoViewLoss(*terms, backend=name) for name in ("native", "torch")
        )
        inputs = [z.to(dtype) for z in (a, b, weight)]
        value, gradients = evaluate(
            lambda a, b, w: folded(a, b, projection=w, rows=rows.to(device)), *inputs, device=device
        )
        expected, exact = evaluate(
            lambda a, b, w: applied(a @ w, b @ w, rows=rows), *(z.double() for z in inputs)
        )
        single = dtype == torch.float32
        assert value == pytest.approx(expected, abs=2e-6 if single else 1e-12)
        for gradient, wanted in zip(gradients, exact, strict=True):
            assert (gradient - wanted).norm() <= (1e-4 if single else 1e-9) * wanted.norm()

    @pytest.mark.parametrize("name", ["rv", "cka-unbiased", "mc", "dcd", "dcor", "infonce"])
    @pytest.mark.parametrize("width", [3, 40])
    def test_layouts_and_partial_gradients(self, device, name, width):
        function = partial(STATISTICS[name].function, backend="native")
        big = noise(90, 90, dtype=torch.float32).to(device)
        y = big[:21, -width:]
        transposed, expanded = big.T[:21, :width], big[:21, :1].expand(21, width)
        for x in (transposed, expanded, big[1:43:2, 1 : width + 1], big[:21, : 2 * width : 2]):
            expected, exact = evaluate(function, x.contiguous(), y.contiguous(), device=device)
            for side in range(2):
                pair = [x.detach(), y.detach()]
                pair[side].requires_grad_()
                value = function(*pair)
                assert value.item() == pytest.approx(expected, abs=1e-6)
                gradient = torch.autograd.grad(value, pair[side])[0].cpu().double()
                torch.testing.assert_close(gradient, exact[side], rtol=1e-4, atol=1e-7)
        _, (shared,) = evaluate(lambda z: function(z, z), y, device=device)
        torch.testing.assert_close(
            shared, sum(evaluate(function, y, y.clone(), device=device)[1]), rtol=1e-4, atol=1e-7
        )

    @pytest.mark.parametrize(
        "name", ["dcd", "sr", "one-view", "mc-dcd", "rv-sr", "barlow-twins", "vicreg", "cca-ssg"]
    )
    def test_fewer_rows_than_channels(self, device, name, monkeypatch):
        monkeypatch.setattr(few_rows, "FEWEST_CHANNELS", 2)
        monkeypatch.setattr("gclfast.ops.moments.MOMENT_TERMS", None)
        monkeypatch.setattr("gclfast.ops.covariance.COVARIANCE", None)
        statistic = STATISTICS[name]
        inputs = [
            dependent(n, d, d, dtype)
            for n, d in ((1, 2), (9, 18), (21, 67))
            for dtype in (torch.float32, torch.float64)
        ]
        inputs += [hard(kind, 20, 70) for kind in HARD if statistic.normalized]
        for x, y in inputs:
            assert_matches_reference(statistic, x, y, device)

    @pytest.mark.parametrize(
        "name", ["dcor", "dcor-root", "dcor-unbiased", "dcov", "dcor-weighted"]
    )
    def test_two_scalars(self, device, name, monkeypatch):
        monkeypatch.setattr(dependence, "SORTED_FROM_ROWS", 1)
        x, y = dependent(131, 1, 1)
        outlying = x.index_fill(0, torch.tensor(3), 1e3)
        inputs = [
            (x, y),
            (x[:5], y[:5]),
            (x.round(), y),
            (x, y.round()),
            (x.round(), y.round()),
            (x, -x),
            (outlying, y),
            (0 * x, y),
        ]
        inputs += [hard(kind, 131, 1) for kind in HARD if STATISTICS[name].normalized]
        for pair in inputs:
            assert_matches_reference(STATISTICS[name], *pair, device)

    @pytest.mark.parametrize("unbiased", [False, True])
    @pytest.mark.parametrize("alone", [False, True])
    @pytest.mark.parametrize("sorting_cost", [0, math.inf], ids=["sorted", "tiled"])
    def test_column_by_column(self, device, unbiased, alone, sorting_cost, monkeypatch):
        monkeypatch.setattr("gclfast.ops.columns._SORTING", sorting_cost)
        monkeypatch.setattr(type(kernels_for(torch.device(device))), "tile_values", 20_000)
        matrix = partial(gclfast.distance_correlation_matrix, squared=True, unbiased=unbiased)
        x, y = dependent(45, 4, 2)
        x[:, 0], x[:, 1], x[7, 2] = x[:, 0].round(), 0.3, 1e4
        for pair in ((x, y), (x.float(), y.float()), *(hard(kind, 30, 2) for kind in HARD)):
            assert_matches_reference(Statistic(contracted(matrix, alone)), *pair, device)

    @each_dtype
    def test_covariance_of_one_input(self, device, dtype):
        statistic = Statistic(contracted(gclfast.covariance, alone=True), normalized=False)
        assert_matches_reference(statistic, *(1e3 + z for z in dependent(70, 20, 5, dtype)), device)

    @each_dtype
    @pytest.mark.parametrize("width", [3, 40])
    @pytest.mark.parametrize(
        ("function", "keyword", "value"),
        [
            (gclfast.info_nce, "temperature", 0.4),
            (partial(gclfast.info_nce, negatives="both"), "temperature", 0.4),
            (partial(gclfast.info_nce, negatives="both"), "temperature", 0.03),
            (partial(gclfast.info_nce, symmetric=False), "temperature", 0.1),
            (gclfast.sigmoid_contrastive, "scale", 7.0),
            (gclfast.sigmoid_contrastive, "bias", -4.0),
            (partial(gclfast.hsic, kernel="gaussian", normalized=True), "bandwidth", 30.0),
        ],
    )
    def test_an_option_that_is_a_tensor_gets_its_gradient(
        self, device, dtype, width, function, keyword, value
    ):
        def run(x, y, option, backend):
            return function(x, y, **{keyword: option}, backend=backend)

        inputs = (
            1 + noise(70, width),
            2 + noise(70, width, seed=1),
            torch.tensor([value], dtype=torch.float64),
        )
        inputs = [z.to(dtype) for z in inputs]
        found, gradients = evaluate(run, *inputs, device=device, backend="native")
        expected, exact = evaluate(run, *(z.double() for z in inputs), backend="torch")
        single = dtype == torch.float32
        assert found == pytest.approx(expected, rel=2e-6 if single else 1e-12)
        assert found == pytest.approx(run(*inputs[:2], value, "torch").item(), rel=1e-5)
        for gradient, wanted in zip(gradients, exact, strict=True):
            assert (gradient - wanted).norm() <= (1e-4 if single else 1e-9) * wanted.norm()

    @pytest.mark.parametrize("options", [{}, {"statistic": "hsic"}, {"projections": 2}], ids=str)
    @pytest.mark.parametrize("classes", [False, True])
    def test_permutation_tests(self, device, options, classes):
        x, y = noise(70, 9), noise(70, 1, seed=1)
        options = options | {"permutations": 40, "seed": 0, "categorical": classes}
        test, y = partial(gclfast.independence_test, **options), (y > 0) if classes else y
        found = test(x.to(device), y.to(device), backend="native")
        assert found == pytest.approx(test(x, y, backend="torch"))

    @pytest.mark.parametrize("kind", ["plain", *HARD])
    def test_minibatch_cka(self, device, kind):
        layers = dependent(24, 50, 7, torch.float32) if kind == "plain" else hard(kind, 24, 50)
        found, expected = gclfast.CKA(backend="native"), gclfast.CKA(backend="torch")
        for rows in (slice(9), slice(9, None)):
            found.update([z[rows].to(device) for z in layers], [layers[1][rows].to(device)])
            expected.update([z[rows].double() for z in layers], [layers[1][rows].double()])
        torch.testing.assert_close(found.compute().cpu(), expected.compute(), atol=2e-6, rtol=0)


class GraphSuite:
    widths = (1, 17, 64, 257)

    @staticmethod
    def _both(device):
        return NativeBackend(torch.device(device)), TorchBackend(torch.device("cpu"))

    @each_dtype
    def test_sparse_layers_match_the_reference(self, device, dtype):
        # The hub's row is longer than several of CUDA's chunks.
        graph, kind = random_graph(1100, 29, weighted=True), noise(1, dtype=dtype).numpy().dtype

        def layers(backend, weight, bias):
            keep = backend.kept_columns(5, 29, 10)
            adjacency = backend.adjacency(graph.adjacency.astype(kind)).normalized(2**63 + 5, 0.3)
            features = backend.features(graph.features.astype(kind))
            values = without_columns(features, keep, 10).project(weight)
            out = adjacency.propagate(adjacency.propagate_twice_(values, bias))
            return (out * noise(*out.shape, seed=3, dtype=dtype).to(out.device)).sum()

        tolerance = 1e-4 if dtype == torch.float32 else 1e-11
        for width in self.widths:
            inputs = noise(29, width, dtype=dtype), 0.1 * noise(width, seed=1, dtype=dtype)
            (value, gradients), (expected, exact) = (
                evaluate(partial(layers, backend), *inputs, device=backend.device)
                for backend in self._both(device)
            )
            assert value == pytest.approx(expected, rel=tolerance, abs=tolerance)
            for gradient, wanted in zip(gradients, exact, strict=True):
                assert (gradient - wanted).norm() <= tolerance * wanted.norm()

    @pytest.mark.parametrize("rate", [0.0, 0.3, 1.0])
    def test_a_view_is_symmetric_and_the_same_as_the_reference(self, device, rate):
        graph = random_graph(150, 2)
        view, expected = (
            backend.adjacency(graph.adjacency)
            .normalized(7, rate)
            .propagate(torch.eye(150, device=backend.device))
            .cpu()
            for backend in self._both(device)
        )
        assert torch.equal(view != 0, expected != 0)
        torch.testing.assert_close(view, expected)
        assert torch.equal(view, view.T)
        assert view.diagonal().all()
        kept = (view.count_nonzero().item() - 150) / graph.adjacency.nnz
        assert kept == pytest.approx(1 - rate, abs=0.06 if 0 < rate < 1 else 0)

    def test_the_hidden_columns_are_those_of_the_reference(self, device):
        for columns, rate in ((1, 0.0), (1, 1.0), (2, 0.5), (257, 0.01), (257, 0.99), (8415, 0.3)):
            for key in (0, 7, 2**64 - 1):
                hidden = int(columns * rate)
                keep, expected = (b.kept_columns(key, columns, hidden) for b in self._both(device))
                assert torch.equal(keep.cpu(), expected)

    def test_the_order_of_an_adjacencys_rows_changes_nothing(self, device, monkeypatch):
        monkeypatch.setattr(type(kernels_for(torch.device(device))), "ordered_from_nodes", 0)
        graph, (backend, _) = random_graph(700, 2, weighted=True), self._both(device)

        def layers(reused, values, bias):
            adjacency = backend.adjacency(graph.adjacency, reused).normalized(3, 0.4)
            assert (adjacency._matrix.order is not None) == reused
            return adjacency.propagate(adjacency.propagate_twice_(values * 1, bias)).square().sum()

        inputs = noise(700, 33, dtype=torch.float32), noise(33, seed=1, dtype=torch.float32)
        ordered, plain = (
            evaluate(partial(layers, r), *inputs, device=device) for r in (True, False)
        )
        torch.testing.assert_close(ordered, plain, rtol=1e-5, atol=1e-4)

    @each_dtype
    def test_linear_layer(self, device, dtype):
        backend, _ = self._both(device)
        for n, depth, width in ((1, 1, 1), (7, 13, 5), (199, 513, 65), (1031, 3, 130)):
            inputs = noise(n, depth, dtype=dtype), noise(depth, width, seed=1, dtype=dtype)
            _, gradients = evaluate(
                lambda x, w: backend.linear(x, w).square().sum(), *inputs, device=device
            )
            _, exact = evaluate(lambda x, w: (x @ w).square().sum(), *(z.double() for z in inputs))
            for gradient, wanted in zip(gradients, exact, strict=True):
                assert (gradient - wanted).norm() <= 20 * torch.finfo(dtype).eps * wanted.norm()

    @pytest.mark.parametrize("density", [0.15, 1.0], ids=["sparse", "dense"])
    def test_the_best_preset_follows_the_reference(self, device, density):
        graph, settings = (
            random_graph(40, 30, density),
            {"width": 48, "epochs": 2, "batch_nodes": 30},
        )
        found, expected = (
            gclfast.NodeEmbedder(preset="best", **settings, **place).fit(graph).transform(graph)
            for place in (
                {"backend": "native", "device": device},
                {"backend": "torch", "device": "cpu"},
            )
        )
        torch.testing.assert_close(
            (found @ found.T).cpu(), expected @ expected.T, atol=2e-3, rtol=0
        )

    @pytest.mark.parametrize("layers", [1, 2, 3])
    def test_column_slices_change_nothing(self, device, layers, monkeypatch):
        graph = random_graph(60, 30)
        settings = {"width": 257, "layers": layers, "readout": "output+hidden", "device": device}
        whole = gclfast.NodeEmbedder(epochs=3, **settings).fit(graph).transform(graph)
        monkeypatch.setattr(layout, "SLICED_FROM", dict.fromkeys(layout.SLICED_FROM, 0))
        assert layout.Layout(graph, 257, torch.device(device)).slice_widths == [128, 129]
        sliced = gclfast.NodeEmbedder(epochs=3, **settings).fit(graph).transform(graph)
        torch.testing.assert_close(sliced, whole, atol=1e-5, rtol=1e-4)

    @pytest.mark.parametrize(
        "settings",
        [
            {"consistency": "mc", "decorrelation": "dcd"},
            {"consistency": "rv", "decorrelation": "sr", "layers": 1},
            {"consistency": "hsic", "decorrelation": "dcd", "layers": 3},
            {"consistency": "dc", "decorrelation": "sr"},
            {"consistency": "dc", "decorrelation": "dcd", "subset": 40},
            {"consistency": "hsic-gaussian", "decorrelation": "none"},
            {"consistency": "infonce", "decorrelation": "dcd"},
        ],
        ids=lambda settings: "-".join(map(str, settings.values())),
    )
    @pytest.mark.parametrize("density", [0.15, 1.0], ids=["sparse", "dense"])
    def test_training_follows_the_reference(self, device, settings, density):
        graph = random_graph(90, 30, density)
        model, plain = (
            gclfast.NodeEmbedder(width=12, epochs=5, seed=3, **settings, **place).fit(graph)
            for place in (
                {"backend": "native", "device": device},
                {"backend": "torch", "device": "cpu"},
            )
        )
        curves = [[epoch.loss for epoch in run.history] for run in (model, plain)]
        np.testing.assert_allclose(*curves, atol=1e-5)
        torch.testing.assert_close(
            model.transform(graph).cpu(), plain.transform(graph), atol=1e-4, rtol=1e-3
        )
