"""The layer that stands in for PyG's, `to_pyg`, and the trainer's hooks, on generated graphs."""

import copy

import pytest
import torch
import torch_geometric.nn
import torch_geometric.nn as pyg
from torch.optim.lr_scheduler import MultiStepLR, ReduceLROnPlateau

import gclfast
from gclfast import InputError, NodeEmbedder
from gclfast.ops.csr import Csr
from support.fixtures import in_scratch_folder  # noqa: F401
from support.inputs import noise, random_graph

GRAPH = random_graph(40, 6)
# These edges have a direction, repeats and self-loops, and the last nodes have none.
EDGES = torch.randint(17, (2, 90), generator=torch.Generator().manual_seed(0))


def layers(*sizes, **options):
    theirs, ours = (kind(*sizes, **options).double() for kind in (pyg.GCNConv, gclfast.nn.GCNConv))
    if theirs.bias is not None:
        torch.nn.init.normal_(theirs.bias)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


@pytest.mark.parametrize("sizes", [(3, 8), (8, 3)])
@pytest.mark.parametrize("weights", [None, noise(90).abs(), noise(90).abs().requires_grad_()])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"improved": True},
        {"add_self_loops": False},
        {"normalize": False, "bias": False},
        {"flow": "target_to_source"},
        {"aggr": "mean"},
    ],
    ids=str,
)
def test_the_layer_gives_what_pygs_does(sizes, weights, options):
    def results(layer):
        x = noise(20, sizes[0]).requires_grad_()
        out = layer(x, EDGES, weights)
        (gradient,) = torch.autograd.grad(out.sin().sum(), x, create_graph=True)
        return out, gradient, torch.autograd.grad(gradient.square().sum(), [*layer.parameters()])

    torch.testing.assert_close(*map(results, layers(*sizes, **options)))


def test_the_adjacency_is_kept_until_the_edges_change(monkeypatch):
    (ours, theirs), x, edges, builds, build = (
        layers(3, 4),
        noise(20, 3),
        EDGES.clone(),
        [],
        Csr.of_entries,
    )
    monkeypatch.setattr(Csr, "of_entries", lambda *z: builds.append(1) or build(*z))
    for changes, count in ((False, 2), (False, 2), (True, 4)):
        edges.numpy()[0, :9] += changes
        torch.testing.assert_close(ours(x, edges), theirs(x, edges))
        assert len(builds) == count
    torch.testing.assert_close(copy.deepcopy(ours)(x, EDGES[:, :0]), theirs(x, EDGES[:, :0]))
    for wrong in (EDGES - 1, EDGES + 9):
        with pytest.raises(InputError, match="between 0 and 19"):
            ours(x, wrong)


def test_a_lazy_layer_finds_its_width():
    layer = gclfast.nn.GCNConv(-1, 4)
    first, second = (layer(noise(20, 3, dtype=torch.float32), EDGES) for _ in range(2))
    torch.testing.assert_close(first, second)


@pytest.mark.parametrize("depth", [1, 3])
def test_the_plain_module_gives_the_embeddings(depth):
    data = random_graph(40, 6, weighted=True).to_pyg()
    model = NodeEmbedder(preset="paper", width=8, layers=depth, epochs=3).fit(data)
    module = model.to_pyg()
    found = module(data.x, data.edge_index, data.edge_weight)
    torch.testing.assert_close(found, model.transform(data), atol=1e-5, rtol=1e-4)
    assert type(module) is pyg.GCN and found.requires_grad
    with pytest.raises(InputError, match='preset="paper"'):
        NodeEmbedder(width=8, epochs=0).fit(data).to_pyg()


def scheduled(parameters):
    optimizer = torch.optim.AdamW(parameters, 0.01)
    return optimizer, MultiStepLR(optimizer, [2, 4])


def on_plateaus(parameters):
    optimizer = torch.optim.SGD(parameters, 0.1, momentum=0.9)
    return optimizer, ReduceLROnPlateau(optimizer, patience=0)


def test_an_own_optimizer_replaces_adam():
    def trained(**options):
        return NodeEmbedder(preset="paper", width=8, epochs=4, **options).fit_transform(GRAPH)

    found = trained(optimizer=lambda parameters: torch.optim.Adam(parameters, 0.01))
    torch.testing.assert_close(found, trained(learning_rate=0.01), atol=1e-5, rtol=1e-4)
    assert (trained(optimizer=scheduled) - found).abs().max() > 1e-3


