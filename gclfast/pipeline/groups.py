"""The groups by which the report colours its items: classes, ranges of values or communities."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gclfast.data.items import Items

_PALETTE = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22"),
    *("#17becf", "#1b2a6b", "#f7c948", "#0b5d3b", "#ff9896", "#98df8a", "#7b1fa2", "#9ecae1"),
)
_OTHER, _UNLABELLED = "#6b6b6b", "#d0d0d0"
_RANGE_COLORS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#e3c800")


class Mark(NamedTuple):
    color: str
    name: str


def _bounds(targets: np.ndarray) -> np.ndarray:
    return np.unique(np.nanquantile(targets, np.linspace(0, 1, 6)))


class Groups:
    """Only the largest groups get a colour of their own. The label -1 stands for none."""

    def __init__(
        self,
        labels: np.ndarray,
        names: Sequence[object] | None,
        plural: str,
        palette: Sequence[str] = _PALETTE,
    ) -> None:
        self.labels, self._names, self.plural = labels, names, plural
        values, sizes = np.unique(labels[labels >= 0], return_counts=True)
        self.largest = values[np.argsort(-sizes, kind="stable")[: len(palette)]].tolist()
        self.sizes = dict(zip(values.tolist(), sizes.tolist(), strict=True))
        self._colors = dict(zip(sorted(self.largest), palette, strict=False))

    @classmethod
    def of_labels(cls, items: Items) -> "Groups | None":
        if items.targets is not None:
            known = ~np.isnan(items.targets)
            bounds = _bounds(items.targets)
            ranges = np.where(known, np.digitize(items.targets, bounds[1:-1]), -1)
            names = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(bounds)]
            return cls(ranges, names or [f"{bounds[0]:.4g}"], "ranges of the label", _RANGE_COLORS)
        if items.labels is None or (items.labels < 0).all():
            return None
        return cls(items.labels, items.class_names, "classes")

    @classmethod
    def of_communities(cls, communities: np.ndarray) -> "Groups":
        names = [f"community {k}" for k in range(communities.max() + 1)]
        return cls(communities, names, "communities")

    def with_predictions(self, items: Items, rows: np.ndarray, said: np.ndarray) -> "Groups":
        """Return these groups, in which those `rows` have the labels that were `said` for them."""
        other = copy.copy(self)
        other.labels = self.labels.copy()
        if items.targets is not None:
            other.labels[rows] = np.digitize(said, _bounds(items.targets)[1:-1])
        else:
            codes = {k if self._names is None else self._names[k]: k for k in self.sizes}
            other.labels[rows] = [codes.get(label, -1) for label in said.tolist()]
        return other

    def mark(self, label: int) -> Mark:
        if label < 0:
            return Mark(_UNLABELLED, "no label")
        name = label if self._names is None else self._names[label]
        return Mark(self._colors.get(label, _OTHER), str(name))

    def legend(self) -> list[Mark]:
        marks = [self.mark(label) for label in self._colors]
        if others := len(self.sizes) - len(self.largest):
            marks.append(Mark(_OTHER, f"{others:,} smaller {self.plural}"))
        if (self.labels < 0).any():
            marks.append(self.mark(-1))
        return marks
