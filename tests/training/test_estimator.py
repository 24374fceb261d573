import pickle
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch_geometric.nn import GCN
from torch_geometric.utils import to_networkx

import gclfast
from support.inputs import random_graph

GRAPH, RINGS = random_graph(40, 20), gclfast.load_collection("synthetic-rings", graphs=40)


@pytest.mark.parametrize(
    "model",
    [
        gclfast.NodeEmbedder(),
        gclfast.NodeEmbedder(preset="best", epochs=2),
        gclfast.NodeEmbedder(loss="grace", verbose=True),
        gclfast.NodeEmbedder(encoder=GCN(20, 4, 1), loss=gclfast.vicreg, augment=max),
        gclfast.GraphEmbedder(factors=3),
    ],
)
def test_the_parameters_rebuild_the_model(model):
    for other in (clone(model), type(model)(**model.get_params())):
        assert other is not model
        assert (other.config, other.get_params()) == (model.config, model.get_params())
    assert pickle.loads(pickle.dumps(model)).config == model.config


def test_settings_that_follow_from_others_still_do_after_a_clone():
    model = clone(gclfast.NodeEmbedder(epochs=3)).set_params(preset="paper")
    assert model.config == gclfast.NodeConfig(epochs=3)
    assert repr(model) == "NodeEmbedder(preset='paper', epochs=3)"
    assert model.set_params(preset=None).config == gclfast.NodeEmbedder(epochs=3).config
    assert clone(gclfast.GraphEmbedder()).set_params(factors=5).config.width == 130


def test_a_bad_parameter_changes_nothing_and_a_good_one_ends_the_fit():
    model = gclfast.NodeEmbedder(width=4, epochs=1).fit(GRAPH)
    expected = model.transform(GRAPH)
    for params, cause in (({"widht": 2}, "Did you mean 'width'"), ({"width": 0}, "at least 1")):
        with pytest.raises(ValueError, match=cause):
            model.set_params(**params)
    assert torch.equal(model.transform(GRAPH), expected)
    for unfitted in (clone(model), model.set_params(width=8)):
        with pytest.raises(ValueError, match="has not been trained"):
            unfitted.transform(GRAPH)


@pytest.mark.parametrize("form", ["collection", "pyg", "networkx"])
def test_a_grid_search_scores_every_form_of_graphs_alike(form):
    def scores(graphs):
        embedder = gclfast.GraphEmbedder(width=12, epochs=1, device="cpu")
        pipeline = make_pipeline(embedder, StandardScaler(), LogisticRegression())
        grid = {"graphembedder__factors": [1, 3]}
        search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
        assert len(search.fit(graphs, RINGS.labels).predict(graphs)) == 40
        return search.cv_results_["mean_test_score"].tolist()

    graphs = RINGS.to_pyg()
    if form == "networkx":
        graphs = [to_networkx(data, ["x"] * ("x" in data), to_undirected=True) for data in graphs]
    found = scores(RINGS[::1] if form == "collection" else graphs)
    assert found == pytest.approx(scores(RINGS)) and found[0] != found[1]


def test_a_pipeline_of_nodes_refuses_labels_as_features():
    embedder = gclfast.NodeEmbedder(width=4, epochs=1, device="cpu")
    assert len(make_pipeline(embedder, KMeans(2)).fit_predict(GRAPH)) == 40
    with pytest.raises(ValueError, match="reads no labels"):
        make_pipeline(embedder, LogisticRegression()).fit(GRAPH, [0, 1] * 20)


def test_the_conventions_do_not_import_scikit_learn():
    program = (
        "import sys, gclfast; model = gclfast.NodeEmbedder().set_params(width=4, epochs=1);"
        "model.get_params(); model.fit_transform(gclfast.load_dataset('synthetic', nodes=50));"
        "assert not {'sklearn', 'pandas'} & {*sys.modules}"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_assigned_config_counts_and_a_modules_width_does_not():
    model = gclfast.NodeEmbedder(width=8, epochs=1)
    model.config = replace(model.config, width=16)
    assert clone(model.fit(GRAPH)).config == model.config and model.get_params()["width"] == 16
    own = gclfast.NodeEmbedder(encoder=GCN(20, 4, 1), epochs=1).fit(GRAPH).fit(GRAPH)
    assert (own.config.width, clone(own).config.width) == (4, 512)
