import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import image
from sklearn.metrics import silhouette_score

import gclfast
from gclfast import study, train
from gclfast.commands.study import FIGURES
from gclfast.models.nodes.config import BLOCKS, NodeConfig
from gclfast.scores.nodes import probe
from gclfast.scores.nodes.probe import Accuracy
from gclfast.scores.nodes.splits import labelled_split
from gclfast.studies.nodes import search, trials

GRAPH = gclfast.load_dataset("synthetic", nodes=150)
SMALL = ["--dataset", "synthetic", "--width", "8", "--epochs", "4"]


@pytest.fixture(autouse=True)
def small_graph_and_short_probe(monkeypatch):
    monkeypatch.setattr(trials, "_graph", lambda *_: GRAPH)
    monkeypatch.setattr("gclfast.commands.study.load_dataset", lambda *_: GRAPH)
    monkeypatch.setattr(probe, "_STEPS", 20)
    # The small graph stands for a benchmark, which has enough labels for the probe.
    monkeypatch.setattr("gclfast.scores.nodes.classes._MOST_IN_FOLDS", 0)


def run(name, folder, *flags):
    assert study.main([name, *SMALL, "--out", str(folder), *flags]) == 0


def rows_of(path):
    with open(path, newline="") as file:
        return {row["row"]: row for row in csv.DictReader(file)}


def embeddings(**settings):
    model = gclfast.NodeEmbedder(
        preset="paper", **{"width": 8, "epochs": 4, "device": "cpu"} | settings
    )
    z = model.fit(GRAPH).transform(GRAPH).numpy()
    return (z - z.mean(0)) / z.std(0)


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_comes_with_its_numbers(name, tmp_path):
    run(name, tmp_path)
    # Axes and text are grey, so only plotted data has colour.
    colours = image.imread(tmp_path / f"{name}.png")[..., :3]
    assert (np.ptp(colours, axis=2) > 0.2).mean() > 0.003
    results = json.loads((tmp_path / f"{name}.json").read_text())["results"]
    if name == "indicators":
        for term, series in results.items():
            assert series["epoch"] == [0, 1, 2, 3, 4]
            gain = series[term][-1] - series[term][0]
            assert (-gain if term == "infonce" else gain) > 0.01
        assert len({series["mc"][0] for series in results.values()}) == 1
        assert len({series["mc"][-1] for series in results.values()}) == 5
    if name == "correlation":
        means = {term: results[term]["mean off the diagonal, within a view"] for term in results}
        assert means["none"] > max(means["dcd"], means["sr"])
        for term, mean in means.items():
            matrix = np.array(results[term]["within a view"])
            assert matrix.diagonal() == pytest.approx(1)
            assert matrix[~np.eye(8, dtype=bool)].mean() == pytest.approx(mean, abs=1e-3)
    if name == "sensitivity":
        scores = trials.Trials(tmp_path / "fresh", None, read_test=False)
        config = NodeConfig(width=8, epochs=4)
        found = results["ratio"]["5.0"], results["width"]["2"]
        found += (results["rates"]["by edge drop, then feature mask"][0][3],)
        changes = {"beta": 5.0}, {"width": 2}, {"edge_drop": 0.0, "feature_mask": 0.9}
        for accuracy, change in zip(found, changes, strict=True):
            assert accuracy == scores.score("synthetic", replace(config, **change)).validation
    if name == "tsne":
        assert results["labels"] == GRAPH.labels[results["nodes"]].tolist()
        for variant, z in {"untrained": embeddings(epochs=0), "both terms": embeddings()}.items():
            expected = silhouette_score(z, GRAPH.labels, metric="cosine")
            assert results[variant]["silhouette"] == pytest.approx(expected, abs=1e-5)
            assert np.shape(results[variant]["places"]) == (150, 2)
    if name == "whitening":
        assert abs(results["input"]["correlation"]) > 0.9
        assert all(
            abs(results[f"trained with {term}"]["correlation"]) < 0.1 for term in ("dcd", "sr")
        )
    if name == "spectrum":
        assert results["dcd"]["epoch"] == [0, 1, 2, 3, 4]
        assert sum(results["dcd"]["eigenvalues"][-1]) == pytest.approx(8 * 149 / 150)
    if name == "smoothness":
        z = gclfast.NodeEmbedder(preset="paper", width=8, epochs=0).fit(GRAPH).transform(GRAPH)
        z, (i, j) = z / z.std(0), GRAPH.adjacency.nonzero()
        assert results["mc-dcd"]["roughness"][0] == pytest.approx(
            (z[i] - z[j]).square().mean().item(), rel=1e-4
        )


