"""Reads the embeddings back from the folder of a run."""

from pathlib import Path

import numpy as np

from gclfast.errors import InputError
from gclfast.files.options import TextFormat
from gclfast.files.tables.arrays import read_array
from gclfast.files.tables.content import read_bytes
from gclfast.files.tables.context import Context
from gclfast.files.tables.numbers import NumberParser
from gclfast.files.tables.sources import table_from
from gclfast.runtime.atomic import current


def read_embeddings(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids and the vectors, from a folder or from one of its files of embeddings."""
    files = (current(path, f"embeddings.{suffix}") for suffix in ("npz", "parquet", "csv"))
    if (file := path if path.is_file() else next(filter(Path.exists, files), None)) is None:
        raise InputError(f"{path} has no embeddings. Pass the folder that a run wrote.")
    context = Context("embeddings", TextFormat(header=True), [])
    if file.suffix == ".npz":
        array = read_array(file, read_bytes(file), context)
        if array is None or array.ids is None:
            raise InputError(f"{file} lacks the ids or the embeddings. Pass one that a run wrote.")
        return np.array(array.ids.to_pylist(), object), np.asarray(array.matrix, np.float32)
    table = table_from(file, context)
    places = [k for k, name in enumerate(table.names) if name[:1] == "z" and name[1:].isdecimal()]
    if not places:
        raise InputError(f"{file} has no columns z0, z1 and so on. Pass one that a run wrote.")
    values = np.stack([*map(NumberParser(table, places).column, places)], 1, dtype=np.float32)
    return np.array(table.ids(0).to_pylist(), object), values
