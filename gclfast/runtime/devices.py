"""Turns the name of a device into one that exists."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from gclfast.errors import InputError, option


def resolve_device(name: str) -> torch.device:
    """Turn "auto", "cpu", "cuda" or "cuda:N" into a device that exists."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"{option('device')} must be auto, cpu, cuda or cuda:N; got {name!r}.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        if torch.version.cuda is None:
            cause = f"torch {torch.__version__} was built without CUDA"
        else:
            cause = f"torch sees {torch.cuda.device_count()} GPUs"
        raise InputError(
            f"The device {name} is not available: {cause}. Use {option('device', 'cpu')}."
        )
    return device


@contextmanager
def on_the_host() -> Iterator[None]:
    """Make new tensors on the CPU, whatever `torch.set_default_device` has been told."""
    # The context slows every call of torch, so it is entered only if it changes something.
    with nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu"):
        yield
