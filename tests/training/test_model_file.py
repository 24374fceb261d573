import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from gclfast import GclfastError, NodeEmbedder, read_graph
from gclfast.features.nodes import Features
from support.inputs import random_graph
from support.samples import QUICK, as_text, community_files, community_rows, embeddings_in, put

pytestmark = pytest.mark.usefixtures("without_plots")
FIXTURES = Path(__file__).parent / "format-1"
NEW = ["--edges", "edges.csv", "--features", "features.csv", "--out", "new"]


@pytest.fixture
def trained(command, without_plots):
    command("train", *community_files(), "--weight-column", "weight", *QUICK, "--out", "run")
    return embeddings_in("run")[1]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"layers": 1, "epochs": 0},
        {"feature_scaling": "standardize", "readout": "output+hidden+own"},
    ],
)
def test_a_loaded_model_is_the_saved_one(settings):
    graph, unseen = random_graph(40, 12), random_graph(25, 12, seed=1)
    model = NodeEmbedder(**{"width": np.int64(8), "epochs": 2} | settings).fit(graph)
    model.save("m")
    loaded = NodeEmbedder.load("m")
    assert loaded.history == model.history
    assert torch.equal(loaded.transform(unseen), model.transform(unseen))
    assert load_file("m/model.safetensors").keys() == {
        *model.encoder.state_dict(),
        "embedding_mean",
    }


def test_the_file_holds_beta_and_nothing_about_the_machine():
    graph = random_graph(40, 12)
    model = NodeEmbedder(width=8, epochs=2, backend="torch", device="cpu").fit(graph)
    model.save("m")
    description = json.loads(Path("m/model.json").read_text())
    assert description["format_version"] == 2
    assert description["config"]["beta"] == model.config.loss().beta
    assert not {"device", "backend"} & set(description["config"])
    loaded = NodeEmbedder.load("m", device="cpu")
    assert loaded.backend.name == "native"
    torch.testing.assert_close(loaded.transform(graph), model.transform(graph))


def test_an_untrained_model_cannot_be_saved():
    with pytest.raises(GclfastError, match="Call fit"):
        NodeEmbedder().save("m")


@pytest.mark.parametrize(("name", "features"), [("table", "nodes.csv"), ("structural", None)])
def test_models_in_format_1_still_open(name, features):
    """Never regenerate these files: they stand for the models that users have."""
    model = NodeEmbedder.load(FIXTURES / name)
    graph = read_graph(
        FIXTURES / "edges.csv", features and FIXTURES / features, schema=model.schema
    )
    expected = np.loadtxt(FIXTURES / name / "expected.txt")
    np.testing.assert_allclose(model.transform(graph).cpu(), expected, atol=1e-4)


def test_embed_reproduces_training_with_columns_in_any_order(command, trained):
    rows = community_rows()[1]
    others = [(row[3], "extra", row[0], row[2], row[1]) for row in rows]
    for table in (rows, others, [[str(cell).upper() for cell in others[0]], *others[1:]], rows[1:]):
        put("features.csv", as_text(table))
        command("embed", "--model", "run", *NEW)
        np.testing.assert_array_equal(embeddings_in("new")[1], trained)


def test_a_missing_column_is_named(command, trained):
    put("features.csv", as_text(row[:2] + row[3:] for row in community_rows()[1]))
    assert "lacks the column 'income'" in command.refusal("embed", "--model", "run", *NEW)
    assert "'score', 'income'" in command.refusal("embed", "--model", "run", *NEW[:2], *NEW[4:])
    assert not Path("new").exists()


def test_unseen_nodes_are_scaled_as_in_training(command, trained):
    edges, features, _ = community_rows()
    put("edges.csv", as_text([*edges, ("x", "y", 1000)]))
    put("features.csv", as_text([*features, ("x", 50, 1e7, 1), ("y", -9, "", 0)]))
    assert command("embed", "--model", "run", *NEW)["nodes"] == 32
    ids, embeddings = embeddings_in("new")
    assert ids[30:] == ["x", "y"]
    np.testing.assert_allclose(embeddings[:30], trained, atol=1e-6)


def test_nodes_without_any_edges_can_be_embedded(command, trained):
    put("edges.csv", "source,target,weight\n")
    assert command("embed", "--model", "run", *NEW)["nodes"] == 30


def test_python_inputs_are_scaled_like_the_files(trained):
    model = NodeEmbedder.load("run")
    with pytest.raises(GclfastError, match='Pass weight_column="weight"'):
        model.transform(read_graph("edges.csv", "features.csv", weight_column="none"))
    graph = read_graph("edges.csv", "features.csv", schema=model.schema)
    raw = np.array([row[1:] for row in sorted(community_rows()[1][1:])])
    found = model.transform(graph.adjacency, raw)
    np.testing.assert_allclose(found.cpu(), trained, atol=1e-5)


