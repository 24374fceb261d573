import json
import signal
import threading
import time
from functools import partial

import pytest
import torch

import gclfast
from baselines import losses
from harness import (
    PHYSICS_NODES,
    WITH_TF32,
    cases,
    in_fresh_process,
    measure,
    measure_loss,
    sized,
    views,
    with_gradients,
)

ROWS = {"cpu": 8192, "cuda": 16_384}


@cases(["gclfast", "eager", "compile"], WITH_TF32)
@pytest.mark.parametrize("width", [16, 128, 512])
def test_distance_correlation(benchmark, device, width, name):
    functions = gclfast.distance_correlation, losses.distance_correlation
    group = f"losses: distance correlation, {ROWS[device]:,} x {width}"
    measure_loss(benchmark, group, name, *functions, *views(ROWS[device], width, device))


@cases(["gclfast", "eager"], ["compile", *WITH_TF32])
@pytest.mark.parametrize("loss", ["gaussian_hsic", "info_nce"])
def test_other_kernels(benchmark, device, loss, name):
    gaussian = partial(gclfast.hsic, kernel="gaussian", normalized=True)
    functions = gclfast.info_nce if loss == "info_nce" else gaussian, getattr(losses, loss)
    group = f"losses: `{loss}`, {ROWS[device]:,} x 128"
    measure_loss(benchmark, group, name, *functions, *views(ROWS[device], 128, device))


@cases([], ["gclfast", "eager", "compile", *WITH_TF32])
@pytest.mark.parametrize(("rows", "width"), [(4096, 128), (16_384, 16), (16_384, 512)])
def test_info_nce(benchmark, device, rows, width, name):
    group, inputs = f"losses: `info_nce`, {rows:,} x {width}", views(rows, width, device)
    measure_loss(benchmark, group, name, gclfast.info_nce, losses.info_nce, *inputs)


@pytest.mark.parametrize("name", ["Gaussian rows", "two distinct rows", "three clusters"])
@pytest.mark.parametrize("width", [16, 128])
def test_degenerate_input(benchmark, device, width, name):
    x, y = (z.detach() for z in views(8192, width, device))
    if name == "two distinct rows":
        x, y = (z[torch.arange(len(z)) % 2] for z in (x, y))
    if name == "three clusters":
        x, y = (z[torch.arange(len(z)) % 3] + 1e-3 * z for z in (x, y))
    work = partial(
        with_gradients, gclfast.distance_correlation, x.requires_grad_(), y.requires_grad_()
    )
    measure(benchmark, f"degenerate: 8,192 x {width}", name, work)


def test_interrupt_delay(record):
    x, sent = torch.randn(500_000, 16), []

    def interrupt():
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(sized(2, 0.2), interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        gclfast.distance_correlation(x, x)
    signal.signal(signal.SIGINT, previous)
    delay = time.perf_counter() - sent[0]
    record("others", "From Ctrl-C to `KeyboardInterrupt`, 500,000 rows", {"time": delay})


def test_permutation_test(benchmark):
    work = partial(gclfast.independence_test, *views(2000, 16), seed=0)
    measure(benchmark, "others: `independence_test`, 2,000 x 16, 999 permutations", "time", work)


@pytest.mark.parametrize(
    ("name", "loss", "n", "width"),
    [
        *((name, "distance_correlation", None, 512) for name in ("gclfast", "eager")),
        *(("gclfast", loss, PHYSICS_NODES, 512) for loss in ("distance_correlation", "info_nce")),
    ],
)
def test_memory(record, device, name, loss, n, width):
    n = n or ROWS[device]
    ((_, extra),) = json.loads(in_fresh_process("footprints.py", name, loss, width, device, 0, n))
    record("memory", f"`{loss}`, {n:,} x {width}", {name: f"{extra:,.1f} MB"})
