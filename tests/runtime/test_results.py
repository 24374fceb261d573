"""No command destroys an earlier result, an input, or a file that gclfast did not write."""

import itertools
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from gclfast import GclfastError, NodeEmbedder, study
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.runtime.results import MANIFEST
from support.collections import rings, write_tu
from support.inputs import random_graph
from support.samples import QUICK, as_text, community_files, put, start_python

pytestmark = pytest.mark.usefixtures("without_plots")
DATA = ["--edges", "edges.csv", "--features", "features.csv"]
NODES = ["train", *DATA, "--labels", "labels.csv", *QUICK, "--no-eval", "--out", "run"]
GRAPHS = ["train", "--graphs", "toy", *QUICK, "--layers", 1, "--no-eval", "--out", "run"]
CHECKPOINT = "checkpoint-seed0.safetensors"


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder):
    community_files()
    write_tu("toy", rings())
    os.mkdir("run")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def assert_one_result(folder):
    listed = json.loads(Path(folder, "metrics.json").read_text())["files"]
    assert contents(folder).keys() == {*listed, MANIFEST}


def test_each_earlier_result_moves_whole_even_if_it_was_edited(command):
    command(*NODES, "--answers", "similar", "labels")
    put("run/predictions.csv", "my corrections")
    first = contents("run")
    command(*GRAPHS)
    assert "run/earlier/1" in command.stderr
    second = contents("run")
    command(*NODES, "--answers", "communities")
    assert (contents("run/earlier/1"), contents("run/earlier/2")) == (first, second)
    assert_one_result("run")
    assert NodeEmbedder.load("run/earlier/1").predictor is not None


@pytest.mark.thorough
def test_a_run_without_its_data_flags_keeps_the_users_model(command):
    command(*NODES)
    before = contents("run")
    assert command("train", *QUICK, "--no-eval", "--out", "run")["dataset"] == "example"
    assert contents("run/earlier/1") == before


@pytest.mark.parametrize("flags", [["--epochs", 1], ["--epochs", 0], ["--seed", 1]])
def test_a_kept_checkpoint_moves_with_its_result(command, flags):
    command(*NODES, "--runs", 2, "--checkpoint-every", 1)
    before = contents("run")
    command(*NODES, *flags)
    assert CHECKPOINT in before and contents("run/earlier/1") == before
    assert os.listdir("run/earlier") == ["1"]
    assert_one_result("run")


def test_resuming_a_finished_run_keeps_the_checkpoint_that_was_asked_for(command):
    command(*NODES, "--checkpoint-every", 1)
    for epochs in (4, 5):
        command(*NODES, "--resume", "--epochs", epochs)
        assert f"after epoch {epochs - 1}" in command.stderr and CHECKPOINT in contents("run")


def interrupt_at(monkeypatch, last):
    step = NodeTrainer.step

    def interrupted(trainer, epoch):
        if epoch == last:
            signal.raise_signal(signal.SIGINT)
        return step(trainer, epoch)

    monkeypatch.setattr(NodeTrainer, "step", interrupted)


@pytest.mark.parametrize("flags", [["--resume"], ["--checkpoint-every", 1]])
def test_an_interrupted_rerun_leaves_a_result_and_its_checkpoint_together(
    command, monkeypatch, flags
):
    command(*NODES, "--checkpoint-every", 1)
    before, longer = contents("run"), [*NODES, "--epochs", 9]
    with monkeypatch.context() as patch:
        interrupt_at(patch, 5)
        assert "run/earlier/1" in command.refusal(*longer, *flags, status=130)
    command(*longer, "--resume")
    assert "after epoch 5" in command.stderr
    assert os.listdir("run/earlier") == ["1"] and contents("run/earlier/1") == before
    assert (CHECKPOINT in contents("run")) == (flags == ["--resume"])


def test_overwrite_deletes_no_file_that_is_known_only_by_its_name():
    model = NodeEmbedder(width=4, epochs=1).fit(random_graph(20, 5))
    model.save("run")
    for name in ("predictions.csv", "checkpoint-seed0-backup.safetensors"):
        put(f"run/{name}", "mine")
    put("run/metrics.json", "")
    model.save("run", overwrite=True)
    assert Path("run/checkpoint-seed0-backup.safetensors").read_text() == "mine"
    assert Path("run/earlier/1/predictions.csv").read_text() == "mine"


def test_overwrite_discards_only_the_present_result(command):
    command(*NODES)
    command(*NODES, "--answers", "similar", "--checkpoint-every", 1)
    put("run/links.csv", "mine")
    command(*NODES, "--overwrite")
    assert os.listdir("run/earlier") == ["1"]
    assert Path("run/links.csv").rename("mine").read_text() == "mine"
    assert_one_result("run")


def test_save_moves_a_commands_whole_result(command):
    command(*NODES, "--answers", "similar")
    before, model = contents("run"), NodeEmbedder(width=4, epochs=1).fit(random_graph(20, 5))
    model.save("run")
    model.save("run", overwrite=True)
    assert contents("run").keys() == {"model.json", "model.safetensors"}
    assert os.listdir("run/earlier") == ["1"] and contents("run/earlier/1") == before
    command(*NODES, "--answers", "similar")
    assert NodeEmbedder.load("run/earlier/2").config.width == 4


