"""Holds an edge file while the formats look at it."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from gclfast.files.options import ReadOptions
from gclfast.files.tables.content import read_bytes
from gclfast.files.tables.context import Context
from gclfast.files.tables.table import Table
from gclfast.files.tables.text import read_text, text_table

_OPENING_BYTES = 65536


class EdgeFile:
    """A binary format reads `content`, and a format of text reads `text`."""

    def __init__(self, path: Path, context: Context, options: ReadOptions) -> None:
        self.path, self.context, self.options, self.notes = path, context, options, context.notes
        self.suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        self.content = read_bytes(path)

    @cached_property
    def text(self) -> bytes:
        """Return the text in UTF-8. It replaces `content`, so that a large file is held once."""
        self.content = read_text(self.path, self.content, self.context)
        return self.content

    def table_with_header(self) -> Table:
        form = replace(self.context.form, header=True)
        return text_table(self.path, self.text, self.context._replace(form=form))

    def opening_has(self, pattern: bytes) -> bool:
        """Return whether a regular expression matches within the start of the text."""
        return re.search(pattern, self.text[:_OPENING_BYTES]) is not None
