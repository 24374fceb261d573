import os
from collections import Counter
from pathlib import Path
from zlib import crc32

import pytest
import torch
from hypothesis import HealthCheck, settings

from gclfast.ops import native

pytest.register_assert_rewrite("support")

from support.fixtures import command, quick_scores, without_plots  # noqa: E402

__all__ = ["command", "quick_scores", "without_plots"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run every case, as CI does")


def _brings_something_new(item, seen):
    """A test keeps each value of each parameter, and a suite each statistic on each path."""
    case = getattr(getattr(item, "callspec", None), "params", {})
    values = {name: repr(value) for name, value in case.items()}
    wanted = {(item.function, item.cls, *pair) for pair in values.items()}
    if item.cls is not None:
        wanted.add((item.cls, *(values.get(name) for name in ("isa", "_isa", "_path", "name"))))
    is_new = len(case) < 2 or bool(wanted - seen)
    seen |= wanted
    return is_new


def pytest_collection_modifyitems(config, items):
    """Without --all, a choice of files or -k, the cross products of parameters are thinned."""
    if config.getoption("--all") or config.option.keyword or config.args != ["tests"]:
        return
    seen, quick = set(), (item for item in items if not item.get_closest_marker("thorough"))
    # A fixed shuffle pairs the values evenly, and alike in all workers.
    kept = {
        z
        for z in sorted(quick, key=lambda z: crc32(z.nodeid.encode()))
        if _brings_something_new(z, seen)
    }
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class ByFile(LoadFileScheduling):
        def _split_scope(self, nodeid):
            # The emulator's tests go to one worker, so that it is compiled once.
            return "emulation" if "emulation/" in nodeid else super()._split_scope(nodeid)

    return ByFile(config, log)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    # The workers keep their threads, which must not spin on the cores of the others.
    os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reports)
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:5} skipped: {reason}")


@pytest.fixture(params=native.supported_isas())
def isa(request, monkeypatch):
    monkeypatch.setenv("GCLFAST_ISA", request.param)
    return request.param


@pytest.fixture
def restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def data_root():
    root = os.environ.get("GCLFAST_DATA")
    if not root or not (Path(root) / "Planetoid").is_dir():
        pytest.skip("GCLFAST_DATA does not name a folder with the benchmark graphs")
    return Path(root).resolve()
