"""An experiment's outcome as lines for the terminal."""

from gclfast.datasets.catalog import EXAMPLE, GENERATED_COLLECTION
from gclfast.evaluation.task import CONTROLS
from gclfast.experiment.base import AnyExperiment, Outcome
from gclfast.runtime.typing import Json


def data_name(metrics: Json) -> str:
    generated = metrics["dataset"] in ("synthetic", EXAMPLE, GENERATED_COLLECTION)
    return metrics["dataset"] + " (generated data)" * generated


def summary_lines(experiment: AnyExperiment, outcome: Outcome) -> list[str]:
    metrics = outcome.metrics
    sizes, method, remarks = experiment.describe(metrics)
    place, ranks = metrics["device"], experiment.ranks.count
    place += f" with {ranks} ranks" * (ranks > 1) + " in bf16" * (
        metrics.get("precision") == "bf16"
    )
    lines = [
        f"{data_name(metrics)}: {sizes}",
        f"{method}, {metrics['epochs']} epochs, {metrics['backend']} backend on {place}, "
        f"peak memory {metrics['peak_memory_mb']:,.0f} MB",
    ]
    if metrics["epochs"]:
        lines.append(f"loss {metrics['loss']:.4f}, {metrics['epoch_seconds']:.3f} s per epoch")
    lines += remarks + [line for task in experiment.tasks.values() for line in task.remarks()]
    for result in (result for section in outcome.sections for result in section.results):
        controls = ((f"  {CONTROLS[name]}", found) for name, found in result.controls.items())
        for title, found in ((result.score.title, result.trained), *controls):
            lines.append(f"{title:<20} {found.mean:5.1f}%{found.text('+/-').partition('%')[2]}")
    return lines + answer_lines(metrics)


def _of_labels(facts: Json) -> str:
    text = f"{facts['predicted']:,} predicted"
    if "given" not in facts:
        return f"{text}, from the labels of the training run"
    text += f" from {facts['given']:,} given"
    if facts.get("r2") is not None:
        return f"{text}; cross-validated R2 {facts['r2']:.3f}"
    if facts.get("accuracy") is None:
        return f"{text}, which are too few to cross-validate"
    guess = f"{facts['majority']:.1f}% for always the largest class"
    return f"{text}; cross-validated accuracy {facts['accuracy']:.1f}% ({guess})"


def answer_remarks(metrics: Json) -> dict[str, str]:
    """Say how good each answer is."""
    remarks = {}
    for name, facts in metrics.get("answers", {}).items():
        if name == "labels":
            remarks[name] = _of_labels(facts)
        elif name == "communities":
            score = (
                "" if facts["modularity"] is None else f", modularity {facts['modularity']:.1f}%"
            )
            remarks[name] = f"{facts['count']:,} found{score}"
        elif facts["search_recall"] is None:
            remarks[name] = "by an exact search"
        else:
            remarks[name] = (
                f"by a search that finds {facts['search_recall']:.1%} of the exact answers"
            )
    return remarks


def answer_lines(metrics: Json) -> list[str]:
    return [f"{name}: {remark}" for name, remark in answer_remarks(metrics).items()]
