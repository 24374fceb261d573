"""This makes the one choice between the native kernels and the plain-PyTorch reference."""

import warnings

import torch

from gclfast.backend.checks import first_use_problem
from gclfast.backend.native import NativeBackend
from gclfast.backend.protocol import Backend
from gclfast.backend.torch_backend import TorchBackend
from gclfast.errors import BackendError, option, require_choice
from gclfast.ops import native

BACKENDS = ("auto", "native", "torch")


def _problem(device: torch.device) -> str | None:
    if device.type != "cuda":
        return f"gclfast has no kernels for {device.type} devices"
    if native.missing_cuda is not None:
        return native.missing_cuda
    index = torch.cuda.current_device() if device.index is None else device.index
    return native.gpu_problem(index) or first_use_problem(torch.device("cuda", index))


def _reported_problem(caller: str, device: torch.device, falls_back: bool) -> str | None:
    """Say why the kernels cannot run on an accelerator, and warn if the reference will run."""
    problem = _problem(device)
    if problem is not None and falls_back:
        warnings.warn(
            f"{caller}: using the plain-PyTorch reference, which is slower and needs more memory: "
            f"{problem}. Pass {option('backend', 'torch')} to silence this.",
            RuntimeWarning,
            stacklevel=4,
        )
    return problem


# The compiler can trace neither the look at the driver nor the warning, so it calls this function
# while it compiles. `torch.compiler.assume_constant_result` sets the same mark, but would import
# the compiler for every user.
vars(_reported_problem)["_dynamo_marked_constant"] = True


def choose_backend(caller: str, name: str, device: torch.device, half: bool = False) -> Backend:
    """Return the backend that "auto", "native" or "torch" means on this device."""
    if name == "torch":
        return TorchBackend(device)
    if name not in BACKENDS:
        require_choice(f"{caller}: {option('backend')}", name, BACKENDS)
    if device.type == "cpu":
        return NativeBackend(device, None, half)
    problem = _reported_problem(caller, device, name == "auto")
    if problem is not None and name == "native":
        raise BackendError(f"{caller}: {option('backend', name)} cannot run here: {problem}.")
    return NativeBackend(device, None, half) if problem is None else TorchBackend(device)
