"""networkx's graphs and data frames come in, and PyG's `Data` goes out."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData

import gclfast
from gclfast import Collection, Graph, InputError
from gclfast.data.graph import Split
from gclfast.data.matrices import dense
from support.inputs import random_graph

EDGES = pd.DataFrame({"from": [7, 7, 10, 2], "to": [10, 2, 2, 31], "km": [1.0, 2, None, 8]})
NODES = pd.DataFrame(
    {
        "id": [31, 2, 10, 7],
        "age": pd.array([30, None, 50, 21], "Int64"),
        "town": pd.Categorical(["Ayr", "Ely", None, "ayr"]),
        "code": ["5", 6, 7.5, None],
        "team": ["red", "blue", None, "red"],
    }
)


def model(**settings):
    return gclfast.NodeEmbedder(width=4, epochs=2, device="cpu", **settings)


def assert_same(found, expected):
    assert found.digest() == expected.digest() and found.class_names == expected.class_names
    np.testing.assert_array_equal(found.node_ids, expected.node_ids)
    np.testing.assert_array_equal(found.labels, expected.labels)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.iloc[::-1],
        lambda frame: frame.set_index(frame.columns[0]),
        lambda frame: frame.set_index(frame.columns[0], drop=False),
        lambda frame: frame.set_index(list(frame.columns[:2])),
        lambda frame: pa.Table.from_pandas(
            frame.astype(dict.fromkeys({"code"} & {*frame}, "string"))
        ),
    ],
)
def test_frames_give_the_graph_of_their_files(change, tmp_path):
    options = {"weight_column": "km", "categorical": ["town"], "label_column": "team"}
    for name, frame in (("edges", EDGES), ("nodes", NODES)):
        frame.to_csv(tmp_path / name, index=False)
    expected = gclfast.read_graph(tmp_path / "edges", tmp_path / "nodes", **options)
    assert_same(gclfast.read_graph(change(EDGES), change(NODES), **options), expected)
    assert_same(gclfast.read_graph(tmp_path / "edges", change(NODES), **options), expected)


def test_an_unnamed_index_may_hold_the_ids():
    nodes = NODES.set_index("id").rename_axis(None)
    graph = gclfast.read_graph(EDGES, nodes[["age"]], nodes["team"].rename(None))
    assert graph.ids.tolist() == ["10", "2", "31", "7"] and graph.labels.tolist() == [-1, 0, 1, 1]
    assert dense(graph.features)[:, 0].argsort().tolist() == [3, 2, 1, 0]


def test_a_position_does_not_count_the_index():
    graph = gclfast.read_graph(EDGES, labels=NODES, id_column=1, label_column=5)
    assert graph.class_names == ("blue", "red")


def test_an_adjacency_frame_and_a_networkx_graph_are_read_as_edges():
    source = nx.les_miserables_graph()
    expected = gclfast.read_graph(nx.to_pandas_edgelist(source), weight_column="weight")
    assert expected.is_weighted
    assert_same(gclfast.read_graph(source), expected)
    assert_same(
        gclfast.read_graph(nx.to_pandas_adjacency(source), weight_column="weight"), expected
    )
    assert (
        gclfast.read_graph(nx.karate_club_graph(), label_column="club").class_names[1] == "Officer"
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((EDGES.assign(to=[1, None, 2, 3]),), "frame of edges, row 2 has no id in column 'to'"),
        ((EDGES, NODES.assign(mass=[1, 2, "x", 4])), "frame of features, row 3.*number_columns"),
        ((EDGES, np.ones((4, 2))), "a path or a data frame, got a ndarray"),
        ((pd.DataFrame(),), "no columns"),
        ((EDGES[:0],), "no edge"),
    ],
)
def test_a_bad_frame_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        model().fit(gclfast.read_graph(*arguments))


def people(kind=nx.Graph):
    graph = kind()
    for node, x, y in (("zoe", [1, 0], "b"), (10, [0, 2], None), ((1, 2), [3, 3], "a")):
        graph.add_node(node, x=x, y=y)
    graph.add_edges_from([("zoe", 10, {"weight": 2}), ((1, 2), 10, {"weight": 4}), ((1, 2), "zoe")])
    return graph


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_a_networkx_graph_keeps_its_order_ids_and_weights(kind):
    graph = Graph.from_networkx(people(kind))
    assert graph.ids.tolist() == ["zoe", "10", "(1, 2)"]
    assert graph.adjacency.toarray().tolist() == [[0, 2, 3], [2, 0, 4], [3, 4, 0]]
    assert dense(graph.features).tolist() == [[1, 0], [0, 2], [3, 3]]
    assert (graph.labels.tolist(), graph.class_names) == ([1, -1, 0], ("a", "b"))
    assert repr(graph) == "Graph(nodes=3, edges=3, features=2, labelled=2, weighted=True)"


def test_a_frame_joins_a_networkx_graph_by_index_and_a_model_by_name():
    source = nx.relabel_nodes(nx.path_graph(4), dict(enumerate([3, 1, 0, 2])))
    frame = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [0.0, 5, 1, 1]})
    fitted = model()
    expected = model().fit_transform(source, frame.to_numpy()[[3, 1, 0, 2]])
    assert torch.equal(fitted.fit_transform(source, frame), expected)
    assert torch.equal(fitted.transform(source, frame.iloc[::-1, ::-1]), expected)
    with pytest.raises(InputError, match="lacks the node '0'"):
        fitted.transform(source, frame[1:])


def test_a_drawings_places_are_neither_features_nor_labels():
    source = nx.path_graph(3)
    for name in "xy":
        nx.set_node_attributes(source, 0.5, name)
    assert repr(Graph.from_networkx(source)) == "Graph(nodes=3, edges=2, features=None)"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda graph: graph.add_node("10"), "same id as text"),
        (lambda graph: graph.add_node("new"), "'new' of the graph lacks the attribute 'x'"),
        (lambda graph: graph.add_node(10, x=[1]), "one shape"),
        (lambda graph: graph.add_edge(10, "zoe", weight="far"), "'zoe' to 10 has the weight 'far'"),
        (lambda graph: graph.add_edge(10, "zoe", weight=-1), "the weight -1"),
        (lambda graph: graph.clear(), "no nodes"),
    ],
)
def test_a_bad_networkx_graph_is_named(change, cause):
    change(source := people())
    with pytest.raises(InputError, match=cause):
        model().fit(source)


def test_words_label_the_nodes_of_any_collection_alike():
    def molecule(atoms, name="label"):
        graph = nx.path_graph(len(atoms))
        nx.set_node_attributes(graph, dict(enumerate(atoms)), name)
        return graph

    fitted = gclfast.GraphEmbedder(width=8, epochs=1)
    rows = fitted.fit_transform([molecule(atoms) for atoms in ("CCO", "NNC", "OON")])
    torch.testing.assert_close(fitted.transform([molecule("NOO")]), rows[2:])
    assert fitted.schema.feature_count == 3
    with pytest.warns(UserWarning, match="'atom' is not used"):
        Collection.from_pyg([molecule("CO", "atom")])
    with pytest.raises(InputError, match="single graph in a list"):
        fitted.fit(molecule("CO"))


@pytest.mark.parametrize("splits", [1, 2])
def test_a_graph_survives_the_way_through_pyg(splits):
    parts = [Split(*np.split(np.roll(np.arange(30), -k)[:27], 3)) for k in range(splits)]
    graph = replace(
        random_graph(30, 5, weighted=True),
        labels=np.arange(30) % 3 - 1,
        ids=np.array([f"n{k}" for k in range(30)], object),
        **{"split": parts[0]} if splits == 1 else {"splits": tuple(parts)},
    )
    data = graph.to_pyg()
    assert data.validate() and data.is_undirected()
    assert_same(back := Graph.from_pyg(data), graph)
    np.testing.assert_array_equal(back.splits or [back.split], parts)
    data.x.zero_(), data.edge_weight.zero_()
    assert_same(back, graph)


@pytest.mark.parametrize("features", [None, NODES[["id", "age"]]])
def test_a_model_does_not_scale_its_graphs_data_again(features):
    graph = gclfast.read_graph(EDGES, features, weight_column="km")
    fitted = model().fit(graph)
    data = graph.to_pyg()
    for form in (data, Data(**data.to_dict()), Batch.from_data_list([data]), Graph.from_pyg(data)):
        torch.testing.assert_close(fitted.transform(form), fitted.transform(graph))


def test_data_keeps_what_a_model_needs_to_know_of_its_columns():
    nodes = NODES[["id", "age", "town"]].assign(age=[30, 40, 50, 21])
    fitted = model().fit(gclfast.read_graph(EDGES, nodes, categorical="town"))
    later = nodes.assign(age=nodes.age * 2, town="Ely")[["id", "town", "age"]]
    graph = gclfast.read_graph(EDGES, later, categorical="town")
    assert torch.equal(fitted.transform(graph.to_pyg()), fitted.transform(graph))
    source, frame = nx.path_graph(3), pd.DataFrame({"a": [1.0, 2, 3], "b": [0.0, 5, 1]})
    expected = fitted.fit_transform(source, frame)
    swapped = Graph.from_networkx(source, frame[["b", "a"]]).to_pyg()
    assert torch.equal(fitted.transform(swapped), expected)


@pytest.mark.parametrize("columns", [["member", "a"], ["a", "member"]])
def test_an_index_and_a_column_that_both_match_the_nodes_are_a_doubt(columns):
    source = nx.path_graph(4)
    frame = pd.DataFrame({"a": [0.5, 1.5, 2.5, 4.5], "member": [2, 0, 3, 1]})[columns]
    for read in (gclfast.read_graph, Graph.from_networkx):
        with pytest.raises(InputError, match=r"'member'.*rename_axis"):
            read(source, frame)
        assert read(source, frame.rename_axis("id")).feature_count == 2
        assert read(source, frame.set_index("member")).features.argmin() == 2


@pytest.mark.parametrize("labels", [pd.Series([*"abab"]), pd.DataFrame([*"abab"])])
def test_columns_without_names_are_not_taken_for_the_labels(labels):
    graph = gclfast.read_graph(nx.path_graph(4), pd.DataFrame(np.eye(4) / 2), labels)
    assert (graph.feature_count, graph.class_names) == (4, ("a", "b"))


def test_vectors_on_the_nodes_are_not_dropped_silently():
    with pytest.raises(InputError, match="from_networkx"):
        gclfast.read_graph(people())
    source = nx.path_graph(3)
    nx.set_node_attributes(source, [1, 2], "feat")
    nx.set_node_attributes(source, {0: 1, 1: np.nan, 2: 0}, "y")
    with pytest.warns(UserWarning, match="'feat' is not used"):
        assert Graph.from_networkx(source).labels.tolist() == [1, -1, 0]


def test_a_collection_survives_the_way_through_pyg_and_through_a_list():
    graphs = gclfast.load_collection("synthetic-rings", graphs=4)
    values = np.arange(graphs.node_count)[:, None]
    graphs = replace(graphs, node_labels=values % 3, node_attributes=np.float32(values))
    for form in (graphs.to_pyg(), [*graphs]):
        assert Collection.from_pyg(form).digest() == graphs.digest()


@pytest.mark.parametrize("index", [3, slice(1, None, 4), [5, 0, 5], np.arange(9) % 2 == 0])
def test_indexing_a_collection_picks_its_graphs(index):
    graphs = gclfast.load_collection("synthetic-rings", graphs=9)
    graphs = replace(graphs, node_labels=np.arange(graphs.node_count)[:, None])
    chosen = np.atleast_1d(np.arange(9)[index])
    expected = Collection.from_pyg([graphs.to_pyg()[k] for k in chosen])
    assert graphs[index].digest() == expected.digest()
    assert graphs[index].labels.tolist() == expected.labels.tolist()
    assert graphs[index].ids.tolist() == graphs.graph_ids[chosen].tolist()


def test_other_containers_get_their_remedy():
    data = HeteroData()
    data["user"].x, data["film"].x = torch.eye(2), torch.eye(2)
    data["user", "film"].edge_index = torch.tensor([[0, 1], [1, 0]])
    with pytest.raises(InputError, match=r"HeteroData.*to_homogeneous"):
        gclfast.GraphEmbedder().fit([data])
    with pytest.raises(InputError, match="read_graph"):
        model().fit(EDGES)
