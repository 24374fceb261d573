"""What the host's C++ compiler builds: the bindings and the CPU module."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11

from buildtools.plan import BuildPlan

ISA_FLAGS = {
    "portable": [],
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma"],
    "neon": ["-DGCLFAST_NEON"],
}
TUNED_ISAS = {"x86_64": ["avx2", "avx512"], "aarch64": ["neon"], "arm64": ["neon"]}
# These only let loops vectorise. Unlike -ffast-math, they keep NaN and the order of sums.
KERNEL_FLAGS = [
    "-O3",
    "-fopenmp-simd",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
]
BASELINE_SOURCES = ("coloring.cpp", "isa.cpp", "runtime.cpp", "trees.cpp")


def compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(command[0]) is None:
        raise SystemExit(
            f"gclfast needs a C++17 compiler, and {command[0]!r} was not found. Install GCC or "
            "Clang (on Debian or Ubuntu: apt install g++), or name one in CXX."
        )
    return command


def target_machine() -> str:
    """What the compiler builds for, which need not be what it runs on."""
    command = [*compile_command(), "-dumpmachine"]
    return subprocess.check_output(command, text=True).split("-")[0].replace("amd64", "x86_64")


def warnings_are_errors() -> bool:
    return os.environ.get("GCLFAST_WERROR") == "1"


def compile_command() -> list[str]:
    flags = ["-std=c++17", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"]
    strict = ["-Werror"] if warnings_are_errors() else []
    return [*compiler(), *flags, *strict, *shlex.split(os.environ.get("CXXFLAGS", ""))]


def link_command() -> list[str]:
    lookup = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    return [*compiler(), "-shared", *lookup, *shlex.split(os.environ.get("LDFLAGS", ""))]


def binding_command() -> list[str]:
    headers = [pybind11.get_include(), sysconfig.get_path("include")]
    return [*compile_command(), "-O1", *(f"-isystem{folder}" for folder in headers)]


def add_bindings(plan: BuildPlan, digest: str) -> list[Path]:
    """Add the objects that every native module links."""
    objects = []
    for source in sorted((plan.sources / "bindings").glob("*.cpp")):
        if not source.stem.startswith(("cpu_", "cuda_")):
            stamp = [f'-DGCLFAST_SOURCE_DIGEST="{digest}"'] if source.stem == "call" else []
            objects.append(plan.compile([*binding_command(), *stamp], source, "bindings"))
    return objects


def add_cpu_module(plan: BuildPlan, bindings: list[Path], target: Path, cuda_note: str) -> None:
    """`cuda_note` says why no CUDA module is built beside this one, if none is."""
    folder = plan.sources / "cpu"
    note = f"-DGCLFAST_CUDA_NOTE={json.dumps(cuda_note)}"
    objects = bindings + [
        plan.compile([*binding_command(), note], source, "bindings")
        for source in sorted((plan.sources / "bindings").glob("cpu_*.cpp"))
    ]
    objects += [
        plan.compile([*compile_command(), "-O2", "-pthread"], folder / name, "baseline")
        for name in BASELINE_SOURCES
    ]
    kernels = [path for path in sorted(folder.glob("*.cpp")) if path.name not in BASELINE_SOURCES]
    for isa in ["portable", *TUNED_ISAS.get(target_machine(), [])]:
        command = [*compile_command(), *KERNEL_FLAGS, *ISA_FLAGS[isa], f"-DGCLFAST_ISA={isa}"]
        objects += [plan.compile(command, source, isa) for source in kernels]
    plan.link([*link_command(), "-pthread"], objects, target)
