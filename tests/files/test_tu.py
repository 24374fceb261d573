import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from gclfast import load_collection, load_dataset, read_collection
from gclfast.errors import InputError
from support.collections import rings, write_tu
from support.server import served

__all__ = ["served"]
FILES = {
    "A": "1, 2\n2, 1\n2, 3\n5, 6\n",
    "graph_indicator": "1\n1\n1\n2\n3\n3\n",
    "graph_labels": "1\n-1\n1\n",
    "node_labels": "0\n1\n2\n3\n4\n5\n",
    "node_attributes": "0.5, 1\n1.5, 2\n2.5, 3\n3.5, 4\n4.5, 5\n5.5, 6\n",
}
MOLECULES = {
    "raw/num-node-list": "3\n1\n2\n",
    "raw/num-edge-list": "2\n0\n1\n",
    "raw/edge": "0,1\n1,2\n0,1\n",
    "raw/node-feat": "5,0\n5,1\n6,0\n7,0\n5,0\n5,0\n",
    "raw/graph-label": "1\n0\n1\n",
    "split/scaffold/train": "2\n",
    "split/scaffold/valid": "0\n",
    "split/scaffold/test": "1\n",
}


def assert_is_the_toy(collection):
    rows, columns = collection.adjacency.nonzero()
    assert (rows.tolist(), columns.tolist()) == ([0, 1, 1, 2, 4, 5], [1, 0, 2, 1, 5, 4])
    assert collection.offsets.tolist() == [0, 3, 4, 6]
    assert collection.labels.tolist() == [1, 0, 1]


def assert_is_the_tu_toy(collection):
    assert_is_the_toy(collection)
    assert collection.node_labels[:, 0].tolist() == list(range(6))
    assert collection.node_attributes.tolist() == [[k + 0.5, k + 1] for k in range(6)]
    assert (collection.graph_ids.tolist(), collection.class_names) == (["1", "2", "3"], ("-1", "1"))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(", ", "\t"),
        lambda text: text.replace(", ", ";").replace("\n", ";\n \n"),
        lambda text: text.replace(", ", "   "),
        lambda text: text.replace("\n", ".0e0\n"),
        lambda text: '"' + text.replace(", ", '", "').replace("\n", '"\n"')[:-1],
    ],
    ids=["plain", "windows", "utf-16", "tabs", "spreadsheet", "spaces", "savetxt", "quoted"],
)
def test_the_way_that_files_are_written_makes_no_difference(rewrite):
    texts = {name: rewrite(text) for name, text in FILES.items()}
    assert_is_the_tu_toy(read_collection(write_tu("toy", **texts)))


def test_a_zip_is_read_in_place_and_a_folder_at_any_usual_depth():
    write_tu("data/TOY/raw", **FILES)
    shutil.make_archive("toy", "zip", "data")
    with zipfile.ZipFile("toy.zip", "a") as archive:
        archive.writestr("__MACOSX/TOY/raw/._TOY_A.txt", b"\0\5")
    before = set(Path().rglob("*"))
    for path in ("toy.zip", "data", "data/TOY", "data/TOY/raw"):
        assert_is_the_tu_toy(read_collection(path))
    assert set(Path().rglob("*")) == before


def test_a_graphs_nodes_need_not_be_listed_together():
    order = [4, 0, 3, 1, 5, 2]
    texts = {
        name: "".join(FILES[name].splitlines(True)[node] for node in order)
        for name in ("graph_indicator", "node_labels", "node_attributes")
    }
    assert_is_the_tu_toy(read_collection(write_tu("toy", **FILES | texts | {"A": "2,4\n4,6\n1,5"})))


def test_files_that_are_not_used_as_numbers_may_hold_any():
    texts = {"graph_labels": "0.25\n-3\n1\n", "edge_attributes": "1\nnan\n2\ninf\n"}
    collection = read_collection(write_tu("toy", **FILES | texts))
    assert (len(collection), collection.edge_count, collection.labels) == (3, 3, None)
    assert collection.targets.tolist() == [0.25, -3, 1]


