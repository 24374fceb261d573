"""Computes a one-layer encoder's output for the nodes that the loss reads, and for no others."""

from collections.abc import Callable

import torch
from torch import Tensor

from gclfast.backend.operands import DenseFeatures, FeatureMatrix
from gclfast.ops.csr import Csr
from gclfast.ops.linear import linear
from gclfast.ops.sparse import SparseFeatures, SparseProduct, distinct, times


def batch_output(
    mixing: Csr,
    features: DenseFeatures | SparseFeatures,
    masked: Callable[[FeatureMatrix], FeatureMatrix],
    weight: Tensor,
) -> Tensor:
    """Return mixing @ masked(features) @ weight, where `mixing` has some rows of the adjacency."""
    if isinstance(features, DenseFeatures):
        return masked(DenseFeatures(times(mixing, features.values), linear)).project(weight)
    near = distinct(mixing.columns, mixing.width)
    mixing = mixing._replace(
        columns=torch.searchsorted(near.int(), mixing.columns, out_int32=True), width=len(near)
    )
    projected = masked(features.at(near)).project(weight)
    return SparseProduct.apply(projected, mixing, mixing.transposed, projected.dtype)
