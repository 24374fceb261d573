"""What commit 96aa279 stored still opens, and its seeded runs still give the same numbers."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open

import gclfast
from stored import cases

pytestmark = pytest.mark.usefixtures("without_plots")
NUMBERS = json.loads((cases.FOLDER / "numbers.json").read_text())
# This earlier commit wrote format 1 too, with fewer settings.
OLDEST_FOLDER = cases.FOLDER / "32c2309"
OLDEST = json.loads((OLDEST_FOLDER / "results.json").read_text())


def unpack(name):
    shutil.unpack_archive(cases.FOLDER / f"{name}.zip", "run")


def embeddings_in(folder):
    with np.load(f"{folder}/embeddings.npz") as arrays:
        return dict(arrays)


def assert_same_result(found, recorded, loss_tolerance, tolerance):
    assert found["losses"] == pytest.approx(recorded["losses"], rel=1e-4, abs=loss_tolerance)
    error = np.linalg.norm(np.subtract(found["embeddings"], recorded["embeddings"]))
    assert error <= tolerance * np.linalg.norm(recorded["embeddings"])


@pytest.mark.parametrize("name", cases.MODELS)
def test_a_model_gives_its_recorded_embeddings(name):
    unpack(f"models/{name}")
    cases.metrics_of(f"embed {cases.MODELS[name][0]} --model run --out new")
    found, recorded = embeddings_in("new"), embeddings_in("run")
    assert found.pop("ids").tolist() == recorded.pop("ids").tolist()
    assert found.keys() == recorded.keys()
    for key, values in recorded.items():
        np.testing.assert_allclose(found[key], values, atol=1e-4 * np.abs(values).max())


@pytest.mark.parametrize("preset", ["paper", "best"])
def test_a_model_with_its_own_encoder_gives_its_recorded_embeddings(preset):
    unpack(f"models/own-encoder-{preset}")
    model = gclfast.NodeEmbedder.load("run", encoder=cases.OwnEncoder(), device="cpu")
    recorded = embeddings_in("run")["embeddings"]
    np.testing.assert_allclose(model.transform(*cases.arrays()), recorded, atol=1e-4)


@pytest.mark.parametrize("name", ["predictor", "smiles"])
def test_a_predictor_gives_its_recorded_labels(name):
    unpack(f"models/{name}")
    cases.metrics_of(f"embed {cases.MODELS[name][0]} --model run --answers labels --out new")
    found, recorded = map(pd.read_csv, ["new/predictions.csv", "run/expected-predictions.csv"])
    pd.testing.assert_frame_equal(found[recorded.columns], recorded, atol=1e-3)


@pytest.mark.parametrize("name", cases.CHECKPOINTS)
def test_a_checkpoint_resumes(name):
    unpack(f"checkpoints/{name}")
    with safe_open("run/checkpoint-seed0.safetensors", "pt") as file:
        times = [seconds for *_, seconds in json.loads(file.metadata()["record"])["history"]]
    # A command without data once trained on the karate club.
    flags = cases.CHECKPOINTS[name] + (" --dataset karate" if name == "no-data" else "")
    line = f"train {flags} --no-eval --epochs 5 --out run --resume"
    losses = cases.metrics_of(line)["loss_curve"]
    assert losses == pytest.approx(NUMBERS["resumed"][name], abs=1e-3)
    # A fresh start would give the same losses, but not the same times.
    history = json.loads(Path("run/model.json").read_text())["history"]
    assert [epoch["seconds"] for epoch in history[:2]] == times


@pytest.mark.parametrize("name", ["nodes-best", "nodes-grace", "graphs-paper", "graphs-best"])
def test_a_checkpoint_needs_none_of_its_settings_again(name):
    unpack(f"checkpoints/{name}")
    data = "--graphs toy" if name.startswith("graphs") else cases.NODES
    metrics = cases.metrics_of(f"train {data} --no-eval --epochs 5 --out run --resume")
    assert metrics["loss_curve"] == pytest.approx(NUMBERS["resumed"][name], abs=1e-3)
    assert metrics["preset"] == ("best" if name.endswith("best") else "paper")


@pytest.mark.parametrize("name", ["best", "graph-blend", "largest-repeat", "predictor"])
def test_a_migrated_model_is_saved_whole_in_the_current_format(name):
    unpack(f"models/{name}")
    embedder = gclfast.GraphEmbedder if name == "graph-blend" else gclfast.NodeEmbedder
    model = embedder.load("run")
    model.save("again")
    again = embedder.load("again")
    assert json.loads(Path("again/model.json").read_text())["format_version"] == 2
    assert again.preset == ("paper" if name == "largest-repeat" else "best")
    assert (again.config, again.schema, again.history) == (
        model.config,
        model.schema,
        model.history,
    )
    assert (again.predictor is not None) == (name == "predictor")
    cases.metrics_of(f"embed {cases.MODELS[name][0]} --model again --out new")
    found, recorded = (embeddings_in(folder)["embeddings"] for folder in ("new", "run"))
    np.testing.assert_allclose(found, recorded, atol=1e-4 * np.abs(recorded).max())


def test_the_folder_of_a_model_is_kept_whole_by_the_next_run():
    unpack("models/predictor")
    written = json.loads(Path("run/metrics.json").read_text())["files"]
    before = {
        path.name: path.read_bytes() for path in Path("run").iterdir() if path.name in written
    }
    cases.metrics_of("train --edges edges.csv --width 4 --epochs 1 --no-eval --out run")
    assert {path.name: path.read_bytes() for path in Path("run/earlier/1").iterdir()} == before


@pytest.mark.parametrize(
    ("name", "data", "losses"),
    [
        ("nodes", f"{cases.NODES} --weight-column weight", OLDEST["resumed"]["nodes"]),
        ("graphs", "--graphs toy", OLDEST["resumed"]["graphs"]),
        ("preset", "--dataset karate", OLDEST["resumed with a preset"]),
    ],
)
def test_a_checkpoint_that_lacks_later_settings_resumes(name, data, losses):
    Path("run").mkdir()
    stored = OLDEST_FOLDER / f"{name}-checkpoint.safetensors"
    shutil.copyfile(stored, "run/checkpoint-seed0.safetensors")
    metrics = cases.metrics_of(f"train {data} --no-eval --epochs 5 --out run --resume")
    assert metrics["loss_curve"] == pytest.approx(losses, abs=1e-4)


def test_a_model_that_lacks_later_settings_does_not_take_todays_defaults():
    model = gclfast.NodeEmbedder.load(OLDEST_FOLDER / "tiny-units", device="cpu")
    assert "batch_nodes" not in (OLDEST_FOLDER / "tiny-units/model.json").read_text()
    assert (model.preset, model.config.batch_nodes) == ("paper", None)
    adjacency, features, _ = cases.small_graph()
    found = cases.result_of(model, adjacency * 1e-3, features * 1e-3)
    assert_same_result(found, OLDEST["tiny units"], 0, 1e-5)


def test_pickled_losses_load_and_differentiate():
    losses = pickle.loads((OLDEST_FOLDER / "losses.pickle").read_bytes())
    for loss, expected in zip(losses, OLDEST["pickled"], strict=True):
        x, noise = torch.from_numpy(np.random.RandomState(0).normal(size=(2, 30, 4)))
        y = x.tanh() + noise
        value = loss(x.requires_grad_(), y)
        value.backward()
        assert type(loss) is gclfast.TwoViewLoss
        assert value.item() == pytest.approx(expected, rel=1e-9)
        assert x.grad.any()
    assert (losses[1].consistency, losses[1].beta, losses[1].subset) == ("dc", 0.3, 100)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NUMBERS["paper"])
def test_a_seeded_run_of_the_papers_models_is_unchanged(name, monkeypatch):
    """The tolerances allow for the differences between instruction sets."""
    if name == "barlow-twins":
        # The run was recorded without BatchNorm's epsilon, and nothing else may have changed.
        monkeypatch.setattr("gclfast.backend.terms.BATCH_NORM_EPSILON", 0.0)
    model, *data = cases.paper_runs()[name]
    if name == "files":  # The run was recorded when a column `weight` counted only if named.
        data = [
            gclfast.read_graph("edges.csv", "nodes.csv", label_column="team", weight_column="none")
        ]
    tolerances = (2e-3, 0.05) if name.startswith("collection") else (3e-4, 0.02)
    assert_same_result(
        cases.result_of(model.fit(*data), *data), NUMBERS["paper"][name], *tolerances
    )
