"""Holds what is known about a file before it is read, and chooses among its sheets or arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from gclfast.data.words import name_key
from gclfast.errors import InputError
from gclfast.files.options import TextFormat, text_option
from gclfast.runtime.wording import listed


class Context(NamedTuple):
    """Says what is known about a table before it is read."""

    role: str  # This is one of TABLES.
    form: TextFormat
    notes: list[str]
    expected: Sequence[str | None] = ()  # The user or a saved model gave these column names.
    ids: pa.Array | None = None  # A table of nodes should have some of these ids.


def chosen_part(path: Path, names: Sequence[str], context: Context) -> str:
    """Choose a sheet or an array: the one that is asked for, the only one, or the one so named."""
    wanted = context.form.sheet
    keys = [context.role] if context.role == "edges" else [context.role, "nodes"]
    if wanted:
        keys = [name_key(wanted)]
    found = [name for key in keys for name in names if name_key(name) == key]
    if not found and (wanted or len(names) != 1):
        offer = f"{listed(names, 12)}. Name one with {text_option('sheet')}" if names else "nothing"
        raise InputError(f"{path} holds {offer}.")
    chosen = found[0] if found else names[0]
    context.notes.append(f"{path.name}: read {chosen!r}")
    return chosen
