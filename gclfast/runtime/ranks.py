"""The collectives that the losses and the trainer need, on a `torch.distributed` group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, distributed

from gclfast.errors import GclfastError, InputError, RankError

Result = TypeVar("Result")
_GATHERED_VALUES = 1 << 24


def even_shares(total: int, count: int) -> list[int]:
    return [total * (index + 1) // count - total * index // count for index in range(count)]


def spans(sizes: Sequence[int], start: int = 0) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=start))]


def require_group(caller: str, group: object) -> None:
    if not (distributed.is_available() and isinstance(group, distributed.ProcessGroup)):
        raise InputError(
            f"{caller}: group must be a process group that this rank belongs to, got {group!r}. "
            "For all ranks, pass torch.distributed.group.WORLD after init_process_group."
        )


def on_all_ranks(error: BaseException) -> BaseException:
    """Mark an error that every rank is raising, so that only one need report it."""
    vars(error)["on_all_ranks"] = True
    return error


def is_on_all_ranks(error: BaseException) -> bool:
    """Return whether the error is marked, or was raised while handling one that is."""
    marked = "on_all_ranks" in vars(error)
    return marked or (error.__context__ is not None and is_on_all_ranks(error.__context__))


@dataclass
class LocalWork(Generic[Result]):
    """What a rank's local work gives to `Ranks.compared`."""

    result: Result  # It stays on the rank.
    common: Mapping[str, object]  # These facts must be the same on all ranks.
    size: int = 0  # Every rank learns this number of every other.


