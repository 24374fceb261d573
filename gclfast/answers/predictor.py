"""A model from embeddings to labels, which a saved model may keep beside its encoder."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gclfast.answers.familiar import Familiar
from gclfast.answers.tree_inputs import EMBEDDING_COLUMNS, Columns, own_inputs
from gclfast.answers.trees import Trees
from gclfast.data.items import Items
from gclfast.runtime.typing import Json

_BLOCK_ROWS = 16384
_RECORDED = ("classes", "side", "types", "bounds", "directed", "reads_labels")
_TENSORS = ("mean", "scale", "weight", "bias")
_PARTS: Json = {"trees": Trees, "familiar": Familiar}


class Predictor(NamedTuple):
    """Its outputs are those of a linear model, plus those of any trees. All is on the CPU."""

    classes: list[object] | None  # It is None for a regression, which has one output.
    side: int | None  # In a bipartite graph, all the labels were on this side.
    types: list[str] | None  # In a graph with types, these had labels.
    mean: Tensor
    scale: Tensor  # A node's row is given length 1 instead, and this is then empty.
    weight: Tensor  # This and the bias are in float64.
    bias: Tensor
    bounds: list[float] | None = None  # A regression stays within these.
    familiar: Familiar | None = None
    trees: Trees | None = None
    counted: np.ndarray | None = None  # The trees read these columns of the pattern counts.
    directed: bool | None = None
    reads_labels: bool | None = None  # The trees also read the neighbours' known labels.

    def inputs(self, rows: Tensor) -> Tensor:
        centered = rows - self.mean
        return centered.mul_(self.scale) if len(self.scale) else functional.normalize(centered)

    def tree_inputs(self, embeddings: Tensor, items: Items, columns: Columns) -> np.ndarray:
        leading = [
            self.inputs(z)[:, :EMBEDDING_COLUMNS].clone() for z in embeddings.split(_BLOCK_ROWS)
        ]
        assert self.counted is not None
        return own_inputs(
            torch.cat(leading).numpy(), items, columns, self.counted, bool(self.directed)
        )

    def outputs(
        self, embeddings: Tensor, rows: np.ndarray, inputs: np.ndarray | None
    ) -> np.ndarray:
        """Return these rows' logits or values. The trees' `inputs` have a row for every item."""
        blocks = (
            self.inputs(embeddings[z]).double() for z in torch.from_numpy(rows).split(_BLOCK_ROWS)
        )
        found = torch.cat([block @ self.weight + self.bias for block in blocks]).numpy()
        if self.trees is not None and inputs is not None:
            found += self.trees.predict(inputs[rows])
        return found if self.bounds is None else found.clip(self.bounds[0], self.bounds[1])

    def record(self) -> Json:
        return {name: getattr(self, name) for name in _RECORDED}

    def tensors(self) -> dict[str, Tensor]:
        found = {name: getattr(self, name) for name in _TENSORS}
        found |= {} if self.counted is None else {"counted": self.counted}
        for name in (name for name in _PARTS if getattr(self, name) is not None):
            found |= {f"{name}.{k}": values for k, values in getattr(self, name)._asdict().items()}
        return {
            f"predictor.{k}": torch.as_tensor(values, device="cpu") for k, values in found.items()
        }

    @classmethod
    def taken_from(cls, tensors: dict[str, Tensor], record: Json) -> "Predictor":
        """Its tensors are removed from the others."""
        keys = [key for key in tensors if key.startswith("predictor.")]
        own = {key.removeprefix("predictor."): tensors.pop(key) for key in keys}
        found: Json = {k: record.get(k) for k in _RECORDED} | {k: own[k] for k in _TENSORS}
        for name, kind in _PARTS.items():
            if f"{name}.{kind._fields[0]}" in own:
                found[name] = kind(*(own[f"{name}.{field}"].numpy() for field in kind._fields))
        return cls(**found, counted=own["counted"].numpy() if "counted" in own else None)
