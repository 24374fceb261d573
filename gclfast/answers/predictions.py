"""Turns labels that a user gives by id into items, and a predictor's outputs into a data frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from gclfast.answers.ids import rows_of
from gclfast.answers.labels import given_labels, outputs_for, predicted_rows
from gclfast.answers.predictor import Predictor
from gclfast.answers.tree_inputs import Columns
from gclfast.data.items import Items
from gclfast.data.labels import coded
from gclfast.errors import InputError
from gclfast.runtime.alerts import warn_caller

_LISTED_CLASSES = 20


def labelled_by(
    items: Items, ids: pd.Index, labels: "Mapping[Any, Any] | pd.Series", kind: str | None
) -> Items:
    if not isinstance(labels, (Mapping, pd.Series)):
        raise InputError(
            "labels must be a dict or a Series from ids to labels, got a "
            f"{type(labels).__name__}. For an array, pass pandas.Series(labels, result.ids)."
        )
    pairs = [(id, label) for id, label in labels.items() if pd.isna(label) is not True]
    cells, rows = np.full(len(ids), None), rows_of((id for id, _ in pairs), ids, items)
    for row, (id, label) in zip(rows, pairs, strict=True):
        label = label.item() if isinstance(label, (np.generic, torch.Tensor)) else label
        if not np.isscalar(label):
            raise InputError(f"The label of {id!r} must be one word or number, got {label!r}.")
        if cells[row] not in (None, label):
            raise InputError(f"The id {id!r} has the labels {cells[row]!r} and {label!r}.")
        cells[row] = label
    classes, names, targets = coded(cells, kind)
    # The graph's split divides its own labels, which these replace.
    return items._replace(labels=classes, class_names=names, targets=targets, test=None)


def predictions(
    predictor: Predictor, values: np.ndarray, items: Items, ids: pd.Index, columns: Columns
) -> pd.DataFrame:
    """Return a row for each item that the predictor applies to, and that has no given label."""
    wanted = predicted_rows(predictor, items)
    wanted[given_labels(items)[0]] = False
    if len(rows := np.flatnonzero(wanted)) == 0:
        hint = " To mark a gap, use None or NaN." if -1 in (predictor.classes or ()) else ""
        warn_caller(f"Every {items.noun} has a label, so none is predicted.{hint}")
    outputs = outputs_for(predictor, torch.from_numpy(values), items, columns, rows)
    found: dict[str, Any] = {"label": outputs[:, 0], "probability": np.nan}
    if (classes := predictor.classes) is not None:
        chances = softmax(outputs, 1)
        found = {"label": pd.Index(classes).take(outputs.argmax(1)), "probability": chances.max(1)}
        if len(classes) <= _LISTED_CLASSES:
            found |= {f"p_{name}": z for name, z in zip(classes, chances.T, strict=True)}
    found["unfamiliar"] = np.zeros(len(rows), bool)
    if predictor.familiar is not None:
        found["unfamiliar"] = predictor.familiar.excludes(values, columns.measures)[rows]
    if items.names is not None:
        found["name"] = pd.Index(items.names).take(rows)
    if items.types is not None:
        found["type"] = items.types_of(rows)
    return pd.DataFrame(found, ids.take(rows))
