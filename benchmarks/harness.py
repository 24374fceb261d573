"""Inputs and timing that the benchmarks share."""

import itertools
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import pytest
import torch

import gclfast
from gclfast.data.catalog import COLLECTIONS
from gclfast.nodes.presets import preset_config
from gclfast.nodes.trainer import Trainer

PHYSICS_NODES = 34_493


def views(n, width, device="cpu", dtype=torch.float32):
    """Two generated, correlated views."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(n, width, generator=generator, dtype=dtype)
    y = torch.randn(n, width, generator=generator, dtype=dtype).add_(x)
    return x.to(device).requires_grad_(), y.to(device).requires_grad_()


def dataset(name):
    try:
        return (gclfast.load_collection if name in COLLECTIONS else gclfast.load_dataset)(name)
    except gclfast.GclfastError as error:
        pytest.skip(str(error))


def node_trainer(name, **settings):
    model = gclfast.NodeEmbedder(**asdict(preset_config(name, "paper", settings)))
    return Trainer(dataset(name), model.config, model.operands)


def epochs_of(trainer):
    numbers = itertools.count(1)
    return lambda: trainer.step(next(numbers)).item()


def with_gradients(function, x, y):
    value = function(x, y)
    return value.detach(), *torch.autograd.grad(value, (x, y))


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
    if seconds:
        started = time.perf_counter()
        finished()
        rounds = max(3, min(3000, int(seconds / (time.perf_counter() - started))))
    benchmark.pedantic(finished, rounds=rounds)
    return benchmark.stats.stats.median


def measure_loss(benchmark, group, name, contenders, x, y):
    """Check that a contender's value and gradients agree with gclfast's, then time them."""
    expected = with_gradients(contenders["gclfast"], x, y)
    function = contenders[name]
    if name == "compile":
        torch.compiler.reset()
        function = torch.compile(function)
    started = time.perf_counter()
    found = with_gradients(function, x, y)
    slow = time.perf_counter() - started > 4 and name != "compile"
    for result, wanted in zip(found, expected, strict=True):
        assert (result - wanted).norm() <= 5e-3 * wanted.norm()
    return measure(
        benchmark,
        group,
        name,
        lambda: with_gradients(function, x, y),
        seconds=0 if slow else 1,
        warm=True,
    )


def in_fresh_process(*arguments):
    """Run Python beside these files, and return what it prints."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
