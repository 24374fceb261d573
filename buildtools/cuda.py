"""What nvcc builds: the CUDA module, for the architectures that are asked for and that it knows."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from buildtools import host
from buildtools.plan import BuildPlan

# An A100 and an H100 each get machine code, since a driver older than nvcc cannot compile its PTX.
WITHOUT_A_GPU = ("80", "90")
_NAMED_ARCHITECTURES = {
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere": "8.0;8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0;12.0+PTX",
}


class Toolkit(NamedTuple):
    nvcc: list[str]
    architectures: dict[str, bool]  # Such as "90", and whether to embed its PTX too.


def present_architectures() -> list[str]:
    """Return those of this machine's GPUs, which nvidia-smi reports without starting CUDA."""
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return ["".join(parts) for parts in re.findall(r"^(\d+)\.(\d)\s*$", lines, re.MULTILINE)]


def chosen_architectures(
    requested: str, known: set[str], present: Sequence[str] = ()
) -> dict[str, bool]:
    """Read a TORCH_CUDA_ARCH_LIST. An empty one gives the GPUs present, and the newest's PTX."""
    if not requested.strip():
        # A GPU that nvcc does not know gets the newest earlier architecture, and runs its PTX.
        earlier = ([name for name in known if int(name) <= int(gpu)] for gpu in present)
        usable = sorted({max(z, key=int) for z in earlier if z} or WITHOUT_A_GPU, key=int)
        return {name: name == usable[-1] for name in usable}
    words = re.split(r"[;,\s]+", requested.strip("; ,"))
    chosen: dict[str, bool] = {}
    for entry in ";".join(_NAMED_ARCHITECTURES.get(word.lower(), word) for word in words).split(
        ";"
    ):
        parts = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", entry)
        if parts is None or parts[1] + parts[2] not in known:
            offered = ", ".join(f"{name[:-1]}.{name[-1]}" for name in sorted(known, key=int))
            raise SystemExit(
                f"gclfast: TORCH_CUDA_ARCH_LIST has {entry!r}, but this nvcc builds for {offered}. "
                "Correct the list, or set GCLFAST_CUDA=off."
            )
        name = "".join(parts.group(1, 2, 3))
        chosen[name] = chosen.get(name, False) or bool(parts[4])
    return chosen


def _find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if home:
        return shutil.which("nvcc", path=str(Path(home) / "bin"))
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def _working_toolkit() -> Toolkit | str:
    program = _find_nvcc()
    if program is None:
        return "nvcc was not found (set CUDA_HOME, or put nvcc on the PATH)"
    nvcc = [program, "-std=c++17", "-ccbin", host.compiler()[-1]]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "probe.cu"
        source.write_text("cudaLaunchConfig_t needs_cuda_11_8;\n__global__ void kernel() {}\n")
        command = [*nvcc, "-c", str(source), "-o", str(source.with_suffix(".o"))]
        trial = subprocess.run(command, capture_output=True, text=True, check=False)
    if trial.returncode:
        complaint = next((line for line in trial.stderr.splitlines() if line.strip()), "no output")
        return f"nvcc failed on a trial kernel, and CUDA 11.8 or later is needed: {complaint}"
    known = re.findall(
        r"compute_(\d+)", subprocess.check_output([program, "--list-gpu-arch"], text=True)
    )
    requested = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    return Toolkit(nvcc, chosen_architectures(requested, set(known), present_architectures()))


def find_toolkit() -> Toolkit | str:
    """The toolkit to build with, or the reason to build without CUDA."""
    mode = os.environ.get("GCLFAST_CUDA", "").lower() or "auto"
    if mode not in ("auto", "require", "off"):
        raise SystemExit(f"gclfast: GCLFAST_CUDA must be auto, require or off; got {mode!r}.")
    toolkit = "GCLFAST_CUDA was off" if mode == "off" else _working_toolkit()
    if mode == "require" and isinstance(toolkit, str):
        raise SystemExit(f"gclfast: GCLFAST_CUDA is require, but {toolkit}.")
    return toolkit


def kernel_command(toolkit: Toolkit) -> list[str]:
    command = [*toolkit.nvcc, "-O3", "-Xcompiler=-fPIC,-fvisibility=hidden,-Wall"]
    for name, with_ptx in toolkit.architectures.items():
        code = f"[sm_{name},compute_{name}]" if with_ptx else f"sm_{name}"
        command.append(f"-gencode=arch=compute_{name},code={code}")
    if host.warnings_are_errors():
        command += ["-Werror=all-warnings", "-Xptxas=--warn-on-spills,--warning-as-error"]
    return command


def add_cuda_module(plan: BuildPlan, bindings: list[Path], target: Path, toolkit: Toolkit) -> None:
    sources = sorted((plan.sources / "cuda").glob("*.cu"))
    objects = [plan.compile(kernel_command(toolkit), source, "cuda") for source in sources]
    names = f'-DGCLFAST_CUDA_ARCHITECTURES="{" ".join(toolkit.architectures)}"'
    for source in sorted((plan.sources / "bindings").glob("cuda_*.cpp")):
        objects.append(plan.compile([*host.binding_command(), names], source, "bindings"))
    # With its symbols hidden, our static runtime cannot be mixed up with torch's shared one.
    flags = [
        "-shared",
        "-cudart=static",
        "-Xlinker=--exclude-libs=ALL",
        "-Wno-deprecated-gpu-targets",
    ]
    plan.link([*toolkit.nvcc, *flags], [*bindings, *objects], target)
