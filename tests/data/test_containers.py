"""Each container of a graph gives the graph that it holds, or says what is wrong."""

from types import SimpleNamespace

import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch.utils.data import SubsetRandomSampler
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataListLoader, DataLoader, DenseDataLoader
from torch_geometric.transforms import ToDense, ToSparseTensor
from torch_geometric.utils import coalesce

from gclfast import GraphEmbedder, NodeEmbedder
from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.errors import InputError
from support.collections import as_pyg, rings
from support.inputs import noise
from support.samples import dense

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:Sparse (CSR|invariant)", "ignore:The PyTorch API of Masked"
)
X = noise(12, 3, dtype=torch.float32)
EDGES = coalesce(torch.randint(12, (2, 30), generator=torch.Generator().manual_seed(0)))
WEIGHTS = noise(EDGES.shape[1], dtype=torch.float32).abs() + 0.5
ADJACENCY = sparse.coo_array((WEIGHTS.numpy(), EDGES.numpy()), (12, 12))
RINGS = rings(8)


def assert_same(found, expected):
    np.testing.assert_array_equal(dense(found.adjacency), dense(expected.adjacency))
    np.testing.assert_array_equal(found.labels, expected.labels)
    for name in ("features", "offsets", "node_labels", "node_attributes"):
        np.testing.assert_array_equal(*(dense(getattr(g, name, None)) for g in (found, expected)))


def changed(transform):
    return [transform(graph) for graph in as_pyg(RINGS)]


LARGEST = int(np.diff(RINGS.offsets).max())


@pytest.mark.parametrize(
    "make",
    [
        lambda: DataLoader(as_pyg(RINGS), 4),
        lambda: DataLoader(as_pyg(RINGS), 3, shuffle=True, drop_last=True),
        lambda: DataLoader(as_pyg(RINGS) * 2, 3, sampler=SubsetRandomSampler(range(8))),
        lambda: DataLoader(as_pyg(RINGS), batch_sampler=[[0, 1, 2], [3, 4, 5, 6, 7]]),
        lambda: DataListLoader(as_pyg(RINGS), 4),
        lambda: list(DataLoader(as_pyg(RINGS), 4)),
        lambda: iter(DataLoader(as_pyg(RINGS), 4)),
        lambda: changed(ToDense()),
        lambda: changed(ToDense(LARGEST + 2)),
        lambda: DenseDataLoader(changed(ToDense(LARGEST)), 3),
        lambda: changed(ToSparseTensor()),
        lambda: changed(ToSparseTensor(layout=torch.sparse_coo)),
        lambda: DataLoader(changed(ToSparseTensor()), 4),
    ],
)
def test_loaders_and_matrices_give_every_graph_in_order(make):
    assert_same(Collection.from_pyg(make()), RINGS)


