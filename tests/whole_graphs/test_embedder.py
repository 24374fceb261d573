import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

import gclfast
from baselines.dgcl import TextbookEncoder
from gclfast import GraphEmbedder
from gclfast.data.collection import Collection
from gclfast.errors import DivergedError, InputError
from gclfast.loss.terms import CONSISTENCY_TERMS
from gclfast.models.whole_graphs.encoder import GinEncoder
from gclfast.models.whole_graphs.factors import factor_correlations, mean_off_diagonal
from gclfast.models.whole_graphs.trainer import GraphTrainer
from support.collections import as_pyg, rings

RINGS = rings()
SMALL = {"factors": 3, "width": 12, "layers": 2, "epochs": 2, "batch_size": 12, "device": "cpu"}
STORED = Path(__file__).parents[1] / "training/format-1/graphs"


def fitted(data=RINGS, **settings):
    return GraphEmbedder(**SMALL | settings).fit(data)


def assert_close(found, expected, tolerance=1e-5):
    assert (found - expected).norm() <= tolerance * expected.norm()


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("pooling", ["sum", "mean"])
def test_the_encoder_and_its_gradients_are_those_of_pygs_layers(backend, pooling):
    model = fitted(backend=backend, pooling=pooling)
    encoder, viewer = model.prepared(RINGS)
    textbook = TextbookEncoder(encoder, pooling)
    batch = Batch.from_data_list(as_pyg(RINGS))
    batch.x = torch.eye(4)[batch.x[:, 0]]
    assert_close(model.transform(RINGS), textbook.eval()(batch))
    found, expected = encoder.train()(viewer.whole(np.arange(len(RINGS)))), textbook.train()(batch)
    assert_close(found, expected)
    (found.sin().sum() + expected.sin().sum()).backward()
    ours, theirs = encoder.layers[0].first, textbook.shared[0].convolution.nn[0]
    assert_close(ours.weight.grad[0], theirs.weight.grad.T, 1e-3)
    assert_close(ours.bias.grad, theirs.bias.grad, 1e-3)


def test_an_embedding_depends_on_neither_the_batch_nor_the_order_of_nodes(model, monkeypatch):
    graphs, expected = as_pyg(RINGS), model.transform(RINGS)
    assert_close(torch.cat([model.transform([graph]) for graph in graphs]), expected)
    assert_close(model.transform(Batch.from_data_list(graphs[::-1])), expected.flip(0))
    generator = torch.Generator().manual_seed(0)
    for graph in graphs:
        order = torch.randperm(graph.num_nodes, generator=generator)
        graph.x, graph.edge_index = graph.x[order], order.argsort()[graph.edge_index]
    monkeypatch.setattr("gclfast.models.whole_graphs.encoder._EMBEDDING_NODES", 25)
    assert_close(model.transform(graphs), expected)


def test_the_way_that_edges_are_listed_makes_no_difference(model):
    graphs = as_pyg(RINGS)
    for graph in graphs:
        once = graph.edge_index[:, graph.edge_index[0] > graph.edge_index[1]]
        graph.edge_index = torch.cat([once.flip(1), once[:, :3], torch.zeros(2, 1).long()], 1)
    assert torch.equal(fitted(graphs).transform(graphs), model.transform(RINGS))


def test_the_seed_decides_the_result_and_the_labels_do_not(model):
    state = torch.get_rng_state()
    assert torch.equal(fitted(replace(RINGS, labels=None)).transform(RINGS), model.transform(RINGS))
    assert not torch.allclose(fitted(seed=1).transform(RINGS), model.transform(RINGS))
    assert torch.equal(state, torch.get_rng_state())


def test_both_backends_follow_one_curve(model):
    plain = [epoch.loss for epoch in fitted(backend="torch").history]
    assert plain == pytest.approx([epoch.loss for epoch in model.history], abs=1e-4)


