"""Writes one sheet of a workbook as CSV, so that the rules for text apply to it."""

import csv
import io
import re
import zipfile
from pathlib import Path

from gclfast.files.tables.content import require_size
from gclfast.files.tables.context import Context, chosen_part
from gclfast.files.tables.delimited import require_cells
from gclfast.files.tables.table import as_cell


def is_workbook(content: bytes) -> bool:
    """Return whether this is an .xls file, or a zip with the parts of an .xlsx or .ods file."""
    if content.startswith(b"PK\x03\x04"):
        return re.search(rb"xl/workbook|ndocument.spre", content) is not None
    return content.startswith(b"\xd0\xcf\x11\xe0")


def sheet_as_csv(path: Path, content: bytes, context: Context) -> bytes:
    from python_calamine import CalamineWorkbook

    if content.startswith(b"PK"):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        require_size(path, sum(member.file_size for member in members))
    book, text = CalamineWorkbook.from_filelike(io.BytesIO(content)), io.StringIO()
    filled = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
    sheet = book.get_sheet_by_name(chosen_part(path, filled, context))
    require_cells(path, 2 * sheet.height * sheet.width)
    # Lines stand in for the empty rows at the top, so that the others keep their numbers.
    empty_rows = sheet.start[0] if sheet.start else 0
    text.write("sep=," + "\n" * max(empty_rows, 1))
    for row in sheet.to_python():
        csv.writer(text).writerow(map(as_cell, row))
        require_size(path, text.tell())
    return text.getvalue().encode()
