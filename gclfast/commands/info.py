"""Show the versions in use, and what the native kernels can do on this machine."""

import json
import platform
from collections.abc import Sequence
from importlib import metadata
from operator import itemgetter

import torch

from gclfast.backend.checks import faults
from gclfast.commands.errors import exit_status
from gclfast.commands.flags import Parser
from gclfast.errors import BackendError
from gclfast.ops import native
from gclfast.runtime.typing import Json
from gclfast.version import __version__


def _installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _cuda_problem() -> str | None:
    if native.missing_cuda is not None:
        return native.missing_cuda
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA"
    return native.gpu_problem(0) if torch.cuda.is_available() else "torch sees no GPU"


def describe() -> Json:
    problem = _cuda_problem()
    return {
        "gclfast": __version__,
        "python": platform.python_version(),
        "torch": torch.__version__,
        "torch_geometric": _installed_version("torch-geometric"),
        "numpy": _installed_version("numpy"),
        "isa": native.active_isa(),
        "supported_isas": native.supported_isas(),
        "openmp": native.shares_openmp,
        "threads": torch.get_num_threads(),
        "cuda_built": native.missing_cuda is None,
        "cuda_available": problem is None,
        "cuda_archs": native.cuda_architectures(),
        "cuda_problem": problem,
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
    }


def _checks() -> dict[str, str]:
    if problem := _cuda_problem():
        raise BackendError(f"There is no GPU to check: {problem}.")
    return {
        f"cuda:{index}: {name}": fault or "ok"
        for index in range(torch.cuda.device_count())
        for name, fault in faults(torch.device("cuda", index)).items()
    }


def _show(as_json: bool, checks: bool) -> None:
    facts, found = describe(), _checks() if checks else {}
    _print(facts | {"checks": found} if as_json and checks else facts | found, as_json)
    if failed := sum(verdict != "ok" for verdict in found.values()):
        raise BackendError(f"{failed} of {len(found)} checks failed. Please report this output.")


def _print(facts: Json, as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts))
        return
    for name, value in facts.items():
        text = ", ".join(map(str, value)) if isinstance(value, list) else value
        print(f"{name:<16} {'-' if text in (None, '') else text}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("info", __doc__)
    parser.examples = {
        "See which kernels are in use, and why CUDA is missing if it is.": "",
        "Print the same for a script or a bug report.": "--json",
        "Compare each path of the CUDA kernels with the reference.": "--check",
    }
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--check", action="store_true", help="test the kernels on each GPU")
    return exit_status(lambda: _show(*itemgetter("json", "check")(parser.flags(argv))))
