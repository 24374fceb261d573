"""Under torchrun, lets each rank write its own rows of the embeddings."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.data.items import Items
from gclfast.models.spectrum import SPECTRUM_ROWS
from gclfast.pipeline.exports import write_parquet_embeddings
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.atomic import explained
from gclfast.runtime.ranks import Ranks, Shards
from gclfast.runtime.results import part_name


class WrittenParts(NamedTuple):
    """This is what rank 0 knows of embeddings that it does not hold."""

    files: list[Path]
    sample: np.ndarray
    first_column: np.ndarray  # queries.npz has its checksum.


@contextmanager
def shared_folder(out: Path | None, ranks: Ranks) -> Iterator[Path | None]:
    """Yield a temporary folder in `out`, or None unless there are several ranks and all see it."""
    if out is None or ranks.count == 1:
        yield None
        return

    def made() -> str:
        with explained(out):
            out.mkdir(parents=True, exist_ok=True)
            return Path(tempfile.mkdtemp(prefix=".gclfast-parts-", dir=out)).name

    folder, is_writable = out / ranks.from_leader(made), False
    try:
        with suppress(OSError), tempfile.TemporaryFile(dir=folder):
            is_writable = True
        yield folder if all(ranks.objects(is_writable)) else None
    finally:
        if ranks.leads:
            shutil.rmtree(folder, ignore_errors=True)


def write_parts(folder: Path, items: Items, rows: Tensor, shards: Shards) -> WrittenParts:
    ranks, own, values = shards.ranks, shards.own, rows.cpu().numpy()
    files = [folder / part_name(index, ranks.count) for index in range(ranks.count)]

    def write() -> None:
        types = None if items.types is None else items.types_of(own)
        with explained(folder.parent):
            write_parquet_embeddings(files[ranks.index], items.ids[own], values, types)

    ranks.agreed(write)
    sample = np.vstack(
        ranks.objects(values[sampled_rows(len(values), SPECTRUM_ROWS // ranks.count)])
    )
    column = ranks.concatenated(torch.from_numpy(values[:, :1].copy()), shards.lengths)
    return WrittenParts(files, sample, column.numpy())
