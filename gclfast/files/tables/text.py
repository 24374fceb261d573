"""Returns a file's text, and makes a table of it."""

import re
from pathlib import Path

from gclfast.files.tables.content import as_utf8, parsed_as
from gclfast.files.tables.context import Context
from gclfast.files.tables.delimited import read_grid
from gclfast.files.tables.header import as_table
from gclfast.files.tables.table import Table, matches
from gclfast.files.tables.workbook import sheet_as_csv


def read_text(path: Path, content: bytes, context: Context) -> bytes:
    """Return a file's text, which for a workbook is one sheet as CSV."""
    encoding, zipped = context.form.encoding, content.startswith(b"PK\x03\x04")
    if content[:4] == b"\xd0\xcf\x11\xe0" or (
        zipped and re.search(rb"xl/workbook|ndocument.spre", content)
    ):
        with parsed_as("as a workbook", path):
            content, encoding = sheet_as_csv(path, content, context), "utf-8"
    elif declared := re.match(
        rb"<\?xml[^>]*encoding=.((?i:iso-8859-[1-9]|windows-125[0-8]))\b", content[:99]
    ):
        encoding = encoding or declared[1].decode()
    return as_utf8(path, content, encoding, context.notes)


def text_table(path: Path, text: bytes, context: Context) -> Table:
    hashtags = context.ids is not None and bool(matches(context.ids, "^[#%]").any())
    return as_table(path, read_grid(path, text, context.form, hashtags), context)
