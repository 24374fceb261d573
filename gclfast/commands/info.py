"""Show the versions in use, and what the native kernels can do on this machine."""

import json
import platform
from collections.abc import Sequence
from importlib import metadata

import torch

from gclfast.commands.errors import exit_status
from gclfast.commands.flags import Parser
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


def _show(as_json: bool) -> None:
    facts = describe()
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
    }
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return exit_status(lambda: _show(parser.flags(argv)["json"]))