class Ranks:
    """The processes of a group. All of them must call each method, in the same order.

    `Ranks()` is this process alone, for which every method is trivial.
    """

    def __init__(self, group: "distributed.ProcessGroup | None" = None) -> None:
        self.group = group
        self.index = 0 if group is None else distributed.get_rank(group)
        self.count = 1 if group is None else distributed.get_world_size(group)
        self.sent_bytes = 0  # This counts an all-reduce as if it went round a ring.

    def __deepcopy__(self, memo: object) -> "Ranks":
        return self  # A group cannot be copied, but a module that holds one may be.

    @property
    def leads(self) -> bool:
        return self.index == 0

    @contextmanager
    def _talking(self, sent_bytes: int = 0) -> Iterator[None]:
        self.sent_bytes += sent_bytes
        try:
            yield
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            raise RankError(
                f"Rank {self.index} lost touch with the others: one has died, or the network "
                f"failed. Look for its error, then start the job again. "
                f"({str(error).partition(chr(10))[0]})"
            ) from error

    def _reduce(self, values: Tensor, operation: "distributed.ReduceOp.RedOpType") -> Tensor:
        if self.group is not None:
            with self._talking(2 * values.nbytes * (self.count - 1) // self.count):
                distributed.all_reduce(values, operation, self.group)
        return values

    def sum_(self, values: Tensor) -> Tensor:
        return self._reduce(values, distributed.ReduceOp.SUM)

    def max_(self, values: Tensor) -> Tensor:
        return self._reduce(values, distributed.ReduceOp.MAX)

    def any(self, flag: bool, device: torch.device) -> bool:
        if self.group is None:
            return flag
        return bool(self.max_(torch.tensor([int(flag)], device=device)))

    def stacked(self, values: Tensor) -> Tensor:
        """Return every rank's values, along a new first dimension."""
        result = values.new_empty((self.count, *values.shape))
        if self.group is None:
            return result.copy_(values)
        with self._talking(values.nbytes * (self.count - 1)):
            distributed.all_gather(list(result.unbind()), values.contiguous(), self.group)
        return result

    def concatenated(self, values: Tensor, lengths: Sequence[int]) -> Tensor:
        """Return every rank's rows, of which rank r has `lengths[r]`."""
        padded = values.new_zeros((max(lengths), *values.shape[1:]))  # Gloo gathers equal sizes.
        padded[: len(values)] = values
        parts = zip(self.stacked(padded), lengths, strict=True)
        return torch.cat([part[:length] for part, length in parts])

    def at_leader(self, values: Tensor, lengths: Sequence[int]) -> Tensor | None:
        """Return every rank's rows on rank 0 alone, in the host's memory."""
        whole = torch.empty(
            (sum(lengths) * self.leads, *values.shape[1:]), dtype=values.dtype, device="cpu"
        )
        step = max(_GATHERED_VALUES // (self.count * values[0].numel()), 1)
        for first in range(0, max(lengths), step):
            sent, nothing = values[first : first + step].flatten(), [0] * self.count
            places = [
                part[first : first + step]
                for part in whole.split([n * self.leads for n in lengths])
            ]
            received = sent.new_empty(sum(sizes := [place.numel() for place in places]))
            self.exchange(sent, [len(sent), *nothing[1:]], received, sizes)
            for place, part in zip(places, received.split(sizes), strict=True):
                place.copy_(part.view(place.shape))
        return whole if self.leads else None

    def exchange(
        self, sent: Tensor, sent_sizes: list[int], received: Tensor, received_sizes: list[int]
    ) -> None:
        """Send the r-th part of a flat tensor to rank r, and take the r-th part from it."""
        with self._talking((len(sent) - sent_sizes[self.index]) * sent.itemsize):
            distributed.all_to_all_single(received, sent, received_sizes, sent_sizes, self.group)

    def objects(self, value: Result) -> list[Result]:
        """Return every rank's value. It is pickled, as everything between trusted ranks may be."""
        values = [value] * self.count
        if self.group is not None:
            with self._talking():
                distributed.all_gather_object(values, value, self.group)
        return values

    def compared(
        self,
        subject: str,
        work: Callable[[], LocalWork[Result]],
        device: torch.device | None = None,
    ) -> tuple[Result, list[int]]:
        """Do local work, and return its result with every rank's `size`.

        If it meets bad input on any rank, or the ranks' `common` facts differ, all of them raise.
        An NCCL group passes the facts through `device`, or else the current GPU.
        """
        if self.group is None:
            local = work()
            return local.result, [local.size]
        fault = None
        try:
            local = work()
        except GclfastError as error:
            fault = error
        with torch.cuda.device(device) if device and device.type == "cuda" else nullcontext():
            found: list[Any] = self.objects(fault or (local.common, local.size))
        for index, entry in enumerate(found):
            if isinstance(entry, GclfastError):
                everywhere = all(str(other) == str(entry) for other in found)
                message = entry if everywhere else f"Rank {index}: {entry}"
                raise on_all_ranks(type(entry)(message)) from fault
        first = found[0][0]
        for index, (other, _) in enumerate(found):
            for name in (name for name in first if other.get(name) != first[name]):
                message = (
                    f"{subject} differ in their {name}: rank 0 has {first[name]}, and rank {index} "
                    f"has {other.get(name)}. They must be the same."
                )
                raise on_all_ranks(InputError(message))
        return local.result, [size for _, size in found]

    def agreed(self, work: Callable[[], Result]) -> Result:
        """Do local work. If it meets bad input on any rank, raise that error on all of them."""
        return self.compared("", lambda: LocalWork(work(), {}))[0]

    def from_leader(self, work: Callable[[], Result]) -> Result:
        """Do work on rank 0 alone, and give its result or its error to all ranks."""
        values: list[Any] = [self.agreed(lambda: work() if self.leads else None)]
        if self.group is not None:
            with self._talking():
                source = distributed.get_global_rank(self.group, 0)
                distributed.broadcast_object_list(values, source, self.group)
        return values[0]


class Shards(NamedTuple):
    """Rows that are spread over ranks, in the order of the ranks.

    A loss of them has the same value on all of them. Gradients follow DDP, which averages: each
    rank's rows get theirs times the number of ranks.
    """

    ranks: Ranks
    lengths: list[int]

    @property
    def total(self) -> int:
        return sum(self.lengths)

    @property
    def own(self) -> slice:
        return spans(self.lengths)[self.ranks.index]
