"""Collects the benchmarks' figures, as tables. Nothing here asserts a timing."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
import torch

from page import as_markdown

_tables = defaultdict(lambda: defaultdict(dict))  # By table, row and column.


def pytest_addoption(parser):
    parser.addoption("--figures", type=Path, help="write the figures to this JSON file")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")
    return request.param


@pytest.fixture
def record(request):
    """record(table, row, {column: value}). A number is a time in seconds, and text is kept."""

    def add(table, row, cells):
        on_gpu = request.node.funcargs.get("device") == "cuda"
        _tables[table][row + ", on the GPU" * on_gpu].update(cells)

    return add


@pytest.fixture
def benchmark(benchmark, record):
    yield benchmark
    if benchmark.stats:
        table, row = benchmark.group.split(": ")
        record(table, row, {benchmark.extra_info["contender"]: benchmark.stats.stats.median})


def pytest_terminal_summary(terminalreporter, config):
    for name, table in _tables.items():
        terminalreporter.section(name)
        terminalreporter.line(as_markdown(table))
    if path := config.getoption("--figures", None):
        path.write_text(json.dumps(_tables))
