"""These are the usual formulas in plain PyTorch, for `torch.func` and for second derivatives.

Unlike the reference, they work in the input's type and guard only against a division by 0, so that
they cost no more than a user's own. Their memory is quadratic in the rows.
"""

import torch
from torch import Tensor
from torch.nn import functional

from gclfast.errors import InputError
from gclfast.ops.arguments import CLASS_CAP, DependenceForm, MomentOptions, PairOptions
from gclfast.ops.native import constants
from gclfast.reference.info_nce import positive_pairs
from gclfast.runtime.arithmetic import centered, power, ratio
from gclfast.runtime.counter_rng import bandwidth_rows


def standardized(x: Tensor, epsilon: float = 0.0) -> Tensor:
    z, n = centered(x), len(x)
    return z * power((z.square().sum(0) + n * epsilon) / max(n - 1, 1), -0.5)


def squared_distances(x: Tensor, classes: bool) -> Tensor:
    """The rows should lie around 0."""
    if x.shape[1] == 1:
        squares = (x - x.T).square()
        return squares.clamp_max(CLASS_CAP) if classes else squares
    # Norms that are lower by the product's rounding error keep equal rows from a positive square.
    lowered = 1 - (2 + x.shape[1] ** 0.5 / 2) * torch.finfo(x.dtype).eps
    norms, ones = lowered * x.square().sum(1, keepdim=True), torch.ones_like(x[:, :1])
    return torch.cat([-2 * x, norms, ones], 1) @ torch.cat([x, ones, norms], 1).T


def _median(squares: Tensor, masses: Tensor | None) -> Tensor:
    rows = torch.arange(len(squares), device=squares.device)
    if masses is not None and torch._C._functorch.is_batchedtensor(masses):
        raise InputError("Under vmap, weights that differ between batches need a given bandwidth.")
    rows = rows if masses is None else rows[masses > 0]
    rows = rows[bandwidth_rows(len(rows), squares.device)]
    above = rows[torch.triu_indices(len(rows), len(rows), 1, device=rows.device)]
    values = squares.detach()[above[0], above[1]]
    if len(rows) == 1:
        return squares.new_ones(())
    median = (values.median() - (-values).median()) / 2
    median = torch.where(median > 0, median, ratio(values.sum(), (values > 0).sum()))
    return median.masked_fill(median <= 0, 1)


def kernel_matrix(
    z: Tensor,
    options: PairOptions,
    side: int,
    medians: Tensor | None = None,
    masses: Tensor | None = None,
    mixture: Tensor | None = None,
) -> Tensor:
    """The rows should lie around 0. Each may have its own default bandwidth in `medians`."""
    if options.kernel == constants.kLinear:
        return z @ z.T
    squares = squared_distances(z, options.classes and side == 1)
    if options.kernel == constants.kGaussian:
        squares = squares.relu()
        given = (options.x_bandwidth, options.y_bandwidth)[side]
        exponents = squares * (
            -1 / (given or (_median(squares, masses) if medians is None else medians))
        )
        if mixture is None:
            return exponents.exp()
        others = (exponents * mixture.to(z.dtype).view(-1, 1, 1)).exp().sum(0)
        return (exponents.exp() + others) / (1 + mixture.numel())
    # The root has no derivative at 0, and the threshold passes none on from there.
    tiny = torch.finfo(z.dtype).tiny ** 0.75
    squares = functional.threshold(squares, tiny, tiny)
    if options.exponent == 1:
        return squares.sqrt()
    return squares ** (options.exponent / 2) * (squares > tiny)


def centered_kernel(
    x: Tensor,
    options: PairOptions,
    side: int = 0,
    masses: Tensor | None = None,
    mixture: Tensor | None = None,
) -> Tensor:
    """The sum of the products of two results is the statistic's sum over the pairs."""
    matrix, n = kernel_matrix(centered(x), options, side, None, masses, mixture), len(x)
    if options.unbiased:
        others = 1 - torch.eye(n, dtype=x.dtype, device=x.device)
        sums = matrix.sum(1) - matrix.diagonal()
        means = sums / (n - 2) - sums.sum() / (2 * (n - 1) * (n - 2))
        return (matrix - means[:, None] - means) * others
    if masses is None:
        means = matrix.mean(1)
        means = means - means.mean() / 2
        return matrix - means[:, None] - means
    means, roots = matrix @ (masses := masses.to(x.dtype).flatten()) / n, masses.sqrt()
    means = means - means @ masses / (2 * n)
    return (matrix - means[:, None] - means) * (roots[:, None] * roots)


def _dependence(xy: Tensor, x: Tensor, y: Tensor, form: DependenceForm) -> Tensor:
    if form.normalized:
        value = xy * power((x * x).sum(), -0.5) * power((y * y).sum(), -0.5)
    else:
        value = xy * form.factor
    return power(value, 0.5) if form.root else value


