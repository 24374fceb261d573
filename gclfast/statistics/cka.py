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
from gclfast.runtime.arithmetic import power, ratio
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


def _centered_(products: Tensor) -> Tensor:
    """U-centre in place, in few operations. The origin has made a constant layer exactly 0."""
    n, sums = products.shape[0], products.fill_diagonal_(0).sum(1)
    sums.sub_(sums.sum(), alpha=1 / (2 * (n - 1)))
    return products.sub_(sums[:, None] + sums, alpha=1 / (n - 2)).fill_diagonal_(0)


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
        # These are the summed inner products of all layers, and how many are in xs and in ys.
        self._sums: Tensor | None = None
        self._counts = 0, 0

    def _centered_products(self, layer: Tensor, kept: Tensor | None) -> Tensor:
        # A row of middling size removes an offset, and unlike the mean it follows no outlier.
        sizes, chosen = (
            torch.linalg.vector_norm(layer, dim=1),
            choose_backend("CKA", self._backend, layer.device),
        )
        if kept is None:
            origin = layer.index_select(0, sizes.argsort()[len(layer) // 2, None])
            return _centered_(chosen.row_products(layer, origin)).flatten()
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
        if self._sums is not None and (known := self._counts) != counts:
            raise InputError(f"CKA: earlier batches had {known} layers, and this one has {counts}.")
        self._counts, kept = counts, None if kept is None else kept.flatten()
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
            if some[0].shape[0] >= UNBIASED_ROWS:
                self._add(some, None if kept is None else kept[part::parts])

    def _add(self, layers: list[Tensor], kept: Tensor | None) -> None:
        device, counts = (layers[0] if self._sums is None else self._sums).device, self._counts
        with nullcontext() if torch.compiler.is_compiling() else self._pool.active():
            rows = torch.stack([self._centered_products(z, kept).to(device) for z in layers])
        # Where xs and ys are the same layers, each has only one row.
        products = rows @ rows.T if rows.shape[0] == sum(counts) else (rows @ rows.T).repeat(2, 2)
        # Each entry is n (n - 3) times the batch's HSIC.
        self._sums = products if self._sums is None else self._sums + products

    def compute(self) -> Tensor:
        """Return a float64 matrix of shape (len(xs), len(ys)). A constant layer gets 0."""
        if self._sums is None:
            raise InputError("CKA: there is no batch of 4 rows or more yet. Call update first.")
        roots, split = power(self._sums.diagonal(), 0.5), self._counts[0]
        return ratio(self._sums, roots[:, None] * roots)[:split, split:]
