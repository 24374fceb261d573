"""Compares the layers of two networks, a minibatch at a time."""

from collections.abc import Iterable

import torch
from torch import Tensor

from gclfast.backend.choice import BACKENDS, choose_backend
from gclfast.backend.inputs import UNBIASED_ROWS, Samples, as_pair, as_tensor
from gclfast.backend.labels import aligned
from gclfast.errors import InputError, require_choice
from gclfast.ops.buffers import BufferPool
from gclfast.runtime.arithmetic import double_centered, power, ratio


def _named(name: str, layers: Iterable[Samples]) -> dict[str, Samples]:
    single = hasattr(layers, "shape") or hasattr(layers, "keys")
    if single or not isinstance(layers, Iterable) or not (given := [*layers]):
        raise InputError(f"CKA: {name} must be a list with each layer's activations.")
    return {f"{name}[{index}]": layer for index, layer in enumerate(given)}


def _matrix(name: str, layer: Samples) -> Tensor:
    z = as_tensor("CKA", name, layer, copy=False)
    if z.shape[:1] == (0,):
        return z  # An empty batch is only counted.
    z = z.flatten(1) if z.dim() > 2 else z
    return as_pair("CKA", z, z, names=(name, name)).x


class CKA:
    """Linear CKA between each of some layers and each of others (Nguyen et al. 2021).

    It adds up the unbiased HSIC of each batch of n rows, weighted by n (n - 3), so the batches'
    sizes barely matter. Each layer costs one n x n product for a batch. There is no gradient; for
    one, see `hsic`.

    Args:
        backend: "auto", "native" or "torch".

    Example:
        >>> x, cka = torch.randn(64, 3, 5), gclfast.CKA()
        >>> for batch in x.split(16):
        ...     cka.update([batch, batch.relu()], [-2 * batch])
        >>> cka.compute().shape, round(cka.compute()[0, 0].item(), 4)
        (torch.Size([2, 1]), 1.0)
    """

    def __init__(self, *, backend: str = "auto") -> None:
        require_choice("CKA: backend", backend, BACKENDS)
        self._backend, self._pool = backend, BufferPool()
        self._sums: list[Tensor] = []

    def _centered_products(self, layer: Tensor) -> Tensor:
        # A row of middling size removes an offset, and unlike the mean it follows no outlier.
        middle = torch.linalg.vector_norm(layer, dim=1).argsort()[len(layer) // 2, None]
        chosen = choose_backend("CKA", self._backend, layer.device)
        products = chosen.row_products(layer, layer.index_select(0, middle))
        return double_centered(products, unbiased=True).flatten()

    @torch.no_grad()
    def update(self, xs: Iterable[Samples], ys: Iterable[Samples]) -> None:
        """Add a batch. Each layer's axes after the first are flattened.

        A batch of fewer than 4 rows has the weight 0, and adds nothing.
        """
        first = _named("xs", xs)
        named = first if ys is xs else first | _named("ys", ys)
        layers = [*map(_matrix, named, aligned("CKA", named))]
        sides = [layers, layers] if ys is xs else [layers[: len(first)], layers[len(first) :]]
        if len(rows := {len(layer) for layer in layers}) > 1:
            raise InputError(f"CKA: the layers need equal row counts, got {sorted(rows)}.")
        counts, n = (len(sides[0]), len(sides[1])), min(rows)
        if self._sums and self._sums[0].shape != counts:
            known = tuple(self._sums[0].shape)
            raise InputError(f"CKA: earlier batches had {known} layers, and this one has {counts}.")
        if n < UNBIASED_ROWS:
            return
        device = self._sums[0].device if self._sums else sides[0][0].device
        with self._pool.active():
            a, *b = (
                torch.stack([self._centered_products(layer).to(device) for layer in side])
                for side in sides[: 2 - (ys is xs)]
            )
        other = b[0] if b else a
        # Each of these is n (n - 3) times the batch's HSIC.
        found = [a @ other.T, a.square().sum(1), other.square().sum(1)]
        self._sums = [*map(torch.add, self._sums, found)] or found

    def compute(self) -> Tensor:
        """Return a float64 matrix of shape (len(xs), len(ys)). A constant layer gets 0."""
        if not self._sums:
            raise InputError("CKA: there is no batch of 4 rows or more yet. Call update first.")
        xy, xx, yy = self._sums
        return ratio(xy, power(xx, 0.5)[:, None] * power(yy, 0.5))
