"""Finds the columns that a model was trained on, in any table."""

from collections.abc import Sequence

import numpy as np

from gclfast.data.schema import Schema
from gclfast.data.words import name_key
from gclfast.errors import InputError, option
from gclfast.runtime.wording import counted, listed


def by_name(wanted: Sequence[str], names: Sequence[str], subject: object) -> list[int]:
    """Return where each wanted name stands, exactly or else in other letter case or spacing."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        exact.setdefault(name, []).append(place)
        loose.setdefault(name_key(name), []).append(place)
    found = {name: exact.get(name) or loose.get(name_key(name), []) for name in wanted}
    if missing := [name for name, places in found.items() if not places]:
        raise InputError(
            f"{subject} lacks the {'column' if len(missing) == 1 else 'columns'} "
            f"{listed(missing, 12)}, which the model was trained on. Add or rename what is missing."
        )
    for name, places in found.items():
        if len(places) > 1:
            raise InputError(f"{subject} has {len(places)} columns named {name!r}. Rename them.")
    if len({places[0] for places in found.values()}) < len(found):
        raise InputError(
            f"{subject} lacks one of the model's columns that differ only in letter case or "
            f"spacing. The model needs {listed(wanted, 12)}."
        )
    return [found[name][0] for name in wanted]


def array_columns(model: Schema, width: int) -> list[int]:
    """Return the columns to use of an array, which may have those that training left out."""
    if model.names is not None or width != model.table_width:
        return list(range(width))
    return np.delete(np.arange(width), list(model.unused_positions)).tolist()


def model_columns(
    model: Schema, given: Schema, positions: Sequence[int], subject: object
) -> list[int]:
    """Return the place in `given.names` of each of the model's columns.

    They are found by name if both sides have names, and otherwise by order. `positions` are the
    places of the given columns in the table that they came from.
    """
    names = given.names or ()
    if model.names is None:
        return array_columns(model, len(names))
    if names == model.names:
        return list(range(len(names)))
    if (model.named and given.named) or sorted(names) == sorted(model.names):
        return by_name(model.names, names, subject)
    places = list(range(len(names)))
    if len(names) != len(model.names) and given.table_width == model.table_width:
        places = [place for place in places if positions[place] not in model.unused_positions]
    if len(places) != len(model.names):
        raise InputError(
            f"{subject} has {counted(len(places), 'column')} of features, but the model has "
            f"{len(model.names):,}. Without names on both sides, columns are matched by order: add "
            f"the missing ones, or leave out others with {option('drop_columns')}."
        )
    return places