def test_a_model_trained_on_arrays_reads_files_unscaled():
    graph = random_graph(9, 3, density=1, weighted=True).with_direction(False)
    model = NodeEmbedder(width=4, epochs=2).fit(graph)
    entries = graph.adjacency.tocoo()
    put("e", as_text(zip(entries.row, entries.col, entries.data, strict=True)))
    put("f", as_text((node, *row) for node, row in enumerate(graph.features)))
    read = read_graph("e", "f", weight_column="3", schema=model.schema)
    torch.testing.assert_close(model.transform(read), model.transform(graph))


def test_categories_keep_their_columns_and_unseen_ones_are_mentioned():
    put("e", "a,b\nb,c\n")
    fitted = Features.fit(read_graph("e", put("f", "id,k\na,x\nb,y\nc,z\n"), categorical=["k"]))
    graph = read_graph("e", put("f", "id,k\na,z\nb,new\nc,y\n"), schema=fitted)
    with pytest.warns(UserWarning, match="'new' in column 'k' did not occur"):
        assert fitted.prepare(graph).features.tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]


def test_a_table_without_a_header_may_keep_or_lose_its_labels():
    put("e", "a,b\nb,c\n")
    trained = read_graph("e", put("f", "a,p,1,4\nb,q,2,6\nc,p,3,5\n"), label_column="2")
    for path in ("f", put("g", "a,1,4\nb,2,6\nc,3,5\n")):
        found = read_graph("e", path, schema=trained.schema)
        np.testing.assert_array_equal(found.features, trained.features)
    with pytest.raises(GclfastError, match="1 column of features"):
        read_graph("e", put("g", "a,1\nb,2\n"), schema=trained.schema)


def test_a_model_without_features_knows_its_nodes_by_their_ids(command):
    edges = community_files()[:2]
    command("train", *edges, *QUICK, "--out", "run")
    command("embed", "--model", "run", *edges, "--out", "new")
    np.testing.assert_array_equal(embeddings_in("new")[1], embeddings_in("run")[1])
    model, graph = NodeEmbedder.load("run"), read_graph("edges.csv")
    np.testing.assert_allclose(model.transform(graph.adjacency), embeddings_in("run")[1], atol=1e-5)
    with pytest.raises(GclfastError, match="knows the nodes by their ids"):
        model.transform(random_graph(30, 128))


def test_a_named_data_set_is_saved_and_embedded(command):
    named = ["--dataset", "synthetic", "--nodes", 40]
    command("train", *named, *QUICK, "--no-eval", "--out", "run")
    command("embed", "--model", "run", *named, "--out", "new")
    assert embeddings_in("new")[0] == [str(node) for node in range(40)]
    np.testing.assert_array_equal(embeddings_in("new")[1], embeddings_in("run")[1])
    assert "holds a model" in command.refusal("embed", "--model", "run", *named, "--out", "run")


def replacing(old, new):
    return lambda content: content.replace(old, new, 1)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("model.json", replacing(b'"format_version": 1', b'"format_version": 3'), "newer"),
        ("model.json", replacing(b'"format_version"', b'"version"'), "no format version"),
        ("model.json", replacing(b'"alpha"', b'"gamma"'), "'gamma', which this gclfast"),
        ("model.json", replacing(b'"width": 4', b'"width": 4000000000'), "does not match"),
        ("model.json", replacing(b'"income"', b'"incone"'), "does not match"),
        ("model.json", replacing(b'"history"', b'"story"'), "damaged"),
        ("model.json", replacing(b"node-embedder", b"graph-embedder"), "and not a"),
        ("model.json", lambda content: content[:100], "not valid JSON"),
        ("model.json", lambda _: b"[]", "no format version"),
        ("model.json", None, "not a model's folder"),
        ("model.safetensors", lambda content: content[:-8], "damaged"),
        ("model.safetensors", lambda content: content[:-2] + b"\1\1", "checksum"),
        ("model.safetensors", lambda _: b"", "damaged"),
        (
            "model.safetensors",
            lambda _: (FIXTURES / "structural/model.safetensors").read_bytes(),
            "another run",
        ),
        ("model.safetensors", None, "missing"),
    ],
)
def test_a_faulty_model_is_refused_with_the_reason(command, name, change, cause):
    path = Path(shutil.copytree(FIXTURES / "table", "run", copy_function=shutil.copyfile)) / name
    path.parent.chmod(0o700)
    if change is None:
        path.unlink()
    else:
        path.write_bytes(change(path.read_bytes()))
    assert cause in command.refusal("embed", "--model", "run", *NEW)
