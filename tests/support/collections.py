"""Generated collections, as PyG graphs and as TU files."""

from pathlib import Path

import numpy as np
import torch

import gclfast
from gclfast.data.collection import owners_of


def rings(count=24):
    return gclfast.load_collection("synthetic-rings", graphs=count)


def as_pyg(collection, x="labels"):
    from torch_geometric.data import Data

    graphs = []
    for number, label in enumerate(collection.labels):
        nodes = slice(*collection.offsets[number : number + 2])
        edges = torch.tensor(np.array(collection.adjacency[nodes, nodes].nonzero())).long()
        labels = torch.tensor(collection.node_labels[nodes])
        features = {"labels": labels, "floats": labels.float().sin(), None: None}[x]
        graphs.append(Data(features, edges, y=torch.tensor([label]), num_nodes=len(labels)))
    return graphs


def write_tu(folder, collection=None, **texts):
    """A keyword replaces the text of that file, or with None leaves the file out."""
    files = {}
    if collection is not None:
        tables = {
            "A": np.array(collection.adjacency.nonzero()).T + 1,
            "graph_indicator": owners_of(collection.offsets)[:, None] + 1,
            "node_labels": collection.node_labels,
            "graph_labels": 2 * collection.labels[:, None] - 1,
        }
        for name, rows in tables.items():
            files[name] = "".join(", ".join(map(str, row)) + "\n" for row in rows)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in (files | texts).items():
        if text is not None:
            content = text if isinstance(text, bytes) else text.encode()
            Path(folder, f"TOY_{name}.txt").write_bytes(content)
    return folder
