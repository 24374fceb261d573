"""These functions pair the rows and columns of pandas objects by their labels."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from gclfast.errors import InputError
from gclfast.runtime.arrays import is_pandas


def is_labelled(values: object, axis: str) -> bool:
    """Return whether this is a pandas object that has the axis "index" or "columns"."""
    if isinstance(values, Tensor) or not is_pandas(values):
        return False
    return hasattr(type(values), axis)


def in_order_of(caller: str, name: str, values: Any, axis: str, labels: Any, owner: str) -> Any:
    """Put an axis of a pandas object into the order of `labels`, which are those of `owner`."""
    own = getattr(values, axis)
    # The caller reports unequal lengths, with the shapes.
    if len(own) != len(labels) or own.equals(labels):
        return values
    own, labels = own.to_flat_index(), labels.to_flat_index()
    if not own.isin(labels).any():
        own, labels = own.map(str), labels.map(str)  # A file may give one side its ids as text.
    shared = own.isin(labels)
    if not shared.any():
        return values  # Unrelated labels say nothing against the order.
    if not (own.is_unique and labels.is_unique):
        cause = "they differ, and some are repeated"
    elif not shared.all():
        cause = f"only {name} has {own[~shared].tolist()[0]!r}"
    else:
        return values.take(own.get_indexer(labels), axis=axis)
    raise InputError(
        f"{caller}: the labels of {name}.{axis} and {owner} cannot be paired: {cause}. Give both "
        f"the same unique labels, or pass {name}.to_numpy() to pair by position."
    )


def aligned(caller: str, inputs: Mapping[str, Any], axis: str = "index") -> list[Any]:
    """Return the inputs, with each pandas object in the order of the first one."""
    names = [name for name, values in inputs.items() if is_labelled(values, axis)]
    result = dict(inputs)
    for name in names[1:]:
        labels, owner = getattr(inputs[names[0]], axis), f"{names[0]}.{axis}"
        result[name] = in_order_of(caller, name, inputs[name], axis, labels, owner)
    return list(result.values())
