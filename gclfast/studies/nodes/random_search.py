"""Searches MC-DCD's settings at random, and keeps fewer of them for each further seed."""

import statistics
from dataclasses import replace

import numpy as np

from gclfast.models.nodes.config import NodeConfig
from gclfast.studies.nodes.trials import FIRST_SEARCH_SEED, WIDE, Trials

# Each round has its number of candidates, and the seeds over which they are averaged.
ROUNDS = ((100, 1), (10, 2), (3, 4))
STOPS = (10, 20, 35, 50, 75, 100)
# A run ends once it is so many points below its own best, or after the second stop below the
# leader's. The first round also samples the loss's rows, which is faster on a large graph.
_PAST_ITS_BEST, _HOPELESS, _SCREENED_ROWS = 0.3, 3.0, 4096


def _drawn(start: NodeConfig, random: np.random.RandomState) -> NodeConfig:
    def between(low: float, high: float) -> float:
        return float(f"{np.exp(random.uniform(np.log(low), np.log(high))):.2g}")

    return replace(
        start,
        layers=int(random.choice([1, 2, 2])),
        learning_rate=between(5e-4, 1e-2),
        beta=between(0.03, 3),
        edge_drop=round(random.uniform(0.1, 0.9), 2),
        feature_mask=round(random.uniform(0, 0.7), 2),
        weight_decay=float(random.choice([0, 0, 1e-6, 1e-5, 1e-4])),
    )


def random_search(trials: Trials, dataset: str, start: NodeConfig) -> NodeConfig:
    """Return the best of `start` and its random variants, by the wide validation set."""
    random, leader = np.random.RandomState(0), 0.0
    candidates = [start, *(_drawn(start, random) for _ in range(ROUNDS[0][0]))]

    def is_over(scores: list[float]) -> bool:
        behind = len(scores) > 1 and max(scores) < leader - _HOPELESS
        return behind or scores[-1] < max(scores) - _PAST_ITS_BEST

    ranked = []
    for config in candidates:
        screened = replace(config, seed=FIRST_SEARCH_SEED, batch_nodes=_SCREENED_ROWS)
        found = trials.sweep(dataset + WIDE, screened, STOPS, is_over)
        score, epochs = max((each.validation or 0, -stop) for stop, each in found.items())
        ranked.append((score, replace(config, epochs=-epochs)))
        leader = max(leader, score)
    for count, seeds in ROUNDS[1:]:
        kept = sorted(ranked, key=lambda entry: -entry[0])[:count]
        ranked = [(_mean(trials, dataset, config, seeds), config) for _, config in kept]
    return max(ranked, key=lambda entry: entry[0])[1]


def _mean(trials: Trials, dataset: str, config: NodeConfig, seeds: int) -> float:
    """The first round's seed is left out, since a candidate may owe its place to it."""
    runs = (replace(config, seed=FIRST_SEARCH_SEED + 1 + run) for run in range(seeds))
    return statistics.fmean(trials.score(dataset + WIDE, run).validation or 0 for run in runs)
