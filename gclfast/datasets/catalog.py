"""Loads the data sets that have a name."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.datasets.downloads import RawFolder, data_root
from gclfast.datasets.example import example_graph
from gclfast.datasets.karate import karate_club
from gclfast.datasets.npz import load_heterophilous, load_npz
from gclfast.datasets.planetoid import load_planetoid
from gclfast.datasets.rings import DEFAULT_GRAPHS, generated_rings
from gclfast.datasets.synthetic import DEFAULT_NODES, synthetic_graph
from gclfast.errors import InputError, option, require_choice, require_integer

_PLANETOID = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
_NPZ = {
    "computers": ("Amazon/Computers", "amazon_electronics_computers.npz"),
    "photo": ("Amazon/Photo", "amazon_electronics_photo.npz"),
    "cs": ("Coauthor/CS", "ms_academic_cs.npz"),
    "physics": ("Coauthor/Physics", "ms_academic_phy.npz"),
}
HETEROPHILOUS = {
    name: f"{name.replace('-', '_')}.npz"
    for name in ("chameleon-filtered", "actor", "minesweeper", "tolokers")
}
BENCHMARKS = (*_PLANETOID, *_NPZ)
EXAMPLE = "example"
DATASETS = (*BENCHMARKS, *HETEROPHILOUS, "karate", "synthetic", EXAMPLE)
_TU = (
    *("mutag", "ptc_mr", "proteins", "nci1", "imdb-binary", "imdb-multi"),
    *("reddit-binary", "reddit-multi-5k", "collab"),
)
GENERATED_COLLECTION = "synthetic-rings"
COLLECTION_BENCHMARKS = (*_TU, "ogbg-molhiv")
COLLECTIONS = (*COLLECTION_BENCHMARKS, GENERATED_COLLECTION)


def load_dataset(
    name: str, root: str | os.PathLike[str] | None = None, *, nodes: int | None = None
) -> Graph:
    """Load a named graph from `root`, in PyG's folder layout, downloading what is missing.

    Args:
        name: cora, citeseer, pubmed, computers, photo, cs, physics, chameleon-filtered, actor,
            minesweeper, tolokers, karate, or the generated synthetic and example, in any
            letter case.
        root: The data folder; by default $GCLFAST_DATA, or else ~/.cache/gclfast.
        nodes: The size of the "synthetic" graph.

    Example:
        >>> gclfast.load_dataset("synthetic", nodes=100).node_count
        100
    """
    # The repeats and the directions in these sets are accidents of how they were stored.
    return _named_graph(name.lower(), root, nodes).without_repeats().with_direction(False)


def _named_graph(name: str, root: str | os.PathLike[str] | None, nodes: int | None) -> Graph:
    require_choice("dataset", name, (*DATASETS, *COLLECTIONS))
    if name in COLLECTIONS:
        raise InputError(
            f"{name} is a collection of graphs, and this takes one graph. Collections go with "
            "load_collection, GraphEmbedder and its models."
        )
    if name == "synthetic":
        return synthetic_graph(DEFAULT_NODES if nodes is None else nodes)
    if nodes is not None:
        raise InputError(
            f"Only the synthetic data set takes a number of nodes; {name} is fixed. Leave out "
            f"{option('nodes')}."
        )
    if name in _PLANETOID:
        return load_planetoid(data_root(root), _PLANETOID[name])
    if name in _NPZ:
        return load_npz(data_root(root), *_NPZ[name])
    if name in HETEROPHILOUS:
        return load_heterophilous(data_root(root), HETEROPHILOUS[name])
    return example_graph() if name == EXAMPLE else karate_club()


def _read(name: str, root: Path) -> Collection:
    """Read a collection from its unpacked folder, or else from its zip."""
    from gclfast.datasets import ogb  # These two load pyarrow.
    from gclfast.files.collections import tu

    stem = name.upper()
    read: Callable[[Path], Collection] = tu.read_tu if name in _TU else ogb.read_molecules
    folder, file = (
        (f"TU/{stem}/raw", f"{stem}_A.txt") if name in _TU else ("OGB/ogbg_molhiv", ogb.EDGES)
    )
    if (root / folder / file).exists():
        return read(root / folder)
    if name in _TU:
        return RawFolder(root, "TU", tu.URL).read(f"{stem}.zip", read)
    return RawFolder(root, "OGB", ogb.URL).read("hiv.zip", read)


def load_collection(
    name: str, root: str | os.PathLike[str] | None = None, *, graphs: int | None = None
) -> Collection:
    """Load a named collection of graphs from `root`, downloading its zip if it is missing.

    Args:
        name: mutag, ptc_mr, proteins, nci1, imdb-binary, imdb-multi, reddit-binary,
            reddit-multi-5k, collab, ogbg-molhiv or synthetic-rings, in any letter case.
        root: The data folder; by default $GCLFAST_DATA, or else ~/.cache/gclfast. It holds
            TU/NAME/raw or TU/NAME.zip, and OGB/ogbg_molhiv or OGB/hiv.zip.
        graphs: The size of "synthetic-rings", which is generated.

    Example:
        >>> len(gclfast.load_collection("synthetic-rings", graphs=50))
        50
    """
    name = name.lower()
    require_choice("The collection", name, COLLECTIONS)
    if name == GENERATED_COLLECTION:
        count = DEFAULT_GRAPHS if graphs is None else graphs
        require_integer("graphs", count, 1)
        return replace(generated_rings(count), plain_folds=True)
    if graphs is not None:
        raise InputError(f"Only {GENERATED_COLLECTION} takes a number of graphs; {name} is fixed.")
    return replace(_read(name, data_root(root)), ids=None, notes=(), plain_folds=True)
