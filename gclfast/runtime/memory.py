"""How much memory the process has used, and how much it may use."""

import contextlib
import math
import os
import re
import resource
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from gclfast.errors import InputError, option

_ROOT = Path("/")
# Work of fewer bytes may well fit in memory that the process has freed but still holds.
ALLOCATOR_SLACK = 100e6


def _kernel_figure(file: str, name: str) -> int | None:
    with contextlib.suppress(OSError):
        if found := re.search(rf"{name}:\s*(\d+) kB", (_ROOT / file).read_text()):
            return int(found[1]) * 1024
    return None


def peak_memory_mb() -> float:
    """Return the peak resident memory of this process, in units of 10^6 bytes."""
    # Linux's getrusage carries the parent's peak over into a child, so prefer the process's own.
    if peak := _kernel_figure("proc/self/status", "VmHWM"):
        return peak / 1e6
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def resident_bytes() -> int:
    """Return what this process holds now, or 0 where the system does not say."""
    return _kernel_figure("proc/self/status", "VmRSS") or 0


def _control_groups() -> Iterator[Path]:
    """Yield this process's memory cgroups, of version 1 or 2, and all those above them."""
    entries = ["0::/", "1:memory:/"]
    with contextlib.suppress(OSError):
        entries += (_ROOT / "proc/self/cgroup").read_text().splitlines()
    for entry in entries:
        _, controllers, name = entry.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own = Path(name.lstrip("/"))
            for folder in (own, *own.parents):
                yield _ROOT / "sys/fs/cgroup" / controllers / folder


def _tightest(name: str) -> float:
    limit = math.inf
    for folder in _control_groups():
        with contextlib.suppress(OSError, ValueError):
            limit = min(limit, int((folder / name).read_text()))
    return limit


def memory_limit_bytes() -> float:
    """Return $GCLFAST_MEMORY_GB, or else the memory and swap that the cgroups allow."""
    if given := os.environ.get("GCLFAST_MEMORY_GB"):
        with contextlib.suppress(ValueError):
            if float(given) > 0:
                return float(given) * 1e9
        raise InputError(f"GCLFAST_MEMORY_GB must be a number above 0, got {given!r}.")
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    memory = min(machine, _tightest("memory.max"), _tightest("memory.limit_in_bytes"))
    swap = min(_kernel_figure("proc/meminfo", "SwapTotal") or 0, _tightest("memory.swap.max"))
    return min(memory + swap, _tightest("memory.memsw.limit_in_bytes"))


def require_memory(needed_bytes: int, subject: str, remedy: str) -> None:
    """Refuse work that cannot fit, which the system would otherwise end without a word."""
    if needed_bytes > (limit := memory_limit_bytes()):
        raise InputError(
            f"{subject} needs at least {needed_bytes / 1e9:,.1f} GB of memory, and this machine "
            f"has {limit / 1e9:,.1f} GB. {remedy}"
        )


def require_estimate(
    needed_bytes: float, device: torch.device, subject: str, remedy: Callable[[], str]
) -> None:
    """Refuse work by its estimated peak: of the process on the host, or of its tensors on a GPU."""
    if device.type == "cpu":
        limit, place = memory_limit_bytes(), "this machine"
        last_resort = "GCLFAST_MEMORY_GB overrides that limit."
    else:
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        limit, place = torch.cuda.mem_get_info(device)[0] + cached, "the GPU"
        last_resort = f"Or use {option('device', 'cpu')}."
    if needed_bytes > limit:
        raise InputError(
            f"Out of memory: {subject} needs about {needed_bytes / 1e9:,.1f} GB, and {place} "
            f"allows {limit / 1e9:,.1f} GB. {remedy()} {last_resort}"
        )


def require_room(more_bytes: float, device: torch.device, subject: str, remedy: str) -> float:
    """Return the peak with so many more bytes on a device, or refuse work that cannot have them."""
    peak = more_bytes + (resident_bytes() if device.type == "cpu" else 0)
    require_estimate(peak, device, subject, lambda: remedy)
    return peak
