from functools import partial

import pytest
import torch

import gclfast
from gclfast.graphs.trainer import Trainer as GraphTrainer
from harness import PHYSICS_NODES, dataset, epochs_of, node_trainer, views, with_gradients
from profiles import bandwidth, peak_gflops, profile


@pytest.mark.parametrize("name", ["physics", "computers", "photo", "cora"])
def test_node_epoch(record, name):
    trainer = node_trainer(name, device="cpu")
    for kernel, cells in profile(epochs_of(trainer)).items():
        record(f"bounds, {name}", kernel, cells)


def test_dgcl_epoch(record):
    graphs, model = dataset("nci1"), gclfast.GraphEmbedder(epochs=0, device="cpu")
    trainer = GraphTrainer(model.fit(graphs).prepared(graphs)[1], model.config)
    for kernel, cells in profile(epochs_of(trainer)).items():
        record("bounds, nci1", kernel, cells)


@pytest.mark.parametrize(
    ("loss", "rows", "width"),
    [
        ("MC-DCD", PHYSICS_NODES, 512),
        *(("distance_correlation", 8192, width) for width in (16, 128, 512)),
        ("info_nce", 8192, 128),
    ],
)
def test_loss(record, loss, rows, width):
    function = gclfast.TwoViewLoss() if loss == "MC-DCD" else getattr(gclfast, loss)
    for kernel, cells in profile(partial(with_gradients, function, *views(rows, width))).items():
        if kernel.startswith("`") and "bound" in cells:
            record("bounds, losses", f"{kernel}, {rows:,} x {width}", cells)


def test_limits(record):
    for dtype in (torch.float32, torch.float64):
        record(
            "limits", f"Multiply-adds, {dtype}", {"measured": f"{peak_gflops(dtype):.0f} GFLOP/s"}
        )
    record("limits", "Memory", {"measured": f"{bandwidth() / 1e9:.1f} GB/s"})
