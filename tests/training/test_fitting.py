"""What holds for a fit of either embedder."""

import itertools
import json
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import gclfast
from gclfast import GraphEmbedder, NodeEmbedder, Progress, train
from gclfast.data.graph import Graph, Split
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.models.whole_graphs.trainer import GraphTrainer
from support.collections import rings
from support.inputs import noise, random_graph

pytestmark = pytest.mark.filterwarnings("ignore:The loss rose", "error::UserWarning")
KINDS = {
    "nodes": SimpleNamespace(
        model=lambda epochs: NodeEmbedder(width=8, epochs=epochs, readout="output+own"),
        data=random_graph(30, 20),
        trainer=NodeTrainer,
        flags="--dataset synthetic --nodes 30",
    ),
    "graphs": SimpleNamespace(
        model=lambda epochs: GraphEmbedder(
            preset="paper", width=8, layers=1, epochs=epochs, batch_size=4
        ),
        data=rings(8),
        trainer=GraphTrainer,
        flags="--dataset synthetic-rings",
    ),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


def test_progress_kept_in_the_middle_stays_at_its_epoch(kind):
    whole, kept = kind.model(5), []
    whole.fit(kind.data, callback=lambda _, t: kept.append(Progress(whole.history, t.state())))
    for epochs in (2, 5):
        resumed = kind.model(epochs).fit(kind.data, resume=kept[1])
        expected = kind.model(epochs).fit(kind.data)
        assert torch.equal(resumed.transform(kind.data), expected.transform(kind.data))
    stopped_early = kind.model(5).fit(kind.data, resume=Progress(whole.history, kept[1].state))
    assert torch.equal(stopped_early.transform(kind.data), whole.transform(kind.data))
    with pytest.raises(ValueError, match="after 2 epochs, but a history of 1"):
        kind.model(5).fit(kind.data, resume=Progress(kept[0].history, kept[1].state))


def test_changing_a_state_does_not_reach_the_training(kind):
    def spoil(_, trainer):
        for tensor in trainer.state().values():
            tensor.zero_()

    found, expected = (kind.model(2).fit(kind.data, callback=c) for c in (spoil, None))
    assert torch.equal(found.transform(kind.data), expected.transform(kind.data))


def test_scoring_works_in_inference_mode():
    model, graph = gclfast.NodeEmbedder(width=8, epochs=1), gclfast.load_dataset("karate")
    expected = gclfast.evaluate(model, graph)
    with torch.inference_mode():
        assert gclfast.evaluate(model, graph) == expected


def test_inference_mode_changes_nothing(kind, tmp_path):
    expected = kind.model(2).fit(kind.data).transform(kind.data)
    with torch.inference_mode():
        model = kind.model(2).fit(kind.data)
        assert torch.is_inference_mode_enabled()
        assert torch.equal(model.transform(kind.data), expected)
        model.save(tmp_path)
        loaded = type(model).load(tmp_path)
    for trained in (model, loaded):
        assert torch.equal(trained.transform(kind.data), expected)


def with_losses(monkeypatch, kind, *losses):
    values = itertools.cycle(losses)
    monkeypatch.setattr(kind.trainer, "step", lambda *_: torch.tensor(next(values)))


def test_only_a_loss_that_ends_above_its_start_warns(kind, monkeypatch):
    with_losses(monkeypatch, kind, -0.5, 2.0, -0.5, -0.25)
    with pytest.warns(RuntimeWarning, match=r"rose from -0\.5 to -0\.25 in 4 epochs") as caught:
        kind.model(4).fit(kind.data)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kind.model(3).fit(kind.data)


@pytest.mark.filterwarnings("error:The loss rose")
def test_a_command_reports_a_rising_loss_with_its_other_warnings(kind, monkeypatch, capsys):
    with_losses(monkeypatch, kind, 2.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0)
    flags = f"{kind.flags} --width 8 --epochs 4 --runs 2 --no-eval --json"
    assert train.main(flags.split()) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["warnings"][-1].startswith("The loss rose from 1 to 2")
    assert printed.err.count("The loss rose") == 1


def _values(held):
    return held.data if sparse.issparse(held) else held


@settings(max_examples=15)
@given(
    st.sampled_from([np.array, torch.tensor, sparse.csr_array, sparse.coo_array]),
    st.sampled_from("fd"),
    st.sampled_from([0.1, 1]),
    st.booleans(),
)
def test_arrays_changed_during_a_fit_make_no_difference(holder, dtype, density, whole_graphs):
    values = (
        noise(12, 9).numpy().astype(dtype) * (noise(12, 9, seed=1).erf().abs() <= density).numpy()
    )

    def embed(change):
        x, edges = holder(values), torch.arange(12).view(2, 6)
        data = SimpleNamespace(x=x, edge_index=edges)

        def callback(*_):
            if change:
                _values(x)[:] = 7
                edges[0] = 3

        model = KINDS["graphs" if whole_graphs else "nodes"].model(2)
        model.fit([data] * 2 if whole_graphs else data, callback=callback)
        return torch.cat([tensor.flatten() for tensor in model.encoder.state_dict().values()])

    assert torch.equal(embed(change=True), embed(change=False))


def test_a_graph_keeps_none_of_the_callers_arrays():
    features, labels, nodes = np.ones((4, 2), np.float32), np.ones(4, int), np.array([1])
    adjacency = sparse.csr_array(np.ones((4, 4), np.float32))
    built = Graph.from_arrays(np.array([[0], [1]]), features, labels, Split(nodes, nodes, nodes))
    data = SimpleNamespace(x=features, adj=adjacency, y=labels)
    graphs = built, Graph.from_scipy(adjacency, features, labels), Graph.from_pyg(data)
    for array in (features, labels, nodes, adjacency.data):
        array[:] = 2
    for graph in graphs:
        assert {*graph.features.flat, *graph.labels, *graph.adjacency.data} == {1}
    assert built.split.train.tolist() == [1]
