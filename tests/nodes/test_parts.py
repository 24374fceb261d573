import copy
import itertools
import random
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.nn import GAT, GCN, GCNConv
from torch_geometric.utils import dropout_edge

import gclfast
from gclfast import DivergedError, InputError
from gclfast.features.nodes import prepared
from gclfast.models.nodes.trainer import NodeTrainer
from support.inputs import random_graph

GRAPH, WEIGHTED = random_graph(60, 20), random_graph(60, 20, weighted=True)
Embedder = partial(gclfast.NodeEmbedder, preset="paper", width=8, epochs=4, device="cpu")
pytestmark = pytest.mark.filterwarnings("ignore:The loss rose", "ignore:The embedding")


def gat(inputs=20, width=8, seed=0):
    torch.manual_seed(seed)
    return GAT(inputs, width, 2, heads=2, dropout=0.2, norm="batch_norm")


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(8))

    def forward(self, a, b):
        return gclfast.info_nce(a @ self.weight, b @ self.weight)


class Recorder(nn.Module):
    def __init__(self, record):
        super().__init__()
        self.layer, self.record = nn.Linear(20, 8), record

    def forward(self, x, edge_index, edge_weight=None):
        if self.training:
            self.record((x.clone(), edge_index, edge_weight))
        return self.layer(x)


def shaken(x, edge_index):
    x[:, random.randrange(20)] = np.random.rand()
    return x, dropout_edge(edge_index, 0.3, force_undirected=True)[0]


def losses(model):
    return [epoch.loss for epoch in model.history]


def combinations():
    for chosen in itertools.product((False, True), repeat=3):
        parts = zip(("encoder", "loss", "augment"), (gat(), Head(), shaken), chosen, strict=True)
        given = {role: part for role, part, wanted in parts if wanted}
        if given:
            yield pytest.param(given, id="+".join(given))


@pytest.mark.parametrize("preset", [None, "best"])
@pytest.mark.parametrize("parts", combinations())
def test_any_combination_resumes_saves_and_is_scored(parts, preset, tmp_path):
    graph = gclfast.Graph.from_scipy(GRAPH.adjacency, GRAPH.features, np.arange(60) % 2)
    model, kept = Embedder(preset=preset, **parts), []

    def keep(_, trainer):
        kept.append((gclfast.Progress(model.history, trainer.state()), trainer.embed()))

    expected = model.fit_transform(graph, callback=keep)
    assert torch.equal(kept[-1][1], expected) and not torch.equal(kept[0][1], expected)
    resumed = Embedder(preset=preset, **parts).fit_transform(graph, resume=kept[1][0])
    assert torch.equal(resumed, expected)
    model.save(tmp_path)
    other = {"encoder": gat(seed=1)} if "encoder" in parts else {}
    opened = gclfast.NodeEmbedder.load(tmp_path, device="cpu", **other)
    assert torch.equal(opened.transform(graph), expected)
    scores = gclfast.evaluate(model, graph, ["links"])["links"]
    assert scores["auc"] != scores["baselines"]["untrained"]["auc"]
    assert scores != gclfast.evaluate(Embedder(preset=preset), graph, ["links"])["links"]


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("graph", [GRAPH, WEIGHTED, random_graph(60, 20, density=1.0)])
@pytest.mark.parametrize("scaling", ["none", "standardize"])
def test_parts_that_copy_the_built_in_ones_train_alike(graph, backend, scaling):
    make = partial(Embedder, backend=backend, feature_scaling=scaling, learning_rate=0.01)
    expected, module = make().fit(graph), GCN(20, 8, 2)
    for layer, weight in zip(module.convs, make(epochs=0).fit(graph).encoder.weights, strict=True):
        layer.lin.weight.data = weight.detach().T.clone()
    module.convs[1].bias.requires_grad_(False)
    same = {"augment": lambda x, edges: (x, edges), "edge_drop": 0.4, "feature_mask": 0.1}
    for parts in ({"encoder": module}, {"loss": gclfast.TwoViewLoss()}, same):
        model = make(**parts).fit(graph)
        np.testing.assert_allclose(losses(model), losses(expected), atol=2e-5)
        torch.testing.assert_close(
            model.transform(graph), expected.transform(graph), atol=1e-3, rtol=1e-3
        )


