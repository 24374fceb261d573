"""A loss adds nothing on a batch that is too short for it. A measurement says so."""

import math
from functools import partial

import pytest
import torch
from torch.nn.functional import cross_entropy

import gclfast
from support.compare import evaluate
from support.inputs import dependent

# Each has the most rows that are too few.
LOSSES = {
    "dcor": (partial(gclfast.distance_correlation, squared=True, unbiased=True), 3),
    "dcov": (partial(gclfast.distance_covariance, unbiased=True), 3),
    "matrix": (lambda x, y: gclfast.distance_correlation_matrix(x, y, unbiased=True)[2, 2], 3),
    "partial": (lambda x, y: gclfast.partial_distance_correlation(x, y, y**2), 3),
    "hsic": (partial(gclfast.hsic, kernel="gaussian", unbiased=True), 3),
    "barlow-twins": (gclfast.barlow_twins, 1),
    "vicreg": (gclfast.vicreg, 1),
    "cca-ssg": (gclfast.cca_ssg, 1),
}


@pytest.mark.parametrize("name", LOSSES)
def test_too_few_rows_add_nothing_to_a_loss_and_are_refused_in_a_measurement(name):
    function, most = LOSSES[name]
    for n in range(1, most + 1):
        x, y = dependent(n, 3, 3, torch.float32)
        value, gradients = evaluate(function, x, y)
        assert value == 0 and not any(gradient.any() for gradient in gradients)
        assert function(x, y.numpy()).dtype == torch.float32
        with pytest.raises(gclfast.InputError, match=f"at least {most + 1} rows, got {n}"):
            function(x.numpy(), y.numpy())
        assert function(x, y * math.nan).isnan()
    x, _ = dependent(most + 1, 3, 3)
    assert function(x.exp(), x) != 0


def test_a_learned_bandwidth_gets_a_zero_gradient():
    bandwidth = torch.tensor(2.0, requires_grad=True)
    options = {"kernel": "gaussian", "bandwidth": bandwidth, "unbiased": True}
    gclfast.hsic(*dependent(3, 2, 2), **options).backward()
    assert bandwidth.grad == 0


def test_a_test_on_tensors_is_a_measurement():
    with pytest.raises(gclfast.InputError, match="at least 4 rows, got 3"):
        gclfast.independence_test(*dependent(3, 2, 2), method="chi2")


@pytest.mark.parametrize("compiled", [False, True])
def test_a_training_loop_survives_its_last_batches(compiled):
    encoder, head = torch.nn.Linear(5, 4), torch.nn.Linear(4, 2)

    def losses(x, y, nuisance):
        features = encoder(x)
        penalty = gclfast.distance_correlation(features, nuisance, squared=True, unbiased=True)
        return cross_entropy(head(features), y), 5 * penalty

    torch.compiler.reset()
    step = torch.compile(losses, backend="aot_eager", fullgraph=True) if compiled else losses
    for n in (16, 3, 2, 1, 9):
        x, nuisance = dependent(n, 5, 2, torch.float32)
        batch = x, torch.arange(n) % 2, nuisance
        (found,) = torch.autograd.grad(sum(step(*batch)), encoder.weight)
        (unpenalised,) = torch.autograd.grad(losses(*batch)[0], encoder.weight)
        assert found.isfinite().all()
        assert torch.allclose(found, unpenalised) == (n < 4)
