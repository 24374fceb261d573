"""The columns that keep a node apart from its neighbours, and its kinds of neighbour apart."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.features.prepared import Extras, neighbor_means, row_sums
from gclfast.models.nodes.own_rows import OwnRows
from gclfast.models.nodes.view import DrawnView
from gclfast.runtime.typing import SparseMatrix

# So many of the features' components are followed over the hops, and along each channel.
HOP_COLUMNS, CHANNEL_COLUMNS = 32, 16
_MULTIPLIED_COLUMNS, _DEGREE_COLUMNS, _FOLLOWED_CHANNELS = 6, 4, 12


class Part(NamedTuple):
    """These columns are scaled together, to this share of their block's variance."""

    columns: Tensor
    share: float


def hop_columns(extras: Extras) -> int:
    return min(HOP_COLUMNS, extras.widest // 16)


def hop_width(components: int) -> int:
    return 4 * components + min(components, _MULTIPLIED_COLUMNS) ** 2 + _DEGREE_COLUMNS


def relation_width(components: int, channels: int) -> int:
    followed = min(channels, _FOLLOWED_CHANNELS)
    return channels + followed * (followed + min(components, CHANNEL_COLUMNS))


def _log_degrees(matrix: SparseMatrix, rows: OwnRows, like: Tensor) -> Tensor:
    return torch.from_numpy(np.log1p(row_sums(matrix))[rows.span, None]).to(like)


def _mean_along(matrix: SparseMatrix, view: DrawnView, rows: OwnRows) -> Callable[[Tensor], Tensor]:
    mean = view.backend.sparse_map(neighbor_means(matrix))
    return mean if rows.ranks.group is None else lambda z: rows.along_edges_(mean, z.clone())


def hop_parts(view: DrawnView, rows: OwnRows, own: Tensor) -> Iterator[Part]:
    """Yield the components and the log degree, with their means over each of the first hops."""
    adjacency = view.graph.adjacency
    mean, degrees = _mean_along(adjacency, view, rows), _log_degrees(adjacency, rows, own)
    near, near_degrees = mean(own), mean(torch.cat([degrees, degrees.square()], 1))
    far = mean(near)
    # These say how the neighbours relate to their own neighbours, which no mean shows.
    products = own[:, :_MULTIPLIED_COLUMNS, None] * near[:, None, :_MULTIPLIED_COLUMNS]
    # Features that come from the edges are smooth already, and differ between hops by noise.
    share = 1 / 6 if view.graph.has_features else 1 / 60
    yield from (Part(z, share) for z in (own, near, far, mean(far), mean(products.flatten(1))))
    average, squares = near_degrees.split(1, 1)
    # The constant keeps the root from magnifying rounding errors where all degrees are equal.
    deviation = (squares - average.square()).add_(0.01).clamp_(0).sqrt_()
    for column in (degrees, average, mean(average.contiguous()), deviation):
        yield Part(column, 1 / 6 / _DEGREE_COLUMNS)


def relation_parts(view: DrawnView, rows: OwnRows, own: Tensor) -> Iterator[Part]:
    """Yield each channel's log degree. The first also give their neighbours' mean values."""
    own, degrees = own[:, :CHANNEL_COLUMNS].contiguous(), []
    means: list[Callable[[Tensor], Tensor]] = []
    for channel in view.graph.channels():
        degrees.append(_log_degrees(channel, rows, own))
        if len(means) < _FOLLOWED_CHANNELS:
            means.append(_mean_along(channel, view, rows))
    yield from (Part(degree, 1 / 3 / len(degrees)) for degree in degrees)
    followed = torch.cat(degrees[: len(means)], 1)
    for mean in means:
        # The neighbours' type may have no features, but their own neighbours then do.
        near = mean(own) if view.graph.types is None else mean(mean(own).add_(own))
        yield from (Part(z, 1 / 3 / len(means)) for z in (mean(followed), near))
