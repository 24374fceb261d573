"""The one path of an experiment: check, train with several seeds, score beside controls, warn."""

import statistics
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, cast

import numpy as np
import torch

from gclfast.data.items import Items
from gclfast.errors import InputError, option, require_choice
from gclfast.evaluation.task import Data, Result, Score, Scoring, Summary, Task
from gclfast.experiment.fitting import watched_fit
from gclfast.runtime.memory import peak_memory_mb
from gclfast.runtime.progress import Meter, progress
from gclfast.runtime.ranks import Ranks
from gclfast.runtime.typing import Json, Matrix
from gclfast.training.checkpoints import Checkpoints
from gclfast.training.embedder import AnyEmbedder
from gclfast.training.history import rising_loss_note
from gclfast.training.settings import AnyConfig
from gclfast.training.spectrum import spectrum_of

Model = TypeVar("Model", bound=AnyEmbedder)
# The scores are kept by task, by input and by run.
_Found = dict[str, dict[str, list[list[Score]]]]


class Section(NamedTuple):
    """A task's results as people see them. Without results, `remark` says why."""

    heading: str
    remark: str
    results: list[Result]


class Outcome(NamedTuple):
    metrics: Json
    sections: list[Section]
    embeddings: np.ndarray  # These are the first run's.
    models: list[AnyEmbedder]


