"""How ids, features, weights and labels come together."""

import numpy as np
import pytest

from gclfast import GclfastError, read_graph
from gclfast.features.nodes import Features, prepared
from gclfast.features.preprocessing import Preprocessing
from support.samples import as_text, dense, put


@pytest.fixture(autouse=True)
def path_of_four(in_scratch_folder):
    put("e", "from,to\na,b\nb,c\nc,d\n")


def told(graph, words):
    return any(words in note for note in graph.notes)


def test_what_was_merged_and_ignored_is_counted():
    put("e", "from,to,kind\na,b,x\nb,a,x\na,b,y\nc,c,x\nb,d,x\n")
    put("f", "id,x,y\na,1,5\nb,,5\nz,3,5\nz,3,5\n")
    graph = read_graph("e", "f", put("l", "id,label\na,p\nb,q\nd,\nz,q\nghost,p\n"))
    assert graph.ids.tolist() == ["a", "b", "c", "d", "z"]
    assert graph.labels.tolist() == [0, 1, -1, -1, 1]
    assert dense(graph.features).tolist() == [[1, 5], [2, 5], [2, 5], [2, 5], [3, 5]]
    assert dense(prepared(graph).features).tolist() == [[-1, 0], [0, 0], [0, 0], [0, 0], [1, 0]]
    assert told(Features.fit(graph), "ignored 1 feature with one value")
    for words in (
        "edges from column 'from' to column 'to'",
        "ignored the edges' columns 'kind'",
        "5 nodes, 2 undirected edges",
        "merged 2 repeated or reversed edges",
        "ignored 1 self-loop",
        "kept 2 nodes without edges",
        "merged 1 repeated row",
        "filled in 1 missing value",
        "2 nodes without a row of features",
        "ignored 1 row whose id is in no other file, such as 'ghost'",
        "2 classes on 3 nodes, 2 unlabelled",
        "one node each has the class 'p'",
    ):
        assert told(graph, words), words


def test_ids_that_look_like_slips_are_kept_and_mentioned():
    assert told(read_graph(put("e", "from,to\nAnn,bo\nANN,bo\n")), "'ANN', 'Ann'")
    chain = as_text([*zip(range(20), range(1, 21), strict=True), (3, "NaN")])
    assert told(read_graph(put("e", chain)), "whole numbers, but not 'NaN'")
    assert told(read_graph(put("e", "1,2\n2,1.2E+18\n")), "reformatted by a spreadsheet")
    labels = put("l", "id,label\na,p\nZoe\u0308,q\n")
    with pytest.raises(GclfastError, match="Write them alike, or pass --id-kind text"):
        read_graph(put("e", "from,to\na,Zo\u00eb\n"), None, labels)
    assert told(read_graph("e", None, labels, id_kind="text"), "almost like")


def test_the_column_that_does_match_is_named():
    put("l", "id,label,code\n1,p,a\n2,q,b\n3,p,c\n4,q,d\n")
    with pytest.raises(GclfastError, match=r"'id' matches no node .* 4\. Pass --id-column code"):
        read_graph("e", None, "l")
    put("f", "node,x\na,1\nb,2\n")
    assert read_graph("e", "f", "l", id_column="code").labels.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("features", "labels", "options", "cause"),
    [
        ("id,x\nq,1\nr,2\n", None, {}, "matches no node: it has ids such as 'q'"),
        ("id,x\nA,1\nB,2\nC,3\n", None, {}, "letter case"),
        ("id,x\na,1\nb,2\na,3\n", None, {}, "line 4 repeats the id 'a'"),
        ("id,x,x\na,1,2\nb,2,1\n", None, {}, "2 columns named 'x'"),
        ("id,x\na,2\nb,2\n", None, {}, "same value for all"),
        ("id,x\na,1\nb,2\n", None, {"id_column": "code"}, "no table of nodes has a column 'code'"),
        ("id,x\na,1\nb,2\n", None, {"label_column": "z"}, "no column 'z'. Its columns are 'id'"),
        ("id,x\na,1\nb,2\n", None, {"label_column": "id"}, "holds the ids"),
        (None, "id,p,q\na,1,2\n", {}, "--label-column"),
        (None, "id,label\na,p\na,q\n", {}, "repeats the id"),
        (None, "id,label,s\na,p,tran\n", {"split_column": "s"}, "line 2: 'tran'"),
        (None, None, {"label_column": "y"}, "none of these"),
        (None, None, {"categorical": ["y"]}, "needs --features"),
        (None, None, {"weight_column": "w"}, "no column 'w'"),
    ],
)
def test_files_that_do_not_fit(features, labels, options, cause):
    with pytest.raises(GclfastError, match=cause):
        files = features and put("f", features), labels and put("l", labels)
        Features.fit(read_graph("e", *files, **options))


