"""The two-view loss adds one consistency term to one decorrelation term."""

import numbers
import zlib
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor, nn

from gclfast.backend.choice import BACKENDS, choose_backend
from gclfast.backend.inputs import Pair, Samples, as_pair, require_temperature
from gclfast.backend.protocol import Backend
from gclfast.errors import InputError, option, require_choice, require_integer, require_number
from gclfast.loss.terms import (
    CONSISTENCY_TERMS,
    DECORRELATION_TERMS,
    PAIRWISE_TERMS,
    Terms,
    default_beta,
)
from gclfast.loss.two_view import two_view_loss
from gclfast.runtime.ranks import LocalWork, Ranks, Shards, require_group
from gclfast.runtime.transfer import upload

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

_SCHEDULED = ("alpha", "beta", "exponent", "temperature")


class TwoViewLoss(nn.Module):
    """Compute -alpha * consistency(A, B) + beta * decorrelation(A, B) on standardised channels.

    Args:
        consistency: "dc" (squared distance correlation), "rv", "hsic" (normalised and linear, so
            the same number as "rv"), "hsic-gaussian" (normalised), "mc", "infonce" (added, as it
            is a loss already) or "none".
        decorrelation: "dcd", "sr" or "none".
        alpha: The weight of the consistency term.
        beta: The weight of the decorrelation term. Each pair of terms has its own default.
        exponent: The power of the distances in "dc", in (0, 2].
        subset: Evaluate a pairwise term on this many rows, drawn anew from torch's generator on
            each call and standardised among themselves. Other terms always use all rows.
        temperature: The temperature of "infonce".
        group: A `torch.distributed` process group, whose ranks' rows form one batch. Every rank
            gets that batch's loss, and gradients whose average, as DDP takes it, is the batch's.
        backend: "auto", "native" or "torch".

    Raises:
        ValueError: An option is unknown or out of range.

    Example:
        >>> a = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
        >>> round(gclfast.TwoViewLoss("mc", "dcd")(a, 5 * a + 2).item(), 4)
        -1.0
    """

    def __init__(
        self,
        consistency: str = "mc",
        decorrelation: str = "dcd",
        alpha: float = 1.0,
        beta: float | None = None,
        *,
        exponent: float = 1.0,
        subset: int | None = None,
        temperature: float = 0.5,
        group: "ProcessGroup | None" = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        require_choice(option("consistency"), consistency, CONSISTENCY_TERMS)
        require_choice(option("decorrelation"), decorrelation, DECORRELATION_TERMS)
        require_choice(option("backend"), backend, BACKENDS)
        if consistency == decorrelation == "none":
            both = f"{option('consistency')} and {option('decorrelation')}"
            raise InputError(f'{both} are both "none": no loss is left.')
        require_number(option("exponent"), exponent, positive=True, highest=2)
        require_temperature(option("temperature"), temperature)
        if subset is not None:
            require_integer(option("subset"), subset, 2)
        self.consistency, self.decorrelation = consistency, decorrelation
        self.exponent, self.subset, self.temperature = float(exponent), subset, float(temperature)
        if group is not None:
            require_group("TwoViewLoss", group)
        self.backend, self._ranks = backend, None if group is None else Ranks(group)
        if beta is None:
            beta = default_beta(self.term, decorrelation)
        require_number(option("alpha"), alpha)
        require_number(option("beta"), beta)
        self.alpha, self.beta = float(alpha), float(beta)

    def __setattr__(self, name: str, value: Any) -> None:
        # The compiler takes NumPy's scalars for arrays, and treats integers and floats differently.
        if name in _SCHEDULED and isinstance(value, numbers.Real):
            value = float(value)
        elif name == "subset" and isinstance(value, numbers.Integral):
            value = int(value)
        super().__setattr__(name, value)

    @property
    def term(self) -> str:
        """Return the consistency term, under one name for the three that are the same number."""
        squared_distances = self.consistency == "dc" and self.exponent == 2
        return "rv" if self.consistency == "hsic" or squared_distances else self.consistency

    @property
    def pairwise(self) -> bool:
        """Return whether the consistency term visits all pairs of rows."""
        return self.term in PAIRWISE_TERMS

    @property
    def terms(self) -> Terms:
        """Return the terms' names, weights and parameters."""
        return Terms(
            self.term, self.decorrelation, self.alpha, self.beta, self.exponent, self.temperature
        )

    def samples_rows(self, rows: int) -> bool:
        """Return whether `subset` takes effect on this many rows."""
        return self.pairwise and self.subset is not None and self.subset < rows

    def extra_repr(self) -> str:
        return f"{self.consistency!r}, {self.decorrelation!r}, alpha={self.alpha}, beta={self.beta}"

    def forward(
        self,
        a: Samples,
        b: Samples,
        *,
        projection: Tensor | None = None,
        rows: Tensor | None = None,
    ) -> Tensor:
        """Return the loss of two views' raw outputs, each of shape (n, d).

        Args:
            a: The first view.
            b: The second view, row for row.
            projection: A last linear layer of shape (d, k). The loss is then that of
                `a @ projection` and `b @ projection`, without those being formed where it pays.
            rows: The indices that a pairwise term uses, in place of a random subset. With a
                group they count through all ranks' rows, and are the same on each rank.

        Example:
            >>> a, weight = torch.randn(100, 8), torch.randn(8, 4, requires_grad=True)
            >>> gclfast.TwoViewLoss()(a, a + torch.randn(100, 8), projection=weight).backward()
            >>> weight.grad.shape
            torch.Size([8, 4])
        """
        if self._ranks is not None:
            return self._across_ranks(self._ranks, a, b, projection, rows)
        pair, projection, rows, backend = self._checked(a, b, projection, rows)
        if rows is not None:
            # Looking at indices that are already on a GPU would wait for it.
            if rows.is_cpu and not torch.compiler.is_compiling():
                _require_among(rows, pair.x.shape[0], "the views")
            rows = upload(rows, pair.x.device)
        elif self.samples_rows(pair.x.shape[0]):
            rows = torch.randperm(pair.x.shape[0], device=pair.x.device)[: self.subset]
        return self._evaluate(pair, projection, rows, backend, None)

    def _checked(
        self, a: Samples, b: Samples, projection: Tensor | None, rows: Tensor | None
    ) -> tuple[Pair, Tensor | None, Tensor | None, Backend]:
        pair = as_pair("TwoViewLoss", a, b, equal_widths=True)
        return (
            pair,
            None if projection is None else _checked_projection(projection, pair),
            None if rows is None else _checked_rows(rows),
            choose_backend("TwoViewLoss", self.backend, pair.x.device, pair.half),
        )

    def _across_ranks(
        self, ranks: Ranks, a: Samples, b: Samples, projection: Tensor | None, rows: Tensor | None
    ) -> Tensor:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self._across_ranks)(ranks, a, b, projection, rows)

        def describe() -> LocalWork[tuple[Pair, Tensor | None, Tensor | None, Backend]]:
            checked = pair, weight, chosen, backend = self._checked(a, b, projection, rows)
            common = {
                "width": pair.x.shape[1],
                "dtype": pair.x.dtype,
                "projection's shape": None if weight is None else tuple(weight.shape),
                "rows": None if chosen is None else _fingerprint(chosen),
                "need of gradients": [
                    torch.is_grad_enabled() and z is not None and z.requires_grad
                    for z in (pair.x, pair.y, weight)
                ],
                "settings": (*self.terms, self.subset, backend.name),
            }
            return LocalWork(checked, common, pair.x.shape[0])

        (pair, projection, rows, backend), lengths = ranks.compared(
            "TwoViewLoss: the ranks", describe, a.device if isinstance(a, Tensor) else None
        )
        shards = Shards(ranks, lengths)
        if rows is not None:
            _require_among(rows, shards.total, "all ranks")
            rows = upload(rows, pair.x.device)
        elif self.samples_rows(shards.total):
            drawn = torch.randperm(shards.total, device=pair.x.device)[: self.subset]
            rows = ranks.stacked(drawn)[0]
        return self._evaluate(pair, projection, rows, backend, shards)

    def _evaluate(
        self,
        pair: Pair,
        projection: Tensor | None,
        rows: Tensor | None,
        backend: Backend,
        shards: Shards | None,
    ) -> Tensor:
        value = two_view_loss(
            self.terms,
            pair.x,
            pair.y,
            backend=backend,
            projection=projection,
            rows=rows,
            shards=shards,
            may_be_offset=True,
        )
        return cast(Tensor, pair.result(value))  # Only views that are not tensors give a float.


