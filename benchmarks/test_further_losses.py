"""Contrastive losses, SIGReg, the two-sample test, projections, transforms and the GCN layer."""

from functools import partial

import numpy as np
import pytest
import torch
import torch_geometric.nn
from torch.nn import functional

import gclfast
from baselines import losses
from gclfast.runtime.memory import peak_memory_mb
from harness import (
    cases,
    dataset,
    in_fresh_process,
    measure,
    measure_loss,
    sized,
    timed,
    views,
    with_gradients,
)

RANKING = partial(gclfast.info_nce, temperature=0.05, symmetric=False)
CONTRASTIVE = {
    "InfoNCE, 4,096 x 16,384 x 128": (RANKING, losses.ranking_loss, 4096, 16_384),
    "SigLIP, 8,192 x 128": (gclfast.sigmoid_contrastive, losses.sigmoid_contrastive, 8192, 8192),
}


def contrasted(loss, device="cpu"):
    (*functions, n, m), (x, y) = CONTRASTIVE[loss], views(CONTRASTIVE[loss][3], 128, device)
    return *functions, x[: len(x) * n // m].detach().clone().requires_grad_(), y


@cases(["gclfast", "eager", "compile"], [])
@pytest.mark.parametrize("loss", CONTRASTIVE)
def test_contrastive(benchmark, device, loss, name):
    measure_loss(benchmark, f"further losses: {loss}", name, *contrasted(loss, device))


def print_memory(loss, contender):
    *functions, x, y = contrasted(loss)
    with_gradients(functions[contender], x[:8], y[:64])
    before = peak_memory_mb()
    with_gradients(functions[contender], x, y)
    print(peak_memory_mb() - before)


@pytest.mark.parametrize("loss", CONTRASTIVE)
def test_contrastive_memory(record, loss):
    """This is the growth of a fresh process's peak, which includes the gradients."""
    for contender, name in enumerate(("gclfast", "eager")):
        code = f"from test_further_losses import *; print_memory({loss!r}, {contender})"
        record("their memory", loss, {name: f"{float(in_fresh_process('-c', code)):,.0f} MB"})


@pytest.mark.parametrize("name", ["gclfast", "lightly"])
def test_sigreg(benchmark, name):
    function = gclfast.sigreg if name == "gclfast" else pytest.importorskip("lightly.loss").SIGReg()
    x = views(4096, 512)[0]
    measure(
        benchmark,
        "further losses: SIGReg, 4,096 x 512",
        name,
        lambda: torch.autograd.grad(function(x), x),
    )


@pytest.mark.parametrize("name", ["gclfast", "eager"])
def test_two_samples(benchmark, name):
    x, y = views(8000, 384)[0].detach().chunk(2)

    def eager():
        orders = np.tile(np.arange(2 * len(x)), (1000, 1))
        np.random.default_rng(0).permuted(orders[1:], axis=1, out=orders[1:])
        values = losses.permuted_energies(x, y, torch.from_numpy(orders))
        return values[0].item(), (values >= values[0]).float().mean().item()

    ours = partial(gclfast.two_sample_test, x, y, seed=0)
    assert ours() == pytest.approx(eager(), rel=0.02)
    measure(
        benchmark,
        "further losses: `two_sample_test`, 8,000 x 384",
        name,
        ours if name == "gclfast" else eager,
    )


def test_projections_of_a_million_rows(record):
    x, y = views(1_000_000, 8)
    y, row = y.detach()[:, :2].clone().requires_grad_(), "a million rows of 8 and 2 columns"
    scalars = [z.detach()[:, 0].clone().requires_grad_() for z in (x, y)]
    seconds = [timed(with_gradients, gclfast.distance_correlation, *scalars)[1] for _ in range(5)]
    record("projections", row, {"two scalars": np.median(seconds[1:])})
    estimate = partial(gclfast.distance_correlation, projections=64, seed=0)
    record("projections", row, {"64 projections": timed(with_gradients, estimate, x, y)[1]})


@pytest.mark.parametrize("widths", [(8, 2), (64, 64)], ids=str)
def test_the_error_of_projections(record, widths):
    x, y = (z.detach()[:, :width] for z, width in zip(views(2000, 64), widths, strict=True))
    functions = {
        "distance correlation": partial(gclfast.distance_correlation, x, y, unbiased=True),
        "energy distance": partial(gclfast.energy_distance, x, 0.3 + x.flip(1), unbiased=True),
    }
    for name, function in functions.items():
        row, exact = f"{name}, {widths[0]} and {widths[1]} columns", function().item()
        for count in (16, 64, 256):
            errors = [
                function(projections=count, seed=k).item() / exact - 1 for k in range(sized(20, 2))
            ]
            record(
                "their relative error",
                row,
                {f"{count}": f"{np.mean(np.square(errors)) ** 0.5:.1%}"},
            )


def _second(function, x, y):
    (gradient,) = torch.autograd.grad(function(x, y), x, create_graph=True)
    return torch.autograd.grad(gradient.square().sum(), x)


def _mapped(function, x, y):
    batches = (z.detach().view(8, -1, z.shape[1]) for z in (x, y))
    return torch.func.vmap(torch.func.grad(function))(*batches)


def _distance_correlation(x, y):
    """`cdist` has no second derivative, so this is the formula that a user would write."""

    def distances(z):
        norms = z.square().sum(1)
        return (norms[:, None] + norms - 2 * z @ z.T).clamp_min(1e-6).sqrt()

    return losses.alignment(distances(x), distances(y)).sqrt()


@pytest.mark.parametrize("name", ["gclfast", "eager"])
@pytest.mark.parametrize("way", [_mapped, _second], ids=["vmap", "second"])
@pytest.mark.parametrize(
    "loss", ["distance_correlation", "info_nce", "barlow_twins", "rv_coefficient"]
)
def test_transforms(benchmark, loss, way, name):
    function = getattr(gclfast if name == "gclfast" else losses, loss)
    if name == "eager" and loss == "distance_correlation":
        function = _distance_correlation
    row = "`vmap` of `grad`, 8 x 256" if way is _mapped else "second derivative, 1,024"
    inputs = views(2048 if way is _mapped else 1024, 128)
    measure(
        benchmark, f"transforms: `{loss}`, {row}", name, partial(way, function, *inputs), seconds=1
    )


@pytest.mark.parametrize("name", ["gclfast", "PyG", "PyG, cached"])
@pytest.mark.parametrize("width", [64, 256])
def test_a_supervised_step(benchmark, width, name):
    data, kind = dataset("pubmed").to_pyg(), gclfast.nn if name == "gclfast" else torch_geometric.nn
    sizes = (data.num_features, width), (width, int(data.y.max()) + 1)
    layers = torch.nn.ModuleList(kind.GCNConv(*z, cached=name == "PyG, cached") for z in sizes)
    optimizer = torch.optim.Adam(layers.parameters())

    def step():
        optimizer.zero_grad()
        hidden = layers[0](data.x, data.edge_index).relu()
        functional.cross_entropy(layers[1](hidden, data.edge_index), data.y).backward()
        optimizer.step()

    measure(benchmark, f"a supervised step: two GCN layers on PubMed, width {width}", name, step)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loss", ["siglip", "lejepa", None])
@pytest.mark.parametrize("case", ["cora", "citeseer", "photo"])
def test_as_the_trainers_loss(record, case, loss):
    """No setting was tuned for these two. MC-DCD has those of `paper` for any graph."""
    model = gclfast.NodeEmbedder(preset="paper", loss=loss)
    found = gclfast.evaluate(model, dataset(case), ["classes"], runs=sized(3, 1))["classes"]
    record("as the trainer's loss", loss or "mc-dcd", {case: f"{found['accuracy']['mean']:.1f}"})
    record(
        "as the trainer's loss",
        "untrained",
        {case: f"{found['baselines']['untrained']['mean']:.1f}"},
    )
