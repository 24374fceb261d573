"""Kills, Ctrl-C and full disks lose neither the earlier results nor the training."""

import errno
import itertools
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from gclfast import GclfastError, NodeEmbedder
from gclfast.models.nodes import presets
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.models.tensor_file import read_tensors
from gclfast.models.whole_graphs import presets as graph_presets
from support.inputs import random_graph
from support.samples import QUICK, community_files, embeddings_in, put, start_python

pytestmark = pytest.mark.usefixtures("without_plots")
CHECKPOINT = Path("run/checkpoint-seed0.safetensors")


@pytest.fixture(autouse=True)
def hang_up_fails():
    """An unhandled SIGHUP would end pytest, and under nohup it would be ignored."""
    handler = signal.signal(signal.SIGHUP, lambda *_: pytest.fail("SIGHUP was not handled."))
    yield
    signal.signal(signal.SIGHUP, handler)


@pytest.fixture
def train():
    return ["train", *community_files(), "--width", "8", "--out", "run"]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def assert_resumes_to_the_same_result(command, train, *flags):
    resumed = command(*train, *flags, "--resume")
    assert "Resuming seed 0 after epoch" in command.stderr
    whole = command(*train, *flags, "--out", "whole")
    assert (resumed["loss_curve"], resumed["accuracy"]) == (whole["loss_curve"], whole["accuracy"])
    np.testing.assert_array_equal(embeddings_in("run")[1], embeddings_in("whole")[1])


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_process_resumes(command, train, number, status):
    process = start_python("-m", "gclfast", *train, "--epochs", 10**9, "--checkpoint-every", 2)
    try:
        while not CHECKPOINT.exists():
            assert process.poll() is None, process.communicate()[1]
            time.sleep(0.01)
        process.send_signal(number)
        errors = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert process.returncode == status and "Traceback" not in errors
    reached = len(read_tensors(CHECKPOINT, "")[1]["history"])
    assert_resumes_to_the_same_result(command, train, "--epochs", reached + 9)
    assert not [name for name in os.listdir("run") if name.startswith((".gclfast-s", "checkpoint"))]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.thorough
def test_a_signal_in_a_later_run_leaves_checkpoints_unasked(command, train, monkeypatch, number):
    step, handler = NodeTrainer.step, signal.getsignal(number)

    def interrupted(trainer, epoch):
        if (trainer.config.seed, epoch) == (1, 3):
            signal.raise_signal(number)
        return step(trainer, epoch)

    flags = (
        "--epochs",
        6,
        "--runs",
        2,
        "--readout",
        "output+own",
        "--feature-scaling",
        "standardize",
    )
    with monkeypatch.context() as patch:
        patch.setattr(NodeTrainer, "step", interrupted)
        assert "--resume" in command.refusal(*train, *flags, status=130)
    assert signal.getsignal(number) == handler
    assert len(read_tensors(Path("run/checkpoint-seed1.safetensors"), "")[1]["history"]) == 3
    assert_resumes_to_the_same_result(command, train, *flags)


def signal_in_epoch_2(monkeypatch, *numbers):
    step = NodeTrainer.step

    def interrupted(trainer, epoch):
        for number in numbers * (epoch == 2):
            signal.raise_signal(number)
        return step(trainer, epoch)

    monkeypatch.setattr(NodeTrainer, "step", interrupted)


@pytest.mark.parametrize(
    ("numbers", "waits"),
    [
        ((signal.SIGHUP, signal.SIGHUP, signal.SIGTERM, signal.SIGHUP), True),
        ((signal.SIGINT, signal.SIGINT), False),
    ],
)
def test_only_a_repeated_request_cuts_the_epoch_short(command, train, monkeypatch, numbers, waits):
    signal_in_epoch_2(monkeypatch, *numbers)
    command.refusal(*train, *QUICK, status=130)
    assert CHECKPOINT.exists() == waits


def test_under_nohup_a_hang_up_changes_nothing(command, train, monkeypatch):
    signal_in_epoch_2(monkeypatch, signal.SIGHUP)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert len(command(*train, *QUICK, "--no-eval")["loss_curve"]) == 3


def test_an_interrupted_process_does_not_wait_for_its_threads():
    code = (
        "import threading; from gclfast.commands import errors, process\n"
        "def work():\n"
        "    threading.Thread(target=threading.Event().wait).start()\n"
        "    raise KeyboardInterrupt\n"
        "process.run_and_exit(lambda: errors.exit_status(work))"
    )
    process = start_python("-c", code)
    try:
        assert process.communicate(timeout=120)[1].endswith("Interrupted.\n")
    finally:
        process.kill()
    assert process.returncode == 130


