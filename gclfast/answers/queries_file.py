"""The file of a run that holds what queries need beside the embeddings: edges, labels and names."""

import json
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gclfast.answers.labels import Learned
from gclfast.answers.predictor import Predictor
from gclfast.answers.tree_inputs import Columns
from gclfast.data.edges import EDGE_ARRAYS, Edges
from gclfast.data.items import Items
from gclfast.errors import InputError
from gclfast.files.tables.content import parsed_as
from gclfast.runtime.typing import Json

_VERSION = 1
_ITEM_ARRAYS = ("labels", "targets", "sizes", "sides", "test", "types", "blank", "fold_groups")
_ITEM_VALUES = ("noun", "class_names", "has_features", "type_names")
_EDGE_VALUES = ("directed", "adds_repeats", "relation_names")


class Stored(NamedTuple):
    items: Items
    space: Json  # These are the model's checksum and seed, and whether it has components.
    mean: Tensor | None
    columns: Columns
    learned: Learned | None
    chosen: dict[int, Json]  # These two are those of `Suggestions`.
    bases: dict[int, Tensor]


def _checksum(values: np.ndarray) -> int:
    """A file of another run must not pass for this one's. Adding 0 drops the sign of a zero."""
    return zlib.crc32((values[:, 0] + np.float32(0)).tobytes())


def write_queries(path: Path, stored: Stored, values: np.ndarray) -> None:
    items, edges, columns = stored.items, stored.items.edges, stored.columns
    arrays = {name: getattr(items, name) for name in _ITEM_ARRAYS} | {"mean": stored.mean}
    arrays |= {f"basis.{group}": basis for group, basis in stored.bases.items()}
    record = {name: getattr(items, name) for name in _ITEM_VALUES}
    record |= {"version": _VERSION, "space": stored.space, "links": stored.chosen}
    record["checksum"] = _checksum(values)
    record["names"] = None if items.names is None else items.names.tolist()
    if edges is not None:
        arrays |= {f"edges.{name}": getattr(edges, name) for name in ("ends", *EDGE_ARRAYS)}
        record["edges"] = {name: getattr(edges, name) for name in _EDGE_VALUES}
    arrays["measures"] = columns.measures
    if (counts := columns.counts) is not None:
        arrays |= {
            f"counts.{k}": getattr(counts, k) for k in ("data", "indices", "indptr", "shape")
        }
    if stored.learned is not None:
        record["quality"] = stored.learned.quality
        for name, predictor in zip(Learned._fields, stored.learned[:2], strict=False):
            record[name] = predictor.record()
            arrays |= {f"{name}:{key}": values for key, values in predictor.tensors().items()}
    arrays["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    kept: Json = {k: np.asarray(z) for k, z in arrays.items() if z is not None}
    np.savez(path, **kept)


def read_queries(path: Path, ids: np.ndarray, values: np.ndarray) -> Stored:
    with parsed_as("as a run's queries", path), np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
        record = json.loads(arrays["record"].tobytes())
        if record["version"] > _VERSION:
            raise InputError(f"{path} was written by a newer gclfast. Upgrade gclfast.")
        if record["checksum"] != _checksum(values):
            raise InputError(f"{path} belongs to other embeddings than those beside it.")

        def under(prefix: str) -> Json:
            return {k.removeprefix(prefix): z for k, z in arrays.items() if k.startswith(prefix)}

        def predictor(name: str) -> Predictor:
            tensors = {key: torch.from_numpy(z) for key, z in under(f"{name}:").items()}
            return Predictor.taken_from(tensors, record[name])

        edges = learned = None
        if "edges" in record:
            edges = Edges(len(ids), **under("edges."), **record["edges"])
        parts = [*under("counts.").values()]
        counts = sparse.csr_array(tuple(parts[:3]), tuple(parts[3])) if parts else None
        if "quality" in record:
            learned = Learned(predictor("predictor"), predictor("portable"), record["quality"])
        own: Json = {k: arrays.get(k) for k in _ITEM_ARRAYS} | {k: record[k] for k in _ITEM_VALUES}
        items = Items(
            ids=ids,
            names=None if record["names"] is None else np.array(record["names"], object),
            adjacency=None if edges is None else edges.adjacency,
            edges=edges,
            **own,
        )
        return Stored(
            items,
            record["space"],
            torch.from_numpy(arrays["mean"]) if "mean" in arrays else None,
            Columns(arrays["measures"], counts),
            learned,
            {int(group): found for group, found in record["links"].items()},
            {int(group): torch.from_numpy(basis) for group, basis in under("basis.").items()},
        )
