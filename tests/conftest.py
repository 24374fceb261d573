import os
from collections import Counter
from pathlib import Path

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
