"""The data sets that can be loaded by name."""

import os

from gclfast.data.files import data_root
from gclfast.data.graph import Graph
from gclfast.data.npz import load_npz
from gclfast.data.planetoid import load_planetoid
from gclfast.data.synthetic import DEFAULT_NODES, synthetic_graph
from gclfast.errors import InputError, require_choice

_PLANETOID = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
_NPZ = {
    "computers": ("Amazon/Computers", "amazon_electronics_computers.npz"),
    "photo": ("Amazon/Photo", "amazon_electronics_photo.npz"),
    "cs": ("Coauthor/CS", "ms_academic_cs.npz"),
    "physics": ("Coauthor/Physics", "ms_academic_phy.npz"),
}
BENCHMARKS = (*_PLANETOID, *_NPZ)
DATASETS = (*BENCHMARKS, "karate", "synthetic")


def load_dataset(
    name: str, root: str | os.PathLike[str] | None = None, *, nodes: int | None = None
) -> Graph:
    """Load a named graph from `root`, in PyG's folder layout, downloading what is missing.

    Args:
        name: One of `DATASETS`, in any letter case.
        root: The data folder; by default $GCLFAST_DATA, or else ~/.cache/gclfast.
        nodes: The size of the "synthetic" graph.

    Example:
        >>> gclfast.load_dataset("synthetic", nodes=100).node_count
        100
    """
    name = name.lower()
    require_choice("dataset", name, DATASETS)
    if name == "synthetic":
        return synthetic_graph(DEFAULT_NODES if nodes is None else nodes)
    if nodes is not None:
        raise InputError(f"Only the synthetic data set takes a number of nodes; {name} is fixed.")
    if name in _PLANETOID:
        return load_planetoid(data_root(root), _PLANETOID[name])
    if name in _NPZ:
        return load_npz(data_root(root), *_NPZ[name])
    # PyG takes seconds to import, and only this graph needs it.
    from torch_geometric.datasets import KarateClub

    return Graph.from_pyg(KarateClub()[0])
