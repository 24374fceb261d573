"""How much memory the process has used, and how much it may use."""

import contextlib
import functools
import os
import re
import resource
import sys
from pathlib import Path

from gclfast.errors import InputError


def peak_memory_mb() -> float:
    """The peak resident memory of this process, in units of 10^6 bytes."""
    # Linux's getrusage carries the parent's peak over into a child, so prefer the process's own.
    status = Path("/proc/self/status")
    if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return int(peak[1]) * 1024 / 1e6
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


@functools.cache
def memory_limit_bytes() -> int:
    """The machine's memory and swap, or the container's limit if that is lower."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limit = min(limit, int(Path("/sys/fs/cgroup", name).read_text()))
    with contextlib.suppress(OSError):
        if swap := re.search(r"SwapTotal:\s*(\d+) kB", Path("/proc/meminfo").read_text()):
            limit += int(swap[1]) * 1024
    return limit


def require_memory(needed_bytes: int, subject: str, remedy: str) -> None:
    """Refuse work that cannot fit, which the system would otherwise end without a word."""
    if needed_bytes > memory_limit_bytes():
        raise InputError(
            f"{subject} needs at least {needed_bytes / 1e9:,.1f} GB of memory, and this machine "
            f"has {memory_limit_bytes() / 1e9:,.1f} GB. {remedy}"
        )
