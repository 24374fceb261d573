"""Decides whether training can use bfloat16."""

import torch

from gclfast.backend.native import NativeBackend
from gclfast.backend.protocol import Backend


def float32_note(backend: Backend, precision: str) -> str | None:
    """Return what to tell a user whose `precision` cannot be had, or None if it can."""
    if precision == "float32":
        return None
    problem = backend.bfloat16_problem()
    return problem and f"Using float32 instead of bf16: {problem}."


def effective_precision(backend: Backend, precision: str) -> str:
    return "float32" if float32_note(backend, precision) else precision


def training_backend(backend: Backend, precision: str) -> Backend:
    if effective_precision(backend, precision) == "float32":
        return backend
    return NativeBackend(backend.device, torch.bfloat16)
