import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gclfast
from gclfast.data.collection import owners_of
from gclfast.errors import InputError
from support.collections import rings

EDGES = "graph,source,target\n007,a,b\n007,b,c\n7,a,b\n"
NODES = "graph,id,kind,mass\n007,a,C,1.5\n007,b,O,2.5\n007,c,C,3.5\n7,a,N,4.5\n7,b,C,5.5\n"
MOLECULES = "name,smiles,logp\nethanol,CCO,-0.31\nbenzene,c1ccccc1,2.13\nsalt,[Na+].[Cl-],\n"
SMALL = ["--preset", "best", "--encoder-width", 8, "--width", 16, "--epochs", 1, "--device", "cpu"]


def read(*texts, **keywords):
    paths = [text and Path(f"table{number}.csv") for number, text in enumerate(texts)]
    for path, text in zip(paths, texts, strict=True):
        if path:
            path.write_text(text)
    return gclfast.read_collection(*paths, **keywords)


def test_tables_are_joined_by_graph_and_node():
    found = read(EDGES, NODES + "x,a,C,6.5\n", "graph,label\n7,b\n007,a\n")
    assert found.graph_ids.tolist() == ["007", "7", "x"]
    assert found.offsets.tolist() == [0, 3, 5, 6]
    assert np.transpose(found.adjacency.nonzero()).tolist() == [
        [0, 1], [1, 0], [1, 2], [2, 1], [3, 4], [4, 3]
    ]  # fmt: skip
    assert found.node_attributes[:, 0].tolist() == [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
    assert (found.node_labels[:, 0] == found.node_labels[0]).tolist() == [1, 0, 1, 0, 1, 1]
    assert found.labels.tolist() == [0, 1, -1]


def test_the_order_of_the_rows_does_not_matter():
    def backwards(text):
        header, *rows = text.splitlines(keepends=True)
        return "".join([header, *rows[::-1]])

    first, second = read(EDGES, NODES), read(backwards(EDGES), backwards(NODES))
    assert (first.adjacency != second.adjacency).nnz == 0
    assert np.array_equal(first.node_labels, second.node_labels)
    assert np.array_equal(first.node_attributes, second.node_attributes)


def test_a_label_in_the_nodes_table_never_becomes_a_feature():
    nodes = "graph,id,mass,toxic\n007,a,1,y\n007,b,2,y\n007,c,3,y\n7,a,4,n\n7,b,5,n\n"
    found = read(EDGES, nodes, label_column="toxic")
    assert (found.feature_names, found.labels.tolist()) == (("mass",), [1, 0])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["source,target\na,b\n"], "no column is known to hold the graphs"),
        ([EDGES, NODES.replace("7,b,C,5.5\n", "")], "line 4 names the node 'b' of graph '7'"),
        ([EDGES, NODES + "7,b,C,9.5\n"], "7 / b"),
        ([EDGES, None, "graph,label\nu,a\nv,b\n"], "graph"),
        ([MOLECULES + "bad,C1CC,1\nworse,Xx,2\n"], "line 5: 'C1CC'.*1 more row: line 6"),
        ([MOLECULES + "spaced,CC O,1\n"], "line 5: 'CC O'"),
        ([MOLECULES + "empty,,1\n"], "line 5"),
        ([MOLECULES + "ethanol,OCC,1\n"], "ethanol"),
    ],
)
def test_faults_are_named(texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


def test_molecules_keep_their_rows_and_ids():
    found = read(MOLECULES, label_column="logp", label_kind="numbers")
    assert found.graph_ids.tolist() == ["ethanol", "benzene", "salt"]
    assert (found.offsets.tolist(), found.edge_count) == ([0, 3, 9, 11], 8)
    assert found.node_labels[:, 0].tolist() == [6, 6, 8, *[6] * 6, 11, 17]
    assert found.targets == pytest.approx([-0.31, 2.13, np.nan], nan_ok=True)
    Path("few.smi").write_text("CCO ethanol\nc1ccccc1 benzene\n")
    assert gclfast.read_collection("few.smi").graph_ids.tolist() == ["ethanol", "benzene"]


def test_a_molecule_has_one_embedding_however_it_is_written():
    texts = ["CCO", "OCC", "c1ccccc1O", "OC1=CC=CC=C1", "N[C@@H](C)C(=O)O", "C[C@H](N)C(=O)O"]
    molecules = gclfast.read_collection(pd.DataFrame({"smiles": texts}))
    z = gclfast.GraphEmbedder(preset="best", epochs=0).fit_transform(molecules)
    assert (z[::2] - z[1::2]).abs().max() < 1e-4 < 0.5 < (z[0] - z[2]).norm()


def test_missing_rdkit_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit", None)
    with pytest.raises(InputError, match="extra `molecules`"):
        read(MOLECULES)


def test_a_model_of_tables_answers_and_embeds_new_tables(command, quick_scores, without_plots):
    graphs = rings(40)
    owners, (rows, columns) = owners_of(graphs.offsets), graphs.adjacency.nonzero()
    ids = np.array([f"{number:03}" for number in range(40)])
    edges = pd.DataFrame({"thread": ids[owners[rows]], "from": rows, "to": columns})
    kinds = [f"kind {label}" for label in graphs.node_labels[:, 0]]
    nodes = pd.DataFrame({"thread": ids[owners], "id": range(len(owners)), "kind": kinds})
    nodes["mass"] = np.sin(nodes["id"])
    edges.to_csv("edges.csv", index=False)
    nodes.to_csv("nodes.csv", index=False)
    pd.DataFrame({"thread": ids, "class": graphs.labels})[:36].to_csv("labels.csv", index=False)
    files = ["--graphs", "edges.csv", "--features", "nodes.csv"]
    own = ["--graph-column", "thread", "--labels", "labels.csv", "--answers", "similar", "labels"]
    command("train", *files, *own, *SMALL, "--out", "run")
    assert set(pd.read_csv("run/similar.csv", dtype=str)["id"]) == set(ids)
    assert {*ids[36:]} <= {*pd.read_csv("run/predictions.csv", dtype=str)["id"]}
    assert len(pd.read_csv("run/factor_probabilities.csv")) == 40

    edges[edges["thread"] == "005"].to_csv("edges.csv", index=False)
    nodes[nodes["thread"] == "005"].iloc[::-1, [0, 1, 3, 2]].to_csv("nodes.csv", index=False)
    command("embed", "--model", "run", *files, "--out", "new")
    with np.load("run/embeddings.npz") as old, np.load("new/embeddings.npz") as new:
        assert new["ids"].tolist() == ["005"]
        assert new["embeddings"][0] == pytest.approx(old["embeddings"][5], abs=1e-4)


def test_real_labels_are_scored_by_regression(command):
    lines = [f"{'C' * n}{end},{n + 0.3 * len(end)}" for n in range(1, 16) for end in ("", "O")]
    Path("chains.csv").write_text("\n".join(["smiles,size", *lines]))
    metrics = command("train", "--graphs", "chains.csv", "--label-column", "size", *SMALL)
    assert metrics["regression"]["r2"]["mean"] > 80