def test_autocast_and_no_grad_change_nothing(model):
    with torch.no_grad(), torch.autocast("cpu"):
        assert torch.equal(fitted().transform(RINGS), model.transform(RINGS))


def test_training_moves_every_weight_and_lowers_the_loss():
    before, after = fitted(epochs=0), fitted(epochs=15, learning_rate=0.01)
    for old, new in zip(before.encoder.parameters(), after.encoder.parameters(), strict=True):
        assert not torch.allclose(old, new)
    losses = [epoch.loss for epoch in after.history]
    assert np.mean(losses[-4:]) < np.mean(losses[:2]) - 0.2


def test_a_factors_channel_changes_its_own_block_alone():
    model = fitted()
    before, last = model.transform(RINGS), model.encoder.layers[-1]
    with torch.no_grad():
        last.first.weight[..., 4:8] += 1
        for layer in (last.second, model.encoder.hidden, model.encoder.output):
            layer.weight[1] += 1
    assert (model.transform(RINGS) != before).any(0).tolist() == [False] * 4 + [True] * 4 + [
        False
    ] * 4


def test_factor_probabilities_are_the_softmax_of_the_cosines(model):
    z = model.transform(RINGS)
    cosines = torch.cosine_similarity(z.view(-1, 3, 4), model.encoder.prototypes[None], dim=2)
    for given in (RINGS, z, z.numpy()):
        assert_close(model.factor_probabilities(given), (cosines / 0.2).softmax(1))
    with pytest.raises(InputError, match=r"shape \(graphs, 12\)"):
        model.factor_probabilities(z.T)


@pytest.mark.parametrize("consistency", CONSISTENCY_TERMS)
def test_the_statistical_terms_train_alone(consistency, monkeypatch):
    outputs, forward = [], GinEncoder.forward
    monkeypatch.setattr(
        GinEncoder, "forward", lambda *a: outputs.append(forward(*a)) or outputs[-1]
    )
    terms = {
        "consistency": consistency,
        "decorrelation": "dcd" if consistency == "none" else "none",
    }
    model = fitted(elbo_weight=0, **terms, epochs=1, batch_size=len(RINGS))
    expected = gclfast.TwoViewLoss(**terms, temperature=0.2, backend="torch")(*outputs[:2])
    assert model.history[0].loss == pytest.approx(expected.item(), rel=1e-4)
    before, after = fitted(epochs=0).encoder, model.encoder
    assert not torch.allclose(after.layers[0].first.weight, before.layers[0].first.weight)
    assert torch.equal(after.prototypes, before.prototypes)
    with pytest.raises(InputError, match="prototypes are not trained"):
        model.factor_probabilities(RINGS)


def test_the_penalty_pushes_the_factors_apart():
    def dependence(weight):
        model = fitted(factor_penalty=weight, epochs=15, batch_size=24, learning_rate=0.01)
        return mean_off_diagonal(factor_correlations(model.transform(RINGS).numpy(), 3, "native"))

    assert dependence(10.0) < dependence(0.0) / 2


@pytest.mark.parametrize("node_features", ["auto", "constant"])
def test_bare_graphs_a_lone_node_and_an_odd_count_train(node_features):
    graphs = [*as_pyg(rings(3), x=None), Data(num_nodes=1), Data(num_nodes=3)]
    model = fitted(graphs, batch_size=2, node_features=node_features)
    assert model.schema.source == {"auto": "degree"}.get(node_features, node_features)
    assert len(model.transform(graphs).unique(dim=0)) == 5
    assert model.transform(graphs[3:4]).shape == (1, 12)


def test_new_graphs_are_encoded_as_in_training():
    graphs = as_pyg(RINGS, x="floats")
    model = fitted(graphs, epochs=0)
    assert model.schema.source == "attributes"
    assert_close(model.transform(graphs[:2]), model.transform(graphs)[:2])
    with pytest.raises(InputError, match=r"1 columns of node attributes.*1 of node labels"):
        model.transform(RINGS)


