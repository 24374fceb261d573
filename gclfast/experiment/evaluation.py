"""Scores an embedder's settings from Python, as the command does."""

from collections.abc import Sequence

from gclfast.errors import InputError, require_integer
from gclfast.evaluation.task import Scoring
from gclfast.experiment.base import AnyExperiment
from gclfast.experiment.graphs import GraphExperiment
from gclfast.experiment.nodes import NodeExperiment
from gclfast.graphs.embedder import GraphEmbedder, Graphs, as_collection
from gclfast.nodes.embedder import NodeEmbedder
from gclfast.nodes.inputs import GraphInput, as_graph
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.typing import Json
from gclfast.training.epochs import outside_inference_mode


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
        >>> 0 < scores["classes"]["accuracy"]["mean"] <= 100
        True
        >>> list(scores["links"]["baselines"])
        ['untrained', 'smoothed', 'adamic_adar']
    """
    require_integer("runs", runs, 1)
    if tasks is not None and not (isinstance(tasks, Sequence) and tasks):
        raise InputError(
            "tasks must be a list of names, or left out. Features go with the graph, as in "
            "Graph.from_scipy(adjacency, features)."
        )
    scoring = Scoring(tasks=[tasks] if isinstance(tasks, str) else [*(tasks or ())])
    experiment: AnyExperiment
    if isinstance(model, NodeEmbedder):
        model.require_parts()
        experiment = NodeExperiment(as_graph(data), model.config, runs, scoring, model.ranks)
        experiment.parts = model.parts
    elif isinstance(model, GraphEmbedder):
        experiment = GraphExperiment(as_collection(data), model.config, runs, scoring)
    else:
        raise InputError(
            f"model must be a NodeEmbedder or a GraphEmbedder, got a {type(model).__name__}."
        )
    if not experiment.tasks:
        raise InputError(f"Nothing can be scored, because {' and '.join(experiment.obstacles)}.")
    experiment.warns_in_fits = True
    experiment.check()
    sees_all = not all(task.hides_data for task in experiment.tasks.values())
    models: list = experiment.train() if sees_all else []
    experiment.train_for_tasks()
    results, scores = experiment.score(models)[0], {}
    for name, task in experiment.tasks.items():
        found = task.as_json(results[name])
        scores[name] = found.get(name, found)
        for warning in task.warnings(results[name]):
            warn_caller(warning)
    return scores
