"""The files of an output folder."""

from pathlib import Path

import numpy as np

from gclfast.saving.atomic import require_writable, staged, write_json

__all__ = ["RESULTS", "least_bytes", "require_writable", "staged", "write_embeddings", "write_json"]

RESULTS = ["embeddings.npz", "embeddings.csv", "metrics.json"]
_CSV_BATCH_ROWS = 8192
# A spreadsheet runs a cell that starts with one of these, even after spaces.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"


def least_bytes(nodes: int, width: int) -> int:
    """What the embeddings will take: 4 bytes a value in the .npz, and 8 or more in the CSV."""
    return 12 * nodes * width


def write_embeddings(folder: Path, ids: np.ndarray, embeddings: np.ndarray) -> None:
    import pyarrow
    from pyarrow import compute, csv

    np.savez(folder / "embeddings.npz", ids=ids.astype(str), embeddings=embeddings)
    names = ["id", *(f"z{channel}" for channel in range(embeddings.shape[1]))]
    with open(folder / "embeddings.csv", "wb") as file:
        file.write(",".join(names).encode() + b"\n")
        for first in range(0, len(ids), _CSV_BATCH_ROWS):
            rows = slice(first, first + _CSV_BATCH_ROWS)
            exact = pyarrow.array(ids[rows].tolist(), pyarrow.string())
            inert = compute.replace_substring_regex(exact, _FORMULA, r"'\1")
            table = pyarrow.table([inert, *embeddings[rows].T.copy()], names=names)
            csv.write_csv(table, file, csv.WriteOptions(include_header=False))
