import signal
import threading
import time
from functools import partial

import pytest
import torch

import gclfast
from baselines import losses
from harness import PHYSICS_NODES, in_fresh_process, measure, measure_loss, views, with_gradients

ROWS = {"cpu": 8192, "cuda": 16_384}


@pytest.mark.parametrize("name", ["gclfast", "eager", "compile", "keops"])
@pytest.mark.parametrize("width", [16, 128, 512])
def test_distance_correlation(benchmark, device, width, name):
    contenders = dict.fromkeys(["eager", "compile"], losses.distance_correlation)
    contenders["gclfast"] = gclfast.distance_correlation
    if name == "keops":
        if width > 128:
            pytest.skip("KeOps is meant for narrow inputs")
        pytest.importorskip("pykeops")
        from baselines import keops

        contenders[name] = keops.distance_correlation
    group = f"distance correlation, {ROWS[device]} x {width}, {device}"
    measure_loss(benchmark, group, name, contenders, *views(ROWS[device], width, device))


@pytest.mark.parametrize("name", ["gclfast", "eager"])
@pytest.mark.parametrize("loss", ["gaussian_hsic", "info_nce"])
def test_other_kernels(benchmark, device, loss, name):
    gaussian = partial(gclfast.hsic, kernel="gaussian", normalized=True)
    contenders = {"gclfast": gclfast.info_nce if loss == "info_nce" else gaussian}
    contenders["eager"] = getattr(losses, loss)
    group = f"{loss}, {ROWS[device]} x 128, {device}"
    measure_loss(benchmark, group, name, contenders, *views(ROWS[device], 128, device))


@pytest.mark.parametrize("name", ["gclfast", "dcor"])
def test_value_alone(benchmark, name):
    x, y = (z.detach().numpy() for z in views(8192, 16, dtype=torch.float64))
    function = (pytest.importorskip(name) if name == "dcor" else gclfast).distance_correlation
    assert function(x, y) == pytest.approx(gclfast.distance_correlation(x, y), abs=1e-9)
    group = "distance correlation, value alone, float64, 8192 x 16"
    measure(benchmark, group, name, lambda: function(x, y), warm=True)


@pytest.mark.parametrize("name", ["gclfast", "two points", "three clusters"])
@pytest.mark.parametrize("width", [16, 128])
def test_degenerate_input(benchmark, device, width, name):
    x, y = (z.detach() for z in views(8192, width, device))
    if name == "two points":
        x, y = (z[torch.arange(8192) % 2] for z in (x, y))
    if name == "three clusters":
        x, y = (z[torch.arange(8192) % 3] + 1e-3 * z for z in (x, y))
    work = partial(
        with_gradients, gclfast.distance_correlation, x.requires_grad_(), y.requires_grad_()
    )
    measure(
        benchmark, f"distance correlation on degenerate rows, 8192 x {width}, {device}", name, work
    )


def test_interrupt_delay(note):
    x, sent = views(500_000, 16)[0], []

    def interrupt():
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(2, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        gclfast.distance_correlation(x, x)
    signal.signal(signal.SIGINT, previous)
    note(f"Ctrl-C ended a call on 500,000 rows after {time.perf_counter() - sent[0]:.2f} s")


def test_permutation_test(benchmark):
    work = partial(gclfast.independence_test, *views(2000, 16), seed=0)
    measure(benchmark, "independence test, 2000 x 16, 999 permutations", "gclfast", work)


@pytest.mark.parametrize(
    ("loss", "n", "width"),
    [
        ("distance_correlation", PHYSICS_NODES, 512),
        ("info_nce", PHYSICS_NODES, 512),
        *(("distance_correlation", n, 16) for n in (10_000, 25_000, 50_000, 100_000)),
    ],
)
def test_memory(note, device, loss, n, width):
    extra = float(in_fresh_process("extra_memory.py", "gclfast", loss, n, width, device))
    note(f"memory beyond inputs and gradients, {loss}, {n} x {width}, {device}: {extra:.1f} MB")


@pytest.mark.parametrize("name", ["gclfast", "eager"])
@pytest.mark.parametrize("width", [16, 512])
def test_memory_beside_eager(note, device, width, name):
    n = ROWS[device]
    extra = float(
        in_fresh_process("extra_memory.py", name, "distance_correlation", n, width, device)
    )
    note(f"memory beyond inputs and gradients, {name}, {n} x {width}, {device}: {extra:.1f} MB")
