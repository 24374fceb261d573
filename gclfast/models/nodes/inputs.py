"""Turns what a user passes to a node embedder into a graph."""

import os
from typing import TYPE_CHECKING, TypeAlias

from scipy import sparse

from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.data.networkx import is_networkx
from gclfast.errors import InputError
from gclfast.runtime.arrays import is_pandas

if TYPE_CHECKING:
    import networkx
    from numpy.typing import ArrayLike
    from torch_geometric.data import Data

GraphInput: TypeAlias = "Graph | Data | networkx.Graph | sparse.sparray | sparse.spmatrix"
FeatureInput: TypeAlias = "ArrayLike | sparse.sparray | sparse.spmatrix | None"


def as_graph(data: GraphInput, features: FeatureInput = None) -> Graph:
    if is_networkx(data):
        return Graph.from_networkx(data, features)
    if isinstance(data, Collection):
        raise InputError("A Collection holds whole graphs. Pass it to a GraphEmbedder.")
    if is_pandas(data) or isinstance(data, (str, os.PathLike)):
        raise InputError(
            "A table of edges needs reading first: pass gclfast.read_graph(edges, features). "
            "That graph's ids name the rows of the embeddings."
        )
    if features is not None and (isinstance(data, Graph) or hasattr(data, "edge_stores")):
        raise InputError(
            f"A {type(data).__name__} has its own features, and training reads no labels. Leave "
            "out the second argument."
        )
    if sparse.issparse(data) or features is not None:
        return Graph.from_scipy(data, features)
    return data if isinstance(data, Graph) else Graph.from_pyg(data)
