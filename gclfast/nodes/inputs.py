"""Turns what a user passes to a node embedder into a graph."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from scipy import sparse

from gclfast.data import pyg
from gclfast.data.graph import Graph
from gclfast.data.networkx import in_node_order, is_networkx
from gclfast.data.schema import Schema
from gclfast.errors import InputError
from gclfast.runtime.arrays import column_names, is_pandas

if TYPE_CHECKING:
    import networkx
    from numpy.typing import ArrayLike
    from torch_geometric.data import Data

GraphInput: TypeAlias = "Graph | Data | networkx.Graph | sparse.sparray | sparse.spmatrix"
FeatureInput: TypeAlias = "ArrayLike | sparse.sparray | sparse.spmatrix | None"


def as_graph(data: GraphInput, features: FeatureInput = None) -> Graph:
    if is_networkx(data):
        return Graph.from_networkx(data, features)
    if is_pandas(data):
        raise InputError(
            "A data frame of edges needs reading first: pass gclfast.read_graph(edges, features). "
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


def _by_name(
    data: GraphInput, features: FeatureInput, schema: Schema
) -> tuple[GraphInput, FeatureInput]:
    """Put the columns of a data frame, wherever it is, in the order that the model knows."""
    if isinstance(data, Graph) and features is None:
        values, names = data.features, data.feature_names
    else:
        values = getattr(data, "x", None) if features is None else features
        names = column_names(values)
    if names is None or schema.columns is None:
        return data, features
    from gclfast.files.frames import in_model_order  # It loads pyarrow.

    if is_networkx(data) and is_pandas(values):
        values = in_node_order(data, values)
    else:
        values = pyg.in_node_order(data, "features", values)
    matrix = in_model_order(values, names, schema.columns, schema.named)
    if features is not None:
        return data, matrix
    if isinstance(data, Graph):
        return replace(data, features=Graph.from_adjacency(data.adjacency, matrix).features), None
    changed: Data = copy.copy(data)
    changed.x = matrix
    return changed, None


def in_model_columns(data: GraphInput, features: FeatureInput, schema: Schema) -> Graph:
    """Return the graph with its columns in the order of the model that has this schema."""
    if features is None and hasattr(data, "gclfast"):
        data = as_graph(data)
    # Only a model of files scales by a schema. Any other takes the features as they are.
    if isinstance(data, Graph) and data.prepared_by is not None and schema.center is not None:
        data = replace(data, schema=data.prepared_by)
    graph = as_graph(*_by_name(data, features, schema))
    kept = schema.kept_positions(graph.feature_count)
    if graph.schema is None and len(kept) < graph.feature_count:
        return replace(graph, features=graph.features[:, kept], feature_names=None)
    return graph
