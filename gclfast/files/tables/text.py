"""Returns a file's text, and makes a table of it."""

import re
from pathlib import Path

from gclfast.files.tables.content import as_utf8, parsed_as
from gclfast.files.tables.context import Context
from gclfast.files.tables.delimited import read_grid
from gclfast.files.tables.header import as_table
from gclfast.files.tables.table import Table, matches
from gclfast.files.tables.workbook import is_workbook, sheet_as_csv

_CELL, _FORMULA = rb"(?<![^,\n])", rb"(?:\t| *(?:[-=+@]|\xef\xbc[\x9d\x8b\x8d\xa0]))"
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


def _unescaped(text: bytes) -> bytes:
    """Remove the apostrophes with which gclfast's own files keep a spreadsheet from running text.

    In such a file all text is in quotes, and none but a label that is a number starts a formula.
    """
    if b"\"'" not in text or re.search(
        _CELL + rb'"?(?!-?[\d.]+(e[-+]?\d+)?"?[,\n])' + _FORMULA, text
    ):
        return text
    return re.sub(_CELL + rb"\"'(?='*" + _FORMULA + b")", b'"', text)


def text_table(path: Path, text: bytes, context: Context) -> Table:
    text = _unescaped(text)
    hashtags = context.ids is not None and bool(matches(context.ids, "^[#%]").any())
    return as_table(path, read_grid(path, text, context.form, hashtags), context)
