import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib import image

import gclfast
from gclfast import study, train
from gclfast.data.graph import Split
from gclfast.models.whole_graphs.presets import preset_config
from gclfast.models.whole_graphs.trainer import GraphTrainer
from gclfast.studies.whole_graphs import figures as graph_figures
from gclfast.studies.whole_graphs import trials as graph_trials
from support.collections import rings, write_tu

SMALL = ["--factors", 2, "--width", 8, "--layers", 1, "--epochs", 2, "--device", "cpu"]
OWN = ["train", "--graphs", "toy", *SMALL]
pytestmark = pytest.mark.usefixtures("quick_scores")


@pytest.fixture(autouse=True)
def toy(in_scratch_folder, monkeypatch):
    write_tu("toy", rings())
    monkeypatch.setattr(graph_trials, "load_collection", lambda *_: rings())


def stored(folder):
    with np.load(f"{folder}/embeddings.npz") as arrays:
        return {name: values.tolist() for name, values in arrays.items()}


def test_a_run_writes_everything_and_embed_repeats_it(command):
    metrics = command(*OWN, "--label-rate", 0.2, "--out", "run")
    sizes = [metrics[key] for key in ("dataset", "graphs", "nodes", "edges", "features", "backend")]
    assert sizes == ["toy", 24, rings().node_count, rings().edge_count, 4, "native"]
    assert set(metrics["baselines"]) == {"untrained", "raw_features", "patterns"}
    assert metrics["finetuning"][0]["label_rate"] == 0.2
    assert json.loads(Path("run/metrics.json").read_text()) == metrics
    arrays = stored("run")
    assert arrays["ids"] == [str(number) for number in range(1, 25)]
    table = np.loadtxt("run/factor_probabilities.csv", delimiter=",", skiprows=1, quotechar='"')
    assert table[:, 1:] == pytest.approx(np.array(arrays["factor_probabilities"]))
    assert table[:, 1:].mean(0) == pytest.approx(metrics["factor_shares"], abs=1e-6)
    page = Path("run/report.html").read_text()
    for text in ("An SVM in 10 folds", "Fine-tuning", "Mean p(k|G)", "of all 24 graphs"):
        assert text in page

    shutil.make_archive("toy", "zip", "toy")
    assert command("embed", "--model", "run", "--graphs", "toy.zip", "--out", "new")["graphs"] == 24
    assert stored("new") == arrays
    assert "use --graphs" in command.refusal(
        "embed", "--model", "run", "--dataset", "karate", "--out", "new"
    )
    write_tu("odd", rings(1), node_labels="9\n" * rings(1).node_count)
    [warning] = command("embed", "--model", "run", "--graphs", "odd", "--out", "new")["warnings"]
    assert "never saw" in warning and warning in command.stderr


def test_runs_use_consecutive_seeds_and_zero_epochs_is_the_control(command):
    both, second = command(*OWN, "--runs", 2), command(*OWN, "--seed", 1, "--epochs", 0)
    assert both["baselines"]["untrained"]["runs"][1:] == second["accuracy"]["runs"]
    assert second["loss"] is None and both["loss"] == command(*OWN, "--no-eval")["loss"]


def test_a_given_split_is_scored_by_roc_auc(command, monkeypatch, capsys):
    collection = replace(rings(), split=Split(*np.split(np.arange(24), [12, 18])))
    monkeypatch.setattr("gclfast.commands.source.load_collection", lambda *_: collection)
    flags = ["--dataset", "Synthetic-Rings", *map(str, SMALL)]
    metrics = command("train", *flags)
    assert set(metrics["roc_auc_baselines"]) == set(metrics["baselines"])
    assert train.main(flags) == 0
    printed = capsys.readouterr().out
    assert "(generated data)" in printed
    assert f"test ROC-AUC         {metrics['roc_auc']['mean']:5.1f}%" in printed


def test_without_the_elbo_no_probabilities_are_written_or_left(command, without_plots):
    command(*OWN, "--no-eval", "--out", "run")
    command(*OWN, "--no-eval", "--out", "run", "--elbo-weight", 0, "--consistency", "mc")
    assert set(stored("run")) == {"ids", "embeddings"}
    assert not Path("run/factor_probabilities.csv").exists()


def test_an_interrupted_run_resumes_to_the_same_result(command, without_plots, monkeypatch):
    flags, step = [*OWN, "--no-eval", "--epochs", 3], GraphTrainer.step
    command(*flags, "--out", "whole")

    def interrupted(trainer, epoch):
        signal.raise_signal(signal.SIGINT)
        return step(trainer, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(GraphTrainer, "step", interrupted)
        assert "--resume" in command.refusal(*flags, "--out", "run", status=130)
    flags += ["--out", "run", "--resume"]
    assert "--node-drop 0.2 (now 0.5)" in command.refusal(*flags, "--node-drop", 0.5)
    assert "other edges" in command.refusal(*flags, "--graphs", write_tu("other", rings(20)))
    command(*flags)
    assert "after epoch 1" in command.stderr and stored("run") == stored("whole")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--factors 3 --width 128", "3 does not divide 128. Use the width 129"),
        ("--factors 0", "factors must be"),
        ("--batch-size 1", "--batch-size must be"),
        ("--subgraph-share 20", "between 0 and 1"),
        ("--augmentations nodes,edge", "Did you mean 'edges'"),
        ("--node-features attributes", "no node attributes"),
        ("--factors 1 --factor-penalty 1", "at least 2 factors"),
        ("--factor-penalty 1 --batch-size 3", "4 graphs in each batch"),
        ("--elbo-weight 0", "name a consistency"),
        ("--beta 2", "Name a term"),
        ("--label-rate 10", "at most 1"),
        ("--label-rate 0.1 --no-eval", "Drop one"),
        ("--width 100000000", "Out of memory"),
        ("--learning-rate 1e30", "Lower the learning rate"),
        ("--dataset mutag", "not allowed with"),
        ("--edges e.csv", "--edges applies to one graph's nodes"),
        ("--factor 3", "--graphs PATH --help"),
        ("--graphs absent", "Cannot read absent"),
        ("--graphs few --label-rate 0.5", "10 folds"),
    ],
)
def test_a_mistake_exits_with_2_and_names_its_cause(command, flags, cause):
    write_tu("few", rings(8))
    assert cause in command.refusal(*OWN, *flags.split())


