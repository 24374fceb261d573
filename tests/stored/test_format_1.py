"""What commit 96aa279 stored still opens, and its seeded runs still give the same numbers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

import gclfast
from stored import cases

pytestmark = pytest.mark.usefixtures("without_plots")
NUMBERS = json.loads((cases.FOLDER / "numbers.json").read_text())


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
    line = f"train {cases.CHECKPOINTS[name]} --no-eval --epochs 5 --out run --resume"
    losses = cases.metrics_of(line)["loss_curve"]
    assert losses == pytest.approx(NUMBERS["resumed"][name], abs=1e-3)
    # A fresh start would give the same losses, but not the same times.
    history = json.loads(Path("run/model.json").read_text())["history"]
    assert [epoch["seconds"] for epoch in history[:2]] == times


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NUMBERS["paper"])
def test_a_seeded_run_of_the_papers_models_is_unchanged(name):
    """The tolerances allow for the differences between instruction sets."""
    model, *data = cases.paper_runs()[name]
    tolerances = (2e-3, 0.05) if name.startswith("collection") else (3e-4, 0.02)
    assert_same_result(
        cases.result_of(model.fit(*data), *data), NUMBERS["paper"][name], *tolerances
    )
