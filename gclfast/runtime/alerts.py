"""Warnings that point at the user's own line."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# A module's `forward` is called through torch, and a decorated function through any of these.
_LIBRARIES = ("gclfast.", "torch.", "contextlib", "functools")


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Attribute a warning to the nearest caller outside gclfast, however deep it arises."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def listing_warnings() -> Iterator[list[str]]:
    """Yield a list that, after the block, has the texts of its warnings. They are not shown."""
    texts: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield texts
    texts += [str(warning.message) for warning in caught]
