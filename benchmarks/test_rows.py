"""Distance correlation against the number of rows, beside each peer."""

import json

import pytest
import torch

import gclfast
from harness import in_fresh_process, measure, views

SIZES = (32, 512, 2048, 8192)
# Submodules, since a cache folder can outlive an uninstall and import as an empty package.
PACKAGES = {"keops": "pykeops.torch", "dcor": "dcor.distances"}


@pytest.mark.parametrize("name", ["gclfast", "eager", "compile", "keops", "dcor"])
def test_growth(record, name):
    if name in PACKAGES:
        pytest.importorskip(PACKAGES[name])
    sizes = (*SIZES, 32_768, 100_000) if name == "gclfast" else SIZES
    printed = in_fresh_process(
        "footprints.py", name, "distance_correlation", 16, "cpu", 200, *sizes
    )
    column = "dcor, value alone" if name == "dcor" else name
    for n, (seconds, extra) in zip(sizes, json.loads(printed.splitlines()[-1]), strict=True):
        record("rows, time", f"{n:,}", {column: seconds})
        record("rows, memory", f"{n:,}", {column: f"{extra:,.1f}"})


@pytest.mark.parametrize("name", ["gclfast", "dcor, by sorting"])
@pytest.mark.parametrize("n", [512, 2048, 8192, 32_768])
def test_scalars(benchmark, n, name):
    x, y = (z.detach().numpy()[:, 0] for z in views(n, 1, dtype=torch.float64))
    function = gclfast.distance_correlation
    if name != "gclfast":
        pytest.importorskip(PACKAGES["dcor"])
        from dcor import distance_correlation as function
    assert function(x, y) == pytest.approx(gclfast.distance_correlation(x, y), abs=1e-9)
    measure(benchmark, f"scalars: {n:,}", name, lambda: function(x, y), seconds=0.5, warm=True)
