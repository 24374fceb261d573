"""Makes one table of several: below each other, or side by side."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gclfast.data.words import name_key
from gclfast.files.tables.table import TEXT, Table, positions_in
from gclfast.runtime.typing import Json


def _path_of(tables: Sequence[Table]) -> Path:
    return Path(" + ".join(table.path.name for table in tables))


def stacked(tables: Sequence[Table]) -> Table:
    """Columns are matched by name. One that a table lacks is empty in its rows."""
    if len(tables) == 1:
        return tables[0]
    names = {name_key(name): name for table in tables for name in table.names}
    columns = []
    for name in names.values():
        places = [(table, table.by_name(name)) for table in tables]
        found = {None if k is None else table.columns[k].type for table, k in places}
        columns.append(
            pa.concat_arrays(
                [
                    pa.repeat(pa.scalar("", TEXT), len(table))
                    if k is None
                    else (table.columns[k] if len(found) == 1 else table.text(k))
                    for table, k in places
                ]
            )
        )
    starts, wheres = np.cumsum([0, *map(len, tables)]), [table.place for table in tables]

    def origin(row: int) -> str:
        number = int(np.searchsorted(starts, row, "right")) - 1
        return wheres[number](row - starts[number])

    categorical = tuple(name for table in tables for name in table.categorical)
    own: Json = {"names": [*names.values()], "columns": columns, "categorical": categorical}
    return replace(tables[0], path=_path_of(tables), lines=None, origin=origin, **own)


def beside(tables: Sequence[Table], ids: Sequence[pa.Array]) -> Table:
    """Join tables whose first columns hold these distinct ids. A row that one lacks is empty."""
    if len(tables) == 1:
        return tables[0]
    every, path = pa.concat_arrays(ids).unique(), _path_of(tables)
    names, columns = [tables[0].names[0]], [every]
    for table, own in zip(tables, ids, strict=True):
        rows = pa.array(places := positions_in(every, own), mask=places < 0)
        for name, cells in zip(table.names[1:], table.columns[1:], strict=True):
            names.append(name if table.named else f"{table.path.stem} {name}")
            columns.append(
                cells.take(rows).fill_null("") if cells.type == TEXT else cells.take(rows)
            )
    return Table(
        path,
        names,
        columns,
        tables[0].notes,
        separator=next((table.separator for table in tables if table.separator), None),
        decimal=tables[0].decimal,
        categorical=tuple(name for table in tables for name in table.categorical),
        origin=lambda row: f"{path}, id {every[row].as_py()!r}",
    )
