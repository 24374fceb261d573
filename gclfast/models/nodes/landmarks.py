"""Chooses the landmarks of the blend's kernel. A model stores them, so none is one node's row."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gclfast.backend.protocol import Backend

LANDMARKS, CANDIDATES = 512, 8192
NODES_PER_LANDMARK = 5


def _distinct(rows: Tensor) -> Tensor:
    """Drop repeated rows, since the mean of equal rows would be that row."""
    directions = np.sin(np.arange(1, rows.shape[1] + 1))
    keys = (rows.cpu().numpy() @ directions).astype(np.float32)
    return rows[np.sort(np.unique(keys, return_index=True)[1])]


def landmarks_among(rows: Tensor, most: int, backend: Backend) -> Tensor:
    """Return the mean directions of small groups of similar rows, which come in random order.

    No row is in two groups, so no combination of landmarks gives a row back. Where the rows
    are too few for the `most` groups, the last landmarks are 0.
    """
    rows = _distinct(rows)
    count = min(len(rows) // NODES_PER_LANDMARK, most)
    if count == 0:
        return rows.new_zeros(most, rows.shape[1])
    cosines = backend.linear(rows[:count], rows.T.contiguous()).cpu().numpy()
    taken, groups = np.zeros(len(rows), bool), np.empty((count, NODES_PER_LANDMARK), np.int64)
    for group, similarities in zip(groups, cosines, strict=True):
        distances = np.where(taken, np.inf, -similarities)
        group[:] = np.argpartition(distances, NODES_PER_LANDMARK - 1)[:NODES_PER_LANDMARK]
        taken[group] = True
    sums = rows[torch.as_tensor(groups, device=rows.device)].sum(1)
    return functional.pad(functional.normalize(sums), (0, 0, 0, most - count))
