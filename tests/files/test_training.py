"""The train command on a user's files, and the Python inputs that stand for them."""

import csv
import io
import itertools
import json
import os
import re
import runpy
import shlex
import shutil
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from gclfast import GclfastError, NodeEmbedder, read_graph
from gclfast.data.graph import Graph
from gclfast.features.nodes import prepared
from gclfast.scores.nodes.splits import labelled_split
from support.samples import (
    QUICK,
    as_text,
    community_files,
    community_rows,
    embeddings_in,
    put,
    start_python,
)

pytestmark = pytest.mark.usefixtures("without_plots")

ROOT = Path(__file__).parents[2]


def test_three_files_give_the_whole_folder(command):
    metrics = command("train", *community_files(), *QUICK, "--out", "run")
    assert sorted(os.listdir("run")) == [
        *(".gclfast-manifest.json", "embeddings.csv", "embeddings.npz", "metrics.json"),
        *("model.json", "model.safetensors", "queries.npz", "report.html"),
    ]
    assert (metrics["dataset"], metrics["nodes"], metrics["features"]) == ("edges.csv", 30, 3)
    assert set(metrics["baselines"]) == {"raw_features", "smoothed", "untrained"}
    assert "labels.csv: labels from column 'label': 3 classes" in command.stderr
    ids, embeddings = embeddings_in("run")
    assert ids == sorted(f"n{node}" for node in range(30))
    written = np.loadtxt(
        "run/embeddings.csv", np.float32, delimiter=",", skiprows=1, usecols=range(1, 9)
    )
    np.testing.assert_array_equal(written, embeddings)


def test_without_labels_there_is_no_probe(command):
    assert "accuracy" not in command("train", *community_files()[:2], *QUICK)


@pytest.mark.parametrize("with_features", [False, True])
def test_the_listing_of_edges_makes_no_difference(command, with_features):
    features = community_files()[2:4] * with_features
    header, *once = community_rows()[0]
    once = [*{frozenset(row[:2]): row for row in once}.values()]
    reverse = [(v, u, weight) for u, v, weight in once]
    results = []
    for rows in (once, once, once + reverse, reverse[::-1]):
        command(
            "train", "--edges", put("e", as_text([header, *rows])), *features, *QUICK, "--out", "r"
        )
        results.append(embeddings_in("r")[1])
    assert all(np.array_equal(result, results[0]) for result in results)
    command("train", "--edges", "e", *features, *QUICK, "--out", "r", "--seed", 1)
    assert not np.array_equal(embeddings_in("r")[1], results[0])


def csv_ids(folder):
    with open(f"{folder}/embeddings.csv", newline="", encoding="utf-8") as file:
        return [row[0] for row in csv.reader(file)][1:]


@pytest.mark.parametrize("header", [[], [("from", "to")]])
def test_ids_are_returned_unchanged(command, header):
    ids = ["Zoë", "NA", "007", "7", "9223372036854775809"]
    put("e", as_text([*header, *zip(ids, [*ids[1:], ids[0]], strict=True)]))
    put("f", as_text([("id", "x"), *zip(ids, range(5), strict=True)]))
    command("train", "--edges", "e", "--features", "f", *QUICK, "--out", "r")
    assert embeddings_in("r")[0] == csv_ids("r") == sorted(ids)


def test_formulas_are_inert_in_the_csv_and_exact_in_the_npz(command):
    ids = ["+1", "-2", "=SUM(A1)", "@x", "a=b"]
    put("e", as_text([("from", "to"), *itertools.pairwise(ids)]))
    command("train", "--edges", "e", *QUICK, "--out", "r")
    assert embeddings_in("r")[0] == ids
    assert csv_ids("r") == ["'+1", "'-2", "'=SUM(A1)", "'@x", "a=b"]


def test_a_thousand_labelled_nodes_split_100_100_800():
    put("e", as_text((node, node + 1) for node in range(1199)))
    put("l", as_text((node, node % 4 if node < 1000 else "") for node in range(1200)))
    graph = read_graph("e", None, "l")
    data = SimpleNamespace(
        x=prepared(graph).features,
        edge_index=np.array(graph.adjacency.nonzero()),
        y=torch.tensor(graph.labels),
    )
    for labelled in (graph, Graph.from_pyg(data)):
        split = labelled_split(labelled.labels, labelled.split, 0)
        assert list(map(len, split)) == [100, 100, 800]
        assert sorted(map(int, graph.ids[np.concatenate(split)])) == list(range(1000))
        assert len(NodeEmbedder(width=4, epochs=1).fit(labelled).transform(labelled)) == 1200


