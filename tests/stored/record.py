"""Writes the archives and numbers of `format-1`, with the gclfast that is imported.

The files stand for what users have, so a failing test is no reason to write them again. To repeat
the recording, install commit 96aa279, and run `python record.py` in this folder.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import cases
import numpy as np

import gclfast


def archive(name):
    """Keep the folder `run`. Most of a small blend is zeros, so it is compressed."""
    Path("run/report.html").unlink(missing_ok=True)
    shutil.make_archive(cases.FOLDER / name, "zip", "run")
    shutil.rmtree("run")


def record_models():
    for name, (data, flags) in cases.MODELS.items():
        cases.metrics_of(f"train {data} {flags} --no-eval --formats npz --out run")
        if "--answers labels" in flags:
            cases.metrics_of(f"embed {data} --model run --answers labels --out new")
            shutil.copyfile("new/predictions.csv", "run/expected-predictions.csv")
        archive(f"models/{name}")
    for preset in ("paper", "best"):
        model = gclfast.NodeEmbedder(preset=preset, encoder=cases.OwnEncoder(), epochs=2)
        model.fit(*cases.arrays()).save("run")
        np.savez("run/embeddings.npz", embeddings=model.transform(*cases.arrays()))
        archive(f"models/own-encoder-{preset}")


def record_checkpoints():
    """Return the losses of each command's uninterrupted run of 5 epochs."""
    losses = {}
    for name, flags in cases.CHECKPOINTS.items():
        line = f"train {flags} --no-eval"
        cases.metrics_of(f"{line} --epochs 2 --checkpoint-every 2 --out stopped")
        Path("run").mkdir()
        shutil.move("stopped/checkpoint-seed0.safetensors", "run")
        archive(f"checkpoints/{name}")
        losses[name] = cases.metrics_of(f"{line} --epochs 5")["loss_curve"]
    return losses


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        cases.write_inputs()
        record_models()
        runs = cases.paper_runs().items()
        numbers = {
            "resumed": record_checkpoints(),
            "paper": {k: cases.result_of(model.fit(*data), *data) for k, (model, *data) in runs},
        }
    lines = (
        f' "{part}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in found.items())
        for part, found in numbers.items()
    )
    (cases.FOLDER / "numbers.json").write_text("{\n" + "\n },\n".join(lines) + "\n }\n}\n")
