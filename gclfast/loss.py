"""The two-view objective: one consistency term and one decorrelation term."""

from typing import Any

from torch import Tensor, nn

from gclfast import reference
from gclfast.backend import BACKENDS, uses_native
from gclfast.errors import InputError, require_choice, require_number
from gclfast.inputs import Samples, as_pair
from gclfast.ops.moments import MomentOptions, moment_objective
from gclfast.reference.safe import product

CONSISTENCY_TERMS = ("rv", "hsic", "mc", "none")
DECORRELATION_TERMS = ("dcd", "sr", "none")

_DEFAULT_BETAS = {
    "dcd": {"rv": 1.0, "hsic": 1.0, "mc": 0.35, "none": 1.0},
    "sr": {"rv": 0.02, "hsic": 0.02, "mc": 0.008, "none": 1.0},
}


class TwoViewLoss(nn.Module):
    """-alpha * consistency(A, B) + beta * decorrelation(A, B), on standardised channels."""

    def __init__(
        self,
        consistency: str = "mc",
        decorrelation: str = "dcd",
        alpha: float = 1.0,
        beta: float | None = None,
        *,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        require_choice("consistency", consistency, CONSISTENCY_TERMS)
        require_choice("decorrelation", decorrelation, DECORRELATION_TERMS)
        require_choice("backend", backend, BACKENDS)
        if consistency == decorrelation == "none":
            raise InputError('consistency and decorrelation are both "none": no loss is left.')
        if beta is None:
            beta = 0.0 if decorrelation == "none" else _DEFAULT_BETAS[decorrelation][consistency]
        require_number("alpha", alpha)
        require_number("beta", beta)
        self.consistency, self.decorrelation = consistency, decorrelation
        self.alpha, self.beta = float(alpha), float(beta)
        self.backend = backend

    def forward(self, a: Samples, b: Samples, *, projection: Tensor | None = None) -> Any:
        pair = as_pair("TwoViewLoss", a, b, equal_widths=True)
        if uses_native("TwoViewLoss", self.backend, pair.x.device):
            options = MomentOptions(
                trace=-self.alpha * (self.consistency in ("rv", "hsic")),
                matrix_correlation=-self.alpha * (self.consistency == "mc"),
                decorrelation=self.beta * (self.decorrelation == "dcd"),
                spectral=self.beta * (self.decorrelation == "sr"),
                standardize=True,
            )
            return pair.result(moment_objective(pair.x, pair.y, options, projection=projection))
        x, y = (z if projection is None else product(z, projection) for z in pair[:2])
        total = x.new_zeros(())
        if self.consistency != "none":
            term = (
                reference.matrix_correlation
                if self.consistency == "mc"
                else reference.rv_coefficient
            )
            total = total - self.alpha * term(reference.standardize(x), reference.standardize(y))
        if self.decorrelation == "dcd":
            total = total + self.beta * reference.channel_decorrelation(x, y)
        if self.decorrelation == "sr":
            total = total + self.beta * reference.spectral_regularization(x, y)
        return pair.result(total)
