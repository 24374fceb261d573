"""Collects the benchmarks' figures, as tables. Nothing here asserts a timing."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
import torch

from gclfast.datasets.catalog import DATASETS
from harness import TINY
from page import as_markdown

_tables = defaultdict(lambda: defaultdict(dict))  # By table, row and column.


def pytest_addoption(parser):
    parser.addoption("--figures", type=Path, help="write the figures to this JSON file")


def pytest_collection_modifyitems(items):
    """A tiny run keeps each benchmark's first case for each contender that needs no compiler."""
    if not TINY:
        return
    kept = {}
    for item in items:
        case = item.callspec.params if hasattr(item, "callspec") else {}
        contender = case.get("name") if case.get("name") not in DATASETS else None
        if case.get("device") != "cuda" and contender not in ("compile", "keops"):
            kept.setdefault((item.function, contender), item)
    items[:] = kept.values()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")
    return request.param


@pytest.fixture
def record(request):
    """record(table, row, {column: value}). A number is a time in seconds, and text is kept."""
    # After an interrupt, pytest clears a test's arguments before it tears the fixtures down.
    on_gpu = "device" in request.fixturenames and request.getfixturevalue("device") == "cuda"

    def add(table, row, cells):
        _tables[table][row + ", on the GPU" * on_gpu].update(cells)
        if path := request.config.getoption("--figures", None):
            # A run that is killed keeps the figures that it has.
            draft = path.with_name(path.name + ".new")
            draft.write_text(json.dumps(_tables))
            draft.replace(path)

    return add


@pytest.fixture
def benchmark(benchmark, record):
    yield benchmark
    if benchmark.stats:
        table, row = benchmark.group.split(": ")
        contender = benchmark.extra_info["contender"]
        record(table, row, {contender: benchmark.stats.stats.median})
        if "error" in benchmark.extra_info:
            record("relative errors", row, {contender: f"{benchmark.extra_info['error']:.0e}"})


def pytest_terminal_summary(terminalreporter):
    if TINY:
        return
    for name, table in _tables.items():
        terminalreporter.section(name)
        terminalreporter.line(as_markdown(table))
