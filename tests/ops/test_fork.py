import sys

import pytest

from support.processes import run_python


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork by default")
@pytest.mark.parametrize("missing", [None, "omp_pause_resource_all"], ids=["current", "old"])
def test_a_child_forked_after_a_kernel_on_two_threads_works(missing):
    printed = run_python(f"""
        import ctypes, multiprocessing, torch
        from unittest import mock

        class Library(ctypes.CDLL):
            def __getattr__(self, name):
                if name == {missing!r}:
                    raise AttributeError(name)
                return super().__getattr__(name)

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
