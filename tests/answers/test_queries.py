"""Queries of a finished run, whose input files are gone. All graphs here are generated."""

import os

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gclfast
from gclfast import Embeddings, InputError
from support.samples import QUICK, as_text, community_rows, put

ALL = ["--answers", "similar", "labels", "communities", "links"]


def trained(command, *flags):
    edges, (header, *rows), _ = community_rows(nodes=90, prefix="00")
    nodes = [(*header, "title"), *((*row, f"=T{k}") for k, row in enumerate(rows))]
    labels = [("id", "label"), *((row[0], f"team {k % 3}") for k, row in enumerate(rows[:30]))]
    files = {"edges": edges, "features": nodes, "labels": labels}
    words = [f"--{name}={put(f'{name}.csv', as_text(table))}" for name, table in files.items()]
    command("train", *words, "--name-column", "title", *QUICK, "--no-eval", "--out", "run", *flags)
    for name in files:
        os.remove(f"{name}.csv")
    return Embeddings.load("run")


def test_a_folder_gives_the_answers_that_it_holds(command):
    found = trained(command, *ALL, "--formats", "parquet")
    for name, frame in {
        "similar": found.similar(),
        "links": found.suggest_links(),
        "predictions": found.predict_labels().reset_index(),
    }.items():
        written = pd.read_parquet(f"run/{name}.parquet")
        pd.testing.assert_frame_equal(written, frame, check_dtype=False)
    assert written.id[0] == "0030" and written.name[0] == "=T30"
    communities = pd.read_parquet("run/communities.parquet")
    assert found.communities().tolist() == communities.community.tolist()


@pytest.mark.parametrize("form", ["npz", "csv", "parquet"])
def test_a_folder_gives_answers_that_the_run_was_not_asked_for(command, form):
    found = trained(command, "--formats", form)
    assert found.predict_labels().label.tolist() == [f"team {k % 3}" for k in range(30, 90)]
    assert (found.suggest_links(5, like=["000", "003"]).target.astype(int) % 3 == 0).all()
    assert (found.similar("001").id.astype(int) % 3 == 1).all()


def test_a_list_or_a_vector_is_one_query(command):
    found = trained(command)
    rows = found.values / np.linalg.norm(found.values, axis=1, keepdims=True)
    query = rows[0] + rows[1]
    expected = pd.Series(rows @ query / np.linalg.norm(query), found.ids).nlargest(7)
    by_vector = found.similar(vector=query, k=7)
    assert by_vector.id.tolist() == expected.index.tolist()
    np.testing.assert_allclose(by_vector.similarity, expected, atol=1e-4)
    others = expected.drop(found.ids[:2], errors="ignore").index[:5]
    assert found.similar(list(found.ids[:2]), k=5).id.tolist() == others.tolist()
    for wrong in (
        {"vector": query[:2]},
        {"vector": query * np.nan},
        {"vector": "001"},
        {"vector": query, "id": "000"},
    ):
        with pytest.raises(InputError, match="a vector of"):
            found.similar(**wrong)


def test_a_folder_of_version_0_1_loads_for_similar_alone(command):
    expected = trained(command).similar("001").id.tolist()
    os.remove("run/queries.npz")
    found = Embeddings.load("run")
    assert found.similar("001").id.tolist() == expected
    with pytest.raises(InputError, match="has no edges"):
        found.suggest_links()
    with pytest.raises(InputError, match="No node has a label"):
        found.predict_labels()


def test_a_missing_or_damaged_folder_is_named(command):
    with pytest.raises(InputError, match="nowhere has no embeddings"):
        Embeddings.load("nowhere")
    trained(command)
    os.rename("run/queries.npz", "other.npz")
    trained(command, "--seed", 1)
    os.replace("other.npz", "run/queries.npz")
    with pytest.raises(InputError, match="belongs to other embeddings"):
        Embeddings.load("run")
    os.truncate("run/queries.npz", 500)
    with pytest.raises(InputError, match=r"queries\.npz"):
        Embeddings.load("run")


def test_a_node_with_neither_edges_nor_features_is_like_no_other():
    network = nx.gnm_random_graph(40, 150, seed=0)
    network.add_nodes_from([40, 41, 42])
    found = gclfast.NodeEmbedder(width=8, epochs=0).fit(network).embed(network)
    every = found.similar(k=50)
    assert found.similar(41).empty and len(every) == 40 * 39
    assert not every[["id", "other"]].isin(["40", "41", "42"]).any(axis=None)
    assert found.suggest_links(id=41).empty
