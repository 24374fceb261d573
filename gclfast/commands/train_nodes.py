"""Train node embeddings without labels, and score them with a linear probe.

The graph is a named data set (karate by default), or your own files from --edges on.
A named data set has its own preset, which replaces the defaults shown here; a flag overrides both.
"""

import argparse
from pathlib import Path
from typing import Any

from gclfast.backend import resolve_device
from gclfast.commands import output, results, source
from gclfast.commands.errors import Parser
from gclfast.commands.flags import add_setting_flags, given_settings
from gclfast.data.graph import Graph
from gclfast.memory import peak_memory_mb, require_memory
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.experiment import Outcome, run_experiment
from gclfast.nodes.presets import PRESETS, preset_config
from gclfast.report.advice import warnings_for
from gclfast.report.geometry import spectrum_of
from gclfast.saving.checkpoints import Checkpoints, graph_digest


def parser() -> Parser:
    parser = Parser("train", __doc__)
    data = source.add_flags(parser, training=True)
    data.add_argument(
        "--preset",
        default="paper",
        metavar="NAME",
        help=f"a named data set's settings: {', '.join(PRESETS)} (default: paper)",
    )
    add_setting_flags(parser, NodeConfig)
    results.add_flags(parser, "the linear probe")
    return parser


def _describe(metrics: dict[str, Any]) -> list[str]:
    config = metrics["config"]
    generated = " (generated data)" if metrics["dataset"] == "synthetic" else ""
    lines = [
        f"{metrics['dataset']}{generated}: {metrics['nodes']:,} nodes, {metrics['edges']:,} edges, "
        f"{metrics['features']:,} features",
        f"{config['consistency']}-{config['decorrelation']}, {metrics['epochs']} epochs, "
        f"{metrics['backend']} backend on {metrics['device']}, "
        f"peak memory {metrics['peak_memory_mb']:,.0f} MB",
    ]
    if metrics["subset"]:
        lines.append(f"the consistency term samples {metrics['subset']:,} nodes each epoch")
    if metrics["epochs"]:
        lines.append(f"loss {metrics['loss']:.4f}, {metrics['epoch_seconds']:.3f} s per epoch")
    if "accuracy" in metrics:
        lines += results.score_lines("test accuracy", metrics["accuracy"], metrics["baselines"])
    return lines


def _require_room(graph: Graph, config: NodeConfig, out: Path | None) -> None:
    weights = (graph.feature_count + (config.layers - 1) * config.width) * config.width
    if resolve_device(config.device).type == "cpu":
        # Two views and their gradients; the weights, their gradients and Adam's two moments.
        needed = 4 * 4 * (graph.node_count * config.width + weights)
        sizes = f"{graph.node_count:,} nodes with {graph.feature_count:,} features"
        require_memory(
            needed, f"Out of memory: training on {sizes}", "Try a smaller --width or graph."
        )
    if out is not None:
        size = output.least_bytes(graph.node_count, config.width) + 4 * weights
        output.require_writable(out, size=size)


def _write(out: Path, graph: Graph, outcome: Outcome, metrics: dict[str, Any]) -> None:
    from gclfast.report.page import report_page  # Loads matplotlib.

    page = report_page(graph, outcome.embeddings, metrics, outcome.loss_curves)
    with results.writing(out, metrics, outcome.model.saved_form(), page) as folder:
        output.write_embeddings(folder, graph.node_ids, outcome.embeddings)


def _run(
    arguments: argparse.Namespace, graph: Graph, config: NodeConfig, checkpoints: Checkpoints | None
) -> dict[str, Any]:
    outcome = run_experiment(graph, config, arguments.runs, not arguments.no_eval, checkpoints)
    spectrum = spectrum_of(outcome.embeddings)
    metrics = {
        **source.described(arguments, graph),
        **outcome.metrics,
        "effective_rank": spectrum.effective_rank,
        "peak_memory_mb": peak_memory_mb(),
    }
    metrics["warnings"] = warnings_for(graph, spectrum, metrics)
    if arguments.out is not None:
        _write(arguments.out, graph, outcome, metrics)
    return metrics


def train(arguments: argparse.Namespace) -> None:
    if arguments.dataset is None and arguments.edges is None:
        arguments.dataset = "karate"
    source.require_one(arguments)
    settings = given_settings(arguments, NodeConfig)
    config = preset_config(arguments.dataset, arguments.preset, settings)
    results.require_sound(arguments, config, results.FILES)
    if arguments.out is not None:
        source.require_spared(arguments, results.FILES)
    graph = source.load(arguments)
    _require_room(graph, config, arguments.out)
    with results.checkpointed(arguments, config, "node", lambda: graph_digest(graph)) as saved:
        metrics = _run(arguments, graph, config, saved)
    results.show(arguments, metrics, _describe(metrics))
