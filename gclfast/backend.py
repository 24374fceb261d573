"""The choice between the native kernels and the plain-PyTorch reference."""

import re
import warnings

import torch

from gclfast import native
from gclfast.errors import BackendError, InputError, require_choice

BACKENDS = ("auto", "native", "torch")


def uses_native(caller: str, backend: str, device: torch.device) -> bool:
    if backend == "torch":
        return False
    if backend not in BACKENDS:
        require_choice(f"{caller}: backend", backend, BACKENDS)
    if device.type == "cpu":
        return True
    problem: str | None = f"gclfast has no kernels for {device.type} devices"
    if device.type == "cuda":
        problem = native.missing_cuda
        # The compiler cannot trace the look at the driver; the kernels then make it themselves.
        if problem is None and not torch.compiler.is_compiling():
            index = torch.cuda.current_device() if device.index is None else device.index
            problem = native.gpu_problem(index)
    if problem is None:
        return True
    reason = f"{problem}."
    if backend == "native":
        raise BackendError(f'{caller}: backend="native" cannot run here: {reason}')
    warnings.warn(
        f"{caller}: using the plain-PyTorch reference, which is slower and needs more memory: "
        f'{reason} Pass backend="torch" to silence this.',
        RuntimeWarning,
        stacklevel=3,
    )
    return False


def resolve_device(name: str) -> torch.device:
    """Turn "auto", "cpu", "cuda" or "cuda:N" into a device that exists."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N; got {name!r}.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        if torch.version.cuda is None:
            cause = f"torch {torch.__version__} was built without CUDA"
        else:
            cause = f"torch sees {torch.cuda.device_count()} GPUs"
        raise InputError(f"The device {name} is not available: {cause}. Use the device cpu.")
    return device