def test_embed_keeps_its_earlier_results(command):
    command(*NODES)
    embed = ["embed", "--model", "run", *DATA, "--out", "new"]
    command(*embed, "--answers", "similar")
    before = contents("new")
    command(*embed)
    assert contents("new/earlier/1") == before
    assert_one_result("new")


def test_redirecting_into_the_metrics_loses_neither_result(command):
    command(*NODES, "--answers", "similar")
    before = contents("run")
    code = (
        "import os, runpy; os.dup2(os.open('run/metrics.json', os.O_WRONLY | os.O_TRUNC), 1)\n"
        "runpy.run_module('gclfast', run_name='__main__')"
    )
    process = start_python("-c", code, *NODES, "--seed", 1, "--json")
    assert process.communicate(timeout=300) and process.returncode == 0
    del before[MANIFEST]  # It has taken the place of the emptied file.
    assert contents("run/earlier/1") == before
    assert_one_result("run")


def test_a_kill_at_any_rename_never_mixes_results_and_the_next_run_ends_it(command, monkeypatch):
    command(*NODES, "--answers", "similar")
    old, moments = contents("run"), []
    copies = (f"killed{index}" for index in itertools.count())

    def after_a_copy(function):
        def wrapped(*arguments, **keywords):
            moments.append(shutil.copytree("run", next(copies)))
            return function(*arguments, **keywords)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "rmdir", "unlink"):
            patch.setattr(Path, name, after_a_copy(getattr(Path, name)))
        command(*NODES, "--epochs", 0, "--answers", "communities")
    new = contents("run")
    assert len(moments) > len(old) + len(new)
    for folder in moments:
        visible = contents(folder).items()
        assert visible <= old.items() or visible <= new.items()
        command(*NODES, "--epochs", 0, "--answers", "communities", "--out", folder)
        kept = [contents(path) for path in sorted(Path(folder, "earlier").iterdir())]
        assert kept in ([old], [old, new])
        assert_one_result(folder)


@pytest.mark.parametrize(
    ("words", "name"),
    [
        *((NODES, name) for name in ("embeddings.npz", "embeddings.csv", "metrics.json")),
        *((NODES, name) for name in ("model.json", "model.safetensors", "report.html")),
        (GRAPHS, "factor_probabilities.csv"),
    ],
)
def test_train_refuses_a_foreign_file_before_training(command, words, name):
    put(f"run/{name}", foreign := json.dumps({"dataset": "cora", "files": [name]}))
    assert f"{name} is in the way" in command.refusal(*words, "--overwrite")
    assert "epoch" not in command.stderr
    assert contents("run") == {name: foreign.encode()}


def test_save_refuses_a_foreign_file():
    put("run/model.safetensors", "mine")
    with pytest.raises(GclfastError, match="is in the way"):
        NodeEmbedder(width=4, epochs=1).fit(random_graph(20, 5)).save("run")
    assert contents("run") == {"model.safetensors": b"mine"}


def test_a_list_of_files_reaches_nothing_outside_the_folder(command):
    command(*NODES)
    metrics = json.loads(Path("run/metrics.json").read_text())
    put("run/metrics.json", json.dumps(metrics | {"files": ["../edges.csv", "earlier", 3]}))
    command(*NODES, "--overwrite")
    assert Path("edges.csv").exists()


def test_a_file_that_appears_during_training_is_kept_and_so_is_the_training(command, monkeypatch):
    step = NodeTrainer.step
    monkeypatch.setattr(NodeTrainer, "step", lambda *a: put("run/report.html", "mine") and step(*a))
    assert "--resume" in command.refusal(*NODES)
    assert Path("run/report.html").rename("mine").read_text() == "mine"
    command(*NODES, "--resume")
    assert "after epoch 3" in command.stderr


def test_an_earlier_result_that_is_an_input_stays_in_place(command):
    command(*GRAPHS)
    before, factors = contents("run"), Path("run/factor_probabilities.csv")
    edges = put("e", as_text([("from", "to"), *((node, node + 1) for node in range(1, 24))]))
    train = ["train", "--edges", edges, *QUICK, "--no-eval", "--out", "run"]
    command(*train, "--features", factors)
    command(*train, "--overwrite")
    assert contents("run/earlier/1") == before and factors.read_bytes() == before[factors.name]
    Path("link").symlink_to("run/embeddings.csv")
    for flags in (["--features", "link"], ["--features", factors, "--row-ids", "link"]):
        assert "embeddings.csv, an input" in command.refusal(*train, *flags)


def test_a_study_moves_only_the_results_that_it_would_replace():
    table = "table --preset best --dataset karate --runs 1 --width 8 --out run".split()  # noqa: SIM905
    put("run/other.md", "another study")
    for epochs in ("1", "1"):
        assert study.main([*table, "--epochs", epochs]) == 0
    assert not Path("run/earlier").exists()
    put("run/best.md", "my remarks")
    assert study.main([*table, "--epochs", "1"]) == 0
    assert contents("run/earlier/1").keys() == {"best.md", "best.csv"}
    assert Path("run/earlier/1/best.md").read_text() == "my remarks"
    assert Path("run/other.md").exists()
