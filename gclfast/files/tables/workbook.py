"""Writes one sheet of a workbook as CSV, so that the rules for text apply to it."""

import csv
import io
import zipfile
from pathlib import Path

from gclfast.files.tables.content import require_size
from gclfast.files.tables.context import Context, chosen_part
from gclfast.files.tables.delimited import require_cells
from gclfast.files.tables.table import as_cell


def sheet_as_csv(path: Path, content: bytes, context: Context) -> bytes:
    from python_calamine import CalamineWorkbook

    if content.startswith(b"PK"):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        require_size(path, sum(member.file_size for member in members))
    book, text = CalamineWorkbook.from_filelike(io.BytesIO(content)), io.StringIO()
    filled = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
    sheet = book.get_sheet_by_name(chosen_part(path, filled, context))
    require_cells(path, 2 * sheet.height * sheet.width)
    text.write("sep=,\n" + "\n" * max((sheet.start or (0,))[0] - 1, 0))
    for row in sheet.to_python():
        csv.writer(text).writerow(map(as_cell, row))
        require_size(path, text.tell())
    return text.getvalue().encode()
