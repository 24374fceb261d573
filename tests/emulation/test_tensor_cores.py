"""The split and the half-precision products, on a model of tensor cores that truncates its sums."""

from functools import partial

import pytest
import torch

import gclfast
from emulation import emulator
from gclfast.ops.cuda import panels, tensor_cores
from support.compare import STATISTICS, Statistic, assert_matches_reference, evaluate
from support.cuda_paths import take_path
from support.inputs import dependent, hard, noise


@pytest.fixture(autouse=True)
def products(module, monkeypatch):
    """Route to the model, and list the depth of each product that it gets in 16 bits."""
    emulator.route(monkeypatch, module)
    take_path(monkeypatch, "sweeps")
    emulator.use_tensor_cores(monkeypatch)
    depths = []

    def listed(left, right):
        depths.extend([left.shape[-1]] * (left.element_size() == 2))
        return emulator.truncating_product(left, right)

    monkeypatch.setattr(tensor_cores, "multiplied", listed)
    return depths


def test_the_model_truncates():
    ones = torch.ones(1, 16, dtype=torch.bfloat16)
    small = torch.tensor([1] + [0] * 7 + [0.99 * 2**-23] + [0] * 7).bfloat16()[:, None]
    assert emulator.truncating_product(ones, small) == 1 < ones.float() @ small.float()


@pytest.mark.parametrize("name", ["dcor", "dcor-0.5", "infonce", "infonce-0.1", "infonce-cold"])
@pytest.mark.parametrize("kind", ["usual", "near-duplicates", "tiny", "alike", "clusters"])
@pytest.mark.parametrize("width", [130, 600])
def test_split_products_meet_the_float32_tolerances(products, name, kind, width):
    x, y = dependent(150, width, width, torch.float32)
    if kind == "alike":
        y = x + 0.1 * noise(150, width, seed=1, dtype=torch.float32)
    elif kind == "clusters":  # Their pairs are just too far apart to be computed on their own.
        x, y = (z[torch.arange(150) % 3] + 0.14 * z for z in (x, y))
    elif kind != "usual":
        x, y = hard(kind, 150, width)
    coldest = Statistic(partial(gclfast.info_nce, temperature=0.1))
    assert_matches_reference(STATISTICS.get(name, coldest), x, y, "cpu")
    assert (6 * min(width, 512) in products) == (name != "infonce-cold")
    assert max(products, default=0) <= 6 * 512


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dcor", "infonce"])
def test_the_gradient_of_a_whole_panel_meets_them_too(monkeypatch, name):
    monkeypatch.setattr(panels, "LARGEST_EDGE", 4096)
    x, y = (z[torch.arange(4096) % 3] + 0.14 * z for z in dependent(4096, 20, 20, torch.float32))
    assert_matches_reference(STATISTICS[name], x, y, "cpu")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        gclfast.distance_correlation,
        partial(gclfast.info_nce, temperature=0.02),
        gclfast.sigmoid_contrastive,
        gclfast.TwoViewLoss(),
    ],
    ids=["dcor", "infonce", "sigmoid", "mc-dcd"],
)
@pytest.mark.parametrize("clustered", [False, True])
def test_half_precision_takes_one_product(products, function, dtype, clustered):
    x = noise(300, 130)
    views = x, x + 4 * noise(300, 130, seed=1)
    x, y = ((z[torch.arange(300) % 4] + 0.15 * z if clustered else z + 5).to(dtype) for z in views)
    value = function(x.requires_grad_(), y.requires_grad_())
    gradients = torch.autograd.grad(value, (x, y))
    assert products and max(products) <= 300
    expected, exact = evaluate(function, x.double(), y.double())
    assert value.item() == pytest.approx(expected, abs=2e-3, rel=2e-3)
    for gradient, wanted in zip(gradients, exact, strict=True):
        assert (gradient - wanted).norm() <= 3e-2 * wanted.norm()
