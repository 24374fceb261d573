"""Computes the blocks of the blend for one graph. docs/nodes.md has the definitions."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gclfast.backend.operands import FeatureMatrix
from gclfast.models.nodes import hops
from gclfast.models.nodes.components import feature_axes
from gclfast.models.nodes.landmarks import CANDIDATES, landmarks_among
from gclfast.models.nodes.own_rows import BLOCK_ROWS, OwnRows
from gclfast.models.nodes.smoothing import smoothed
from gclfast.models.nodes.view import DrawnView
from gclfast.ops.buffers import SLICE_COLUMNS, buffer
from gclfast.runtime.counter_rng import derive_key, sample

_SHARPNESS = 3.0
# A part that hardly varies, such as the degrees of a grid, is not magnified to its full share.
_LEAST_VARIANCE = 1e-3
# Where features reach along every edge, the signals keep only this share of their variance.
_SPARE_SIGNALS = 0.1
# Up to this many nodes, what is needed again is kept. Beyond, the quick parts are computed again.
KEPT_UP_TO_NODES = 1 << 17
# It returns these nodes' scaled features, without the signals, which have a block of their own.
Described = Callable[[slice | np.ndarray], FeatureMatrix]


class Blocks:
    """Each block has a method of its name, which returns this rank's rows in new memory.

    `stored` gives the blend's buffers by name. Those in `unmeasured` are filled on first use.
    Every block is centred within each type of node.
    """

    def __init__(
        self,
        view: DrawnView,
        output: Callable[[], Tensor],
        described: Described,
        stored: Callable[[str], Tensor],
        seed: int,
    ) -> None:
        self._view, self._output, self._described = view, output, described
        self._stored, self._seed, self.backend = stored, seed, view.backend
        self.rows, self.unmeasured = OwnRows(view.layout.rows, view.graph), set[str]()
        self.are_small = view.graph.node_count <= KEPT_UP_TO_NODES

    def sample(self, count: int) -> Tensor:
        return sample(derive_key(self._seed, count), self.rows.total, count, self.backend.device)

    def _buffer(self, name: str, measure: Callable[[], Tensor]) -> Tensor:
        if name in self.unmeasured:
            self.unmeasured.remove(name)
            self._stored(name).copy_(measure())
        return self._stored(name)

    def _agreed(self, name: str, measure: Callable[[], Tensor]) -> Tensor:
        return self._buffer(name, lambda: self.rows.agreed(measure, self.backend.device))

    def _centered_(self, name: str, rows: Tensor) -> Tensor:
        return self.rows.subtract_(
            rows, self._buffer(f"{name}_mean", lambda: self.rows.means(rows))
        )

    def _unit_(self, name: str, rows: Tensor) -> Tensor:
        # The nodes of a type without features are all alike, but for rounding errors.
        shortest = 1e-12 if self._view.graph.types is None else 1e-4
        return functional.normalize(self._centered_(name, rows), eps=shortest, out=rows)

    def _smoothed_(self, rows: Tensor) -> Tensor:
        return self.rows.along_edges_(partial(smoothed, self._view.adjacency), rows)

    def _propagated_(self, rows: Tensor) -> Tensor:
        return self.rows.along_edges_(self._view.adjacency.propagate, rows)

    @cached_property
    def _features(self) -> FeatureMatrix:
        return self._described(self.rows.span)

    @cached_property
    def _axes(self) -> Tensor:
        (columns, count), nodes = self._stored("components").shape, self.rows.total
        find = partial(
            feature_axes, self._described, nodes, columns, count, self._seed, self.backend
        )
        return self._agreed("components", find)

    @cached_property
    def _kept_components(self) -> Tensor:
        return self._centered_("input", self._features.project(self._axes))

    def _components(self, room: int = 0) -> Tensor:
        """Return the features' centred components, in the first of at least `room` columns."""
        axes = self._axes
        whole = buffer(axes, (self.rows.count, max(room, axes.shape[1])))
        own = whole[:, : axes.shape[1]]
        if self.are_small:
            own.copy_(self._kept_components)
            return whole
        for some, place in zip(*(z.split(SLICE_COLUMNS, 1) for z in (axes, own)), strict=True):
            place.copy_(self._features.project(some.contiguous()))
        self._centered_("input", own)
        return whole

    def _leading(self) -> Tensor:
        return self._components()[:, : hops.hop_columns(self._view.graph.extras)].contiguous()

    def _similarities(self, rows: Tensor, landmarks: Tensor) -> Tensor:
        cosines = self.backend.linear(rows, landmarks.T.contiguous())
        return cosines.sub_(1).mul_(_SHARPNESS).exp_()

    def _whitening(self, landmarks: Tensor) -> Tensor:
        whitening, count = landmarks.new_zeros(2 * landmarks.shape[:1]), int(landmarks.any(1).sum())
        if count:
            among = self._similarities(landmarks[:count], landmarks[:count])
            values, vectors = torch.linalg.eigh(among.double())
            # Nearly equal landmarks leave eigenvalues that are only rounding noise.
            whitening[:count, :count] = vectors * torch.where(values > 1e-3, values.rsqrt(), 0)
        return whitening

    def _scaled(self, name: str, parts: Iterable[hops.Part]) -> Tensor:
        """Give each part its share of the variance. The rows keep their lengths, which say much."""
        scale, shares, widths = self._stored(f"{name}_block_scale"), [], [0]
        rows = buffer(scale, (self.rows.count, len(scale)))
        for columns, share in parts:
            rows.narrow(1, sum(widths), columns.shape[1]).copy_(columns)
            shares.append(share)
            widths.append(columns.shape[1])
        self._centered_(f"{name}_block", rows)

        def measure() -> Tensor:
            variances = zip(self.rows.mean_squares(rows).split(widths[1:]), shares, strict=True)
            return torch.cat(
                [
                    (share / (z.sum() + _LEAST_VARIANCE)).sqrt().expand(len(z))
                    for z, share in variances
                ]
            )

        return rows.mul_(self._buffer(f"{name}_block_scale", measure))

    def trained(self) -> Tensor:
        return self._unit_("trained", self._smoothed_(self._unit_("output", self._output())))

    def smoothed(self) -> Tensor:
        return self._unit_("smoothed", self._smoothed_(self._components()))

    def own(self) -> Tensor:
        return self._unit_("own", self._components())

    def kernel(self) -> Tensor:
        """Return Nyström features, whose products approximate exp(3 (cos - 1)) between rows."""
        count, width = self._stored("landmarks").shape
        whole = self._components(room=count)
        hop = self._unit_("hop", self._propagated_(self._unit_("own", whole[:, :width])))
        if "landmarks" in self.unmeasured:
            candidates = self.rows.at(hop, self.sample(CANDIDATES))
            self._agreed("landmarks", lambda: landmarks_among(candidates, count, self.backend))
        landmarks = self._stored("landmarks")
        whitening = self._agreed("whitening", lambda: self._whitening(landmarks))
        for rows in whole.split(BLOCK_ROWS):
            rows.copy_(
                self.backend.linear(self._similarities(rows[:, :width], landmarks), whitening)
            )
        return self._unit_("kernel", self._propagated_(whole))

    def hop(self) -> Tensor:
        return self._scaled("hop", hops.hop_parts(self._view, self.rows, self._leading()))

    def relation(self) -> Tensor:
        return self._scaled("relation", hops.relation_parts(self._view, self.rows, self._leading()))

    def structure(self) -> Tensor:
        graph = self._view.graph
        assert graph.signals is not None
        signals = self.backend.features(graph.signals[self.rows.span]).dense()
        share = 1 if graph.extras.relies_on_edges else _SPARE_SIGNALS
        return self._scaled("structure", [hops.Part(signals, share)])
