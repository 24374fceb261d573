"""The shapes that have an algorithm of their own, each beside its best peer."""

import json
from functools import partial

import pytest
import torch

import gclfast
from baselines import losses
from harness import cases, in_fresh_process, measure, measure_loss, sized, views, with_gradients

each_contender = pytest.mark.parametrize("name", ["gclfast", "peer"])


@cases(["gclfast", "eager"], [])
@pytest.mark.parametrize("loss", ["mc_dcd", "barlow_twins", "vicreg"])
def test_fewer_rows_than_channels(benchmark, device, loss, name):
    ours = gclfast.TwoViewLoss() if loss == "mc_dcd" else getattr(gclfast, loss)
    group, inputs = f"algorithms: `{loss}`, 256 x 8,192", views(256, 8192, device)
    measure_loss(benchmark, group, name, ours, getattr(losses, loss), *inputs)


@pytest.mark.parametrize("name", ["gclfast", "eager"])
@pytest.mark.parametrize("loss", ["barlow_twins", "vicreg"])
def test_memory_of_few_rows(record, device, loss, name):
    ((_, extra),) = json.loads(in_fresh_process("footprints.py", name, loss, 8192, device, 0, 256))
    record("algorithms, memory", f"`{loss}`, 256 x 8,192", {name: f"{extra:,.1f} MB"})


@cases(["gclfast", "eager"], [])
def test_both_negatives(benchmark, device, name):
    ours, group = partial(gclfast.info_nce, negatives="both"), "algorithms: NT-Xent, 8,192 x 128"
    measure_loss(benchmark, group, name, ours, losses.nt_xent, *views(8192, 128, device))


@pytest.mark.parametrize("name", ["gclfast", "unweighted"])
def test_weights(benchmark, name):
    weights = torch.rand(sized(8192)) if name == "gclfast" else None
    function = partial(gclfast.distance_correlation, weights=weights)
    work = partial(with_gradients, function, *views(8192, 128))
    measure(
        benchmark, "algorithms: weighted distance correlation, 8,192 x 128", name, work, seconds=5
    )


@pytest.mark.parametrize("name", ["gclfast", "dcor, AVL", "dcor, mergesort"])
def test_two_scalars(benchmark, name):
    x, y = (z.detach().numpy()[:, 0] for z in views(100_000, 1, dtype=torch.float64))
    work = ours = partial(gclfast.distance_correlation, x, y)
    if name != "gclfast":
        method = name.partition(", ")[2].lower()
        work = partial(pytest.importorskip("dcor").distance_correlation, x, y, method=method)
    assert work() == pytest.approx(ours(), abs=1e-9)
    measure(benchmark, "algorithms: two scalars, 100,000 rows, the value", name, work)


@pytest.mark.parametrize("rows", [100_000, 1_000_000])
def test_two_scalars_with_the_gradient(benchmark, rows):
    work = partial(
        with_gradients, gclfast.distance_correlation, *views(rows, 1, dtype=torch.float64)
    )
    measure(
        benchmark, f"algorithms: two scalars, {rows:,} rows, with the gradient", "gclfast", work
    )


@each_contender
def test_distance_correlation_matrix(benchmark, name):
    x, module = views(1000, 300)[0].detach(), gclfast if name == "gclfast" else losses
    work = partial(module.distance_correlation_matrix, x)
    torch.testing.assert_close(work(), gclfast.distance_correlation_matrix(x), atol=1e-4, rtol=0)
    measure(benchmark, "algorithms: `distance_correlation_matrix`, 1,000 x 300", name, work)


@each_contender
def test_cka(benchmark, name):
    widths = 16384, 8192, 8192, 4096, 4096, 2048, 512
    pairs = [[z.detach().relu() for z in views(256, width)] for width in widths]
    batches = [list(zip(*pairs, strict=True))] * 4

    def ours():
        cka = gclfast.CKA()
        for batch in batches:
            cka.update(*batch)
        return cka.compute().float()

    work = ours if name == "gclfast" else partial(losses.minibatch_cka, batches)
    torch.testing.assert_close(work(), ours(), atol=1e-3, rtol=0)
    measure(benchmark, "algorithms: `CKA`, 7 x 7 layers, 4 batches of 256", name, work)
