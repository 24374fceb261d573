"""Every format gives the graph of the CSV files."""

import gzip
import io
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io as scipy_io
from scipy import sparse

from gclfast import GclfastError, TextFormat, read_graph
from gclfast.features.nodes import Features, prepared
from support.samples import assert_same_graph, community_files, dense, pairs_of, put

BANNER = "%%MatrixMarket matrix coordinate"


@pytest.fixture
def tables():
    community_files(prefix="")
    return [pd.read_csv(f"{name}.csv") for name in ("edges", "features", "labels")]


def test_parquet(tables):
    edges, features, labels = tables
    edges.astype({"source": float}).sample(frac=1, random_state=0).to_parquet("e")
    features.astype({"member": bool}).set_index("id").to_parquet("f")
    labels.astype({"label": "category"}).to_parquet("l")
    expected = read_graph("edges.csv", "features.csv", "labels.csv", weight_column="weight")
    assert_same_graph(read_graph("e", "f", "l", weight_column="weight"), expected)

    vectors = pd.DataFrame({"id": features["id"], "v": features.to_numpy()[:, 1:].tolist()})
    vectors.to_parquet("f")
    assert_same_graph(read_graph("e", "f", "l", weight_column="weight"), expected)


def test_parquet_faults(tables):
    tables[1].to_parquet("f")
    with pytest.raises(GclfastError, match="not valid Parquet"):
        read_graph(put("e", Path("f").read_bytes()[:-20]))


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml])
@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiDiGraph])
def test_gml_and_graphml(tables, write, kind):
    network = kind()
    network.add_nodes_from((node, {"team": team, "age": 3}) for node, team in tables[2].to_numpy())
    network.add_weighted_edges_from(tables[0].itertuples(index=False))
    write(network, "g.gz")
    expected = read_graph("edges.csv", None, "labels.csv", weight_column="weight")
    assert_same_graph(read_graph("g.gz", label_column="team", weight_column="weight"), expected)


GML = """Creator "a tool"
graph
[
  node [ id 5 label "Zoë" ] node [ id 6 label "Al" ]
  node [ id 7 label "Bo" ] node [ id 8 label "X" ]
  edge [ source 5 target 6 value 1e-05 ] edge [ source 6 target 5 value 1e-05 ]
  edge [ source 6 target 7 value 3e-05 ]
]
"""


def test_gml_with_repeats_exponents_and_an_isolated_node():
    graph = read_graph(put("g", GML), weight_column="value")
    assert graph.ids.tolist() == ["5", "6", "7", "8"]
    np.testing.assert_allclose(dense(prepared(graph).adjacency)[1], [0.5, 0, 1.5, 0], rtol=1e-6)


def test_gml_nodes_join_on_an_attribute_once_it_is_named():
    put("g", GML), put("l", "name,class\nZoë,a\nAl,b\nBo,a\n")
    with pytest.raises(GclfastError, match="--id-column label"):
        read_graph("g", None, "l")
    graph = read_graph("g", None, "l", id_column="label")
    assert dict(zip(graph.ids, graph.labels, strict=True)) == {"Al": 1, "Bo": 0, "X": -1, "Zoë": 0}


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("storage", [np.array, sparse.coo_array])
def test_matrix_market(symmetry, storage):
    matrix = np.array([[0, 1, 0, 0], [1, 0, 3, 0], [0, 3, 0, 0], [0, 0, 0, 0.0]])
    scipy_io.mmwrite("m.mtx", storage(matrix), symmetry=symmetry)
    put("m.gz", gzip.compress(Path("m.mtx").read_bytes()))
    graph = read_graph("m.gz", weight_column="weight")
    assert graph.ids.tolist() == ["1", "2", "3", "4"]
    np.testing.assert_allclose(dense(graph.adjacency), matrix)


def test_matrix_market_numbers_an_array_from_1():
    np.save("f.npy", np.array([1, 0, 0]))
    graph = read_graph(put("m", f"{BANNER[1:]} Pattern general\n3 3 1\n1 2\n"), "f.npy")
    assert pairs_of(graph) == [("1", "2")]
    assert dense(graph.features).ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m", f"{BANNER} pattern general\n{10**12} {10**12} 1\n1 2\n", "1,000,000,000,000 nodes"),
        ("m", f"{BANNER} pattern general\n{2 * 10**9} {2 * 10**9} 1\n1 2\n", "GB of memory"),
        ("m", f"{BANNER} pattern general\n3 3 {10**12}\n1 2\n", "declares .* entries"),
        ("m", f"{BANNER} pattern general\n3 3 2\n1 2\n", "not valid Matrix Market"),
        ("m", f"{BANNER} pattern general\n3 3 1\n0 2\n", "not valid Matrix Market"),
        ("m", f"{BANNER} real general\n3 3 1\n1 2 0,5\n", "commas"),
        ("m.mtx", "3 3 1\n1 2 1\n", "does not open with"),
        ("g", "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "not valid GML"),
        ("g", "graph [ ]", "no edge"),
        ("g", "<graphml><graph><node id='a'/>", "not valid GraphML"),
        (
            "g",
            "<graphml><graph><node id='a'/><edge source='a'/></graph></graphml>",
            "without an end",
        ),
        ("g", "<graphml><graph/><graph/></graphml>", "2 graphs"),
        ("g", "<!DOCTYPE g [<!ENTITY a 'b'>]><graphml/>", "entities"),
    ],
)
def test_faulty_networks(name, text, cause):
    with pytest.raises(GclfastError, match=cause):
        read_graph(put(name, text))


