"""Finds the rows of totals that end a table, and refuses a row that could be one or be data."""

import re
from contextlib import suppress

import numpy as np

from gclfast.errors import InputError
from gclfast.files.options import text_option
from gclfast.files.tables.context import Context
from gclfast.files.tables.numbers import NumberParser
from gclfast.files.tables.table import Table, occurrences
from gclfast.files.vocabulary import end_positions, is_word

_LAST_ROWS = 5
_WORDS = (
    "(?:grand |sub-?)?totals?|sum|summe|gesamt(?:ergebnis|summe)?|somme|totale|totaal|suma|итого|"
    "合计|总计|合計"
)
_TOTAL = re.compile(f"(?i)(?:{_WORDS}):?")
_SUMMARY = re.compile(rf"(?i)(?:{_WORDS}|average|mean|count)(?::\s*[-\d.,]*)?")


def _adds_up(table: Table, position: int, row: int) -> bool:
    """Return whether this cell has the sum or the number of those above it."""
    if table.columns[position][row].as_py() == str(row):
        return True
    with suppress(InputError):
        values = NumberParser(table, [position]).quantities(position)
        return bool(np.isclose(np.nansum(values[:row]), values[row], rtol=1e-3))
    return False


def footer_rows(table: Table, context: Context) -> list[int]:
    # A run writes no footer, and any word may be one of its ids.
    if context.role == "embeddings" or context.form.comment == "none":
        return []
    count, found = len(table), list[int]()
    known = table.columns[:2] if context.ids is None else [table.columns[0], context.ids]
    for row in reversed(range(max(count - _LAST_ROWS, 2), count)):
        cells = [column[row].as_py() for column in table.columns]
        if not _SUMMARY.fullmatch(word := next(filter(None, cells), "")):
            continue
        own = cells[:2] if context.ids is None else cells[:1]
        nodes = [z for z in cells[:2] if z and occurrences(z, known) > own.count(z)]
        if any(map(is_word, nodes)):
            continue
        others = [k for k, cell in enumerate(cells) if cell not in ("", word)]
        # Data would have a second end or a first value, or some other word.
        is_data = 1 in others or any(cells[k].lower() != cells[k].upper() for k in others)
        is_total = not is_data or all(_adds_up(table, k, row) for k in others)
        # A matrix may have a node of this name, or a column of totals.
        in_matrix = context.ids is None and word in table.names and not end_positions(table.names)
        if in_matrix or row < count - 1 - len(found) or not (is_total and _TOTAL.fullmatch(word)):
            raise InputError(
                f"{table.place(row)}: the row of {word!r} could be a summary or data. Delete the "
                f"table's summaries, or keep every row with {text_option('comment', 'none')}."
            )
        found.append(row)
    return found
