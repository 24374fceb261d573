import itertools
import json
from dataclasses import replace

import pytest

import gclfast
from baselines.training import ExpertTorch, TextbookPyg
from gclfast.data.downloads import data_root
from gclfast.nodes.trainer import Trainer
from harness import in_fresh_process, measure, physics

BASELINES = {"expert torch": ExpertTorch, "textbook PyG": TextbookPyg}


@pytest.mark.parametrize("name", ["gclfast", *BASELINES])
def test_physics_epoch(benchmark, device, name):
    graph = physics()
    model = gclfast.NodeEmbedder(
        beta=0.35, edge_drop=0.5, feature_mask=0.5, device=device, backend="native"
    )
    if name == "gclfast":
        trainer, epochs = Trainer(graph, model.config, model.operands), itertools.count(1)
        measure(
            benchmark,
            f"Physics epoch, {device}",
            name,
            lambda: trainer.step(next(epochs)).item(),
            seconds=8,
        )
        return
    # The views are drawn differently, so the losses are compared without augmentation.
    plain = replace(model.config, edge_drop=0.0, feature_mask=0.0)
    trainer = Trainer(graph, plain, model.operands)
    baseline = BASELINES[name](graph, plain, list(trainer.encoder.weights), device)
    assert baseline.step() == pytest.approx(trainer.step(1).item(), abs=1e-4)
    baseline.config = model.config
    measure(benchmark, f"Physics epoch, {device}", name, baseline.step, seconds=0, warm=True)


@pytest.mark.parametrize("probes", [False, True])
def test_physics_peak_memory(note, probes):
    physics()
    flags = ["--dataset", "physics", "--data-root", data_root(None).resolve(), "--device", "cpu"]
    flags += [] if probes else ["--no-eval"]
    metrics = json.loads(in_fresh_process("-m", "gclfast.train", *flags, "--epochs", 10, "--json"))
    note(f"peak memory of the Physics command, probes {probes}: {metrics['peak_memory_mb']:.0f} MB")
