"""Loads the native modules, and calls their kernels on tensors."""

import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import torch  # Before the native modules, so that they share its OpenMP pool.
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from gclfast.digest import source_digest
from gclfast.errors import BackendError


def _load(name: str) -> ModuleType | str:
    """Import a native module, or say why it cannot be used."""
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        return f"the native module {name} does not load ({error}). Run `pip install .`"
    # Run from a checkout, these Python files meet a binary that may be of other sources.
    sources = Path(__file__).parent.parent / "csrc"
    if (sources / "common" / "views.h").exists() and module.source_digest != source_digest(sources):
        return f"{module.__file__} is stale: csrc/ has changed. Reinstall with `pip install .`"
    return module


_cpu = _load("_gclfast_cpu")


def cpu_module() -> ModuleType:
    if isinstance(_cpu, str):
        raise BackendError(f'gclfast: {_cpu} in the checkout, or use backend="torch".')
    return _cpu


_isa_codes: dict[str, int] = {} if isinstance(_cpu, str) else _cpu.supported_isas()


def supported_isas() -> list[str]:
    """The instruction sets that this processor can run, the fastest last."""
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


def _view(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return to_dlpack(argument)
    return tuple(map(_view, argument)) if type(argument) is list else argument


class Kernels:
    """One device's kernels. A list of tensors is passed as one argument."""

    def __init__(self, module: ModuleType, device: torch.device, isa: int, stream: int) -> None:
        self.module = module
        self.device = device
        self.place = (isa, torch.get_num_threads(), stream)

    def run(self, name: str, *arguments: Any) -> Any:
        return getattr(self.module, name)(self.place, *map(_view, arguments))


def kernels_for(device: torch.device) -> Kernels:
    return Kernels(cpu_module(), device, _isa_codes[active_isa()], 0)
