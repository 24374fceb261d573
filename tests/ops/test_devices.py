"""What `CpuKernels` and `CudaKernels` promise each other, and torch."""

import inspect
import threading

import pytest
import torch

from gclfast.ops.cpu import CpuKernels
from gclfast.ops.cuda.kernels import CudaKernels
from gclfast.ops.cuda.precision import full_precision
from gclfast.ops.kernels import Kernels
from support.processes import run_python
from support.switches import rough_products


@pytest.mark.parametrize("kernels", [CpuKernels, CudaKernels])
def test_a_device_has_the_interfaces_methods_and_policies_and_no_others(kernels):
    def public(owner):
        members = inspect.getmembers(owner, inspect.isfunction)
        return {name: inspect.signature(m) for name, m in members if not name.startswith("_")}

    assert public(kernels) == public(Kernels)
    assert not inspect.isabstract(kernels)
    assert Kernels.__annotations__.keys() <= vars(kernels).keys()


def test_every_way_of_allowing_tf32_is_undone_and_then_restored():
    ways = [
        "pass",
        "matmul.allow_tf32 = True",
        "torch.set_float32_matmul_precision('high')",
        "torch.set_float32_matmul_precision('medium')",
    ]
    if hasattr(torch.backends, "fp32_precision"):
        ways += ["matmul.fp32_precision = 'tf32'", "torch.backends.fp32_precision = 'tf32'"]
    # The switches cannot all be reset, so each way gets a child of one fresh process.
    printed = run_python(f"""
        import os, torch
        from gclfast.ops.cuda.precision import full_precision
        matmul = torch.backends.cuda.matmul

        def read(expression):
            try:
                return eval(expression)
            except (RuntimeError, AttributeError) as error:
                return type(error)

        def switches():
            return [*map(read, [
                "matmul.allow_tf32", "matmul.fp32_precision",
                "torch.get_float32_matmul_precision()",
                "torch.backends.mkldnn.matmul.fp32_precision",
                "matmul.allow_bf16_reduced_precision_reduction",
            ])]

        for way in {ways!r}:
            if os.fork() == 0:
                exec(way)
                before = switches()
                with full_precision():
                    inside = switches()
                off = inside[0] is inside[4] is False and inside[1] != "tf32"
                off = off and (inside[2] is not RuntimeError or before[2] is RuntimeError)
                print(off, switches() == before, flush=True)
                os._exit(0)
            os.wait()
    """)
    assert printed.splitlines() == ["True True"] * len(ways)


def test_the_switches_stay_off_until_the_last_thread_has_finished():
    entered, leave = threading.Event(), threading.Event()

    def other():
        with full_precision():
            entered.set()
            leave.wait()

    with rough_products():
        thread = threading.Thread(target=other)
        with full_precision():
            thread.start()
            entered.wait()
        allowed = torch.backends.cuda.matmul.allow_tf32
        leave.set()
        thread.join()
        assert (allowed, torch.backends.cuda.matmul.allow_tf32) == (False, True)
