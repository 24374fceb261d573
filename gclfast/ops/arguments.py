"""The kernels take these records. The job headers in csrc/common describe their layouts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gclfast.ops.native import Argument, constants
from gclfast.runtime.ranks import Ranks, Shards

# These are the gradients of x and y, with None for one that is not wanted.
Gradients = Sequence[Tensor | None]
# This is the squared distance between the one-hot rows of two classes.
CLASS_CAP = 2.0


class DependenceForm(NamedTuple):
    normalized: bool
    root: bool
    factor: float

    @classmethod
    def of(cls, options: "PairOptions | MomentOptions", n: int) -> "DependenceForm":
        """Call it inside an operator. Options that held n would make the compiler specialise."""
        pairs = n * (n - 3) if options.unbiased else max(n - options.lost_rows, 1) ** 2
        return cls(options.normalized, options.root, options.factor / pairs)


class PairOptions(NamedTuple):
    kernel: int
    exponent: float = 2.0  # It is the distance's power. The linear kernel scales like its square.
    x_bandwidth: float = 0.0  # 0 asks for the median heuristic.
    y_bandwidth: float = 0.0
    normalized: bool = True
    root: bool = False
    unbiased: bool = False
    factor: float = 1.0
    lost_rows: int = 0  # The biased estimator divides by (n - lost_rows)^2.
    strict: bool = False  # Give NaN as soon as an outlier puts float32's tolerances at risk.
    classes: bool = False  # y is one column of classes, whose numbers are at least 2 apart.
    half: bool = False  # The inputs were given in half precision, so a GPU may round to that.
    ranks: Ranks | None = None  # They all have the same inputs, and share the pairs.

    @property
    def y_cap(self) -> float:
        return CLASS_CAP if self.classes else 0.0


class Side(NamedTuple):
    """A side is one input of a pairwise statistic, with all that is computed from it alone."""

    x: Tensor
    center: Tensor
    rows: Tensor
    ids: Tensor
    parameters: Tensor

    def at(self, indices: Tensor | slice) -> "Side":
        """Return a prepared side with only these rows, in this order."""
        return self._replace(x=self.x[indices], rows=self.rows[:, indices], ids=self.ids[indices])


class PairState(NamedTuple):
    """The forward pass of a pairwise statistic leaves this for the backward pass."""

    x: Side
    y: Side
    weights: Tensor
    stored_pairs: Tensor  # It is empty, except for a minibatch on a GPU.
    options: PairOptions
    masses: Tensor | None = None  # They weigh the rows, and have mean 1.
    mixture: Tensor | None = (
        None  # x's Gaussian kernel is averaged with these multiples of its rate.
    )

    def operands(self) -> tuple[Side, Side, int]:
        """Return the arguments with which every kernel over the pairs starts."""
        return self.x, self.y, self.options.kernel


class InfoNceOptions(NamedTuple):
    contrast: int
    sharpness: float  # It is the sigmoid's scale, or else the temperature.
    bias: float = 0.0
    both: bool = False  # A view's own rows are negatives too.
    each: bool = False  # The result has each row's loss.
    half: bool = False
    ranks: Ranks | None = None  # They all have the same inputs, and share the pairs.

    def sweeps(self) -> list[tuple[int, int]]:
        """Return the sides that each sweep pairs, where 0 is x and 1 is y."""
        within = [(0, 0), (1, 1)] if self.contrast == constants.kSoftmaxBothWays else [(0, 0)]
        return [(0, 1), *within] if self.both else [(0, 1)]


class InfoNceState(NamedTuple):
    """`offsets` and `rows` hold what belongs to x, and then what belongs to y."""

    x: Tensor
    y: Tensor
    offsets: Tensor
    rows: Tensor
    arrays: Sequence[
        Argument
    ]  # csrc/bindings/info_nce.h describes these two arguments of the kernels.
    settings: Sequence[Argument]
    options: InfoNceOptions
    labels: tuple[Tensor, Tensor] | None  # These are the rows' classes, and their order.

    def span(self, side: int) -> slice:
        return slice(len(self.x), None) if side else slice(len(self.x))


class Scaled(NamedTuple):
    """This stands for [x y] with its columns shifted and scaled; see moments_jobs.h."""

    x: Tensor
    y: Tensor | None
    shift_scale: Tensor


class Blocks(NamedTuple):
    """This says which covariances matter: those within each view, and those between the views."""

    within: bool
    between: bool


class MomentOptions(NamedTuple):
    """The fields give each term's weight, how to prepare the data, and the trace term's form."""

    trace: float = 0.0  # This term is RV, linear HSIC, or a distance statistic with exponent 2.
    matrix_correlation: float = 0.0
    decorrelation: float = 0.0
    spectral: float = 0.0
    center: bool = True
    standardize: bool = False
    normalized: bool = True
    root: bool = False
    unbiased: bool = False
    factor: float = 1.0
    lost_rows: int = 0
    loss: int = 0  # A published loss of view_losses.h replaces the terms.
    half: bool = False
    shards: Shards | None = None  # This and `overwrite` need `standardize`.
    overwrite: bool = False  # The gradients of x and y overwrite x and y.
    penalties: list[Tensor] | None = None  # It receives the decorrelation and spectral terms' sum.

    def blocks(self) -> Blocks:
        if self.loss:
            return Blocks(self.loss != constants.kBarlowTwins, self.loss != constants.kVicreg)
        within = self.standardize or self.normalized or self.unbiased
        return Blocks(within, bool(self.trace or self.matrix_correlation or self.decorrelation))


class TermSettings(NamedTuple):
    samples: int
    x_columns: int
    standardize: bool
    blocks: Blocks
    weights: tuple[float, float, float, float]  # They are in the order of `TermWeights`.
    form: DependenceForm
    loss: int


class MomentTerms(NamedTuple):
    """This is a weighted sum of terms of the covariance, with the tensors for its results."""

    settings: TermSettings
    mask: Tensor | None
    corrections: Tensor | None
    totals: Tensor
    value: Tensor
    coefficients: Tensor | None

    def arrays(self, size: int) -> list[Tensor | None]:
        scratch = self.totals.new_empty((constants.kTermScratchRows, size))
        return [self.mask, self.corrections, scratch, self.totals, self.value, self.coefficients]


class Coefficients(NamedTuple):
    """The gradient of [x y] is scaled([x y]) times `matrix`, with its columns times `scales`."""

    matrix: Tensor
    scales: Tensor | None  # By default, they are those of [x y].
    blocks: Blocks  # The others are undefined, and count as 0.
    diagonal: bool = False  # The diagonal counts even without its blocks.


class Best(NamedTuple):
    """Each row's highest scores so far descend, beside the names of what they are scores of."""

    scores: Tensor
    others: Tensor
    distinct: bool  # The names are numbers of rows, which take neither their own nor one twice.

    @classmethod
    def empty(cls, like: Tensor, rows: int, count: int, distinct: bool = False) -> "Best":
        scores = like.new_full((rows, count), -torch.inf)
        return cls(scores, torch.full_like(scores, -1, dtype=torch.int64), distinct)
