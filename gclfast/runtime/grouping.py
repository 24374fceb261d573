"""Numbers the classes of rows, and lists the groups in which a statistic is taken."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast.errors import InputError


class Group(NamedTuple):
    rows: Tensor
    share: float  # The shares of all groups add up to 1.
    masses: Tensor | None  # These have mean 1.


def class_codes(values: Tensor) -> Tensor:
    """Number the different values from 0. No shape depends on them, so this compiles."""
    ascending, order = values.sort()
    is_new = torch.cat([torch.zeros_like(order[:1]), ascending[1:] != ascending[:-1]])
    return torch.scatter(order, 0, order, is_new.cumsum(0))


def scored_groups(codes: Tensor, masses: Tensor | None, unbiased: bool) -> Iterator[Group]:
    """Yield the groups that have enough rows for the estimator, with their shares of the weight."""
    if any(z is not None and torch._C._functorch.is_batchedtensor(z) for z in (codes, masses)):
        raise InputError("Under vmap, all batches must share their groups and weights. Use a loop.")
    order = codes.argsort(stable=True)
    if masses is not None:
        order = order[masses[order] > 0]
    parts = order.split(codes[order].bincount().tolist())
    parts = tuple(rows for rows in parts if len(rows) >= (4 if unbiased else 2))
    sizes = [len(rows) if masses is None else float(masses[rows].sum()) for rows in parts]
    total = sum(sizes)
    for rows, size in zip(parts, sizes, strict=True):
        own = None if masses is None else masses[rows] * (len(rows) / size)
        yield Group(rows, size / total, own)
