"""The losses and the trainers may ask these things of a backend.

`NativeBackend` and `TorchBackend` name the function behind each of these methods.
"""

from collections.abc import Callable, Mapping
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from gclfast.backend.operands import Adjacency, FeatureMatrix, SparseMap
from gclfast.runtime.arithmetic import ColumnSums
from gclfast.runtime.ranks import Ranks, Shards
from gclfast.runtime.typing import Matrix, SparseMatrix


class PermutedStatistic(Protocol):
    def products(self, permutations: Tensor, advance: Callable[[float], object]) -> Tensor:
        """Return a number proportional to the biased statistic for each permutation of y's rows.

        With two classes, it is the sum of the centred matrices' products itself.
        `advance` is told each share of that work when it is done.
        """


class Backend(Protocol):
    """The statistics take checked matrices of one type, and mean what the public ones do.

    `ranks` are processes that all have the same inputs, and may share the work on the pairs.
    `masses` weigh the rows; they are in float64, and have mean 1. With `classes`, y is one
    column of even numbers, which stand for one-hot rows. `groups` number the rows' groups from 0.
    """

    name: ClassVar[str]
    # Only the native kernels sum over shards, work in place, and have a device's policies.
    native: ClassVar[bool]
    device: torch.device

    def distance_statistic(
        self,
        x: Tensor,
        y: Tensor,
        *,
        exponent: float,
        normalized: bool,
        squared: bool,
        unbiased: bool,
        masses: Tensor | None = None,
        classes: bool = False,
        groups: Tensor | None = None,
        ranks: Ranks | None = None,
    ) -> Tensor:
        """Return the distance correlation if `normalized`, and else the distance covariance."""

    def hsic(
        self,
        x: Tensor,
        y: Tensor,
        *,
        kernel: str = "linear",
        bandwidths: tuple[float | None, float | None] = (None, None),
        normalized: bool = False,
        unbiased: bool = False,
        masses: Tensor | None = None,
        classes: bool = False,
        groups: Tensor | None = None,
        mixture: Tensor | None = None,
        ranks: Ranks | None = None,
    ) -> Tensor:
        """A `mixture` is one row of x's bandwidth over wider ones, whose kernels join the mean."""

    def info_nce(
        self,
        x: Tensor,
        y: Tensor,
        *,
        temperature: float | Tensor,
        both: bool = False,
        symmetric: bool = True,
        each: bool = False,
        codes: Tensor | None = None,
        ranks: Ranks | None = None,
    ) -> Tensor:
        """`codes` are the classes of the first rows of y in int64, and so those of x."""

    def sigmoid_contrastive(
        self,
        x: Tensor,
        y: Tensor,
        *,
        scale: float | Tensor,
        bias: float | Tensor,
        ranks: Ranks | None = None,
    ) -> Tensor: ...

    def wave_sums(self, x: Tensor, step: float, count: int) -> Tensor:
        """Return the columns' sums of cos(k step x) and sin(k step x), for k from 1 to `count`.

        They are in float64, and have the shape (count, 2, width).
        """

    def projected_sums(
        self,
        x: Tensor,
        y: Tensor,
        draws: Tensor,
        *,
        unbiased: bool,
        normalized: bool,
        masses: Tensor | None,
    ) -> Tensor:
        """Estimate the sums of the centred distances' products that `projected_terms` lists."""

    def column_sums(self, x: Tensor, y: Tensor | None, *, unbiased: bool) -> ColumnSums: ...

    def covariance(self, x: Tensor, y: Tensor | None = None) -> Tensor: ...

    def covariance_parts(self, x: Tensor, y: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the covariance's diagonal, and the sum of its other squares, in float64."""

    def row_products(self, x: Tensor, origin: Tensor | None = None) -> Tensor:
        """Return x @ x.T in float64, after subtracting an `origin` of shape (1, width)."""

    def rv_coefficient(self, x: Tensor, y: Tensor, *, center: bool = True) -> Tensor: ...

    def matrix_correlation(self, x: Tensor, y: Tensor) -> Tensor: ...

    def channel_decorrelation(
        self, x: Tensor, y: Tensor | None = None, *, mask: Tensor | None = None
    ) -> Tensor: ...

    def spectral_regularization(self, x: Tensor, y: Tensor | None = None) -> Tensor: ...

    def permuted_statistic(
        self, x: Tensor, y: Tensor, gaussian: bool, classes: int = 0, draws: Tensor | None = None
    ) -> PermutedStatistic:
        """Prepare the Gaussian HSIC or the distance correlation. y may hold so many `classes`."""

    def row_squares(self, x: Tensor, y: Tensor, gaussian: bool, classes: int = 0) -> list[Tensor]:
        """Return each row's sum of squares in both U-centred matrices, each up to a factor.

        The arguments are those of `permuted_statistic`.
        """

    def moment_terms(
        self,
        x: Tensor,
        y: Tensor,
        weights: Mapping[str, float],
        *,
        projection: Tensor | None,
        shards: Shards | None,
        overwrite: bool,
        penalties: list[Tensor] | None,
    ) -> Tensor:
        """Return a weighted sum of the terms of `reference.moments.TERMS`, on standardised views.

        A `projection` needs `folds`, and `shards` need `native`. The weighted "dcd" or "sr"
        term is also appended to `penalties`, without a gradient.
        """

    def view_loss(
        self, name: str, x: Tensor, y: Tensor, first: float, second: float
    ) -> Tensor | None:
        """Return a published loss of the covariance at once, or None to ask for its terms."""

    def folds(self, rows: int, width: int) -> bool:
        """Return whether to fold a last linear layer into the covariance, rather than apply it."""

    def standardize(self, x: Tensor, *, about_median: bool = False, epsilon: float = 0.0) -> Tensor:
        """Use the divisor n - 1. `epsilon` is added to the biased variance."""

    def linear(self, x: Tensor, weight: Tensor, /) -> Tensor: ...

    def linear_(self, x: Tensor, weight: Tensor, /) -> Tensor:
        """Multiply by a square weight without a gradient. This may overwrite x."""

    def features(self, matrix: Matrix) -> FeatureMatrix: ...

    def adjacency(self, matrix: SparseMatrix, reused: bool = False) -> Adjacency:
        """Add self-loops. A matrix that is `reused` for many products may take longer to set up."""

    def sparse_map(self, matrix: SparseMatrix, symmetric: bool = False) -> SparseMap: ...

    def kept_columns(self, key: int, columns: int, hidden: int) -> Tensor:
        """Return a boolean mask that is false for the `hidden` columns with the lowest draws."""

    def bfloat16_problem(self) -> str | None:
        """Return why training cannot use bfloat16 here, or None if it can."""