def test_a_module_trains_as_in_a_loop_by_hand():
    torch.manual_seed(0)
    module, data = GCN(20, 8, 2), GRAPH.to_pyg()
    module.convs[1].register_forward_hook(lambda _, inputs, output: output.tanh())
    settings = {"edge_drop": 0.0, "feature_mask": 0.0, "weight_decay": 0.1}
    before = copy.deepcopy(module.state_dict())
    model = Embedder(encoder=module, **settings).fit(data)
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
    optimizer = torch.optim.Adam(module.parameters(), 1e-3, weight_decay=0.1)
    for _ in range(4):
        optimizer.zero_grad()
        views = (module(data.x, data.edge_index) for _ in range(2))
        gclfast.TwoViewLoss(backend="torch")(*views).backward()
        optimizer.step()
    torch.testing.assert_close(model.encoder.module.state_dict(), module.state_dict())


def test_a_module_gets_the_views_edges_and_their_weights():
    seen = []
    Embedder(encoder=Recorder(lambda view: seen.append(view)), epochs=1).fit(WEIGHTED)
    (x, edges, weights), (_, other_edges, _) = seen
    assert 0.4 < edges.shape[1] / WEIGHTED.adjacency.nnz < 0.8
    assert not torch.equal(edges, other_edges)
    assert {*map(tuple, edges.T.tolist())} == {*map(tuple, edges.flip(0).T.tolist())}
    np.testing.assert_allclose(weights, WEIGHTED.adjacency[tuple(edges.numpy())], rtol=1e-6)
    assert (x.numpy() != WEIGHTED.features.toarray()).any(0).sum() == 2


@pytest.mark.parametrize("indices", [np.int32, np.int64])
def test_an_added_edge_gets_the_median_weight(indices):
    graph = copy.deepcopy(WEIGHTED)
    for name in ("indices", "indptr"):
        setattr(graph.adjacency, name, getattr(graph.adjacency, name).astype(indices))
    seen, edges = [], torch.tensor([[0, 0], [1, 59]])
    module = Recorder(lambda view: seen.append(view))
    Embedder(encoder=module, augment=lambda x, _: (x, edges), epochs=1).fit(graph)
    assert seen[0][2].tolist() == [WEIGHTED.adjacency[0, 1], np.median(WEIGHTED.adjacency.data)]


def test_what_is_not_replaced_keeps_its_kernels(monkeypatch):
    from gclfast.ops import moments, sparse

    calls = []
    for owner, name in ((sparse.SparseFeatures, "project"), (moments._MomentTerms, "forward")):
        spy = partial(lambda f, n, *args: calls.append(n) or f(*args), getattr(owner, name), name)
        monkeypatch.setattr(owner, name, lambda *args, spy=spy: spy(*args))
    for parts, wanted in [
        ({"loss": lambda a, b: (a - b).square().mean()}, {"project"}),
        ({"encoder": gat()}, {"forward"}),
        ({"augment": shaken}, {"project", "forward"}),
    ]:
        model = Embedder(**parts)
        trainer = NodeTrainer(prepared(GRAPH), model.config, model.backend, parts=model.parts)
        calls.clear()
        trainer.step(1)
        assert set(calls) == wanted


def test_a_fit_leaves_the_global_generators_alone():
    def draws():
        return torch.rand(1).item(), np.random.rand(), random.random()

    model, found = Embedder(encoder=gat(), augment=shaken), []
    for fits in (False, True):
        torch.manual_seed(1), np.random.seed(1), random.seed(1)
        if fits:
            model.fit_transform(GRAPH)
        found.append(draws())
    assert found[0] == found[1]


