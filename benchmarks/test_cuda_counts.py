"""The CUDA path's launches and bytes, counted in the emulator. It needs no GPU."""

from functools import partial

import pytest

import gclfast
from emulation import emulator
from emulation.counting import counted, loss_counts
from harness import PHYSICS_NODES, TINY, node_trainer

_DCOR, _GAUSSIAN = gclfast.distance_correlation, partial(gclfast.hsic, kernel="gaussian")
LOSSES = {
    "distance correlation, 256 x 128": (_DCOR, 256, 128, 128),
    "linear HSIC, 256 x 128": (gclfast.hsic, 256, 128, 128),
    "InfoNCE, 256 x 128": (gclfast.info_nce, 256, 128, 128),
    "MC-DCD, 256 x 128": (gclfast.TwoViewLoss(), 256, 128, 128),
    "Gaussian HSIC with its median, 256 x 128": (_GAUSSIAN, 256, 128, 128),
    "distance correlation, 16,384 x 16": (_DCOR, 16_384, 16, 16),
    "distance correlation, 16,384 x 512": (_DCOR, 16_384, 512, 512),
    "distance correlation, 100,000 x 512": (_DCOR, 100_000, 512, 512),
    "wide against one column": (lambda x: _DCOR(x, x[:, 0] ** 2), 30_000, 64),
    "InfoNCE, 16,384 x 128": (gclfast.info_nce, 16_384, 128, 128),
}


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    if TINY:
        pytest.skip("building the emulator takes too long, and its own tests count launches")
    return emulator.load(emulator.build(tmp_path_factory.mktemp("emulation")))


@pytest.mark.parametrize("name", LOSSES)
def test_launches(module, record, name):
    record("launches", name, {"launches": f"{loss_counts(module, *LOSSES[name]).launches:,}"})


def test_launches_and_bytes_of_the_moments(module, record):
    counts = loss_counts(module, gclfast.TwoViewLoss(), PHYSICS_NODES, 512, 512)
    moved = f"{counts.bytes_outside_products / 1e9:.2f} GB"
    cells = {"launches": str(counts.launches), "moved outside the products": moved}
    record("launches", f"MC-DCD, {PHYSICS_NODES:,} x 512", cells)


def test_launches_of_an_epoch(module, record):
    counts = counted(module, lambda: partial(node_trainer("physics", device="cpu").step, 1))
    record("launches", "a Physics epoch", {"launches": str(counts.launches)})
