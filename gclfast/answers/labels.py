"""Learns a predictor from the given labels, and estimates its quality on held-out ones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.answers import boosting, linear
from gclfast.answers.familiar import Familiar
from gclfast.answers.folds import groups_of
from gclfast.answers.linear import Plan
from gclfast.answers.predictor import Predictor
from gclfast.answers.quality import class_quality, number_quality
from gclfast.answers.tree_inputs import Columns, label_inputs
from gclfast.answers.trees import Trees
from gclfast.data.items import Items
from gclfast.errors import InputError, option, python_or_command
from gclfast.runtime.memory import require_memory
from gclfast.runtime.progress import progress
from gclfast.runtime.typing import Json

MOST_CLASSES, _FEWEST_NUMBERS = 1000, 5
# A regression may leave the labels' range by this share of it.
_BEYOND_RANGE = 0.1


class Learned(NamedTuple):
    predictor: Predictor
    portable: Predictor  # It is the best that needs no known labels, and so suits other data.
    quality: Json


def _labelled_rows(items: Items) -> tuple[np.ndarray, np.ndarray]:
    if items.targets is not None:
        rows = np.flatnonzero(~np.isnan(items.targets))
        return rows, items.targets[rows]
    rows = np.flatnonzero(() if items.labels is None else items.labels >= 0)
    return rows, rows if items.labels is None else items.labels[rows]


def _are_tested(rows: np.ndarray, items: Items) -> np.ndarray:
    return np.isin(rows, () if items.test is None else items.test)


def given_labels(items: Items) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to learn from, and their labels. A split's test rows are not among them."""
    rows, labels = _labelled_rows(items)
    given = ~_are_tested(rows, items)
    return rows[given], labels[given]


def require_learnable(items: Items) -> None:
    rows, labels = given_labels(items)
    kinds = len(np.unique(labels))
    if len(rows) == 0 and len(_labelled_rows(items)[0]):
        raise InputError(
            f"Every labelled {items.noun} is in the split's test part. Mark some for training."
        )
    if len(rows) == 0:
        remedy = python_or_command(
            python="Pass labels, by id. Classes in a y must be integers.",
            command="Pass --labels or --label-column.",
        )
        raise InputError(f"No {items.noun} has a label to learn from. {remedy}")
    if kinds < 2:
        raise InputError(f"All labelled {items.noun}s have the same label. Label others too.")
    if len(np.unique(groups_of(items.fold_groups, rows))) < 2:
        raise InputError("All labelled graphs are the same graph. Label others too.")
    if items.targets is not None and len(rows) < _FEWEST_NUMBERS:
        raise InputError(f"A regression needs {_FEWEST_NUMBERS} labels, and has {len(rows)}.")
    if items.targets is None and kinds > MOST_CLASSES:
        raise InputError(
            f"The labels have {kinds:,} classes, and at most {MOST_CLASSES:,} are predicted. "
            f"Group them, or if they are measurements, pass {option('label_kind', 'numbers')}."
        )
    if items.targets is None:
        require_memory(64 * kinds * len(rows), f"Learning {kinds:,} classes", "Group them.")


def _scaling(embeddings: Tensor, items: Items, components: bool) -> tuple[Tensor, Tensor]:
    """A graph's embedding is a sum over nodes, whose length says much. A node's says little."""
    if items.adjacency is not None:
        return embeddings.mean(0), embeddings.new_empty(0)
    deviation = embeddings.std(0, correction=0) * embeddings.shape[1] ** 0.5
    if components:
        # The last principal components are mostly noise, which a scale of their own would magnify.
        deviation[:] = deviation.square().mean().sqrt()
    return embeddings.mean(0), torch.where(deviation > 0, 1 / deviation, 0)


def predicted_rows(predictor: Predictor, items: Items) -> np.ndarray:
    """Return a mask of the side or the types that had labels."""
    wanted = np.ones(len(items.ids), bool)
    if predictor.side is not None and items.sides is not None:
        wanted &= items.sides == predictor.side
    if predictor.types is not None and items.types is not None:
        wanted &= np.isin(items.types_of(slice(None)), predictor.types)
    return wanted


