"""Finds the OpenMP runtime that torch has loaded, whose threads the CPU kernels borrow.

A pool of their own would compete with torch's spinning threads, and a second runtime can abort.
"""

import ctypes
import os
import sys
from functools import partial
from types import ModuleType

import torch

_OMP_PAUSE_SOFT = 1


def _torchs_runtime() -> ctypes.CDLL | None:
    """Search as the system's loader did for torch: on Linux, a preloaded runtime comes first."""
    paths = [torch._C.__file__] if sys.platform == "darwin" else [None, torch._C.__file__]
    for scope in map(ctypes.CDLL, paths):
        if hasattr(scope, "GOMP_parallel"):
            # The scope may hold a second runtime, so this opens the very file that has the symbol.
            info = (ctypes.c_char_p * 4)()
            ctypes.CDLL(None).dladdr(scope.GOMP_parallel, info)
            path = info[0]
            assert path is not None
            return ctypes.CDLL(os.fsdecode(path))
    return None


def _survive_forks(runtime: ctypes.CDLL) -> None:
    """A forked child inherits GNU OpenMP's pool without its threads, and would wait for ever."""
    if hasattr(runtime, "__kmpc_fork_call"):
        return  # LLVM's and Intel's runtimes see to this themselves.
    if hasattr(runtime, "omp_pause_resource_all"):
        # This ends the threads. The parent and the child each start new ones when they need them.
        os.register_at_fork(before=partial(runtime.omp_pause_resource_all, _OMP_PAUSE_SOFT))
    else:
        # Runtimes from before GCC 9 cannot do that, and one thread needs no pool.
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


def share_pool(module: ModuleType) -> bool:
    """Return whether torch has such a pool. Without one, each kernel starts its own threads."""
    if (runtime := _torchs_runtime()) is None:
        return False
    module.use_thread_pool(ctypes.cast(runtime.GOMP_parallel, ctypes.c_void_p).value)
    _survive_forks(runtime)
    return True
