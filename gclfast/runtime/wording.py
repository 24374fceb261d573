"""Puts counts and lists into words, for messages and notes."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def listed(values: Sequence[object], most: int = 6) -> str:
    """Return the first few values, quoted so that no control character reaches a terminal."""
    shown = ", ".join(repr(str(value)[:60]) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
