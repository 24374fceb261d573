"""Which preset applies, and what must hold for a model that was given no settings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from torch_geometric.nn import GCN

import gclfast
from gclfast import GraphEmbedder, NodeEmbedder
from gclfast.data.graph import Graph
from gclfast.models.nodes.landmarks import NODES_PER_LANDMARK, landmarks_among
from gclfast.models.nodes.presets import preset_config
from support.inputs import random_graph
from support.samples import QUICK, community_files, put

pytestmark = pytest.mark.usefixtures("without_plots")
RINGS = gclfast.load_collection("synthetic-rings", graphs=40)


@pytest.mark.parametrize(
    ("model", "preset"),
    [
        (NodeEmbedder(), "best"),
        (NodeEmbedder(width=8, epochs=3, layers=2, loss=None), "best"),
        (NodeEmbedder(preset="best", consistency="dc"), "best"),
        (NodeEmbedder(consistency="mc"), "paper"),
        (NodeEmbedder(decorrelation="sr"), "paper"),
        (NodeEmbedder(readout="output+own"), "paper"),
        (NodeEmbedder(loss="vicreg"), "paper"),
        (NodeEmbedder(loss=gclfast.vicreg), "paper"),
        (NodeEmbedder(augment=max), "paper"),
        (NodeEmbedder(encoder=GCN(20, 4, 1)), "paper"),
        (GraphEmbedder(), "best"),
        (GraphEmbedder(factors=4), "paper"),
        (GraphEmbedder(embedding="unit"), "paper"),
        (GraphEmbedder(consistency="mc"), "paper"),
    ],
)
def test_whoever_chooses_a_method_gets_it_unmixed(model, preset):
    for each in (model, clone(model), type(model)(**model.get_params())):
        assert each.get_params()["preset"] == preset
        assert (each.config.readout == "blend") == (preset == "best")


def test_the_preset_paper_has_the_defaults_of_the_configurations():
    assert NodeEmbedder(preset="paper").config == gclfast.NodeConfig()
    assert GraphEmbedder(preset="paper").config == gclfast.GraphConfig()


@pytest.mark.parametrize("dataset", ["citeseer", "pubmed", "computers", "cs", "physics"])
def test_best_is_the_same_on_every_data_set(dataset):
    assert preset_config(dataset, "best", {}) == NodeEmbedder().config


@pytest.mark.parametrize(
    ("flags", "preset"),
    [
        ("--edges edges.csv", "best"),
        ("--edges edges.csv --consistency rv", "paper"),
        ("--edges edges.csv --loss vicreg", "paper"),
        ("--dataset karate", "paper"),
        ("--dataset karate --preset best", "best"),
        ("--dataset synthetic-rings", "paper"),
        ("--graphs molecules.csv", "best"),
        ("--graphs molecules.csv --factors 2", "paper"),
    ],
)
def test_the_command_names_its_preset(command, flags, preset):
    community_files()
    put("molecules.csv", "smiles\nCCO\nCCN\nCCC\nCCCO\n")
    metrics = command("train", *flags.split(), *QUICK, "--no-eval", "--out", "run")
    assert (metrics["preset"], metrics["config"]["readout"] == "blend") == (
        preset,
        preset == "best",
    )
    assert json.loads(Path("run/model.json").read_text())["preset"] == preset


def test_an_own_loss_gets_all_nodes_unless_a_sample_is_asked_for():
    graph, seen = random_graph(5000, 4), []

    def loss(a, b):
        seen.append(len(a))
        return (a - b).square().mean()

    for settings in ({}, {"batch_nodes": 100}):
        NodeEmbedder(preset="best", loss=loss, width=4, epochs=1, **settings).fit(graph)
    assert seen == [5000, 100]


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_numpy_scalars_are_settings(preset):
    for embedder, data in ((NodeEmbedder, random_graph(30, 5)), (GraphEmbedder, RINGS)):
        plain = {"seed": 3, "width": 8, "epochs": 1, "learning_rate": 0.125}
        typed = {"seed": np.int64(3), "width": np.int32(8), "epochs": np.uint8(1)}
        model = embedder(preset=preset, **typed, learning_rate=np.float32(0.125))
        expected = embedder(preset=preset, **plain).fit_transform(data)
        assert torch.equal(model.fit_transform(data), expected)
        model.save("model", overwrite=True)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("nodes", [3, 40, 700])
def test_no_stored_row_gives_back_a_node_without_edges(nodes, copies):
    features = np.tile(np.random.default_rng(0).normal(size=(nodes, 24)), (copies, 1))
    graph = Graph.from_scipy(sparse.csr_array((len(features),) * 2), features)
    model = NodeEmbedder(width=8, epochs=0, device="cpu").fit(graph)
    blend, view = (
        model.encoder.blend,
        model.encoder.whole_view(model.backend, model.schema.prepare(graph)),
    )
    # This is what a reader of the two files would compare the stored rows with.
    rows = view.features.project(blend.components) - blend.input_mean - blend.own_mean
    rows = torch.nn.functional.normalize(torch.nn.functional.normalize(rows) - blend.hop_mean)
    assert blend.landmarks.any(1).sum() == nodes // NODES_PER_LANDMARK
    assert (rows @ blend.landmarks.T).max() < 0.95


def test_no_row_is_in_two_landmarks():
    landmarks = landmarks_among(torch.eye(103), 21, NodeEmbedder(device="cpu").backend)
    assert (landmarks > 0).sum(1).tolist() == [NODES_PER_LANDMARK] * 20 + [0]
    assert (landmarks > 0).sum(0).max() == 1


@pytest.mark.parametrize(
    ("embedder", "data"), [(NodeEmbedder, random_graph(200, 12)), (GraphEmbedder, RINGS)]
)
def test_a_plain_cosine_of_the_default_vectors_is_the_similarity(embedder, data):
    result = embedder(width=16, epochs=1).fit(data).embed(data)
    np.testing.assert_allclose(result.values.mean(0), 0, atol=1e-5)
    rows = result.values / np.linalg.norm(result.values, axis=1, keepdims=True)
    found = result.similar(k=3)
    pairs = rows[found["id"].astype(int)] * rows[found["other"].astype(int)]
    np.testing.assert_allclose(found["similarity"], pairs.sum(1), atol=1e-5)


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_a_similarity_does_not_depend_on_the_other_molecules_in_the_file(preset):
    ends = ("", "O", "N", "Cl", "C(=O)O", "c1ccccc1")
    smiles = ["C" * n + end for n in range(1, 9) for end in ends]

    def similarity(model, rows):
        molecules = gclfast.read_collection(pd.DataFrame({"id": rows, "smiles": rows}))
        return model.embed(molecules).similar("C" * 7, k=99).set_index("id").similarity["C" * 8]

    trained = GraphEmbedder(preset=preset, epochs=1)
    trained.fit(gclfast.read_collection(pd.DataFrame({"smiles": smiles}))).save("model")
    beside_all = similarity(trained, smiles)
    assert beside_all > 0.5
    alone = similarity(GraphEmbedder.load("model"), ["C" * 7, "C" * 8])
    assert alone == pytest.approx(beside_all, abs=1e-4)


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_a_similarity_does_not_depend_on_the_other_components_of_a_graph(preset):
    graph = random_graph(60, 12, density=1)
    pair = Graph.from_scipy(sparse.csr_array([[0, 1], [1, 0]]), graph.features[:2])
    adjacency = sparse.block_diag([pair.adjacency, graph.adjacency], "csr")
    both = Graph.from_scipy(adjacency, np.vstack([pair.features, graph.features]))
    NodeEmbedder(preset=preset, width=16, epochs=1).fit(graph).save("model")
    results = map(NodeEmbedder.load("model").embed, (pair, both))
    alone, beside = (found.similar(0, k=99).set_index("id").similarity["1"] for found in results)
    assert alone == pytest.approx(beside, abs=1e-4) and alone > 0


@pytest.mark.parametrize("smiles", ["C O N S", "C O", "C C C"])
def test_molecules_that_share_no_pattern_or_all_get_results(command, smiles):
    put("m.csv", "\n".join(["smiles", *smiles.split()]))
    command("train", "--graphs", "m.csv", "--answers", "similar", "communities", "--out", "run")
    command("embed", "--model", "run", "--graphs", "m.csv", "--out", "new")
    found, trained = (np.load(f"{name}/embeddings.npz")["embeddings"] for name in ("new", "run"))
    np.testing.assert_allclose(found, trained, atol=1e-5)
    assert len(np.unique(trained.round(3), axis=0)) == len({*smiles.split()})
