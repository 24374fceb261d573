"""A linear model from embeddings to labels, which a saved model may keep beside its encoder."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gclfast.runtime.typing import Json

_BLOCK_ROWS = 16384


class Predictor(NamedTuple):
    """The tensors are on the CPU. The weight and the bias are in float64."""

    classes: list[object] | None  # It is None for a regression, which has one output.
    side: int | None  # In a bipartite graph, all the labels were on this side.
    types: list[str] | None  # In a graph with types, these had labels.
    mean: Tensor
    scale: Tensor  # A node's row is given length 1 instead, and this is then empty.
    weight: Tensor
    bias: Tensor

    def inputs(self, rows: Tensor) -> Tensor:
        centered = rows - self.mean
        return centered.mul_(self.scale) if len(self.scale) else functional.normalize(centered)

    def predict(self, embeddings: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return these rows' classes with their probabilities, or their values with NaN."""
        found: list[tuple[Tensor, Tensor]] = []
        for block in rows.split(_BLOCK_ROWS):
            outputs = self.inputs(embeddings[block]).double() @ self.weight + self.bias
            if self.classes is None:
                found.append((torch.full_like(outputs[:, 0], torch.nan), outputs[:, 0]))
            else:
                found.append(outputs.softmax(1).max(1))
        probabilities, labels = map(torch.cat, zip(*found, strict=True))
        return labels, probabilities

    def tensors(self) -> dict[str, Tensor]:
        return {f"predictor.{name}": getattr(self, name) for name in self._fields[3:]}

    @classmethod
    def taken_from(cls, tensors: dict[str, Tensor], record: Json) -> "Predictor":
        return cls(
            record["classes"],
            record["side"],
            record.get("types"),
            *(tensors.pop(f"predictor.{name}") for name in cls._fields[3:]),
        )