def test_the_parameters_of_a_loss_and_of_an_augmentation_are_trained():
    class Gate(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(20))

        def forward(self, x, edges):
            return x * self.weight * torch.rand_like(x), edges

    head, gate, trained = Head(), Gate(), []
    Embedder(loss=head, augment=gate).fit(GRAPH, callback=lambda _, t: trained.append(t.parts))
    assert (trained[-1].loss.weight != head.weight).all()
    assert (trained[-1].augment.weight != gate.weight).all()


def test_lazy_tied_and_bfloat16_weights_are_saved(tmp_path):
    def build():
        module = GCN(-1, 6, 3)
        module.convs[2].lin.weight = module.convs[1].lin.weight
        module.register_buffer("extra", torch.ones(3, dtype=torch.bfloat16))
        return module

    model = gclfast.NodeEmbedder(encoder=build(), epochs=2).fit(GRAPH.adjacency)
    model.save(tmp_path)
    opened = gclfast.NodeEmbedder.load(tmp_path, encoder=build())
    assert opened.config.width == 6
    assert torch.equal(opened.transform(GRAPH.adjacency), model.transform(GRAPH.adjacency))


def test_loading_asks_for_the_parts(tmp_path):
    Embedder(encoder=gat(), augment=shaken).fit(GRAPH).save(tmp_path / "own")
    Embedder().fit(GRAPH).save(tmp_path / "plain")
    load = partial(gclfast.NodeEmbedder.load, device="cpu")
    with pytest.raises(InputError, match=r"a GAT.*encoder=module"):
        load(tmp_path / "own")
    with pytest.raises(InputError, match=r"like the GAT.*size mismatch"):
        load(tmp_path / "own", encoder=gat(width=4))
    with pytest.raises(InputError, match="built-in encoder"):
        load(tmp_path / "plain", encoder=gat())
    opened = load(tmp_path / "own", encoder=gat())
    for train in (opened.fit, partial(gclfast.evaluate, opened), opened.set_params(seed=1).fit):
        with pytest.raises(InputError, match="trained with augment=shaken"):
            train(GRAPH)
    assert len(opened.set_params(augment=shaken).fit(GRAPH).history) == 4


