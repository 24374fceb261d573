"""These are the losses of self-supervised learning, which compare two views or their channels."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor
from torch.nn import functional

from gclfast.backend.choice import choose_backend
from gclfast.backend.inputs import (
    Pair,
    Samples,
    as_mask,
    as_pair,
    statistic,
)
from gclfast.backend.protocol import Backend
from gclfast.backend.terms import barlow_twins_terms, cca_ssg_terms, vicreg_terms
from gclfast.errors import InputError, require_number
from gclfast.statistics.batches import batch_of, eagerly

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

_VARIANCE_ROWS = 2


@statistic
def channel_decorrelation(
    x: Samples, y: Samples | None = None, *, mask: Samples | None = None, backend: str = "auto"
) -> Tensor | float:
    """Return the mean squared correlation between different channels (DCD).

    Each column is standardised, and C_uv = U'V / n. With y, the result is the sum of the terms for
    C_uu, C_vv and C_uv. A constant channel correlates with nothing.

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
    weights = None if mask is None else as_mask(caller, mask, (x, y), pair.x)
    chosen = choose_backend(caller, backend, pair.x.device)
    if chosen.native and weights is not None and weights.requires_grad:
        raise InputError(f'{caller}: a mask that needs a gradient needs backend="torch".')
    return pair.result(chosen.channel_decorrelation(pair.x, second, mask=weights))


@statistic
def spectral_regularization(
    x: Samples, y: Samples | None = None, *, backend: str = "auto"
) -> Tensor | float:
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
    chosen = choose_backend("spectral_regularization", backend, pair.x.device)
    return pair.result(chosen.spectral_regularization(pair.x, None if y is None else pair.y))


def covariance(
    x: Samples, y: Samples | None = None, *, backend: str = "auto"
) -> Tensor | np.ndarray:
    """Return the covariance of each column of x with each of y, with the divisor n - 1.

    Args:
        x: Shape (n, p) or (n,).
        y: Shape (n, q) or (n,); by default x.
        backend: "auto", "native" or "torch".

    Returns:
        Shape (p, q): a differentiable tensor for floating-point tensors, otherwise an array.

    Example:
        >>> gclfast.covariance([[0, 0], [2, -4]]).tolist()
        [[2.0, -4.0], [-4.0, 8.0]]
    """
    pair = as_pair("covariance", x, x if y is None else y)
    chosen = choose_backend("covariance", backend, pair.x.device)
    return pair.matrix(chosen.covariance(pair.x, None if y is None else pair.y))


def _of_all_ranks(
    caller: str, x: Samples, y: Samples, group: "ProcessGroup", *weights: float
) -> Pair:
    checked = partial(as_pair, caller, x, y, equal_widths=True)
    return batch_of(caller, group, x, checked, *weights).whole()


def _two_views(
    caller: str,
    x: Samples,
    y: Samples,
    backend: str,
    group: "ProcessGroup | None",
    **weights: float,
) -> tuple[Pair, Backend]:
    for name, weight in weights.items():
        require_number(f"{caller}: {name}", weight)
    if group is None:
        pair = as_pair(caller, x, y, equal_widths=True)
    else:
        pair = eagerly(_of_all_ranks)(caller, x, y, group, *weights.values())
    return pair, choose_backend(caller, backend, pair.x.device)


@statistic
def barlow_twins(
    x: Samples,
    y: Samples,
    *,
    off_diagonal: float = 0.005,
    group: "ProcessGroup | None" = None,
    backend: str = "auto",
) -> Tensor | float:
    """Return the loss of Zbontar et al. (2021), for two views of shape (n, d).

    Each channel is centred and divided by sqrt(var + 1e-5) with the biased variance, as in
    BatchNorm. With C = U'V / n of these views, the loss is the sum of (1 - C_ii)^2, plus
    `off_diagonal` times the sum of the other entries' squares. `group` is as in `info_nce`.

    Example:
        >>> x = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
        >>> round(gclfast.barlow_twins(x, -x).item(), 3)
        8.0
    """
    pair, chosen = _two_views("barlow_twins", x, y, backend, group, off_diagonal=off_diagonal)
    if pair.too_short("barlow_twins", _VARIANCE_ROWS):
        return pair.result(pair.zero())
    if (
        value := chosen.view_loss("barlow_twins", pair.x, pair.y, 1.0, float(off_diagonal))
    ) is not None:
        return pair.result(value)
    terms = barlow_twins_terms(chosen, pair.x, pair.y)
    return pair.result(terms["invariance"] + off_diagonal * terms["decorrelation"])


@statistic
def vicreg(
    x: Samples,
    y: Samples,
    *,
    invariance: float = 25.0,
    variance: float = 25.0,
    covariance: float = 1.0,
    group: "ProcessGroup | None" = None,
    backend: str = "auto",
) -> Tensor | float:
    """Return the loss of Bardes, Ponce and LeCun (2022), for two views of shape (n, d).

    Args:
        invariance: The weight of the mean of (x - y)^2.
        variance: The weight of the mean of relu(1 - sqrt(var + 1e-4)), over both views' channels.
        covariance: The weight of both views' squared covariances off the diagonal, over d.
        group: As in `info_nce`.

    Example:
        >>> round(gclfast.vicreg([0, 0], [1, 1]), 4)
        49.75
    """
    pair, chosen = _two_views(
        "vicreg",
        x,
        y,
        backend,
        group,
        invariance=invariance,
        variance=variance,
        covariance=covariance,
    )
    if pair.too_short("vicreg", _VARIANCE_ROWS):
        return pair.result(pair.zero())
    value = chosen.view_loss("vicreg", pair.x, pair.y, float(variance), float(covariance))
    if value is not None:
        return pair.result(value + invariance * functional.mse_loss(pair.x, pair.y))
    terms = vicreg_terms(chosen, pair.x, pair.y)
    loss = invariance * terms["invariance"] + variance * terms["variance"]
    return pair.result(loss + covariance * terms["decorrelation"])


@statistic
def cca_ssg(
    x: Samples, y: Samples, *, decorrelation: float = 1e-3, backend: str = "auto"
) -> Tensor | float:
    """Return the loss of Zhang et al. (2021), for two views of shape (n, d).

    With standardised views and C_uv = U'V / n, it is -tr(C_uv), plus `decorrelation` times the
    squared distances of C_uu and C_vv from the identity.

    Example:
        >>> round(gclfast.cca_ssg([0, 1], [0, 5], decorrelation=0.0), 4)
        -0.5
    """
    pair, chosen = _two_views("cca_ssg", x, y, backend, None, decorrelation=decorrelation)
    if pair.too_short("cca_ssg", _VARIANCE_ROWS):
        return pair.result(pair.zero())
    if (
        value := chosen.view_loss("cca_ssg", pair.x, pair.y, 1.0, float(decorrelation))
    ) is not None:
        return pair.result(value)
    terms = cca_ssg_terms(chosen, pair.x, pair.y)
    return pair.result(terms["invariance"] + decorrelation * terms["decorrelation"])