def test_a_supplied_split_is_used_as_given(command):
    flags = community_files()
    header, *rows = community_rows()[2]
    parts = ["train"] * 6 + ["Val"] * 3 + ["test"] * 7 + [""] * 14
    put(
        "labels.csv",
        as_text([(*header, "split"), *((*r, p) for r, p in zip(rows, parts, strict=True))]),
    )
    graph = read_graph("edges.csv", None, "labels.csv")
    for nodes, expected in zip(
        labelled_split(graph.labels, graph.split, 5),
        (range(6), range(6, 9), range(9, 16)),
        strict=True,
    ):
        assert set(graph.ids[nodes]) == {f"n{node}" for node in expected}
    right = command("train", *flags, *QUICK)["accuracy"]["mean"] * 7 / 100
    assert right == pytest.approx(round(right))


def test_pyg_masks_are_used_as_given():
    masks = {
        f"{part}_mask": torch.arange(6) % 3 == k for k, part in enumerate(["train", "val", "test"])
    }
    data = SimpleNamespace(edge_index=torch.tensor([[0], [5]]), y=torch.arange(6) % 2, **masks)
    graph = Graph.from_pyg(data)
    split = labelled_split(graph.labels, graph.split, 0)
    assert [part.tolist() for part in split] == [[0, 3], [1, 4], [2, 5]]


def test_awkward_nodes_and_classes_train(command):
    edges, features, labels = community_rows()
    put("e", as_text(edges))
    put("f", as_text([*features[:-3], ("alone", "", 1e15, "NA")]))
    put("l", as_text([*labels[:-1], ("alone", "a class of one")]))
    flags = "--edges", "e", "--features", "f", "--labels", "l", "--weight-column", "weight"
    assert command("train", *flags, *QUICK, "--out", "r")["nodes"] == 31
    assert np.isfinite(embeddings_in("r")[1]).all()


def test_too_few_labels_fail_before_training(command):
    put("l", "id,label\nn1,a\nn2,a\n")
    assert "--no-eval" in command.refusal("train", *community_files()[:2], "--labels", "l")
    assert "epoch" not in command.stderr


def share_of_neighbors_in_the_same_class(embeddings, labels):
    distances = torch.cdist(embeddings, embeddings).fill_diagonal_(torch.inf)
    return (labels[distances.argmin(1)] == labels).mean()


def test_structural_features_recover_communities():
    community_files(nodes=400, classes=4, within=0.1, between=0.01)
    graph = read_graph("edges.csv", None, "labels.csv")
    embeddings = NodeEmbedder(width=32).fit(graph).transform(graph)
    assert share_of_neighbors_in_the_same_class(embeddings, graph.labels) > 0.95


def test_structural_features_tell_separate_cliques_apart():
    graph = Graph.from_scipy(sparse.csr_array(np.kron(np.eye(3), np.ones((5, 5)))))
    features, labels = torch.from_numpy(prepared(graph).features), np.arange(15) // 5
    assert features.isfinite().all() and features.shape[1] == graph.feature_count
    assert share_of_neighbors_in_the_same_class(features, labels) == 1


@pytest.mark.parametrize("with_features", [False, True])
def test_a_scipy_adjacency_equals_a_pyg_data(with_features):
    adjacency = sparse.random(20, 20, 0.2, "coo", np.float32, random_state=0)
    features = np.random.default_rng(0).normal(size=(20, 3)) if with_features else None
    edges = torch.tensor(np.stack([adjacency.row, adjacency.col]))
    data = SimpleNamespace(x=features, edge_index=edges, edge_weight=adjacency.data, num_nodes=20)
    found = NodeEmbedder(width=8, epochs=2).fit(adjacency, features).transform(adjacency, features)
    assert torch.equal(found, NodeEmbedder(width=8, epochs=2).fit(data).transform(data))


@pytest.mark.parametrize(
    ("adjacency", "features", "cause"),
    [
        (sparse.eye(3, 4), None, "square"),
        (-sparse.eye(3), None, "at least 0"),
        (sparse.eye(3), np.ones((4, 2)), "3 rows of features, got 4"),
        (np.eye(3), np.ones((3, 2)), "scipy sparse"),
    ],
)
def test_faulty_adjacencies(adjacency, features, cause):
    with pytest.raises(GclfastError, match=cause):
        NodeEmbedder().fit(adjacency, features)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--features f", "needs --edges"),
        ("--edges e --dataset synthetic", "leave out --dataset"),
        ("--edges e --header maybe", "yes, no"),
        ("--edges e --header edge=no", "Did you mean 'edges'"),
        ("--edges e --separator ab", "one character"),
        ("--edges e --skip-rows x", "whole number"),
        ("--edges e --encoding rot13", "text encoding"),
        ("--edges e --resume", "concerns the files in --out"),
        ("--edges e --width 100000000", "GB, and this machine allows"),
        ("--edges e --features r/embeddings.npz --out r", "an input"),
    ],
)
def test_flags_that_do_not_fit(command, flags, cause):
    put("e", "1,2\n"), os.mkdir("r"), np.savez("r/embeddings", np.eye(3))
    assert cause in command.refusal("train", *flags.split())


