"""Files that were once misread in silence. Those in cases/ are made up."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gclfast import InputError, TextFormat, read_graph
from support.samples import QUICK, as_text, pairs_of, put

CASES = Path(__file__).parent / "cases"
LOLLIPOPS = [(1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6), (5, 6), (6, 7), (7, 8)]


def sizes(graph):
    return graph.node_count, graph.edge_count


@pytest.mark.parametrize(
    "name",
    [
        "cytoscape.csv",
        "matrix-node1.csv",
        "trips.csv",
        "payments.csv",
        "node-link.json",
        "apoc.csv",
    ],
)
def test_files_that_need_no_flag(name):
    assert nx.is_isomorphic(nx.Graph(pairs_of(read_graph(CASES / name))), nx.Graph(LOLLIPOPS))


@pytest.mark.parametrize(
    ("name", "flag", "options"),
    [
        ("all-pairs.csv", "--weight-column tie", {"weight_column": "tie"}),
        ("float-ids.csv", "--id-kind numbers", {"id_kind": "numbers"}),
        (
            "nominations.csv",
            "column 'third'",
            {"edge_format": "adjacency-list", "formats": {"edges": TextFormat(header=True)}},
        ),
    ],
)
def test_files_that_are_asked_about(name, flag, options):
    with pytest.raises(InputError, match=flag):
        read_graph(CASES / name)
    assert pairs_of(read_graph(CASES / name, **options)) == [(str(u), str(v)) for u, v in LOLLIPOPS]


@pytest.mark.parametrize(
    ("rows", "symptom"),
    [
        (
            [("source", "target", "user", "item"), *(("web", k % 2, k, k + 1) for k in range(40))],
            "only 3 nodes",
        ),
        ([("how", "what", "p"), *(("binds", f"n{k}", k / 7) for k in range(9))], "meet in 'binds'"),
        (
            [
                ("from", "to", "who"),
                *((f"2020-01-{k + 10}", f"2021-01-{k + 10}", k) for k in range(9)),
            ],
            "not clear",
        ),
        (
            [("trade", "receipt", "p"), *((f"t{k}", f"r{k}", k / 7) for k in range(9))],
            "no two of its edges",
        ),
    ],
)
def test_a_result_that_is_no_graph_stops_with_the_columns(rows, symptom):
    with pytest.raises(InputError, match=f"(?s){symptom}.*column '{rows[0][2]}'.*--source-column"):
        read_graph(put("e", as_text(rows)))
    assert read_graph("e", source_column=1, target_column=2).edge_count > 0


@pytest.mark.parametrize(
    "name", ["two-mode.csv", "two-mode-neo4j.csv", "two-mode.net", "konect", "graphml"]
)
def test_two_sides_keep_their_ids_and_links_cross(command, without_plots, name):
    pairs, path = pd.read_csv(CASES / "two-mode.csv").to_numpy().tolist(), CASES / name
    if name == "konect":
        path = put("e", "% bip unweighted\n" + as_text(pairs, " "))
    if name == "graphml":
        network = nx.Graph(pairs)
        nx.set_node_attributes(network, {k: int(k[0] == "d") for k in network}, "bipartite")
        nx.write_graphml(network, path := "e")
    flags = ["--edges", path, *(["--id-column", "label"] if name.endswith("net") else [])]
    for side, ends in (("source", ["cook", "dish"]), ("target", ["dish", "cook"])):
        more = ["--answers", "links", "--link-side", side, "--no-eval", "--out", side]
        metrics = command("train", *flags, *QUICK, *more)
        assert (metrics["nodes"], metrics["edges"]) == (11, 20)
        links = pd.read_csv(f"{side}/links.csv")[["source", "target"]]
        assert len(links) == 10 and all([u[:4], v[:4]] == ends for u, v in links.to_numpy())


def test_an_item_without_edges_is_on_the_side_that_its_table_describes():
    put("f", "item_id,price\ndish0,1\ndish1,2\nnew,3\n")
    graph = read_graph(CASES / "two-mode.csv", "f")
    assert graph.sides[graph.ids == "new"] == 1
    assert read_graph(CASES / "two-mode.csv", bipartite=False).sides is None


@pytest.mark.parametrize(("header", "separator"), [([("uid", "iid")], ","), ([], "::"), ([], "\t")])
def test_two_numberings_that_collide_are_asked_about(header, separator):
    pairs = [(1 + k % 30, 1 + 7 * k % 100) for k in range(300)]
    rows = pairs if header else [(*pair, 5) for pair in pairs]
    with pytest.raises(InputError, match="--bipartite"):
        read_graph(put("e", as_text([*header, *rows], separator)))
    assert read_graph("e", bipartite=True).node_count == 130


def test_matrices_of_one_kind_of_node():
    network = nx.relabel_nodes(nx.gnm_random_graph(12, 30, seed=0), dict(enumerate("ABCDEFGHIJKL")))
    frame, expected = nx.to_pandas_edgelist(network), sorted(map(tuple, map(sorted, network.edges)))
    for matrix in (nx.to_pandas_adjacency(network), pd.crosstab(frame.source, frame.target)):
        matrix.to_csv("e")
        assert pairs_of(read_graph("e")) == pairs_of(read_graph(matrix)) == expected


def test_ids_that_are_one_number():
    (
        put("e", "from,to\n007,008\n008,100000\n100000,009\n"),
        put("f", "id,x\n7,1\n008,2\n1e+05,3\n009,4\n"),
    )
    with pytest.raises(InputError, match=r"'7' and '007'.*--id-kind numbers"):
        read_graph("e", "f")
    assert read_graph("e", "f", id_kind="numbers").ids.tolist() == ["100000", "7", "8", "9"]
    assert read_graph("e", "f", id_kind="text").node_count == 6


def test_its_own_files_name_the_same_nodes(command, without_plots):
    ids = ["@ann", "=b", "'=b", "-c", "+1", "di"]
    put("e", as_text([("source", "target"), *zip(ids, np.roll(ids, 1), strict=True)]))
    command("train", "--edges", "e", *QUICK, "--no-eval", "--answers", "links", "--out", "run")
    for files in (("e", "run/embeddings.csv"), ("run/links.csv",)):
        assert read_graph(*files).ids.tolist() == sorted(ids)


def weights_of(graph):
    return {
        pair: graph.adjacency[tuple(np.searchsorted(graph.ids, pair))] for pair in pairs_of(graph)
    }


def test_repeats_add_up_but_both_directions_count_once():
    assert (
        weights_of(read_graph(CASES / "repeats.csv", weight_column="amount"))["ann", "bob"] == 200
    )
    assert weights_of(read_graph(CASES / "repeats.csv"))["ann", "bob"] == 20
    put("e", as_text([("from", "to"), *["ab", "ba", "bc", "bc", "cb", "cd", "cd", "dc", "dc"]]))
    assert [*weights_of(read_graph("e")).values()] == [1, 3, 4]


@pytest.mark.parametrize(
    "write",
    [
        nx.write_graphml,
        nx.write_gexf,
        nx.write_edgelist,
        lambda network, path: nx.to_pandas_edgelist(network).to_csv(path, index=False),
        lambda network, path: nx.to_pandas_adjacency(network).to_csv(path),
    ],
)
def test_weights_need_no_flag(write):
    network = nx.Graph([("a", "b", {"weight": 2.0}), ("b", "c", {"weight": 7.0})])
    write(network, "e")
    assert weights_of(read_graph("e")) == {("a", "b"): 2, ("b", "c"): 7}
    assert not read_graph("e", weight_column="none").is_weighted


def test_a_column_named_weight_must_hold_numbers():
    assert not read_graph(put("e", "from,to,weight\na,b,light\nb,c,heavy\n")).is_weighted


def test_negative_weights_form_a_relation():
    graph = read_graph(CASES / "signed.csv", weight_column="r")
    assert sizes(graph) == (8, 9) and graph.adjacency.data.min() > 0
    assert graph.relation_names == ("edges", "negative edges")


def test_a_missing_weight_is_1_in_gexf():
    assert sorted(weights_of(read_graph(CASES / "gephi.gexf")).values()) == [1, 1, 8, 10]


def labels_of(cells, name="team", **options):
    put("e", as_text((k, k + 1) for k in range(len(cells) - 1)))
    return read_graph("e", None, put("l", as_text([("id", name), *enumerate(cells)])), **options)


def test_marks_of_a_missing_label():
    graph = read_graph(CASES / "r-edges.csv", None, CASES / "r-labels.csv")
    assert (graph.class_names, (graph.labels >= 0).sum()) == (("blue", "red"), 6)
    graph = labels_of([0, 1, -1, 2])
    assert (graph.class_names, graph.labels.tolist()) == (("0", "1", "2"), [0, 1, -1, 2])
    assert len(labels_of([0, 1, -1, 2], label_kind="classes").class_names) == 4
    assert len(labels_of([0, 1, -1]).class_names) == 3
    with pytest.raises(InputError, match="most of column 'team' is -1"):
        labels_of([0, 1, -1, -1, -1])


def test_genotypes_keep_their_letter_case():
    assert labels_of(["AA", "Aa", "aa", "Aa"]).class_names == ("AA", "Aa", "aa")


def test_many_whole_numbers_may_be_measurements():
    for cells, name in ((range(18, 72), "x"), (range(54), "age")):
        with pytest.raises(InputError, match=r"54 different whole numbers.*--label-kind numbers"):
            labels_of(cells, name)
    assert labels_of(range(18, 72), label_kind="numbers").targets.max() == 71
    assert len(labels_of([*range(40)] * 2, "department").class_names) == 40


def test_too_many_declared_nodes_are_refused_at_once(monkeypatch):
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "2")
    put("m", "%%MatrixMarket matrix coordinate pattern general\n1900000 1900000 1\n1 2\n")
    with pytest.raises(InputError, match="declares 1,900,000 nodes"):
        read_graph("m")
