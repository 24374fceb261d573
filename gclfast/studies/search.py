"""Chooses the default betas and the presets, on validation accuracy alone."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gclfast.nodes.config import READOUTS, NodeConfig
from gclfast.nodes.presets import STORED
from gclfast.studies.trials import Trials

# Results are reported on the seeds from 0 on, which the search never uses.
_FIRST_SEED = 100
# These graphs have only 500 validation nodes, but are small enough to train twice.
_NOISY = ("cora", "citeseer")
_SUBSET, _SUBSET_ABOVE = 4096, ("pubmed", "computers", "cs", "physics")

# In points. One standard error of these validation sets is 0.4 or more.
_WORTH_MORE_EPOCHS = 0.3

# Layers, edge drop, feature mask, and the epochs after which a run is scored.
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
_STRONGER_MC_SR = 0.01
# RV and linear HSIC are one loss.
PAPER_LOSSES = ("mc-dcd", "mc-sr", "rv-dcd", "rv-sr", "dc-dcd", "dc-sr")
ALL_LOSSES = (
    *PAPER_LOSSES,
    *(f"{term}-{other}" for term in ("hsic-gaussian", "infonce") for other in _BETA_GRIDS),
)


class _Choice(NamedTuple):
    config: NodeConfig
    accuracy: float


def terms_of(loss: str) -> dict[str, Any]:
    consistency, decorrelation = loss.rsplit("-", 1)
    return {"consistency": consistency, "decorrelation": decorrelation}


def _start(dataset: str) -> NodeConfig:
    layers, edge_drop, feature_mask, _ = _STARTS[dataset]
    subset = _SUBSET if dataset in _SUBSET_ABOVE else None
    return NodeConfig(layers=layers, edge_drop=edge_drop, feature_mask=feature_mask, subset=subset)


def _margin(dataset: str) -> float:
    """A gain, in points, below which a move is not taken."""
    return 0.3 if dataset in (*_NOISY, "pubmed") else 0.1


def _best_stop(
    trials: Trials, dataset: str, config: NodeConfig, readouts: Sequence[str] = ("output",)
) -> _Choice:
    """The shortest training that is as good as any, with its best readout."""
    seeds = range(_FIRST_SEED, _FIRST_SEED + 1 + (dataset in _NOISY))
    runs = [
        trials.sweep(dataset, replace(config, seed=seed), _STARTS[dataset][3], readouts)
        for seed in seeds
    ]
    means = {
        point: statistics.fmean(run[point].validation or 0 for run in runs) for point in runs[0]
    }
    top = max(means.values())
    good = [point for point, mean in means.items() if mean >= top - _WORTH_MORE_EPOCHS]
    epochs, readout = min(good, key=lambda point: (point[0], -means[point]))
    return _Choice(replace(config, epochs=epochs, readout=readout), top)


def _climb(
    trials: Trials,
    dataset: str,
    config: NodeConfig,
    moves: Sequence[dict[str, Any]],
    readouts: Sequence[str] = ("output",),
) -> NodeConfig:
    """Try each move once, and keep those that pay."""
    best = _best_stop(trials, dataset, config, readouts)
    for move in moves:
        candidate = _best_stop(trials, dataset, replace(best.config, **move), readouts)
        if candidate.accuracy > best.accuracy + _margin(dataset):
            best = candidate
    return best.config


def _stored(config: NodeConfig) -> dict[str, Any]:
    """All that a preset fixes, so that a later change of the defaults leaves it alone."""
    names = "consistency width layers epochs learning_rate edge_drop feature_mask feature_scaling"
    entry = {
        "shared": {name: getattr(config, name) for name in [*names.split(), "readout", "subset"]}
    }
    if config.beta is not None:
        entry[f"{config.consistency}-{config.decorrelation}"] = {"beta": config.beta}
    return entry


def search_beta(trials: Trials, loss: str) -> float:
    """One beta for all graphs: the smallest that is as good as any, since too much collapses."""
    scores = {}
    for beta in _BETA_GRIDS[terms_of(loss)["decorrelation"]]:
        settings = {**terms_of(loss), "beta": beta, "seed": _FIRST_SEED}
        scores[beta] = statistics.fmean(
            trials.score(dataset, replace(_start(dataset), epochs=epochs, **settings)).validation
            or 0
            for dataset, epochs in (("cora", 50), ("citeseer", 20))
        )
        if scores[beta] < max(scores.values()) - 1:
            break
    return next(beta for beta, score in scores.items() if score >= max(scores.values()) - 0.3)


def search_paper(trials: Trials, dataset: str) -> NodeConfig:
    """The paper's architecture and MC-DCD, with the step size and the views tuned."""
    start = _start(dataset)
    moves: list[dict[str, Any]] = [{"learning_rate": 3e-3}]
    if dataset in _NOISY:
        moves += [
            {"edge_drop": round(start.edge_drop + 0.2, 1)},
            {"feature_mask": round(start.feature_mask + 0.2, 1)},
            {"beta": 0.1},
        ]
    return _climb(trials, dataset, start, moves)


def paper_entry(trials: Trials, dataset: str) -> dict[str, Any]:
    """The stored preset. MC-SR has no beta that suits all graphs, so it is checked on each."""
    config = replace(search_paper(trials, dataset), seed=_FIRST_SEED)

    def score(**settings: Any) -> float:
        return trials.score(dataset, replace(config, **settings)).validation or 0

    entry, default = _stored(config), score(decorrelation="sr", beta=None)
    if default < score() - 1 and score(decorrelation="sr", beta=_STRONGER_MC_SR) > default + 1:
        entry["mc-sr"] = {"beta": _STRONGER_MC_SR}
    return entry


def search_best(trials: Trials, dataset: str) -> NodeConfig:
    """From the paper preset on, with the options that the paper lacks."""
    start = search_paper(trials, dataset)
    moves: list[dict[str, Any]] = [{"feature_scaling": "standardize"}]
    if dataset in _NOISY:
        moves += [{"consistency": "rv", "beta": None}, {"width": 1024}]
    return _climb(trials, dataset, start, moves, READOUTS if start.layers > 1 else READOUTS[:2])


def run_search(trials: Trials, datasets: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The default betas, and the stored presets with those of `datasets` replaced."""
    # MC-DCD's default is part of the interface.
    betas = {loss: search_beta(trials, loss) for loss in ALL_LOSSES if loss != "mc-dcd"}
    paper = {dataset: paper_entry(trials, dataset) for dataset in datasets}
    best = {dataset: _stored(search_best(trials, dataset)) for dataset in datasets}
    presets = {"paper": STORED["paper"] | paper, "best": STORED["best"] | best}
    return {"mc-dcd": NodeConfig().loss().beta, **betas}, presets
