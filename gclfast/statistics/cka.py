"""Compares the layers of two networks, a minibatch at a time."""

from collections.abc import Iterable
from contextlib import nullcontext

import torch
from torch import Tensor

from gclfast.backend.choice import BACKENDS, choose_backend
from gclfast.backend.inputs import UNBIASED_ROWS, Samples, as_pair, as_tensor
from gclfast.backend.labels import aligned
from gclfast.errors import InputError, require_choice
from gclfast.ops.buffers import BufferPool
from gclfast.runtime.arithmetic import double_centered, power, ratio
from gclfast.runtime.transfer import upload

# More tokens than this are divided into batches, since the memory is quadratic in a batch's rows.
_MOST_TOKENS = 4096


def _named(name: str, layers: Iterable[Samples]) -> dict[str, Samples]:
    single = hasattr(layers, "shape") or hasattr(layers, "keys")
    if single or not isinstance(layers, Iterable) or not (given := [*layers]):
        raise InputError(f"CKA: {name} must be a list with each layer's activations.")
    return {f"{name}[{index}]": layer for index, layer in enumerate(given)}


def _matrix(name: str, layer: Samples, mask: Tensor | None) -> Tensor:
    z = as_tensor("CKA", name, layer, copy=False)
    if mask is not None:
        if z.shape[: mask.dim()] != mask.shape:
            raise InputError(
                f"CKA: the shape of {name}, {tuple(z.shape)}, must start with the mask's, "
                f"{tuple(mask.shape)}."
            )
        z = z.flatten(0, mask.dim() - 1)
    if z.shape[:1] == (0,):
        return z  # An empty batch is only counted.
    z = z.flatten(1) if z.dim() > 2 else z
    return as_pair("CKA", z, z, names=(name, name)).x


def _centered_among(products: Tensor, kept: Tensor) -> Tensor:
    """U-centre the kept rows, and give the others 0. No shape depends on which those are."""
    pairs, n = (kept[:, None] & kept).fill_diagonal_(False), kept.sum()
    sums, m = (products * pairs).sum(1), n.clamp_min(UNBIASED_ROWS)
    means = sums / (m - 2) - sums.sum() / (2 * (m - 1) * (m - 2))
    return (products - means[:, None] - means) * (pairs & (n >= UNBIASED_ROWS))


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

    def _centered_products(self, layer: Tensor, kept: Tensor | None) -> Tensor:
        # A row of middling size removes an offset, and unlike the mean it follows no outlier.
        sizes, chosen = (
            torch.linalg.vector_norm(layer, dim=1),
            choose_backend("CKA", self._backend, layer.device),
        )
        if kept is None:
            origin = layer.index_select(0, sizes.argsort()[len(layer) // 2, None])
            return double_centered(chosen.row_products(layer, origin), unbiased=True).flatten()
        kept = upload(kept, layer.device)
        middle = sizes.where(kept, torch.inf).argsort().gather(0, kept.sum(0, keepdim=True) // 2)
        origin = layer.index_select(0, middle).where(kept.any(), 0)
        products = chosen.row_products(layer.where(kept[:, None], origin), origin)
        return _centered_among(products, kept).flatten()

    @torch.no_grad()
    def update(
        self, xs: Iterable[Samples], ys: Iterable[Samples], *, mask: Samples | None = None
    ) -> None:
        """Add a batch. Each layer's axes after the first are flattened.

        A batch of fewer than 4 rows has the weight 0, and adds nothing.

        Args:
            mask: For padded sequences, the shape (batch, tokens), and 0 at the padding. Each other
                token is then a row. Over 4,096 are dealt into several batches.
        """
        kept = (
            None if mask is None else torch.atleast_1d(as_tensor("CKA", "mask", mask, False) != 0)
        )
        first = _named("xs", xs)
        named = first if ys is xs else first | _named("ys", ys)
        layers = [
            _matrix(name, z, kept) for name, z in zip(named, aligned("CKA", named), strict=True)
        ]
        if any(z.shape[0] != layers[0].shape[0] for z in layers):
            rows = sorted({len(layer) for layer in layers})
            raise InputError(f"CKA: the layers need equal row counts, got {rows}.")
        counts = len(first), len(first) if ys is xs else len(layers) - len(first)
        if self._sums and self._sums[0].shape != counts:
            known = tuple(self._sums[0].shape)
            raise InputError(f"CKA: earlier batches had {known} layers, and this one has {counts}.")
        kept = None if kept is None else kept.flatten()
        if (
            kept is not None
            and layers[0].is_cpu
            and kept.is_cpu
            and not torch.compiler.is_compiling()
        ):
            layers, kept = [z[kept] for z in layers], None
        parts = 1 if mask is None else -(-layers[0].shape[0] // _MOST_TOKENS)
        for part in range(parts):
            some = [z[part::parts] for z in layers]
            sides = [some] if ys is xs else [some[: len(first)], some[len(first) :]]
            if some[0].shape[0] >= UNBIASED_ROWS:
                self._add(sides, None if kept is None else kept[part::parts])

    def _add(self, sides: list[list[Tensor]], kept: Tensor | None) -> None:
        device = self._sums[0].device if self._sums else sides[0][0].device
        with nullcontext() if torch.compiler.is_compiling() else self._pool.active():
            a, *b = (
                torch.stack([self._centered_products(layer, kept).to(device) for layer in side])
                for side in sides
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