def test_an_unseen_label_is_ignored_aloud_and_an_unseen_degree_takes_the_nearest(model):
    star = torch.tensor([[0] * 9, range(1, 10)])
    stars = Collection.from_pyg([Data(torch.tensor([7, *[1] * 9]), star)])
    with pytest.warns(UserWarning, match="1 of 10 nodes"):
        assert model.schema.features(stars).sum(1).tolist() == [0, *[1] * 9]
    encoding = fitted(epochs=0, node_features="degree").schema
    assert encoding.categories == ((2, 3, 4),)
    assert encoding.features(stars).argmax(1).tolist() == [2, *[0] * 9]


def test_a_saved_model_gives_the_same_embeddings(model):
    model.save("model")
    loaded = GraphEmbedder.load("model", device="cpu")
    assert torch.equal(loaded.factor_probabilities(RINGS), model.factor_probabilities(RINGS))
    assert (loaded.history, loaded.schema) == (model.history, model.schema)
    with pytest.raises(InputError, match=r"GraphEmbedder\.load"):
        gclfast.NodeEmbedder.load("model")
    description = json.loads(Path("model/model.json").read_text())
    description["features"]["categories"][0][0] = -5
    Path("model/model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match="does not match"):
        GraphEmbedder.load("model")


def test_a_model_of_format_1_still_loads():
    model = GraphEmbedder.load(STORED, device="cpu")
    z = model.transform(gclfast.read_collection(STORED))
    found = torch.cat([z, model.factor_probabilities(z)], 1)
    assert found.numpy() == pytest.approx(np.loadtxt(STORED / "expected.txt"), abs=1e-4)


def test_divergence_is_reported_with_its_epoch(monkeypatch):
    model = GraphEmbedder(**SMALL)
    monkeypatch.setattr(GraphTrainer, "step", lambda _, epoch: torch.tensor(2.0 - epoch).log())
    with pytest.raises(DivergedError, match="at epoch 2"):
        model.fit(RINGS)
    with pytest.raises(InputError, match="Call fit first"):
        model.transform(RINGS)


@pytest.mark.parametrize(("factors", "width"), [(1, 128), (3, 129), (9, 126), (5, 130), (300, 300)])
def test_the_default_width_is_the_nearest_multiple(factors, width):
    assert GraphEmbedder(factors=factors).config.width == width


def pair(**attributes):
    return Data(**{"x": torch.ones(2, 1), "edge_index": torch.tensor([[0], [1]])} | attributes)


@pytest.mark.parametrize(
    ("graphs", "cause"),
    [
        ([], "no graphs"),
        ([pair()], "at least 2"),
        (pair(), "Put a single graph in a list"),
        ("mutag", "read_collection"),
        ([pair(), 5], "Graph 1 is a int"),
        ([pair(), pair(edge_index=torch.tensor([[0], [2]]))], "graph 1 names node 2"),
        ([pair(edge_index=torch.ones(3, 2).long())], r"shape \(2, edges\)"),
        ([pair(), pair(x=torch.ones(0, 1))], "Graph 1 has no nodes"),
        ([pair(), pair(x=torch.ones(2, 3))], "graph 1 has 3 real features"),
        ([pair(), pair(x=None, num_nodes=2)], "graph 1 has no x"),
        ([pair(x=torch.full((2, 1), torch.nan))], "graph 0 holds NaN"),
    ],
)
def test_malformed_graphs_are_named(graphs, cause):
    with pytest.raises(InputError, match=cause):
        fitted(graphs)


def test_a_unit_embedding_keeps_each_factors_direction():
    raw, unit = (fitted(embedding=form) for form in ("raw", "unit"))
    blocks, units = (m.transform(RINGS).chunk(raw.config.factors, 1) for m in (raw, unit))
    torch.testing.assert_close(units, [z / z.norm(dim=1, keepdim=True) for z in blocks])
    torch.testing.assert_close(*(model.factor_probabilities(RINGS) for model in (raw, unit)))
