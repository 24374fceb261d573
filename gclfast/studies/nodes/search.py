"""Chooses the default betas and the presets, on validation accuracy alone."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from gclfast.loss.named import NAMED_LOSSES
from gclfast.loss.terms import MOMENT_TERMS, PAIRWISE_TERMS, PENALTIES
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.presets import STORED
from gclfast.runtime.typing import Json
from gclfast.studies.nodes.random_search import random_search
from gclfast.studies.nodes.trials import FIRST_SEARCH_SEED, Trials

# These graphs have only 500 validation nodes, but are small enough to train twice.
_NOISY = ("cora", "citeseer")
_CITATIONS = (*_NOISY, "pubmed")
_SUBSET, _SUBSET_ABOVE = 4096, ("pubmed", "computers", "cs", "physics")

# This is in points. One standard error of these validation sets is 0.4 or more.
_WORTH_MORE_EPOCHS = 0.3

# Each has the layers, edge drop, feature mask, and the epochs after which a run is scored.
_STARTS = {
    "cora": (2, 0.4, 0.1, (20, 35, 50, 75)),
    "citeseer": (1, 0.4, 0.0, (10, 20, 35)),
    "pubmed": (2, 0.5, 0.2, (25, 50, 100)),
    "computers": (2, 0.3, 0.1, (10, 25, 50)),
    "photo": (2, 0.3, 0.2, (10, 25, 50)),
    "cs": (1, 0.5, 0.2, (10, 25, 50)),
    "physics": (2, 0.5, 0.5, (10, 25, 50)),
}
_BETA_GRIDS = {"dcd": (0.1, 0.3, 1.0, 3.0, 10.0), "sr": (0.003, 0.01, 0.03, 0.1, 0.3)}
ALL_LOSSES = tuple(
    f"{term}-{other}" for term in (*MOMENT_TERMS, *PAIRWISE_TERMS) for other in PENALTIES
)
OWN_SETTINGS = ("mc-sr", "rv-dcd", "rv-sr")

# A published loss starts from its defaults, and tries its alternatives on these graphs.
_NAMED_GRAPHS, _NAMED_STOPS = ("cora", "citeseer", "photo"), (10, 20, 35, 50)


class _Choice(NamedTuple):
    config: NodeConfig
    accuracy: float


def terms_of(loss: str) -> Json:
    consistency, decorrelation = loss.rsplit("-", 1)
    return {"consistency": consistency, "decorrelation": decorrelation}


def _start(dataset: str) -> NodeConfig:
    layers, edge_drop, feature_mask, _ = _STARTS[dataset]
    subset = _SUBSET if dataset in _SUBSET_ABOVE else None
    return NodeConfig(layers=layers, edge_drop=edge_drop, feature_mask=feature_mask, subset=subset)


def _margin(dataset: str) -> float:
    """Return the gain, in points, below which a move is not taken."""
    return 0.3 if dataset in _CITATIONS else 0.1


def _validation(
    trials: Trials, dataset: str, config: NodeConfig, stops: Sequence[int], seeds: int = 0
) -> dict[int, float]:
    """Return the mean validation accuracy after each number of epochs."""
    runs = [
        trials.sweep(dataset, replace(config, seed=FIRST_SEARCH_SEED + run), stops)
        for run in range(seeds or 1 + (dataset in _NOISY))
    ]
    return {stop: statistics.fmean(run[stop].validation or 0 for run in runs) for stop in stops}


def _best_stop(trials: Trials, dataset: str, config: NodeConfig) -> _Choice:
    """Return the shortest training that is as good as any, for the slow losses to share."""
    means = _validation(trials, dataset, config, _STARTS[dataset][3])
    top = max(means.values())
    epochs = min(count for count, mean in means.items() if mean >= top - _WORTH_MORE_EPOCHS)
    return _Choice(replace(config, epochs=epochs), top)


def _climb(
    score: Callable[[NodeConfig], _Choice],
    best: _Choice,
    moves: Sequence[Mapping[str, Any]],
    margin: float,
) -> NodeConfig:
    """Try each move once, and keep those that pay."""
    for move in moves:
        candidate = score(replace(best.config, **move))
        if candidate.accuracy > best.accuracy + margin:
            best = candidate
    return best.config


def _stored(config: NodeConfig) -> Json:
    """Return all that a preset fixes, so that a later change of the defaults leaves it alone."""
    names = "consistency width layers epochs learning_rate edge_drop feature_mask feature_scaling"
    entry = {
        "shared": {name: getattr(config, name) for name in [*names.split(), "readout", "subset"]}
    }
    if config.beta is not None:
        entry[f"{config.consistency}-{config.decorrelation}"] = {"beta": config.beta}
    return entry


def search_beta(trials: Trials, loss: str) -> float:
    """Return the smallest beta that is as good as any, since too large a one collapses."""
    scores = {}
    for beta in _BETA_GRIDS[terms_of(loss)["decorrelation"]]:
        settings = {**terms_of(loss), "beta": beta, "seed": FIRST_SEARCH_SEED}
        scores[beta] = statistics.fmean(
            trials.score(dataset, replace(_start(dataset), epochs=epochs, **settings)).validation
            or 0
            for dataset, epochs in (("cora", 50), ("citeseer", 20))
        )
        if scores[beta] < max(scores.values()) - 1:
            break
    return next(beta for beta, score in scores.items() if score >= max(scores.values()) - 0.3)


def _stronger_views(start: NodeConfig) -> list[Json]:
    return [{name: round(getattr(start, name) + 0.2, 1)} for name in ("edge_drop", "feature_mask")]


def search_paper(trials: Trials, dataset: str) -> NodeConfig:
    """Tune the step size and the views of MC-DCD, on the paper's architecture."""
    start = _start(dataset)
    moves: list[Json] = [{"learning_rate": 3e-3}]
    if dataset in _NOISY:
        moves += [*_stronger_views(start), {"beta": 0.1}]
    score = partial(_best_stop, trials, dataset)
    return _climb(score, score(start), moves, _margin(dataset))


