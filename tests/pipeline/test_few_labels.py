"""Few labels give one accuracy, and a control wins only beyond the noise."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gclfast.__main__ import main
from gclfast.scores.task import Comparison, Score, Summary, share_error


def test_thirty_labels_give_one_estimate_and_no_warning(capsys):
    random, ids = np.random.default_rng(0), np.arange(300)
    club = ids % 3
    chance = np.where(club[:, None] == club, 0.08, 0.005)
    source, target = np.triu(random.random(chance.shape) < chance, 1).nonzero()
    pd.DataFrame({"source": source, "target": target}).to_csv("e.csv", index=False)
    nodes = pd.DataFrame(3 * np.eye(3, 5)[club] + random.normal(size=(300, 5)), columns=[*"abcde"])
    nodes.to_csv("n.csv", index_label="id")
    labels = np.where(ids == 0, 1, club)  # One wrong label keeps the accuracy below 100%.
    pd.DataFrame({"id": ids, "club": labels})[:30].to_csv("l.csv", index=False)
    words = "train --edges e.csv --features n.csv --labels l.csv --preset best --answers labels"
    assert main([*words.split(), "--out", "run"]) == 0

    metrics = json.loads(Path("run/metrics.json").read_text())
    answer = metrics["answers"]["labels"]
    assert metrics["accuracy"]["mean"] == answer["accuracy"] == pytest.approx(100 * 29 / 30)
    assert metrics["accuracy_interval"] == pytest.approx([83.3, 99.4], abs=0.1)
    assert metrics["majority"] == answer["majority"] == pytest.approx(100 * 11 / 30)
    assert metrics["warnings"] == [] and len(metrics["baselines"]) == 3
    printed = capsys.readouterr().out
    assert printed.count("accuracy") == 1
    for text in (printed, Path("run/report.html").read_text()):
        assert text.count("95% interval 83% to 99%; 36.7% for always the largest class") == 1


@pytest.mark.parametrize(
    ("count", "trained", "control", "beaten"),
    [
        (30, [90], [97], False),
        (30, [50], [97], True),
        (10_000, [90], [90], False),
        (10_000, [90], [92], True),
        (10_000, [85, 95], [87, 97], False),
    ],
)
def test_a_control_wins_only_beyond_the_noise(count, trained, control, beaten):
    score = Score("accuracy", "", trained[0], error=share_error(trained[0], count))
    result = Comparison(score, Summary(trained), {"smoothed": Summary(control)})
    assert result.is_beaten_by("smoothed") == beaten


def test_one_label_for_each_class_gives_predictions_and_no_accuracy(capsys, without_plots):
    Path("e.csv").write_text("source,target\na,b\nb,c\nc,a\nx,y\ny,z\nz,x\nc,x\n")
    Path("l.csv").write_text("id,label\na,left\nz,right\n")
    words = "train --edges e.csv --labels l.csv --preset best --epochs 0 --answers labels"
    assert main([*words.split(), "--out", "run"]) == 0
    assert "not scored, because each class has only one label" in capsys.readouterr().out
    assert pd.read_csv("run/predictions.csv").id.tolist() == ["b", "c", "x", "y"]
