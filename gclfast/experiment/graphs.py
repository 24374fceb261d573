"""What an experiment on a collection of graphs has of its own."""

from dataclasses import asdict, replace
from functools import cached_property

import numpy as np

from gclfast.data.collection import Collection
from gclfast.experiment.base import Experiment
from gclfast.graphs import factors, footprint
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.controls import control_rows
from gclfast.graphs.embedder import GraphEmbedder
from gclfast.graphs.encoding import Encoding
from gclfast.graphs.tasks import TASKS
from gclfast.runtime.ranks import Ranks
from gclfast.runtime.typing import Json, Matrix


class GraphExperiment(Experiment[Collection, GraphConfig, GraphEmbedder]):
    task_types = TASKS

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding.fitted(self.data, self.config.node_features)

    def model(self, config: GraphConfig, ranks: Ranks) -> GraphEmbedder:
        return GraphEmbedder(preset=self.preset, **asdict(config))

    def require_memory(self) -> float:
        # Each seed draws its own batches, and fine-tuning trains even an untrained encoder.
        epochs = self.config.epochs or int(bool(self.scoring and self.scoring.label_rates))
        return max(
            footprint.require_memory_to_fit(
                self.data, self._encoding, replace(config, epochs=epochs), self.backend
            )
            for config in self.configs
        )

    def weight_bytes(self) -> int:
        return footprint.weight_bytes(self._encoding, self.config)

    def features(self, control: str, data: Collection) -> Matrix:
        return control_rows(control, data, self.config, self.backend)

    def own_metrics(self, model: GraphEmbedder, embeddings: np.ndarray) -> Json:
        embeddings = factors.blocks(model, self.data, embeddings)
        shares = factors.probabilities(model, embeddings)
        between = factors.factor_correlations(embeddings, self.config.factors, self.backend.name)
        return {
            "features": model.schema.feature_count,
            "node_features": model.schema.source,
            "factor_shares": None if shares is None else shares.mean(0).tolist(),
            "factor_correlations": None if between is None else between.tolist(),
        }

    def describe(self, metrics: Json) -> tuple[str, str, list[str]]:
        sizes = (
            "{graphs:,} graphs, {nodes:,} nodes, {edges:,} edges, {features:,} features "
            "({node_features})".format_map(metrics)
        )
        shares = " ".join(f"{share:.2f}" for share in metrics["factor_shares"] or ())
        lines = [f"mean p(k|G) {shares}"] if shares else []
        method = f"preset {self.preset}, DGCL with K = {self.config.factors}"
        if self.config.readout == "blend":
            method += " and pattern counts"
        return sizes, method, lines
