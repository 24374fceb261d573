"""Embed a graph with a saved model, without training.

The features are found and scaled as in training, and the columns chosen then are used again.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from gclfast.backend import BACKENDS
from gclfast.commands import output, source
from gclfast.commands.errors import Parser, exit_status
from gclfast.errors import InputError
from gclfast.memory import peak_memory_mb
from gclfast.nodes.embedder import NodeEmbedder
from gclfast.saving.model import DESCRIPTION


def _parser() -> Parser:
    parser = Parser("embed", __doc__)
    parser.add_argument(
        "--model", type=Path, required=True, metavar="DIR", help="the folder from `train --out`"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="write the embeddings here"
    )
    parser.add_argument(
        "--device", default="auto", metavar="NAME", help="auto, cpu, cuda or cuda:N"
    )
    parser.add_argument("--backend", default="auto", metavar="NAME", help=", ".join(BACKENDS))
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    source.add_flags(parser, training=False)
    return parser


def _embed(arguments: argparse.Namespace) -> None:
    source.require_one(arguments)
    model = NodeEmbedder.load(arguments.model, device=arguments.device, backend=arguments.backend)
    output.require_writable(arguments.out, output.RESULTS)
    source.require_spared(arguments, output.RESULTS)
    if (arguments.out / DESCRIPTION).exists():
        raise InputError(
            f"{arguments.out} holds a model, whose own embeddings and metrics would be replaced. "
            "Choose another --out."
        )
    graph = source.load(arguments, model.schema)
    embeddings = model.transform(graph).cpu().numpy()
    metrics = {
        **source.described(arguments, graph),
        "model": str(arguments.model),
        "nodes": graph.node_count,
        "edges": graph.edge_count,
        "features": graph.feature_count,
        "backend": model.operands.backend,
        "device": str(model.operands.device),
        "peak_memory_mb": peak_memory_mb(),
    }
    with output.staged(arguments.out) as folder:
        output.write_embeddings(folder, graph.node_ids, embeddings)
        output.write_json(folder / "metrics.json", metrics)
    nodes, width = embeddings.shape
    summary = f"Wrote {nodes:,} embeddings of width {width:,} to {arguments.out}"
    print(json.dumps(metrics) if arguments.json else summary)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _embed(_parser().parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