class Faulty(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.layer, self.change = nn.Linear(20, 8), change

    def forward(self, x, edge_index):
        return self.change(self.layer(x))


@pytest.mark.parametrize(
    ("role", "function", "error", "cause"),
    [
        ("encoder", lambda z: z[1:], InputError, r"shape \(60, channels\).*\(59, 8\)"),
        ("encoder", lambda z: (z, z), InputError, "a tuple"),
        ("encoder", lambda z: z.long(), InputError, "int64"),
        ("encoder", lambda z: z / 0, DivergedError, "returned NaN"),
        ("encoder", lambda z: z.detach(), InputError, "no gradient"),
        ("encoder", lambda z: z + (z * 0).sqrt(), DivergedError, "gradient of 'layer.weight'"),
        ("encoder", lambda z: z @ z, InputError, "x has 20 float32 features"),
        ("loss", lambda a, b: a - b, InputError, r"one real number.*\(60, 8\)"),
        ("loss", lambda a, b: a.sum().item(), InputError, "a float"),
        ("loss", lambda a, b: {}, InputError, "a dict"),
        ("loss", lambda a, b: {"a": a.sum(), "b": None}, InputError, "None as 'b'"),
        ("loss", lambda a, b: {"log": (-a.abs().sum()).log()}, DivergedError, "nan as 'log'"),
        ("loss", lambda a, b: (a - a).square().sum().sqrt(), DivergedError, "its gradient"),
        ("loss", lambda a, b: (a - b).sum().detach(), InputError, "no gradient"),
        ("loss", lambda a, b: a.sum().detach().requires_grad_(), InputError, "no gradient"),
        ("augment", lambda x, e: x, InputError, "the pair"),
        ("augment", lambda x, e: (e, x), InputError, "an x of real numbers"),
        ("augment", lambda x, e: (x[1:], e), InputError, "drop its edges"),
        ("augment", lambda x, e: (x, e.T), InputError, r"shape \(2, edges\)"),
        ("augment", lambda x, e: (x, (e, e)), InputError, "a tuple"),
        ("augment", lambda x, e: (x, e + 2), InputError, "outside 0 to 59"),
        ("augment", lambda x, e: (x / 0, e), DivergedError, "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is not trained")
def test_a_faulty_part_is_named(role, function, error, cause):
    def faulty(*arguments):
        return function(*arguments)

    part = Faulty(function) if role == "encoder" else faulty
    with pytest.raises(error, match=f"(?i)^{role}=faulty .*{cause}"):
        Embedder(**{role: part}).fit(GRAPH)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"encoder": GAT}, "is a class"),
        ({"encoder": shaken}, "must be an nn.Module"),
        ({"augment": "edges"}, "must be a function"),
        ({"loss": "cca"}, "must be one of barlow-twins"),
        ({"loss": "grace", "consistency": "dc"}, "replaces both terms"),
        ({"loss": Head(), "decorrelation": "sr"}, "loss=Head replaces both terms"),
        ({"encoder": GCNConv(20, 8, cached=True)}, "cached=True"),
        ({"encoder": gat(), "precision": "bf16"}, "torch.autocast"),
        ({"encoder": gat(), "readout": "output+own"}, "only its output"),
        ({"weight_decay": -1}, "weight_decay must be"),
    ],
)
def test_what_cannot_work_is_refused_at_once(settings, cause):
    with pytest.raises(InputError, match=cause):
        Embedder(**settings)


@pytest.mark.parametrize(
    ("settings", "graph", "cause"),
    [
        ({"encoder": gat()}, WEIGHTED, "takes no edge_weight"),
        ({"encoder": gat(width=4)}, GRAPH, "width=8 is not used"),
        ({"augment": lambda x, e: (x, dropout_edge(e)[0])}, GRAPH, "one direction only"),
        ({"loss": partial(Head())}, GRAPH, "loss=Head uses a tensor.*not trained"),
        ({"loss": lambda a, b: (a - b).square().sum() - a.mean(1).var().log()}, None, "collapsed"),
    ],
)
def test_what_may_surprise_gives_a_warning(settings, graph, cause):
    if graph is None:
        graph, settings = GRAPH, settings | {"epochs": 60, "learning_rate": 0.1}
    with pytest.warns(match=cause) as caught:
        Embedder(**settings).fit(graph)
    assert caught[0].filename == __file__


def test_sound_parts_give_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        model = Embedder(encoder=gat(), loss=Head(), augment=shaken).fit(GRAPH)
    assert len(model.history) == 4


class WithHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.BatchNorm1d(20).eval().requires_grad_(False)
        self.layer, self.head = GCNConv(20, 8), nn.Linear(8, 8)

    def forward(self, x, edge_index, edge_weight):
        return self.layer(self.frozen(x), edge_index, edge_weight)

    def loss(self, a, b):
        return gclfast.info_nce(self.head(a), self.head(b))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_method_trains_its_modules_copy_and_a_frozen_layer_stays():
    module = WithHead()
    trained = Embedder(encoder=module, loss=module.loss).fit(GRAPH).encoder.module
    assert (trained.head.weight != module.head.weight).all()
    assert torch.equal(trained.frozen.running_mean, module.frozen.running_mean)


def test_a_module_that_cannot_be_copied_is_named():
    module = WithHead()
    module.hidden = module.head(torch.ones(8))
    with pytest.raises(InputError, match="encoder=WithHead cannot be copied"):
        Embedder(encoder=module).fit(GRAPH)
