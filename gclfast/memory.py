"""How much memory the process has used."""

import re
import resource
import sys
from pathlib import Path


def peak_memory_mb() -> float:
    """The peak resident memory of this process, in units of 10^6 bytes."""
    # Linux's getrusage carries the parent's peak over into a child, so prefer the process's own.
    status = Path("/proc/self/status")
    if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return int(peak[1]) * 1024 / 1e6
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