def own_settings(
    trials: Trials, dataset: str, shared: NodeConfig, loss: str, default: float
) -> Json:
    """Return a loss's own beta and epochs, where the graph's shared ones do not suit it."""
    start = replace(shared, **terms_of(loss), beta=default)
    grid = _BETA_GRIDS[start.decorrelation]
    at = grid.index(default)
    moves = [{"beta": beta} for beta in grid[max(at - 1, 0) : at + 2] if beta != default]

    def as_it_is(config: NodeConfig) -> _Choice:
        return _Choice(config, *_validation(trials, dataset, config, [config.epochs]).values())

    if dataset in _NOISY:
        score = partial(_best_stop, trials, dataset)
        score(start)  # One run gives all the stops.
        chosen = _climb(score, as_it_is(start), [{}, *moves], 2 * _margin(dataset))
    elif loss == "mc-sr" and as_it_is(start).accuracy < as_it_is(shared).accuracy - 1:
        # On the larger graphs, only the loss whose default beta is known not to suit them all.
        chosen = _climb(as_it_is, as_it_is(start), moves, 1)
    else:
        chosen = start
    changed = (name for name in ("beta", "epochs") if getattr(chosen, name) != getattr(start, name))
    return {name: getattr(chosen, name) for name in changed}


def mc_dcd_settings(trials: Trials, dataset: str, shared: NodeConfig) -> Json:
    """Return the values in which MC-DCD departs from a graph's shared ones."""
    if dataset in _CITATIONS:
        return _changes(random_search(trials, dataset, shared), shared)
    means = _validation(trials, dataset, shared, _STARTS[dataset][3], 1)
    return _changes(_at_best_stop(shared, means).config, shared)


def named_settings(trials: Trials, loss: str) -> Json:
    """Return the settings of a published loss for any graph."""
    first = NodeConfig(loss_name=loss, **NAMED_LOSSES[loss].defaults)

    def score(config: NodeConfig) -> _Choice:
        changes = _changes(replace(config, epochs=NodeConfig.epochs), NodeConfig())
        starts = {k: replace(_shared(k), **changes) for k in _NAMED_GRAPHS}
        runs = [_validation(trials, k, start, _NAMED_STOPS, 1) for k, start in starts.items()]
        means = {stop: statistics.fmean(run[stop] for run in runs) for stop in _NAMED_STOPS}
        return _at_best_stop(config, means)

    chosen = _climb(score, score(first), NAMED_LOSSES[loss].alternatives, _WORTH_MORE_EPOCHS)
    return _changes(chosen, NodeConfig(loss_name=loss)) | {"epochs": chosen.epochs}


def cca_ssg_settings(trials: Trials, dataset: str, general: Json) -> Json:
    """Return the values in which a citation graph departs from CCA-SSG's `general` ones."""
    start = replace(_shared(dataset), loss_name="cca-ssg", **general)
    stops, seeds = _STARTS[dataset][3], 3 if dataset in _NOISY else 1
    moves: list[Json] = [
        {"beta": beta} for beta in (2.5e-4, 5e-4, 1e-3) if beta != start.loss().beta
    ]

    moves += _stronger_views(start) if dataset in _NOISY else []

    def score(config: NodeConfig) -> _Choice:
        means = _validation(trials, dataset, config, stops, seeds)
        return _at_best_stop(config, means)

    return _changes(_climb(score, score(start), moves, _margin(dataset)), start)


def _at_best_stop(config: NodeConfig, means: dict[int, float]) -> _Choice:
    epochs = max(means, key=means.__getitem__)
    return _Choice(replace(config, epochs=epochs), means[epochs])


def _shared(dataset: str) -> NodeConfig:
    return NodeConfig(**STORED["paper"][dataset]["shared"])


def _changes(config: NodeConfig, start: NodeConfig) -> Json:
    return {name: value for name, value in asdict(config).items() if value != getattr(start, name)}


def run_search(trials: Trials, datasets: Sequence[str]) -> tuple[Json, Json]:
    """Return the default betas, and the stored presets with those of `datasets` replaced."""
    # MC-DCD's default is part of the interface.
    betas = {loss: search_beta(trials, loss) for loss in ALL_LOSSES if loss != "mc-dcd"}
    presets = {name: dict(entries) for name, entries in STORED.items()}
    named = presets["paper"]["any"] = {loss: named_settings(trials, loss) for loss in NAMED_LOSSES}
    for dataset in datasets:
        shared = search_paper(trials, dataset)
        entry = _stored(shared)
        if changes := mc_dcd_settings(trials, dataset, shared):
            entry["mc-dcd"] = entry.get("mc-dcd", {}) | changes
        own = {
            loss: own_settings(trials, dataset, shared, loss, betas[loss]) for loss in OWN_SETTINGS
        }
        if dataset in _CITATIONS:
            own["cca-ssg"] = cca_ssg_settings(trials, dataset, named["cca-ssg"])
        presets["paper"][dataset] = entry | {loss: own[loss] for loss in own if own[loss]}
    return {"mc-dcd": NodeConfig().loss().beta, **betas}, presets