def test_a_shuffled_loader_embeds_like_its_data_set_and_draws_no_random_numbers():
    loader, state = DataLoader(as_pyg(RINGS), 4, shuffle=True), torch.get_rng_state()
    found, expected = (
        GraphEmbedder(width=8, epochs=1).fit(data).transform(data) for data in (loader, RINGS)
    )
    assert torch.equal(found, expected)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_batch_that_has_lost_its_graphs_is_refused():
    with pytest.raises(InputError, match="cannot be told apart"):
        Collection.from_pyg(Batch(x=X, edge_index=EDGES, batch=torch.arange(12) // 6))


def test_a_batch_that_was_built_from_one_graph_is_that_graph():
    assert Collection.from_pyg([Batch(x=X, edge_index=EDGES)] * 2).offsets.tolist() == [0, 12, 24]


def test_a_networkx_graph_is_named():
    with pytest.raises(InputError, match="from_networkx"):
        Graph.from_pyg(networkx.path_graph(3))


def test_graphs_without_any_edge_warn():
    with pytest.warns(UserWarning, match="None of the graphs has an edge"):
        GraphEmbedder(width=8, epochs=0).fit([Data(X, edges=EDGES)] * 2)


@pytest.mark.parametrize("x", [X, None])
@pytest.mark.parametrize(
    ("transform", "attributes", "weights"),
    [
        (ToDense(), {}, None),
        (ToDense(15), {"edge_attr": WEIGHTS}, WEIGHTS),
        (ToDense(15), {"edge_attr": torch.eye(3)[EDGES[0] % 3]}, None),
        (ToSparseTensor(), {}, None),
        (ToSparseTensor(), {"edge_weight": WEIGHTS}, WEIGHTS),
        (ToSparseTensor("edge_attr"), {"edge_attr": torch.eye(3)[EDGES[0] % 3]}, None),
    ],
)
def test_a_graph_keeps_its_edges_and_weights_in_a_matrix(x, transform, attributes, weights):
    common = {"y": torch.arange(12) % 2, "num_nodes": 12}
    found = Graph.from_pyg(transform(Data(x, EDGES, **common, **attributes)))
    assert_same(found, Graph.from_pyg(Data(x, EDGES, edge_weight=weights, **common)))


def test_padding_is_dropped_whatever_a_later_transform_wrote_into_it():
    data = ToDense(15)(Data(X, EDGES))
    data.x += 1
    assert_same(Graph.from_pyg(data), Graph.from_pyg(Data(X + 1, EDGES)))


def test_a_matrix_of_torch_sparse_is_read_through_scipy():
    data = SimpleNamespace(x=X, adj_t=SimpleNamespace(to_scipy=lambda layout: ADJACENCY))
    assert_same(Graph.from_pyg(data), Graph.from_scipy(ADJACENCY, X))


def test_dense_edge_codes_warn_that_code_0_is_lost():
    with pytest.warns(UserWarning, match="Delete edge_attr before ToDense"):
        Graph.from_pyg(ToDense()(Data(X, EDGES, EDGES.T % 2)))


@pytest.mark.parametrize(
    ("adj", "cause"), [(torch.ones(12, 5), r"\(nodes, nodes\)"), (torch.ones(5, 5), "12 rows")]
)
def test_a_matrix_that_does_not_fit_is_named(adj, cause):
    with pytest.raises(InputError, match=cause):
        Graph.from_pyg(Data(X, adj=adj))


@pytest.mark.parametrize(
    ("name", "values"),
    [("edge_attr", WEIGHTS), ("edge_attr", WEIGHTS[:, None]), ("weight", WEIGHTS)],
)
def test_weights_under_another_name_warn_with_a_remedy_that_works(name, values):
    data, model = Data(X, EDGES, **{name: values}), NodeEmbedder(width=4, epochs=0)
    for method in (model.fit, model.transform):
        with pytest.warns(UserWarning, match=rf"data.edge_weight = data.{name}.flatten") as caught:
            method(data)
        assert [warning.filename for warning in caught] == [__file__]
    data.edge_weight = data[name].flatten()
    assert_same(Graph.from_pyg(data), Graph.from_scipy(ADJACENCY, X))


@pytest.mark.parametrize(
    "attributes",
    [
        {"edge_attr": torch.ones(len(WEIGHTS))},
        {"edge_attr": EDGES.T},
        {"weight": torch.tensor([9])},
    ],
)
def test_what_cannot_be_edge_weights_gives_no_warning(attributes):
    data = Data(X, EDGES, **attributes)
    assert_same(Graph.from_pyg(data), Graph.from_pyg(Data(X, EDGES)))
    assert_same(Collection.from_pyg([data]), Collection.from_pyg([Data(X, EDGES)]))


@pytest.mark.parametrize(
    "data",
    [
        *(Data(X, EDGES, **{name: WEIGHTS}) for name in ("edge_weight", "edge_attr", "weight")),
        ToDense()(Data(X, EDGES, WEIGHTS)),
    ],
)
def test_a_collection_warns_once_that_it_uses_no_weights(data):
    with pytest.warns(UserWarning, match="taken as unweighted") as caught:
        found = Collection.from_pyg([data] * 3)
    assert len(caught) == 1
    assert_same(found, Collection.from_pyg([Data(X, EDGES)] * 3))


def repeated(matrix):
    """Three entries for each of the matrix's, which add up to it."""
    parts = np.concatenate([matrix.data * 2, matrix.data * -2, matrix.data])
    return sparse.coo_array((parts, (np.tile(matrix.row, 3), np.tile(matrix.col, 3))), matrix.shape)


def test_repeated_entries_add_up_and_the_callers_matrices_stay_as_they_are():
    features = sparse.coo_array(np.eye(12, 9, dtype=np.float32))
    given = repeated(ADJACENCY), repeated(features)
    found = Graph.from_scipy(*given)
    assert found.digest() == Graph.from_scipy(ADJACENCY, features).digest()
    assert [matrix.nnz for matrix in given] == [3 * ADJACENCY.nnz, 3 * features.nnz]
    twice = sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2, 2]), (2, 2))
    assert Graph.from_scipy(twice, np.eye(2)).adjacency[0, 1] == 3
    assert twice.nnz == 2


MASKED = np.ma.masked_greater(X.numpy(), 1)


@pytest.mark.parametrize(
    "read",
    [
        lambda: Graph.from_scipy(ADJACENCY, MASKED),
        lambda: Graph.from_scipy(ADJACENCY, list(MASKED)),
        lambda: Graph.from_scipy(ADJACENCY, torch.masked.masked_tensor(X, X > 0)),
        lambda: Graph.from_arrays(EDGES.numpy(), MASKED),
        lambda: Graph.from_pyg(Data(MASKED, EDGES)),
        lambda: Graph.from_pyg(Data(X, np.ma.masked_equal(EDGES.numpy(), 3))),
        lambda: Graph.from_pyg(Data(X, EDGES, edge_weight=np.ma.masked_greater(ADJACENCY.data, 1))),
        lambda: Collection.from_pyg([Data(MASKED, EDGES)]),
        lambda: NodeEmbedder(width=4, epochs=0).fit(ADJACENCY, X).transform(ADJACENCY, MASKED),
        lambda: GraphEmbedder(factors=1, width=3, epochs=0).fit(RINGS).factor_probabilities(MASKED),
    ],
)
def test_hidden_values_are_never_used(read):
    with pytest.raises(InputError, match="masked"):
        read()