def test_a_format_flag_for_one_file_overrides_the_one_for_all(command):
    put("e", "ann:bob\ncy:dee\n"), put("f", "who;x\nann;1\ncy;2\n")
    flags = shlex.split("--separator : --separator features=; --header edges=no --header yes")
    assert command("train", "--edges", "e", "--features", "f", *flags, *QUICK)["edges"] == 2


def test_a_plain_run_loads_no_heavy_library():
    code = (
        "import sys, gclfast.train as t;"
        "t.main('--dataset synthetic --nodes 1000 --width 4'.split());"
        "print({'pandas', 'pyarrow', 'matplotlib', 'sklearn', 'torch_geometric'} & {*sys.modules})"
    )
    assert start_python("-c", code).communicate()[0].splitlines()[-1] == "set()"


@pytest.mark.parametrize(
    ("folder", "flags", "sizes"),
    [
        (
            "linqs-cora",
            "cora.cites --features cora.content.gz --label-column last",
            (2708, 5278, 1433),
        ),
        (
            "twitch-engb",
            "ENGB_edges.csv --features ENGB.json --labels ENGB_target.csv --label-column mature "
            "--id-column new_id",
            (7126, 35324, 3170),
        ),
        ("ca-grqc", "ca-GrQc.txt", (5242, 14484, 512)),
        ("gml", "football.gml --label-column value", (115, 613, 512)),
        ("mtx", "soc-dolphins.mtx", (62, 159, 512)),
    ],
)
@pytest.mark.thorough
def test_published_files(command, data_root, monkeypatch, folder, flags, sizes):
    if not (data_root / "user" / folder).is_dir():
        pytest.skip(f"GCLFAST_DATA has no user/{folder}")
    monkeypatch.chdir(data_root / "user" / folder)
    metrics = command("train", "--edges", *flags.split(), *QUICK)
    assert (metrics["nodes"], metrics["edges"], metrics["features"]) == sizes
    assert ("accuracy" in metrics) == ("--label" in flags)


def _run_page(name, command):
    """Run a page's blocks beside a copy of the example data, and return their Python names.

    A `text` block quotes the notes of the command before it.
    """
    shutil.copytree(ROOT / "examples" / "data", "examples/data")
    page, names = (ROOT / "docs" / name).read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
                warnings.simplefilter("error", RuntimeWarning)
                warnings.simplefilter("error", UserWarning)
                exec(code, names)
        elif language == "sh":
            python, switch, module, *flags = shlex.split(code.replace("\\\n", ""))
            assert (python, switch) == ("python", "-m")
            assert not command(module.removeprefix("gclfast."), *flags).get("warnings")
            assert "warning" not in command.stderr.lower()
        else:
            assert language == "text"
            assert set(code.splitlines()) <= set(command.stderr.splitlines())
    return names


def test_the_tutorial(command):
    pytest.importorskip("rdkit")
    names = _run_page("tutorial.md", command)
    for folder, least in (("run", 0.9), ("run-new", 0.9), ("run-typed", 0.75)):
        found = pd.read_csv(f"{folder}/predictions.csv")
        assert (found["name"].str.split().str[0].str.lower() == found["label"]).mean() > least
    assert names["neighbors"]["name"].str.split().str[0].tolist() == ["Astronomy"] * 5
    metrics = json.loads(Path("run-molecules/metrics.json").read_text(encoding="utf-8"))
    assert metrics["regression"]["r2"]["mean"] > 80
    assert abs(names["penalties"][-1]) < names["penalties"][0] / 5


@pytest.mark.usefixtures("quick_scores")
@pytest.mark.parametrize("name", ["data.md", "graphs.md"])
def test_the_examples_of_a_page_run(name, command):
    assert "gclfast" in _run_page(name, command)


def test_the_example_data_is_what_its_script_writes():
    runpy.run_path(str(ROOT / "examples" / "generate_data.py"))["write_all"](Path("made"))
    made, kept = (
        {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.csv")}
        for folder in (Path("made"), ROOT / "examples" / "data")
    )
    assert made == kept and made