@pytest.mark.parametrize(
    "write",
    [
        np.save,
        np.savez_compressed,
        lambda file, x: np.savez(file, ids=np.arange(len(x))[::-1], embeddings=x[::-1]),
        lambda file, x: sparse.save_npz(file, sparse.csr_matrix(x)),
        lambda file, x: sparse.save_npz(file, sparse.coo_array(x)),
    ],
)
def test_arrays_give_the_features_of_the_table(tables, write):
    tables[1].loc[4, "score"] = np.nan
    tables[1].to_csv("features.csv", index=False)
    with open("f", "wb") as file:
        write(file, tables[1].to_numpy()[:, 1:])
    assert_same_graph(read_graph("edges.csv", "f"), read_graph("edges.csv", "features.csv"))


@pytest.mark.parametrize(
    ("edges", "row_ids", "marked"),
    [
        ("1,2\n", "0", "0"),
        ("1,2\n", "1", "1"),
        ("c,b\nb,a\n", "sorted", "a"),
        ("c,b\nb,a\n", "i", "c"),
    ],
)
def test_rows_without_ids_are_never_guessed(edges, row_ids, marked):
    np.save("f.npy", np.array([1, 0, 0]))
    put("e", edges), put("i", "c\na\nb\n")
    with pytest.raises(GclfastError, match="--row-ids"):
        read_graph("e", "f.npy")
    graph = read_graph("e", "f.npy", row_ids=row_ids)
    assert graph.ids[dense(graph.features).argmax()] == marked


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize("write", [np.save, np.savez])
def test_nothing_is_unpickled(write):
    with open("f", "wb") as file:
        write(file, np.array([Trap(), Trap()]))
    with pytest.raises(GclfastError, match="never opened"):
        read_graph(put("e", "0,1\n"), "f")
    assert not Path("unpickled").exists()


def test_faulty_arrays():
    put("e", "0,1\n")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 4)}
    )
    with pytest.raises(GclfastError, match="cut short"):
        read_graph("e", put("f", header.getvalue()))
    np.savez("f", format="csr", shape=[2, 2], data=[1], indices=[9], indptr=[0, 1, 1])
    with pytest.raises(GclfastError, match="not valid NumPy data"):
        read_graph("e", "f.npz")
    sparse.save_npz("f", sparse.coo_array((10**12, 2)))
    with pytest.raises(GclfastError, match="at most"):
        read_graph("e", "f.npz")
    np.save("f", np.zeros((2, 2, 2)))
    with pytest.raises(GclfastError, match=r"shape \(2, 2, 2\)"):
        read_graph("e", "f.npy")


def test_json_lists_of_indices():
    put("f", json.dumps({"b": [3, 0, 3], "a": [], "c": [1]}).encode("utf-16"))
    graph = read_graph(put("e", "a,b\n"), "f")
    assert dense(graph.features).tolist() == [[0, 0, 0, 0], [1, 0, 0, 1], [0, 1, 0, 0]]
    fitted = Features.fit(graph)
    with pytest.warns(UserWarning, match="beyond the model's"):
        later = fitted.prepare(read_graph("e", put("f", '{"a": [1, 9], "b": [0]}')))
    assert dense(later.features).tolist() == [[0, 1, 0, 0], [1, 0, 0, 0]]
    narrow = fitted.prepare(read_graph("e", put("f", '{"a": [1], "b": [0]}')))
    assert narrow.digest() == later.digest()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": [0.5]}', "not a feature index"),
        ('{"a": [-1]}', "not a feature index"),
        ('{"a": 3}', "list of indices"),
        ('{"a": [1], "a": [2]}', "repeats the id"),
        ('{"a": [0, 1, 0, 0], "b": [1, 1, 0, 1]}', "like values"),
        ('{"a": [1000000000000]}', "at most"),
        ('{"a": [1', "not valid JSON"),
        ("[[1], [2]]", "must map ids"),
    ],
)
def test_faulty_json(text, cause):
    with pytest.raises(GclfastError, match=cause):
        read_graph(put("e", "a,b\n"), put("f.json", text))


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_a_workbook_gives_the_graph_of_its_csv_files(tables, suffix):
    if suffix == "ods" and pd.__version__.startswith("2.1."):
        pytest.skip("This pandas writes text into the attribute for an .ods cell's number.")
    with pd.ExcelWriter(f"book.{suffix}") as book:
        for name, table in zip(("Edges", "nodes", "answers"), tables, strict=True):
            table.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
    expected = read_graph("edges.csv", "features.csv", "labels.csv", weight_column="weight")
    files, forms = [f"book.{suffix}"] * 3, {"labels": TextFormat(sheet="answers")}
    assert_same_graph(read_graph(*files, weight_column="weight", formats=forms), expected)
    with pytest.raises(GclfastError, match=r"'Edges', 'nodes', 'answers'\. Name one with --sheet"):
        read_graph(files[0], formats={"edges": TextFormat(sheet="links")})


