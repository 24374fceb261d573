"""`gclfast.run` gives Python what the command has."""

import json
from pathlib import Path

import numpy as np
import pytest

import gclfast
from gclfast.__main__ import main
from gclfast.pipeline.answers import ANSWERS
from gclfast.pipeline.answers.base import Answer
from support.samples import QUICK, community_files

# The notes name keywords in Python, and flags in a command.
VARYING = ("input_notes", "epoch_seconds", "peak_memory_mb", "estimated_memory_mb")


def model():
    return gclfast.NodeEmbedder(width=8, epochs=3)


def steady(metrics):
    return {key: value for key, value in metrics.items() if key not in VARYING}


def test_python_and_the_command_write_the_same_folder(command, capsys):
    words = [
        "train",
        *community_files(),
        *QUICK,
        "--runs",
        "2",
        "--top",
        "3",
        "--answers",
        *ANSWERS,
    ]
    printed = command(*words, "--out", "command")
    graph, given = gclfast.read_graph("edges.csv", "features.csv", "labels.csv"), model()
    with pytest.warns(UserWarning, match="Every node has a label"):
        result = gclfast.run(given, graph, answers=[*ANSWERS], runs=2, top=3, name="edges.csv")
    result.save("python")
    assert steady(json.loads(Path("python/metrics.json").read_text())) == steady(printed)
    assert steady(result.metrics) | {"files": printed["files"]} == steady(printed)
    # These hold times, or a header whose keys safetensors writes in any order.
    unsteady = {"metrics.json", "model.json", "model.safetensors", "report.html"}
    for name in set(printed["files"]) - unsteady:
        assert Path("python", name).read_bytes() == Path("command", name).read_bytes(), name
    saved = [gclfast.NodeEmbedder.load(folder).transform(graph) for folder in ("python", "command")]
    assert saved[0].equal(saved[1])
    assert "Predicted labels" in Path("python/report.html").read_text("utf-8")
    assert given.encoder is None and result.model.predictor is not None
    np.testing.assert_array_equal(result.embeddings.values, result.model.transform(graph).cpu())
    capsys.readouterr()
    main([*words, "--out", "command"])
    assert capsys.readouterr().out.splitlines()[3:-1] == result.summary().splitlines()[3:]


@pytest.mark.usefixtures("without_plots", "quick_scores")
def test_whole_graphs_are_fine_tuned_and_an_earlier_result_is_kept():
    graphs = gclfast.load_collection("synthetic-rings", graphs=60)
    embedder = gclfast.GraphEmbedder(width=8, epochs=1)
    result = gclfast.run(embedder, graphs, label_rates=[0.5])
    assert result.metrics["finetuning"][0]["label_rate"] == 0.5
    result.save("run")
    result.save("run", formats=["parquet"])
    assert Path("run/earlier/1/embeddings.npz").exists() and not Path("run/embeddings.npz").exists()
    assert Path("run/factor_probabilities.csv").exists()


def test_an_empty_list_of_tasks_skips_the_scores():
    graph = gclfast.load_dataset("karate")
    assert "accuracy" in gclfast.run(model(), graph).metrics
    assert "accuracy" not in gclfast.run(model(), graph, tasks=[]).metrics


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"answers": ["simlar"]}, "Did you mean 'similar'"),
        ({"answers": "labels"}, "No node has a label"),
        ({"tasks": ["classes"]}, "the graph has no labels"),
        ({"runs": 0}, "runs must be"),
        ({"label_rates": [0.1]}, "whole graphs"),
    ],
)
def test_a_mistake_is_refused_before_training(asked, cause, capsys):
    with pytest.raises(gclfast.InputError, match=cause):
        gclfast.run(model(), gclfast.read_graph(community_files()[1]), **asked)
    assert "epoch" not in capsys.readouterr().err


def test_a_new_answer_needs_only_its_class_and_an_entry(command, monkeypatch):
    class Lengths(Answer):
        file = "lengths.csv"

        def find(self, embeddings, model, top):
            frame = embeddings.to_frame().pow(2).sum(axis=1).rename("length").reset_index()
            frame.attrs = {"rows": len(frame)}
            return frame

        def remark(self, facts, metrics):
            return f"{facts['rows']} measured"

    monkeypatch.setitem(ANSWERS, "lengths", Lengths())
    words = ["train", *community_files(), *QUICK, "--out", "run"]
    assert command(*words, "--answers", "lengths")["answers"] == {"lengths": {"rows": 30}}
    assert "30 measured" in Path("run/report.html").read_text()
    command(*words)
    assert len(Path("run/earlier/1/lengths.csv").read_text().splitlines()) == 31
