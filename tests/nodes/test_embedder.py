import math

import numpy as np
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

import gclfast
from gclfast.data.graph import Graph
from gclfast.errors import DivergedError, InputError
from gclfast.loss.named import NAMED_LOSSES
from gclfast.loss.terms import CONSISTENCY_TERMS
from gclfast.models.adam import Adam
from gclfast.models.nodes.presets import STORED, preset_config
from support.inputs import noise

X = noise(40, 9, dtype=torch.float32)
EDGES = torch.randint(40, (2, 120), generator=torch.Generator().manual_seed(0))


def embed(data, **settings):
    return (
        gclfast.NodeEmbedder(
            preset="paper", **{"width": 8, "epochs": 4, "device": "cpu"} | settings
        )
        .fit(data)
        .transform(data)
    )


def test_how_the_edges_are_listed_makes_no_difference():
    expected = embed(Data(X, EDGES))
    loops = torch.arange(40).expand(2, -1)
    for edges in (EDGES.flip(0), EDGES.flip(1), torch.cat([EDGES, EDGES.flip(0), EDGES, loops], 1)):
        assert torch.equal(embed(Data(X, edges)), expected)


def test_the_seed_alone_decides_the_result():
    data, state = Data(X, EDGES), torch.get_rng_state()
    assert torch.equal(embed(data, seed=1), embed(data, seed=1))
    assert not torch.allclose(embed(data, seed=1), embed(data, seed=2))
    assert torch.equal(torch.get_rng_state(), state)


def test_sparse_tensors_and_ambient_modes_make_no_difference():
    x = X * (X > 1.3)
    expected = embed(Data(x, EDGES))
    assert torch.equal(embed(Data(x.double().to_sparse(), EDGES)), expected)
    with torch.no_grad(), torch.autocast("cpu"):
        assert torch.equal(embed(Data(x, EDGES)), expected)


@pytest.mark.parametrize("decorrelation", ["dcd", "sr"])
@pytest.mark.parametrize("consistency", [name for name in CONSISTENCY_TERMS if name != "none"])
def test_every_pair_of_terms_trains(consistency, decorrelation):
    model = gclfast.NodeEmbedder(
        consistency=consistency,
        decorrelation=decorrelation,
        width=16,
        epochs=30,
        learning_rate=0.01,
    )
    losses = [
        epoch.loss for epoch in model.fit(gclfast.load_dataset("synthetic", nodes=200)).history
    ]
    assert np.mean(losses[-5:]) < np.mean(losses[:3]) - 0.02


def test_divergence_names_the_epoch():
    def poison(epoch, trainer):
        if epoch.number == 2:
            trainer.encoder.weights[0].data.fill_(math.nan)

    with pytest.raises(DivergedError, match="epoch 3"):
        gclfast.NodeEmbedder(width=4).fit(Data(X, EDGES), callback=poison)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Data(X, EDGES + 1), "names node 40"),
        (Data(X, EDGES - 1), "names node -1"),
        (Data(X, EDGES.T), r"shape \(2, edges\)"),
        (Data(X, EDGES.float()), "integers"),
        (Data(X[:0], EDGES[:, :0]), "at least one"),
        (Data(X[:1], EDGES[:, :0]), "at least 2"),
        (Data(X.index_fill(0, torch.tensor(7), math.inf), EDGES), "node 7"),
        (Data(X, EDGES, edge_weight=-torch.ones(120)), "edge_weight"),
        (Data(X), "edge_index"),
    ],
)
def test_a_malformed_graph_is_named(data, message):
    with pytest.raises(InputError, match=message):
        embed(data)


def test_transform_needs_a_model_with_the_same_features():
    model = gclfast.NodeEmbedder(width=4, epochs=0)
    with pytest.raises(InputError, match="Call fit first"):
        model.transform(Data(X, EDGES))
    with pytest.raises(InputError, match="trained on 9 features"):
        model.fit(Data(X, EDGES)).transform(Data(X[:, :5], EDGES))


def test_an_unknown_setting_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'epochs'"):
        gclfast.NodeEmbedder(epoch=3)


def test_every_stored_preset_is_valid_and_yields_to_overrides():
    for preset, datasets in STORED.items():
        for dataset, entries in datasets.items():
            assert preset_config(dataset, preset, {"epochs": 7}).epochs == 7
            for loss in set(entries) - {"shared"}:
                terms = dict(
                    zip(("consistency", "decorrelation"), loss.rsplit("-", 1), strict=False)
                )
                terms = {"loss_name": loss} if loss in NAMED_LOSSES else terms
                assert entries[loss].items() <= vars(preset_config(dataset, preset, terms)).items()


def test_adam_takes_torchs_steps():
    ours, theirs = (X.clone().requires_grad_() for _ in range(2))
    optimizer, expected = Adam([ours], 0.1), torch.optim.Adam([theirs], 0.1)
    for _ in range(5):
        expected.zero_grad()
        (ours.sin().sum() + theirs.sin().sum()).backward()
        optimizer.step()
        expected.step()
    torch.testing.assert_close(ours, theirs)


def test_a_fit_that_stops_early_leaves_no_uncalibrated_model():
    def stop(epoch, trainer):
        raise KeyboardInterrupt

    model = gclfast.NodeEmbedder(width=8, readout="output+own", device="cpu")
    with pytest.raises(KeyboardInterrupt):
        model.fit(Data(X, EDGES), callback=stop)
    with pytest.raises(InputError, match="has not been trained"):
        model.transform(Data(X, EDGES))


def test_autocast_does_not_reach_the_scaling_of_sparse_features():
    data = Data(X * (X > 1.2), EDGES)
    settings = {"feature_scaling": "standardize", "readout": "output+own"}
    assert sparse.issparse(Graph.from_pyg(data).features)
    expected = embed(data, **settings)
    with torch.autocast("cpu"):
        assert torch.equal(embed(data, **settings), expected)
