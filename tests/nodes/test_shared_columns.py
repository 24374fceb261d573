import numpy as np
import pytest
import torch

import gclfast
from gclfast.ops.shared_columns import TwoProjections
from support.inputs import noise, random_graph


@pytest.mark.parametrize("masks", ["1110011 1011110", "1111111 1111111", "1100000 0000011"])
def test_two_projections_are_those_of_the_masked_features(isa, masks):
    keeps = [torch.tensor([bit == "1" for bit in mask]) for mask in masks.split()]
    x, weight = noise(50, 7).float(), noise(7, 9, seed=1).float().requires_grad_()
    x[:, 1] *= 1e12  # A column that a view hides must leave no rounding error in it.
    upstream = [noise(50, 9, seed=seed).float() for seed in (2, 3)]
    found, expected = TwoProjections.apply(weight, x, *keeps), [(x * k) @ weight for k in keeps]
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)
    gradients = (torch.autograd.grad(z, weight, upstream) for z in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{"feature_mask": 0.0}, {"layers": 1}, {"feature_scaling": "standardize", "batch_nodes": 50}],
    ids=str,
)
def test_training_shares_one_product_and_keeps_its_losses(monkeypatch, settings):
    calls, apply = [], TwoProjections.apply
    monkeypatch.setattr(TwoProjections, "apply", lambda *a: calls.append(1) or apply(*a))
    graph, settings = random_graph(90, 200, 1.0), {"width": 12, "epochs": 4, **settings}
    models = (
        gclfast.NodeEmbedder(preset="paper", device="cpu", backend=name, **settings).fit(graph)
        for name in ("native", "torch")
    )
    np.testing.assert_allclose(*([e.loss for e in m.history] for m in models), atol=2e-5)
    assert len(calls) == 4
