"""The checks of the bfloat16 kernels. A subclass supplies `device`."""

from functools import partial

import numpy as np
import pytest
import torch

import gclfast
from gclfast.backend.native import NativeBackend
from gclfast.backend.torch_backend import TorchBackend
from gclfast.loss.two_view import two_view_loss
from gclfast.ops import native
from support.inputs import dependent, noise, random_graph


def _error(found, wanted):
    return (found.detach().cpu().double() - wanted).norm() / wanted.norm()


def _rounded(*shape, seed=0):
    return noise(*shape, seed=seed).bfloat16().double()


class Bfloat16Suite:
    @pytest.fixture(autouse=True)
    def _also_where_it_is_imitated(self, device, monkeypatch):
        if device == "cpu":
            monkeypatch.setattr(native, "bfloat16_problem", lambda _: None)
        elif problem := native.bfloat16_problem(torch.device(device)):
            pytest.skip(problem)

    @pytest.mark.parametrize("shape", [(1, 1, 1), (7, 13, 5), (199, 1027, 65), (2101, 33, 130)])
    def test_a_linear_layer_rounds_its_result_alone(self, device, shape):
        n, depth, width = shape
        x, weight, upstream = _rounded(n, depth), _rounded(depth, width), _rounded(n, width, seed=2)
        leaves = x.to(device, torch.bfloat16), weight.to(device, torch.float32)
        out = NativeBackend(torch.device(device)).linear(*(z.requires_grad_() for z in leaves))
        out.backward(upstream.to(out))
        assert out.dtype == torch.bfloat16
        assert _error(out, x @ weight) < 2**-8
        assert _error(leaves[0].grad, upstream @ weight.T) < 2**-8
        assert _error(leaves[1].grad, x.T @ upstream) < 2e-5  # Its sums stay in float32.

    @pytest.mark.parametrize("width", [1, 17, 64, 257])
    def test_sparse_layers(self, device, width):
        graph, results = random_graph(700, 29), []
        for backend in (
            NativeBackend(torch.device(device), torch.bfloat16),
            TorchBackend(torch.device("cpu")),
        ):
            weight = _rounded(29, width).float().to(backend.device).requires_grad_()
            # So far from 0 that rounding does not decide which units are active.
            bias = torch.tensor([9.0, -9.0, 9.0] * width)[:width].to(weight).requires_grad_()
            values = backend.features(graph.features).project(weight)
            out = (
                backend.adjacency(graph.adjacency).normalized(1, 0.3).propagate_twice_(values, bias)
            )
            out.backward(1 + _rounded(700, width).to(out))
            results.append([z.detach().cpu().double() for z in (out, weight.grad, bias.grad)])
        assert max(map(_error, *results)) < 1e-2

    @pytest.mark.parametrize("terms", [("mc", "dcd"), ("rv", "sr"), ("dc", "sr")], ids="-".join)
    @pytest.mark.parametrize(("n", "width"), [(45, 9), (1301, 67)])
    def test_the_loss_stays_within_its_tolerance(self, device, terms, n, width):
        a, b = (z.relu().bfloat16() for z in dependent(n, width, width))
        weight, rows = noise(width, width, seed=5).float(), torch.arange(0, n, 3)
        loss = partial(two_view_loss, gclfast.TwoViewLoss(*terms).terms)
        exact = [z.double().requires_grad_() for z in (a, b, weight)]
        leaves = [z.to(device).requires_grad_() for z in (a, b, weight)]
        expected = loss(
            *exact[:2], backend=TorchBackend(torch.device("cpu")), projection=exact[2], rows=rows
        )
        views = [z.clone() for z in leaves[:2]]
        value = loss(
            *views,
            backend=NativeBackend(torch.device(device)),
            projection=leaves[2],
            rows=rows.to(device),
            overwrite=True,
        )
        expected.backward()
        value.backward()
        assert value.dtype == torch.float32
        assert value.item() == pytest.approx(expected.item(), abs=2e-3)
        for found, wanted in zip(leaves, exact, strict=True):
            assert _error(found.grad, wanted.grad) < 3e-2

    @pytest.mark.parametrize(
        "settings",
        [
            {},
            {"layers": 1},
            {"layers": 3},
            {"consistency": "infonce"},
            {"feature_scaling": "standardize"},
        ],
        ids=str,
    )
    @pytest.mark.parametrize("density", [0.15, 1.0], ids=["sparse", "dense"])
    def test_training_stays_near_float32(self, device, settings, density):
        graph = random_graph(150, 30, density)
        low, exact = (
            gclfast.NodeEmbedder(
                preset="paper", width=20, epochs=5, device=device, precision=name, **settings
            ).fit(graph)
            for name in ("bf16", "float32")
        )
        curves = [[epoch.loss for epoch in model.history] for model in (low, exact)]
        assert curves[0] != curves[1]
        np.testing.assert_allclose(*curves, atol=2e-3)
        assert low.transform(graph).dtype == torch.float32
        assert _error(low.transform(graph), exact.transform(graph).cpu().double()) < 1e-2
