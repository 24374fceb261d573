import math

import pytest
import torch
from torch.nn.functional import cosine_similarity

import gclfast
from gclfast.backend.native import NativeBackend
from gclfast.backend.torch_backend import TorchBackend
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.loss import elbo, factor_dependence

NATIVE = NativeBackend(torch.device("cpu"))


def inputs(graphs=6, factors=3, width=4):
    generator = torch.Generator().manual_seed(0)
    shapes = (graphs, factors * width), (graphs, factors * width), (factors, width)
    return [
        torch.randn(s, generator=generator, dtype=torch.float64).requires_grad_() for s in shapes
    ]


def transcribed(original, augmented, prototypes, temperature):
    """p(k|G) and p̂(i|k) of each graph, one number at a time."""
    z, other = (values.view(len(values), *prototypes.shape) for values in (original, augmented))

    def weight(a, b):
        return (cosine_similarity(a, b, dim=0) / temperature).exp()

    graphs, factors = range(len(z)), range(len(prototypes))
    for i in graphs:
        affinity = torch.stack([weight(z[i, k], prototypes[k]) for k in factors])
        contrast = [
            weight(z[i, k], other[i, k])
            / sum(weight(z[i, k], other[j, k]) for j in graphs if j != i)
            for k in factors
        ]
        yield affinity / affinity.sum(), torch.stack(contrast)


def bound(q, prior, contrast):
    return (q * contrast.log()).sum() - (q * (q / prior).log()).sum()


@pytest.mark.parametrize("shape", [(6, 3, 4), (2, 2, 5), (5, 1, 7)])
@pytest.mark.parametrize("holds_q", [False, True])
def test_the_elbo_and_its_gradients_are_those_of_the_formulas(shape, holds_q):
    """At the optimal q, the gradient is the same whether or not it flows through q."""
    tensors, expected = inputs(*shape), []
    for prior, contrast in transcribed(*tensors, 0.2):
        q = prior * contrast / (prior * contrast).sum()
        expected.append(bound(q.detach() if holds_q else q, prior, contrast))
    found, expected = elbo(*tensors, 0.2), torch.stack(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), tensors) for v in (found, expected)))


def test_the_elbo_is_the_log_sum_and_no_other_q_reaches_it():
    tensors = inputs()
    for found, (prior, contrast) in zip(
        elbo(*tensors, 0.5), transcribed(*tensors, 0.5), strict=True
    ):
        torch.testing.assert_close(found, (prior * contrast).sum().log())
        assert bound(prior, prior, contrast) < found


def test_gradients_reach_every_prototype():
    tensors = inputs()
    GraphConfig(factors=3, width=12).loss()(*tensors, NATIVE).backward()
    assert (tensors[2].grad.norm(dim=1) > 1e-3).all()


def test_zero_embeddings_and_a_low_temperature_stay_finite():
    original, augmented, prototypes = (t.detach().float() for t in inputs())
    original[0] = 0
    values = elbo(original.requires_grad_(), augmented, prototypes, 1e-3)
    assert values.isfinite().all()
    assert values[0].item() == pytest.approx(-math.log(5))
    assert torch.autograd.grad(values.sum(), original)[0].isfinite().all()


def test_the_loss_is_the_weighted_sum_of_its_terms():
    a, b, prototypes = inputs(graphs=20)
    terms = {"consistency": "dc", "decorrelation": "sr", "alpha": 0.5, "beta": 3.0}
    config = GraphConfig(factors=3, width=12, elbo_weight=2.0, factor_penalty=7.0, **terms)
    expected = -2 * elbo(a, b, prototypes, 0.2).mean() + gclfast.TwoViewLoss(**terms)(a, b)
    expected = expected + 7 * factor_dependence(a, 3, TorchBackend(a.device))
    torch.testing.assert_close(config.loss()(a, b, prototypes, NATIVE), expected)


def test_the_penalty_is_0_for_independent_factors_and_1_for_copies():
    z = inputs(graphs=128, factors=2, width=32)[0].detach()
    assert abs(factor_dependence(z, 2, NATIVE)) < 0.05
    copies = torch.cat([z[:, :32], -3 * z[:, :32]], 1)
    assert factor_dependence(copies, 2, NATIVE).item() == pytest.approx(1)
