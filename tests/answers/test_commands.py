import json
import os
import re
from glob import glob
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gclfast
from support.samples import QUICK, as_text, community_rows, embeddings_in, put

ALL = ["--answers", "similar", "labels", "communities", "links"]
ANSWERS = {"similar.csv", "predictions.csv", "communities.csv", "links.csv"}


def files(prefix="00", label=lambda k: f"team {k % 3}"):
    edges, (header, *rows), _ = community_rows(nodes=60, prefix=prefix)
    nodes = [(*header, "title"), *((*row, f"=T{k}") for k, row in enumerate(rows))]
    labels = [("id", "label"), *((row[0], label(k)) for k, row in enumerate(rows[:30]))]
    put("l.csv", as_text(labels))
    return ["--edges", put("e.csv", as_text(edges)), "--features", put("n.csv", as_text(nodes))]


def read(path):
    return pd.read_csv(path, dtype=dict.fromkeys(("id", "other", "source", "target"), str))


def test_train_embed_and_python_give_the_same_answers(command):
    data = files()
    flags = [*data, "--labels", "l.csv", "--name-column", "title", "--preset", "best"]
    metrics = command("train", *flags, *QUICK, *ALL, "--top", 3, "--out", "run")
    assert metrics == json.loads(Path("run/metrics.json").read_text())
    assert metrics["files"] == sorted(glob("*", root_dir="run")) and metrics["features"] == 3
    assert (
        metrics["answers"]["labels"]["given"] == 30 and "suggested_recall_at_10" in metrics["links"]
    )
    assert "\r" not in command.stderr
    command("embed", "--model", "run", *data, *ALL, "--top", 3, "--out", "new")
    for name in ANSWERS - {"predictions.csv"}:
        assert Path("new", name).read_bytes() == Path("run", name).read_bytes()
    predictions, every = read("run/predictions.csv"), read("new/predictions.csv")
    assert predictions.id.tolist() == [f"00{k}" for k in range(30, 60)] and len(every) == 60
    assert predictions.label.tolist() == [f"team {k % 3}" for k in range(30, 60)]
    assert predictions.name.tolist() == [f"'=T{k}" for k in range(30, 60)]
    pd.testing.assert_frame_equal(predictions[["id"]].merge(every), predictions)

    model = gclfast.NodeEmbedder.load("run")
    result = model.embed(gclfast.read_graph("e.csv", "n.csv", schema=model.schema))
    for name, frame in (("similar", result.similar(k=3)), ("links", result.suggest_links(3))):
        assert (
            read(f"run/{name}.csv").iloc[:, :2].values.tolist() == frame.iloc[:, :2].values.tolist()
        )
    assert result.communities().tolist() == read("run/communities.csv").community.tolist()
    assert result.predict_labels().label.tolist() == every.label.tolist()
    assert model.fit(gclfast.load_dataset("karate")).predictor is None

    page = Path("run/report.html").read_text("utf-8")
    for text in (
        "Predicted labels",
        "Suggested links",
        "Communities",
        "<title>=T7 (team 1)</title>",
    ):
        assert text in page


@pytest.mark.usefixtures("without_plots")
def test_embed_learns_from_new_labels_or_asks_for_some(command):
    command(
        "train",
        *(data := files(label=lambda k: k % 3 - 1)),
        *QUICK,
        "--no-eval",
        "--drop-columns",
        "title",
        "--out",
        "run",
    )
    words = ["embed", "--model", "run", *data, "--out", "new"]
    assert "Pass --labels" in command.refusal(*words, "--answers", "labels")
    assert "only for --answers labels" in command.refusal(*words, "--labels", "l.csv")
    command(*words, "--answers", "labels", "--labels", "l.csv")
    assert set(read("new/predictions.csv").label) == {-1, 0, 1}


def test_real_labels_are_scored_by_r2(command):
    words = ["train", *files(label=lambda k: k % 3 + k / 100), "--name-column", "title", *QUICK]
    words += ["--labels", "l.csv", "--answers", "labels", "--out", "run"]
    metrics = command(*words)
    assert metrics["answers"]["labels"]["r2"] > 0.5 and "accuracy" not in metrics
    assert read("run/predictions.csv").probability.isna().all()
    assert "ranges of the label" in Path("run/report.html").read_text()
    labels = command(*words, "--label-kind", "classes")["answers"]["labels"]
    assert (len(labels["classes"]), labels["accuracy"]) == (30, None)


@pytest.mark.parametrize("cells", [["0.5", "1", "1.5"] * 10, [*map(str, range(30))]])
def test_grades_and_whole_numbers_stay_classes(cells):
    files(label=cells.__getitem__)
    assert gclfast.read_graph("e.csv", labels="l.csv").targets is None
    graph = gclfast.read_graph("e.csv", labels="l.csv", label_kind="numbers")
    assert np.nansum(graph.targets) == sum(map(float, cells)) and graph.labels is None


