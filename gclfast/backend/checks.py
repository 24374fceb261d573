"""Compares each path of the CUDA kernels with the reference, before a process trusts a GPU."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.native import NativeBackend
from gclfast.backend.protocol import Backend
from gclfast.backend.torch_backend import TorchBackend
from gclfast.ops.cuda import minibatch, tensor_cores
from gclfast.ops.operator import is_transformed
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import Json

Work = Callable[[Backend, Tensor, Tensor], Tensor]
# The rows fill several tiles, the last in part. Rounding stays far below these tolerances.
_ROWS, _TOLERANCE, _TOLERANCE_OF_HALVES = 67, 1e-4, 3e-2
_SPLIT = "tensor cores"


class _Check(NamedTuple):
    work: Work
    width: int
    is_minibatch: bool = False
    half: bool = False


def _distances(backend: Backend, x: Tensor, y: Tensor, weighted: bool = False) -> Tensor:
    masses = (
        torch.linspace(0, 2, len(x), dtype=torch.float64, device=x.device) if weighted else None
    )
    return backend.distance_statistic(
        x, y, exponent=1.0, normalized=True, squared=True, unbiased=False, masses=masses
    )


def _gaussian(backend: Backend, x: Tensor, y: Tensor) -> Tensor:
    return backend.hsic(x, y, kernel="gaussian", normalized=True, unbiased=True)


def _moments(backend: Backend, x: Tensor, y: Tensor) -> Tensor:
    unused: Json = {"projection": None, "shards": None, "overwrite": False, "penalties": None}
    return backend.moment_terms(x, y, {"rv": 1.0, "mc": 1.0, "dcd": 0.3, "sr": 0.1}, **unused)


def _info_nce(backend: Backend, x: Tensor, y: Tensor) -> Tensor:
    return backend.info_nce(x, y, temperature=0.5)


def _labelled(backend: Backend, x: Tensor, y: Tensor) -> Tensor:
    return backend.info_nce(x, y, temperature=0.5, codes=torch.arange(len(x), device=x.device) % 5)


def _scalars(backend: Backend, x: Tensor, y: Tensor) -> Tensor:
    return backend.column_sums(x, y, unbiased=False).statistic(len(x) ** 2, True, True).sum()


def _permuted(backend: Backend, x: Tensor, y: Tensor) -> Tensor:
    orders = torch.stack([torch.arange(len(x), device=x.device).roll(k) for k in range(3)]).int()
    found = backend.permuted_statistic(x.detach().double(), y.detach().double(), False).products(
        orders, id
    )
    return (found[1:].sum() / found[0]).to(x.device) * (x * y).mean()


def _graph(backend: Backend, x: Tensor, y: Tensor) -> Tensor:
    from scipy import sparse  # `import gclfast` does not load scipy.

    linked = np.add.outer(*[np.arange(len(x)) ** 2] * 2) % 5 == 1
    matrix = sparse.csr_array(linked, dtype=np.float32 if backend.native else np.float64)
    keep = backend.kept_columns(1, x.shape[1], 2)
    adjacency = backend.adjacency(matrix).normalized(1, 0.3)
    return (adjacency.propagate_twice_(backend.features(matrix).project(x * keep), y[0]) * y).sum()


_FAMILIES: dict[str, Work] = {
    "distances": _distances,
    "Gaussian kernel": _gaussian,
    "InfoNCE": _info_nce,
}
CHECKS = {
    **{f"{k}, minibatch": _Check(work, 20, True) for k, work in _FAMILIES.items()},
    **{f"{k}, narrow": _Check(work, 3) for k, work in _FAMILIES.items()},
    **{f"{k}, panels": _Check(work, 20) for k, work in _FAMILIES.items()},
    "distances beside a narrow input": _Check(lambda b, x, y: _distances(b, x, y[:, :2]), 20),
    "weighted distances": _Check(partial(_distances, weighted=True), 20),
    "InfoNCE with labels": _Check(_labelled, 20),
    "sigmoid loss": _Check(lambda b, x, y: b.sigmoid_contrastive(x, y, scale=3.0, bias=-1.0), 20),
    "moments, minibatch": _Check(_moments, 20, True),
    "moments, panels": _Check(_moments, 20),
    "waves": _Check(lambda b, x, y: b.wave_sums(x + y, 0.2, 5).square().sum(), 5),
    "scalars": _Check(_scalars, 1),
    "permutations": _Check(_permuted, 3),
    "sparse products": _Check(_graph, 9),
    f"distances, {_SPLIT}": _Check(_distances, tensor_cores.FEWEST_COLUMNS),
    f"InfoNCE, {_SPLIT}": _Check(_info_nce, tensor_cores.FEWEST_COLUMNS),
    f"half precision, {_SPLIT}": _Check(_moments, tensor_cores.FEWEST_COLUMNS, half=True),
}


def _fault(check: _Check, device: torch.device) -> str | None:
    x, noise = np.random.default_rng(0).normal(size=(2, _ROWS, check.width)).astype(np.float32)
    results = []
    for backend in (NativeBackend(device, None, check.half), TorchBackend(torch.device("cpu"))):
        kind = torch.float32 if backend.native else torch.float64
        inputs = [
            torch.from_numpy(z).to(backend.device, kind).requires_grad_() for z in (x, x + noise)
        ]
        value = check.work(backend, *inputs)
        results.append(
            [z.detach().cpu().double() for z in (value, *torch.autograd.grad(value, inputs))]
        )
    errors = torch.stack([(a - b).norm() / b.norm() for a, b in zip(*results, strict=True)])
    error = float(errors.max())
    is_right = error <= (_TOLERANCE_OF_HALVES if check.half else _TOLERANCE)
    return None if is_right else f"off by {error:.1e}"


def _faults(device: torch.device) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    with torch.autograd.set_multithreading_enabled(False):
        for name, check in CHECKS.items():
            minibatch.skipping_threads.update([threading.get_ident()] * (not check.is_minibatch))
            try:
                found[name] = _fault(check, device)
            except torch.OutOfMemoryError:
                raise  # That says nothing about the kernels, and may pass.
            except (RuntimeError, TypeError, ValueError) as error:
                found[name] = str(error).partition("\n")[0]
            finally:
                minibatch.skipping_threads.discard(threading.get_ident())
    return found


def faults(device: torch.device) -> dict[str, str | None]:
    """Run all checks, and return what is wrong with each path, or None."""
    # A new thread has none of the caller's modes: no autocast, hooks, stream or default device.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_faults, device).result()


_verdicts: dict[torch.device, str | None] = {}
_lock = threading.Lock()


def first_use_problem(device: torch.device) -> str | None:
    """Return why this GPU's kernels cannot be trusted. A capture cannot wait for the checks."""
    # Forward mode holds for all threads, and would send the checks to plain PyTorch.
    if device in _verdicts or is_transformed() or torch.cuda.is_current_stream_capturing():
        return _verdicts.get(device)
    with _lock:
        if device not in _verdicts:
            _verdicts[device] = _verdict(device)
    return _verdicts[device]


def _verdict(device: torch.device) -> str | None:
    failed = {name: fault for name, fault in faults(device).items() if fault}
    if not failed:
        return None
    listed = "; ".join(f"{name}: {fault}" for name, fault in failed.items())
    problem = (
        f"the CUDA kernels differ from the reference on {device} ({listed}). Please report this, "
        f"with the output of `gclfast info --check`"
    )
    if not all(name.endswith(_SPLIT) for name in failed):
        return problem
    tensor_cores.distrusted.add(device)
    warn_caller(f"gclfast will not use the tensor cores: {problem}.", RuntimeWarning)
    return None
