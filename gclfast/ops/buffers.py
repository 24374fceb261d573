"""This allocates the memory for the kernels' results.

The operating system zeroes every fresh page, which on the CPU costs as much as a sparse product.
So large buffers ask for huge pages, and a training loop can recycle them through a pool.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from gclfast.ops.native import cpu_module

_LARGE_BYTES, SLICE_COLUMNS, _SLICE_VALUES = 2 << 20, 64, 1 << 25
_REAL_TENSORS = Tensor, torch.nn.Parameter


def _fresh(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    result = torch.empty(shape, dtype=dtype, device="cpu")
    cpu_module().advise_huge_pages(result.data_ptr(), result.nbytes)
    return result


class BufferPool:
    """A pool keeps large CPU buffers for reuse once their last tensor is gone.

    They die with the pool, or when a whole `active` block has had no use for their size.
    """

    def __init__(self) -> None:
        self._idle: dict[int, list[Tensor]] = defaultdict(list)
        self._used: set[int] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active_pool.set(self)
        try:
            yield
        finally:
            _active_pool.reset(token)
            for size in self._idle.keys() - self._used:
                del self._idle[size]
            self._used.clear()

    def take(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        idle = self._idle[size]
        self._used.add(size)
        block = idle.pop() if idle else _fresh((size,), torch.uint8)
        # The new storage holds the only reference to this array, and so decides when it dies.
        lease = block.numpy()
        weakref.finalize(lease, idle.append, block).atexit = False
        storage = torch.from_numpy(lease).untyped_storage()
        return torch.empty(0, dtype=dtype, device="cpu").set_(storage).resize_(tuple(shape))


_active_pool: ContextVar[BufferPool | None] = ContextVar("pool", default=None)


def buffer(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """Return an uninitialised tensor on the device of `like`, and by default of its type."""
    dtype = dtype or like.dtype
    # The compiler traces with stand-ins.
    if (
        type(like) not in _REAL_TENSORS
        or math.prod(shape) * dtype.itemsize < _LARGE_BYTES
        or not like.is_cpu
    ):
        return like.new_empty(shape, dtype=dtype)
    pool = _active_pool.get()
    return _fresh(shape, dtype) if pool is None else pool.take(shape, dtype)


def slice_columns(rows: int, ranks: int = 1) -> int:
    """Return how many columns to change at a time. Fewer than 16 would waste a cache line."""
    return max(min(SLICE_COLUMNS // ranks, _SLICE_VALUES // rows // 16 * 16), 16)


def by_slices_(change: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Change a few columns at a time in place, which bounds the temporaries."""
    with BufferPool().active():
        for columns in rows.split(slice_columns(len(rows)), 1):
            columns.copy_(change(buffer(columns, columns.shape).copy_(columns)))
    return rows


def real_type(stored: Tensor) -> torch.dtype:
    """Return the type of a tensor's arithmetic."""
    return torch.float32 if stored.dtype == torch.bfloat16 else stored.dtype


def row_major(matrix: Tensor) -> Tensor:
    """Return the matrix, or a copy of it if the kernels cannot read its layout."""
    if matrix.is_neg():
        matrix = matrix.resolve_neg()
    if matrix.is_contiguous() or (
        matrix.stride(-1) == 1 and matrix.dim() == 2 and matrix.stride(0) >= matrix.shape[1]
    ):
        return matrix
    return matrix.contiguous()
