"""Scores trained models by the tasks that were asked for, beside each task's controls."""

from collections import defaultdict
from typing import Any, NamedTuple

from gclfast.errors import InputError
from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.request import TASKS, Request
from gclfast.runtime.devices import on_the_host
from gclfast.runtime.progress import Meter, progress
from gclfast.runtime.typing import Json, Matrix
from gclfast.scores.task import Comparison, Score, Scoring, Summary, Task

# The scores are kept by task, by input and by run.
_Found = dict[str, dict[str, list[list[Score]]]]


class Section(NamedTuple):
    """One task's results. Without any, `method` says why."""

    heading: str
    method: str
    results: list[Comparison]
    remarks: list[str]
    metrics: Json
    warnings: list[str]


def _wanted_tasks(model: AnyEmbedder, data: Any, request: Request) -> dict[str, Task]:
    scoring = Scoring([*dict.fromkeys(request.label_rates)], answers=request.answers)
    types = TASKS[model.noun]
    tasks = {name: types[name](model.config, model.backend, scoring) for name in types}
    if not request.tasks:
        with_answers = {answer.task for answer in request.wanted_answers.values()}
        return {k: task for k, task in tasks.items() if task.by_default(data) or k in with_answers}
    for name in request.tasks:
        if cause := tasks[name].why_unscorable(data):
            raise InputError(f"The task {name} cannot be scored, because {cause}.")
    return {name: tasks[name] for name in request.tasks}


def _results(found: dict[str, list[list[Score]]]) -> list[Comparison]:
    """Turn each input's scores in each run into a result for each measure."""
    results = []
    for place, score in enumerate(found["trained"][0]):
        summaries = {k: Summary([run[place].value for run in runs]) for k, runs in found.items()}
        results.append(Comparison(score, summaries.pop("trained"), summaries))
    return results


def _input(name: str, model: AnyEmbedder, data: Any) -> tuple[Matrix, AnyEmbedder | None]:
    """Return the rows of a control or of the trained model, and the model that made them."""
    if name == "untrained":
        model = model.untrained_twin()
        return model.fit_transform(data).cpu().numpy(), model
    elif name != "trained":
        return model.control(name, data), None
    return model.transform(data).cpu().numpy(), model


class Scorer:
    """`tasks` are those of the wanted ones that the data allows."""

    def __init__(self, model: AnyEmbedder, data: Any, request: Request) -> None:
        self._data, self._runs = data, request.runs
        self._wanted = _wanted_tasks(model, data, request)
        scores = request.tasks is None or len(request.tasks) > 0
        causes = {name: task.why_unscorable(data) for name, task in self._wanted.items()}
        self.tasks = {k: task for k, task in self._wanted.items() if scores and not causes[k]}
        self.unscored_because = [cause for cause in causes.values() if scores and cause]

    def _score_run(
        self,
        names: list[str],
        model: AnyEmbedder,
        found: _Found,
        meter: Meter,
        known: "Matrix | None" = None,
    ) -> Any:
        """Score tasks that see the same data, one input at a time. Return the model's rows."""
        tasks = {name: self.tasks[name] for name in names}
        for task in tasks.values():
            task.prepare(self._data, model.config.seed)
        data = tasks[names[0]].visible(self._data)
        controls = dict.fromkeys(control for task in tasks.values() for control in task.controls)
        for control in (*controls, "trained"):
            is_known = control == "trained" and known is not None
            rows, source = (known, model) if is_known else _input(control, model, data)
            for name, task in tasks.items():
                if control in (*task.controls, "trained"):
                    found[name][control].insert(0, on_the_host()(task.score)(rows, source))
                    meter.done += 1
            if control != "trained":
                del rows
        for name, task in tasks.items():
            for method, scores in on_the_host()(task.other_methods)().items():
                found[name][method].insert(0, scores)
        return rows

    def score(
        self,
        models: list[AnyEmbedder],
        own_models: dict[str, list[AnyEmbedder]],
        known: "Matrix | None",
        own_rows: dict[str, Matrix],
    ) -> tuple[dict[str, Section], "Matrix | None"]:
        """Return each wanted task's section, and the first model's rows if a task read them.

        A task that hides some of the data scores its `own_models` in place of the `models`.
        The first model's rows may be `known` already, as may those of a task's first model.
        """
        found: _Found = {name: defaultdict(list) for name in self.tasks}
        steps = self._runs * sum(len(task.controls) + 1 for task in self.tasks.values())
        sharing, rows = [name for name in self.tasks if name not in own_models], known
        with progress("scoring", steps, "score") as meter:
            for name, own in own_models.items():
                for model in reversed(own):
                    ready = own_rows.pop(name, None) if model is own[0] else None
                    self._score_run([name], model, found, meter, ready)
            # The first run comes last, so that only its embeddings need to be kept.
            for model in reversed(models) if sharing else ():
                del rows
                rows = self._score_run(
                    sharing, model, found, meter, known if model is models[0] else None
                )
        return {k: self._section(task, found.get(k)) for k, task in self._wanted.items()}, rows

    def _section(self, task: Task, found: dict[str, list[list[Score]]] | None) -> Section:
        if found is None:
            cause = task.why_unscorable(self._data) or "scoring was turned off"
            return Section(task.heading, f"Not measured, because {cause}.", [], [], {}, [])
        results = _results(found)
        runs = f"over {self._runs} runs" if self._runs > 1 else "in one run"
        return Section(
            task.heading,
            f"{task.method()}, {runs}.",
            [result for result in results if result.score.shown],
            task.remarks(),
            task.as_json(results),
            task.warnings(results),
        )
