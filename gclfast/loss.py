"""The two-view objective: one consistency term and one decorrelation term."""

import json
from importlib import resources
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from gclfast import ops, reference
from gclfast.backend import BACKENDS, uses_native
from gclfast.errors import InputError, require_choice, require_integer, require_number
from gclfast.inputs import Pair, Samples, as_pair, require_temperature
from gclfast.ops.moments import MomentOptions, moment_objective

CONSISTENCY_TERMS = ("dc", "rv", "hsic", "hsic-gaussian", "mc", "infonce", "none")
DECORRELATION_TERMS = ("dcd", "sr", "none")

_DEFAULT_BETAS = json.loads(resources.files("gclfast").joinpath("default_betas.json").read_text())
# Folding a projection costs about as much as applying it to this many rows per channel.
_FOLD_ROWS_PER_CHANNEL = 6


class TwoViewLoss(nn.Module):
    """-alpha * consistency(A, B) + beta * decorrelation(A, B), on standardised channels.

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
        temperature: Of "infonce".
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
        backend: str = "auto",
    ) -> None:
        super().__init__()
        require_choice("consistency", consistency, CONSISTENCY_TERMS)
        require_choice("decorrelation", decorrelation, DECORRELATION_TERMS)
        require_choice("backend", backend, BACKENDS)
        if consistency == decorrelation == "none":
            raise InputError('consistency and decorrelation are both "none": no loss is left.')
        require_number("exponent", exponent, positive=True, highest=2)
        require_temperature("temperature", temperature)
        if subset is not None:
            require_integer("subset", subset, 2)
        self.consistency, self.decorrelation = consistency, decorrelation
        self.exponent, self.subset, self.temperature = float(exponent), subset, float(temperature)
        self.backend = backend
        if beta is None:
            # A term that stands alone needs no balancing.
            beta = _DEFAULT_BETAS.get(
                f"{self.term}-{decorrelation}", float(decorrelation != "none")
            )
        require_number("alpha", alpha)
        require_number("beta", beta)
        self.alpha, self.beta = float(alpha), float(beta)

    @property
    def term(self) -> str:
        """The consistency term, under one name for the three that are the same number."""
        squared_distances = self.consistency == "dc" and self.exponent == 2
        return "rv" if self.consistency == "hsic" or squared_distances else self.consistency

    @property
    def pairwise(self) -> bool:
        """Whether the consistency term visits all pairs of rows."""
        return self.term in ("dc", "hsic-gaussian", "infonce")

    def samples_rows(self, rows: int) -> bool:
        """Whether `subset` takes effect on this many rows."""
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
    ) -> Any:
        """Return the loss of two views' raw outputs, each of shape (n, d).

        Args:
            a: The first view.
            b: The second view, row for row.
            projection: A last linear layer of shape (d, k). The loss is then that of
                `a @ projection` and `b @ projection`, without those being formed where it pays.
            rows: The indices that a pairwise term uses, in place of a random subset.
        """
        pair = as_pair("TwoViewLoss", a, b, equal_widths=True)
        x, y, n = pair.x, pair.y, pair.x.shape[0]
        native = uses_native("TwoViewLoss", self.backend, x.device)
        module = ops if native else reference
        if rows is not None:
            rows = _checked_rows(rows, x)
        elif self.samples_rows(n):
            rows = torch.randperm(n, device=x.device)[: self.subset]
        if projection is not None:
            projection = _checked_projection(projection, pair)
            # A GPU applies the projection faster than it does the fold's float64 products.
            folds = native and x.is_cpu and n > _FOLD_ROWS_PER_CHANNEL * max(projection.shape)
            if not folds or (self.pairwise and rows is None):
                x, y = module.linear(x, projection), module.linear(y, projection)
                projection = None

        terms = []
        if self.pairwise:
            views = [z if rows is None else z.index_select(0, rows) for z in (x, y)]
            views = [z if projection is None else module.linear(z, projection) for z in views]
            terms.append(self._pairwise_term(module, *map(module.standardize, views)))
        if not self.pairwise or self.decorrelation != "none":
            terms.append(self._fused_terms(x, y, projection) if native else self._plain_terms(x, y))
        return pair.result(terms[0] if len(terms) == 1 else terms[0] + terms[1])

    def _pairwise_term(self, module: ModuleType, x: Tensor, y: Tensor) -> Tensor:
        if self.consistency == "infonce":
            return self.alpha * module.info_nce(x, y, temperature=self.temperature)
        if self.consistency == "hsic-gaussian":
            return -self.alpha * module.hsic(x, y, kernel="gaussian", normalized=True)
        return -self.alpha * module.distance_statistic(
            x, y, exponent=self.exponent, normalized=True, squared=True, unbiased=False
        )

    def _fused_terms(self, x: Tensor, y: Tensor, projection: Tensor | None) -> Tensor:
        options = MomentOptions(
            trace=-self.alpha if self.term == "rv" else 0.0,
            matrix_correlation=-self.alpha if self.term == "mc" else 0.0,
            decorrelation=self.beta if self.decorrelation == "dcd" else 0.0,
            spectral=self.beta if self.decorrelation == "sr" else 0.0,
            standardize=True,
        )
        return moment_objective(x, y, options, projection=projection)

    def _plain_terms(self, x: Tensor, y: Tensor) -> Tensor:
        total = x.new_zeros(())
        if self.term in ("rv", "mc"):
            term = reference.rv_coefficient if self.term == "rv" else reference.matrix_correlation
            total = total - self.alpha * term(reference.standardize(x), reference.standardize(y))
        if self.decorrelation == "dcd":
            total = total + self.beta * reference.channel_decorrelation(x, y)
        if self.decorrelation == "sr":
            total = total + self.beta * reference.spectral_regularization(x, y)
        return total


def _checked_rows(rows: Tensor, x: Tensor) -> Tensor:
    indices = isinstance(rows, Tensor) and rows.dtype in (torch.int32, torch.int64)
    if not indices or rows.dim() != 1 or rows.shape[0] == 0:
        raise InputError(
            "TwoViewLoss: rows must be a non-empty 1-D tensor of indices. For a boolean mask, pass "
            "mask.nonzero()[:, 0]."
        )
    return rows.to(x.device)


def _checked_projection(projection: Tensor, pair: Pair) -> Tensor:
    width = pair.x.shape[1]
    if not isinstance(projection, Tensor) or pair.result_dtype is None:
        raise InputError("TwoViewLoss: with a projection, it and the views must be float tensors.")
    if projection.dim() != 2 or projection.shape[0] != width or projection.shape[1] == 0:
        raise InputError(
            f"TwoViewLoss: projection must have shape ({width}, k), got "
            f"{tuple(projection.shape)}. For an nn.Linear, pass its weight.T."
        )
    return projection.to(pair.x.device, pair.x.dtype)
