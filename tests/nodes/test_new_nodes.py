"""A model takes new nodes and edges, and a new model can share the space of the last."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch

import gclfast
from gclfast import InputError, NodeEmbedder
from support.fixtures import in_scratch_folder  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:The loss rose")


def model(**settings):
    return NodeEmbedder(**{"width": 16, "epochs": 3, "device": "cpu", **settings})


def cosines(a, b, ids):
    return torch.cosine_similarity(*(torch.tensor(np.array([z[k] for k in ids])) for z in (a, b)))


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_a_new_node_joins_its_neighbours_and_far_nodes_stay(preset):
    old = nx.ring_of_cliques(40, 6)
    model(preset=preset).fit(old).save("model")
    assert json.loads(Path("model/model.json").read_text())["stored_nodes"] == 240
    loaded, new = NodeEmbedder.load("model"), nx.Graph([("new", 2), ("new", 3), ("newer", "new")])
    new.add_edges_from([*old.edges, (2, 9)])
    before, after = loaded.embed(old), loaded.embed(new)
    for node in range(100, 140):
        np.testing.assert_allclose(after[node], before[node], atol=1e-5)
    assert {*after.similar("new", k=3).id} <= {"newer", *map(str, range(6))}
    assert np.abs(after["newer"]).sum() > 0 and not np.allclose(after[2], before[2])


def test_what_the_model_cannot_place_is_said():
    old = nx.ring_of_cliques(40, 6)
    fitted = model().fit(old)
    with pytest.warns(UserWarning, match="No path joins 2 new nodes, such as 'a', 'b'"):
        fitted.transform(nx.union(old, nx.Graph(["ab"])))
    with pytest.raises(InputError, match="none of this graph's"):
        fitted.transform(nx.relabel_nodes(old, "n{}".format))
    shuffled = dict(enumerate(np.random.default_rng(0).permutation(240).tolist()))
    with pytest.raises(InputError, match="links the same ids in quite another way"):
        fitted.transform(nx.relabel_nodes(old, shuffled))


def weeks():
    later = nx.planted_partition_graph(6, 55, 0.2, 0.005, seed=0)
    return later.subgraph(node for node in later if node % 11), later


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_an_aligned_model_fits_the_earlier_vectors(preset):
    first, second = weeks()
    earlier, plain = (
        model(preset=preset).fit(first).embed(first),
        model(preset=preset, seed=1).fit(second),
    )
    model(preset=preset, seed=1).fit(second, align_to=earlier).save("model")
    aligned, unaligned = NodeEmbedder.load("model").embed(second), plain.embed(second)
    assert cosines(earlier, aligned, first).mean() > 0.8 > cosines(earlier, unaligned, first).mean()
    np.testing.assert_allclose(
        aligned.similar().similarity, unaligned.similar().similarity, atol=1e-4
    )


@pytest.mark.parametrize("form", ["npz", "csv", "parquet"])
def test_the_command_aligns_to_a_folder(command, without_plots, form):
    for number, graph in enumerate(weeks()):
        nx.write_edgelist(nx.relabel_nodes(graph, "@{}".format), f"week{number}", data=False)
    flags = ["--width", 16, "--epochs", 2, "--no-eval", "--formats", form, "--out", "run"]
    command("train", "--edges", "week0", *flags)
    metrics = command("train", "--edges", "week1", *flags, "--align-to", "run", "--seed", 1)
    assert metrics["alignment"]["nodes"] == 300 and metrics["alignment"]["cosine"] > 0.8
    a, b = (
        NodeEmbedder.load(folder).embed(gclfast.read_graph(week))
        for folder, week in (("run/earlier/1", "week0"), ("run", "week1"))
    )
    assert cosines(a, b, a.ids).mean() == pytest.approx(metrics["alignment"]["cosine"], abs=1e-4)


def test_embeddings_that_cannot_serve_are_refused_before_training():
    first, second = weeks()
    earlier, later = model().fit(first).embed(first), model(width=8)
    with pytest.raises(InputError, match="have 16 columns, and this model's have 8"):
        later.fit(second, align_to=earlier)
    assert not later.history
    with pytest.raises(InputError, match="share 0 nodes"):
        model().fit(nx.relabel_nodes(second, "n{}".format), align_to=earlier)
    with pytest.raises(InputError, match="has no embeddings"):
        model().fit(second, align_to="nowhere")