def test_graphs_too_few_to_score_still_get_their_answers(capsys):
    write_tu("few", rings(8))
    assert (
        train.main(["--graphs", "few", "--answers", "similar", "--top", "2", "--out", "run"]) == 0
    )
    assert "10 folds need two classes" in capsys.readouterr().out
    assert len(Path("run/similar.csv").read_text().splitlines()) == 1 + 8 * 2


def test_a_run_that_writes_nothing_says_so(capsys):
    assert train.main(["--dataset", "synthetic-rings", "--epochs", "0", "--no-eval"]) == 0
    assert "No files were written" in capsys.readouterr().err


def test_the_help_for_nodes_leads_to_that_for_graphs(command, capsys):
    for flags, text in ((["--help"], "--graphs"), (["--dataset", "mutag", "--help"], "--pooling")):
        with pytest.raises(SystemExit):
            train.main(flags)
        assert text in capsys.readouterr().out
    assert "Did you mean 'mutag'" in command.refusal("train", "--dataset", "mutagg")
    assert "--factors applies to whole graphs" in command.refusal("train", "--factors=3")


def test_a_flag_overrides_the_preset_and_the_width_follows():
    assert (
        preset_config("ptc_mr", "paper", {}).width,
        preset_config("ptc_mr", "paper", {"factors": 2}).width,
    ) == (
        126,
        128,
    )


def run_study(name, *flags):
    words = [name, "--dataset", "mutag", *SMALL, "--runs", 1, "--out", "out", *flags]
    assert study.main(list(map(str, words))) == 0


def test_the_tables_report_what_train_does_and_resume(command, capsys, monkeypatch):
    metrics = command(*OWN, "--label-rate", 0.1)
    cells, printed = {}, {}
    for name in ("table", "ablation", "finetuning"):
        run_study(name)
        printed[name] = capsys.readouterr().out
        cells |= json.loads(Path(f"out/dgcl-{name}.json").read_text())["mutag"]
    tuned = metrics["finetuning"][0]
    expected = {
        "DGCL": metrics["accuracy"],
        "untrained": metrics["baselines"]["untrained"],
        "raw features": metrics["baselines"]["raw_features"],
        "10%, DGCL": tuned["accuracy"],
        "10%, untrained": tuned["baselines"]["untrained"],
    }
    for row, score in expected.items():
        assert [result["accuracy"] for result in cells[row]] == score["runs"]
    assert cells["DGCL"][0]["loss"] == metrics["loss"] != cells["+ factor penalty"][0]["loss"]
    assert cells["K = 1"][0]["factor_shares"] == [1] and "86.80" in printed["table"]
    assert f"| {metrics['accuracy']['mean']:.1f} |" in printed["table"]
    monkeypatch.setattr(gclfast.GraphEmbedder, "fit", lambda *_: pytest.fail("It trained again."))
    log = Path("out/graph-trials.jsonl").read_text()
    for name, text in printed.items():
        Path(f"out/dgcl-{name}.md").write_text("")
        run_study(name)
        assert capsys.readouterr().out == text == Path(f"out/dgcl-{name}.md").read_text("utf-8")
    assert Path("out/graph-trials.jsonl").read_text() == log


def test_each_figure_comes_with_its_numbers(monkeypatch):
    sweeps = {"factors": ("K", (1, 3)), "width": ("d", (5, 8))}
    monkeypatch.setattr(graph_figures, "_SWEEPS", sweeps)
    results = {}
    for name in graph_figures.FIGURES:
        run_study(name)
        assert image.imread(f"out/{name}-mutag.png").std() > 0.05
        results |= json.loads(Path(f"out/{name}-mutag.json").read_text())["results"]
    assert (list(results["factors"]), list(results["width"])) == (["1", "3"], ["6", "8"])
    assert np.shape(results["DGCL"]["factors"]) == (2, 2)
    assert np.shape(results["DGCL"]["channels"]) == (8, 8)


def test_the_best_presets_tables_have_their_own_controls(command, capsys):
    sizes = ["--encoder-width", "8", "--width", "16", "--epochs", "1", "--runs", "1"]
    words = ["--dataset", "mutag", "--preset", "best", *sizes]
    assert study.main(["table", *words]) == study.main(["ablation", *words]) == 0
    assert "| best | untrained | patterns alone |" in capsys.readouterr().out
    cells = json.loads(Path("studies/dgcl-best.json").read_text())["mutag"]
    metrics = command("train", "--graphs", "toy", *words[2:])
    assert cells["best"][0]["accuracy"] == metrics["accuracy"]["mean"]
    assert cells["patterns alone"][0]["accuracy"] == metrics["baselines"]["patterns"]["mean"]
