"""This loads the native modules, and calls their kernels on tensors and arrays."""

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from gclfast.errors import BackendError, option
from gclfast.ops.source_hash import source_digest
from gclfast.ops.threads import share_pool
from gclfast.runtime.ranks import Ranks

# A kernel takes a DLPack view of each tensor or array.
Argument: TypeAlias = "Tensor | np.ndarray | float | Sequence[Argument] | None"


def _load(name: str) -> ModuleType | str:
    """Import a native module, or say why it cannot be used."""
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        return f"the native module {name} does not load ({error}). Run `pip install .`"
    # Run from a checkout, these Python files meet a binary that may be of other sources.
    sources = Path(__file__).parents[2] / "csrc"
    if (sources / "common" / "views.h").exists() and module.source_digest != source_digest(sources):
        return f"{module.__file__} is stale: csrc/ has changed. Reinstall with `pip install .`"
    return module


_cpu = _load("_gclfast_cpu")


def cpu_module() -> ModuleType:
    if isinstance(_cpu, str):
        raise BackendError(f"gclfast: {_cpu} in the checkout, or use {option('backend', 'torch')}.")
    return _cpu


class _Constants:
    """This holds the enums and sizes that csrc/bindings/constants.cpp exports."""

    def __getattr__(self, name: str) -> int:
        if name.startswith("k"):
            cpu_module()  # This says why there are no constants, if the module is unusable.
        raise AttributeError(f"csrc/bindings/constants.cpp does not export {name}")


constants = _Constants()
vars(constants).update({} if isinstance(_cpu, str) else _cpu.constants)
_isa_codes: dict[str, int] = {} if isinstance(_cpu, str) else _cpu.supported_isas()
_fastest_isa = max(_isa_codes.values(), default=0)
shares_openmp = not isinstance(_cpu, str) and share_pool(_cpu)


def supported_isas() -> list[str]:
    """Return the instruction sets that this processor can run, the fastest last."""
    cpu_module()
    return list(_isa_codes)


def active_isa() -> str:
    chosen = os.environ.get("GCLFAST_ISA", "").lower() or supported_isas()[-1]
    if chosen not in _isa_codes:
        raise BackendError(
            f"GCLFAST_ISA is {chosen!r}, but this processor can run only "
            f"{', '.join(supported_isas())}. Unset it to get the fastest."
        )
    return chosen


def active_isa_code() -> int:
    if _isa_codes and "GCLFAST_ISA" not in os.environ:
        return _fastest_isa
    return _isa_codes[active_isa()]


def _load_cuda() -> ModuleType | str:
    if isinstance(_cpu, str):
        return _cpu
    if _cpu.cuda_note:
        return (
            f"gclfast was built without its CUDA kernels, because {_cpu.cuda_note}. Reinstall with "
            "`GCLFAST_CUDA=require pip install .`"
        )
    if torch.version.hip is not None:
        return "gclfast's GPU kernels need an NVIDIA GPU, and this torch is built for ROCm"
    return _load("_gclfast_cuda")


_cuda = _load_cuda()
# This says why there is no CUDA module, and is None if there is one.
missing_cuda = _cuda if isinstance(_cuda, str) else None


def cuda_architectures() -> list[int]:
    names = [] if isinstance(_cuda, str) else _cuda.architectures.split()
    return sorted({int(name.rstrip("af")) for name in names})


# A failure is not remembered, since it may pass: another process may have filled the GPU.
_working_gpus: set[int] = set()


def gpu_problem(index: int) -> str | None:
    """Return why the kernels cannot run on a GPU that torch sees, or None if they can."""
    if isinstance(_cuda, str):
        return _cuda
    if index in _working_gpus:
        return None
    with torch.cuda.device(index):
        complaint = _cuda.device_problem(index)
    if not complaint:
        _working_gpus.add(index)
        return None
    return (
        f"the CUDA kernels, built for {_cuda.architectures}, cannot run on cuda:{index} "
        f"({complaint}). Reinstall with an nvcc that the driver supports, and with this GPU in "
        "TORCH_CUDA_ARCH_LIST"
    )


def cuda_module(index: int) -> ModuleType:
    problem = gpu_problem(index)
    if problem is not None:
        raise BackendError(f"gclfast: {problem}, or use {option('backend', 'torch')}.")
    assert not isinstance(_cuda, str)
    return _cuda


def bfloat16_problem(device: torch.device) -> str | None:
    """Return why this device has no fast bfloat16 products, or None if it has."""
    if device.type == "cpu":
        isa = active_isa()
        if not cpu_module().bfloat16_supported(_isa_codes[isa]):
            return f"it needs AVX-512 BF16, which this processor's {isa} kernels lack"
        if not cpu_module().bfloat16_is_faster():
            return "this processor's bfloat16 instructions are slower than its float32 ones"
        return None
    if torch.cuda.get_device_capability(device) < (8, 0):
        return "it needs a GPU of compute capability 8.0 or later"
    if "dtype" not in torch.ops.aten.bmm.overloads():
        return "float32 sums on a GPU need torch 2.8 or later"
    return None


def call(
    function: Callable[..., Any],
    context: tuple[int, int, int],
    ranks: Ranks | None,
    arguments: Sequence[Argument],
    named: Mapping[str, Argument],
) -> Any:
    """Call a kernel. `context` is the instruction set, the thread count and the CUDA stream."""
    share = (0, 1) if ranks is None else (ranks.index, ranks.count)
    return function((*context, *share, to_dlpack), *arguments, **named)
