import pytest
import torch

import gclfast
from baselines import losses
from gclfast.ops import linear
from harness import PHYSICS_NODES, WITH_TF32, cases, measure, measure_loss, views


@cases(["gclfast", "eager", "compile"], WITH_TF32)
def test_mc_dcd(benchmark, device, name):
    group, inputs = f"losses: MC-DCD, {PHYSICS_NODES:,} x 512", views(PHYSICS_NODES, 512, device)
    measure_loss(benchmark, group, name, gclfast.TwoViewLoss(), losses.mc_dcd, *inputs)


@pytest.mark.parametrize("name", ["gclfast", "torch"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_tile_product(benchmark, dtype, name):
    left = views(PHYSICS_NODES, 1024, dtype=dtype)[0].detach()
    right = left[:1024, :512].contiguous()
    out = left.new_empty(len(left), right.shape[1])
    work = {
        "gclfast": lambda: linear.product(left, right, out),
        "torch": lambda: torch.mm(left, right, out=out),
    }[name]
    group = f"products: {PHYSICS_NODES:,} x 1,024 x 512, {dtype}"
    measure(benchmark, group, name, work)
    torch.testing.assert_close(out[-99:], left[-99:] @ right, atol=1e-3, rtol=1e-4)
