"""Chooses the weights of a link's terms by how well they rank hidden edges, and scores them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.answers.links.pairs import Pairs
from gclfast.answers.links.terms import (
    BY_DEGREE,
    LOWEST_DEGREE,
    USUAL_WEIGHTS,
    Queries,
    Terms,
    Weights,
    largest,
)
from gclfast.answers.logistic import minimized
from gclfast.runtime.typing import Json, SparseMatrix

RANKED = 20
_MOST_QUERIES, _FEWEST_QUERIES, _PER_TERM, _CANDIDATES = 3600, 60, 60, 160
# A rank is counted by sigmoids of this slope, on scores of deviation 1. Its gain fades around the
# second number, over the third.
_SLOPE, _LAST_RANK, _FADING, _ITERATIONS = 8.0, 25.0, 8.0, 30
# The learned weights must gain so many standard errors, since few hidden edges fit any by chance.
_SURE, _CHECKED_QUERIES = 1.0, 600
_DISCOUNTS = 1 / torch.log2(torch.arange(RANKED, dtype=torch.float32, device="cpu") + 2)


class Tuning(NamedTuple):
    weights: Weights
    quality: Json
    tested: np.ndarray  # The hidden edges of these nodes had no part in the choice.


def _ndcg(hits: Tensor, wanted: Tensor) -> Tensor:
    """`hits` has a row for each query's ranking, and `wanted` counts its hidden edges."""
    ideal = _DISCOUNTS.cumsum(0)[wanted.clamp(max=RANKED) - 1]
    return hits.float() @ _DISCOUNTS[: hits.shape[1]] / ideal


def _hits(hidden: SparseMatrix, nodes: np.ndarray, places: Tensor) -> Tensor:
    return torch.from_numpy(hidden[nodes].toarray()).gather(1, places)


def _is_gain(after: Tensor, before: Tensor) -> bool:
    gains = after - before
    return bool(gains.mean() > _SURE * gains.std() / len(gains) ** 0.5)


def _candidates(terms: Terms, queries: Queries, hidden: SparseMatrix) -> tuple[Tensor, Tensor]:
    """Return each term's value for the targets that some term ranks high, and which are hidden."""
    blocks = {z: terms.scores(queries, {z: 1.0}) for z in terms.names if not z.endswith(BY_DEGREE)}
    ranks = torch.full((len(queries.nodes), len(terms.targets)), _PER_TERM, dtype=torch.int16)
    known = terms.known(queries)
    for block in blocks.values():
        block[known] = -np.inf
        places = largest(block, _PER_TERM)[1]
        order = torch.arange(places.shape[1], dtype=torch.int16).expand_as(places)
        ranks.scatter_reduce_(1, places, order, "amin")
    places = ranks.topk(min(_CANDIDATES, ranks.shape[1]), largest=False, sorted=False)[1]
    values = {k: block.T.gather(1, places.to(terms.device)).cpu() for k, block in blocks.items()}
    degrees = torch.from_numpy(terms.degrees(queries))[:, None]
    values |= {name + BY_DEGREE: found * degrees for name, found in values.items()}
    return torch.stack([values[name] for name in terms.names]), _hits(hidden, queries.nodes, places)


@torch.inference_mode(False)
@torch.enable_grad()
def _learned(names: list[str], values: Tensor, hits: Tensor, wanted: Tensor) -> Weights:
    """Maximise a smooth NDCG (Qin, Liu and Li 2010), starting from the usual weights."""
    values, hits, wanted = (z.clone() for z in (values, hits, wanted))
    allowed = values.isfinite().all(0)
    counts, values = allowed.sum(1, keepdim=True).clamp(min=1), values.where(allowed, 0)
    values = (values - values.sum(2, keepdim=True) / counts) * allowed
    spreads = (values.square().sum(2) / counts.T).sqrt()
    units = torch.stack([row[row > 0].median().nan_to_num(1) for row in spreads])
    values = (values / units[:, None, None]).permute(1, 2, 0).contiguous()
    queries, places = hits.nonzero().T
    gains = 1 / _DISCOUNTS.cumsum(0)[wanted.clamp(max=RANKED) - 1][queries] / len(hits)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(point, dtype=torch.float32, requires_grad=True)
        scores = values @ weights
        scores = scores * (scores.square().sum(1, keepdim=True) / counts + 1e-12).rsqrt()
        leads = scores[queries] - scores[queries, places, None]
        ranks = 0.5 + (torch.sigmoid(_SLOPE * leads) * allowed[queries]).sum(1)
        value = -(
            gains / torch.log2(1 + ranks) * torch.sigmoid((_LAST_RANK - ranks) / _FADING)
        ).sum()
        return value.item(), torch.autograd.grad(value, weights)[0].double().numpy()

    start = np.array([max(USUAL_WEIGHTS.get(name, 0), 0) for name in names]) * units.numpy()
    found = minimized(loss, start / np.linalg.norm(start), maxiter=_ITERATIONS)
    weights = found / np.linalg.norm(found) / units.numpy()
    # Rounding keeps the last digits of a product from changing the suggestions.
    return {name: float(f"{z:.3g}") for name, z in zip(names, weights, strict=True)}


