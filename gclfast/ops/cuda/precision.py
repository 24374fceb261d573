"""This keeps torch's switches for faster, rougher products away from ours.

In TF32, the gradient of a cold InfoNCE can be off by 9%. torch also lets cuBLAS add up the parts of
a bfloat16 product in bfloat16. It has no per-call option for either, so the switches are turned off
while any of our products is being queued. Another thread's products in that time only gain digits.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_MATMUL = torch.backends.cuda.matmul
_HOST_MATMUL: Any = getattr(torch.backends.mkldnn, "matmul", None)  # torch 2.9 added it.
_lock, _restore, _users = threading.Lock(), ExitStack(), 0


def _turn_off(name: str) -> None:
    if getattr(_MATMUL, name):
        setattr(_MATMUL, name, False)
        _restore.callback(setattr, _MATMUL, name, True)


def _restore_fp32_precision() -> None:
    # "none" inherits the setting of all backends, which may be where TF32 came from.
    _MATMUL.fp32_precision = "none"
    if _MATMUL.fp32_precision != "tf32":
        _MATMUL.fp32_precision = "tf32"


def _restore_level(level: str, of_host: str | None) -> None:
    torch.set_float32_matmul_precision(level)
    if of_host is not None:  # A user who has set only the GPU's switch keeps the CPU's.
        _HOST_MATMUL.fp32_precision = of_host


def _turn_off_tf32() -> None:
    """Use the interface that the user has, since torch refuses to read a mixture of its two."""
    try:
        level = torch.get_float32_matmul_precision()
    except RuntimeError:
        if _MATMUL.fp32_precision == "tf32":
            _MATMUL.fp32_precision = "ieee"
            _restore.callback(_restore_fp32_precision)
        return
    if level != "highest":
        _restore.callback(_restore_level, level, getattr(_HOST_MATMUL, "fp32_precision", None))
        torch.set_float32_matmul_precision("highest")


@contextmanager
def full_precision() -> Iterator[None]:
    global _users
    with _lock:
        if _users == 0:
            _turn_off_tf32()
            _turn_off("allow_bf16_reduced_precision_reduction")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _restore.close()
