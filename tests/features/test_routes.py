"""A graph keeps what it was given, and a model treats the same data alike by every route."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

from gclfast import Graph, InputError, NodeEmbedder, read_graph
from support.samples import dense, put, start_python

pytestmark = pytest.mark.filterwarnings("ignore:The loss rose", "error::UserWarning")
RANDOM = np.random.default_rng(0)
WEIGHTS = np.triu(RANDOM.integers(20, size=(10, 10)), 1)
ADJACENCY = sparse.coo_array(WEIGHTS)
EDGES = pd.DataFrame({"source": ADJACENCY.row, "target": ADJACENCY.col, "weight": ADJACENCY.data})
NODES = pd.DataFrame(RANDOM.integers(5, size=(10, 3)) * [1, 1000, 7], columns=["a", "b", "c"])


def model(preset="best"):
    return NodeEmbedder(preset=preset, width=4, epochs=2, device="cpu")


def read(nodes=NODES, **options):
    EDGES.to_csv("edges.csv", index=False)
    nodes.to_csv("nodes.csv", index_label="id")
    return read_graph("edges.csv", "nodes.csv", weight_column="weight", **options)


def test_direction_relations_times_and_text_survive_a_read():
    put("e", "from,to,relation,time\nb,a,pays,2024-05-01\nb,a,calls,2024-05-02\nc,c,pays,2024-06\n")
    graph = read_graph("e", put("f", "id,bio\nc,Keeps bees\na,Plays chess\nb,\n"))
    assert graph.ids[graph.edges.ends].tolist() == [["b", "b", "c"], ["a", "a", "c"]]
    assert graph.edges.ends.dtype == np.int32
    assert {name: values.to_pylist() for name, values in graph.edges.columns.items()} == {
        "relation": ["pays", "calls", "pays"],
        "time": ["2024-05-01", "2024-05-02", "2024-06"],
    }
    (bio,) = graph.table.columns
    assert [[*bio.words, None][code] for code in bio.values[graph.table.rows]] == [
        "Plays chess",
        None,
        "Keeps bees",
    ]


def test_containers_keep_direction_and_relations():
    graph = Graph.from_networkx(nx.DiGraph([(0, 1), (2, 1)]))
    assert (graph.edges.directed, graph.edges.ends.tolist()) == (True, [[0, 2], [1, 1]])
    data = Data(edge_index=torch.tensor([[0, 2], [1, 1]]), edge_type=torch.tensor([4, 7]))
    data.num_nodes = 3
    assert Graph.from_pyg(data).edges.columns["edge_type"].tolist() == [4, 7]


def test_hiding_a_pair_removes_its_repeats_in_both_directions():
    graph = read_graph(put("e", "from,to,w,k\na,b,1,p\nb,a,2,q\nb,c,3,r\n"), weight_column="w")
    rest = graph.without_edges(np.array([[0], [1]]))
    assert dense(rest.adjacency).tolist() == [[0, 0, 0], [0, 0, 3], [0, 3, 0]]
    assert rest.edges.columns["k"].to_pylist() == ["r"]


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_a_file_a_frame_and_an_array_give_the_same_embeddings(preset):
    expected = model(preset).fit_transform(read())
    frames = read_graph(EDGES, NODES.rename_axis("id"), weight_column="weight")
    for data in ((frames,), (ADJACENCY, NODES), (frames.to_pyg(),)):
        assert torch.equal(model(preset).fit_transform(*data), expected)
    # Only the papers' model takes arrays as they are.
    of_arrays = model(preset).fit_transform(ADJACENCY, NODES.to_numpy())
    assert torch.equal(of_arrays, expected) == (preset == "best")


def test_a_graph_that_was_read_without_the_schema_is_embedded_alike():
    nodes = NODES.assign(zip=["01", "20"] * 5, member=["yes"] * 3 + ["no"] * 7, town=[*"pqrst"] * 2)
    fitted = model().fit(read(nodes, categorical=["zip", "member", "town"]))
    later = nodes.assign(a=nodes.a + 9, c=None, town="q", bio="free text").iloc[:, ::-1]
    expected = fitted.transform(read(later, schema=fitted.schema))
    assert torch.equal(fitted.transform(read(later)), expected)
    assert not torch.equal(fitted.transform(read(nodes)), expected)
    with pytest.raises(InputError, match="line 2: 'many' in column 'b' is not a number"):
        fitted.transform(read(later.assign(b="many")))


def test_a_kind_of_column_from_a_later_version_is_named():
    model().fit(read()).save("model")
    path = Path("model/model.json")
    description = json.loads(path.read_text())
    description["features"]["kinds"][0]["kind"] = "images"
    path.write_text(json.dumps(description))
    with pytest.raises(InputError, match="'images', which this gclfast does not know"):
        NodeEmbedder.load("model")


def test_fitting_on_arrays_loads_no_library_of_tables():
    program = (
        "import sys, gclfast; graph = gclfast.load_dataset('synthetic', nodes=50);"
        "gclfast.NodeEmbedder(width=4, epochs=1).fit_transform(graph);"
        "print(sorted({'pandas', 'pyarrow', 'sklearn'} & set(sys.modules)))"
    )
    assert start_python("-c", program).communicate()[0].strip() == "[]"
