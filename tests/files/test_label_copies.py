"""The labels must not reach the features under another name."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from gclfast import GraphEmbedder, NodeEmbedder, read_collection, read_graph, run
from gclfast.features.nodes import Features
from support.fixtures import command
from support.samples import as_text, dense, put

__all__ = ["command"]
COUNT = 90
RANDOM = np.random.default_rng(0)
IDS = pd.RangeIndex(COUNT, name="id")
EDGES = pd.DataFrame({"source": IDS, "target": np.roll(IDS, 1)})
HONEST = pd.DataFrame(RANDOM.normal(size=(COUNT, 2)).round(3), IDS, ["a", "b"])
FLIPS, TEAMS = (pd.Series(RANDOM.integers(k, size=COUNT), IDS, name="label") for k in (2, 3))
CELSIUS = pd.Series(RANDOM.uniform(1, 40, COUNT).round(2), IDS, name="label")
WORDS = TEAMS.map({0: "red", 1: "green", 2: "blue"})
SOME = IDS % 4 != 0


def names(graph):
    return list(graph.feature_names)


def trained(graph):
    NodeEmbedder(preset="paper", width=4, epochs=1).fit(graph).save("model")
    return NodeEmbedder.load("model")


@pytest.mark.parametrize("as_file", [True, False])
@pytest.mark.parametrize(
    ("labels", "copy", "categorical"),
    [
        (FLIPS, FLIPS.map({0: "yes", 1: "no"}), ()),
        (FLIPS.map({0: "no", 1: "yes"}), FLIPS, ()),
        (FLIPS, FLIPS.map({1: "x"}), ()),
        (FLIPS, FLIPS.where(SOME), ()),
        (FLIPS.where(SOME), FLIPS.where(SOME, 1), ()),
        (TEAMS, WORDS, ()),
        (TEAMS, WORDS.where(SOME, "NA"), ()),
        (TEAMS, WORDS, "copy"),
        (WORDS, (TEAMS + 1) % 3 * 10, "copy"),
        (WORDS, pd.get_dummies(TEAMS, prefix="is"), ()),
        (WORDS, pd.get_dummies(TEAMS, prefix="is", drop_first=True, dtype=int), ()),
        (CELSIUS, (CELSIUS * 1.8 + 32).round(), ()),
        (CELSIUS, -np.log10(CELSIUS).where(SOME), ()),
    ],
)
def test_a_copy_is_left_out(labels, copy, categorical, as_file):
    features = HONEST.join(copy.rename("copy") if copy.ndim == 1 else copy)[::-1]
    if as_file:
        features = put("f.csv", features.to_csv())
    graph = read_graph(EDGES, features, labels, categorical=categorical)
    assert graph.digest() == read_graph(EDGES, HONEST[::-1]).digest()
    assert any("copy of the labels" in note for note in graph.notes)


@pytest.mark.parametrize(
    ("labels", "column"),
    [
        (FLIPS, IDS * 1.5),
        (IDS.to_series(name="label").map("name {}".format), IDS * 1.5),
        (FLIPS[:8], FLIPS),
        (CELSIUS[:4], CELSIUS),
        (FLIPS, FLIPS.where(IDS % 20 != 0, 1 - FLIPS)),
        (TEAMS, TEAMS == 1),
        (CELSIUS, CELSIUS + HONEST.a),
    ],
)
def test_other_columns_stay(labels, column):
    assert names(read_graph(EDGES, HONEST.assign(c=column), labels)) == ["a", "b", "c"]


def test_one_of_thousands_of_words_may_agree_by_chance():
    labels = pd.Series(IDS < 2, IDS, name="label")
    words = RANDOM.random((COUNT, 5000)) < 0.02
    words[:, 7] = labels
    sparse.save_npz("words.npz", sparse.csr_array(words))
    assert read_graph(EDGES, "words.npz", labels).feature_count == 5000


def test_the_labels_may_come_from_any_source():
    features = HONEST.assign(churned=FLIPS)
    network = nx.cycle_graph(COUNT)
    nx.set_node_attributes(network, FLIPS.to_dict(), "left")
    np.save("labels.npy", FLIPS.to_numpy())
    for graph in (
        read_graph(EDGES, features.assign(left=FLIPS), label_column="left"),
        read_graph(network, features, label_column="left"),
        read_graph(EDGES, features, "labels.npy"),
    ):
        assert names(graph) == ["a", "b"]


def test_copies_are_kept_on_request(command):
    put("e.csv", EDGES.to_csv(index=False))
    put("f.csv", HONEST.assign(churned=FLIPS, label=FLIPS).to_csv())
    flags = [
        "--edges",
        "e.csv",
        "--features",
        "f.csv",
        "--label-column",
        "label",
        "--preset",
        "paper",
        "--no-eval",
    ]
    flags += ["--epochs", 1, "--width", 4]
    assert command("train", *flags)["features"] == 2
    assert command("train", *flags, "--keep-label-copies")["features"] == 3


@pytest.mark.parametrize("form", ["table", "headerless", "npy", "npz"])
def test_a_model_embeds_files_with_and_without_the_copy(form):
    def written(frame):
        if form == "table":
            return put("f.csv", frame.to_csv())
        if form == "headerless":
            return put("f.csv", frame.to_csv(header=False))
        np.save("f.npy", frame.to_numpy())
        sparse.save_npz("f.npz", sparse.csr_array(frame.to_numpy()))
        return f"f.{form}"

    leaky = HONEST.assign(churned=FLIPS)[["a", "churned", "b"]]
    graph = read_graph(EDGES, written(leaky), FLIPS)
    model = trained(graph)
    assert graph.feature_count == 2
    for frame in (leaky, HONEST):
        found = read_graph(EDGES, written(frame), schema=model.schema)
        assert torch.equal(model.transform(found), model.transform(graph))


def test_a_model_of_an_array_takes_a_table_or_an_array_with_the_copy():
    leaky = HONEST.assign(churned=FLIPS)[["churned", "a", "b"]]
    np.save("f.npy", leaky.to_numpy())
    graph = read_graph(EDGES, "f.npy", FLIPS)
    model, in_order = trained(graph), leaky.to_numpy()[graph.ids.astype(int)]
    for new in ((read_graph(EDGES, leaky, schema=model.schema),), (graph.adjacency, in_order)):
        torch.testing.assert_close(model.transform(*new), model.transform(graph))


def test_index_lists_keep_their_numbers():
    put("f.json", json.dumps({k: [int(TEAMS[k]), 3 + k % 5] for k in IDS}))
    graph = read_graph(EDGES, "f.json", WORDS)
    assert dense(graph.features).argmax(1).tolist() == (graph.ids.astype(int) % 5).tolist()
    fitted = Features.fit(graph)
    assert fitted.prepare(read_graph(EDGES, "f.json")).digest() == fitted.prepare(graph).digest()


@pytest.mark.parametrize(("labels", "copy"), [(TEAMS, WORDS), (CELSIUS, CELSIUS + 273.15)])
def test_a_copy_in_the_nodes_of_a_collection_is_left_out(labels, copy):
    edges = put("e.csv", as_text([("graph", "source", "target"), *((k, 0, 1) for k in IDS)]))
    rows = [(k, node, copy[k], HONEST.a[k] + node) for k in IDS for node in (0, 1)]
    nodes = pd.DataFrame(rows, columns=["graph", "id", "outcome", "mass"])
    labels = labels.rename_axis("graph")
    found = read_collection(edges, nodes, labels)
    assert found.feature_names == ("mass",)
    model = GraphEmbedder(preset="paper", width=8, epochs=0).fit(found)
    for table in (nodes, nodes.drop(columns="outcome")):
        assert read_collection(edges, table, schema=model.schema).digest() == found.digest()
    kept = read_collection(edges, nodes, labels, keep_label_copies=True)
    assert kept.feature_names == ("outcome", "mass")


def tu_folder(name, labels, **columns):
    """Write a graph of two nodes for each label."""
    Path(name).mkdir()
    files = {"A": 1 + np.arange(2 * COUNT).reshape(-1, 2), "graph_indicator": np.repeat(IDS + 1, 2)}
    for suffix, values in (files | {"graph_labels": labels} | columns).items():
        np.savetxt(f"{name}/T_{suffix}.txt", values, "%g", ",")
    return name


OWN = {"node_labels": np.arange(2 * COUNT) % 7 % 3, "node_attributes": HONEST.to_numpy().ravel()}


@pytest.mark.parametrize("preset", ["paper", "best"])
@pytest.mark.parametrize(
    ("labels", "part", "copy"),
    [
        (TEAMS, "node_labels", 5 - TEAMS),
        (TEAMS, "node_attributes", np.eye(3)[TEAMS]),
        (CELSIUS, "node_attributes", CELSIUS + 273.15),
    ],
)
def test_a_copy_in_tu_files_is_left_out(labels, part, copy, preset):
    clean = read_collection(tu_folder("clean", labels, **OWN))
    tu_folder("leaky", labels, **OWN | {part: np.c_[np.array(copy).repeat(2, 0), OWN[part]]})
    found = read_collection("leaky")
    assert found.digest() == clean.digest()
    assert f"'{part[5:-1]} 1'" in found.notes[-1]
    GraphEmbedder(preset=preset, width=8, epochs=0).fit(found).save("model")
    model = GraphEmbedder.load("model")
    again = read_collection("leaky", schema=model.schema)
    assert torch.equal(model.transform(again), model.transform(clean))
    kept = read_collection("leaky", keep_label_copies=True)
    assert run(model, kept, tasks=[]).model.schema.feature_count > model.schema.feature_count


def as_networkx(x, label):
    graph = nx.Graph([(0, 1)], y=label)
    for node, row in enumerate(x):
        graph.nodes[node].update({"label": int(row[0])} if len(row) == 1 else {"x": row})
    return graph


def as_pyg(x, label):
    data = pytest.importorskip("torch_geometric.data")
    return data.Data(torch.tensor(x), torch.tensor([[0], [1]]), y=torch.tensor([label]))


def with_frame(x, label):
    graph = as_pyg(x, label)
    graph.x = pd.DataFrame(x, columns=["mass", "outcome"][: x.shape[1]])
    return graph


@pytest.mark.parametrize("form", [as_networkx, as_pyg, with_frame])
def test_a_copy_in_a_list_of_graphs_is_left_out(form):
    own = OWN["node_attributes"].reshape(COUNT, 2, 1)
    leaky = [form(np.c_[x, [y, y]], y) for x, y in zip(own, TEAMS, strict=True)]
    model = GraphEmbedder(preset="paper", width=8, epochs=1)
    with pytest.warns(UserWarning, match="'(attribute 1|outcome)' as a copy of the labels"):
        found = run(model, leaky, tasks=[]).model
    clean = [as_pyg(x, y) for x, y in zip(own, TEAMS, strict=True)]
    assert torch.equal(found.transform(leaky), model.fit_transform(clean))


def test_graphs_whose_only_feature_is_a_copy_get_their_degrees():
    graphs = [as_networkx([[y], [y]], y) for y in TEAMS]
    graphs[0].add_edge(0, 2)
    graphs[0].nodes[2].update(graphs[0].nodes[0])
    with pytest.warns(UserWarning, match="copy of the labels"):
        model = run(GraphEmbedder(preset="paper", width=8, epochs=0), graphs, tasks=[]).model
    assert model.schema.source == "degree"


def test_chance_counts_graphs_and_not_their_nodes():
    rows = [(k, node, k % 2) for k in range(4) for node in range(50)]
    nodes = pd.DataFrame(rows, columns=["graph", "id", "charge"])
    edges = pd.DataFrame({"graph": range(4), "source": 0, "target": 1})
    labels = pd.DataFrame({"graph": range(4), "label": [*"abab"]})
    assert read_collection(edges, nodes, labels).feature_names == ("charge",)


@pytest.mark.parametrize(
    ("labels", "copy"),
    [
        (WORDS.where(IDS != 7, "rde"), TEAMS),
        (WORDS.where(IDS != 7, "rde"), pd.get_dummies(TEAMS, prefix="is")),
        (FLIPS, FLIPS.where(IDS != 7, 1 - FLIPS)),
        (TEAMS, WORDS.where(IDS != 7, "rde")),
        (CELSIUS.where(IDS != 7, 999.5), 1.8 * CELSIUS + 32),
    ],
)
def test_one_typing_error_does_not_hide_a_copy(labels, copy):
    copy = copy.rename("copy") if copy.ndim == 1 else copy
    assert names(read_graph(EDGES, pd.concat([HONEST, copy], axis=1), labels)) == ["a", "b"]


@pytest.mark.parametrize("ignoring", [{"drop_columns": ["split"]}, {"split_column": "none"}])
def test_a_split_that_the_user_rules_out_is_not_read(ignoring):
    parts = pd.Series(np.array(["train", "test", "holdout"])[IDS % 3], IDS, name="split")
    if "drop_columns" in ignoring:
        tables = pd.concat([HONEST, parts], axis=1), FLIPS
    else:
        tables = HONEST, pd.concat([FLIPS, parts], axis=1)
    with pytest.raises(ValueError, match="pass --split-column none"):
        read_graph(EDGES, *tables)
    assert read_graph(EDGES, *tables, **ignoring).split is None
