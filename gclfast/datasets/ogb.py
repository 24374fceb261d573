"""Reads a molecular data set of the Open Graph Benchmark (Hu et al. 2020), with one binary task."""

from pathlib import Path

import numpy as np

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, offsets_of
from gclfast.data.graph import Split
from gclfast.errors import InputError
from gclfast.files.tables.archive import Archive

URL = "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download"
EDGES = "raw/edge.csv.gz"


def read_molecules(path: Path) -> Collection:
    """Read the molecules. The files list each bond once, and number atoms within a molecule."""
    archive = Archive(path)
    prefix = next((name.removesuffix(EDGES) for name in archive.names if name.endswith(EDGES)), "")

    def table(stem: str, width: int | None, rows: int | None = None, noun: str = "") -> np.ndarray:
        name = f"{prefix}{stem}.csv.gz"
        values = archive.table(name, np.int32, width)
        if rows is not None:
            archive.require_rows(name, len(values), rows, f"the other files count {rows:,} {noun}")
        return values[:, 0] if width == 1 else values

    def require(sound: np.ndarray, stem: str, fault: str) -> None:
        if not sound.all():
            place = archive.place(f"{prefix}{stem}.csv.gz", int(sound.argmin()))
            raise InputError(f"{place} {fault}. Copy the data set again.")

    sizes = table("raw/num-node-list", 1)
    bonds = table("raw/num-edge-list", 1, len(sizes), "graphs")
    require(sizes > 0, "raw/num-node-list", "gives a graph no nodes")
    require(bonds >= 0, "raw/num-edge-list", "is negative")
    offsets = offsets_of(sizes)
    atoms = table("raw/node-feat", None, int(offsets[-1]), "nodes")
    edges = table("raw/edge", 2, int(bonds.sum()), "edges").T
    inside = (edges.min(0) >= 0) & (edges.max(0) < np.repeat(sizes, bonds))
    require(inside, "raw/edge", "is an edge that leaves its graph")
    labels = table("raw/graph-label", 1, len(sizes), "graphs")
    require(np.isin(labels, (0, 1)), "raw/graph-label", "is neither 0 nor 1")
    parts, taken = [], np.zeros(len(sizes), bool)
    for stem in ("split/scaffold/train", "split/scaffold/valid", "split/scaffold/test"):
        parts.append(part := table(stem, 1).astype(np.int64))
        require((part >= 0) & (part < len(sizes)), stem, "names no graph")
        require(~taken[part], stem, "names a graph that is in another part of the split")
        taken[part] = True
    adjacency = undirected_adjacency(edges + np.repeat(offsets[:-1], bonds), None, len(atoms))
    return Collection(adjacency, offsets, atoms, None, labels.astype(np.int64), Split(*parts))