@pytest.mark.parametrize("optimizer", [scheduled, on_plateaus, torch.optim.RMSprop])
def test_an_own_optimizer_resumes_and_its_model_is_saved(optimizer):
    model, kept = NodeEmbedder(preset="paper", width=8, epochs=6, optimizer=optimizer), []
    whole = model.fit_transform(GRAPH, callback=lambda _, trainer: kept.append(trainer.state()))
    assert torch.equal(
        model.fit_transform(GRAPH, resume=gclfast.Progress(model.history, kept[2])), whole
    )
    model.save("model")
    assert torch.equal(NodeEmbedder.load("model").transform(GRAPH), whole)


@pytest.mark.parametrize(
    ("optimizer", "cause"),
    [
        (lambda parameters: None, "must return an optimiser"),
        (lambda parameters: torch.optim.SGD([torch.ones(1)]), "none of the parameters"),
        (torch.optim.LBFGS, "needs a closure"),
        (torch.optim.SGD([torch.ones(1)]), "a function of the parameters"),
    ],
)
def test_a_wrong_optimizer_is_named(optimizer, cause):
    with pytest.raises(InputError, match=cause):
        NodeEmbedder(width=8, epochs=1, optimizer=optimizer).fit(GRAPH)


@pytest.mark.parametrize("build", [lambda: pyg.GCN(6, 8, 1), lambda width: pyg.GCN(width, 8, 1)])
def test_a_function_builds_the_encoder_for_each_seed(build):
    models = [NodeEmbedder(encoder=build, epochs=0, seed=seed).fit(GRAPH) for seed in (0, 0, 1)]
    first, again, other = (model.transform(GRAPH) for model in models)
    assert torch.equal(first, again) and not torch.equal(first, other)
    models[2].save("model")
    assert torch.equal(NodeEmbedder.load("model", encoder=build).transform(GRAPH), other)


@pytest.mark.parametrize("batch", [None, 9])
def test_a_loss_can_ask_for_its_nodes(batch):
    def loss(a, b, nodes):
        seen.append((a.detach(), nodes))
        return gclfast.info_nce(a, b, labels=nodes % 3)

    seen, unchanged = [], {"edge_drop": 0, "feature_mask": 0, "width": 8, "loss": loss}
    NodeEmbedder(epochs=1, batch_nodes=batch, **unchanged).fit(GRAPH)
    ((rows, nodes),) = seen
    assert len(nodes) == (batch or 40)
    torch.testing.assert_close(
        rows, NodeEmbedder(epochs=0, **unchanged).fit_transform(GRAPH)[nodes]
    )


def test_the_layer_equals_pygs_on_a_bag_of_words_to_the_second_derivative():
    x = (torch.rand(700, 100, generator=torch.Generator().manual_seed(0)) < 0.05).double()
    edges = torch.stack([torch.arange(699), torch.arange(699) ** 2 % 700])
    ours, theirs = (kind.GCNConv(100, 6).double() for kind in (gclfast.nn, torch_geometric.nn))
    ours.load_state_dict(theirs.state_dict())
    found = []
    for layer in (ours, theirs):
        value, weight = layer(x, edges).sin().sum(), layer.lin.weight
        (first,) = torch.autograd.grad(value, weight, create_graph=True)
        second = torch.autograd.grad(first.square().sum(), weight, retain_graph=True)
        found.append((value, first, second, torch.autograd.grad(value, weight)))
    torch.testing.assert_close(*found)


@pytest.mark.filterwarnings("ignore")
def test_the_layer_obeys_hooks_and_torchscript():
    x, edges = torch.randn(9, 3), torch.stack([torch.arange(8), torch.arange(1, 9)])
    layer = gclfast.nn.GCNConv(3, 2, bias=False)
    expected = layer(x, edges)
    torch.testing.assert_close(torch.jit.script(layer)(x, edges), expected)
    with layer.register_message_forward_hook(lambda _, __, messages: 2 * messages):
        torch.testing.assert_close(layer(x, edges), 2 * expected)
    torch.nn.utils.spectral_norm(layer.lin)
    layer(x, edges).sum().backward()
    assert layer.lin.weight_orig.grad.any()
