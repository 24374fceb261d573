"""Training does not depend on the units of the features and of the weights."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import gclfast
from gclfast import GraphEmbedder, NodeEmbedder
from gclfast.data.graph import Graph
from gclfast.errors import InputError
from gclfast.scores.nodes.probe import linear_probe
from support.collections import as_pyg, rings
from support.inputs import random_graph
from support.samples import as_text, put

pytestmark = pytest.mark.filterwarnings("ignore:The loss rose", "error::UserWarning")
SMALL = {"preset": "paper", "width": 8, "epochs": 4, "device": "cpu"}
tiny = st.floats(-30, -2.5).map(lambda power: 10**power)
far_from_1 = st.one_of(tiny, tiny.map(lambda unit: 1 / unit))


def in_unit_sizes(density, seed=0):
    """Return an adjacency whose median weight is 1, and features whose median row has length 1."""
    graph = random_graph(41, 20, density, seed, weighted=True)
    lengths = np.linalg.norm(sparse.csr_array(graph.features).toarray(), axis=1)
    adjacency, features = graph.adjacency.astype(float), graph.features.astype(float)
    length = np.median(lengths[lengths > 0] ** 2) ** 0.5
    return adjacency / np.median(adjacency.data), features / length


def assert_close(found, expected, tolerance=1e-3):
    assert (found - expected).norm() <= tolerance * expected.norm()


@settings(max_examples=15)
@given(tiny | st.just(1), far_from_1 | st.just(1), st.sampled_from([0.05, 1]), st.integers(1, 3))
def test_rescaled_arrays_give_the_same_embeddings_of_new_graphs(size, weight, density, layers):
    (adjacency, features), new = in_unit_sizes(density), random_graph(20, 20, density, 1, True)
    options = SMALL | {"layers": layers, "readout": "output+own"}
    expected = NodeEmbedder(**options).fit(adjacency, features).transform(new)
    model = NodeEmbedder(**options).fit(adjacency * weight, features * size)
    assert_close(model.transform(new.adjacency * weight, new.features * size), expected)


@pytest.mark.parametrize("weight", [1e-3, 1e3])
def test_a_graph_without_weights_has_typical_edges(weight):
    (adjacency, features), new = in_unit_sizes(1), random_graph(20, 20, 1, 1)
    expected = NodeEmbedder(**SMALL).fit(adjacency, features).transform(new)
    assert_close(NodeEmbedder(**SMALL).fit(adjacency * weight, features).transform(new), expected)


@settings(max_examples=8)
@given(far_from_1)
def test_rescaled_weights_give_the_same_structural_features(weight):
    adjacency = in_unit_sizes(1)[0]
    model = NodeEmbedder(**SMALL).fit(adjacency * weight)
    expected = NodeEmbedder(**SMALL).fit(adjacency).transform(adjacency)
    assert_close(model.transform(adjacency * weight), expected)
    with pytest.raises(InputError, match="links the same ids in quite another way"):
        model.transform(in_unit_sizes(1, seed=1)[0] * weight)


@settings(max_examples=8)
@given(far_from_1)
def test_rescaled_attributes_give_the_same_embeddings_of_whole_graphs(size):
    def embed(size):
        graphs = as_pyg(rings(8), x="floats")
        for graph in graphs:
            graph.x = graph.x.double() * size
        return (
            GraphEmbedder(preset="paper", width=8, layers=1, epochs=1).fit(graphs).transform(graphs)
        )

    assert_close(embed(size), embed(1))


@pytest.mark.parametrize(("size", "weight"), [(0.04, 1), (1e6, 1), (1, 0.13), (1, 60)])
def test_ordinary_sizes_are_left_exactly_as_they_are(size, weight):
    adjacency, features = in_unit_sizes(1)
    schema = (
        NodeEmbedder(preset="paper", width=4, epochs=0)
        .fit(adjacency * weight, features * size)
        .schema
    )
    assert (schema.scale, schema.weight_unit) == (None, None)


def test_a_few_wild_values_do_not_set_the_units():
    adjacency, features = in_unit_sizes(1)
    adjacency, features = adjacency * 1e-6, features * 1e-6
    adjacency.data[:2], features[0] = 1, 1
    schema = NodeEmbedder(preset="paper", width=4, epochs=0).fit(adjacency, features).schema
    assert (schema.scale[0], 1 / schema.weight_unit) == pytest.approx((1e6, 1e6), rel=0.1)


@pytest.mark.parametrize(("size", "weight"), [(1e-4, 1), (1, 1e-4)])
def test_a_saved_model_keeps_its_units_for_arrays_and_for_files(
    size, weight, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    adjacency, features = in_unit_sizes(1)
    model = NodeEmbedder(**SMALL).fit(adjacency * weight, features * size)
    model.save("model")
    loaded = NodeEmbedder.load("model", device="cpu")
    # This graph's own units would be other ones.
    new = random_graph(9, 20, 1, weighted=True)
    adjacency, features = new.adjacency * (5 * weight), new.features * (5 * size)
    expected = model.transform(adjacency, features)
    assert torch.equal(loaded.transform(adjacency, features), expected)
    put("e", as_text(zip(*sparse.find(adjacency), strict=True)))
    put("f", as_text((node, *row) for node, row in enumerate(features)))
    read = gclfast.read_graph("e", "f", weight_column=3, schema=loaded.schema)
    assert_close(loaded.transform(read), expected, 1e-5)


def test_a_rescaled_fit_resumes_exactly():
    data, kept = [matrix * 1e-5 for matrix in in_unit_sizes(1)], []
    whole = NodeEmbedder(**SMALL)
    whole.fit(*data, callback=lambda _, t: kept.append(gclfast.Progress(whole.history, t.state())))
    assert len(kept[1].history) == 2
    resumed = NodeEmbedder(**SMALL).fit(*data, resume=kept[1])
    assert torch.equal(resumed.transform(*data), whole.transform(*data))


@pytest.mark.parametrize(("size", "weight"), [(1e-60, 1), (1, 1e-60)])
def test_what_float32_would_turn_into_zeros_is_refused(size, weight):
    adjacency, features = in_unit_sizes(1)
    with pytest.raises(InputError, match="too small for float32"):
        NodeEmbedder(**SMALL).fit(adjacency * weight, features * size)


def test_cora_in_thousandths_reaches_coras_accuracy(data_root):
    cora = gclfast.load_dataset("cora", data_root)
    small = Graph.from_scipy(cora.adjacency * 0.001, cora.features * 0.001)
    model = NodeEmbedder(preset="paper", width=128, device="cpu").fit(small)
    assert model.history[-1].loss < model.history[0].loss - 0.2
    z = model.transform(small).numpy()
    assert linear_probe(z, cora.labels, cora.split, model.backend).test > 79


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_the_named_graphs_with_the_shortest_rows_are_not_rescaled(data_root, name):
    model = NodeEmbedder(preset="paper", width=4, epochs=0).fit(
        gclfast.load_dataset(name, data_root)
    )
    assert {*(model.schema.scale or ())} <= {0, 1}