def test_edges_alone_suffice_and_an_early_end_is_noted():
    collection = read_collection(
        write_tu("toy", A="1, 2", graph_indicator=FILES["graph_indicator"])
    )
    assert (len(collection), collection.edge_count, collection.labels) == (3, 1, None)
    assert "no edges from graph 2 on" in collection.notes[-1]
    assert len(read_collection(write_tu("toy", **FILES)).notes) == 1


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"node_labels": "0\n1\n"}, "node_labels.txt has 2 rows.*indicator.txt has 6 nodes"),
        ({"node_attributes": "1\n" * 7}, "attributes.txt has 7 rows.*6 nodes"),
        ({"graph_labels": "0\n1\n"}, "graph_labels.txt has 2 rows.*3 graphs"),
        ({"edge_labels": "0\n" * 5}, "edge_labels.txt has 5 rows.*A.txt has 4 edges"),
        ({"A": "1, 2\n\n3, 4\n"}, "line 3 is an edge between two graphs: node 3 of graph 1 and"),
        ({"A": "1, 2\n0, 1\n"}, "line 2 names node 0.*counts from 1"),
        ({"A": "6, 7\n"}, "line 1 names node 7.*cut short"),
        ({"A": "from, to\n1, 2\n"}, "line 1: 'from' is not a finite number.*no header"),
        ({"A": "1, 2\n2"}, "line 2 has 1 values"),
        ({"A": "1, 2, 1\n"}, "has 3 values, where 2"),
        ({"A": "1, 4294967298\n"}, "not a whole number of a possible size"),
        ({"node_labels": "1\n0.5\n1\n1\n1\n1\n"}, "line 2: '0.5' is not a whole number"),
        ({"node_attributes": "1\n1\nnan\n1\n1\n1\n"}, "line 3: 'nan' is not a finite"),
        ({"node_attributes": "1,5;2,5\n" * 6}, "'1,5' is not a finite number"),
        ({"node_labels": b"\xff\xd8\xff\0\n"}, "not valid UTF-8"),
        ({"graph_indicator": "1\n1\n1\n3\n4\n4\n"}, "gives graph 2 no nodes"),
        ({"graph_indicator": "\n"}, "is empty"),
        ({"graph_indicator": None}, "graph_indicator.txt is missing"),
        ({"A": ""}, "A.txt is empty"),
        ({"A": None}, "no file named like NAME_A.txt"),
    ],
)
def test_a_fault_in_tu_files_is_named(texts, cause):
    with pytest.raises(InputError, match=cause):
        read_collection(write_tu("toy", **FILES | texts))


def test_a_wrong_path_is_named():
    write_tu("two/a", **FILES), write_tu("two/b", rings())
    content = Path(shutil.make_archive("whole", "zip", "two/b")).read_bytes()
    Path("short.zip").write_bytes(content[:-40])
    Path("damaged.zip").write_bytes(content[:80] + bytes(10) + content[90:])
    causes = {
        "absent": "Cannot read",
        "two": "holds 2 data sets",
        "two/a/TOY_A.txt": "For TU files, pass their folder",
        "short.zip": "neither a folder nor a whole zip",
        "damaged.zip": "damaged",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_collection(path)


def write_molecules(folder, **texts):
    for stem, text in (MOLECULES | texts).items():
        path = Path(folder, f"{stem}.csv.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()))


def test_named_collections_are_downloaded_once_and_stay_zipped(served):
    write_molecules("unpacked/hiv"), write_tu("tu/MUTAG", **FILES)
    shutil.make_archive("served/hiv", "zip", "unpacked")
    shutil.make_archive("served/MUTAG", "zip", "tu")
    served |= {path.name: path.read_bytes() for path in Path("served").iterdir()}
    for _ in range(2):
        molecules, mutag = (load_collection(name, "root") for name in ("ogbg-molhiv", "Mutag"))
        served.clear()
    assert_is_the_toy(molecules), assert_is_the_toy(mutag)
    assert [part.tolist() for part in molecules.split] == [[2], [0], [1]]
    assert mutag.graph_ids.tolist() == ["0", "1", "2"]
    assert {path.name for path in Path("root").glob("*/*")} == {"hiv.zip", "MUTAG.zip"}
    with pytest.raises(InputError, match=r"REDDIT-MULTI-5K\.zip by hand and put it at root/TU"):
        load_collection("reddit-multi-5k", "root")
    with pytest.raises(InputError, match="load_collection"):
        load_dataset("mutag", "root")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"raw/edge": "0,1\n1,3\n0,1\n"}, "line 2 is an edge that leaves its graph"),
        ({"raw/node-feat": "5,0\n"}, "has 1 rows.*6 nodes"),
        ({"split/scaffold/test": "2\n"}, "in another part of the split"),
    ],
)
def test_a_fault_in_ogb_files_is_named(texts, cause):
    write_molecules("root/OGB/ogbg_molhiv", **texts)
    with pytest.raises(InputError, match=cause):
        load_collection("ogbg-molhiv", "root")


def test_mutag_is_what_pyg_reads(data_root):
    from torch_geometric.io import read_tu_data

    if not (data_root / "TU/MUTAG/raw").is_dir():
        pytest.skip("GCLFAST_DATA has no TU/MUTAG/raw")
    ours = load_collection("mutag", data_root)
    data, slices, _ = read_tu_data(str(data_root / "TU/MUTAG/raw"), "MUTAG")
    edges = data.edge_index + slices["x"][:-1].repeat_interleave(slices["edge_index"].diff())
    assert np.array_equal(ours.adjacency.nonzero(), edges)
    assert np.array_equal(ours.offsets, slices["x"]) and np.array_equal(ours.labels, data.y)
    assert np.array_equal(ours.node_labels[:, 0], data.x.argmax(1))
