"""Writes embeddings and answers as npz, CSV and Parquet."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from gclfast.errors import InputError, option, require_choice
from gclfast.runtime.atomic import require_writable
from gclfast.runtime.memory import require_memory
from gclfast.runtime.results import FACTORS

if TYPE_CHECKING:
    import pyarrow
    from pandas import DataFrame

# Each format takes at least so many bytes for a value.
FORMATS, USUAL_FORMATS = {"npz": 4, "csv": 8, "parquet": 4}, ("npz", "csv")
_BATCH_ROWS, _ANSWER_BATCH_ROWS = 4096, 1 << 18
_ID_BATCH_BYTES, _MOST_THREADS = 2**22, 8
# A spreadsheet runs a cell that starts with one of these, even after spaces. An id with
# apostrophes before that also gets one more, so that `=a` and `'=a` stay two ids.
_FORMULA = r"^('*(?:[\t\r\n]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]))"
_SIGNED = r"^[-+]\d+([.,]\d+)?$"


def checked_formats(names: Sequence[str]) -> list[str]:
    names = [names] if isinstance(names, str) else names
    if not names:
        raise InputError(f"{option('formats')} must name at least one of {', '.join(FORMATS)}.")
    for name in names:
        require_choice(f"Each of {option('formats')}", name, FORMATS)
    return [*dict.fromkeys(names)]


def require_room(
    folder: Path, ids: np.ndarray, width: int, formats: Sequence[str], other_bytes: int = 0
) -> None:
    """Refuse embeddings that could not be written."""
    if "npz" in formats:
        require_storable(ids)
    value_bytes = sum(FORMATS[name] for name in formats)
    require_writable(folder, value_bytes * len(ids) * width + other_bytes)


def require_storable(ids: np.ndarray) -> None:
    """Refuse ids that embeddings.npz could not give back. NumPy pads them all to the longest."""
    if padded := next((name for name in ids if name.endswith("\0")), None):
        raise InputError(
            f"The id {padded[-30:]!r} ends in a NUL character, which embeddings.npz would take for "
            "padding. Remove it from the ids."
        )
    longest = str(max(ids, key=len))
    subject = (
        f"The id that starts {longest[:30]!r} has {len(longest):,} characters, and embeddings.npz "
        f"pads all {len(ids):,} ids to that length. Opening it"
    )
    require_memory(4 * len(longest) * len(ids), subject, "Shorten the id.")


def write_embeddings(
    folder: Path,
    ids: np.ndarray,
    embeddings: np.ndarray,
    factors: np.ndarray | None = None,
    formats: Sequence[str] = USUAL_FORMATS,
    types: np.ndarray | None = None,
) -> None:
    """`factors` are each graph's factor probabilities, and `types` the name of each node's."""
    arrays = {"embeddings": embeddings} | ({} if types is None else {"types": types.astype(str)})
    if factors is not None:
        arrays["factor_probabilities"] = factors
        write_csv(folder / FACTORS, _batches(ids, "p", factors))
    if "npz" in formats:
        with zipfile.ZipFile(folder / "embeddings.npz", "w") as archive:
            _write_ids(archive, ids)
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, values)
    if "csv" in formats:
        write_csv(folder / "embeddings.csv", _batches(ids, "z", embeddings, types))
    if "parquet" in formats:
        write_parquet_embeddings(folder / "embeddings.parquet", ids, embeddings, types)


def _write_ids(archive: zipfile.ZipFile, ids: np.ndarray) -> None:
    """Pad the ids a batch at a time and compress them, so that one long id costs little."""
    dtype = np.dtype((str, max(map(len, ids)) or 1))
    header = {"descr": dtype.str, "fortran_order": False, "shape": ids.shape}
    entry, rows = zipfile.ZipInfo("ids.npy"), 1 + _ID_BATCH_BYTES // dtype.itemsize
    entry.compress_type = zipfile.ZIP_DEFLATED
    with archive.open(entry, "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, header)
        for first in range(0, len(ids), rows):
            member.write(ids[first : first + rows].astype(dtype).tobytes())


def _batches(
    ids: np.ndarray, letter: str, values: np.ndarray, types: np.ndarray | None = None
) -> Iterator["pyarrow.Table"]:
    import pyarrow

    labels = {"id": ids} if types is None else {"id": ids, "type": types}
    names = [*labels, *(f"{letter}{column}" for column in range(values.shape[1]))]
    for first in range(0, len(ids), _BATCH_ROWS):
        rows = slice(first, first + _BATCH_ROWS)
        texts = [pyarrow.array(z[rows].tolist(), pyarrow.string()) for z in labels.values()]
        yield pyarrow.table([*texts, *values[rows].T.copy()], names=names)


def write_csv(path: Path, batches: Iterable["pyarrow.Table"]) -> None:
    """Quote all text, and keep a spreadsheet from running it. A label may be a negative number."""
    import pyarrow
    from pyarrow import compute, csv

    def inert(name: str, cells: pyarrow.Array) -> pyarrow.Array:
        if cells.type not in (pyarrow.string(), pyarrow.large_string()):
            return cells
        escaped = compute.replace_substring_regex(cells, _FORMULA, r"'\1")
        if name != "label":
            return escaped
        return compute.if_else(compute.match_substring_regex(cells, _SIGNED), cells, escaped)

    def text_of(batch: pyarrow.Table) -> pyarrow.Buffer:
        table = pyarrow.table([*map(inert, names, batch.columns)], names=names)
        csv.write_csv(
            table, text := pyarrow.BufferOutputStream(), csv.WriteOptions(include_header=False)
        )
        return text.getvalue()

    first = next(batches := iter(batches))
    names, batches = first.column_names, chain([first], batches)
    # A class gives its name to a column, after a prefix that no formula has.
    header = ('"' + z.replace('"', '""') + '"' if re.search(r"\W", z) else z for z in names)
    threads = min(torch.get_num_threads(), _MOST_THREADS)
    with open(path, "wb") as file, ThreadPoolExecutor(threads) as pool:
        file.write(",".join(header).encode() + b"\n")
        # Arrow prints numbers on one thread, which takes longer than the disk does.
        while some := [*islice(batches, threads)]:
            file.writelines(pool.map(text_of, some))


def answer_files(file: str, formats: Sequence[str]) -> list[str]:
    return [file, file.removesuffix("csv") + "parquet"] if "parquet" in formats else [file]


def write_frame(path: Path, frame: "DataFrame") -> None:
    import pyarrow

    if path.suffix == ".parquet":
        with open(path, "wb") as file:
            return frame.to_parquet(file, index=False)
    starts = range(0, max(len(frame), 1), _ANSWER_BATCH_ROWS)
    parts = (frame.iloc[first : first + _ANSWER_BATCH_ROWS] for first in starts)
    write_csv(path, (pyarrow.Table.from_pandas(part, preserve_index=False) for part in parts))


def write_skipped(path: Path, skipped: Sequence[tuple[str, ...]]) -> None:
    import pyarrow

    columns = [[*cells] for cells in zip(*skipped, strict=True)]
    write_csv(path, [pyarrow.table(columns, names=["place", "id", "smiles", "reason"])])


def write_parquet_embeddings(
    path: Path, ids: np.ndarray, embeddings: np.ndarray, types: np.ndarray | None
) -> None:
    from pyarrow import parquet

    first = next(batches := _batches(ids, "z", embeddings, types))
    # Dictionaries and compression gain nothing on floats that all differ.
    options = {"use_dictionary": False, "compression": {"id": "snappy"}}
    with open(path, "wb") as file, parquet.ParquetWriter(file, first.schema, **options) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)
