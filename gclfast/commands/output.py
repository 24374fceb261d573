"""The files of an output folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gclfast.saving.atomic import staged

RESULTS = ["embeddings.npz", "embeddings.csv", "metrics.json"]
FACTORS = "factor_probabilities.csv"
_CSV_BATCH_ROWS = 8192
# A spreadsheet runs a cell that starts with one of these, even after spaces.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"


def least_bytes(nodes: int, width: int) -> int:
    """What the embeddings will take: 4 bytes a value in the .npz, and 8 or more in the CSV."""
    return 12 * nodes * width


@contextmanager
def replacing_results(out: Path) -> Iterator[Path]:
    """Like `staged`, and no earlier run's factor probabilities stay beside the new embeddings."""
    with staged(out) as folder:
        yield folder
        stale = not (folder / FACTORS).exists()
    if stale:
        with suppress(OSError):
            (out / FACTORS).unlink()


def write_embeddings(
    folder: Path, ids: np.ndarray, embeddings: np.ndarray, factors: np.ndarray | None = None
) -> None:
    """`factors` are each graph's factor probabilities."""
    arrays: dict[str, Any] = {"ids": ids.astype(str), "embeddings": embeddings}
    if factors is not None:
        arrays["factor_probabilities"] = factors
        _write_csv(folder / FACTORS, ids, "p", factors)
    np.savez(folder / "embeddings.npz", **arrays)
    _write_csv(folder / "embeddings.csv", ids, "z", embeddings)


def _write_csv(path: Path, ids: np.ndarray, letter: str, values: np.ndarray) -> None:
    import pyarrow
    from pyarrow import compute, csv

    names = ["id", *(f"{letter}{column}" for column in range(values.shape[1]))]
    with open(path, "wb") as file:
        file.write(",".join(names).encode() + b"\n")
        for first in range(0, len(ids), _CSV_BATCH_ROWS):
            rows = slice(first, first + _CSV_BATCH_ROWS)
            exact = pyarrow.array(ids[rows].tolist(), pyarrow.string())
            inert = compute.replace_substring_regex(exact, _FORMULA, r"'\1")
            table = pyarrow.table([inert, *values[rows].T.copy()], names=names)
            csv.write_csv(table, file, csv.WriteOptions(include_header=False))
