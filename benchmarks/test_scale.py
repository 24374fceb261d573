"""Large generated graphs, bfloat16, and several ranks. Each job is a command in fresh processes."""

import json
import shutil

import pytest
import torch

from gclfast import native
from gclfast.data.downloads import data_root
from harness import in_fresh_process, physics
from support.processes import run_ranks


def train(*flags, ranks=1):
    command = ["-m", "gclfast.train", *flags, "--json"]
    if ranks == 1:
        return json.loads(in_fresh_process(*command))
    finished = run_ranks(ranks, *command)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def synthetic(nodes, *flags, ranks=1):
    return train("--dataset", "synthetic", "--nodes", nodes, *flags, ranks=ranks)


def on_physics(*flags, ranks=1):
    physics()
    return train(
        "--dataset", "physics", "--data-root", data_root(None).resolve(), *flags, ranks=ranks
    )


def summary(metrics):
    peak = metrics.get("peak_gpu_memory_mb", metrics["peak_memory_mb"])
    return (
        f"{metrics['epoch_seconds']:.3f} s per epoch, {peak:,.0f} MB "
        f"(estimated {metrics['estimated_memory_mb']:,.0f})"
    )


def test_growth_to_a_million_nodes(note, device):
    flags = ["--device", device, "--epochs", 3, "--no-eval"]
    small, large = (synthetic(nodes, *flags) for nodes in (100_000, 1_000_000))
    growth = large["epoch_seconds"] / small["epoch_seconds"]
    note(f"100,000 nodes, {device}: {summary(small)}")
    note(f"1,000,000 nodes, {device}: {summary(large)}, {growth:.1f} times the epoch")


def test_memory_of_a_million_nodes_with_probes_and_files(note, tmp_path):
    # The peak is read after the files are written, so metrics.json cannot hold it.
    code = (
        "import sys; from gclfast import memory, train; "
        "sys.exit(train.main(sys.argv[1:]) or print(memory.peak_memory_mb()))"
    )
    job = ["--dataset", "synthetic", "--nodes", 1_000_000, "--epochs", 1, "--device", "cpu"]
    peak = float(in_fresh_process("-c", code, *job, "--out", tmp_path).splitlines()[-1])
    written = sum(path.stat().st_size for path in tmp_path.iterdir())
    shutil.rmtree(tmp_path)
    note(f"1,000,000 nodes, with the probes and {written / 1e9:.1f} GB of files: {peak:,.0f} MB")


def test_two_ranks_on_physics(note, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    one, two = (on_physics("--device", "cpu", "--no-eval", ranks=count) for count in (1, 2))
    assert two["loss"] == pytest.approx(one["loss"], rel=1e-5)
    note(f"Physics, one process of two threads: {summary(one)}")
    note(
        f"Physics, two ranks of one thread: {summary(two)}, "
        f"{one['epoch_seconds'] / two['epoch_seconds']:.0%} of that speed, "
        f"{two['sent_mb_per_epoch']:.0f} MB sent by each per epoch"
    )


def test_memory_of_two_ranks(note):
    one, two = (synthetic(300_000, "--device", "cpu", "--epochs", 2, ranks=k) for k in (1, 2))
    share = two["peak_memory_mb"] / one["peak_memory_mb"]
    note(f"300,000 nodes, one process: {summary(one)}")
    note(f"300,000 nodes, the larger of two ranks: {summary(two)}, {share:.0%} of that memory")


def test_bfloat16_on_physics(note, device):
    if problem := native.bfloat16_problem(torch.device(device)):
        pytest.skip(problem)
    for precision in ("float32", "bf16"):
        metrics = on_physics("--device", device, "--precision", precision, "--runs", 3)
        accuracy = metrics["accuracy"]["mean"]
        note(f"Physics in {precision}, {device}: {summary(metrics)}, accuracy {accuracy:.2f}")
