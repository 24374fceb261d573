"""Fast statistical losses, and self-supervised learning on graphs."""

import importlib
from typing import TYPE_CHECKING

from gclfast.errors import (
    BackendError,
    DivergedError,
    GclfastError,
    InputError,
    RankError,
    StopTraining,
)
from gclfast.loss import TwoViewLoss
from gclfast.statistics import (
    CKA,
    barlow_twins,
    cca_ssg,
    channel_decorrelation,
    covariance,
    distance_correlation,
    distance_correlation_matrix,
    distance_covariance,
    energy_distance,
    hsic,
    independence_test,
    info_nce,
    matrix_correlation,
    mmd,
    partial_distance_correlation,
    rv_coefficient,
    sigmoid_contrastive,
    sigreg,
    spectral_regularization,
    two_sample_test,
    vicreg,
)
from gclfast.version import __version__ as __version__

if TYPE_CHECKING:
    from gclfast import nn
    from gclfast.answers.embeddings import Embeddings
    from gclfast.data.collection import Collection
    from gclfast.data.graph import Graph
    from gclfast.datasets.catalog import load_collection, load_dataset
    from gclfast.files.options import TextFormat
    from gclfast.files.read_collection import read_collection
    from gclfast.files.read_graph import read_graph
    from gclfast.models.history import Progress
    from gclfast.models.nodes.config import NodeConfig
    from gclfast.models.nodes.embedder import NodeEmbedder
    from gclfast.models.whole_graphs.config import GraphConfig
    from gclfast.models.whole_graphs.embedder import GraphEmbedder
    from gclfast.pipeline.api import evaluate, run
    from gclfast.pipeline.result import Result

__all__ = [
    "CKA",
    "BackendError",
    "Collection",
    "DivergedError",
    "Embeddings",
    "GclfastError",
    "Graph",
    "GraphConfig",
    "GraphEmbedder",
    "InputError",
    "NodeConfig",
    "NodeEmbedder",
    "Progress",
    "RankError",
    "Result",
    "StopTraining",
    "TextFormat",
    "TwoViewLoss",
    "barlow_twins",
    "cca_ssg",
    "channel_decorrelation",
    "covariance",
    "distance_correlation",
    "distance_correlation_matrix",
    "distance_covariance",
    "energy_distance",
    "evaluate",
    "hsic",
    "independence_test",
    "info_nce",
    "load_collection",
    "load_dataset",
    "matrix_correlation",
    "mmd",
    "nn",
    "partial_distance_correlation",
    "read_collection",
    "read_graph",
    "run",
    "rv_coefficient",
    "sigmoid_contrastive",
    "sigreg",
    "spectral_regularization",
    "two_sample_test",
    "vicreg",
]

# These load on first use, so that users of the losses do not pay for the trainer's imports.
_LAZY = {
    "Collection": "gclfast.data.collection",
    "Embeddings": "gclfast.answers.embeddings",
    "Graph": "gclfast.data.graph",
    "GraphConfig": "gclfast.models.whole_graphs.config",
    "GraphEmbedder": "gclfast.models.whole_graphs.embedder",
    "NodeConfig": "gclfast.models.nodes.config",
    "NodeEmbedder": "gclfast.models.nodes.embedder",
    "Progress": "gclfast.models.history",
    "Result": "gclfast.pipeline.result",
    "TextFormat": "gclfast.files.options",
    "evaluate": "gclfast.pipeline.api",
    "load_collection": "gclfast.datasets.catalog",
    "load_dataset": "gclfast.datasets.catalog",
    "read_collection": "gclfast.files.read_collection",
    "read_graph": "gclfast.files.read_graph",
    "run": "gclfast.pipeline.api",
}


def __getattr__(name: str) -> object:
    if name == "nn":
        return importlib.import_module("gclfast.nn")
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'gclfast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