def test_resume_refuses_another_run(command, train):
    train += ["--no-eval", "--epochs", 4, "--checkpoint-every", 2, "--resume"]
    command(*train)
    assert "no checkpoint yet" in command.stderr
    before = contents("run")
    assert "--width 8 (now 9)" in command.refusal(*train, "--width", 9)
    assert "past --epochs 3" in command.refusal(*train, "--epochs", 3)
    assert "no checkpoint for --seed 5" in command.refusal(*train, "--seed", 5)
    assert "other edges or features" in command.refusal(*train, "--drop-columns", "score")
    assert "other edges or features" in command.refusal(*train, "--weight-column", "none")
    assert contents("run") == before
    CHECKPOINT.write_bytes(CHECKPOINT.read_bytes()[:-1])
    assert "damaged" in command.refusal(*train)


@pytest.mark.parametrize("dataset", ["karate", "synthetic-rings"])
def test_a_checkpoint_resumes_with_its_own_settings(command, monkeypatch, dataset):
    def set_preset(**settings):
        monkeypatch.setitem(presets.STORED["paper"], dataset, {"shared": settings})
        monkeypatch.setitem(graph_presets._STORED["paper"], dataset, settings)

    monkeypatch.setattr("gclfast.pipeline.report.report_page", lambda *_: "<!DOCTYPE html>")
    train = ["train", "--dataset", dataset, "--no-eval", "--out", "run", "--checkpoint-every", 1]
    set_preset(width=8, epochs=2)
    first = command(*train, "--layers", 1)
    assert "--layers 1 (now 2)" in command.refusal(*train, "--layers", 2, "--resume")
    assert "with --preset paper" in command.refusal(*train, "--preset", "best", "--resume")
    for changed in ({"width": 4, "epochs": 3}, {"width": 8, "epochs": 1}):
        set_preset(**changed)
        resumed = command(*train, "--resume")
        assert "after epoch 2" in command.stderr
        assert (resumed["config"], resumed["loss_curve"]) == (first["config"], first["loss_curve"])


def test_a_diverged_run_leaves_the_folder_as_it_was(command, train):
    train += ["--preset", "paper"]
    command(*train, "--epochs", 1, "--no-eval")
    before = contents("run")
    assert "learning rate" in command.refusal(*train, "--epochs", 1, "--learning-rate", 1e30)
    assert contents("run") == before


def test_a_kill_at_any_step_of_a_save_leaves_a_whole_model(monkeypatch):
    graph = random_graph(20, 5, density=1)
    old, new = (NodeEmbedder(width=4, epochs=1, seed=seed).fit(graph) for seed in (0, 1))
    old.save("m")
    copies = (f"killed{index}" for index in itertools.count())
    moments = []

    def after_a_copy(function):
        def wrapped(*arguments):
            moments.append(shutil.copytree("m", next(copies)))
            return function(*arguments)

        return wrapped

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", after_a_copy(os.fsync))
        for name in ("rename", "replace", "rmdir"):
            patch.setattr(Path, name, after_a_copy(getattr(Path, name)))
        new.save("m")
    seeds = []
    for folder in moments:
        loaded = NodeEmbedder.load(folder)
        seeds.append(loaded.config.seed)
        assert torch.equal(loaded.transform(graph), (old, new)[seeds[-1]].transform(graph))
        old.save(folder)
        assert contents(folder).keys() == {"model.json", "model.safetensors"}
    assert seeds == sorted(seeds) and set(seeds) == {0, 1}


@pytest.mark.parametrize("limit", [500, 3000], ids=["at the checkpoint", "at the results"])
def test_a_full_disk_keeps_the_earlier_results(command, train, limit):
    """A limit on the size of files makes real writes fail part of the way through."""
    train += ["--preset", "paper", "--epochs", 3, "--layers", 1, "--width", 16]
    command(*train, "--seed", 7)
    before, limits = contents("run"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        message = command.refusal(*train)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write to run" in message
    after = contents("run")
    assert (after.pop(CHECKPOINT.name, None) is not None) == (limit == 3000)
    assert after == before
    if CHECKPOINT.exists():
        assert "--resume" in message
        assert_resumes_to_the_same_result(command, train)


def test_a_disk_that_fills_at_the_flush_keeps_the_earlier_model(monkeypatch):
    graph = random_graph(20, 5, density=1)
    NodeEmbedder(width=4, epochs=1).fit(graph).save("m")
    before = contents("m")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(GclfastError, match="No space left"):
        NodeEmbedder(width=4, epochs=2).fit(graph).save("m")
    assert contents("m") == before


@pytest.mark.parametrize("out", ["file", "file/run", "link", "taken", "x" * 300, "small"])
def test_an_unwritable_folder_is_reported_before_training(command, train, monkeypatch, out):
    put("file", "keep")
    Path("link").symlink_to("nowhere/at/all")
    Path("taken/report.html").mkdir(parents=True)
    if out == "small":
        usage = shutil.disk_usage(".")._replace(free=100)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "Cannot write to" in command.refusal(*train, *QUICK, "--out", out)
    assert "epoch" not in command.stderr
