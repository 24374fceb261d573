"""The trainer takes these published losses by name, in place of a pair of terms."""

from typing import NamedTuple

from gclfast.backend.protocol import Backend
from gclfast.loss.published import barlow_twins, cca_ssg, grace, lejepa, siglip, vicreg
from gclfast.loss.published.base import PublishedLoss

NAMED_LOSSES: dict[str, type[PublishedLoss]] = {
    "barlow-twins": barlow_twins.BarlowTwins,
    "vicreg": vicreg.Vicreg,
    "cca-ssg": cca_ssg.CcaSsg,
    "grace": grace.Grace,
    "siglip": siglip.Siglip,
    "lejepa": lejepa.Lejepa,
}


class NamedLoss(NamedTuple):
    """These are the settings of one, under the names that `TwoViewLoss` has for them."""

    term: str
    alpha: float
    beta: float
    temperature: float
    subset: int | None

    @property
    def pairwise(self) -> bool:
        return NAMED_LOSSES[self.term].pairwise

    def samples_rows(self, rows: int) -> bool:
        return self.pairwise and self.subset is not None and self.subset < rows

    def module(self, backend: Backend, width: int, key: int) -> PublishedLoss:
        return NAMED_LOSSES[self.term](self.alpha, self.beta, self.temperature, backend, width, key)
