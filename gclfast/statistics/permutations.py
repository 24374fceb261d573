"""Counts the permutations of y's rows under which a statistic is at least as large."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.protocol import Backend
from gclfast.errors import InputError, require_integer
from gclfast.runtime.arithmetic import typical_row
from gclfast.runtime.transfer import upload

# Permutations are drawn and used in batches of about this many indices.
_BATCH_INDICES = 1 << 25
# A permuted statistic within this share of the observed one is a tie that rounding has broken.
_TIES = {torch.float32: 2e-5, torch.float64: 1e-11}
# From this ratio of an outlier to the other rows on, their differences can pass for ties.
_DROWNING_RATIO = 1e8


class TestResult(NamedTuple):
    """`independence_test` and `two_sample_test` return this pair."""

    statistic: float
    pvalue: float


def refuse_drowning_outliers(caller: str, sides: dict[str, Tensor], remedy: str) -> None:
    for name, z in sides.items():
        sizes = (z - typical_row(z)).abs().amax(1)
        if sizes.isfinite().all() and sizes.max() > _DROWNING_RATIO * sizes[sizes > 0].median():
            raise InputError(
                f"{caller}: row {int(sizes.argmax())} of {name} lies so far out that rounding "
                "drowns the other rows. Drop it if it holds a code for missing values, or use "
                f'statistic="{remedy}".'
            )


class Outcome(NamedTuple):
    observed: float  # This is the sum that `PermutedStatistic` gives for the rows as they are.
    pvalue: float
    # Ties are sound in discrete data. Those that an outlier causes would inflate the p-value.
    has_many_ties: bool


class Permutations(NamedTuple):
    backend: Backend
    total: int
    seed: int
    gaussian: bool
    classes: int
    draws: Tensor | None

    @staticmethod
    def checked(caller: str, count: int, seed: int | None) -> tuple[int, int]:
        require_integer(f"{caller}: permutations", count, 1)
        if seed is not None:
            require_integer(f"{caller}: seed", seed, 0)
        # A small NumPy integer would overflow.
        return int(count), int(np.random.default_rng().integers(2**63) if seed is None else seed)

    def outcome(self, x: Tensor, y: Tensor, size: float = 1.0) -> Outcome:
        """The observed sum is about the share `size` of its terms, whose rounding makes ties."""
        from gclfast.runtime.progress import progress  # `import gclfast` does not load tqdm.

        permuted = self.backend.permuted_statistic(x, y, self.gaussian, self.classes, self.draws)
        random, identity = np.random.default_rng(self.seed), np.arange(len(x), dtype=np.int32)
        batch, exceedances, ties = max(_BATCH_INDICES // len(x), 64), 0, 0
        with progress("permutations", 100, "%", if_long=True) as meter:
            for first in range(0, self.total, batch):
                count = min(batch, self.total - first)
                orders = np.tile(identity, (1 + count, 1))
                random.permuted(orders[1:], axis=1, out=orders[1:])
                sums = permuted.products(
                    upload(torch.from_numpy(orders), x.device),
                    meter.stepper(100 * count / self.total),
                )
                observed, excess = float(sums[0]), sums[1:] - sums[0]
                tie = _TIES[x.dtype] * max(abs(observed) / size, float(sums.abs().mean()))
                exceedances += int((excess >= -tie).sum())
                ties += int((excess.abs() <= tie).sum())
        if x.dtype == torch.float32 and ties > 1 + exceedances / 20:
            return self.outcome(x.double(), y.double(), size)
        pvalue = (1 + exceedances) / (1 + self.total) + 0 * observed
        return Outcome(observed, pvalue, ties > exceedances / 20)