def write_sif(graph, path):
    put(
        path,
        "".join(
            f"{u} pp {' '.join(map(str, graph[u]))}\n" if graph[u] else f"{u}\n" for u in graph
        ),
    )


def write_mat(graph, path):
    scipy_io.savemat(path, {"Problem": {"A": nx.to_scipy_sparse_array(graph, dtype=float)}})


@pytest.mark.parametrize(
    ("path", "write", "first"),
    [
        ("g.gexf", nx.write_gexf, 0),
        ("g.net", nx.write_pajek, 1),
        ("g.adjlist", nx.write_adjlist, 0),
        ("g.sif", write_sif, 0),
        ("g.mat", write_mat, 1),
        ("g.npz", lambda graph, path: sparse.save_npz(path, nx.to_scipy_sparse_array(graph)), 0),
        ("g.npy", lambda graph, path: np.save(path, nx.to_numpy_array(graph)), 0),
    ],
)
def test_whole_graph_formats_keep_an_isolated_node(path, write, first):
    network = nx.lollipop_graph(4, 3)
    network.add_node(7)
    write(network, path)
    graph = read_graph(path)
    assert graph.ids.tolist() == [str(first + node) for node in network]
    np.testing.assert_array_equal(dense(graph.adjacency), nx.to_numpy_array(network))


@pytest.mark.parametrize("turn", [np.array, np.transpose])
def test_an_array_of_edges(turn):
    np.save("e.npy", turn([[1, 2], [2, 3], [3, 1]]))
    assert pairs_of(read_graph("e.npy")) == [("1", "2"), ("1", "3"), ("2", "3")]


def test_pajek_with_all_its_sections():
    vertices = '*Network n\n*Vertices 6 2\n1 "Same name"\n2 "Same name" 0.1 0.2\n'
    put("g", vertices + '*Arcs :1 "likes"\n1 3 NaN\n% note\n*Edges\n2 3 4\n*Edgeslist\n2 4 5\n')
    assert pairs_of(read_graph("g")) == [("1", "3"), ("2", "3"), ("2", "4"), ("2", "5")]
    assert dense(read_graph("g", weight_column="weight").adjacency)[1].tolist() == [
        0,
        0,
        4,
        1,
        1,
        0,
    ]
    with pytest.raises(GclfastError, match="line 3 needs vertices from 1 to 2"):
        read_graph(put("g", "*Vertices 2\n*Edges\n1 3\n"))


def test_what_igraph_and_yed_write():
    gml = "graph [ node [ id 0 x NaN ] node [ id 1 x -Inf ] edge [ source 0 target 1 ] ]"
    assert read_graph(put("g", gml)).edge_count == 1
    keys = (
        '<key id="n" for="node" attr.name="name" attr.type="double"/>'
        '<key id="b" for="node" attr.name="ok" attr.type="boolean"/>'
    )
    node = '<node id="{0}"><data key="n">{0}0.0</data><data key="b"> false </data>{1}</node>'.format
    inner = f'<graph>{node(3, "")}{node(4, "")}<edge source="3" target="4"/></graph>'
    outer = f'<graph>{node(1, "")}{node(2, inner)}<edge source="1" target="3"/></graph>'
    graph = read_graph(put("g", f"<graphml>{keys}{outer}</graphml>"), id_column="name")
    assert (graph.node_count, pairs_of(graph)) == (4, [("10", "30"), ("30", "40")])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"RDX3\nX\n", "an R data file"),
        (b"MATLAB 7.3 MAT-file" + bytes(200), "MATLAB data up to version 7"),
        (b"digraph G {\na -> b\n}\n", "DOT"),
    ],
)
def test_what_is_not_read_is_named(content, name):
    with pytest.raises(GclfastError, match=name):
        read_graph(put("e", content))
