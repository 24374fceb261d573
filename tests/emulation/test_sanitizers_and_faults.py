"""The kernels are clean under the sanitizers, and the emulation catches bugs planted in them."""

import os
import subprocess
import sys

import pytest

from emulation import emulator
from emulation.emulator import Fault


def run_tour(module, *checks, sanitized):
    paths = [str(emulator.ROOT / "tests"), *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
    if sanitized:
        compiler = os.environ.get("CXX") or "c++"
        runtimes = [
            subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so")
        ]
        if not all(map(os.path.isabs, runtimes)):
            pytest.skip("needs GCC's address sanitizer")
        options = "detect_leaks=0:detect_stack_use_after_return=0"
        environment |= {"LD_PRELOAD": ":".join(runtimes), "ASAN_OPTIONS": options}
    command = [sys.executable, emulator.HERE / "tour.py", module(), *checks]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=900, check=False
    )


@pytest.mark.thorough
def test_every_kernel_is_clean_under_the_sanitizers(build_folder):
    finished = run_tour(lambda: emulator.build(build_folder, sanitized=True), sanitized=True)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("agrees") == 5


FAULTS = {
    "no barrier before a tile is reused": (
        Fault("narrow.cu", "narrow.cu", "__syncthreads();  // The tile is free.", ""),
        "narrow",
        "AssertionError",
    ),
    "no barrier before shared sums are read": (
        Fault("columns.cuh", "moments.cu", "__syncthreads();", ""),
        "moments",
        "AssertionError",
    ),
    "no barrier before a product's operands are replaced": (
        Fault(
            "tile.cuh", "minibatch_moments.cu", "__syncthreads();  // The operands are free.", ""
        ),
        "minibatch",
        "AssertionError",
    ),
    "weights of near pairs that stay in the panel": (
        Fault(
            "near.cuh",
            "panel_gradients.cu",
            "taken(job.products[row][column])",
            "job.products[row][column]",
        ),
        "panels",
        "AssertionError",
    ),
    "a bound that is off by one": (
        Fault("sparse.cu", "sparse.cu", "kWarpSize < width", "kWarpSize <= width", sanitized=True),
        "sparse",
        "heap-buffer-overflow",
    ),
    "a shuffle mask of half the warp": (
        Fault("device.cuh", "sparse.cu", "__shfl_xor_sync(kAllLanes", "__shfl_xor_sync(0xFFFFu"),
        "sparse",
        "a shuffle reads a lane outside its mask",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.thorough
def test_a_planted_bug_is_caught(build_folder, name):
    fault, check, symptom = FAULTS[name]
    finished = run_tour(
        lambda: emulator.build(build_folder, sanitized=fault.sanitized, fault=fault),
        check,
        sanitized=fault.sanitized,
    )
    assert finished.returncode != 0
    assert symptom in finished.stderr
