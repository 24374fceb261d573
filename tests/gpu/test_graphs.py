"""DGCL on a real GPU, against the CPU."""

import json
from collections import defaultdict

import numpy as np
import pytest
import torch

import gclfast
from gclfast import train
from gclfast.models.whole_graphs.trainer import GraphTrainer
from gclfast.scores.whole_graphs import finetuning as finetune
from gclfast.scores.whole_graphs.svm import svm_accuracy
from support.collections import rings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
RINGS = rings(64)


def fitted(device, graphs=RINGS, **settings):
    small = {"factors": 3, "width": 33, "epochs": 2, "batch_size": 32, "backend": "native"}
    return gclfast.GraphEmbedder(**{"preset": "paper"} | small | settings, device=device).fit(
        graphs
    )


def trainer_on(device, graphs, **settings):
    model = fitted(device, graphs, epochs=0, **settings)
    return GraphTrainer(model.prepared(graphs)[1], model.config)


def one_step(trainer, epoch):
    """Train for an epoch of one batch, and return its loss and each parameter's gradient."""
    gradients = {}
    hooks = [
        parameter.register_hook(lambda found, name=name: gradients.update({name: found.cpu()}))
        for name, parameter in trainer.encoder.named_parameters()
    ]
    loss = trainer.step(epoch).item()
    for hook in hooks:
        hook.remove()
    return loss, gradients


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
def test_each_step_matches_the_cpus_from_the_same_weights(settings):
    # Whole curves cannot be compared. Once rounding flips a ReLU, the weights differ, more ReLUs
    # flip, and a few steps later the losses of two right runs are up to 3e-2 apart.
    gpu = trainer_on("cuda", rings(16), **settings)
    # The native CPU path normalises in float64, which makes it the closest to the exact result.
    cpu = trainer_on("cpu", rings(16), **settings | {"backend": "native"})
    errors = defaultdict(list)
    for epoch in range(1, 12):
        gpu.restore(cpu.state())
        (loss, gradients), (expected, exact) = (one_step(each, epoch) for each in (gpu, cpu))
        assert loss == pytest.approx(expected, abs=5e-5)
        for name, wanted in exact.items():
            errors[name].append(((gradients[name] - wanted).norm() / wanted.norm()).item())
    # A flipped ReLU moves the gradients of one step, whereas a bug moves those of every step.
    assert {name: each for name, each in errors.items() if not np.median(each) < 5e-4} == {}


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
    trainer = GraphTrainer(model.prepared(RINGS)[1], model.config)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.step(1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.item() == model.history[0].loss


def test_the_command_trains_scores_and_fine_tunes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(finetune, "STEPS", 2)
    flags = "--dataset synthetic-rings --width 32 --batch-size 32 --epochs 6 --device cuda --json"
    assert train.main([*flags.split(), "--label-rate", "0.2", "--out", str(tmp_path)]) == 0
    metrics, graphs = json.loads(capsys.readouterr().out), rings(200)
    assert (metrics["device"], metrics["backend"]) == ("cuda", "native")
    assert len(metrics["finetuning"]) == 1

    # The accuracy on these graphs is near chance with or without training, so the loss is checked.
    # On the same batches and views, training ends 0.25 to 0.4 below weights that do not move.
    frozen = gclfast.GraphEmbedder(**metrics["config"] | {"learning_rate": 1e-12, "device": "cpu"})
    unmoved = [epoch.loss for epoch in frozen.fit(graphs).history]
    assert np.mean(metrics["loss_curve"][3:]) < np.mean(unmoved[3:]) - 0.15

    written = np.load(tmp_path / "embeddings.npz")["embeddings"]
    on_cpu = gclfast.GraphEmbedder.load(tmp_path, device="cpu").transform(graphs)
    assert_close(torch.from_numpy(written), on_cpu, 1e-4)
    assert metrics["accuracy"]["runs"] == [svm_accuracy(written, graphs.labels, 0)]
