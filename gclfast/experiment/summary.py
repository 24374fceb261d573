"""An experiment's outcome as lines for the terminal."""

from gclfast.datasets.catalog import EXAMPLE, GENERATED_COLLECTION
from gclfast.evaluation.task import CONTROLS, Summary
from gclfast.experiment.base import AnyExperiment, Outcome
from gclfast.runtime.typing import Json


def data_name(metrics: Json) -> str:
    if metrics["dataset"] in ("synthetic", EXAMPLE, GENERATED_COLLECTION):
        return f"{metrics['dataset']} (generated data)"
    return metrics["dataset"]


def _certainty(facts: Json) -> str:
    low, high = facts["accuracy_interval"]
    return (
        f"95% interval {low:.0f}% to {high:.0f}%; "
        f"{facts['majority']:.1f}% for always the largest class"
    )


def accuracy_remark(metrics: Json) -> str | None:
    """Say how sure the accuracy is, if it comes from folds of few labels."""
    return _certainty(metrics) if "accuracy_interval" in metrics else None


def summary_lines(experiment: AnyExperiment, outcome: Outcome) -> list[str]:
    metrics = outcome.metrics
    sizes, method, remarks = experiment.describe(metrics)
    place, ranks = metrics["device"], experiment.ranks.count
    if ranks > 1:
        place += f" with {ranks} ranks"
    if metrics.get("precision") == "bf16":
        place += " in bf16"
    lines = [
        f"{data_name(metrics)}: {sizes}",
        f"{method}, {metrics['epochs']} epochs, {metrics['backend']} backend on {place}, "
        f"peak memory {metrics['peak_memory_mb']:,.0f} MB",
    ]
    if metrics["epochs"]:
        lines.append(f"loss {metrics['loss']:.4f}, {metrics['epoch_seconds']:.3f} s per epoch")
    lines += remarks + [line for task in experiment.tasks.values() for line in task.remarks()]
    for result in (result for section in outcome.sections for result in section.results):
        lines.append(_score_line(result.score.title, result.trained))
        if result.score.key == "accuracy" and (remark := accuracy_remark(metrics)):
            lines[-1] += f" ({remark})"
        lines += [_score_line(f"  {CONTROLS[k]}", found) for k, found in result.controls.items()]
    if experiment.scoring is not None and not experiment.tasks:
        lines += [f"not scored, because {cause}" for cause in experiment.obstacles]
    return lines + answer_lines(metrics)


def _score_line(title: str, found: Summary) -> str:
    return f"{title:<20} {found.mean:5.1f}%{found.text('+/-').partition('%')[2]}"


def _of_labels(facts: Json, is_scored: bool) -> str:
    """If the task `classes` has scored this same predictor, its accuracy is not given again."""
    text = f"{facts['predicted']:,} predicted"
    if "given" not in facts:
        return f"{text}, from the labels of the training run"
    text += f" from {facts['given']:,} given"
    source = "cross-validated"
    if "tested" in facts:
        source = f"on the {facts['tested']:,} test labels,"
    if "r2" in facts:
        return text if facts["r2"] is None else f"{text}; {source} R2 {facts['r2']:.3f}"
    if facts["accuracy"] is None:
        return f"{text}, which are too few to cross-validate"
    if is_scored:
        return f"{text}, by the classifier that was scored in 5 folds"
    return f"{text}; {source} accuracy {facts['accuracy']:.1f}% ({_certainty(facts)})"


def answer_remarks(metrics: Json) -> dict[str, str]:
    """Say how good each answer is."""
    remarks = {}
    for name, facts in metrics.get("answers", {}).items():
        if name == "labels":
            remarks[name] = _of_labels(facts, accuracy_remark(metrics) is not None)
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
