"""Each kernel's time, beside the least that this machine's measured limits allow."""

import time
from collections import defaultdict

import pytest
import torch
from torch.utils._pytree import tree_leaves

from gclfast.ops import native
from gclfast.ops.cpu import HOST, CpuKernels
from harness import sized

_CACHED_BYTES = 32e6  # Smaller operands may never reach the memory.
# A shared host can run at half speed for seconds, so each limit is the best of all looks so far.
_rates = defaultdict(list)


def peak_gflops(dtype=torch.float32):
    """The best measured rate of independent multiply-adds, on all threads."""
    rates = _rates[native.active_isa(), dtype]
    for _ in range(10):
        started = time.perf_counter()
        operations = HOST.run.peak_loop(in_double=dtype == torch.float64, steps=sized(10_000_000))
        rates.append(operations / (time.perf_counter() - started) / 1e9)
    return max(rates)


def bandwidth():
    """The best measured bytes a second, read and written, of a large copy or sum."""
    source, target, rates = torch.ones(sized(1 << 26)), torch.ones(sized(1 << 26)), _rates["memory"]
    for work, passes in ((lambda: target.copy_(source), 2), (source.sum, 1)) * 5:
        started = time.perf_counter()
        work()
        rates.append(passes * source.nbytes / (time.perf_counter() - started))
    return max(rates)


def _width(*matrices):
    return sum(matrix.shape[1] for matrix in matrices if matrix is not None)


def _sparse_operations(left, right, *_, **__):
    return 2 * int((left.ends - left.starts).sum()) * _width(right)


# The operations of each kernel's products, from its arguments.
_OPERATIONS = {
    "product": lambda x, *_, right, **__: 2 * len(x) * right.numel(),
    "cross_product": lambda left, right, out: 2 * len(left) * out.numel(),
    "gram": lambda x, y, *_, **__: len(x) * _width(x, y) ** 2,
    "sum_pairs": lambda x, y, *_, **__: len(x.x) ** 2 * _width(x.x, y.x),
    "pair_gradients": lambda x, y, *_, **__: 3 * len(x.x) ** 2 * _width(x.x, y.x),
    "whole_pairs": lambda x, y, *_, **__: len(x.x) ** 2 * _width(x.x, y.x),
    "whole_pair_gradients": lambda x, y, *_, **__: 3 * len(x.x) ** 2 * _width(x.x, y.x),
    "sum_info_nce": lambda state, *_, **__: 2 * len(state[0]) * state[1].numel(),
    "info_nce_gradients": lambda state, *_, **__: 6 * len(state[0]) * state[1].numel(),
    "sparse_product": _sparse_operations,
    "transposed_product": _sparse_operations,
}


def _demands(name, arguments, named):
    """A call's operations, their type, and the bytes that must reach the memory."""
    tensors = [t for t in tree_leaves((arguments, named)) if isinstance(t, torch.Tensor)]
    moved = sum(t.nbytes for t in tensors)
    real = next((t.dtype for t in tensors if t.is_floating_point()), None)
    operations = _OPERATIONS[name](*arguments, **named) if name in _OPERATIONS else 0
    real = torch.float64 if real == torch.float64 else torch.float32
    return operations, real, moved if moved > _CACHED_BYTES else 0


def _look_at_limits():
    peak_gflops(torch.float32), peak_gflops(torch.float64), bandwidth()


def _round(work):
    """The seconds of `work`, and each kernel call's name, seconds and demands."""
    call, calls, overhead = CpuKernels.call, [], [0.0]

    def timed(kernels, name, *arguments, **named):
        started = time.perf_counter()
        result = call(kernels, name, *arguments, **named)
        finished = time.perf_counter()
        calls.append((name, finished - started, *_demands(name, arguments, named)))
        overhead[0] += time.perf_counter() - finished
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CpuKernels, "call", timed)
        started = time.perf_counter()
        work()
        return time.perf_counter() - started - overhead[0], calls


def profile(work, duration=6):
    """The fastest round in `duration` seconds, since the limits are the best seen too."""
    _look_at_limits(), work()
    rounds, end = [], time.perf_counter() + sized(duration, 0)
    while not rounds or time.perf_counter() < end:
        rounds.append(_round(work))
    _look_at_limits()
    return min(rounds, key=lambda found: found[0])


def beside_bounds(total, calls):
    """Rows of a table, for the kernels that take over 3% of the time, the rest, and the whole."""
    reals, bytes_a_second = (torch.float32, torch.float64), max(_rates["memory"])
    peaks = {real: 1e9 * max(_rates[native.active_isa(), real]) for real in reals}
    seconds, bounds = defaultdict(float), defaultdict(lambda: defaultdict(float))
    for name, spent, operations, real, moved in calls:
        times = {"multiply-adds": operations / peaks[real], "memory": moved / bytes_a_second}
        limit = max(times, key=times.get)
        seconds[name] += spent
        bounds[name][limit] += times[limit]

    def row(spent, limits):
        least = sum(limits.values())
        if not least:
            return {"time": spent}
        limit = max(limits, key=limits.get)
        return {"time": spent, "bound": least, "set by": limit, "reached": f"{least / spent:.0%}"}

    large = [name for name in sorted(seconds, key=seconds.get)[::-1] if seconds[name] > total / 33]
    rows = {f"`{name}`": row(seconds[name], bounds[name]) for name in large}
    rows["smaller kernels"] = {"time": sum(seconds[n] for n in seconds if n not in large) + 0.0}
    rows["torch, NumPy and Python"] = {"time": total - sum(seconds.values())}
    whole = {limit: sum(b[limit] for b in bounds.values()) for limit in ("multiply-adds", "memory")}
    return rows | {"all": row(total, whole) | {"set by": ""}}