def _require_among(rows: Tensor, count: int, owner: str) -> None:
    if not 0 <= rows.min() <= rows.max() < count:
        raise InputError(f"TwoViewLoss: rows must index the {count} rows of {owner}.")


def _fingerprint(rows: Tensor) -> str:
    return f"{len(rows)} with the checksum {zlib.crc32(rows.long().cpu().numpy().tobytes()):08x}"


def _checked_rows(rows: Tensor) -> Tensor:
    indices = isinstance(rows, Tensor) and rows.dtype in (torch.int32, torch.int64)
    if not indices or rows.dim() != 1 or rows.shape[0] == 0:
        raise InputError(
            "TwoViewLoss: rows must be a non-empty 1-D tensor of indices. For a boolean mask, pass "
            "mask.nonzero()[:, 0]."
        )
    return rows.clone()  # The backward pass reads them, and the caller may reuse its tensor.


def _checked_projection(projection: Tensor, pair: Pair) -> Tensor:
    width = pair.x.shape[1]
    if not isinstance(projection, Tensor) or pair.result_dtype is None:
        raise InputError("TwoViewLoss: with a projection, it and the views must be float tensors.")
    if projection.dim() != 2 or projection.shape[0] != width or projection.shape[1] == 0:
        raise InputError(
            f"TwoViewLoss: projection must have shape ({width}, k), got "
            f"{tuple(projection.shape)}. For an nn.Linear, pass its weight.T."
        )
    return upload(projection, pair.x.device).to(pair.x.dtype)
