"""What an experiment on one graph's nodes has of its own."""

from dataclasses import asdict

import numpy as np

from gclfast.data.graph import Graph
from gclfast.experiment.base import Experiment
from gclfast.nodes import footprint
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.embedder import NodeEmbedder
from gclfast.nodes.parts import Parts
from gclfast.nodes.smoothing import smoothed_features
from gclfast.nodes.tasks import TASKS
from gclfast.runtime.ranks import Ranks
from gclfast.runtime.typing import Json, Matrix


class NodeExperiment(Experiment[Graph, NodeConfig, NodeEmbedder]):
    task_types = TASKS

    parts = Parts()  # Only Python can give these.

    def model(self, config: NodeConfig, ranks: Ranks) -> NodeEmbedder:
        return NodeEmbedder(
            preset=self.preset, group=ranks.group, **asdict(config), **self.parts.given
        )

    def require_memory(self) -> float:
        return self.model(self.config, self.ranks).require_memory(self.data)

    def weight_bytes(self) -> int:
        return footprint.weight_bytes(footprint.Sizes.of(self.data), self.config)

    def features(self, control: str, data: Graph) -> Matrix:
        if control == "raw_features":
            return data.features
        return smoothed_features(data, self.backend, self.config.seed)

    def own_metrics(self, model: NodeEmbedder, embeddings: np.ndarray) -> Json:
        graph, config = self.data, self.config
        metrics = {
            "nodes": graph.node_count,
            "edges": graph.edge_count,
            "features": model.schema.feature_count,
            "precision": config.precision,
            "ranks": self.ranks.count,
            "subset": config.subset
            if config.loss().samples_rows(
                min(graph.node_count, config.batch_nodes or graph.node_count)
            )
            else None,
        }
        if self.ranks.group is not None and config.epochs:
            return metrics | {"sent_mb_per_epoch": model.sent_bytes_per_epoch / 1e6}
        return metrics

    def describe(self, metrics: Json) -> tuple[str, str, list[str]]:
        sizes = "{nodes:,} nodes, {edges:,} edges, {features:,} features".format_map(metrics)
        subset = metrics["subset"]
        lines = [f"the consistency term samples {subset:,} nodes each epoch"] if subset else []
        if 0 < (batch := self.config.batch_nodes or 0) < self.data.node_count:
            lines.append(f"the loss samples {batch:,} nodes each epoch")
        return sizes, f"preset {self.preset}, {self.config.method}", lines
