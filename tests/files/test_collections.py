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


TOXIC = "graph,id,toxic,mass\n007,a,y,1\n007,b,y,1\n007,c,y,1\n7,a,n,4\n7,b,n,4\n"


@pytest.mark.parametrize(
    ("nodes", "labels", "column"),
    [
        (TOXIC, None, "toxic"),
        (TOXIC.replace("toxic", "label"), None, None),
        (TOXIC.replace("b,y", "b,"), "graph,toxic\n7,n\n007,y\n", "toxic"),
        (TOXIC.replace("b,y", "b,n"), "graph,Toxic\n7,n\n007,y\n", None),
        *((TOXIC, "graph,toxic\n7,n\n007,y\n", column) for column in (None, 2, "last")),
    ],
)
def test_a_label_in_the_nodes_table_never_becomes_a_feature(nodes, labels, column):
    found = read(EDGES, nodes, labels, label_column=column)
    assert (found.feature_names, found.labels.tolist()) == (("mass",), [1, 0])


def test_edges_that_carry_their_smiles_stay_edges():
    found = read("graph,source,target,smiles\na,0,1,CCO\na,1,2,CCO\nb,0,1,CCC\nb,1,2,CCC\n")
    assert (found.graph_ids.tolist(), found.labels) == (["a", "b"], None)


def test_labels_that_count_from_another_number_are_refused():
    edges = "graph,source,target\n" + "".join(f"{graph},a,b\n" for graph in range(4))
    nodes = "graph,id\n" + "".join(f"{graph},{node}\n" for graph in range(4) for node in "ab")
    with pytest.raises(InputError, match="counts from 1"):
        read(edges, nodes, "graph,label\n1,x\n2,y\n3,x\n4,y\n", id_column="id")


def test_a_model_remembers_columns_by_their_names():
    molecules = read("code,smiles\nx,CCO\ny,CCN\n", id_column=1, smiles_column=2)
    schema = gclfast.GraphEmbedder(width=8, epochs=0).fit(molecules).schema
    assert read("smiles,mass,code\nCC,0.5,z\n", schema=schema).graph_ids.tolist() == ["z"]
    with pytest.raises(InputError, match="trained on SMILES"):
        read(EDGES, schema=schema)


def test_labels_can_be_joined_by_smiles():
    texts = "smiles\nCCO\nCCN\n", None, "smiles,label\nCCN,a\nCCO,b\n"
    with pytest.raises(InputError, match="--id-column smiles"):
        read(*texts)
    assert read(*texts, id_column="smiles").labels.tolist() == [1, 0]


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
        ([MOLECULES.replace("name", "id") + "ethanol,OCCC,1\n"], "line 5 repeats the id 'ethanol'"),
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


@pytest.mark.parametrize("space", [" ", "   ", "\t"])
def test_a_folder_with_one_smi_file_keeps_whole_names(space):
    names = {"CCO": "ethyl alcohol", "OCCO": "1,2-ethanediol", "C#N": "cyanide"}
    Path("few").mkdir()
    Path("few/few.smi").write_text("".join(f"{k}{space}{v}\r\n" for k, v in names.items()))
    assert gclfast.read_collection("few").graph_ids.tolist() == [*names.values()]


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