def test_a_table_reports_what_train_does(tmp_path, capsys):
    run("table", tmp_path, "--runs", "2")
    rows = rows_of(tmp_path / "table.csv")
    assert len(rows) == 13
    assert rows["hsic-sr"]["mean"] == rows["rv-sr"]["mean"]
    assert "one loss" in capsys.readouterr().out
    assert train.main([*SMALL, "--nodes", "150", "--runs", "2", "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)
    for row, score in (("mc-dcd", metrics["accuracy"]), *metrics["baselines"].items()):
        assert float(rows[row.replace("_", " ")]["mean"]) == pytest.approx(score["mean"], abs=1e-3)


def test_a_table_resumes_after_a_kill(tmp_path, monkeypatch):
    run("ablation", tmp_path, "--runs", "1")
    finished, log = (tmp_path / "ablation.md").read_text(), tmp_path / "test-trials.jsonl"
    log.write_text(log.read_text()[:-30])
    fitted, fit = [], gclfast.NodeEmbedder.fit
    monkeypatch.setattr(
        gclfast.NodeEmbedder, "fit", lambda *a, **k: fitted.append(a) or fit(*a, **k)
    )
    run("ablation", tmp_path, "--runs", "1")
    assert len(fitted) == 1
    assert (tmp_path / "ablation.md").read_text() == finished


@pytest.mark.parametrize("readout", ["output", "output+hidden+own", "blend"])
def test_a_sweep_scores_what_separate_runs_would(tmp_path, readout):
    config = NodeConfig(width=8, readout=readout)
    swept = trials.Trials(tmp_path / "a", None, read_test=True).sweep("synthetic", config, [2, 5])
    for epochs, score in swept.items():
        model = gclfast.NodeEmbedder(width=8, epochs=epochs, readout=readout).fit(GRAPH)
        split = labelled_split(GRAPH.labels, None, 0)
        assert score == probe.linear_probe(
            model.transform(GRAPH).cpu().numpy(), GRAPH.labels, split, model.backend
        )


def test_the_ablation_of_best_leaves_out_one_part_in_each_row(tmp_path):
    run("ablation", tmp_path, "--preset", "best", "--runs", "1")
    assert len(rows_of(tmp_path / "best-ablation.csv")) == 7
    whole, *others = (
        json.loads(line)[0] for line in (tmp_path / "test-trials.jsonl").read_text().split("\n")[1:]
    )
    changes = [dict(key.items() - whole.items()) for key in others]
    assert changes == [*({f"{block}_weight": 0} for block in BLOCKS[:5]), {"epochs": 0}]


def test_the_search_follows_validation_on_its_own_seeds(tmp_path, monkeypatch):
    seeds = set()

    def score(self, dataset, config):
        assert not self._read_test
        seeds.add(config.seed)
        base = 80 + (config.learning_rate > 0.002) - abs(config.loss().beta - 0.3)
        gains = (config.epochs >= 25) + config.epochs / 1000
        return Accuracy(base + gains, None)

    def sweep(self, dataset, config, stops):
        return {stop: score(self, dataset, replace(config, epochs=stop)) for stop in stops}

    monkeypatch.setattr(trials.Trials, "score", score)
    monkeypatch.setattr(trials.Trials, "sweep", sweep)
    assert study.main(["search", "--dataset", "photo", "--out", str(tmp_path)]) == 0
    presets = json.loads((tmp_path / "presets.json").read_text())
    paper = NodeConfig(**presets["paper"]["photo"]["shared"])
    assert (paper.learning_rate, paper.epochs, paper.readout) == (0.003, 25, "output")
    assert presets["paper"]["photo"]["mc-dcd"] == {"epochs": 50}
    assert presets["best"].keys() == {"any"}
    assert set(json.loads((tmp_path / "default_betas.json").read_text())) == set(search.ALL_LOSSES)
    assert min(seeds) >= 100


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("tabel", "Did you mean 'table'"),
        ("tsne --dataset cora cs", "one data set"),
        ("table --dataset corra", "Did you mean 'cora'"),
        ("table --consistency dc", "rows set"),
        ("search --width 8", "chooses the settings"),
    ],
)
def test_a_mistake_exits_with_2(flags, cause, tmp_path, capsys):
    assert study.main([*flags.split(), "--out", str(tmp_path)]) == 2
    assert cause in capsys.readouterr().err
