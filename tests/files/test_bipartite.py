"""The two sides of a bipartite graph stay apart, whatever their ids."""

import numpy as np
import pytest
from scipy import sparse

from gclfast import GclfastError, NodeEmbedder, TextFormat, read_graph
from gclfast.__main__ import main
from support.samples import QUICK, as_text, dense, pairs_of, put

SEEN = [(1, 1), (1, 3), (2, 1), (2, 2)]
PAIRS = [(f"source:{u}", f"target:{v}") for u, v in SEEN]
RATINGS = as_text([("user_id", "book_id"), *SEEN])


@pytest.mark.parametrize(
    "text",
    [
        "% bip unweighted\n% 4 2 3\n" + as_text(SEEN, " "),
        as_text([(":START_ID(Reader)", ":END_ID(Book)"), *SEEN]),
        "%%MatrixMarket matrix coordinate pattern general\n2 3 4\n" + as_text(SEEN, " "),
    ],
)
def test_the_file_may_say_so_itself(text):
    assert pairs_of(read_graph(put("e", text))) == PAIRS


def test_two_kinds_of_node_that_share_ids_are_asked_about():
    with pytest.raises(GclfastError, match=r"--bipartite if .* --no-bipartite"):
        read_graph(put("e", RATINGS))
    assert pairs_of(read_graph("e", bipartite=True)) == PAIRS
    assert pairs_of(read_graph("e", bipartite=False)) == [("1", "2"), ("1", "3")]
    assert pairs_of(read_graph(put("e", "user_id,book_id\n1,7\n"))) == [("1", "7")]


def test_an_incidence_matrix():
    with pytest.raises(GclfastError, match="--edge-format matrix"):
        read_graph(put("e", ",x,y,z\nann,1,0,1\nbo,0,1,0\ncy,0,0,0\nx,1,0,0\ndi,0,1,1\n"))
    graph = read_graph("e", edge_format="matrix")
    assert (graph.node_count, graph.edge_count) == (8, 6)
    assert ("source:x", "target:x") in pairs_of(graph)
    sparse.save_npz("m", sparse.csr_array([[1, 0, 1], [0, 0, 0]]))
    assert pairs_of(read_graph("m.npz")) == [("source:0", "target:0"), ("source:0", "target:2")]


@pytest.mark.parametrize(
    ("table", "side", "marked"),
    [
        ("user_id,x\n1,0\n2,1\n", None, ["source:2"]),
        ("Book ID,x\n1,0\n2,1\n3,0\n", None, ["target:2"]),
        ("id,x\n1,0\n2,1\n", "target", ["target:2"]),
        ("id,x\nsource:1,1\nsource:2,0\ntarget:3,1\n", None, ["source:1", "target:3"]),
    ],
)
def test_features_describe_either_side(table, side, marked):
    forms = {"features": TextFormat(side=side)}
    graph = read_graph(put("e", RATINGS), put("f", table), bipartite=True, formats=forms)
    assert graph.node_count == 5
    assert graph.ids[dense(graph.features)[:, 0] == 1].tolist() == marked
    again = read_graph("e", "f", schema=graph.schema)
    np.testing.assert_array_equal(dense(again.features), dense(graph.features))


def test_ids_that_both_sides_use_need_their_side():
    with pytest.raises(GclfastError, match="--side source or --side target"):
        read_graph(put("e", RATINGS), None, put("l", "id,label\n1,a\n2,b\n"), bipartite=True)
    graph = read_graph(
        put("e", "from,to\nu,m\nv,n\n"), None, put("l", "id,label\nu,a\nn,b\n"), bipartite=True
    )
    assert graph.labels.tolist() == [0, -1, -1, 1]
    with pytest.raises(GclfastError, match="Only a bipartite graph has sides"):
        read_graph("e", None, "l", bipartite=False, formats={"labels": TextFormat(side="source")})


def test_a_side_that_contradicts_a_columns_name_is_refused():
    forms = {"labels": TextFormat(side="target")}
    with pytest.raises(GclfastError, match="--side labels=source"):
        read_graph(
            put("e", RATINGS), None, put("l", "user_id,y\n1,a\n"), bipartite=True, formats=forms
        )


def test_the_sides_do_not_swap_with_the_columns():
    schema = read_graph(put("e", RATINGS), put("f", "user_id,x\n1,0\n2,1\n"), bipartite=True).schema
    put("e", as_text([("book_id", "user_id"), *(pair[::-1] for pair in SEEN)]))
    assert pairs_of(read_graph("e", "f", schema=schema)) == PAIRS
    assert pairs_of(read_graph(put("e", as_text(SEEN, "::")), bipartite=True)) == PAIRS


def test_a_saved_model_keeps_the_sides_apart():
    np.save("f.npy", [[1.0, 0], [0, 1], [1, 1]])
    files = ["--edges", put("e", RATINGS), "--features", "f.npy", "--row-ids", "1"]
    train = ["--bipartite", "--side", "target", "--no-eval", "--out", "run", *QUICK]
    assert main(["train", *files, *train]) == 0
    assert main(["embed", *files, "--model", "run", "--out", "new"]) == 0
    trained, embedded = (np.load(f"{folder}/embeddings.npz") for folder in ("run", "new"))
    assert embedded["ids"].tolist() == sorted({node for pair in PAIRS for node in pair})
    np.testing.assert_array_equal(trained["embeddings"], embedded["embeddings"])
    assert NodeEmbedder.load("run").schema.feature_side == "target"
