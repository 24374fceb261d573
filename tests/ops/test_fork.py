import ctypes.util
import sys

import pytest

from support.processes import run_python


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork by default")
@pytest.mark.parametrize("runtime", ["current", "old", "beside LLVM's"])
def test_a_child_forked_after_a_kernel_on_two_threads_works(runtime):
    missing, second = "omp_pause_resource_all" if runtime == "old" else None, None
    if runtime == "beside LLVM's":
        second = ctypes.util.find_library("omp") or pytest.skip("LLVM's OpenMP runtime is missing")
    printed = run_python(f"""
        import ctypes, multiprocessing, torch
        from unittest import mock

        class Library(ctypes.CDLL):
            def __getattr__(self, name):
                if name == {missing!r}:
                    raise AttributeError(name)
                return super().__getattr__(name)

        ctypes.CDLL({second!r}, ctypes.RTLD_GLOBAL)
        with mock.patch("ctypes.CDLL", Library):
            import gclfast
        torch.set_num_threads(2)
        x = torch.randn(1500, 64, requires_grad=True)

        def work():
            value = gclfast.distance_correlation(x, x.square())
            return value.item(), torch.autograd.grad(value, x)[0].norm().item()

        before = work()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            torch.testing.assert_close(pool.apply_async(work).get(120), before, rtol=1e-4, atol=0)
        print(work() == before, torch.get_num_threads())
    """)
    assert printed.split() == ["True", "2"]
