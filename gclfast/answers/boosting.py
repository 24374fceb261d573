"""Decides by cross-validation whether trees join the linear model, or take its place."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gclfast.answers.folds import Fold
from gclfast.answers.linear import Plan, Validated, judged
from gclfast.answers.trees import Trees, common_classes
from gclfast.runtime.progress import Meter

FEWEST_LABELS, MOST_CLASSES = 300, 20
# The trees have one of these shares of the outputs, and must win by so many standard errors.
_SHARES, _SURE = (0.5, 1.0), 1.0
# It returns the trees' inputs for all labelled rows, if only the labels of these rows are known.
Inputs = Callable[[np.ndarray], np.ndarray]
Grower = Callable[..., Trees]


class Choice(NamedTuple):
    variant: int | None  # This is the place of the trees' inputs, or None for no trees.
    share: float
    factor: float  # This calibrates the sum.
    rounds: int
    outputs: np.ndarray  # These are of the held-out rows.
    losses: np.ndarray


def are_worth_trying(y: np.ndarray, plan: Plan) -> bool:
    if len(y) < FEWEST_LABELS or not plan.classes:
        return len(y) >= FEWEST_LABELS
    return 2 <= len(common_classes(y)) <= MOST_CLASSES


def _mixed(
    linear: np.ndarray, trees: np.ndarray, y: np.ndarray, plan: Plan, variant: int, rounds: int
) -> list[Choice]:
    sums = [(1 - share) * linear + share * trees for share in _SHARES]
    found = [judged(outputs, y, plan) for outputs in sums]
    return [
        Choice(variant, share, factor, rounds, factor * outputs, losses)
        for share, outputs, (factor, losses) in zip(_SHARES, sums, found, strict=True)
    ]


def choices(
    found: Validated,
    y: np.ndarray,
    folds: list[Fold],
    variants: list[Inputs],
    grow: Grower,
    meter: Meter,
) -> list[Choice]:
    """Return the linear model first. Trees that lose on the first fold get no further ones."""
    plan, linear, truth = found.plan, found.factor * found.outputs, y[found.rows]
    result = [Choice(None, 0, 1, 0, linear, judged(linear, truth, plan)[1])]
    for variant, inputs in enumerate(variants):
        outputs, rounds = [], []
        for train, test in folds:
            if plan.classes and len(common_classes(y[train])) < 2:
                break
            trees = grow((x := inputs(train))[train], y[train])
            outputs.append(trees.predict(x[test]))
            rounds.append(trees.rounds)
            meter.done += 1
            done = slice(sum(map(len, outputs)))
            mixes = _mixed(
                linear[done], np.vstack(outputs), truth[done], plan, variant, round(np.mean(rounds))
            )
            best = min(each.losses[done].sum() for each in result)
            if len(outputs) == 1 and min(each.losses.sum() for each in mixes) > best:
                break
        else:
            result += mixes
    return result


def best_of(found: list[Choice], rows: "np.ndarray | slice" = slice(None)) -> Choice:
    """Return the choice with the lowest loss on these held-out rows, or the linear one in doubt."""
    best = min(found, key=lambda each: each.losses[rows].sum())
    gains = (found[0].losses - best.losses)[rows]
    return best if gains.mean() > _SURE * gains.std() / len(gains) ** 0.5 else found[0]
