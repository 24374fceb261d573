"""The public statistics: each checks its input and picks a backend."""

from typing import Any

from gclfast import reference
from gclfast.backend import uses_native
from gclfast.errors import InputError, require_choice
from gclfast.inputs import Samples, as_mask, as_pair
from gclfast.ops.cosine import cosine
from gclfast.ops.moments import MomentOptions, moment_objective


def rv_coefficient(x: Samples, y: Samples, *, center: bool = True, backend: str = "auto") -> Any:
    """Measure linear dependence between paired rows, from 0 to 1.

    Follows Robert and Escoufier (1976); O(n (p + q)^2) time.

    Args:
        x: Shape (n, p) or (n,), one sample per row.
        y: Shape (n, q) or (n,).
        center: Subtract each column's mean first.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float; 0 if x or y is
        constant.

    Raises:
        ValueError: The row counts differ, or an input is empty.

    Example:
        >>> round(gclfast.rv_coefficient([1, 2, 3, 4], [1, 3, 2, 4]), 4)
        0.64
    """
    pair = as_pair("rv_coefficient", x, y)
    if not uses_native("rv_coefficient", backend, pair.x.device):
        return pair.result(reference.rv_coefficient(pair.x, pair.y, center=center))
    return pair.result(moment_objective(pair.x, pair.y, MomentOptions(trace=1.0, center=center)))


def matrix_correlation(x: Samples, y: Samples, *, backend: str = "auto") -> Any:
    """Return tr(x'y) / (|x| |y|): the signed cosine of two matrices, without centring.

    Args:
        x: Shape (n, d) or (n,).
        y: The same shape as x.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float; 0 if x or y is all
        zero.

    Raises:
        ValueError: The shapes differ, or an input is empty.

    Example:
        >>> round(gclfast.matrix_correlation([3, 4], [-6, -8]), 4)
        -1.0
    """
    pair = as_pair("matrix_correlation", x, y, equal_widths=True)
    if not uses_native("matrix_correlation", backend, pair.x.device):
        return pair.result(reference.matrix_correlation(pair.x, pair.y))
    return pair.result(cosine(pair.x, pair.y))


def channel_decorrelation(
    x: Samples, y: Samples | None = None, *, mask: Samples | None = None, backend: str = "auto"
) -> Any:
    """Return the mean squared correlation between different channels (DCD).

    Each column is standardised, and C_uv = U'V / n. With y, the result is the sum of the terms for
    C_xx, C_yy and C_xy. A constant channel correlates with nothing.

    Args:
        x: Shape (n, d).
        y: A second view of the same shape, or None.
        mask: Boolean or weight matrix M of shape (d, d) in place of "off the diagonal": each term
            is sum(M * C**2) / sum(M), or 0 if sum(M) is 0.
        backend: "auto", "native" or "torch". Only "torch" gives a gradient for the mask.

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float; 0 at d = 1.

    Raises:
        ValueError: The shapes of x, y and mask do not fit, or an input is empty.

    Example:
        >>> gclfast.channel_decorrelation([[1, 1], [1, -1], [-1, 1], [-1, -1]])
        0.0
    """
    caller = "channel_decorrelation"
    pair = as_pair(caller, x, x if y is None else y, equal_widths=True)
    second = None if y is None else pair.y
    weights = None if mask is None else as_mask(caller, mask, pair.x)
    if not uses_native(caller, backend, pair.x.device):
        return pair.result(reference.channel_decorrelation(pair.x, second, mask=weights))
    if weights is not None and weights.requires_grad:
        raise InputError(f'{caller}: a mask that needs a gradient needs backend="torch".')
    options = MomentOptions(decorrelation=1.0, standardize=True)
    return pair.result(moment_objective(pair.x, second, options, mask=weights))


def spectral_regularization(x: Samples, y: Samples | None = None, *, backend: str = "auto") -> Any:
    """Return the standard deviation of the eigenvalues of the channels' correlations (SR).

    Each column is standardised, and the eigenvalues are those of U'U / n. With y, the result is
    the sum over both views. No eigendecomposition is made.

    Args:
        x: Shape (n, p).
        y: A second view of shape (n, q), or None.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float; 0 at width 1.

    Raises:
        ValueError: The row counts differ, or an input is empty.

    Example:
        >>> round(gclfast.spectral_regularization([[1, 1], [2, 2], [3, 3], [4, 4]]), 4)
        1.0607
    """
    pair = as_pair("spectral_regularization", x, x if y is None else y)
    second = None if y is None else pair.y
    if not uses_native("spectral_regularization", backend, pair.x.device):
        return pair.result(reference.spectral_regularization(pair.x, second))
    options = MomentOptions(spectral=1.0, standardize=True)
    return pair.result(moment_objective(pair.x, second, options))


def hsic(
    x: Samples,
    y: Samples,
    *,
    kernel: str = "linear",
    normalized: bool = False,
    unbiased: bool = False,
    backend: str = "auto",
) -> Any:
    """Measure dependence by the Hilbert-Schmidt independence criterion."""
    require_choice("hsic: kernel", kernel, ("linear",))
    pair = as_pair("hsic", x, y, unbiased=unbiased)
    if not uses_native("hsic", backend, pair.x.device):
        return pair.result(reference.hsic(pair.x, pair.y, normalized=normalized, unbiased=unbiased))
    n = pair.x.shape[0]
    factor = 1 / (n * (n - 3) if unbiased else max(n - 1, 1) ** 2)
    options = MomentOptions(trace=1.0, normalized=normalized, unbiased=unbiased, factor=factor)
    return pair.result(moment_objective(pair.x, pair.y, options))
