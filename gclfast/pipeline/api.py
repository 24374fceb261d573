"""`run` and `evaluate`, which give Python the steps of the command."""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from gclfast.errors import InputError
from gclfast.models.epochs import outside_inference_mode
from gclfast.models.nodes.alignment import Earlier
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.models.nodes.inputs import GraphInput
from gclfast.models.whole_graphs.embedder import GraphEmbedder, Graphs
from gclfast.pipeline.answers.base import AnswerOptions
from gclfast.pipeline.job import Job
from gclfast.pipeline.leaks import without_label_copies
from gclfast.pipeline.request import Request
from gclfast.pipeline.result import Result
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import Json


def _names(keyword: str, names: Sequence[str] | None) -> list[str] | None:
    if names is not None and not isinstance(names, (Sequence, Set)):
        raise InputError(
            f"{keyword} must be a list of names, or left out. Features go with the graph, as in "
            "Graph.from_scipy(adjacency, features)."
        )
    if isinstance(names, str):
        return [names]
    return None if names is None else [*names]


def _job(model: object, data: Any, tasks: Sequence[str] | None, **more: Any) -> Job:
    if not isinstance(model, (NodeEmbedder, GraphEmbedder)):
        raise InputError(f"model must be a NodeEmbedder() or a GraphEmbedder(), got {model!r:.60}.")
    request = Request(model.noun, _names("tasks", tasks), **more)
    return Job(model, without_label_copies(model.as_data(data)), request)


@outside_inference_mode
def run(
    model: NodeEmbedder | GraphEmbedder,
    data: "GraphInput | Graphs",
    tasks: Sequence[str] | None = None,
    answers: Sequence[str] | None = (),
    runs: int = 1,
    *,
    top: int = 10,
    link_side: str = "source",
    label_rates: Sequence[float] = (),
    align_to: "Earlier | None" = None,
    name: str = "your data",
) -> Result:
    """Do what `gclfast train` does: train, score beside the controls, and find answers.

    Args:
        model: Only its settings and its parts are read. The result has a trained copy.
        data: What the model's `fit` takes. `read_graph` and `read_collection` read files.
        tasks: The scores, as for `evaluate`. An empty list skips them.
        answers: Any of "similar", "labels", "communities" and "links".
        runs: The scores are averaged over this many seeds, from the model's own on.
        top: The number of similar items, and of links, for each item.
        link_side: In a graph with two sides, whose links to suggest: "source" or "target".
        label_rates: For whole graphs, also score fine-tuning on these shares of the labels.
        align_to: Earlier embeddings of nodes, or their folder, to rotate the model onto.
        name: What the summary and the report call the data.

    Example:
        >>> graph = gclfast.load_dataset("synthetic", nodes=200)
        >>> model = gclfast.NodeEmbedder(width=16, epochs=2)
        >>> result = gclfast.run(model, graph, answers=["similar"])
        >>> result.answers["similar"].shape, result.metrics["preset"]
        ((2000, 3), 'best')
        >>> result.save("run")
    """
    asked = _names("answers", answers) or ()
    options = AnswerOptions(top, link_side)
    rates = [] if label_rates is None else np.ravel(label_rates).tolist()
    job = _job(
        model,
        data,
        tasks,
        answers=asked,
        runs=runs,
        options=options,
        label_rates=rates,
        align_to=align_to,
    )
    job.train()
    result = job.finish(str(name))
    for text in result.metrics["warnings"]:
        warn_caller(text)
    return result


@outside_inference_mode
def evaluate(
    model: NodeEmbedder | GraphEmbedder,
    data: "GraphInput | Graphs",
    tasks: Sequence[str] | None = None,
    *,
    runs: int = 1,
) -> dict[str, Json]:
    """Train copies of a model, and score them beside the controls. The model is left as it is.

    A score that does not beat a control gives a warning.

    Args:
        model: Only its settings and its parts are read, so it need not be fitted.
        data: What the model's `fit` takes. `Graph.from_scipy` joins a matrix with its labels.
        tasks: Any of "classes", "links" and "clusters"; the default is "classes" if there are
            labels, and else the other two. A collection has "classes" or "regression".
        runs: The copies take this many seeds, from the model's own on. An encoder that was
            passed in starts from its own weights in each.

    Returns:
        For each task, its part of the command's JSON: the measures in percent with `mean`, `std`
        and `runs`, and under `baselines` those of each control.

    Example:
        >>> graph = gclfast.load_dataset("synthetic", nodes=200)
        >>> model = gclfast.NodeEmbedder(width=16, epochs=2)
        >>> scores = gclfast.evaluate(model, graph, tasks=["classes", "links"])
        >>> list(scores["classes"]["accuracy"])
        ['mean', 'std', 'runs']
        >>> list(scores["links"]["baselines"])
        ['untrained', 'smoothed', 'adamic_adar', 'popularity']
    """
    if _names("tasks", tasks) == []:
        raise InputError("tasks must be a list of names, or left out.")
    job = _job(model, data, tasks, runs=runs)
    if not job.scorer.tasks:
        raise InputError(
            f"Nothing can be scored, because {' and '.join(job.scorer.unscored_because)}."
        )
    if not all(task.hides_data for task in job.scorer.tasks.values()):
        job.train_on_all(warns=True)
    job.train_for_tasks(warns=True)
    sections = job.score()[0]
    for text in job.warnings:
        warn_caller(text, RuntimeWarning)
    for text in (text for section in sections.values() for text in section.warnings):
        warn_caller(text)
    found = {name: sections[name].metrics for name in job.scorer.tasks}
    return {name: metrics.get(name, metrics) for name, metrics in found.items()}
