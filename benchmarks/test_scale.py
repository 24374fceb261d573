"""Large generated graphs, bfloat16, and several ranks. Each job is a command in fresh processes."""

import shutil
import statistics
import time

import numpy as np
import pytest
import torch

from gclfast.ops import native
from harness import epochs_of, in_fresh_process, node_trainer, sized
from jobs import train


def synthetic(nodes, *flags, ranks=1):
    return train("synthetic", "--nodes", nodes, *flags, ranks=ranks)


def cells(metrics, remark=""):
    peak = metrics.get("peak_gpu_memory_mb", metrics["peak_memory_mb"])
    return {
        "epoch": metrics["epoch_seconds"],
        "peak memory": f"{peak:,.0f} MB",
        "estimated": f"{metrics['estimated_memory_mb']:,.0f} MB",
        "remark": remark,
    }


def test_growth_to_a_million_nodes(record, device):
    flags = ["--device", device, "--epochs", 3, "--no-eval"]
    small, large = (synthetic(nodes, *flags) for nodes in (100_000, 1_000_000))
    growth = large["epoch_seconds"] / small["epoch_seconds"]
    record("scale", "100,000 nodes", cells(small))
    record("scale", "1,000,000 nodes", cells(large, f"{growth:.1f} times the epoch above"))


def test_memory_of_a_million_nodes_with_probes_and_files(record, tmp_path):
    # The peak is read after the files are written, so metrics.json cannot hold it.
    code = (
        "import sys; from gclfast import train; from gclfast.runtime import memory; "
        "sys.exit(train.main(sys.argv[1:]) or print(memory.peak_memory_mb()))"
    )
    job = ["--dataset", "synthetic", "--nodes", sized(1_000_000), "--epochs", 1, "--device", "cpu"]
    peak = float(in_fresh_process("-c", code, *job, "--out", tmp_path).splitlines()[-1])
    written = sum(path.stat().st_size for path in tmp_path.iterdir())
    shutil.rmtree(tmp_path)
    found = {"peak memory": f"{peak:,.0f} MB", "remark": f"writes {written / 1e9:.1f} GB"}
    record("scale", "1,000,000 nodes, with the probes and `--out`", found)


def test_two_ranks_on_physics(record, monkeypatch, tmp_path):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    flags = "--device", "cpu", "--no-eval", "--out"
    one, two = (train("physics", *flags, tmp_path / str(k), ranks=k) for k in (1, 2))
    alone, shared = (np.load(tmp_path / k / "embeddings.npz")["embeddings"] for k in "12")
    errors = (
        abs(two["loss"] / one["loss"] - 1),
        np.linalg.norm(shared - alone) / np.linalg.norm(alone),
    )
    assert errors[0] < 1e-5 and errors[1] < 1e-3
    remark = (
        f"{one['epoch_seconds'] / two['epoch_seconds']:.0%} of that speed; each sends "
        f"{two['sent_mb_per_epoch']:.0f} MB an epoch; the loss differs by {errors[0]:.0e} and the "
        f"embeddings by {errors[1]:.0e}"
    )
    record("ranks of `paper`", "Physics, one process of two threads", cells(one))
    record("ranks of `paper`", "Physics, two ranks of one thread", cells(two, remark))


def test_bfloat16_on_physics(record, device):
    if problem := native.bfloat16_problem(torch.device(device)):
        pytest.skip(problem)
    precisions = "float32", "bf16"
    times = {precision: [] for precision in precisions}
    epochs = {p: epochs_of(node_trainer("physics", device=device, precision=p)) for p in times}
    for precision in precisions * sized(21, 1):
        started = time.perf_counter()
        epochs[precision]()
        times[precision].append(time.perf_counter() - started)
    speed = statistics.median(slow / fast for slow, fast in zip(*times.values(), strict=True))
    for precision in precisions:
        metrics = train("physics", "--device", device, "--precision", precision, "--runs", 3)
        remark = f"accuracy {metrics['accuracy']['mean']:.2f}"
        remark += f"; {speed:.2f} times as fast, in alternating epochs" * (precision == "bf16")
        record("bfloat16", f"Physics in {precision}", cells(metrics, remark))
