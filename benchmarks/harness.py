"""Inputs and timing that the benchmarks share."""

import itertools
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pytest
import torch

import gclfast
from gclfast.datasets.catalog import COLLECTIONS
from gclfast.features.nodes import prepared
from gclfast.models.nodes.presets import preset_config
from gclfast.models.nodes.trainer import NodeTrainer

PHYSICS_NODES = 34_493
WITH_TF32 = ("eager, TF32", "compile, TF32")
# CI sets this to check that the benchmarks still run. Their figures then mean nothing.
TINY = bool(os.environ.get("TINY_BENCHMARKS"))


def sized(full, tiny=200):
    """The full size, or at most the tiny one if the benchmarks are only being checked."""
    return min(full, tiny) if TINY else full


def views(n, width, device="cpu", dtype=torch.float32):
    """Two generated, correlated views."""
    n, width = sized(n), sized(width)
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(n, width, generator=generator, dtype=dtype)
    y = torch.randn(n, width, generator=generator, dtype=dtype).add_(x)
    return x.to(device).requires_grad_(), y.to(device).requires_grad_()


def dataset(name):
    if TINY and name in COLLECTIONS:
        return gclfast.load_collection("synthetic-rings", graphs=60)
    if TINY:
        return gclfast.load_dataset("synthetic", nodes=200)
    try:
        return (gclfast.load_collection if name in COLLECTIONS else gclfast.load_dataset)(name)
    except gclfast.GclfastError as error:
        pytest.skip(str(error))


def published(name):
    folder = Path(os.environ.get("GCLFAST_DATA", ""), name)
    if TINY or not folder.is_dir():
        pytest.skip(f"GCLFAST_DATA has no {name}")
    return folder


def node_trainer(name, **settings):
    model = gclfast.NodeEmbedder(**asdict(preset_config(name, "paper", settings)))
    return NodeTrainer(prepared(dataset(name)), model.config, model.backend)


def epochs_of(trainer):
    numbers = itertools.count(1)
    return lambda: trainer.step(next(numbers)).item()


def with_gradients(function, x, y):
    value = function(x, y)
    return value.detach(), *torch.autograd.grad(value, (x, y))


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def measure(benchmark, group, name, work, *, seconds=2.0, warm=False):
    """Time `work` after a warm-up, for about `seconds` but at least 3 rounds; or else once.

    `group` is the table and the row, as "table: row".
    """

    def finished():
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    if not warm:
        finished()
    benchmark.group, benchmark.extra_info["contender"] = group, name
    rounds = 1
    if seconds and not TINY:
        started = time.perf_counter()
        finished()
        rounds = max(3, min(3000, int(seconds / (time.perf_counter() - started))))
    started = time.perf_counter()
    benchmark.pedantic(finished, rounds=rounds)
    # Under xdist, pytest-benchmark runs the work once and keeps no times.
    return benchmark.stats.stats.median if benchmark.stats else time.perf_counter() - started


@contextmanager
def tf32(allowed):
    """Set whether torch's float32 products on a GPU may round their operands to TF32."""
    before = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before


def captured(function, x, y):
    """Capture the value and the gradients in a CUDA graph, and return a function to replay it."""
    x, y = (z.detach().requires_grad_() for z in (x, y))
    # Libraries make their handles and workspaces on a stream's first use, which a capture forbids.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        with_gradients(function, x, y)
    with torch.cuda.graph(graph, stream=stream):
        results = with_gradients(function, x, y)

    def replay():
        graph.replay()
        return results

    return replay


def cases(everywhere, only_on_gpu):
    """Parametrize a benchmark by `device` and by the contender's `name`."""
    pairs = [("cpu", name) for name in everywhere]
    pairs += [("cuda", name) for name in (*everywhere, *only_on_gpu)]
    return pytest.mark.parametrize(("device", "name"), pairs, indirect=["device"])


def measure_loss(benchmark, group, name, ours, plain, x, y):
    """Check that a contender's value and gradients agree with gclfast's, then time them.

    The name is "gclfast" for `ours`, or "eager" or "compile" for `plain`. On a GPU it may end in
    ", TF32", or in ", graph" for the replay of a CUDA graph.
    """
    expected, (kind, _, mode) = with_gradients(ours, x, y), name.partition(", ")
    function = ours if kind == "gclfast" else plain
    if kind == "compile":
        torch.compiler.reset()
        function = torch.compile(function)
    with tf32(mode == "TF32"):
        work = (
            captured(function, x, y) if mode == "graph" else partial(with_gradients, function, x, y)
        )
        started = time.perf_counter()
        found = work()
        slow = time.perf_counter() - started > 4 and kind != "compile"
        errors = [(a - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]
        error = torch.stack(errors).max().item()
        if mode == "TF32":
            # TF32 trades accuracy for speed, so its error is reported beside its time.
            benchmark.extra_info["error"] = error
        else:
            assert error <= 5e-3
        return measure(benchmark, group, name, work, seconds=0 if slow else 1, warm=True)


def in_fresh_process(*arguments, python=sys.executable):
    """Run Python beside these files, and return what it prints."""
    command = [python, *map(str, arguments)]
    return subprocess.run(
        command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
