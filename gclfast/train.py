"""Train node embeddings without labels, and score them with a linear probe.

The graph is a named data set (karate by default), or your own files from --edges on.
A named data set has its own preset, which replaces the defaults shown here; a flag overrides both.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gclfast.backend import resolve_device
from gclfast.commands import output, source
from gclfast.commands.errors import Parser, exit_status
from gclfast.commands.flags import add_setting_flags, given_settings
from gclfast.data.graph import Graph
from gclfast.errors import DivergedError, InputError, require_integer
from gclfast.memory import peak_memory_mb, require_memory
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.experiment import Outcome, run_experiment
from gclfast.nodes.presets import PRESETS, preset_config
from gclfast.report.advice import warnings_for
from gclfast.report.geometry import spectrum_of
from gclfast.saving.checkpoints import Checkpoints
from gclfast.saving.model import DESCRIPTION, WEIGHTS, write_model

_FILES = [*output.RESULTS, DESCRIPTION, WEIGHTS, "report.html"]


def _parser() -> Parser:
    parser = Parser("train", __doc__)
    data = source.add_flags(parser, training=True)
    data.add_argument(
        "--preset",
        default="paper",
        metavar="NAME",
        help=f"a named data set's settings: {', '.join(PRESETS)} (default: paper)",
    )
    add_setting_flags(parser, NodeConfig)
    results = parser.add_argument_group("results")
    results.add_argument(
        "--runs", type=int, default=1, metavar="N", help="seeds to train with (default: 1)"
    )
    results.add_argument("--no-eval", action="store_true", help="skip the linear probe")
    results.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write the embeddings, the metrics, the model and a report",
    )
    results.add_argument(
        "--checkpoint-every",
        type=int,
        metavar="N",
        help="save the progress in --out every N epochs",
    )
    results.add_argument("--resume", action="store_true", help="go on from the checkpoint in --out")
    results.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _describe(metrics: dict[str, Any]) -> str:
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
        for title, score in (
            ("test accuracy", metrics["accuracy"]),
            ("  untrained encoder", metrics["baselines"]["untrained"]),
            ("  raw features", metrics["baselines"]["raw_features"]),
        ):
            spread = f" +/- {score['std']:.1f}" if len(score["runs"]) > 1 else ""
            lines.append(f"{title:<20} {score['mean']:5.1f}%{spread}")
    return "\n".join(lines)


def _require_sound(arguments: argparse.Namespace, config: NodeConfig) -> None:
    """Whatever can be refused before the data is read."""
    require_integer("runs", arguments.runs, 1)
    resolve_device(config.device)
    if arguments.checkpoint_every is not None:
        require_integer("checkpoint_every", arguments.checkpoint_every, 1)
    if arguments.out is None and (arguments.checkpoint_every or arguments.resume):
        raise InputError("--checkpoint-every and --resume need --out, which holds the checkpoints.")
    if arguments.out is not None:
        output.require_writable(arguments.out, _FILES)
        source.require_spared(arguments, _FILES)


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
    try:
        with output.staged(out) as folder:
            output.write_embeddings(folder, graph.node_ids, outcome.embeddings)
            output.write_json(folder / "metrics.json", metrics)
            write_model(folder, outcome.model.saved_form())
            (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
    except InputError as error:
        if not metrics["epochs"]:
            raise
        raise InputError(
            f"{error} The training is kept in the checkpoint files there: add --resume to use them."
        ) from error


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


def _train(arguments: argparse.Namespace) -> None:
    if arguments.dataset is None and arguments.edges is None:
        arguments.dataset = "karate"
    source.require_one(arguments)
    settings = given_settings(arguments, NodeConfig)
    config = preset_config(arguments.dataset, arguments.preset, settings)
    _require_sound(arguments, config)
    graph = source.load(arguments)
    _require_room(graph, config, arguments.out)
    if arguments.out is None:
        metrics = _run(arguments, graph, config, None)
    else:
        checkpoints = Checkpoints(
            arguments.out, graph, arguments.checkpoint_every, arguments.resume
        )
        try:
            metrics = _run(arguments, graph, config, checkpoints)
        except KeyboardInterrupt:
            if not checkpoints.path(config.seed).exists():
                raise
            remedy = f"{arguments.out} has a checkpoint: add --resume to this command to go on."
            raise KeyboardInterrupt(remedy) from None
        except DivergedError:
            checkpoints.release()  # Resuming would diverge again.
            raise
        checkpoints.release()
        print(f"Wrote {', '.join(_FILES)} to {arguments.out}", file=sys.stderr)
    print(json.dumps(metrics) if arguments.json else _describe(metrics), flush=True)
    for warning in metrics["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _train(_parser().parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
