"""Errors that the user can put right, and their wording. Commands print no traceback for them."""

import difflib
import math
import numbers
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

# These are the control characters but the tab and the newline, the overrides of the writing
# direction, and the surrogates that stand for the bytes of a file name that is not UTF-8.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# This is no context variable, because the compiler traces through `option`.
_in_command = False


class GclfastError(Exception):
    """The base of the errors whose message names a cause and a remedy.

    Example:
        >>> try:
        ...     gclfast.rv_coefficient([1.0, 2.0], [1.0, 2.0, 3.0])
        ... except gclfast.GclfastError as error:
        ...     print(error)
        rv_coefficient: x and y need equal row counts, got shapes (2, 1) and (3, 1).
    """

    def __str__(self) -> str:
        # Messages quote the names of files and columns, which may hold a terminal's escapes.
        return printable(super().__str__())


class InputError(GclfastError, ValueError):
    """An argument, a setting or a file is wrong. This is also a `ValueError`."""


class BackendError(GclfastError, RuntimeError):
    """The native kernels are missing or stale, or cannot do what was asked."""


class RankError(GclfastError, RuntimeError):
    """Another process of a distributed job has died, or cannot be reached."""


class DivergedError(GclfastError, FloatingPointError):
    """Training produced NaN or infinity. This is also a `FloatingPointError`."""


class StopTraining(Exception):
    """A callback raises this to end a fit early. The model then has the trainer's current weights.

    Example:
        >>> def stop_at_three(epoch, trainer):
        ...     if epoch.number == 3:
        ...         raise gclfast.StopTraining
        >>> model = gclfast.NodeEmbedder(width=8)
        >>> len(model.fit(gclfast.load_dataset("karate"), callback=stop_at_three).history)
        3
    """


def printable(text: str) -> str:
    """Replace each character that a terminal would obey, or UTF-8 lacks, by its Python escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


@contextmanager
def naming_flags() -> Iterator[None]:
    """Word the messages of a block for someone who has typed a command."""
    global _in_command
    before, _in_command = _in_command, True
    try:
        yield
    finally:
        _in_command = before


def python_or_command(*, python: str, command: str) -> str:
    """Choose between two wordings, where a keyword and its flag do not match one to one."""
    return command if _in_command else python


def option(name: str, value: object = None) -> str:
    """Return `edge_drop` or `edge_drop=0.2` in Python, and `--edge-drop 0.2` in a command."""
    if _in_command:
        return f"--{name.replace('_', '-')}" + ("" if value is None else f" {value}")
    if value is None:
        return name
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if isinstance(value, str) and value in choices:
        return
    close = difflib.get_close_matches(str(value).lower(), list(choices), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.{hint}")


def require_integer(name: str, value: object, lowest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < lowest:
        raise InputError(f"{name} must be a whole number of at least {lowest}, got {value!r}.")


def require_number(
    name: str, value: object, *, positive: bool = False, highest: float = math.inf
) -> None:
    """Require a finite number from 0 (excluded if `positive`) up to `highest`."""
    if isinstance(value, (int, float, numbers.Real)) and not isinstance(value, bool):
        number = float(value)
        if (number > 0 if positive else number >= 0) and number <= highest and number != math.inf:
            return
    if highest == math.inf:
        rule = "a finite number above 0" if positive else "a finite number of at least 0"
    else:
        rule = f"above 0 and at most {highest:g}" if positive else f"between 0 and {highest:g}"
    raise InputError(f"{name} must be {rule}, got {value!r}.")
