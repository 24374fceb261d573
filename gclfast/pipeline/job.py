"""The steps of a run: check, train with each seed, score, answer, and collect the metrics."""

import statistics
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.data.items import Items
from gclfast.models.checkpoints import Checkpoints
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.history import rising_loss_note
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.models.spectrum import spectrum_of
from gclfast.pipeline.fitting import watched_fit
from gclfast.pipeline.outcome import Training
from gclfast.pipeline.parts import WrittenParts, write_parts
from gclfast.pipeline.request import Request
from gclfast.pipeline.result import Result
from gclfast.pipeline.scoring import Scorer, Section
from gclfast.runtime.alerts import listing_warnings
from gclfast.runtime.devices import on_the_host
from gclfast.runtime.memory import peak_memory_mb
from gclfast.runtime.progress import progress
from gclfast.runtime.ranks import Shards, even_shares
from gclfast.runtime.typing import Json, Matrix

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings

_MOST_KEPT_VALUES = 1 << 27


def _common_metrics(name: str, data: Graph | Collection, model: AnyEmbedder) -> Json:
    metrics: Json = {"dataset": name}
    if data.notes:
        metrics["input_notes"] = [*data.notes]
    if isinstance(data, Collection):
        metrics["graphs"] = len(data)
    return metrics | {
        "nodes": data.node_count,
        "edges": data.edge_count,
        "features": model.schema.feature_count,
        **({"types": [*data.type_names]} if isinstance(data, Graph) and data.type_names else {}),
        "preset": model.preset,
        "backend": model.backend.name,
        "device": str(model.backend.device),
    }


