import pytest
import torch

import gclfast
from baselines import losses
from gclfast import native
from gclfast.ops import dense
from harness import PHYSICS_NODES, measure, measure_loss, peak_gflops, views


@pytest.mark.parametrize("name", ["gclfast", "eager", "compile"])
def test_mc_dcd(benchmark, device, name):
    contenders = {
        "gclfast": gclfast.TwoViewLoss(),
        "eager": losses.mc_dcd,
        "compile": losses.mc_dcd,
    }
    group = f"MC-DCD, {PHYSICS_NODES} x 512, {device}"
    measure_loss(benchmark, group, name, contenders, *views(PHYSICS_NODES, 512, device))


@pytest.mark.parametrize("name", ["gclfast", "torch.mm"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_tile_product(benchmark, note, dtype, name):
    left = views(PHYSICS_NODES, 1024, dtype=dtype)[0].detach()
    right, out = left[:1024, :512].contiguous(), left.new_empty(PHYSICS_NODES, 512)
    kernels = native.kernels_for(left.device)
    work = {
        "gclfast": lambda: dense.product(kernels, left, right, out),
        "torch.mm": lambda: torch.mm(left, right, out=out),
    }[name]
    group = f"product, {PHYSICS_NODES} x 1024 x 512, {dtype}"
    rate = 2 * left.numel() * 512 / measure(benchmark, group, name, work) / 1e9
    torch.testing.assert_close(out[-99:], left[-99:] @ right, atol=1e-3, rtol=1e-4)
    peak = peak_gflops(dtype)
    note(f"{group}, {name}: {rate:.0f} GFLOP/s, {rate / peak:.0%} of the FMA peak of {peak:.0f}")


def test_scatter_matrix(benchmark, note):
    x, y = (z.detach() for z in views(PHYSICS_NODES, 512))
    kernels, frame = native.kernels_for(x.device), torch.empty(dense.FRAME_ROWS, 1024).double()
    dense.fill_frame(kernels, torch.cat([x, y], 1), frame)
    group = f"scatter matrix, {PHYSICS_NODES} x 1024"
    seconds = measure(
        benchmark, group, "gclfast", lambda: dense.scatter_matrix(kernels, x, y, frame, True, True)
    )
    rate, peak = PHYSICS_NODES * 1024 * 1025 / seconds / 1e9, peak_gflops()
    note(f"{group}: {rate:.0f} GFLOP/s, {rate / peak:.0%} of the FMA peak of {peak:.0f}")
