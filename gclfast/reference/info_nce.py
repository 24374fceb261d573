"""These contrastive losses keep all their logits in memory."""

import torch
from torch import Tensor
from torch.nn import functional

from gclfast.runtime.arithmetic import product, unit_rows
from gclfast.runtime.ranks import Ranks


def positive_pairs(codes: Tensor, rows: int, others: int, both: bool) -> Tensor:
    """Mark each row's positives in the other view, and with `both` then those in its own."""
    same = codes[:rows, None] == codes
    between = functional.pad(same, (0, others - len(codes)))
    itself = torch.eye(rows, dtype=torch.bool, device=codes.device)
    return torch.cat([between, same[:, :rows] & ~itself], 1) if both else between


def info_nce(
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
    a, b = unit_rows(x), unit_rows(y)
    directions = []
    for own, other in ((a, b), (b, a)) if symmetric else ((a, b),):
        logits = product(own, other.T) / temperature
        if both:
            itself = torch.eye(len(own), dtype=torch.bool, device=a.device)
            within = (product(own, own.T) / temperature).masked_fill(itself, -torch.inf)
            logits = torch.cat([logits, within], 1)
        chances = logits.log_softmax(1)
        if codes is None:
            directions.append(-chances.diagonal())
        else:
            positives = positive_pairs(codes, len(x), len(y), both)
            directions.append(-chances.where(positives, 0).sum(1) / positives.sum(1))
    losses = torch.stack(directions).mean(0)
    return losses if each else losses.mean()


def sigmoid_contrastive(
    x: Tensor, y: Tensor, *, scale: float | Tensor, bias: float | Tensor, ranks: Ranks | None = None
) -> Tensor:
    logits = scale * product(unit_rows(x), unit_rows(y).T) + bias
    partners = torch.eye(*logits.shape, dtype=torch.bool, device=x.device)
    return -functional.logsigmoid(torch.where(partners, logits, -logits)).sum() / len(x)