def _training_metrics(models: list[AnyEmbedder]) -> Json:
    """Return the time of an epoch over all runs, and the other metrics of the first."""
    first = models[0]
    losses = [epoch.loss for epoch in first.history]
    seconds = [epoch.seconds for model in models for epoch in model.history]
    metrics = {
        "epochs": first.config.epochs,
        "epoch_seconds": statistics.median(seconds) if seconds else None,
        "loss": losses[-1] if losses else None,
        "loss_curve": losses,
        "config": asdict(first.config) | {"beta": first.config.loss().beta},
    }
    if (device := first.backend.device).type == "cuda":
        metrics["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(device) / 1e6
    return metrics


@on_the_host()
def _answered(
    model: AnyEmbedder, embedded: "Callable[[], Embeddings]", request: Request
) -> "tuple[dict[str, DataFrame], Json]":
    """Return the answers, and the metrics that say how good they are."""
    if not request.answers:
        return {}, {}
    embeddings, wanted = embedded(), request.wanted_answers
    found = {name: wanted[name].find(embeddings, model, request.options) for name in wanted}
    return found, {"answers": {name: frame.attrs for name, frame in found.items()}}


def applied(
    model: AnyEmbedder, data: Graph | Collection, request: Request, name: str, model_name: str
) -> Result:
    """Embed and answer with a model that is trained already. The names go into the metrics."""
    items = Items.of(data)
    request.require_answerable(items, model)
    with listing_warnings() as warnings:
        with progress("embedding"):
            values = model.transform(data).cpu().numpy()
        embedded = cache(partial(model.as_embeddings, values, data, verbose=True))
        answers, quality = _answered(model, embedded, request)
    factors = model.factor_table(data, values)
    metrics = _common_metrics(name, data, model) | quality
    metrics |= {"model": model_name, "peak_memory_mb": peak_memory_mb(), "warnings": warnings}
    return Result(model, items, values, factors, answers, metrics, None, embedded)


class Job:
    """Trains copies of a model, with the seeds from its own on. Call `train`, and then `finish`.

    Building a job refuses whatever can be refused before training.
    """

    def __init__(self, model: AnyEmbedder, data: Graph | Collection, request: Request) -> None:
        self.model, self.warnings = model.for_this_machine()
        self.data, self._request = data, request
        self._seeds = range(model.config.seed, model.config.seed + request.runs)
        self.scorer = Scorer(self.model, data, request)
        needs = [task.check(data) for task in self.scorer.tasks.values()]
        self._estimated_bytes = max([self.model.require_memory(data), *needs])
        if request.answers:
            request.require_answerable(self.items, self.model)
        self._anchors = None
        if request.align_to is not None and isinstance(model, NodeEmbedder):
            self._anchors = model.anchors(request.align_to, model.as_data(data))
        self._models: list[AnyEmbedder] = []
        self._own_rows: torch.Tensor | None = None  # The first model's fit has left these.
        self._parts: WrittenParts | None = None
        self._task_models: dict[str, list[AnyEmbedder]] = {}
        self._task_rows: dict[str, Matrix] = {}
        # A large embedding would take its memory while the other models train and are scored.
        self._is_small = data.node_count * self.model.config.width <= _MOST_KEPT_VALUES

    @cached_property
    def items(self) -> Items:
        return Items.of(self.data)

    def _copy(self, seed: int, warns: bool) -> AnyEmbedder:
        model = self.model.with_params({"seed": seed, "verbose": False})
        # The memory has been checked. A later look would count what is free to be reused.
        model.checks_memory, model.warns = False, warns
        return model

    def train(self, checkpoints: Checkpoints | None = None) -> None:
        self.train_on_all(checkpoints)
        self.train_for_tasks()

    def train_on_all(self, checkpoints: Checkpoints | None = None, warns: bool = False) -> None:
        self._models = [self._copy(seed, warns) for seed in self._seeds]
        is_last = not self.scorer.tasks and self._request.runs == 1
        keeps_rows = self._is_small or is_last or self.model.ranks.count > 1
        for model in self._models:
            embeds = keeps_rows and model is self._models[0]
            if (rows := watched_fit(model, self.data, checkpoints, embeds=embeds)) is not None:
                self._own_rows = rows

    def train_for_tasks(self, warns: bool = False) -> None:
        """Train the models of the tasks that hide some of the data. They have no checkpoints."""
        for name, task in self.scorer.tasks.items():
            for seed in self._seeds if task.hides_data else ():
                task.prepare(self.data, seed)
                model = self._copy(seed, warns)
                embeds = self._is_small and seed == self._seeds[0] and model.ranks.count == 1
                rows = watched_fit(model, task.visible(self.data), None, f" for {name}", embeds)
                if rows is not None:
                    self._task_rows[name] = rows.cpu().numpy()
                self._task_models.setdefault(name, []).append(model)

    def collect(self, parts_folder: Path | None) -> None:
        """Bring the ranks' rows together, as files in a folder that all see, or else on rank 0.

        Scores and answers need them on rank 0 in any case. All ranks must call this.
        """
        ranks, rows = self.model.ranks, self._own_rows
        if rows is None or ranks.group is None:
            return
        shards = Shards(ranks, even_shares(self.data.node_count, ranks.count))
        if parts_folder is not None and self._anchors is None:
            self._parts = write_parts(parts_folder, self.items, rows, shards)
        is_needed = self._parts is None or self.scorer.tasks or self._request.answers
        self._own_rows = ranks.at_leader(rows, shards.lengths) if is_needed else None

    def score(self) -> tuple[dict[str, Section], "Matrix | None"]:
        rows = None if self._own_rows is None else self._own_rows.cpu().numpy()
        self._own_rows = None
        return self.scorer.score(self._models, self._task_models, rows, self._task_rows)

    def finish(self, name: str, peak_elsewhere_mb: float = 0) -> Result:
        """Score and answer in this process alone. Another rank may have had a higher peak."""
        model, data = self._models[0], self.data
        (sections, values), parts = self.score(), self._parts
        is_sample = values is None and parts is not None
        if values is None and parts is not None:
            values = parts.sample
        if values is None:
            with progress("embedding"):
                values = model.transform(data).cpu().numpy()
        spectrum, description = spectrum_of(values), model.describe(data, values)
        if self._anchors is not None and isinstance(model, NodeEmbedder):
            cosine, count = (
                model.align(self._anchors, torch.from_numpy(values)),
                self._anchors.shared,
            )
            values = model.aligned(torch.from_numpy(values).to(model.backend.device)).cpu().numpy()
            description.metrics["alignment"] = {"nodes": count, "cosine": cosine}
            description.remarks.append(
                f"aligned by {count:,} nodes, whose mean cosine with their earlier vectors is "
                f"{cosine:.3f}"
            )
        known = parts.first_column if parts is not None and is_sample else values
        found = {k: v for task in self.scorer.tasks.values() for k, v in task.for_answers().items()}
        embedded = cache(partial(model.as_embeddings, known, data, verbose=True, **found))
        with listing_warnings() as about_answers:
            answers, quality = _answered(model, embedded, self._request)

        rising = (rising_loss_note(each.history) for each in self._models)
        warnings = [*self.warnings, model.collapse_note(spectrum)]
        warnings += [text for section in sections.values() for text in section.warnings]
        warnings += [next(filter(None, rising), None), *about_answers]
        metrics = _common_metrics(name, data, model) | description.metrics
        metrics |= _training_metrics(self._models)
        for section in sections.values():
            metrics |= section.metrics
        metrics |= quality | {
            "effective_rank": spectrum.effective_rank,
            "estimated_memory_mb": self._estimated_bytes / 1e6,
            "peak_memory_mb": max(peak_memory_mb(), peak_elsewhere_mb),
            "warnings": [text for text in warnings if text],
        }
        training = Training(
            f"preset {model.preset}, {description.method}",
            description.remarks,
            [*sections.values()],
            [] if self.scorer.tasks else self.scorer.unscored_because,
            [[epoch.loss for epoch in each.history] for each in self._models],
        )
        model.checks_memory = model.warns = True  # The user may go on with it.
        factors = model.factor_table(data, values)
        return Result(
            model,
            self.items,
            values,
            factors,
            answers,
            metrics,
            training,
            embedded,
            parts.files if parts else (),
        )
