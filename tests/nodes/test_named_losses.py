import json
from dataclasses import asdict

import pytest
import torch
from torch.nn import functional

import gclfast
from gclfast import train
from gclfast.features.nodes import prepared
from gclfast.loss.named import NAMED_LOSSES
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.runtime.counter_rng import derive_key
from support.inputs import random_graph

GRAPH = random_graph(70, 20)


def grace(a, b, state):
    """The loss as its paper writes it, with whole matrices."""
    weights, biases = state["loss.weights"].double(), state["loss.biases"].double()
    u, v = (functional.elu(z @ weights[0] + biases[0]) @ weights[1] + biases[1] for z in (a, b))
    u, v = functional.normalize(u), functional.normalize(v)

    def one_side(own, other):
        within, between = (own @ own.T / 0.3).exp(), (own @ other.T / 0.3).exp()
        return -(between.diag() / (within.sum(1) + between.sum(1) - within.diag())).log().mean()

    return (one_side(u, v) + one_side(v, u)) / 2


def lejepa(a, b, state):
    module = NAMED_LOSSES["lejepa"](1, 1, 1, None, 8, derive_key(0, 1))
    directions, (a, b) = module._directions(a.float()), ((z - z.mean(0)) / z.std(0) for z in (a, b))
    regularizer = sum(gclfast.sigreg(z, directions=directions, backend="torch") for z in (a, b)) / 2
    return ((a + b) / 2 - a).square().mean() + 0.2 * 256 / len(a) * regularizer


EXPECTED = {
    "siglip": lambda a, b, _: gclfast.sigmoid_contrastive(
        a - a.mean(0), b - b.mean(0), backend="torch"
    ),
    "lejepa": lejepa,
    "barlow-twins": lambda a, b, _: gclfast.barlow_twins(a, b, off_diagonal=0.2, backend="torch"),
    "vicreg": lambda a, b, _: gclfast.vicreg(a, b, covariance=0.2, backend="torch"),
    "cca-ssg": lambda a, b, _: gclfast.cca_ssg(a, b, decorrelation=0.2, backend="torch"),
    "grace": grace,
}


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("name", NAMED_LOSSES)
def test_a_step_has_the_published_loss(name, backend):
    settings = {"width": 8, "beta": 0.2, "temperature": 0.3, "device": "cpu"}
    model = gclfast.NodeEmbedder(loss=name, backend=backend, **settings)
    trainer = NodeTrainer(prepared(GRAPH), model.config, model.backend)
    with torch.no_grad():
        views = [trainer.encoder(trainer.view(1, side)).double() for side in range(2)]
    before = trainer.state()
    assert trainer.step(1).item() == pytest.approx(EXPECTED[name](*views, before).item(), rel=1e-4)
    if name == "grace":
        assert not torch.equal(trainer.state()["loss.weights"], before["loss.weights"])


@pytest.mark.parametrize("name", NAMED_LOSSES)
def test_a_name_brings_its_settings_in_python_and_in_the_command(name, tmp_path, capsys):
    config = gclfast.NodeEmbedder(loss=name).config
    assert NAMED_LOSSES[name].defaults.items() <= asdict(config).items()
    assert gclfast.NodeEmbedder(**asdict(config)).config == config
    flags = f"--dataset synthetic --nodes 90 --loss {name} --width 8 --no-eval --json --out".split()
    flags += [str(tmp_path), "--checkpoint-every", "2"]
    assert train.main([*flags, "--epochs", "2"]) == 0
    assert train.main([*flags, "--epochs", "4", "--resume"]) == 0
    metrics = json.loads(capsys.readouterr().out.splitlines()[-1])
    whole = gclfast.NodeEmbedder(loss=name, width=8, epochs=4)
    whole.fit(gclfast.load_dataset("synthetic", nodes=90))
    assert metrics["loss_curve"] == [epoch.loss for epoch in whole.history]
    assert gclfast.NodeEmbedder.load(tmp_path).get_params()["loss"] == name


def test_a_checkpoint_of_another_loss_names_the_flag(tmp_path, capsys):
    flags = ["--epochs", "1", "--no-eval", "--out", str(tmp_path), "--checkpoint-every", "1"]
    assert train.main([*flags, "--loss", "vicreg"]) == 0
    assert train.main([*flags, "--loss", "cca-ssg", "--resume"]) == 2
    assert "--loss vicreg (now cca-ssg)" in capsys.readouterr().err


def test_grace_says_when_it_samples(capsys):
    for subset, expected in (("10", 10), ("0", None)):
        train.main(
            f"--dataset karate --loss grace --epochs 1 --subset {subset} --no-eval --json".split()
        )
        assert json.loads(capsys.readouterr().out)["subset"] == expected
