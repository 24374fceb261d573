import time
from dataclasses import asdict, replace

import numpy as np
import pytest

import gclfast
from baselines.training import ExpertTorch, TextbookPyg
from gclfast.features.nodes import prepared
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.presets import preset_config
from gclfast.models.nodes.trainer import NodeTrainer
from harness import cases, dataset, epochs_of, in_fresh_process, measure, sized, tf32, timed
from jobs import train

BASELINES = {"expert torch": ExpertTorch, "textbook PyG": TextbookPyg}


@cases(["gclfast", *BASELINES], [f"{name}, TF32" for name in BASELINES])
@pytest.mark.parametrize("graph", ["physics", "computers", "photo", "cora"])
def test_epoch(benchmark, device, graph, name):
    group, data = f"epochs: {graph}", dataset(graph)
    config = preset_config(graph, "paper", {"device": device, "backend": "native"})
    backend = gclfast.NodeEmbedder(**asdict(config)).backend
    if name == "gclfast":
        measure(
            benchmark,
            group,
            name,
            epochs_of(NodeTrainer(prepared(data), config, backend)),
            seconds=4,
        )
        return
    # The views are drawn differently, so the losses are compared without augmentation.
    beta = NodeConfig().loss().beta
    plain = replace(config, beta=beta, edge_drop=0.0, feature_mask=0.0)
    trainer = NodeTrainer(prepared(data), plain, backend)
    kind, _, mode = name.partition(", ")
    baseline = BASELINES[kind](data, plain, list(trainer.encoder.weights), device)
    started = time.perf_counter()
    loss = baseline.step()
    slow = time.perf_counter() - started > 4 and device == "cpu"
    assert loss == pytest.approx(trainer.step(1).item(), abs=1e-4)
    baseline.config = replace(config, beta=beta)
    with tf32(mode == "TF32"):
        measure(benchmark, group, name, baseline.step, seconds=0 if slow else 2, warm=True)


@pytest.mark.parametrize("name", ["cora", "photo", "computers", "physics", "mutag"])
def test_whole_command(record, name):
    started = time.perf_counter()
    metrics = train(name, "--device", "cpu")
    cells = {
        "wall time": time.perf_counter() - started,
        "epochs": str(metrics["epochs"]),
        "training": metrics["epochs"] * metrics["epoch_seconds"],
        "peak memory": f"{metrics['peak_memory_mb']:,.0f} MB",
    }
    record("commands", name, cells)


def test_first_run(record):
    commands = {f"import {name}": ["-c", f"import {name}"] for name in ("torch", "gclfast")}
    for flags in (" --dataset karate", " --dataset karate --preset best"):
        commands[f"python -m gclfast.train{flags}"] = ["-m", "gclfast.train", *flags.split()]
    # They take turns, so that a slow spell of the machine falls on all of them.
    rounds = [
        [timed(in_fresh_process, *c)[1] for c in commands.values()] for _ in range(sized(9, 1))
    ]
    for name, seconds in zip(commands, np.transpose(rounds), strict=True):
        ratio = np.median(seconds / np.array(rounds)[:, 0])
        cells = {"wall time": float(np.median(seconds)), "beside `import torch`": f"{ratio:.2f}x"}
        record("first run", f"`{name}`", cells)
