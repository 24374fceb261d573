"""Runs the trainer as a user does."""

import json

from gclfast.datasets.downloads import data_root
from harness import TINY, dataset, in_fresh_process
from support.processes import run_ranks


def train(name, *flags, ranks=1):
    """The metrics of `gclfast train`, run in fresh processes."""
    if TINY:
        name, flags = "synthetic", (*flags, "--nodes", 200, "--epochs", 2, "--width", 32)
    elif name != "synthetic":
        dataset(name)
    source = "--dataset", name, "--data-root", data_root(None).resolve()
    command = ["-m", "gclfast.train", *source, *flags, "--json"]
    if ranks == 1:
        return json.loads(in_fresh_process(*command))
    finished = run_ranks(ranks, *command)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)
