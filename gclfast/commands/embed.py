"""Embed a graph's nodes, or the graphs of a collection, with a saved model, without training.

The features are found and scaled as in training, and the columns chosen then are used again.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gclfast.backend.choice import BACKENDS
from gclfast.commands import answers, output
from gclfast.commands.errors import exit_status
from gclfast.commands.flags import Parser
from gclfast.commands.kinds import GRAPHS, NODES, AnyKind, kind_of
from gclfast.data.items import Items
from gclfast.errors import InputError
from gclfast.experiment.summary import answer_lines
from gclfast.runtime.memory import peak_memory_mb
from gclfast.runtime.progress import progress
from gclfast.runtime.results import DESCRIPTION, ResultFolder, write_metrics
from gclfast.runtime.typing import Json

_EXAMPLES: dict[AnyKind, dict[str, str]] = {
    NODES: {
        "Embed a graph with the model that `gclfast train --out run` saved.": (
            "--model run --edges edges.csv --features nodes.csv --out new"
        ),
        "Also list the five most similar nodes of each node.": (
            "--model run --edges edges.csv --features nodes.csv --answers similar --top 5 --out new"
        ),
        "List the flags for a model of whole graphs.": "--graphs PATH --help",
    },
    GRAPHS: {
        "Embed new graphs with the model that `gclfast train --out run` saved.": (
            "--model run --graphs molecules.csv --out new"
        ),
        "Also predict their labels, if the model was trained with `--answers labels`.": (
            "--model run --graphs molecules.csv --answers labels --out new"
        ),
    },
}


def parser(kind: AnyKind) -> Parser:
    parser = Parser("embed", __doc__, kind.help_flags)
    parser.examples = _EXAMPLES[kind]
    group = parser.add_argument_group("the model and the results")
    group.add_argument(
        "--model", type=Path, required=True, metavar="DIR", help="the folder from `train --out`"
    )
    group.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="write the embeddings here"
    )
    group.add_argument(
        "--device", default="auto", metavar="NAME", help="auto, cpu, cuda or cuda:N (default: auto)"
    )
    group.add_argument(
        "--backend", default="auto", metavar="NAME", help=", ".join(BACKENDS) + " (default: auto)"
    )
    group.add_argument("--json", action="store_true", help="print one JSON object")
    output.add_flags(group)
    answers.add_flags(parser)
    kind.add_flags(parser, training=False)
    return parser


def _require_out(folder: ResultFolder, names: list[str]) -> None:
    folder.require_room(names)
    if (folder.path / DESCRIPTION).exists():
        raise InputError(
            f"{folder.path} holds a model, with its own embeddings and metrics. Choose another "
            "--out."
        )


def _embed(words: Sequence[str] | None) -> None:
    kind = kind_of("embed", words)
    arguments = parser(kind).parse_args(words)
    model = kind.embedder_type.load(
        arguments.model, device=arguments.device, backend=arguments.backend
    )
    folder = output.folder_of(arguments)
    _require_out(folder, kind.files(arguments, model.config))
    if getattr(arguments, "labels", None) and "labels" not in arguments.answers:
        raise InputError("embed reads --labels only for --answers labels. Pass that too.")
    with progress("reading"):
        data, described = kind.load(arguments, model)
    if model.predictor is not None and arguments.labels is None and arguments.label_column is None:
        # Labels that merely come with the data, as in TU files, do not displace the predictor.
        data = replace(data, labels=None, class_names=None, targets=None, split=None)
    items, width, warnings = Items.of(data), model.config.embedding_width, list[str]()
    output.require_room(arguments, items.ids, width)
    answers.require_possible(arguments, items, width, model.predictor is not None)
    with answers.listing_warnings(warnings), progress("embedding"):
        embeddings = model.transform(data).cpu().numpy()
    metrics: Json = described | {
        "features": model.schema.feature_count,
        "warnings": warnings,
        "model": str(arguments.model),
        "preset": model.preset,
        "backend": model.backend.name,
        "device": str(model.backend.device),
    }
    found = answers.find(arguments, model, embeddings, items, metrics)
    metrics["peak_memory_mb"] = peak_memory_mb()
    factors, formats = kind.factors(model, data, embeddings), output.formats_of(arguments)
    with folder.replacing() as scratch, progress("writing"):
        output.write_embeddings(scratch, items.ids, embeddings, factors, formats)
        answers.write(scratch, found)
        write_metrics(scratch, metrics)
    output.mention_earlier(folder)
    summary = f"Wrote {len(embeddings):,} embeddings of width {width:,} to {arguments.out}"
    print(json.dumps(metrics) if arguments.json else "\n".join([summary, *answer_lines(metrics)]))
    for message in metrics["warnings"]:
        print(f"warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _embed(argv))
