"""A given split is used wherever it stands, and is never a feature."""

import networkx as nx
import pandas as pd
import pytest

from gclfast import InputError, read_collection, read_graph

PARTS = ["train", "Test", "val", "train", None, "test"]
EXPECTED = [[0, 3], [2], [1, 5]]
CLASSES, NUMBERS = [*"xyxyxy"], [0.5, 1.25, 2.5, 3.75, 4.5, 5.25]
IDS = [*"abcdef"]
EDGES = pd.DataFrame({"source": IDS[:-1], "target": IDS[1:]})


def parts(data):
    return [part.tolist() for part in data.split]


def tables(place, y, name="split", cells=PARTS):
    """Return a collection's three tables, with the split in one of them."""
    found = {
        "edges": pd.DataFrame({"graph": IDS * 2, "source": 0, "target": [1] * 6 + [2] * 6}),
        "nodes": pd.DataFrame({"graph": IDS * 3, "id": sorted([0, 1, 2] * 6), "mass": range(18)}),
        "labels": pd.DataFrame({"graph": IDS, "label": y}),
    }
    found[place].insert(1, name, cells * (len(found[place]) // len(cells)))
    return found.values()


@pytest.mark.parametrize("y", [CLASSES, NUMBERS])
@pytest.mark.parametrize("place", ["edges", "nodes", "labels"])
@pytest.mark.parametrize("name", [None, "fold"])
def test_a_collection_has_its_split_from_any_table(place, y, name):
    found = read_collection(*tables(place, y, name or "split"), split_column=name)
    assert (parts(found), found.feature_names, found.edge_count) == (EXPECTED, ("mass",), 12)


@pytest.mark.parametrize("y", [CLASSES, NUMBERS])
def test_molecules_have_their_split(y):
    frame = pd.DataFrame({"id": IDS, "smiles": ["C" * k for k in range(1, 7)], "split": PARTS})
    assert parts(read_collection(frame.assign(y=y))) == EXPECTED
    assert parts(read_collection(frame, labels=pd.DataFrame({"id": IDS, "y": y}))) == EXPECTED


@pytest.mark.parametrize("y", [CLASSES, NUMBERS])
@pytest.mark.parametrize("name", [None, "fold"])
def test_nodes_have_their_split_from_any_table(y, name):
    features = pd.DataFrame({"id": IDS, "age": range(6)})
    labels, split = pd.DataFrame({"id": IDS, "label": y}), {name or "split": PARTS}
    network = nx.path_graph(IDS)
    given = {node: part for node, part in zip(IDS, PARTS, strict=True) if part}
    nx.set_node_attributes(network, given, name or "split")
    for graph in (
        read_graph(EDGES, features, labels.assign(**split), split_column=name),
        read_graph(EDGES, features.assign(**split), labels, split_column=name),
        read_graph(EDGES, features.assign(**split), labels.assign(**split), split_column=name),
        read_graph(EDGES, features.assign(y=y, **split), label_column="y", split_column=name),
        read_graph(network, features, labels, split_column=name),
    ):
        assert (parts(graph), graph.feature_count) == (EXPECTED, 1)


@pytest.mark.parametrize(
    ("cells", "wrong"),
    [
        (["train", "val", "tset"], "row 3: 'tset'"),
        (["train", "train", "holdout"], "row 3: 'holdout'"),
        (["test", "fit", "fit"], "row 2: 'fit'"),
        (["test", "trian", "trian"], "row 2: 'trian'"),
    ],
)
def test_a_wrong_cell_is_named(cells, wrong):
    labels = pd.DataFrame({"id": IDS, "label": NUMBERS, "split": cells * 2})
    with pytest.raises(InputError, match=wrong):
        read_graph(EDGES, None, labels)
    with pytest.raises(InputError, match=wrong):
        read_collection(*tables("nodes", CLASSES, cells=cells))


@pytest.mark.parametrize("cells", [["test", "control"], ["bus", "train", "car"], [2, 1.5]])
def test_a_column_of_other_things_is_no_split(cells):
    found = read_collection(*tables("nodes", CLASSES, cells=cells))
    assert (found.split, found.feature_names) == (None, ("split", "mass"))


def test_a_graph_is_in_one_part():
    with pytest.raises(InputError, match=r"row 12: 'train' .* the graph 'f'"):
        read_collection(*tables("edges", CLASSES, cells=[*PARTS, *PARTS[:-1], "train"]))
    # Here it is the edges that are split.
    assert (
        read_collection(*tables("edges", CLASSES, cells=["train"] * 6 + ["test"] * 6)).split is None
    )


def test_a_named_split_must_exist():
    with pytest.raises(InputError, match="has a column 'fold'"):
        read_collection(*tables("labels", CLASSES), split_column="fold")
    with pytest.raises(InputError, match="has a column 'fold'"):
        read_graph(EDGES, None, pd.DataFrame({"id": IDS, "y": CLASSES}), split_column="fold")


def test_labels_named_like_an_end_leave_the_edges_alone():
    edges, _, labels = tables("nodes", CLASSES)
    labels = labels.rename(columns={"label": "target"})
    found = read_collection(edges.assign(order=7), None, labels, label_column="target")
    assert (found.node_count, found.edge_count) == (18, 12)
