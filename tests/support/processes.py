import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

_TESTS = str(Path(__file__).parents[1])


def run_python(code, **options):
    """Run code in a fresh interpreter, and return what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    finished = subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, **options
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def torchrun(ranks, *arguments):
    """The command and the environment that start `ranks` one-thread processes on 127.0.0.1."""
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [_TESTS, os.environ.get("PYTHONPATH")])),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    return [*launcher, *meeting, *map(str, arguments)], environment


def run_ranks(ranks, *arguments):
    command, environment = torchrun(ranks, *arguments)
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=600, check=False
    )


def run_rank_checks(ranks, folder, *flags):
    """The outcome of each check in support/rank_checks.py: a traceback, or None."""
    finished = run_ranks(ranks, "-m", "support.rank_checks", folder / "outcomes.json", *flags)
    assert finished.returncode == 0, finished.stderr
    return json.loads((folder / "outcomes.json").read_text())