def test_a_column_of_words_is_a_feature_unless_it_is_dropped_or_holds_the_labels():
    put("f", "id,x,city\na,1,Oslo\nb,0,Rome\nc,1,oslo\nd,0,\n")
    assert read_graph("e", "f", drop_columns=["CITY"]).feature_count == 1
    labelled = read_graph("e", "f", label_column="city")
    assert (labelled.feature_count, labelled.labels.tolist()) == (1, [0, 1, 0, -1])
    for declared in ([], ["city"]):
        coded = dense(read_graph("e", "f", categorical=declared).features)
        assert coded.tolist() == [[1, 1, 0], [0, 0, 1], [1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("labels", ["f", "l"])
def test_labels_never_reach_the_features(labels):
    put("f", "id,x,label\na,1,0\nb,0,1\nc,0,1\n"), put("l", "id,Label\na,0\nb,1\nc,1\n")
    assert read_graph("e", "f", labels).feature_names == ("x",)
    assert told(read_graph("e", "f"), "column 'label' is used as a feature")


def test_a_table_of_only_ids_and_labels_gets_structural_features():
    graph = read_graph("e", put("f", "id,club\na,p\nb,q\n"), label_column="club")
    assert graph.features is None
    np.testing.assert_array_equal(prepared(graph).features, prepared(read_graph("e")).features)


@pytest.mark.parametrize(
    ("cells", "names", "classes"),
    [
        (["10", "2", "NA", "2.0"], ("2", "10"), [1, 0, -1, 0]),
        (["EU", "NA", "", "n/a"], ("EU", "NA"), [0, 1, -1, -1]),
        (["-1", "1", "1", "-1"], ("1", "-1"), [1, 0, 0, 1]),
        (["a", "A", "Red team", "red\u00a0team"], ("A", "a", "Red team"), [1, 0, 2, 2]),
    ],
)
def test_labels(cells, names, classes):
    put("l", as_text([("id", "label"), *zip("abcd", cells, strict=True)]))
    graph = read_graph("e", None, "l")
    assert (graph.class_names, graph.labels.tolist()) == (names, classes)


@pytest.mark.parametrize(("factor", "offset"), [(1e-30, 0), (1e200, 0), (1, 1.7e12)])
def test_a_columns_scale_and_offset_make_no_difference(factor, offset):
    def features(values):
        put("f", as_text([("id", "x"), *zip("abcd", values, strict=True)]))
        return prepared(read_graph("e", "f")).features

    values = np.array([1.0, 2, 4, 9])
    np.testing.assert_allclose(features(values * factor + offset), features(values), atol=1e-4)


def test_mostly_zero_columns_keep_their_zeros():
    graph = read_graph("e", put("f", "id,x\na,0\nb,500\nc,0\nd,0\n"))
    assert dense(prepared(graph).features).ravel().tolist() == [0, 1, 0, 0]


def test_weights():
    put("e", "from,to,w\na,b,200\nb,a,400\nb,c,100\nc,d,\nd,e,0\na,c,200\n")
    graph = read_graph("e", weight_column="w")
    expected = np.zeros((5, 5))
    expected[[0, 1, 2, 0], [1, 2, 3, 2]] = 2, 0.5, 1, 1
    np.testing.assert_allclose(dense(graph.adjacency), 200 * (expected + expected.T))
    basic = prepared(graph, Preprocessing("basic"))
    np.testing.assert_allclose(dense(basic.adjacency), expected + expected.T)
    assert told(graph, "median weight to 1 edge")
    assert set(read_graph("e").adjacency.data) == {1}


def test_networkx_dictionaries_hold_weights():
    put("e", "1 2 {'weight': 1}\n2 3 {'kind': 'a b', 'weight': 3.0}\n")
    np.testing.assert_allclose(dense(read_graph("e", weight_column="3").adjacency)[1], [1, 0, 3])


def test_row_numbers_are_not_mistaken_for_ids():
    put("e", "0,1\n1,2\n")
    for header in (",paper,x", ",doi,x"):
        graph = read_graph("e", put("f", f"{header}\n0,2,1\n1,0,0\n2,1,0\n"))
        assert dense(graph.features).tolist() == [[0], [0], [1]]
    assert dense(read_graph("e", put("f", ",x\n0,1\n1,0\n2,0\n")).features).argmax() == 0
    with pytest.raises(GclfastError, match="both column 'id' and column 'new_id'"):
        read_graph("e", put("f", "id,new_id,x\n0,2,1\n1,0,0\n2,1,0\n"))


@pytest.mark.parametrize("text", ["p,q\n0,1\n1,0\n0,0\n1,1\n", "0 1\n1 0\n0 0\n1 1\n"])
def test_a_table_without_ids(text):
    with pytest.raises(GclfastError, match="--row-ids"):
        read_graph("e", put("f", text))
    graph = read_graph("e", "f", row_ids="sorted")
    assert dense(graph.features).tolist() == [[0, 1], [1, 0], [0, 0], [1, 1]]


def test_numbering_that_is_off_by_one_is_refused():
    put("e", "1,2\n2,3\n"), put("l", "id,label\n0,p\n1,q\n2,q\n")
    with pytest.raises(GclfastError, match="from 0, but the nodes are numbered from 1"):
        read_graph("e", None, "l")
    assert read_graph("e", None, "l", id_column="id").labels.tolist() == [0, 0, -1]