def pair_statistic(
    x: Tensor,
    y: Tensor,
    options: PairOptions,
    masses: Tensor | None = None,
    mixture: Tensor | None = None,
) -> Tensor:
    a, b = centered_kernel(x, options, 0, masses, mixture), centered_kernel(y, options, 1, masses)
    return _dependence((a * b).sum(), a, b, DependenceForm.of(options, len(x)))


def matrix_correlation(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum() * power((x * x).sum(), -0.5) * power((y * y).sum(), -0.5)


def _spread(products: Tensor) -> Tensor:
    squares = products.square().sum() - products.diagonal().sum().square() / len(products)
    return power(squares / max(len(products) - 1, 1), 0.5)


def _view_loss(x: Tensor, y: Tensor, options: MomentOptions) -> Tensor:
    (n, width), first, second = x.shape, options.matrix_correlation, options.decorrelation
    identity = torch.eye(width, dtype=x.dtype, device=x.device)
    if options.loss == constants.kBarlowTwins:
        a, b = (functional.batch_norm(z, None, None, training=True) for z in (x, y))
        gaps = a.T @ b / n - identity
        return (gaps.square() * (second + (first - second) * identity)).sum()
    if options.loss == constants.kCcaSsg:
        a, b = standardized(x), standardized(y)
        gaps = (a.T @ a / n - identity).square() + (b.T @ b / n - identity).square()
        return second * gaps.sum() - first * (a * b).sum() / n
    both = torch.stack([z.T @ z / (n - 1) for z in (x - x.mean(0), y - y.mean(0))])
    hinges = (1 - (both.diagonal(0, 1, 2) + 1e-4).sqrt()).relu().mean()
    return first * hinges + second * (both * (1 - identity)).square().sum() / width


def moment_terms(
    x: Tensor, y: Tensor | None, mask: Tensor | None, options: MomentOptions
) -> Tensor:
    if options.loss and y is not None:
        return _view_loss(x, y, options)
    n, views = len(x), [z for z in (x, y) if z is not None]
    form = DependenceForm.of(options, n)
    if options.unbiased:
        pairs = PairOptions(constants.kLinear, unbiased=True)
        a, b = (centered_kernel(z, pairs) for z in views)
        return _dependence((a * b).sum(), a, b, form)
    if options.standardize:
        views = [standardized(z) for z in views]
    elif options.center:
        views = [centered(z) for z in views]
    divisor = n if options.standardize else 1
    within = [z.T @ z / divisor for z in views] if options.blocks().within else views
    crosses = y is not None and (options.trace or options.decorrelation)
    between = [views[0].T @ views[1] / divisor] if crosses else []
    terms = []
    if options.trace:
        xy = between[0].square().sum()
        terms.append(options.trace * _dependence(xy, within[0], within[1], form))
    if options.matrix_correlation:
        terms.append(options.matrix_correlation * matrix_correlation(*views))
    if options.decorrelation:
        weights = 1 - torch.eye(x.shape[1], device=x.device) if mask is None else mask
        squares = sum(z.square() for z in (*within, *between)) * weights.to(x.dtype)
        terms.append(options.decorrelation * ratio(squares.sum(), weights.sum().to(x.dtype)))
    if options.spectral:
        terms += [options.spectral * _spread(z) for z in within]
    return sum(terms, x.new_zeros(()))


def _unit_rows(x: Tensor) -> Tensor:
    return x * power(x.square().sum(1, keepdim=True), -0.5)


def info_nce(
    x: Tensor,
    y: Tensor,
    temperature: float | Tensor,
    symmetric: bool,
    both: bool,
    codes: Tensor | None,
) -> Tensor:
    """Return each row's loss."""
    a, b = _unit_rows(x), _unit_rows(y)
    between, losses = (a / temperature) @ b.T, []
    for axis, own in ((1, a), (0, b))[: 1 + symmetric]:
        logits = between
        if both:
            itself = torch.eye(len(own), dtype=torch.bool, device=x.device)
            within = ((own / temperature) @ own.T).masked_fill(itself, -torch.inf)
            logits = torch.cat([between, within], axis)
        chances = logits.log_softmax(axis)
        if codes is None:
            losses.append(-chances.diagonal())
            continue
        positives = positive_pairs(codes, len(x), len(y), both)
        positives = positives if axis else positives.T
        losses.append(-chances.where(positives, 0).sum(axis) / positives.sum(axis))
    return (losses[0] + losses[-1]) / 2


def sigmoid_contrastive(
    x: Tensor, y: Tensor, scale: float | Tensor, bias: float | Tensor
) -> Tensor:
    logits = (_unit_rows(x) * scale) @ _unit_rows(y).T + bias
    signs = 2 * torch.eye(*logits.shape, dtype=x.dtype, device=x.device) - 1
    return -functional.logsigmoid(signs * logits).sum() / len(x)
