import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from gclfast import __main__, info, train

SMALL = ["--dataset", "Synthetic", "--nodes", "300", "--width", "16", "--epochs", "3"]


@pytest.fixture
def metrics(capsys):
    def run(*flags):
        assert train.main([*map(str, flags), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_no_flags_give_all_the_answers_and_a_report_without_a_warning(capsys):
    assert __main__.main(["train"]) == 0
    printed = capsys.readouterr()
    assert "example (generated data): 1,200 nodes" in printed.out and "preset best" in printed.out
    assert printed.out.endswith("report: gclfast-example/report.html\n")
    assert "warning" not in printed.err
    assert Path("gclfast-example/report.html").read_text("utf-8").count("astronomy article") > 5
    predicted = pd.read_csv("gclfast-example/predictions.csv")
    assert (predicted["name"].str.split().str[0] == predicted["label"]).mean() > 0.9
    for name in ("similar", "links", "communities"):
        assert len(pd.read_csv(f"gclfast-example/{name}.csv")) >= 1200


def test_generated_data_and_sampling_are_named(capsys):
    assert train.main([*SMALL, "--consistency", "dc", "--subset", "50", "--no-eval"]) == 0
    printed = capsys.readouterr().out
    assert "generated data" in printed
    assert "samples 50 nodes" in printed


@pytest.mark.thorough
def test_runs_use_consecutive_seeds_and_report_the_first(metrics):
    both = metrics(*SMALL, "--seed", 4, "--runs", 2)
    first, second = (metrics(*SMALL, "--seed", seed) for seed in (4, 5))
    assert both["loss"] == first["loss"] != second["loss"]
    assert both["accuracy"]["runs"] == first["accuracy"]["runs"] + second["accuracy"]["runs"]
    assert both["accuracy"]["mean"] == pytest.approx(np.mean(both["accuracy"]["runs"]))
    assert set(both["baselines"]) == {"untrained", "raw_features", "smoothed"}
    assert (both["dataset"], both["nodes"], both["features"], both["backend"]) == (
        "synthetic",
        300,
        8415,
        "native",
    )
    assert both["epoch_seconds"] > 0
    assert both["peak_memory_mb"] > 100


def test_zero_epochs_is_the_untrained_control(metrics):
    result = metrics(*SMALL, "--epochs", 0)
    assert result["accuracy"] == result["baselines"]["untrained"]
    assert result["loss"] is None


def test_both_backends_follow_one_curve(metrics):
    ours, plain = (metrics(*SMALL, "--no-eval", "--backend", name) for name in ("native", "torch"))
    assert (plain["backend"], "accuracy" in plain) == ("torch", False)
    assert ours["loss_curve"] == pytest.approx(plain["loss_curve"], abs=1e-5)


def test_out_holds_the_same_embeddings_twice(metrics, tmp_path):
    result = metrics(*SMALL, "--no-eval", "--out", tmp_path / "a/b")
    with np.load(tmp_path / "a/b/embeddings.npz") as stored:
        ids, embeddings = stored["ids"], stored["embeddings"]
    table = np.loadtxt(
        tmp_path / "a/b/embeddings.csv", np.float32, delimiter=",", skiprows=1, quotechar='"'
    )
    assert ids.tolist() == [str(node) for node in range(300)]
    assert np.array_equal(table, np.column_stack([np.arange(300), embeddings]))
    assert json.loads((tmp_path / "a/b/metrics.json").read_text())["loss"] == result["loss"]


def test_a_failed_run_leaves_an_earlier_out_whole(metrics, tmp_path, monkeypatch, capsys):
    flags = [*SMALL, "--no-eval", "--out", str(tmp_path)]
    metrics(*flags)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert train.main([*flags, "--learning-rate", "1e30"]) == 2
    assert "not finite after epoch 3" in capsys.readouterr().err

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    assert train.main([*flags, "--seed", "1"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dataset phisics", "Did you mean 'physics'"),
        ("--device tpu", "device must be"),
        (f"--device cuda:{torch.cuda.device_count()}", "not available"),
        ("--edge-drop 1.5", "between 0 and 1"),
        ("--feature-mask -0.1", "between 0 and 1"),
        ("--feature-mask 1", "no features left"),
        ("--learning-rate nan", "finite"),
        ("--width 0", "width"),
        ("--width 100000000000", "Out of memory"),
        ("--epochs two", "invalid int"),
        ("--runs 0", "runs"),
        ("--exponent 3", "at most 2"),
        ("--preset fastest", "preset must be"),
        ("--dataset karate --nodes 5", "Only the synthetic"),
        (f"--dataset cora --data-root {__file__}", "not a folder"),
        (f"--out {__file__}/run", "Cannot write"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(capsys, flags, cause):
    assert train.main(flags.split()) == 2
    printed = capsys.readouterr()
    assert cause in printed.err.splitlines()[-1]
    assert not printed.out


def test_info_reports_the_instruction_set_in_use(isa, capsys):
    assert info.main(["--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["isa"] == isa
    assert facts["cuda_built"] == bool(facts["cuda_archs"])
    assert facts["threads"] >= 1


def test_an_impossible_instruction_set_is_an_error(monkeypatch, capsys):
    monkeypatch.setenv("GCLFAST_ISA", "avx1024")
    assert info.main([]) == 2
    assert "GCLFAST_ISA is 'avx1024'" in capsys.readouterr().err


def test_cora_beats_the_weak_controls(metrics, data_root):
    result = metrics("--dataset", "cora", "--data-root", data_root)
    assert result["accuracy"]["mean"] > 81
    for name in ("untrained", "raw_features"):
        assert result["accuracy"]["mean"] > result["baselines"][name]["mean"] + 3
    assert result["baselines"]["smoothed"]["mean"] > 81
