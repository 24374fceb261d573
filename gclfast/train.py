"""Train node embeddings without labels, and score them with a linear probe.

A named data set has its own preset, which replaces the defaults shown here; a flag overrides both.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gclfast.backend import resolve_device
from gclfast.commands import output
from gclfast.commands.errors import Parser, exit_status
from gclfast.commands.flags import add_setting_flags, given_settings
from gclfast.data.catalog import DATASETS, load_dataset
from gclfast.data.synthetic import DEFAULT_NODES
from gclfast.errors import require_integer
from gclfast.memory import peak_memory_mb
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.experiment import run_experiment
from gclfast.nodes.presets import PRESETS, preset_config


def _parser() -> Parser:
    parser = Parser("train", __doc__)
    data = parser.add_argument_group("data")
    data.add_argument(
        "--dataset",
        default="karate",
        type=str.lower,
        metavar="NAME",
        help=f"{', '.join(DATASETS)} (default: karate)",
    )
    data.add_argument(
        "--data-root",
        metavar="DIR",
        help="data in PyG's layout (default: $GCLFAST_DATA, or else ~/.cache/gclfast)",
    )
    data.add_argument(
        "--nodes", type=int, metavar="N", help=f"size of `synthetic` (default: {DEFAULT_NODES})"
    )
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
    results.add_argument("--out", type=Path, metavar="DIR", help="write embeddings and metrics")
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


def _train(arguments: argparse.Namespace) -> None:
    name = arguments.dataset
    config = preset_config(name, arguments.preset, given_settings(arguments, NodeConfig))
    require_integer("runs", arguments.runs, 1)
    resolve_device(config.device)
    if arguments.out is not None:
        output.require_writable(arguments.out)
    graph = load_dataset(name, arguments.data_root, nodes=arguments.nodes)

    outcome = run_experiment(graph, config, arguments.runs, not arguments.no_eval)
    metrics = {"dataset": name, **outcome.metrics, "peak_memory_mb": peak_memory_mb()}
    if arguments.out is not None:
        with output.staged(arguments.out) as folder:
            ids = np.array([str(node) for node in range(graph.node_count)])
            output.write_embeddings(folder, ids, outcome.embeddings)
            output.write_json(folder / "metrics.json", metrics)
    print(json.dumps(metrics) if arguments.json else _describe(metrics))


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _train(_parser().parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
