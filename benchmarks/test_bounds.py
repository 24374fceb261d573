from functools import partial

import pytest
import torch

import gclfast
from gclfast.models.whole_graphs.trainer import GraphTrainer as GraphTrainer
from harness import PHYSICS_NODES, dataset, epochs_of, node_trainer, views, with_gradients
from profiles import bandwidth, beside_bounds, peak_gflops, profile

_profiles = []


def record_bounds(record, table, work, shape=None):
    """Also record the limits and all earlier tables again, so that all use the same limits."""
    _profiles.append((table, shape, profile(work)))
    for dtype in (torch.float32, torch.float64):
        rate = f"{peak_gflops(dtype):.0f} GFLOP/s"
        record("limits", f"Multiply-adds, {dtype}", {"measured": rate})
    record("limits", "Memory", {"measured": f"{bandwidth() / 1e9:.1f} GB/s"})
    for table, shape, fastest in _profiles:
        for kernel, cells in beside_bounds(*fastest).items():
            if shape is None:
                record(f"bounds, {table}", kernel, cells)
            elif kernel.startswith("`") and "bound" in cells:
                record(f"bounds, {table}", f"{kernel}, {shape}", cells)


@pytest.mark.parametrize("name", ["physics", "computers", "photo", "cora"])
def test_node_epoch(record, name):
    record_bounds(record, name, epochs_of(node_trainer(name, device="cpu")))


def test_dgcl_epoch(record):
    graphs, model = dataset("nci1"), gclfast.GraphEmbedder(preset="paper", epochs=0, device="cpu")
    trainer = GraphTrainer(model.fit(graphs).prepared(graphs)[1], model.config)
    record_bounds(record, "nci1", epochs_of(trainer))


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
    work = partial(with_gradients, function, *views(rows, width))
    record_bounds(record, "losses", work, f"{rows:,} x {width}")
