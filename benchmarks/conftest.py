"""Adds a table of ratios to pytest-benchmark's own. Nothing here asserts a timing."""

from collections import defaultdict

import pytest
import torch

from gclfast import native

_results = pytest.StashKey[list]()
_notes = pytest.StashKey[list]()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")
    return request.param


@pytest.fixture
def note(request):
    """Report a figure that is not a time."""
    return request.config.stash.setdefault(_notes, []).append


@pytest.fixture
def benchmark(benchmark, request):
    yield benchmark
    if benchmark.stats:
        result = benchmark.group, benchmark.extra_info["contender"], benchmark.stats.stats.median
        request.config.stash.setdefault(_results, []).append(result)


def pytest_terminal_summary(terminalreporter, config):
    groups = defaultdict(dict)
    for group, name, seconds in config.stash.get(_results, []):
        groups[group][name] = seconds
    setup = f"{native.active_isa()}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    terminalreporter.section(f"medians, and ratios to gclfast ({setup})")
    for group, times in groups.items():
        ours = times.get("gclfast")
        cells = [
            f"{name} {seconds * 1e3:,.3f} ms"
            + (f" ({seconds / ours:.1f}x)" if ours and name != "gclfast" else "")
            for name, seconds in times.items()
        ]
        terminalreporter.line(f"{group}: {', '.join(cells)}")
    for line in config.stash.get(_notes, []):
        terminalreporter.line(line)