def test_a_masked_label_is_no_label():
    y = np.ma.masked_equal(np.arange(12) % 3, 2)
    assert Graph.from_pyg(Data(X, EDGES, y=y)).labels.tolist() == [0, 1, -1] * 4
    graphs = [Data(X, EDGES, y=y[node : node + 1]) for node in range(3)]
    assert Collection.from_pyg(graphs).labels.tolist() == [0, 1, -1]


def test_mixed_and_nullable_frames_are_features():
    frame = pd.get_dummies(pd.DataFrame({"size": X[:, 0].double(), "town": list("abc" * 4)}))
    array = frame.to_numpy(float)
    for given in (frame, frame.convert_dtypes()):
        assert_same(Graph.from_scipy(ADJACENCY, given), Graph.from_scipy(ADJACENCY, array))
        assert_same(*(Graph.from_pyg(Data(x, EDGES)) for x in (given, array)))
        assert_same(*(Collection.from_pyg([Data(x, EDGES)]) for x in (given, array)))
    codes = pd.DataFrame({"atom": np.arange(12) % 3}, dtype="Int64")
    assert Collection.from_pyg([Data(codes, EDGES)]).node_labels.T.tolist() == [[0, 1, 2] * 4]
    codes.loc[7, "atom"] = pd.NA
    assert Graph.from_scipy(ADJACENCY, codes).features[7, 0] == pytest.approx(codes.atom.mean())
    with pytest.raises(InputError, match="node 7 hold infinity in the column 'atom'"):
        NodeEmbedder().fit(ADJACENCY, codes.astype(float).fillna(np.inf))


def test_labels_and_masks_are_found_by_their_index():
    y = pd.Series(np.arange(12) // 3)[::-1]
    data = Data(X, EDGES, y=y, train_mask=y == 0)
    for graph in (Graph.from_scipy(ADJACENCY, X, y), Graph.from_pyg(data)):
        assert graph.labels.tolist() == [k // 3 for k in range(12)]
    assert graph.split.train.tolist() == [0, 1, 2]
    data.y = pd.Series(np.arange(12) + 0.5)[::-1]
    assert Graph.from_pyg(data).targets.tolist() == [k + 0.5 for k in range(12)]


@pytest.mark.parametrize("index", [range(24, 0, -2), [*range(6)] * 2, [*"qwertyuiopas"]])
def test_an_index_that_cannot_be_matched_is_refused(index):
    with pytest.raises(InputError, match=r"features: the index .*reset_index"):
        Graph.from_scipy(ADJACENCY, pd.DataFrame(X.numpy(), index))
    with pytest.raises(InputError, match="labels: the index"):
        Graph.from_scipy(ADJACENCY, X, pd.Series(range(12), index))


def test_a_filtered_frame_keeps_its_order():
    graph = Graph.from_scipy(ADJACENCY, pd.DataFrame(X.numpy(), range(0, 24, 2)))
    assert graph.digest() == Graph.from_scipy(ADJACENCY, X).digest()


@pytest.mark.parametrize(
    "form",
    [
        lambda mask: mask,
        lambda mask: mask.tolist(),
        lambda mask: mask.astype(int),
        lambda mask: torch.tensor(mask).float(),
        pd.Series,
        np.flatnonzero,
        lambda mask: np.flatnonzero(mask)[::-1].tolist(),
        lambda mask: torch.tensor(mask).nonzero()[:, 0],
    ],
)
def test_a_split_may_be_masks_or_indices(form):
    parts = [[0, 1], [], [4, 7, 11]]
    masks = [form(np.isin(np.arange(12), part)) for part in parts]
    data = Data(X, EDGES, train_mask=masks[0], val_mask=masks[1], test_mask=masks[2])
    assert [part.tolist() for part in Graph.from_pyg(data).split] == parts
    del data.test_mask
    assert Graph.from_pyg(data).split.test.tolist() == list(range(2, 12))


@pytest.mark.parametrize("mask", [[True, False], [3, 12], [[0], [1, 2]], "all"])
def test_a_split_that_does_not_fit_is_refused(mask):
    with pytest.raises(InputError, match="val_mask has neither"):
        Graph.from_pyg(Data(X, EDGES, train_mask=[0], val_mask=mask))


@pytest.mark.parametrize(
    "y", [[[0], [1, 2]] * 6, [torch.ones(2), torch.ones(3)], {"task": 1}, pd.Series(list("ab" * 6))]
)
def test_labels_that_are_no_classes_do_not_stop_training(y):
    data = Data(X, EDGES, y=y)
    assert Graph.from_pyg(data).labels is None
    assert Collection.from_pyg([data] * 2).labels is None
