"""This is the one place where a device is given its kernels."""

import torch

from gclfast.ops.cpu import CpuKernels
from gclfast.ops.cuda.kernels import CudaKernels
from gclfast.ops.kernels import Kernels

KERNELS: dict[str, type[Kernels]] = {"cpu": CpuKernels, "cuda": CudaKernels}


def kernels_for(device: torch.device, half: bool = False) -> Kernels:
    """Asking the result for a policy touches neither a native module nor a GPU."""
    return KERNELS[device.type](device, half)
