"""Checks that every rank of one torchrun job runs, since starting ranks takes seconds."""

import argparse
import copy
import json
import traceback
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import distributed, nn

import gclfast
from gclfast.commands.process import run_and_exit
from gclfast.features.nodes import prepared
from gclfast.loss.terms import MOMENT_TERMS, PAIRWISE_TERMS
from gclfast.models.history import Progress
from gclfast.models.nodes import sharding as layout
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.ops import native
from gclfast.runtime.ranks import Ranks
from support.cuda_paths import take_path
from support.inputs import dependent, hard, noise, random_graph

CONSISTENCIES = (*MOMENT_TERMS, *PAIRWISE_TERMS, "none")
CHECKS = {}


def _own(n):
    """Uneven shares: the first rank has one row."""
    rank, count = distributed.get_rank(), distributed.get_world_size()
    bounds = [0, *np.linspace(1, n, count).astype(int)] if count > 1 else [0, n]
    return slice(bounds[rank], bounds[rank + 1])


def _assert_near(found, wanted, tolerance):
    assert (found - wanted).norm() <= tolerance * wanted.norm()


class _TwoLayers(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Parameter(noise(5, width, seed=7))
        self.last = nn.Parameter(noise(width, width, seed=8))

    def forward(self, x, y):
        return (x @ self.first).tanh(), (y @ self.first).tanh(), self.last * 1


def ddp_gradient(
    device, terms, n=301, width=20, rows=None, backend="native", compiled=False, path="sweeps"
):
    """After DDP's averaging, the gradient is that of the reference on the whole batch."""
    x, y = (z.to(device) for z in dependent(n, 5, 5))
    alone = _TwoLayers(width).to(device)
    shared = nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    a, b, last = alone(x, y)
    expected = gclfast.TwoViewLoss(*terms, backend="torch")(a @ last, b @ last, rows=rows)
    loss = copy.deepcopy(
        gclfast.TwoViewLoss(*terms, group=distributed.group.WORLD, backend=backend)
    )
    a, b, last = shared(x[_own(n)], y[_own(n)])
    with pytest.MonkeyPatch.context() as patch:
        take_path(patch, path)
        value = (torch.compile(loss, backend="eager") if compiled else loss)(
            a, b, projection=last, rows=rows
        )
        (2 * (value + expected)).backward()
    assert value.item() == pytest.approx(expected.item(), abs=1e-11)
    for found, wanted in zip(shared.parameters(), alone.parameters(), strict=True):
        _assert_near(found.grad, wanted.grad, 1e-8)


for _term in CONSISTENCIES:
    for _other in ("dcd", "sr", "none")[: 2 + (_term != "none")]:
        CHECKS[f"ddp-{_term}-{_other}"] = partial(ddp_gradient, terms=(_term, _other))
for _term in ("dc", "infonce"):
    CHECKS[f"ddp-narrow-{_term}"] = partial(ddp_gradient, terms=(_term, "dcd"), width=3)
    CHECKS[f"ddp-few-rows-{_term}"] = partial(ddp_gradient, terms=(_term, "dcd"), n=5)
    CHECKS[f"ddp-minibatch-{_term}"] = partial(ddp_gradient, terms=(_term, "dcd"), path="minibatch")
CHECKS["ddp-torch"] = partial(ddp_gradient, terms=("dc", "dcd"), backend="torch")
CHECKS["ddp-compiled"] = partial(ddp_gradient, terms=("mc", "dcd"), compiled=True)
# No row is the first rank's, and the median heuristic reads a sample that depends on the order.
CHECKS["ddp-chosen-rows"] = partial(
    ddp_gradient, terms=("hsic-gaussian", "dcd"), n=1200, rows=torch.arange(1199, 99, -1)
)


def _with_negatives(function, **options):
    """Rows that are chosen by their sign stand in for hard negatives, so a rank may have none."""
    return lambda a, b, t, **more: function(a, torch.cat([b, -b[b[:, 0] > 0]]), **options, **more)


GROUP_LOSSES = {
    "clip": lambda a, b, t, **more: gclfast.info_nce(a, b, temperature=t, **more),
    "supcon": lambda a, b, t, **more: gclfast.info_nce(
        a, b, negatives="both", labels=a[:, 0] > 0, **more
    ),
    "ranking": _with_negatives(
        gclfast.info_nce, symmetric=False, temperature=0.03, reduction="sum"
    ),
    "siglip": lambda a, b, t, **more: gclfast.sigmoid_contrastive(
        a, b, scale=1 / t, bias=-t, **more
    ),
    "siglip-negatives": _with_negatives(gclfast.sigmoid_contrastive),
    "vicreg": lambda a, b, t, **more: gclfast.vicreg(a, b, **more),
    "barlow-twins": lambda a, b, t, **more: gclfast.barlow_twins(a, b, **more),
    "sigreg": lambda a, b, t, **more: gclfast.sigreg(a, directions=noise(20, 5).numpy(), **more),
}


def group_loss(device, name, n=301):
    """The same holds for the losses that take a group, and for a temperature that is learned."""
    x, y = (z.to(device) for z in dependent(n, 5, 5))
    alone = _TwoLayers(20).to(device)
    shared = nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    values = []
    for model, rows, options in (
        (alone, slice(None), {"backend": "torch"}),
        (shared, _own(n), {"group": distributed.group.WORLD}),
    ):
        a, b, last = model(x[rows], y[rows])
        values.append(GROUP_LOSSES[name](a @ last, b @ last, 0.1 + last[0, 0].square(), **options))
        values[-1].backward()
    assert values[1].item() == pytest.approx(values[0].item(), rel=1e-11)
    for found, wanted in zip(shared.parameters(), alone.parameters(), strict=True):
        _assert_near(found.grad, wanted.grad, 1e-8)


for _name in GROUP_LOSSES:
    CHECKS[f"group-{_name}"] = partial(group_loss, name=_name)


def hard_float32(device, kind):
    x, y = (z.to(device) for z in hard(kind, 150, 12))
    whole, own = x.double().requires_grad_(), x[_own(150)].requires_grad_()
    expected = gclfast.TwoViewLoss(backend="torch")(whole, y.double())
    value = gclfast.TwoViewLoss(group=distributed.group.WORLD)(own, y[_own(150)])
    (value + expected).backward()
    assert value.item() == pytest.approx(expected.item(), abs=2e-6)
    _assert_near(own.grad.double() / distributed.get_world_size(), whole.grad[_own(150)], 1e-4)


for _kind in ("offset", "tiny", "huge", "collapsed", "uneven-columns", "constant-column"):
    CHECKS[f"hard-{_kind}"] = partial(hard_float32, kind=_kind)


def check(function):
    CHECKS[function.__name__] = function
    return function


@check
def each_rank_weighs_its_own_rows(device):
    (x, y), weights, own = (
        (z.to(device) for z in dependent(31, 4, 4)),
        noise(31).to(device),
        _own(31),
    )
    whole, part = x.clone().requires_grad_(), x[own].clone().requires_grad_()
    expected = gclfast.info_nce(whole, y, reduction="none", backend="torch")
    found = gclfast.info_nce(part, y[own], reduction="none", group=distributed.group.WORLD)
    (found @ weights[own] + expected @ weights).backward()
    torch.testing.assert_close((found, part.grad), (expected[own], whole.grad[own]))


@check
def random_directions_are_shared(device):
    torch.manual_seed(distributed.get_rank())
    x = noise(31, 4).to(device)
    found = gclfast.sigreg(x[_own(31)], slices=7, group=distributed.group.WORLD)
    torch.manual_seed(0)
    torch.testing.assert_close(found, gclfast.sigreg(x, slices=7))


@check
def nan_on_one_rank_reaches_all(device):
    x = noise(9, 4).to(device)
    x[0, 0] = float("nan") if distributed.get_rank() == 0 else 0
    assert gclfast.TwoViewLoss(group=distributed.group.WORLD)(x, x).isnan()


@check
def ranks_with_different_thread_counts_cut_the_same_tiles(device):
    torch.set_num_threads(1 + (distributed.get_rank() == 1))
    try:
        for term, n in (("dc", 700), ("infonce", 350)):
            ddp_gradient(device, (term, "none"), n=n, width=4)
    finally:
        torch.set_num_threads(1)


@check
def autocast_changes_nothing_on_a_rank_without_sampled_rows(device):
    x, y = (z.to(device) for z in dependent(99, 8, 8, torch.float32))
    options = {"projection": x[:8], "rows": torch.arange(60, 99)}
    expected = gclfast.TwoViewLoss("dc")(x, y, **options)
    with torch.autocast(device):
        loss = gclfast.TwoViewLoss("dc", group=distributed.group.WORLD)
        torch.testing.assert_close(loss(x[_own(99)], y[_own(99)], **options), expected)


@check
def all_ranks_draw_one_subset(device):
    torch.manual_seed(distributed.get_rank())
    x, y = (z.to(device)[_own(99)] for z in dependent(99, 4, 4))
    value = gclfast.TwoViewLoss("dc", subset=20, group=distributed.group.WORLD)(x, y)
    assert len(set(Ranks(distributed.group.WORLD).objects(value.item()))) == 1


@check
def bad_input_on_one_rank_raises_on_all(device):
    if distributed.get_world_size() == 1:
        return
    loss, odd = gclfast.TwoViewLoss(group=distributed.group.WORLD), distributed.get_rank() == 1
    x = noise(9, 4).to(device)
    with pytest.raises(ValueError, match=r"Rank 1: .* is empty"):
        loss(x[: 9 * (not odd)], x)
    with pytest.raises(ValueError, match="width: rank 0 has 4, and rank 1 has 3"):
        loss(x[:, odd:], x[:, odd:])
    with pytest.raises(ValueError, match="need of gradients"):
        loss(x.clone().requires_grad_(odd), x)
    with pytest.raises(ValueError, match="rows must index"):
        loss(x, x, rows=torch.tensor([0, 999]))
    fit = partial(gclfast.NodeEmbedder, group=distributed.group.WORLD, device=device)
    with pytest.raises(ValueError, match="differ in their graph"):
        fit(width=8).fit(random_graph(30, 5, seed=int(odd)))
    with pytest.raises(ValueError, match="differ in their seed"):
        fit(width=8, seed=int(odd)).fit(random_graph(30, 5))
    with pytest.raises(ValueError, match="Start fewer ranks"):
        fit(width=1).fit(random_graph(30, 5))


def training(device, density=0.15, sliced=False, tolerance=1.0, **settings):
    graph = random_graph(251, 30, density)
    settings = {"preset": "paper", "width": 20, "epochs": 10, "device": device} | settings
    alone = gclfast.NodeEmbedder(**settings).fit(graph)
    with pytest.MonkeyPatch.context() as patch:
        if sliced:
            patch.setattr(layout, "slice_count", lambda *_: 3)
        shared = gclfast.NodeEmbedder(group=distributed.group.WORLD, **settings).fit(graph)
    curves = [[epoch.loss for epoch in model.history] for model in (shared, alone)]
    np.testing.assert_allclose(*curves, rtol=1e-5 * tolerance, atol=1e-7)
    rows = [model.transform(graph) for model in (shared, alone)]
    # A blend's axes are fixed only up to a rotation.
    _assert_near(*(z @ z.T if "preset" in settings else z for z in rows), 1e-3 * tolerance)


for _term in CONSISTENCIES:
    CHECKS[f"training-{_term}-dcd"] = partial(training, consistency=_term)
for _name, _settings in {
    "sr-one-layer": {"decorrelation": "sr", "layers": 1},
    "subset": {"consistency": "dc", "subset": 40},
    "subset-alone": {"consistency": "infonce", "decorrelation": "none", "subset": 4},
    "dense-joined": {"density": 1.0, "readout": "output+hidden+own"},
    "batch": {"batch_nodes": 4, "consistency": "infonce", "decorrelation": "none"},
    "best": {"preset": "best", "batch_nodes": 60, "width": 300, "epochs": 3},
    "standardized": {"feature_scaling": "standardize"},
    "three-layers-sliced": {"layers": 3, "sliced": True},
    "torch": {"backend": "torch", "layers": 3},
    "cca-ssg": {"loss": "cca-ssg", "epochs": 4, "weight_decay": 0.1},
    "grace": {"loss": "grace", "epochs": 4, "subset": 40},
    "own-loss": {"loss": lambda a, b: gclfast.barlow_twins(a, b), "batch_nodes": 50},
    "own-views": {"augment": lambda x, edges: (x * torch.rand_like(x), edges)},
}.items():
    CHECKS[f"training-{_name}"] = partial(training, **_settings)


@check
def training_in_bfloat16(device):
    with pytest.MonkeyPatch.context() as patch:
        if device == "cpu":
            patch.setattr(native, "bfloat16_problem", lambda _: None)
        training(device, precision="bf16", tolerance=100)


@check
def a_state_resumes_on_another_number_of_ranks(device):
    graph, world = random_graph(90, 30), distributed.group.WORLD
    model = partial(gclfast.NodeEmbedder, width=13, device=device)
    expected = model(epochs=6).fit(graph).transform(graph)
    for before, after in ((None, world), (world, None)):
        states = []
        first = model(epochs=3, group=before)
        first.fit(graph, callback=lambda _, trainer, s=states: s.append(trainer.state()))
        resumed = model(epochs=6, group=after).fit(
            graph, resume=Progress(first.history, states[-1])
        )
        _assert_near(resumed.transform(graph), expected, 1e-4)


@check
def parts_that_cannot_work_over_ranks_are_refused(device):
    graph, rank = random_graph(90, 30), distributed.get_rank()
    model = partial(gclfast.NodeEmbedder, width=13, device=device, group=distributed.group.WORLD)
    with pytest.raises(gclfast.InputError, match="Linear cannot train over ranks"):
        model(encoder=nn.Linear(30, 13))
    if distributed.get_world_size() > 1:
        with pytest.raises(gclfast.InputError, match="gave the ranks different views"):
            model(augment=lambda x, edges: (x + rank, edges)).fit(graph)
        with pytest.raises(gclfast.InputError, match="differ in their parts' weights"):
            model(loss=nn.PReLU(init=rank)).fit(graph)


@check
def one_ranks_callback_stops_all(device):
    def stop(epoch, trainer):
        if epoch.number == 2:
            raise gclfast.StopTraining

    model = gclfast.NodeEmbedder(
        preset="paper", width=13, device=device, group=distributed.group.WORLD
    )
    model.fit(random_graph(90, 30), callback=None if distributed.get_rank() else stop)
    assert len(model.history) == 2


@check
def a_rank_holds_its_share_of_the_rows(device):
    model, count = (
        gclfast.NodeEmbedder(preset="paper", width=12, device=device),
        distributed.get_world_size(),
    )
    trainer = NodeTrainer(prepared(random_graph(100, 9)), model.config, model.backend)
    divided = NodeTrainer(
        prepared(random_graph(100, 9)), model.config, model.backend, Ranks(distributed.group.WORLD)
    )
    own = [p[..., divided.layout.columns.own] for p in divided.encoder.first_layer]
    rows = divided.encoder.propagate(divided.view(1, 0), own)
    assert len(rows) <= -(-100 // count)
    torch.testing.assert_close(
        rows, trainer.encoder.propagate(trainer.view(1, 0))[divided.layout.rows.own]
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("outcomes", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--backend", default="gloo")
    parser.add_argument("--emulated", help="the emulated CUDA module, for the DDP checks alone")
    arguments = parser.parse_args()
    distributed.init_process_group(arguments.backend)
    device, names = arguments.device, list(CHECKS)
    if device == "cuda":
        torch.cuda.set_device(distributed.get_rank() % torch.cuda.device_count())
    if arguments.emulated:
        from emulation import emulator

        emulator.route(pytest.MonkeyPatch(), emulator.load(arguments.emulated))
        names = [
            name
            for name in names
            if name.endswith(("-dc", "-infonce", "dc-dcd", "nce-dcd")) and "ddp" in name
        ]
    outcomes = {}
    for name in names:
        fault = None
        try:
            CHECKS[name](device)
        except (AssertionError, pytest.fail.Exception):
            fault = traceback.format_exc()
        outcomes[name] = next(filter(None, Ranks(distributed.group.WORLD).objects(fault)), None)
    if distributed.get_rank() == 0:
        arguments.outcomes.write_text(json.dumps(outcomes))
    distributed.destroy_process_group()
    return 0


if __name__ == "__main__":
    run_and_exit(main)
