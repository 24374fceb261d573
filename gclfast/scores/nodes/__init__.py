"""The tasks that score node embeddings. A new one needs its own file, and an entry here."""

from gclfast.data.graph import Graph
from gclfast.models.nodes.config import NodeConfig
from gclfast.scores.nodes.classes import NodeClasses
from gclfast.scores.nodes.clusters import Clusters
from gclfast.scores.nodes.links import Links
from gclfast.scores.nodes.regression import NodeRegression
from gclfast.scores.task import Task

TASKS: dict[str, type[Task[Graph, NodeConfig]]] = {
    "classes": NodeClasses,
    "regression": NodeRegression,
    "links": Links,
    "clusters": Clusters,
}