class Experiment(ABC, Generic[Data, AnyConfig, Model]):
    """The runs use the seeds from `config.seed` on. With `scoring` None, nothing is scored."""

    task_types: ClassVar[Mapping[str, type[Task]]]
    # A command lists the fits' warnings in its outcome, and Python gets them as they arise.
    warns_in_fits = False

    def __init__(
        self,
        data: Data,
        config: AnyConfig,
        runs: int = 1,
        scoring: Scoring | None = None,
        ranks: Ranks | None = None,
        preset: str = "paper",
    ) -> None:
        self.preset = preset  # It only names the settings, all of which `config` has.
        self.data, self.config, self.scoring, self.ranks = data, config, scoring, ranks or Ranks()
        self.configs = [replace(config, seed=config.seed + run) for run in range(runs)]
        self.backend = self.model(config, Ranks()).backend
        self._wanted = self._chosen(scoring or Scoring())
        self.tasks = {
            name: task for name, task in self._wanted.items() if scoring and not task.obstacle(data)
        }
        # These are the models of the tasks that hide some of the data, by the task's name.
        self._own_models: dict[str, list[Model]] = {}
        self._estimated_bytes = 0.0

    def _chosen(self, scoring: Scoring) -> dict[str, Task[Data, AnyConfig]]:
        for name in scoring.tasks:
            require_choice(f"Each of {option('tasks')}", name, self.task_types)
        tasks = {k: kind(self.config, self.backend, scoring) for k, kind in self.task_types.items()}
        if not scoring.tasks:
            return {
                name: task
                for name, task in tasks.items()
                if task.by_default(self.data) or name in scoring.extra_tasks
            }
        for name in scoring.tasks:
            if cause := tasks[name].obstacle(self.data):
                raise InputError(f"The task {name} cannot be scored, because {cause}.")
        return {name: tasks[name] for name in scoring.tasks}

    @property
    def obstacles(self) -> list[str]:
        return [cause for task in self._wanted.values() if (cause := task.obstacle(self.data))]

    @cached_property
    def items(self) -> Items:
        return Items.of(cast(Any, self.data))

    @abstractmethod
    def model(self, config: AnyConfig, ranks: Ranks) -> Model:
        """Return an embedder that has not been fitted."""

    @abstractmethod
    def require_memory(self) -> float:
        """Return the bytes that training and embedding will peak at, or refuse a job too large."""

    @abstractmethod
    def weight_bytes(self) -> int: ...

    @abstractmethod
    def features(self, control: str, data: Data) -> Matrix:
        """Return the rows of a control that has no encoder."""

    @abstractmethod
    def own_metrics(self, model: Model, embeddings: np.ndarray) -> Json:
        """Return the metrics that only this kind of experiment has."""

    @abstractmethod
    def describe(self, metrics: Json) -> tuple[str, str, list[str]]:
        """Return the data's sizes, the method's name, and any further lines for the terminal."""

    def check(self) -> None:
        """Refuse whatever can be refused before training."""
        needs = [self.require_memory(), *(task.check(self.data) for task in self.tasks.values())]
        self._estimated_bytes = max(needs)

    def _checked_model(self, config: AnyConfig, ranks: Ranks) -> Model:
        model = self.model(config, ranks)
        # `check` has looked. A later look would count freed memory that is about to be reused.
        model.checks_memory, model.warns = False, self.warns_in_fits
        return model

    def train(self, checkpoints: Checkpoints | None = None) -> list[Model]:
        """Return each run's model of all the data."""
        models = [self._checked_model(config, self.ranks) for config in self.configs]
        for model in models:
            watched_fit(model, self.data, checkpoints, self.ranks)
        return models

    def train_for_tasks(self) -> None:
        """Train the models that must not see all the data. They have no checkpoints."""
        for name, task in self.tasks.items():
            for config in self.configs if task.hides_data else ():
                task.prepare(self.data, config.seed)
                model = self._checked_model(config, self.ranks)
                watched_fit(model, task.visible(self.data), None, self.ranks, f" for {name}")
                self._own_models.setdefault(name, []).append(model)

    def _input(self, name: str, model: Model, data: Data) -> tuple[Matrix, Model | None]:
        """Return the rows of a control or of the trained model, and the model that made them."""
        if name == "untrained":
            model = self._checked_model(replace(model.config, epochs=0), Ranks()).fit(data)
        elif name != "trained":
            return self.features(name, data), None
        return model.transform(data).cpu().numpy(), model

    def _score_run(self, names: list[str], model: Model, found: _Found, meter: Meter) -> Matrix:
        """Score tasks that see the same data, one input at a time. Return the model's rows."""
        tasks = {name: self.tasks[name] for name in names}
        for task in tasks.values():
            task.prepare(self.data, model.config.seed)
        data = tasks[names[0]].visible(self.data)
        controls = dict.fromkeys(control for task in tasks.values() for control in task.controls)
        for control in (*controls, "trained"):
            rows, source = self._input(control, model, data)
            for name, task in tasks.items():
                if control in (*task.controls, "trained"):
                    found[name][control].insert(0, task.score(rows, source))
                    meter.done += 1
            if control != "trained":
                del rows
        for name, task in tasks.items():
            for rival, scores in task.rivals().items():
                found[name][rival].insert(0, scores)
        return rows

    def score(self, models: list[Model]) -> tuple[dict[str, list[Result]], "Matrix | None"]:
        """Return each task's results, and the first of `models`' embeddings if a task read them."""
        found: _Found = {name: defaultdict(list) for name in self.tasks}
        steps = len(self.configs) * sum(len(task.controls) + 1 for task in self.tasks.values())
        sharing, rows = [name for name, task in self.tasks.items() if not task.hides_data], None
        with progress("scoring", steps, "score") as meter:
            for name, own_models in self._own_models.items():
                for model in reversed(own_models):
                    self._score_run([name], model, found, meter)
            # The first run comes last, so that only its embeddings need to be kept.
            for model in reversed(models) if sharing else ():
                del rows
                rows = self._score_run(sharing, model, found, meter)
        return {name: _results(runs) for name, runs in found.items()}, rows

    def assess(self, models: list[Model], peak_elsewhere_mb: float = 0) -> Outcome:
        """Score the models in this process alone. Another rank may have had a higher peak."""
        first = models[0]
        results, rows = self.score(models)
        with progress("embedding"):
            embeddings = self._input("trained", first, self.data)[0] if rows is None else rows
        spectrum = spectrum_of(embeddings)
        metrics = self.own_metrics(first, embeddings) | _training_metrics(models)
        warnings = [first.collapse_note(spectrum)]
        for name, task in self.tasks.items():
            metrics |= task.as_json(results[name])
            warnings += task.warnings(results[name])
        warnings.append(next(filter(None, (rising_loss_note(m.history) for m in models)), None))
        metrics |= {
            "effective_rank": spectrum.effective_rank,
            "estimated_memory_mb": self._estimated_bytes / 1e6,
            "peak_memory_mb": max(peak_memory_mb(), peak_elsewhere_mb),
            "warnings": [warning for warning in warnings if warning],
        }
        if (device := self.backend.device).type == "cuda":
            metrics["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(device) / 1e6
        sections = [self._section(task, results.get(name)) for name, task in self._wanted.items()]
        return Outcome(metrics, sections, embeddings, [*models])

    def _section(self, task: Task[Data, AnyConfig], results: list[Result] | None) -> Section:
        if results is None:
            cause = task.obstacle(self.data) or "scoring was turned off"
            return Section(task.heading, f"Not measured, because {cause}.", [])
        runs = f"over {len(self.configs)} runs" if len(self.configs) > 1 else "in one run"
        shown = [result for result in results if result.score.shown]
        return Section(task.heading, f"{task.method()}, {runs}.", shown)


AnyExperiment = Experiment[Any, Any, Any]


def _results(found: dict[str, list[list[Score]]]) -> list[Result]:
    """Turn each input's scores in each run into a result for each measure."""
    results = []
    for place, score in enumerate(found["trained"][0]):
        summaries = {k: Summary([run[place].value for run in runs]) for k, runs in found.items()}
        results.append(Result(score, summaries.pop("trained"), summaries))
    return results


def _training_metrics(models: list[Model]) -> Json:
    """Return the time of an epoch over all runs, and the other metrics of the first."""
    first = models[0]
    losses = [epoch.loss for epoch in first.history]
    seconds = [epoch.seconds for model in models for epoch in model.history]
    return {
        "preset": first.preset,
        "backend": first.backend.name,
        "device": str(first.backend.device),
        "epochs": first.config.epochs,
        "epoch_seconds": statistics.median(seconds) if seconds else None,
        "loss": losses[-1] if losses else None,
        "loss_curve": losses,
        "config": asdict(first.config) | {"beta": first.config.loss().beta},
    }
