import ctypes.util
import subprocess
import sys

import pytest

from gclfast.ops import native
from support.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's /proc")


def test_the_module_brings_no_openmp_runtime():
    listing = subprocess.check_output(["ldd", native.cpu_module().__file__], text=True)
    assert "libc" in listing
    assert "omp" not in listing


@pytest.mark.parametrize("pool", ["torch's", "LLVM's", "none"])
def test_any_pool_gives_one_result_and_no_threads_beside_torchs(pool, monkeypatch):
    if pool == "LLVM's":
        llvm = ctypes.util.find_library("omp") or pytest.skip("LLVM's OpenMP runtime is missing")
        monkeypatch.setenv("LD_PRELOAD", llvm)
    printed = run_python(f"""
        import os, time, torch, gclfast
        from gclfast.ops import native
        if {pool == "none"}:
            native.cpu_module().use_thread_pool(0)
        x = torch.randn(4000, 64)
        expected = gclfast.distance_correlation(x, x.square())
        torch.set_num_threads(3)
        x.exp()
        count = lambda: len(os.listdir("/proc/self/task"))
        threads, own, total = count(), time.thread_time(), time.process_time()
        found = [gclfast.distance_correlation(x, x.square()) for _ in range(5)]
        shared = time.thread_time() - own < 0.9 * (time.process_time() - total)
        time.sleep(0.1)  # A joined thread may stay listed for a moment.
        print(abs(found[-1] - expected).item() < 1e-6, shared, count() - threads)
    """)
    assert printed.split() == ["True", "True", "0"]