def test_names_come_from_the_labels_or_the_nodes_attributes():
    put("e", "from,to\na,b\nb,c\n")
    graph = gclfast.read_graph(
        "e", labels=put("l", "id,who,team\nc,Cy,x\na,,y\n"), name_column="who"
    )
    assert (graph.names.tolist(), graph.class_names) == (["", "", "Cy"], ("x", "y"))
    put(
        "g",
        'graph [ node [ id 2 label "Bo" ] node [ id 1 label "Al" ] edge [ source 1 target 2 ] ]',
    )
    assert gclfast.read_graph("g", name_column="label").names.tolist() == ["Al", "Bo"]
    with pytest.raises(
        gclfast.InputError, match="name_column: no table of nodes has a column 'nom'"
    ):
        gclfast.read_graph("g", name_column="nom")


@pytest.mark.usefixtures("without_plots")
def test_formats_choose_the_files_and_nothing_stale_stays(command):
    words = ["train", *files(), "--name-column", "title", *QUICK, "--no-eval", "--out", "run"]
    command(*words, "--answers", "links", "communities")
    ids, values = embeddings_in("run")
    put("run/similar.csv", 'id,other,similarity\n"a","b",1\n')
    for _ in range(2):
        command(*words, "--formats", "parquet", "--answers", "links")
    kept = {"embeddings.parquet", "links.csv", "similar.csv", "metrics.json", "report.html"}
    kept |= {"links.parquet", "queries.npz"}
    assert set(glob("*", root_dir="run")) == kept | {"model.json", "model.safetensors", "earlier"}
    frame = pd.read_parquet("run/embeddings.parquet").set_index("id")
    assert frame.index.tolist() == ids and (frame.to_numpy() == values).all()
    assert "similar.csv is in the way" in command.refusal(*words, "--answers", "similar")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--answers link --out run", "Did you mean 'links'"),
        ("--edges e.csv --answers similar", "--out"),
        ("--answers similar --top 0 --out run", "--top must be"),
        ("--formats xlsx --out run", "npz, csv, parquet"),
        ("--edges e.csv --formats csv", "--out"),
        ("--edges e.csv --overwrite", "--out"),
        ("--edges e.csv --answers labels --out run", "Pass --labels"),
        ("--edges e.csv --label-kind numbers", "needs --labels"),
        ("--edges e.csv --labels l.csv --label-kind numbers", "'team 0'.* is not a number"),
        ("--edges links.csv --answers links --out .", "an input"),
        ("--dataset synthetic-rings --answers links --out run", "whole graphs"),
    ],
)
def test_a_mistake_is_refused_before_training(command, flags, cause):
    files()
    put("links.csv", "source,target\na,b\n")
    assert re.search(cause, command.refusal("train", *flags.split()))
    assert "epoch" not in command.stderr and not os.path.exists("run")


def test_whole_graphs_and_the_smallest_graph_get_their_answers(command):
    words = ["train", *QUICK, "--no-eval", "--out", "run"]
    metrics = command(*words, "--dataset", "synthetic-rings", *ALL[:-1])
    assert "Every graph has a label, so none is predicted." in metrics["warnings"]
    assert (
        read("run/predictions.csv").empty and len(read("run/similar.csv")) == 10 * metrics["graphs"]
    )
    command(
        *words, "--edges", put("e", "1,2\n2,1\n"), "--answers", "similar", "links", "communities"
    )
    assert read("run/links.csv").empty and read("run/similar.csv").other.tolist() == ["2", "1"]
    assert "predictions.csv" not in os.listdir("run")


def test_a_model_remembers_the_kind_of_labels_and_the_name_of_its_names():
    files(label=lambda k: 20 + k)
    first = gclfast.read_graph("e.csv", "n.csv", "l.csv", name_column=5, label_kind="numbers")
    pd.read_csv("n.csv", dtype=str).iloc[:, [0, 4, 1, 2, 3]].to_csv("moved.csv", index=False)
    again = gclfast.read_graph("e.csv", "moved.csv", "l.csv", schema=first.schema)
    assert again.names.tolist() == first.names.tolist() and np.nanmax(again.targets) == 49
    with pytest.raises(gclfast.InputError, match="no table of nodes has a column 'titel'"):
        gclfast.read_graph("e.csv", "n.csv", name_column="titel")


def test_repeated_codes_are_still_classes_and_a_bad_number_is_named():
    files()
    rows = [("id", "code"), *((f"00{k}", f"{250 + k % 25}.1") for k in range(60))]
    graph = gclfast.read_graph("e.csv", labels=put("codes", as_text(rows)))
    assert len(graph.class_names) == 25 and graph.targets.min() == 250.1
    files(label=lambda k: k / 7 if k else "low")
    with pytest.raises(gclfast.InputError, match=r"line 2: 'low'.*label_kind"):
        gclfast.read_graph("e.csv", labels="l.csv")
