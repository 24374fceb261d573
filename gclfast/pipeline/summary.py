"""Puts a run's outcome into words: all of the terminal's lines, and some of the report's."""

from gclfast.datasets.catalog import EXAMPLE, GENERATED_COLLECTION
from gclfast.pipeline.answers import ANSWERS
from gclfast.pipeline.answers.labels import certainty
from gclfast.pipeline.outcome import Outcome, Training
from gclfast.runtime.typing import Json
from gclfast.scores.task import CONTROLS, Summary


def data_name(metrics: Json) -> str:
    if metrics["dataset"] in ("synthetic", EXAMPLE, GENERATED_COLLECTION):
        return f"{metrics['dataset']} (generated data)"
    return metrics["dataset"]


def data_sizes(metrics: Json) -> str:
    counted = [key for key in ("graphs", "nodes", "edges", "features") if key in metrics]
    text = ", ".join(f"{metrics[key]:,} {key}" for key in counted)
    return f"{text} ({metrics['node_features']})" if "node_features" in metrics else text


def accuracy_remark(metrics: Json) -> str | None:
    """Say how sure the accuracy is, if it comes from folds of few labels."""
    return certainty(metrics) if "accuracy_interval" in metrics else None


def answer_remarks(metrics: Json) -> dict[str, str]:
    """Say how good each answer is."""
    found = metrics.get("answers", {})
    return {name: ANSWERS[name].remark(facts, metrics) for name, facts in found.items()}


def _score_line(title: str, found: Summary) -> str:
    return f"{title:<20} {found.mean:5.1f}%{found.text('+/-').partition('%')[2]}"


def _training_lines(metrics: Json, training: Training) -> list[str]:
    place = metrics["device"]
    if (ranks := metrics.get("ranks", 1)) > 1:
        place += f" with {ranks} ranks"
    if metrics.get("precision") == "bf16":
        place += " in bf16"
    lines = [
        f"{data_name(metrics)}: {data_sizes(metrics)}",
        f"{training.method}, {metrics['epochs']} epochs, {metrics['backend']} backend on {place}, "
        f"peak memory {metrics['peak_memory_mb']:,.0f} MB",
    ]
    if metrics["epochs"]:
        lines.append(f"loss {metrics['loss']:.4f}, {metrics['epoch_seconds']:.3f} s per epoch")
    lines += training.remarks + [line for section in training.sections for line in section.remarks]
    for result in (result for section in training.sections for result in section.results):
        lines.append(_score_line(result.score.title, result.trained))
        if result.score.key == "accuracy" and (remark := accuracy_remark(metrics)):
            lines[-1] += f" ({remark})"
        lines += [_score_line(f"  {CONTROLS[k]}", found) for k, found in result.controls.items()]
    return lines + [f"not scored, because {cause}" for cause in training.unscored_because]


def summary_lines(outcome: Outcome) -> list[str]:
    lines = [] if outcome.training is None else _training_lines(outcome.metrics, outcome.training)
    return lines + [f"{name}: {text}" for name, text in answer_remarks(outcome.metrics).items()]