def _measured(
    terms: Terms, weights: Weights, nodes: np.ndarray, hidden: SparseMatrix, as_new: bool = False
) -> Tensor:
    """Return each node's recall, its NDCG and its recall at 10, in three rows."""
    found = []
    for queries in terms.in_blocks(nodes, as_new):
        hits = _hits(hidden, queries.nodes, terms.best(queries, weights, RANKED)[1])
        wanted = torch.from_numpy(np.diff(hidden.indptr)[queries.nodes]).long()
        early = hits[:, :10].sum(1) / wanted
        found.append(torch.stack([hits.sum(1) / wanted, _ndcg(hits, wanted), early]))
    return torch.cat(found, 1)


def _as_json(found: Tensor) -> Json:
    recall, ndcg, early = (100 * found.double().mean(1)).tolist()
    return {"recall_at_10": early, f"recall_at_{RANKED}": recall, f"ndcg_at_{RANKED}": ndcg}


def _chosen(terms: Terms, wanted: SparseMatrix, nodes: np.ndarray, as_new: bool = False) -> Weights:
    """Return learned weights if they win on nodes that they were not fitted to, or the usual."""
    usual = {k: z for k, z in USUAL_WEIGHTS.items() if k in terms.names or k == "cosine"}
    if len(nodes) < _FEWEST_QUERIES:
        return usual

    def learned_on(some: np.ndarray) -> Weights:
        parts = [_candidates(terms, queries, wanted) for queries in terms.in_blocks(some, as_new)]
        values, hits = torch.cat([z[0] for z in parts], 1), torch.cat([z[1] for z in parts])
        counts = torch.from_numpy(np.diff(wanted.indptr)[some]).long()
        found = dict(_learned(terms.names, values, hits, counts))
        found.setdefault("cosine", usual["cosine"] * max(found["paths"], 0))
        lowest = 1 if as_new else np.quantile(terms.degrees(terms.of_nodes(some)), 0.05)
        return found | {LOWEST_DEGREE: float(lowest)}

    checked, fitted = np.split(nodes, [min(len(nodes) // 2, _CHECKED_QUERIES)])
    learned = learned_on(fitted)
    if not _is_gain(*(_measured(terms, z, checked, wanted, as_new)[1] for z in (learned, usual))):
        return usual
    return learned if len(checked) == _CHECKED_QUERIES else learned_on(nodes)


def _trial(
    terms: Terms, hidden: Pairs, nodes: np.ndarray, seed: int
) -> tuple[SparseMatrix, np.ndarray]:
    """Return the links to find, and some nodes that have any. A low rating is no such link."""
    wanted = hidden.matrix(hidden.values >= min(1, np.median(hidden.values.clip(0)) or 1))
    wanted = wanted[:, terms.targets] > 0
    nodes = nodes[np.diff(wanted.indptr)[nodes] > 0]
    return wanted, np.random.default_rng(seed).permutation(nodes)[:_MOST_QUERIES]


def tuned(terms: Terms, hidden: Pairs, nodes: np.ndarray, seed: int) -> Tuning:
    """Two thirds of the `nodes` choose the weights, and the rest score them.

    `terms` must know nothing of the `hidden` pairs.
    """
    wanted, nodes = _trial(terms, hidden, nodes, seed)
    count = len(nodes) // 3 if len(nodes) >= 1.5 * _FEWEST_QUERIES else len(nodes)
    tested, weights = nodes[:count], _chosen(terms, wanted, nodes[count:])
    if count == 0:
        return Tuning(weights, {}, tested)
    quality = _as_json(_measured(terms, weights, tested, wanted))
    popular = _as_json(_measured(terms, {"popularity": 1.0}, tested, wanted))
    return Tuning(weights, quality | {"popularity": popular, "tested_nodes": count}, tested)


def completed(found: Tuning, terms: Terms, hidden: Pairs, nodes: np.ndarray, seed: int) -> Json:
    """Return the weights and the quality that `tuned` has found, with weights for a new node.

    A new node has only a few neighbours, and no embedding.
    """
    wanted, nodes = _trial(terms, hidden, nodes, seed)
    for_new = _chosen(terms, wanted, nodes[: 2 * _CHECKED_QUERIES], as_new=True)
    return {"weights": found.weights, "new_node_weights": for_new} | found.quality
