"""DGCL on a real GPU, against the CPU."""

import json

import pytest
import torch

import gclfast
from gclfast import train
from gclfast.graphs import finetune
from gclfast.graphs.trainer import Trainer
from support.collections import rings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
RINGS = rings(64)


def fitted(device, **settings):
    small = {"factors": 3, "width": 33, "epochs": 2, "batch_size": 32, "backend": "native"}
    return gclfast.GraphEmbedder(**small | settings, device=device).fit(RINGS)


def assert_close(found, expected, tolerance):
    assert (found.cpu() - expected.cpu()).norm() <= tolerance * expected.norm().cpu()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"backend": "torch"},
        {"node_features": "degree", "pooling": "mean"},
        {"consistency": "mc", "decorrelation": "dcd", "factor_penalty": 1.0},
    ],
    ids=["plain", "torch", "degree", "added terms"],
)
def test_training_follows_the_cpus_curve(settings):
    gpu, cpu = ([e.loss for e in fitted(place, **settings).history] for place in ("cuda", "cpu"))
    assert gpu == pytest.approx(cpu, abs=5e-3)


def test_a_run_repeats_exactly():
    first, second = (fitted("cuda").transform(RINGS) for _ in range(2))
    assert first.is_cuda and torch.equal(first, second)


def test_a_model_moves_between_devices(tmp_path):
    model = fitted("cuda")
    model.save(tmp_path)
    loaded = gclfast.GraphEmbedder.load(tmp_path, device="cpu")
    assert_close(model.transform(RINGS), loaded.transform(RINGS), 1e-4)
    assert_close(model.factor_probabilities(RINGS), loaded.factor_probabilities(RINGS), 1e-4)


def test_an_epoch_never_waits_for_the_gpu():
    model = fitted("cuda")
    trainer = Trainer(model.prepared(RINGS)[1], model.config)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.step(1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.item() == model.history[0].loss


def test_the_command_trains_scores_and_fine_tunes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(finetune, "STEPS", 2)
    flags = "--dataset synthetic-rings --epochs 2 --device cuda --label-rate 0.2 --json --out"
    assert train.main([*flags.split(), str(tmp_path)]) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["device"], metrics["backend"]) == ("cuda", "native")
    assert metrics["accuracy"]["mean"] > 60 and len(metrics["finetuning"]) == 1
