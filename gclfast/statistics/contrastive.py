"""These losses pull each row towards its partner in another view, and push it from the others."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gclfast.backend.choice import choose_backend
from gclfast.backend.classes import as_codes, as_column
from gclfast.backend.inputs import Pair, Samples, as_pair, as_setting, as_temperature, statistic
from gclfast.backend.labels import aligned
from gclfast.errors import InputError, require_choice
from gclfast.ops.gather import own_rows
from gclfast.runtime.ranks import Ranks
from gclfast.runtime.transfer import upload
from gclfast.statistics.batches import batch_of, eagerly

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


def _views(caller: str, x: Samples, y: Samples, symmetric: bool) -> Pair:
    if not isinstance(x, Tensor):
        x, y = aligned(caller, {"x": x, "y": y})
    pair = as_pair(caller, x, y, equal_widths=True, paired=False)
    n, m = pair.x.shape[0], pair.y.shape[0]
    if m < n or (symmetric and m > n):
        rule = "equal row counts" if symmetric else "a row of y for each row of x"
        hint = " If y has further negatives, pass symmetric=False." if m > n else ""
        shapes = f"{tuple(pair.x.shape)} and {tuple(pair.y.shape)}"
        raise InputError(f"{caller}: x and y need {rule}, got shapes {shapes}.{hint}")
    return pair


def _label_column(labels: Any, pair: Pair) -> Tensor | np.ndarray:
    column, counts = as_column("info_nce", "labels", labels), (pair.x.shape[0], pair.y.shape[0])
    if column.shape[0] != counts[0] and column.shape[0] != counts[1]:
        raise InputError(
            f"info_nce: labels needs an entry for each row of x ({counts[0]}) or of y "
            f"({counts[1]}), got {len(column)}."
        )
    return column


def _info_nce(
    pair: Pair,
    labels: Any,
    each: bool,
    ranks: Ranks | None,
    *,
    temperature: float | Tensor,
    both: bool,
    symmetric: bool,
    backend: str,
) -> Tensor:
    chosen = choose_backend("info_nce", backend, pair.x.device, pair.half)
    temperature = as_temperature("info_nce", temperature, pair.x)
    codes = None
    if labels is not None:
        column = _label_column(labels, pair)
        if isinstance(column, Tensor) and not column.is_floating_point():
            codes = upload(column, pair.x.device).to(torch.int64, copy=True)
        else:
            codes = as_codes("info_nce", "labels", column, column.shape[0], pair.x.device)
    return chosen.info_nce(
        pair.x,
        pair.y,
        temperature=temperature,
        both=both,
        symmetric=symmetric,
        each=each,
        codes=codes,
        ranks=ranks,
    )


def _info_nce_of_ranks(
    x: Samples, y: Samples, labels: Any, reduction: str, group: "ProcessGroup", **options: Any
) -> tuple[Pair, Tensor]:
    def checked() -> Pair:
        pair = _views("info_nce", x, y, options["symmetric"])
        if labels is not None:
            _label_column(labels, pair)
        return pair

    batch = batch_of("info_nce", group, x, checked, reduction, labels is None, *options.values())
    pair, (ranks, lengths) = batch.whole(), batch.shards
    if labels is not None:
        own = _label_column(labels, batch.own).tolist()
        # A row without a label is a class of its own.
        own += [f"\0{ranks.index} {row}" for row in range(len(own), len(batch.own.y))]
        parts = [*zip(ranks.objects(own), lengths, strict=True)]
        labels = [z for part, n in parts for z in part[:n]] + [
            z for part, n in parts for z in part[n:]
        ]
    value = _info_nce(pair, labels, reduction == "none", ranks, **options)
    return pair, own_rows(value, batch.shards) if reduction == "none" else value


@statistic
def info_nce(
    x: Samples,
    y: Samples,
    *,
    temperature: float | Tensor = 0.5,
    negatives: str = "other",
    symmetric: bool = True,
    labels: Any = None,
    reduction: str = "mean",
    group: "ProcessGroup | None" = None,
    backend: str = "auto",
) -> Tensor | np.ndarray | float:
    """Return the contrastive loss of picking each row's partner among all rows of the other view.

    The logits are cosines over the temperature. It takes O(n m d) time and O((n + m) d) memory.
    A row of zeros has cosine 0 with everything, and no gradient.

    Args:
        x: Shape (n, d) or (n,).
        y: Shape (m, d) or (m,); row i is the partner of row i of x. Without `symmetric`, it may
            have further rows, such as hard negatives or a queue.
        temperature: At least 1e-5. A tensor of one element gets its gradient.
        negatives: "other" is CLIP's loss. "both" adds the other rows of a row's own view, which
            gives SimCLR's NT-Xent and GRACE's loss.
        symmetric: Average both directions. Otherwise only the rows of x pick among those of y.
        labels: A class for each row of x, or for each row of y. All rows of a row's class are its
            positives, whose log-probabilities are averaged. With "both", that is SupCon.
        reduction: "mean", "sum", or "none" for the loss of each row of x.
        group: A `torch.distributed` process group, whose ranks' rows form one batch. Every rank
            gets that batch's loss, or with "none" that of its own rows. DDP's average of the
            gradients is the batch's.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable tensor for floating-point tensors, otherwise a float or an array.

    Raises:
        ValueError: The shapes do not fit, or the temperature is out of range.

    Example:
        >>> round(gclfast.info_nce(torch.eye(2), torch.eye(2), temperature=1.0).item(), 4)
        0.3133
        >>> queries, documents = torch.eye(2, 3), torch.eye(3)
        >>> gclfast.info_nce(queries, documents, symmetric=False, reduction="none").shape
        torch.Size([2])
    """
    require_choice("info_nce: negatives", negatives, ("other", "both"))
    require_choice("info_nce: reduction", reduction, ("mean", "sum", "none"))
    options: dict[str, Any] = {"temperature": temperature, "backend": backend}
    options |= {"both": negatives == "both", "symmetric": bool(symmetric)}
    if labels is not None:
        labels = aligned("info_nce", {"x": x, "labels": labels})[1]
    if group is None:
        pair = _views("info_nce", x, y, symmetric)
        value = _info_nce(pair, labels, reduction == "none", None, **options)
    else:
        pair, value = eagerly(_info_nce_of_ranks)(x, y, labels, reduction, group, **options)
    pair = pair.beside(temperature)
    if reduction == "none":
        return pair.matrix(value)
    return pair.result(value * pair.x.shape[0] if reduction == "sum" else value)


def _sigmoid(
    x: Samples,
    y: Samples,
    scale: float | Tensor,
    bias: float | Tensor,
    group: "ProcessGroup | None",
    backend: str,
) -> Tensor | float:
    caller, ranks = "sigmoid_contrastive", None
    checked = partial(_views, caller, x, y, False)
    if group is None:
        pair = checked()
    else:
        batch = batch_of(caller, group, x, checked, scale, bias, backend)
        pair, ranks = batch.whole(), batch.shards.ranks
    value = choose_backend(caller, backend, pair.x.device, pair.half).sigmoid_contrastive(
        pair.x,
        pair.y,
        scale=as_setting(f"{caller}: scale", scale, pair.x, lowest=0),
        bias=as_setting(f"{caller}: bias", bias, pair.x),
        ranks=ranks,
    )
    return pair.beside(scale, bias).result(value)


@statistic
def sigmoid_contrastive(
    x: Samples,
    y: Samples,
    *,
    scale: float | Tensor = 10.0,
    bias: float | Tensor = -10.0,
    group: "ProcessGroup | None" = None,
    backend: str = "auto",
) -> Tensor | float:
    """Return SigLIP's loss (Zhai et al. 2023), which asks of each pair whether it is a match.

    A logit is `scale` times the cosine, plus `bias`. The logistic losses of all pairs are added up,
    and divided by the rows of x. It takes O(n m d) time and O((n + m) d) memory.

    Args:
        x: Shape (n, d) or (n,).
        y: Shape (m, d) or (m,); row i is the partner of row i of x, and further rows are negatives.
        scale: Above 0. A tensor of one element, such as `log_scale.exp()`, gets its gradient.
        bias: The same holds for it, and it may be negative.
        group: As in `info_nce`.
        backend: "auto", "native" or "torch".

    Returns:
        A differentiable scalar for floating-point tensors, otherwise a float.

    Example:
        >>> round(gclfast.sigmoid_contrastive([1.0], [2.0], scale=1.0, bias=-1.0), 4)
        0.6931
    """
    return (_sigmoid if group is None else eagerly(_sigmoid))(x, y, scale, bias, group, backend)
