"""A model finds a data frame's columns by name, as it does a file's."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from gclfast import GraphEmbedder, NodeEmbedder, read_graph
from gclfast.data.graph import Graph
from gclfast.errors import InputError
from support.inputs import random_graph
from support.samples import as_text, assert_same_graph, community_files, put

pytestmark = pytest.mark.filterwarnings("ignore:The loss rose", "error::UserWarning")
DRAWN = random_graph(9, 3, density=1)
GRAPH = Graph.from_scipy(DRAWN.adjacency, DRAWN.features)
ADJACENCY, EDGES = GRAPH.adjacency, np.array(GRAPH.adjacency.nonzero())
FRAME = pd.DataFrame(GRAPH.features, columns=["age", "net income", "size"])
REORDERED = FRAME[["size", "age", "net income"]]


def reloaded(model):
    model.save("model")
    return type(model).load("model")


def fitted(*data):
    return reloaded(NodeEmbedder(width=4, epochs=2).fit(*data))


@pytest.mark.parametrize(
    "given",
    [
        lambda x: (ADJACENCY, x),
        lambda x: (ADJACENCY, pa.table(x)),
        lambda x: (ADJACENCY, pa.record_batch(x)),
        lambda x: (SimpleNamespace(x=x, edge_index=EDGES),),
        lambda x: (Graph.from_scipy(ADJACENCY, x),),
    ],
)
def test_columns_are_found_by_name(given):
    model, expected = fitted(*given(FRAME)), fitted(GRAPH).transform(GRAPH)
    for frame in (FRAME, REORDERED, REORDERED.rename(columns=str.upper).assign(extra=1)):
        assert torch.equal(model.transform(*given(frame)), expected)
    for frame in (FRAME.rename(columns={"age": "years"}), FRAME.add_suffix(" in 2025")):
        with pytest.raises(InputError, match=r"lacks the columns? 'age'"):
            model.transform(*given(frame))
    with pytest.raises(InputError, match="lacks the column 'age'"):
        model.transform(*given(REORDERED.rename(columns={"age": "years"})))


def test_extra_columns_may_hold_text_and_the_callers_data_is_left_alone():
    data = SimpleNamespace(x=REORDERED.assign(name="ann"), edge_index=EDGES)
    model = fitted(ADJACENCY, FRAME)
    assert torch.equal(model.transform(data), model.transform(GRAPH))
    assert list(data.x) == [*REORDERED, "name"]


def test_without_names_on_both_sides_the_order_counts():
    numbered, expected = pd.DataFrame(GRAPH.features), fitted(GRAPH).transform(GRAPH)
    repeated = FRAME.set_axis(["a", "a", "b"], axis=1)
    pairs = [(FRAME, numbered), (numbered, FRAME), (GRAPH.features, FRAME), (repeated, repeated)]
    for trained_on, new in [*pairs, (numbered, numbered[[2, 0, 1]])]:
        assert torch.equal(fitted(ADJACENCY, trained_on).transform(ADJACENCY, new), expected)


def test_a_model_of_a_frame_finds_a_files_columns():
    model = fitted(ADJACENCY, FRAME)
    REORDERED.to_csv("f", index_label="id")
    graph = read_graph(put("e", as_text(EDGES.T)), "f", schema=model.schema)
    torch.testing.assert_close(model.transform(graph), model.transform(GRAPH))
    FRAME.add_prefix("new ").to_csv("f", index_label="id")
    with pytest.raises(InputError, match="lacks the columns 'age'"):
        read_graph("e", "f", schema=model.schema)


@pytest.mark.parametrize(
    "given",
    [
        lambda x: (ADJACENCY, x),
        lambda x: (ADJACENCY, x.rename(str)),
        lambda x: (SimpleNamespace(x=x, edge_index=EDGES),),
        lambda x: (
            SimpleNamespace(
                x=x.rename("ihgfedcba".__getitem__), edge_index=EDGES, ids=[*"ihgfedcba"]
            ),
        ),
        lambda x: (Graph.from_arrays(EDGES, x),),
    ],
)
def test_rows_are_found_by_their_index(given):
    expected = fitted(GRAPH).transform(GRAPH)
    model = fitted(*given(FRAME.sort_values("age")))
    assert torch.equal(model.transform(*given(REORDERED.sort_values("size"))), expected)


@pytest.mark.parametrize("holder", [pd.DataFrame, pa.table, pa.record_batch])
def test_a_model_of_a_file_finds_and_encodes_a_frames_columns(holder):
    frame = FRAME.assign(town=["Rome", "Oslo", None] * 3)
    frame.to_csv("f", index_label="id")
    graph = read_graph(put("e", as_text(EDGES.T)), "f", categorical="town")
    model, frame = fitted(graph), frame[frame.columns[::-1]]
    expected = model.transform(graph)
    torch.testing.assert_close(model.transform(ADJACENCY, holder(frame)), expected)
    with pytest.warns(UserWarning, match="'Bern' in column 'town' did not occur"):
        found = model.transform(ADJACENCY, holder(frame.fillna("Bern")))
    torch.testing.assert_close(found, expected)
    encoded = pd.get_dummies(frame[frame.columns[::-1]], dtype=float)
    with pytest.raises(InputError, match="lacks the column 'town'"):
        model.transform(ADJACENCY, holder(encoded))
    torch.testing.assert_close(model.transform(ADJACENCY, encoded.to_numpy()), expected)


@pytest.mark.parametrize("dtype", [float, int])
def test_whole_graphs_find_their_columns_by_name(dtype):
    def graphs(*frames):
        return [SimpleNamespace(x=(2 * x).astype(dtype), edge_index=EDGES) for x in frames]

    def trained(*frames):
        return reloaded(GraphEmbedder(width=8, epochs=1).fit(graphs(*frames)))

    arrays = GRAPH.features, -GRAPH.features
    expected = trained(*arrays).transform(graphs(*arrays))
    assert json.loads(Path("model/model.json").read_text())["features"]["names"] is None
    model = trained(FRAME, -REORDERED)
    assert torch.equal(model.transform(graphs(REORDERED, -FRAME)), expected)
    with pytest.raises(InputError, match="lacks the column 'age'"):
        model.transform(graphs(FRAME.drop(columns="age")))
    with pytest.raises(InputError, match="graph 1 has the columns"):
        trained(FRAME, REORDERED.rename(columns={"age": "years"}))
    renamed = FRAME.add_prefix("other ")
    with pytest.raises(InputError, match="graph 1 has the columns"):
        model.transform(graphs(FRAME, renamed))
    with pytest.raises(InputError, match="lacks the columns 'age'"):
        model.transform(graphs(renamed, renamed))
    assert torch.equal(model.transform(graphs(FRAME[::-1], -FRAME.sort_values("age"))), expected)


def test_a_number_names_a_column_as_its_text_does():
    community_files()
    files = "edges.csv", "features.csv"
    numbers = {"id_column": 1, "source_column": 2, "target_column": 1, "label_column": np.int64(4)}
    texts = {name: str(number) for name, number in numbers.items()}
    found = read_graph(*files, **numbers, weight_column=3, categorical=[2], drop_columns=3)
    expected = read_graph(*files, **texts, weight_column="3", categorical="2", drop_columns=["3"])
    assert_same_graph(found, expected)
    assert fitted(found).schema == fitted(expected).schema
    np.save("rows.npy", GRAPH.features)
    put("e", as_text(EDGES.T))
    assert_same_graph(*(read_graph("e", "rows.npy", row_ids=first) for first in (0, "0")))
    for odd in (4.0, True, ["member"]):
        with pytest.raises(InputError, match="label_column takes a name or a whole number"):
            read_graph(*files, label_column=odd)
