"""Returns a file's text, and makes a table of it."""

import re
from pathlib import Path

from gclfast.files.tables.content import as_utf8, parsed_as
from gclfast.files.tables.context import Context
from gclfast.files.tables.delimited import read_grid
from gclfast.files.tables.header import as_table
from gclfast.files.tables.table import Table, matches
from gclfast.files.tables.workbook import is_workbook, sheet_as_csv

_XML_ENCODING = rb"<\?xml[^>]*encoding=.((?i:iso-8859-[1-9]|windows-125[0-8]))\b"


def read_text(path: Path, content: bytes, context: Context) -> bytes:
    """Return a file's text, which for a workbook is one sheet as CSV."""
    encoding = context.form.encoding
    if is_workbook(content):
        with parsed_as("as a workbook", path):
            content, encoding = sheet_as_csv(path, content, context), "utf-8"
    elif declared := re.match(_XML_ENCODING, content[:99]):
        encoding = encoding or declared[1].decode()
    return as_utf8(path, content, encoding, context.notes)


def text_table(path: Path, text: bytes, context: Context) -> Table:
    hashtags = context.ids is not None and bool(matches(context.ids, "^[#%]").any())
    return as_table(path, read_grid(path, text, context.form, hashtags), context)