def _coded(items: Items) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the rows to learn from, their labels from 0, and the classes that these stand for."""
    rows, y = given_labels(items)
    if items.targets is not None:
        return rows, y, None
    codes, y = np.unique(y, return_inverse=True)
    return rows, y, codes


def outputs_for(
    predictor: Predictor, embeddings: Tensor, items: Items, columns: Columns, rows: np.ndarray
) -> np.ndarray:
    """Return the logits or the values of these rows."""
    inputs = None if predictor.trees is None else predictor.tree_inputs(embeddings, items, columns)
    if inputs is not None and predictor.reads_labels:
        known, classes = _coded(items)[:2], len(predictor.classes or ())
        inputs = np.hstack([inputs, label_inputs(items, *known, classes, bool(predictor.directed))])
    return predictor.outputs(embeddings, rows, inputs)


def _unfitted(embeddings: Tensor, items: Items, columns: Columns, components: bool) -> Predictor:
    (rows, y, codes), labelled = _coded(items), _labelled_rows(items)[0]
    classes, bounds, names = None, None, items.class_names
    if codes is None:
        margin = _BEYOND_RANGE * float(np.ptp(y))
        bounds = [float(y.min()) - margin, float(y.max()) + margin]
    else:
        classes = [code if names is None else names[code] for code in codes.tolist()]
    sides = [] if items.sides is None else np.unique(items.sides[labelled]).tolist()
    types = None if items.types is None else sorted({*items.types_of(labelled)})
    mean, scale = _scaling(embeddings, items, components)
    side = sides[0] if len(sides) == 1 else None
    predictor = Predictor(classes, side, types, mean, scale, mean, mean, bounds)
    return predictor._replace(
        familiar=Familiar.of(embeddings.numpy(), columns.measures, rows),
        counted=columns.frequent_counts(),
        directed=items.links_have_direction(),
    )


def _variants(
    predictor: Predictor, embeddings: Tensor, items: Items, columns: Columns
) -> list[boosting.Inputs]:
    """The trees' inputs are without the neighbours' labels, and then with them."""
    rows, y, codes = _coded(items)
    own = predictor.tree_inputs(embeddings, items, columns)[rows]

    def with_labels(known: np.ndarray) -> np.ndarray:
        classes = 0 if codes is None else len(codes)
        near = label_inputs(items, rows[known], y[known], classes, bool(predictor.directed))
        return np.hstack([own, near[rows]])

    variants: list[Callable[[np.ndarray], np.ndarray]] = [lambda _: own, with_labels]
    return variants[:1] if items.edges is None else variants


def _tested(items: Items, codes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the labelled test rows of a given split. An unseen class gets the next number."""
    labelled, labels = _labelled_rows(items)
    tested, truth = (z[_are_tested(labelled, items)] for z in (labelled, labels))
    if (groups := items.fold_groups) is not None:
        # The label of a test graph that equals a given one could be looked up.
        unseen = ~np.isin(groups[tested], groups[given_labels(items)[0]])
        tested, truth = tested[unseen], truth[unseen]
    if codes is None:
        return tested, truth
    return tested, np.where(np.isin(truth, codes), np.searchsorted(codes, truth), len(codes))


def learn(
    embeddings: Tensor,
    items: Items,
    columns: Columns,
    verbose: bool = False,
    components: bool = False,
    seed: int = 0,
) -> Learned:
    """The embeddings' columns may be principal `components`.

    The quality is that on the labelled test rows of a given split, or else is cross-validated.
    """
    require_learnable(items)
    (rows, y, codes), blank = _coded(items), _unfitted(embeddings, items, columns, components)
    groups = groups_of(items.fold_groups, rows)
    plan = Plan(0, linear.RIDGE_PENALTIES) if codes is None else Plan.for_classes(y, groups)
    x, folds = blank.inputs(embeddings[rows]).numpy(), linear.folds_for(y, plan, groups, seed)
    variants = (
        _variants(blank, embeddings, items, columns) if boosting.are_worth_trying(y, plan) else []
    )
    kind = Trees.forest if columns.counts is not None and plan.classes else Trees.grown
    grow = partial(kind, classes=plan.classes, seed=seed)
    with progress("labels", len(folds) * (1 + len(variants)), "fit", shown=verbose) as meter:
        found = linear.validated(x, y, plan, folds, meter)
        weight, bias = (
            found.factor * torch.from_numpy(z) for z in next(linear.fits(x, y, found.plan))
        )
        choices = boosting.choices(found, y, folds, variants, grow, meter)
        meter.done = meter.total

    def fitted(choice: boosting.Choice) -> Predictor:
        share, trees = choice.factor * (1 - choice.share), None
        if choice.variant is not None:
            inputs = variants[choice.variant](np.arange(len(y)))
            trees = grow(inputs, y, rounds=choice.rounds)
            trees = trees.times(choice.factor * choice.share)
        parts: Json = {"weight": share * weight, "bias": share * bias, "trees": trees}
        return blank._replace(**parts, reads_labels=choice.variant == 1)

    predictor = portable = fitted(best := boosting.best_of(choices))
    if predictor.reads_labels:
        portable = fitted(boosting.best_of([each for each in choices if each.variant != 1]))
    method = {0: "linear", 0.5: "linear and trees", 1: "trees"}[best.share]
    quality: Json = {"given": len(y), "method": method, "reads_labels": predictor.reads_labels}
    tested, truth = _tested(items, codes)
    if len(tested):
        quality["tested"] = len(tested)
        outputs = outputs_for(predictor, embeddings, items, columns, tested)
        count = len(np.unique(groups_of(items.fold_groups, tested)))
    else:
        # The other folds choose a fold's model, so that the choice does not flatter the score.
        held = [found.folds == fold for fold in range(len(folds))]
        outputs = np.vstack([boosting.best_of(choices, ~own).outputs[own] for own in held])
        truth, count = y[found.rows], len(np.unique(groups[found.rows]))
        if count <= plan.classes:
            count = 0  # If each class has one item, none is left to learn a held-out one from.
    if predictor.classes is None:
        quality |= number_quality(y, truth, outputs[:, 0].clip(*predictor.bounds or ()))
    else:
        quality |= class_quality(predictor.classes, y, truth, outputs, count)
    return Learned(predictor, portable, quality)
