"""A graph's matrices on a device have one interface for both backends."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gclfast.ops import sparse as native_sparse
from gclfast.ops.buffers import buffer
from gclfast.ops.shared_columns import TwoProjections
from gclfast.runtime.typing import SparseMatrix

# With fewer columns, adding up the parts of two projections costs what sharing one saves.
_SHARED_FROM_COLUMNS = 192


class FeatureMatrix(Protocol):
    def project(self, weight: Tensor) -> Tensor:
        """Return features @ weight."""

    def dense(self) -> Tensor:
        """Return the features as a new float32 tensor, which the caller may change."""


class Adjacency(Protocol):
    def normalized(self, key: int = 0, drop_rate: float = 0.0) -> "Adjacency":
        """Drop the edges that `key` draws, and return D^-1/2 A D^-1/2 of the rest."""

    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return each entry's row, column and value."""

    def propagate(self, values: Tensor) -> Tensor:
        """Return A @ values."""

    def walk(self, values: Tensor, restart: Tensor, teleport: float) -> Tensor:
        """Return (1 - teleport) A @ values + teleport restart, without a gradient."""

    def propagate_twice_(self, values: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
        """Return A @ relu(A @ values + bias). This may write to `out`, or else to `values`."""


class SparseMap(Protocol):
    """A minibatch's sparse matrix is used too few times to be worth checking."""

    def __call__(self, values: Tensor) -> Tensor:
        """Return matrix @ values."""

    def rectified(self, values: Tensor, bias: Tensor) -> Tensor:
        """Return relu(matrix @ values + bias)."""


def with_self_loops(matrix: SparseMatrix) -> SparseMatrix:
    from scipy import sparse  # `import gclfast` does not load scipy.

    loops = sparse.dia_array((np.ones(matrix.shape[0], matrix.dtype), 0), shape=matrix.shape)
    return sparse.csr_array(matrix + loops)


class DenseFeatures:
    def __init__(self, values: Tensor, linear: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.values, self._linear = values, linear

    def project(self, weight: Tensor) -> Tensor:
        return self._linear(self.values, weight)

    def dense(self) -> Tensor:
        return buffer(self.values, self.values.shape, torch.float32).copy_(self.values)


class CenteredFeatures:
    """This stands for features minus a row. Subtracting it would make sparse features dense."""

    def __init__(self, features: FeatureMatrix, mean: Tensor) -> None:
        self.features, self.mean = features, mean

    def project(self, weight: Tensor) -> Tensor:
        return self.features.project(weight).add_(-self.mean @ weight)

    def dense(self) -> Tensor:
        return self.features.dense().sub_(self.mean)


class JoinedFeatures:
    """This stands for two matrices side by side, of which one may be sparse."""

    def __init__(self, left: FeatureMatrix, right: FeatureMatrix, right_columns: int) -> None:
        self.left, self.right, self._columns = left, right, right_columns

    def project(self, weight: Tensor) -> Tensor:
        first, second = weight.split([len(weight) - self._columns, self._columns])
        return self.left.project(first).add_(self.right.project(second))

    def dense(self) -> Tensor:
        return torch.cat([self.left.dense(), self.right.dense()], 1)


class _MaskedWeights:
    """Zeroing the weight's rows is zeroing the feature columns, and is far less data."""

    def __init__(self, features: FeatureMatrix, keep: Tensor) -> None:
        self.features, self.keep = features, keep

    def project(self, weight: Tensor) -> Tensor:
        return self.features.project(weight * self.keep[:, None])

    def dense(self) -> Tensor:
        return self.features.dense().mul_(self.keep)


def hidden_columns(columns: int, rate: float) -> int:
    """Return a share of the columns, rounded down. The slack keeps 0.29 * 100 from giving 28."""
    return int(columns * rate + 1e-9)


def without_columns(features: FeatureMatrix, keep: Tensor, hidden: int) -> FeatureMatrix:
    """Return the features with zeros in the columns that a boolean mask does not keep.

    `hidden` is the number of those columns, so that the host need not ask a GPU for it.
    """
    if hidden == 0:
        return features
    if isinstance(features, CenteredFeatures):
        inner = without_columns(features.features, keep, hidden)
        return CenteredFeatures(inner, features.mean * keep)
    if isinstance(features, native_sparse.SparseFeatures) and features.thins(hidden):
        return features.only(keep)
    return _MaskedWeights(features, keep)


class _OneOfTwo(_MaskedWeights):
    """The first of the two to be projected leaves the other's result in `waiting`."""

    def __init__(
        self, features: DenseFeatures, masks: tuple[Tensor, Tensor], waiting: list[Tensor]
    ) -> None:
        super().__init__(features, masks[0])
        self._operands, self._waiting = (features.values, *masks), waiting

    def project(self, weight: Tensor) -> Tensor:
        if self._waiting:
            return self._waiting.pop()
        own, other = TwoProjections.apply(weight, *self._operands)
        self._waiting.append(other)
        return own


def sharing_work(
    first: FeatureMatrix, second: FeatureMatrix
) -> tuple[FeatureMatrix, FeatureMatrix]:
    """Let two results of `without_columns` share a product, if their features are dense.

    Each must then be projected once, and both by the same weight.
    """
    if isinstance(first, CenteredFeatures) and isinstance(second, CenteredFeatures):
        a, b = sharing_work(first.features, second.features)
        return CenteredFeatures(a, first.mean), CenteredFeatures(b, second.mean)
    dense = first.features if isinstance(first, _MaskedWeights) else first
    if not isinstance(dense, DenseFeatures) or dense.values.shape[1] < _SHARED_FROM_COLUMNS:
        return first, second
    every, waiting = dense.values.new_ones(dense.values.shape[1], dtype=torch.bool), list[Tensor]()
    masks = getattr(first, "keep", every), getattr(second, "keep", every)
    return _OneOfTwo(dense, masks, waiting), _OneOfTwo(dense, masks[::-1], waiting)
