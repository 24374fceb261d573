"""The output folder. Its files are replaced only once all the new ones are complete."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gclfast.errors import InputError

_CSV_BATCH_ROWS = 8192


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Choose another --out."
        ) from error


def require_writable(folder: Path) -> None:
    """Fail before training would be wasted, and leave nothing behind."""
    with _explained(folder):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=existing).close()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` if the block succeeds."""
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".staging-") as scratch:
            yield Path(scratch)
            finished = sorted(Path(scratch).iterdir())
            for path in finished:
                if (folder / path.name).is_dir():
                    raise IsADirectoryError(f"{path.name} is a folder")
                with open(path, "rb") as file:
                    os.fsync(file.fileno())
            for path in finished:
                path.replace(folder / path.name)


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def write_embeddings(folder: Path, ids: np.ndarray, embeddings: np.ndarray) -> None:
    import pyarrow
    from pyarrow import csv

    np.savez(folder / "embeddings.npz", ids=ids, embeddings=embeddings)
    names = ["id", *(f"z{channel}" for channel in range(embeddings.shape[1]))]
    with open(folder / "embeddings.csv", "wb") as file:
        file.write(",".join(names).encode() + b"\n")
        for first in range(0, len(ids), _CSV_BATCH_ROWS):
            rows = slice(first, first + _CSV_BATCH_ROWS)
            table = pyarrow.table([ids[rows], *embeddings[rows].T.copy()], names=names)
            csv.write_csv(table, file, csv.WriteOptions(include_header=False))
