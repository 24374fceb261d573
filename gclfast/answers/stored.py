"""Reads the embeddings back from the folder of a run."""

from pathlib import Path

import numpy as np

from gclfast.data.items import Items
from gclfast.errors import InputError
from gclfast.files.options import TextFormat
from gclfast.files.tables.content import parsed_as
from gclfast.files.tables.context import Context
from gclfast.files.tables.numbers import NumberParser
from gclfast.files.tables.sources import table_from
from gclfast.runtime.atomic import current
from gclfast.runtime.results import part_name


def _parts(folder: Path) -> list[Path]:
    """Return the files that the ranks of a run have written, in their order."""
    first = next(folder.glob(part_name(0, "[0-9]" * 5)), None)
    if first is None:
        raise InputError(f"{folder} has no embeddings. Pass the folder that a run wrote.")
    count = int(first.stem[-5:])
    files = [current(folder, part_name(index, count)) for index in range(count)]
    for file in (file for file in files if not file.exists()):
        raise InputError(f"{file} is missing, and the embeddings need all {count} parts.")
    return files


def read_embeddings(path: Path) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Return the ids, any types and the vectors, from a folder or one of its files."""
    files = (current(path, f"embeddings.{suffix}") for suffix in ("npz", "parquet", "csv"))
    if (file := path if path.is_file() else next(filter(Path.exists, files), None)) is None:
        ids, types, values = zip(*map(read_embeddings, _parts(path)), strict=True)
        return np.hstack(ids), None if types[0] is None else np.hstack(types), np.vstack(values)
    if file.suffix == ".npz":
        with parsed_as("as embeddings", file), np.load(file, allow_pickle=False) as archive:
            return archive["ids"].astype(object), archive.get("types"), archive["embeddings"]
    table = table_from(file, Context("embeddings", TextFormat(header=True), []))
    places = [k for k, name in enumerate(table.names) if name[:1] == "z" and name[1:].isdecimal()]
    if not places:
        raise InputError(f"{file} has no columns z0, z1 and so on. Pass one that a run wrote.")
    values = np.stack([*map(NumberParser(table, places).column, places)], 1, dtype=np.float32)
    ids, types = (np.array(table.text(k).to_pylist(), object) for k in (0, 1))
    return ids, types if table.names[1] == "type" else None, values


def bare_items(ids: np.ndarray, types: np.ndarray | None) -> Items:
    """Return what the file of embeddings alone says about its rows."""
    items = Items("node", ids, None, None, None, np.zeros(len(ids), int))
    if types is None and all(id.startswith(("source:", "target:")) for id in ids):
        return items._replace(sides=np.array([id[0] == "t" for id in ids], np.int8))
    if types is None:
        return items
    names, codes = np.unique(types, return_inverse=True)
    return items._replace(types=codes, type_names=tuple(names.tolist()))
